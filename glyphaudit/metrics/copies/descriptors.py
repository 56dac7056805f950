"""Short descriptors of one window of an image, fitted on train to ignore small misalignments, gain and noise."""

import numpy as np
from scipy.linalg import eigh

from glyphaudit.metrics.copies.frame import CACHE_SHARE, Frame, read
from glyphaudit.metrics.copies.poses import inverse, pose
from glyphaudit.metrics.rows import Array, Floats, block_spans

DIMENSIONS = 32
POINTS_ACROSS = 14
FIT_IMAGES = 2048
# Descriptors ignore: noise of this share of the variance, and this share of the gap between searched poses.
NOISE, JITTER = 0.01, 0.3
# Descriptors are whole numbers of this length, so float32 sums their products exactly, in any order and any batch.
LENGTH = 2048


class Window:
    """All of the image but a `margin` of (x, y) thumbnail pixels, read on a coarse grid."""

    def __init__(self, frame: Frame, margin: Array, train: Array, random: np.random.Generator) -> None:
        self.frame = frame
        spacing = max(1, frame.side / POINTS_ACROSS)
        counts = np.rint((np.array(frame.thumbnail[::-1]) - 2 * margin) / spacing)
        self.points = frame.lattice(np.maximum(1, counts), spacing)
        self.projection = self._fit(train[random.permutation(len(train))[:FIT_IMAGES]], random)

    def describe(self, thumbnails: Array, poses: Floats) -> Array:
        """n x P descriptors of the sources that the thumbnails would have under (n or 1) x P `poses`."""
        descriptors = np.empty((len(thumbnails), poses.shape[1], self.projection.shape[1]), np.float32)
        for span in block_spans(len(thumbnails), CACHE_SHARE * max(4, poses.shape[1]) * len(self.projection)):
            values = self._values(thumbnails[span], poses if len(poses) == 1 else poses[span])
            descriptors[span] = whole_numbers(values @ self.projection)
        return descriptors

    def _values(self, thumbnails: Array, poses: Floats) -> Array:
        values = read(thumbnails, self.frame.place(inverse(poses), self.points))
        return values.transpose(0, 2, 1, 3).reshape(len(thumbnails), poses.shape[1], -1)

    def _fit(self, train: Array, random: np.random.Generator) -> Array:
        """The directions in which train images differ most from each other and least from their own copies."""
        angle, zoom, dx, dy = random.standard_normal((4, len(train))) * JITTER
        nudged = pose(False, 5 * angle, 1.06**zoom, dx * self.frame.pixel[0], dy * self.frame.pixel[1])
        values = self._values(train, np.stack([np.broadcast_to(pose(), nudged.shape), nudged], axis=1))
        values = _without_brightness(values.astype(np.float64), self.frame.channels)
        values /= np.sqrt((values**2).mean(axis=2, keepdims=True) + 1)
        spread, drift = values[:, 0] - values[:, 0].mean(axis=0), values[:, 1] - values[:, 0]
        width = spread.shape[1]
        nuisance = drift.T @ drift + NOISE * len(train) * np.eye(width)
        _, directions = eigh(spread.T @ spread, nuisance, subset_by_index=(max(0, width - DIMENSIONS), width - 1))
        return np.ascontiguousarray(_without_brightness(directions.T, self.frame.channels).T, dtype=np.float32)


def whole_numbers(vectors: Array) -> Array:
    """Scaled to `LENGTH` and rounded. A zero vector stays zero."""
    lengths = np.sqrt(np.einsum("...i,...i->...", vectors, vectors))[..., None]
    return np.asarray(np.rint(vectors * (LENGTH / np.maximum(lengths, 1e-3))), dtype=np.float32)


def _without_brightness(rows: Array, channels: int) -> Array:
    planes = rows.reshape(*rows.shape[:-1], channels, -1)
    return np.asarray(planes - planes.mean(axis=-1, keepdims=True)).reshape(rows.shape)
