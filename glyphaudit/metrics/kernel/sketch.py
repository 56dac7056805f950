"""Lower bounds on distances, from a few principal components. They rule pairs out and never change a result.

Split a centred point x into its projection p and a residual of length ρ. Then
    ‖x - y‖² = ‖x‖² + ‖y‖² - 2 p·p' - 2 (residual · residual') ≥ ‖x‖² + ‖y‖² - 2 (p·p' + ρρ'),
which is one short dot product. The references are also cut into cells, whose boxes rule out whole cells at once.
"""

from dataclasses import dataclass

import numpy as np
import torch

from glyphaudit.metrics.kernel.arithmetic import Centred, centre_of, squared_norms
from glyphaudit.metrics.kernel.points import Array, Floats, Indices, Points
from glyphaudit.metrics.kernel.sharding import spans, stream_blocks
from glyphaudit.metrics.kernel.tiles import TileShape
from glyphaudit.metrics.resources import current, using

MOST_COMPONENTS = 94  # with ρ and the norm, a multiple of the vector width
BOX_COMPONENTS = 8
CELL_POINTS = 512
FITTING_POINTS = 1536
PROBING_POINTS = 256
LEAST_CAPTURED_VARIANCE = 0.6  # below this the spectrum is too flat for the bounds to pay


@dataclass(frozen=True)
class Sketches:
    """A row of `table` is [p, ρ, ‖x‖²], each rounded to the side that keeps the bound a bound."""

    table: Array
    blur: Floats  # how far the computed p can lie from the true one

    @property
    def norms(self) -> Array:
        return self.table[:, -1]

    def leading(self) -> Array:
        """The components that cells are cut along, one column per point."""
        return np.ascontiguousarray(self.table[:, :BOX_COMPONENTS].T)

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
            centred = self.centring.operand(points.take(rows))
            projected = torch.zeros((len(centred), components), dtype=torch.float32)
            for slab, depth in zip(self.centring.slabs(centred), self.centring.depths, strict=True):
                projected += slab @ self.basis[depth]
            residuals = centred.norms * (1 + slack) - squared_norms(projected) + self.centring.underflow
            table[rows, :-2] = projected.numpy()
            table[rows, -2] = residuals.sqrt().numpy()
            table[rows, -1] = (centred.norms * (1 - slack) - self.centring.underflow).numpy()

        shape = TileShape.within_budget(self.centring)
        with using(sharded=False):  # every rank needs the whole table, and may decide against one on its own
            list(stream_blocks(fill, spans(len(points), shape.rows), "Sketching", shape.workers))
        return Sketches(table, 2 * blur * np.sqrt(np.abs(table[:, -1]) + 2 * self.centring.underflow, dtype=np.float64))


@dataclass(frozen=True)
class Cell:
    members: Indices
    table: torch.Tensor  # one column per member
    low: Array  # the box around the members' leading components
    high: Array
    blur: float

    def gaps(self, leading: Array) -> Floats:
        """Lower bounds on the distances from points with these leading components, one column each, to the members."""
        outside = np.clip(leading, self.low[:, None], self.high[:, None])
        outside -= leading
        return np.asarray(np.sqrt(np.einsum("ij,ij->j", outside, outside), dtype=np.float64) * (1 - 1e-5) - self.blur)


class Index:
    """The references, sketched and cut into cells."""

    def __init__(self, references: Points, projection: Projection, cell_points: int) -> None:
        self.projection = projection
        sketches = projection.sketch(references)
        leading = sketches.leading()
        self._tree: list[tuple[int, float]] = []
        groups = self._split(leading, cell_points)
        self.cells = []
        for members in groups:
            corners, blur = leading[:, members], sketches.blur[members].max()
            table = torch.from_numpy(sketches.table[members]).T.contiguous()
            self.cells.append(Cell(members, table, corners.min(1), corners.max(1), blur))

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


def index_of(references: Points, most_cell_points: int) -> Index | None:
    """None where the spectrum is too flat, or the memory budget too small, for an index to help."""
    memory = current().memory

    def build() -> Index | None:
        fitting = min(FITTING_POINTS, len(references) * 3 // 4, memory // 4 // (4 * references.dimension))
        affordable = min(memory // 2 // (8 * len(references)) - 2, memory // 4 // (24 * references.dimension))
        components = min(MOST_COMPONENTS, references.dimension // 4, fitting // 2, affordable)
        if components < BOX_COMPONENTS:
            return None
        centring = Centred(centre_of(references), torch.float32, torch.device("cpu"))
        probing = min(PROBING_POINTS, fitting // 3)
        sample = references.sample(probing + fitting)
        probe = centring.convert(sample.take(slice(probing)))
        enough = LEAST_CAPTURED_VARIANCE * float(squared_norms(probe).mean())
        if _most_captured(probe, components) <= enough:
            return None
        basis = _principal_axes(centring.convert(sample.take(slice(probing, None))), components)
        if squared_norms(probe @ basis).mean() <= enough:
            return None
        return Index(references, Projection(centring, basis), min(CELL_POINTS, most_cell_points))

    return references.remember(("index", memory, most_cell_points), build)


def _most_captured(sample: torch.Tensor, components: int) -> float:
    """m eigenvalues sum to at most √(m tr Σ²), and tr Σ² is the mean squared dot product of two different points."""
    products = (sample @ sample.T).double().fill_diagonal_(0)
    return float((components * products.square().sum() / (len(sample) * (len(sample) - 1))).sqrt())


def _principal_axes(sample: torch.Tensor, components: int) -> torch.Tensor:
    """By subspace iteration. How well it converges affects only speed; orthonormality is what the bounds need."""
    sample = sample / sample.abs().max().clamp(min=torch.finfo(sample.dtype).tiny)
    axes = sample[:components].T
    for _ in range(2):
        axes = torch.linalg.qr((sample.T @ (sample @ axes.float())).double()).Q
    projected = (sample @ axes.float()).double()
    widest_first: torch.Tensor = axes @ torch.linalg.eigh(projected.T @ projected).eigenvectors.flip(1)
    return widest_first.float()
