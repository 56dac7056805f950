"""The distances over all pairs i < j of one set."""

from dataclasses import dataclass

import numpy as np

from glyphaudit.errors import InputError
from glyphaudit.metrics.kernel import Points, PointsLike, reduce_rows
from glyphaudit.metrics.kernel.points import Array, Floats, Indices
from glyphaudit.metrics.neighbours import nearest_neighbours


@dataclass(frozen=True)
class PairDistances:
    mean: float
    row_sums: Floats  # each point's summed distance to all the others
    percentile: float | None
    histogram: tuple[Indices, Floats] | None  # counts and edges, as from np.histogram; comes with the percentile
    subset_means: Floats | None  # NaN for a subset of fewer than two points
    pairs: int  # how many were measured
    exact: bool = True
    mean_error: float = 0.0  # standard errors of an estimate
    percentile_error: float = 0.0


def pair_distances(
    points: PointsLike,
    *,
    percentile: float | None = None,
    subsets: Array | None = None,
    exact_up_to: int | None = None,
    seed: int = 0,
) -> PairDistances:
    """`subsets` is n x B and boolean. Past `exact_up_to` points, the result is a seeded estimate."""
    n = len(Points.of(points))
    if n < 2:
        raise InputError("Pair distances need at least two points.")
    full = np.zeros((n, n))
    for tiles in reduce_rows(lambda _, tiles: list(tiles), points):
        for tile in tiles:
            full[tile.rows, tile.columns] = tile.squared.sqrt().numpy()
    flat = full[np.triu_indices(n, 1)]
    means = None
    if subsets is not None:
        sizes = subsets.sum(0)
        means = ((full @ subsets) * subsets).sum(0) / np.where(sizes > 1, sizes * (sizes - 1) / 2, np.nan)
    return PairDistances(
        float(flat.mean()),
        full.sum(0) + full.sum(1),
        None if percentile is None else float(np.percentile(flat, percentile)),
        None if percentile is None else np.histogram(flat, 64),
        means,
        len(flat),
    )


def mean_distance(*, generated: PointsLike) -> float:
    return pair_distances(generated).mean


def diversity_ratio(*, generated: PointsLike, train: PointsLike) -> float:
    return pair_distances(generated).mean / pair_distances(train).mean


def protocol_rate(*, generated: PointsLike, train: PointsLike, percentile: float = 5) -> float:
    epsilon = pair_distances(train, percentile=percentile).percentile
    assert epsilon is not None
    return float((nearest_neighbours(generated, train)[0] <= epsilon).mean())
