"""How well an image's fine detail agrees with its aligned source's. Look-alikes share only a layout."""

import numpy as np

from glyphaudit.metrics.copies.frame import Frame, smooth
from glyphaudit.metrics.rows import Array, Floats

# Detail is the difference of these two blurs, in thumbnail pixels: finer is mostly noise, and coarser is layout.
FINE, COARSE = 0.7, 1.5
# An image with fainter detail (in grey levels), or with detail on less of its area, could be the copy of anything.
LEAST_AMPLITUDE, LEAST_EXTENT = 0.2, 0.05
LEAST_PIXELS = 36


def compare_detail(frame: Frame, images: Array, sources: Array, masks: Array) -> Floats:
    """Return the correlation of detail on each pair's overlap, and the share of the image that carries it, as n x 2.

    Both are 0 for a pair with too little to compare.
    """
    mask = masks.astype(np.float32).reshape(len(images), 1, 1, *frame.thumbnail)
    pair = np.stack([images, sources.reshape(images.shape)], axis=1, dtype=np.float32) * mask
    fine, coarse = (smooth(pair, sigma) / np.maximum(smooth(mask, sigma), 1e-3) for sigma in (FINE, COARSE))
    detail = (fine - coarse) * mask
    local = smooth(np.square(detail).sum(axis=2), COARSE).reshape(len(images), 2, -1)
    detail = detail.reshape(len(images), 2, -1)
    energy = np.vecdot(detail, detail).astype(np.float64)
    correlation = np.vecdot(detail[:, 0], detail[:, 1]) / np.sqrt(energy.prod(axis=1) + 1e-6)
    # By chance, a correlation varies as it would over this share of the pixels if their detail were even.
    extent = local.sum(axis=2, dtype=np.float64).prod(axis=1) / (np.vecdot(local[:, 0], local[:, 1]) + 1e-6)
    extent = np.minimum(extent / masks.shape[1], 1)
    telling = (energy.min(axis=1) >= LEAST_AMPLITUDE**2 * detail.shape[2]) & (extent >= LEAST_EXTENT)
    return np.asarray(np.stack([correlation, extent], axis=1) * (telling & (masks.shape[1] >= LEAST_PIXELS))[:, None])
