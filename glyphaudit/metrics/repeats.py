"""How often samples repeat exactly. One number per image, shared by equal images, may stand for the images."""

import numpy as np
from numpy.typing import NDArray

from glyphaudit.metrics.kernel import Points
from glyphaudit.metrics.rows import Array, require_rows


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
    return np.unique(generated if np.ndim(generated) == 1 else Points.of(generated).first_copies, return_counts=True)[1]
