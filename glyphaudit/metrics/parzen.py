"""Log-densities under isotropic Gaussians centred on samples."""

from collections.abc import Iterator, Sequence

import numpy as np
import torch

from glyphaudit.metrics.kernel import Points, PointsLike, Tile, reduce_rows
from glyphaudit.metrics.kernel.points import Floats


def log_densities(points: PointsLike, centres: PointsLike, bandwidths: Sequence[float] | Floats) -> Floats:
    """log p(x) in nats, one row per point and one column per bandwidth."""
    centres = Points.of(centres)
    sigmas = np.asarray(bandwidths, dtype=np.float64)

    def reduce(_: slice, tiles: Iterator[Tile]) -> Floats:
        squared = torch.hstack([tile.squared for tile in tiles])
        return torch.stack([(squared / (-2 * sigma**2)).logsumexp(1) for sigma in sigmas], 1).numpy()

    sums = np.vstack(reduce_rows(reduce, points, centres))
    return np.asarray(sums - np.log(len(centres)) - centres.dimension / 2 * np.log(2 * np.pi * sigmas**2))


def parzen(*, real: PointsLike, generated: PointsLike, bandwidth: float) -> float:
    return float(log_densities(real, generated, [bandwidth]).mean())
