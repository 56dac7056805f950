"""How often samples repeat exactly."""

import hashlib

import numpy as np
from numpy.typing import NDArray

from glyphaudit.metrics.rows import Array, flat, require_rows


def equality_ids(images: Array) -> NDArray[np.int64]:
    """One number per image, shared by equal images. `distinct` and `unique` accept these in place of the images."""
    ids: dict[bytes, int] = {}
    digests = (hashlib.sha256((row + 0).tobytes()).digest() for row in flat(images))  # + 0 turns -0.0 into 0.0
    return np.array([ids.setdefault(digest, len(ids)) for digest in digests], np.int64)


def distinct(*, generated: Array) -> float:
    """1 minus the share of sample pairs that are equal."""
    require_rows(2, generated=generated)
    counts, total = _copies(generated), len(generated)
    return float(1 - (counts * (counts - 1)).sum() / (total * (total - 1)))


def unique(*, generated: Array) -> float:
    """The number of different images over the number of samples."""
    require_rows(1, generated=generated)
    return len(_copies(generated)) / len(generated)


def _copies(generated: Array) -> NDArray[np.intp]:
    return np.unique(generated if np.ndim(generated) == 1 else equality_ids(generated), return_counts=True)[1]
