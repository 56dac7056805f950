"""How much closer an image is to its aligned source than to the next neighbours.

All are compared on their common overlap, with mean 0 and length 1, each candidate softened or sharpened to fit the
image best. Every vector involved is a mix of the rows of one small stack, so its Gram matrix gives all the lengths.
"""

import numpy as np

from glyphaudit.metrics.copies.frame import Frame, smooth
from glyphaudit.metrics.rows import Array, Floats

LOW_PASS = 1.0
# Where most neighbours are the source again, only moved (overlapping crops, augmented images), a fixed gap stands in
# for theirs. That is a guess, so it never outranks a clear copy.
REPEAT_GAP, STAND_IN_GAP, LEAST_STAND_IN_RATIO = 0.07, 0.5, 0.12
# Distances this small are lost in rounding and interpolation, so no score divides by less.
LEAST_SPREAD = 0.02
# Among unseen real images, the low tail of `ratio` lies about this many times higher than that of `pull`.
PULL_WEIGHT = 1.85
LEAST_DIRECTIONS = 4
# Of the image. On a smaller part, some image or other agrees by chance.
LEAST_OVERLAP = 0.3


def score(frame: Frame, images: Array, candidates: Array, masks: Array, neighbours: Array, moved: Array) -> Floats:
    """Return distance, ratio, pull and suspicion, as n x 4.

    Candidate 0 is the source. Of the rest, `neighbours` marks those that count, and `moved` those at another shift.
    """
    overlap, neighbours = _common_overlap(masks, neighbours)
    sharp, low = _grams(frame, images, candidates, overlap.astype(np.float32)[:, None, None])
    size = candidates.shape[1] + 1
    distance = np.sqrt(np.maximum(0, 2 - 2 * sharp[:, 0, 1]))
    mixes = _sharpness_fits(sharp, size)
    sharp, low = (_correlations(mixes @ gram @ mixes.mT) for gram in (sharp, low))
    weights = neighbours / np.maximum(neighbours.sum(axis=1, keepdims=True), 1)

    gaps = np.sqrt(np.maximum(0, 2 - 2 * low[:, 0, 1:]))
    ratio = gaps[:, 0] / np.hypot(np.vecdot(gaps[:, 1:], weights), LEAST_SPREAD)
    crowded = np.vecdot(moved & (2 - 2 * low[:, 1, 2:] < REPEAT_GAP**2), weights) >= 0.5
    ratio = np.where(crowded, np.minimum(ratio, np.hypot(gaps[:, 0] / STAND_IN_GAP, LEAST_STAND_IN_RATIO)), ratio)
    pull = _pull(sharp, neighbours, weights)
    suspicion = np.clip(1 - np.minimum(ratio, PULL_WEIGHT * pull), 0, 1) * (overlap.mean(axis=1) >= LEAST_OVERLAP)
    return np.stack([distance, ratio, pull, suspicion], axis=1)


def _common_overlap(masks: Array, neighbours: Array) -> tuple[Array, Array]:
    """Return the pixels that the source and its neighbours all cover, and the neighbours that leave enough of them."""
    overlap, kept = masks[:, 0].copy(), neighbours.copy()
    for rank in range(kept.shape[1]):
        smaller = overlap & masks[:, rank + 1]
        kept[:, rank] &= smaller.mean(axis=1) >= LEAST_OVERLAP
        np.copyto(overlap, smaller, where=kept[:, rank, None])
    return overlap, kept


def _grams(frame: Frame, images: Array, candidates: Array, overlap: Array) -> tuple[Floats, Floats]:
    """The Gram matrix of [image, candidates, the same low-passed], and that of all those rows low-passed."""
    count, size = len(images), candidates.shape[1] + 1
    stack = np.empty((3, count, size, *candidates.shape[2:]), np.float32)
    rows = stack[0]
    rows[:, 0], rows[:, 1:] = images.reshape(count, frame.channels, -1), candidates
    rows -= np.vecdot(rows, overlap)[..., None] / np.maximum(overlap.sum(axis=3, keepdims=True), 1)
    rows *= overlap
    # A blank row, whose length is only rounding, stays near zero.
    rows /= np.sqrt(np.maximum(np.vecdot(rows, rows).sum(axis=2), 0.25))[..., None, None]
    for level in (1, 2):
        planes = stack[level - 1].reshape(count, -1, *frame.thumbnail)
        np.multiply(smooth(planes, LOW_PASS).reshape(rows.shape), overlap, out=stack[level])
    flat = stack.swapaxes(0, 1).reshape(count, 3 * size, -1)
    gram = (flat @ flat.mT).astype(np.float64)
    return gram[:, : 2 * size, : 2 * size], gram[:, size:, size:]


def _sharpness_fits(gram: Floats, size: int) -> Floats:
    """Rows that mix the stack into the image, and into each candidate with as much low-pass as fits the image."""
    pairs = np.stack([np.arange(1, size), np.arange(size + 1, 2 * size)], axis=1)
    normal = gram[:, pairs[:, :, None], pairs[:, None, :]] + 1e-5 * np.eye(2)
    mixes = np.tile(np.eye(size, 2 * size), (len(gram), 1, 1))
    fits = np.linalg.solve(normal, gram[:, 0, pairs, None])[..., 0]
    mixes[:, pairs[:, :1], pairs] = np.where(gram[:, 0, 1:size, None] > 0, fits, [1, 0])
    return mixes


def _correlations(gram: Floats) -> Floats:
    """A blank row counts as unrelated to all others."""
    lengths = np.sqrt(np.maximum(gram.diagonal(axis1=1, axis2=2), 1e-6))
    return np.where(np.eye(gram.shape[1]), 1, gram / lengths[:, :, None] / lengths[:, None, :])


def _pull(correlations: Floats, neighbours: Array, weights: Floats) -> Floats:
    """The part of (image - source) that lies along the differences (neighbour - source), over their usual length.

    Noise spreads over all pixels, so almost none of it falls in those few directions.
    """
    gram = correlations - correlations[:, 1:2] - correlations[:, :, 1:2] + 1
    spans = gram[:, 2:, 2:] * neighbours[:, :, None] * neighbours[:, None, :]
    leans = gram[:, 0, 2:] * neighbours
    spread = np.maximum(0, np.vecdot(spans.diagonal(axis1=1, axis2=2), weights)) + LEAST_SPREAD**2
    ridge = 0.05 * spread[:, None, None] * np.eye(leans.shape[1])
    along = np.vecdot(np.linalg.solve(spans + ridge, leans[..., None])[..., 0], leans)
    # Where the neighbours are few, or close in on the source, their directions say little: the whole difference counts.
    lacking = 1 - neighbours.sum(axis=1) / LEAST_DIRECTIONS
    rest = gram[:, 0, 0] * np.maximum(lacking, (LEAST_SPREAD**2 / spread) ** 2)
    return np.asarray(np.sqrt(np.maximum(0, along + rest) / spread))
