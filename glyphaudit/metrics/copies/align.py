"""Refine each candidate's shift, turn and zoom by Gauss-Newton steps on its overlap with the image.

The steps are inverse compositional: they use the image's gradients, which all of its candidates share. Both sides are
softened and a change of sharpness is fitted too; otherwise a soft image prefers whatever interpolation blurs most.
"""

import numpy as np
from scipy.ndimage import correlate1d

from glyphaudit.metrics.copies.frame import Frame, smooth
from glyphaudit.metrics.copies.poses import pose
from glyphaudit.metrics.copies.search import Candidates, best_distinct
from glyphaudit.metrics.rows import Array, Floats

FINALISTS = 7
SURVIVORS = 8
DETAIL_SIGMA = 0.7
DAMPING = 0.01
# Added to every variance, in squared grey levels, so that blank images fit nothing.
LEAST_VARIANCE = 0.1
TERMS = 7
PAIRS = np.triu_indices(TERMS)


def align(frame: Frame, images: Array, train: Array, found: Candidates, whole: int) -> tuple[Candidates, Candidates]:
    """The best of the first `whole` candidates as they are, and the best of all once refined. Images are softened."""
    fit = _Fit(frame, images.astype(np.float32))
    each = np.arange(len(images))[:, None]
    start_cost, promised, step = fit(*frame.warp(train[found.rows], found.poses))
    unrefined = found[each, best_distinct(start_cost[:, :whole], found.rows[:, :whole], FINALISTS)]

    kept = each, best_distinct(promised, found.rows, SURVIVORS)
    rows, stepped = found.rows[kept], found.poses[kept] @ step[kept]
    cost, promised, step = fit(*frame.warp(train[rows], stepped))
    # A candidate whose first step helped takes a second on trust; the others go back to where they started.
    helped = cost < start_cost[kept]
    refined = Candidates(rows, np.where(helped[..., None, None], stepped @ step, found.poses[kept]))
    return unrefined, refined[each, best_distinct(np.where(helped, promised, start_cost[kept]), rows, FINALISTS)]


class _Fit:
    """Least squares of a candidate on a constant per channel, the image, its fine detail and its four tangents."""

    def __init__(self, frame: Frame, images: Array) -> None:
        # Turn and zoom are measured in the pixels that they move at this radius, like the shifts.
        self.radius = float(np.hypot(*frame.size)) / 4
        self.longest_step = frame.pixel.max()
        flat = (len(images), frame.channels, -1)
        along_x, along_y = (
            correlate1d(images, np.array([-0.5, 0, 0.5]) / pixel, axis, mode="nearest").reshape(flat)
            for pixel, axis in zip(frame.pixel, (3, 2), strict=True)
        )
        x, y = frame.points[:2] / self.radius
        values = (images - images.mean(axis=(2, 3), keepdims=True)).reshape(flat)
        detail = (images - smooth(images, DETAIL_SIGMA)).reshape(flat)
        tangents = [along_x, along_y, along_x * y - along_y * x, along_x * x + along_y * y]
        self.terms = np.stack([np.ones_like(values), values, detail, *tangents], axis=2)
        self.products = np.concatenate([self.terms[:, :, i, None] * self.terms[:, :, i:] for i in range(TERMS)], axis=2)

    def __call__(self, sources: Array, masks: Array) -> tuple[Floats, Floats, Floats]:
        """The image's unexplained variance under each candidate, what a step promises to leave, and that step.

        As a share of the variance, the black bars of a shifted image would outweigh its content.
        """
        gram, moments, energy, pixels = self._normal_equations(sources, masks)
        variance = gram[..., 0, 0] / pixels
        now, _ = _solve(gram[..., :2, :2], moments[..., :2], energy)
        promised, solution = _solve(gram, moments, energy)
        moves = np.clip(solution[..., 2:] / np.maximum(solution[..., :1], 1e-3), -self.longest_step, self.longest_step)
        dx, dy, turn, growth = np.moveaxis(moves, -1, 0)
        step = pose(False, np.degrees(turn / self.radius), np.exp(growth / self.radius), dx, dy)
        return now * variance, promised * variance, step

    def _normal_equations(self, sources: Array, masks: Array) -> tuple[Floats, Floats, Floats, Floats]:
        """Sums over each overlap, with every channel's mean there removed."""
        weights = masks.astype(np.float32)[:, None]
        sources = sources.swapaxes(1, 2)
        sources -= 128
        sources *= weights
        gram = np.empty((*sources.shape[:3], TERMS, TERMS))
        gram[..., PAIRS[0], PAIRS[1]] = gram[..., PAIRS[1], PAIRS[0]] = weights @ self.products.mT
        moments = (sources @ self.terms.mT).astype(np.float64)
        counts = np.maximum(gram[..., 0, 0], 1)
        means = gram[..., 0, 1:] / counts[..., None]
        pixels = counts.sum(axis=1)
        energy = (np.vecdot(sources, sources) - moments[..., 0] ** 2 / counts).sum(axis=1) + LEAST_VARIANCE * pixels
        moments = (moments[..., 1:] - moments[..., :1] * means).sum(axis=1)
        gram = (gram[..., 1:, 1:] - gram[..., 1:, :1] * means[..., None, :]).sum(axis=1)
        diagonal = np.einsum("...ii->...i", gram)
        diagonal[..., 2:] += DAMPING * diagonal[..., 2:].mean(axis=-1, keepdims=True)
        diagonal += LEAST_VARIANCE * pixels[..., None] * [1, 0.1, *[0.001] * 4]
        return gram, moments, energy, pixels


def _solve(gram: Floats, moments: Floats, energy: Floats) -> tuple[Floats, Array]:
    """The unexplained share and the coefficients. A negative of the image explains nothing."""
    solution = np.linalg.solve(gram, moments[..., None])[..., 0]
    return np.where(moments[..., 0] > 0, 1 - np.vecdot(solution, moments) / energy, 1), solution
