"""The pass over all tiles that every reduction shares."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import TypeVar

import torch

from glyphaudit.errors import InputError
from glyphaudit.metrics.kernel.points import Points, PointsLike
from glyphaudit.metrics.kernel.sharding import map_blocks, spans

Result = TypeVar("Result")


@dataclass(frozen=True)
class Tile:
    rows: slice
    columns: slice
    squared: torch.Tensor


def reduce_rows(
    reduce: Callable[[slice, Iterator[Tile]], Result],
    rows: PointsLike,
    columns: "PointsLike | None" = None,
    *,
    fill: float = 0.0,
    label: str = "distances",
) -> list[Result]:
    """Call `reduce(span, tiles)` for each block of rows; return the results in the blocks' order.

    Without `columns`, the pass covers the pairs i < j of `rows`, and any other entry of a tile holds `fill`.
    """
    left = Points.of(rows)
    right = left if columns is None else Points.of(columns)
    if left.dimension != right.dimension:
        raise InputError(f"Points of {left.dimension} values meet points of {right.dimension}. Give both one shape.")

    def tiles(span: slice) -> Iterator[Tile]:
        a = torch.from_numpy(left.values(span))
        for other in spans(len(right), 1024):
            if columns is None and other.start < span.start:
                continue
            b = torch.from_numpy(right.values(other))
            norms = a.square().sum(1)[:, None] + b.square().sum(1)
            squared = torch.addmm(norms, a, b.T, alpha=-2)
            i, j = (squared < 1e-6 * norms).nonzero().T
            for part in spans(len(i), 4096):
                squared[i[part], j[part]] = (a[i[part]] - b[j[part]]).square().sum(1)
            if columns is None and other == span:
                squared[torch.ones_like(squared, dtype=torch.bool).tril()] = fill
            yield Tile(span, other, squared)

    return map_blocks(lambda span: reduce(span, tiles(span)), spans(len(left), 1024), label)
