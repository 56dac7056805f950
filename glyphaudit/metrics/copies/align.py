"""Refine each candidate's shift, turn and zoom by Gauss-Newton steps on its overlap with the image.

The steps are inverse compositional: they use the image's gradients, which all of its candidates share.
"""

import numpy as np
from scipy.ndimage import correlate1d

from glyphaudit.metrics.copies.frame import Frame, read
from glyphaudit.metrics.copies.poses import pose
from glyphaudit.metrics.copies.search import Candidates, best_distinct
from glyphaudit.metrics.rows import Array, Floats

ROUNDS = (10, 8, 7)
EDGE_TOLERANCE = 0.2
DAMPING = 1e-2
PAIRS = np.triu_indices(6)


def align(frame: Frame, images: Array, train: Array, candidates: Candidates) -> Candidates:
    """The candidates that fit best once aligned, best first."""
    fit = _Fit(frame, images)
    rows, tried = candidates.rows, candidates.poses
    best, best_cost = tried, np.full(rows.shape, np.inf)
    each = np.arange(len(images))[:, None]
    for number, survivors in enumerate(ROUNDS):
        cost, hoped, step = fit(*warp(frame, train, Candidates(rows, tried)))
        best = np.where((cost < best_cost)[..., None, None], tried, best)
        best_cost = np.minimum(cost, best_cost)
        kept = best_distinct(best_cost if number + 1 == len(ROUNDS) else np.minimum(hoped, best_cost), rows, survivors)
        rows, tried, best, best_cost = (values[each, kept] for values in (rows, tried @ step, best, best_cost))
    return Candidates(rows, best)


def warp(frame: Frame, train: Array, candidates: Candidates) -> tuple[Array, Array]:
    """The candidates as seen from the image, n x K x C x L, and n x K x L masks of the pixels that they cover."""
    places = frame.place(candidates.poses, frame.points)
    sources = train[candidates.rows.ravel()].astype(np.float32)
    values = read(sources, places.reshape(len(sources), 1, *places.shape[2:]))
    edge = (1 - (1 - 2 * EDGE_TOLERANCE) * frame.pixel / frame.size).astype(np.float32)
    inside = np.abs(places, out=places) <= edge[:, None]
    return values.reshape(*candidates.rows.shape, frame.channels, -1), inside[:, :, 0] & inside[:, :, 1]


class _Fit:
    """Least squares of a candidate on the image, a constant per channel and the image's four tangents."""

    def __init__(self, frame: Frame, images: Array) -> None:
        self.frame = frame
        self.radius = float(np.hypot(*frame.size)) / 4
        flat = (len(images), frame.channels, -1)
        along_x, along_y = (
            correlate1d(images, np.array([-0.5, 0, 0.5]) / pixel, axis, mode="nearest").reshape(flat)
            for pixel, axis in zip(frame.pixel, (3, 2), strict=True)
        )
        x, y = frame.points[:2] / self.radius
        values = images.reshape(flat) - images.mean(axis=(2, 3))[..., None]
        terms = [np.ones_like(values), values, along_x, along_y, along_x * y - along_y * x, along_x * x + along_y * y]
        self.terms = np.stack(terms, axis=2)
        self.products = self.terms[:, :, PAIRS[0]] * self.terms[:, :, PAIRS[1]]

    def __call__(self, sources: Array, masks: Array) -> tuple[Floats, Floats, Floats]:
        """1 - correlation now, the same as a step promises it, and that step."""
        weights = masks.astype(np.float32)[:, None]
        sources = (sources.swapaxes(1, 2) - np.float32(128)) * weights
        gram = np.empty((*sources.shape[:3], 6, 6))
        gram[..., PAIRS[0], PAIRS[1]] = gram[..., PAIRS[1], PAIRS[0]] = weights @ self.products.mT
        moments = (sources @ self.terms.mT).astype(np.float64)
        pixels = np.maximum(gram[..., 0, 0], 1)
        means = gram[..., 0, 1:] / pixels[..., None]
        floor = pixels.sum(axis=1) * 0.5
        energy = (np.vecdot(sources, sources) - moments[..., 0] ** 2 / pixels).sum(axis=1) + floor
        moments = (moments[..., 1:] - moments[..., :1] * means).sum(axis=1)
        gram = (gram[..., 1:, 1:] - gram[..., 1:, :1] * means[..., None, :]).sum(axis=1)
        gram[..., 0, 0] += floor
        cost = 1 - moments[..., 0] / np.sqrt(energy * gram[..., 0, 0])

        tangents = np.arange(1, 5)
        gram[..., tangents, tangents] += (
            DAMPING * gram[..., tangents, tangents].mean(axis=-1, keepdims=True) + 1e-3 * floor[..., None]
        )
        solution = np.linalg.solve(gram, moments[..., None])[..., 0]
        gain = solution[..., 0]
        hoped = np.where(gain > 0, 1 - np.sqrt(np.abs(np.vecdot(solution, moments)) / energy), cost)
        limit = self.frame.pixel.max()
        dx, dy, turn, growth = np.moveaxis(
            np.clip(solution[..., 1:] / np.maximum(gain, 1e-3)[..., None], -limit, limit), -1, 0
        )
        return cost, hoped, pose(False, np.degrees(turn / self.radius), np.exp(growth / self.radius), dx, dy)
