"""How much closer an image is to its aligned source than to the next neighbours."""

import numpy as np

from glyphaudit.metrics.copies.frame import Frame, smooth
from glyphaudit.metrics.rows import Array, Floats

NEIGHBOURS = 5
LOW_PASS = 1.0


def score(frame: Frame, images: Array, sources: Array, masks: Array, others: Array) -> Floats:
    """Distance, ratio, pull and suspicion, n x 4. `sources` holds the best first; `others` marks its neighbours."""
    others = others & (others.cumsum(axis=1) <= NEIGHBOURS)
    overlap = (masks[:, 0] & (masks[:, 1:] | ~others[..., None]).all(axis=1)).astype(np.float32)[:, None, None]
    stack = np.concatenate([images.reshape(len(images), 1, frame.channels, -1), sources], axis=1)
    sharp = _normalised(stack, overlap)
    blurred = smooth(sharp.reshape(*sharp.shape[:3], *frame.thumbnail), LOW_PASS).reshape(sharp.shape)
    near, low = _squared_distances(sharp), _squared_distances(_normalised(blurred, overlap))
    count = np.maximum(others.sum(axis=1), 1)
    tiny = 1e-6
    ratio = (np.sqrt(low[:, 0, 1]) + tiny) / ((np.sqrt(low[:, 0, 2:]) * others).sum(axis=1) / count + tiny)
    lead = ((near[:, 0, 2:] - near[:, 0, 1:2]) * others).sum(axis=1)
    pull = 1 - lead / ((near[:, 1, 2:] * others).sum(axis=1) + tiny)
    return np.stack([np.sqrt(near[:, 0, 1]), ratio, pull, suspicion(ratio, pull)], axis=1)


def suspicion(ratio: Floats, pull: Floats) -> Floats:
    return np.clip(1 - np.minimum(ratio, 0.25 + np.abs(pull)), 0, 1)


def _normalised(stack: Array, overlap: Array) -> Array:
    pixels = np.maximum(overlap.sum(axis=3, keepdims=True), 1)
    centred = (stack - np.vecdot(stack, overlap)[..., None] / pixels) * overlap
    return np.asarray(centred / np.sqrt(np.vecdot(centred, centred).sum(axis=2) + 1e-6)[..., None, None])


def _squared_distances(stack: Array) -> Floats:
    """From the image and from its source to every member of the stack."""
    rows = stack.reshape(*stack.shape[:2], -1)
    gaps = rows[:, :2, None] - rows[:, None]
    return np.asarray(np.vecdot(gaps, gaps), dtype=np.float64)
