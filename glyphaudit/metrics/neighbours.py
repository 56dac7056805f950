"""Exact nearest neighbours."""

from collections.abc import Iterator

import numpy as np

from glyphaudit.errors import InputError
from glyphaudit.metrics.kernel import Points, PointsLike, Tile, reduce_rows
from glyphaudit.metrics.kernel.points import Floats, Indices


def nearest_neighbours(queries: PointsLike, references: PointsLike, k: int = 1) -> tuple[Floats, Indices]:
    """Distances and indices, each n x k and nearest first. Ties go to the lowest index."""
    if not 1 <= k <= len(Points.of(references)):
        raise InputError(f"Cannot find {k} neighbours among {len(Points.of(references))} points. Choose a smaller k.")

    def reduce(_: slice, tiles: Iterator[Tile]) -> tuple[Floats, Indices]:
        squared = np.hstack([tile.squared.numpy() for tile in tiles])
        order = np.argsort(squared, axis=1, kind="stable")[:, :k].copy()
        return np.sqrt(np.take_along_axis(squared, order, 1)), order

    distances, indices = zip(*reduce_rows(reduce, queries, references), strict=True)
    return np.vstack(distances), np.vstack(indices)


def self_neighbours(points: PointsLike, k: int = 1) -> tuple[Floats, Indices]:
    """Each point's nearest other points. A duplicate of it is another point."""
    distances, indices = nearest_neighbours(points, points, k + 1)
    keep = np.argsort(indices == np.arange(len(indices))[:, None], axis=1, kind="stable")[:, :k]
    return np.take_along_axis(distances, keep, 1), np.take_along_axis(indices, keep, 1)
