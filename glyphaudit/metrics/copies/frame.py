"""The resolution that the detector works at, and how it reduces, smooths and samples images there."""

import hashlib
import math
from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np
import torch
from torch.nn.functional import grid_sample, interpolate

from glyphaudit.errors import InputError
from glyphaudit.metrics.rows import Array, Floats, block_spans
from glyphaudit.progress import stage

THUMBNAIL_AREA = 32 * 32
THUMBNAIL_SIDE = 64
DIGEST = np.dtype("S32")


@dataclass(frozen=True)
class Frame:
    """The shape of the full images. A thumbnail is the image itself if it is small, or else a reduced one."""

    channels: int
    height: int
    width: int

    @classmethod
    def of(cls, images: Array) -> "Frame":
        if images.ndim != 4 or 0 in images.shape[1:] or not (images.dtype == np.uint8 or images.dtype.kind == "f"):
            raise InputError(
                f"The copy detector got a {images.dtype} array of shape {images.shape}. "
                "Give it N x C x H x W images, as uint8 or as floats in [0, 1]."
            )
        return cls(*images.shape[1:])

    @cached_property
    def thumbnail(self) -> tuple[int, int]:
        """Height and width."""
        area, side = self.height * self.width, max(self.height, self.width)
        scale = min(1, math.sqrt(THUMBNAIL_AREA / area), THUMBNAIL_SIDE / side)
        return max(1, round(self.height * scale)), max(1, round(self.width * scale))

    @cached_property
    def size(self) -> Floats:
        """(x, y) extent in full-resolution pixels."""
        return np.array([self.width, self.height], dtype=np.float64)

    @cached_property
    def pixel(self) -> Floats:
        """(x, y) extent of one thumbnail pixel."""
        return self.size / self.thumbnail[::-1]

    @cached_property
    def points(self) -> Array:
        """The centres of the thumbnail's pixels."""
        return self.lattice(np.array(self.thumbnail[::-1]), 1)

    def lattice(self, counts: Array, spacing: float) -> Array:
        """Columns (x, y, 1) of a centred grid with (x, y) `counts`, `spacing` thumbnail pixels apart."""
        x, y = np.meshgrid(
            *((np.arange(n) - (n - 1) / 2) * spacing * p for n, p in zip(counts, self.pixel, strict=True))
        )
        return np.stack([x.ravel(), y.ravel(), np.ones(x.size)]).astype(np.float32)

    def reduce(self, images: Array) -> tuple[Array, Array]:
        """The images' uint8 thumbnails, and the digests of their full 8-bit pixels."""
        thumbnails = np.empty((len(images), self.channels, *self.thumbnail), np.uint8)
        digests = np.empty(len(images), DIGEST)
        with stage("reading images", len(images)) as progress:
            for span in block_spans(len(images), self.channels * self.height * self.width):
                block = _eight_bit(images[span])
                digests[span] = [hashlib.sha256(image.data).digest() for image in block]
                if self.thumbnail != (self.height, self.width):
                    block = interpolate(
                        torch.from_numpy(block), self.thumbnail, mode="bilinear", antialias=True
                    ).numpy()
                thumbnails[span] = block
                progress.advance(len(block))
        return thumbnails, digests

    def place(self, poses: Floats, points: Array) -> Array:
        """Where `poses` take `points`: ... x 2 x L, with the image's edges at -1 and 1."""
        return np.asarray((poses[..., :2, :] * (2 / self.size)[:, None]).astype(np.float32) @ points)


def read(images: Array, places: Array) -> Array:
    """Bilinear values of n float32 images at n x P x 2 x L `places`, as n x C x P x L. Edges extend outwards."""
    grid = torch.from_numpy(places).transpose(2, 3)
    return grid_sample(torch.from_numpy(images), grid, padding_mode="border", align_corners=False).numpy()


def smooth(images: Array, sigma: float) -> Array:
    """A Gaussian blur over the last two axes."""
    height, width = images.shape[-2:]
    return np.asarray(_gaussian(height, sigma) @ images @ _gaussian(width, sigma).T)


@lru_cache
def _gaussian(size: int, sigma: float) -> Array:
    gaps = np.subtract.outer(np.arange(size), np.arange(size)) / sigma
    weights = np.exp(-(gaps**2) / 2) * (np.abs(gaps) <= 3)
    return np.asarray(weights / weights.sum(axis=1, keepdims=True), dtype=np.float32)


def _eight_bit(block: Array) -> Array:
    if block.dtype == np.uint8:
        return np.array(block, order="C")
    levels = np.rint(np.multiply(block, 255, dtype=np.promote_types(block.dtype, np.float32)))
    if not 0 <= levels.min() <= levels.max() <= 255:
        raise InputError(f"Image values run from {block.min()} to {block.max()}. Scale them to [0, 1].")
    return levels.astype(np.uint8, order="C")
