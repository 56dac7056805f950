"""Lower bounds on distances, from a few principal components. They rule pairs out and never change a result.

Split a centred point x into its projection p and a residual of length ρ. Then
    ‖x - y‖² = ‖x‖² + ‖y‖² - 2 p·p' - 2 (residual · residual') ≥ ‖x‖² + ‖y‖² - 2 (p·p' + ρρ'),
which is one short dot product. The references are also cut into cells, whose boxes rule out whole cells at once.
"""

from dataclasses import dataclass

import numpy as np
import torch

from glyphaudit.metrics.kernel.arithmetic import FLOAT32_DEPTH, Centred, centre_of, squared_norms
from glyphaudit.metrics.kernel.points import Array, Floats, Indices, Points
from glyphaudit.metrics.kernel.sharding import spans, stream_blocks
from glyphaudit.metrics.resources import current, using

MOST_COMPONENTS = 94  # with ρ and the norm, a multiple of the vector width
LEAST_COMPONENTS = 8
BOX_COMPONENTS = 12
CELL_POINTS = 256
FITTING_POINTS = 1024
LEAST_CAPTURED_VARIANCE = 0.6  # below this the spectrum is too flat for the bounds to pay


@dataclass(frozen=True)
class Sketches:
    """A row of `table` is [p, ρ, ‖x‖²], each rounded to the side that keeps the bound a bound."""

    table: Array
    blur: Floats  # how far the computed p can lie from the true one

    @property
    def norms(self) -> Array:
        return self.table[:, -1]

    def as_queries(self) -> torch.Tensor:
        """Rows whose dot product with a row of a table, plus their own norm, is the bound."""
        queries = torch.from_numpy(self.table) * -2
        queries[:, -1] = 1
        return queries


@dataclass(frozen=True)
class Projection:
    centring: Centred
    basis: torch.Tensor  # orthonormal columns, widest first

    def sketch(self, points: Points) -> Sketches:
        components = self.basis.shape[1]
        # Each component is off by at most rounding·‖x‖, so p by √components times that, and p·p' or ‖p‖² by twice
        # as much, relative to the norms. The rest of the slack covers the norms and the bound's own dot product.
        blur = components**0.5 * self.centring.rounding
        slack = 2.5 * blur + 2 * self.centring.error
        table = np.empty((len(points), components + 2), np.float32)

        def fill(rows: slice) -> None:
            centred = self.centring.operand(points, rows)
            depths = spans(points.dimension, FLOAT32_DEPTH)
            projected = torch.stack([centred.values[:, depth] @ self.basis[depth] for depth in depths]).sum(0)
            residuals = centred.norms * (1 + slack) - squared_norms(projected) + self.centring.underflow
            table[rows, :-2] = projected.numpy()
            table[rows, -2] = residuals.sqrt().numpy()
            table[rows, -1] = (centred.norms * (1 - slack) - self.centring.underflow).numpy()

        row_bytes = 4 * points.dimension
        rows = min(512, max(1, current().memory // 8 // row_bytes))
        workers = max(1, current().memory // 4 // (rows * row_bytes))
        with using(sharded=False):  # every rank needs the whole table, and may decide against one on its own
            list(stream_blocks(fill, spans(len(points), rows), "Sketching", workers))
        return Sketches(table, 2 * blur * np.sqrt(np.abs(table[:, -1]) + 2 * self.centring.underflow, dtype=np.float64))


@dataclass(frozen=True)
class Cell:
    members: Indices
    table: torch.Tensor
    low: Floats  # a box around the members' true leading components
    high: Floats


class Index:
    """The references, sketched and cut into cells."""

    def __init__(self, references: Points, projection: Projection, cell_points: int) -> None:
        self.projection = projection
        sketches = projection.sketch(references)
        self._box = min(BOX_COMPONENTS, projection.basis.shape[1])
        leading = np.ascontiguousarray(sketches.table[:, : self._box].T)
        self._tree: list[tuple[int, float]] = []
        groups = self._split(leading, cell_points)
        self.cells = []
        for members in groups:
            corners, blur = leading[:, members], sketches.blur[members].max()
            table = torch.from_numpy(sketches.table[members])
            self.cells.append(Cell(members, table, corners.min(1) - blur, corners.max(1) + blur))

    def _split(self, leading: Array, cell_points: int) -> list[Indices]:
        """Halve every group at the median of its widest component, level by level, as a k-d tree in heap order."""
        groups = [np.arange(leading.shape[1])]
        while len(groups[-1]) > cell_points:
            halves = []
            for members in groups:
                axis = int(leading[:, members[:: len(members) // 256 + 1]].var(1).argmax())
                middle = len(members) // 2
                ordered = members[np.argpartition(leading[axis, members], middle)]
                self._tree.append((axis, leading[axis, ordered[middle]]))
                halves += [ordered[:middle], ordered[middle:]]
            groups = halves
        return [np.sort(members) for members in groups]

    def homes(self, queries: Sketches) -> Indices:
        """The cell that each query falls in."""
        nodes = np.zeros(len(queries.table), np.int64)
        if self._tree:
            axes, medians = map(np.array, zip(*self._tree, strict=True))
            while nodes[0] < len(self._tree):
                nodes = 2 * nodes + 1 + (queries.table[np.arange(len(nodes)), axes[nodes]] >= medians[nodes])
        return nodes - len(self._tree)

    def leading(self, queries: Sketches) -> Floats:
        return np.ascontiguousarray(queries.table[:, : self._box].T, np.float64)

    @staticmethod
    def gaps(leading: Floats, cell: Cell) -> Floats:
        """Each query's distance from the cell's box."""
        outside = leading - np.minimum(np.maximum(leading, cell.low[:, None]), cell.high[:, None])
        return np.asarray(np.sqrt(np.einsum("ij,ij->j", outside, outside)))


def index_of(references: Points, most_cell_points: int) -> Index | None:
    """None where the spectrum is too flat, or the memory budget too small, for an index to help."""
    memory = current().memory

    def build() -> Index | None:
        fitting = min(FITTING_POINTS, len(references) * 3 // 4, memory // 4 // (4 * references.dimension))
        affordable = min(memory // 2 // (8 * len(references)) - 2, memory // 4 // (24 * references.dimension))
        components = min(MOST_COMPONENTS, references.dimension // 4, fitting // 2, affordable)
        if components < LEAST_COMPONENTS:
            return None
        centring = Centred(centre_of(references), torch.float32, torch.device("cpu"))
        sample = centring.operand(references.sample(fitting * 4 // 3), slice(None))
        basis = _principal_axes(sample.values[:fitting], components)
        unseen = sample[fitting:]
        if not squared_norms(unseen.values @ basis).sum() > LEAST_CAPTURED_VARIANCE * unseen.norms.sum():
            return None
        return Index(references, Projection(centring, basis), min(CELL_POINTS, most_cell_points))

    return references.remember(("index", memory, most_cell_points), build)


def _principal_axes(sample: torch.Tensor, components: int) -> torch.Tensor:
    """By subspace iteration. How well it converges affects only speed; orthonormality is what the bounds need."""
    sample = sample / sample.abs().max().clamp(min=torch.finfo(sample.dtype).tiny)
    axes = sample[:components].T
    for _ in range(2):
        axes = torch.linalg.qr((sample.T @ (sample @ axes)).double()).Q
        exact_axes, axes = axes, axes.float()
    projected = (sample @ axes).double()
    widest_first: torch.Tensor = exact_axes @ torch.linalg.eigh(projected.T @ projected).eigenvectors.flip(1)
    return widest_first.float()
