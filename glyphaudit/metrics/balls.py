"""Precision, recall, density and coverage, from k-nearest-neighbour balls."""

from dataclasses import dataclass

import numpy as np

from glyphaudit.errors import InputError
from glyphaudit.metrics.kernel import Points, PointsLike, reduce_rows
from glyphaudit.metrics.kernel.points import Floats, Indices
from glyphaudit.metrics.neighbours import self_neighbours


@dataclass(frozen=True)
class BallFigures:
    """Per-point values, whose means are the figures."""

    precision: Floats  # per generated point: 1 inside a real ball
    density: Floats  # per generated point: the distinct real balls that hold it, over k
    recall: Floats  # per real point: 1 inside a generated ball
    coverage: Floats  # per real point: 1 if its ball holds a generated point
    real_radii: Floats
    generated_radii: Floats

    def means(self) -> dict[str, float]:
        return {name: float(getattr(self, name).mean()) for name in ("precision", "recall", "density", "coverage")}


def _radii(points: Points, k: int) -> tuple[Floats, Indices]:
    _, first, inverse = np.unique(points.values(), axis=0, return_index=True, return_inverse=True)
    if len(first) == 1:
        return np.zeros(len(points)), first
    return self_neighbours(points.take(first), min(k, len(first) - 1))[0][inverse, -1], first


def ball_figures(*, real: PointsLike, generated: PointsLike, k: int = 5) -> BallFigures:
    real, generated = Points.of(real), Points.of(generated)
    real_radii, first = _radii(real, k)
    if len(first) <= k:
        raise InputError(f"Balls with k = {k} need {k + 1} different real points, not {len(first)}.")
    generated_radii, _ = _radii(generated, k)
    rows = reduce_rows(lambda _, tiles: np.hstack([tile.squared.sqrt().numpy() for tile in tiles]), real, generated)
    distances = np.vstack(rows)
    inside = distances < real_radii[:, None] * (1 - 1e-10)
    recalled = (distances < generated_radii * (1 - 1e-10)).any(1)
    return BallFigures(
        inside.any(0) * 1.0, inside[first].sum(0) / k, recalled * 1.0, inside.any(1) * 1.0, real_radii, generated_radii
    )


def precision(*, real: PointsLike, generated: PointsLike, k: int = 5) -> float:
    return ball_figures(real=real, generated=generated, k=k).means()["precision"]


def recall(*, real: PointsLike, generated: PointsLike, k: int = 5) -> float:
    return ball_figures(real=real, generated=generated, k=k).means()["recall"]


def density(*, real: PointsLike, generated: PointsLike, k: int = 5) -> float:
    return ball_figures(real=real, generated=generated, k=k).means()["density"]


def coverage(*, real: PointsLike, generated: PointsLike, k: int = 5) -> float:
    return ball_figures(real=real, generated=generated, k=k).means()["coverage"]
