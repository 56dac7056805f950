"""Decoded images."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

Pixels = NDArray[Any]  # N x C x H x W: uint8, meaning value / 255, or float32 in [0, 1]; may be memory-mapped


@dataclass(frozen=True)
class ImageSet:
    pixels: Pixels
    digests: list[str]  # each image's identity, in hex
    labels: NDArray[np.str_] | None = None  # class names
    groups: NDArray[np.str_] | None = None  # scene ids
