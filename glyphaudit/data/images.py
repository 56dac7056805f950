"""Decoded images, and the pixel digest that identifies each one.

The digest is the SHA-256 of C, H and W as big-endian 32-bit integers, followed by rint(255·x) as uint8 in CHW order.
An image whose three channels are then equal counts as grey.
"""

import hashlib
import struct
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from glyphaudit.data.scratch import allocate, blocks
from glyphaudit.errors import InputError
from glyphaudit.progress import stage

Pixels = NDArray[Any]  # N x C x H x W: uint8, meaning value / 255, or float32 in [0, 1]; may be mapped and read-only
Rows = NDArray[np.intp]
Texts = NDArray[np.str_]


@dataclass(frozen=True)
class ImageSet:
    pixels: Pixels
    digests: list[str]  # each image's identity, in hex
    labels: Texts | None = None  # class names
    groups: Texts | None = None  # scene ids
    names: Texts | None = None  # each image's path within its folder or archive, where images are files

    @classmethod
    def from_pixels(
        cls,
        pixels: Pixels,
        labels: ArrayLike | None = None,
        groups: ArrayLike | None = None,
        names: ArrayLike | None = None,
    ) -> "ImageSet":
        if pixels.ndim != 4 or pixels.dtype not in (np.uint8, np.float32):
            raise InputError(f"Pixels must be N x C x H x W, uint8 or float32, not {pixels.shape} {pixels.dtype}.")
        return cls(pixels, pixel_digests(pixels), *(_one_each(each, len(pixels)) for each in (labels, groups, names)))

    def __len__(self) -> int:
        return len(self.pixels)

    def take(self, rows: ArrayLike | slice) -> "ImageSet":
        """The images that indices, a mask or a slice select. A consecutive run shares this set's pixels."""
        index: Any = rows if isinstance(rows, slice) or np.size(rows) else slice(0)
        chosen = np.arange(len(self))[index if isinstance(index, slice) else np.asarray(index)]
        if len(chosen) and (np.diff(chosen) == 1).all():
            pixels = self.pixels[chosen[0] : chosen[-1] + 1]
        else:
            pixels = allocate((len(chosen), *self.pixels.shape[1:]), self.pixels.dtype)
            for block in blocks(pixels):
                pixels[block] = self.pixels[chosen[block]]
        return ImageSet(
            pixels,
            [self.digests[row] for row in chosen.tolist()],
            *(None if column is None else column[chosen] for column in (self.labels, self.groups, self.names)),
        )


def _one_each(values: ArrayLike | None, count: int) -> Texts | None:
    if values is None:
        return None
    if np.shape(values) != (count,):
        raise InputError(f"{count} images need {count} labels or groups, not an array of shape {np.shape(values)}.")
    return np.asarray(values).astype(np.str_)


def as_unit(pixels: Pixels) -> NDArray[np.float32]:
    """A new float32 array in [0, 1]."""
    unit = pixels.astype(np.float32)
    if pixels.dtype == np.uint8:
        unit /= 255
    return unit


def as_bytes(pixels: Pixels) -> NDArray[np.uint8]:
    return np.ascontiguousarray(pixels if pixels.dtype == np.uint8 else np.rint(pixels * np.float32(255)), np.uint8)


def grey_rows(pixels: Pixels) -> NDArray[np.bool_]:
    """Which images have equal channels."""
    return np.asarray((pixels[:, 1:] == pixels[:, :1]).all(axis=(1, 2, 3)))


def pixel_digests(pixels: Pixels) -> list[str]:
    _, channels, height, width = pixels.shape
    whole, collapsed = (struct.pack(">III", count, height, width) for count in (channels, 1))
    digests = []
    with stage("Identifying images", len(pixels)) as progress:
        for block in blocks(pixels):
            images = as_bytes(pixels[block])
            for image, grey in zip(images, grey_rows(images).tolist(), strict=True):
                digest = hashlib.sha256(collapsed if grey else whole)
                digest.update(image[0] if grey else image)
                digests.append(digest.hexdigest())
            progress.advance(len(images))
    return digests


def constant_rows(pixels: Pixels) -> NDArray[np.bool_]:
    """A mask of the images that are one flat colour. Unrelated sets share those by chance."""
    constant = np.empty(len(pixels), np.bool_)
    for block in blocks(pixels):
        images = as_bytes(pixels[block])
        constant[block] = (images == images[:, :, :1, :1]).all(axis=(1, 2, 3))
    return constant
