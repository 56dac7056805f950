"""Image files, decoded by Pillow into one array."""

import math
import os
import struct
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from itertools import islice

import numpy as np
from PIL import Image, ImageFile, ImageOps, UnidentifiedImageError

from glyphaudit.data.archives import Member
from glyphaudit.data.formats import PICTURES, unreadable
from glyphaudit.data.images import as_bytes
from glyphaudit.data.limits import MAX_IMAGE_PIXELS, check_decoding, check_image_size, parsing
from glyphaudit.data.scratch import BLOCK_VALUES, Array, ViewFile, allocate, blocks
from glyphaudit.errors import InputError
from glyphaudit.progress import stage

THREADS = min(4, os.cpu_count() or 1)
THREADED_FROM_PIXELS = 96 * 96  # smaller images spend their time in Python, where threads only contend


def read_pictures(name: str, files: Iterator[Member], count: int, stored: int) -> tuple[Array, int]:
    """N x C x H x W, with the channels and depth of the richest image, and how many files are lossy."""
    with stage(f"Decoding {name}", count) as progress, _refusing_truncation(), ThreadPoolExecutor(THREADS) as pool:
        first = next(files)
        image, lossy = _decode(first, None)
        size = image.shape[1:]
        check_decoding(name, (count, *image.shape), stored)
        stack = allocate((count, *image.shape), image.dtype)
        stack[0], row, lossy_count = image, 1, int(lossy)
        each = pool.map if math.prod(size) >= THREADED_FROM_PIXELS else map
        while chunk := list(islice(files, max(THREADS, 4 * BLOCK_VALUES // math.prod(size)))):
            for file, (image, lossy) in zip(chunk, each(lambda f: _decode(f, (first, size)), chunk), strict=True):
                if image.dtype != stack.dtype or len(image) != stack.shape[1]:
                    stack = _make_room(stack, row, image, file.name)
                    image = _widen(image[None], stack)[0]
                stack[row] = image
                row += 1
                lossy_count += lossy
            progress.advance(len(chunk))
    return stack, lossy_count


@contextmanager
def _refusing_truncation() -> Iterator[None]:
    """Training scripts often tell Pillow, for the whole process, to fill a truncated file with grey."""
    before, ImageFile.LOAD_TRUNCATED_IMAGES = ImageFile.LOAD_TRUNCATED_IMAGES, False
    try:
        yield
    finally:
        ImageFile.LOAD_TRUNCATED_IMAGES = before


def _decode(file: Member, like: tuple[Member, tuple[int, ...]] | None) -> tuple[Array, bool]:
    if file.format not in PICTURES:
        raise unreadable(file.name, file.data)
    with parsing(file.name, f"{file.format.upper()} file"):
        try:
            picture = Image.open(ViewFile(file.data), formats=[file.format])  # type: ignore[arg-type]
        except Image.DecompressionBombError as error:
            raise InputError(f"{file.name}: it is past the limit of {MAX_IMAGE_PIXELS:,} pixels. Shrink it.") from error
        except UnidentifiedImageError as error:
            raise ValueError("its header cannot be read") from error
        check_image_size(file.name, picture.height, picture.width)
        # A JPEG's further frames are previews and depth maps.
        if file.format != "jpeg" and getattr(picture, "is_animated", False):
            raise InputError(f"{file.name}: it holds several frames. Save each image as a file of its own.")
        if not like or sorted(picture.size) == sorted(like[1]):  # either way up, until EXIF has had its say
            ImageOps.exif_transpose(picture, in_place=True)
        if like and (picture.height, picture.width) != like[1]:
            raise InputError(
                f"{file.name}: the sizes are mixed. It is {picture.height} x {picture.width}, and {like[0].name} is "
                f"{like[1][0]} x {like[1][1]}. Nothing is resized silently: save the images at one size, or leave "
                "out the odd ones, such as a grid of samples."
            )
        image = picture_values(picture)
        if len(image) == 4 and image[3].min() == np.iinfo(image.dtype).max:
            image = image[:3]
        return image, _is_lossy(file, picture)


def picture_values(picture: Image.Image) -> Array:
    """C x H x W: grey, RGB or RGBA."""
    if picture.mode.startswith("I;16"):  # Pillow's conversions would clip it at 255
        grey = np.asarray(picture).astype(np.uint16)
        if "transparency" in picture.info:
            return np.stack([grey, grey, grey, (grey != picture.info["transparency"]) * np.uint16(65535)])
        return grey[None]
    if picture.mode in ("I", "F"):
        return np.asarray(picture)[None]
    mode = "RGBA" if picture.has_transparency_data else "L" if picture.mode in ("1", "L") else "RGB"
    values = np.asarray(picture if picture.mode == mode else picture.convert(mode))
    return values[None] if mode == "L" else values.transpose(2, 0, 1)


def as_picture(image: Array) -> Image.Image:
    """From C x H x W pixels, in 8 bits."""
    levels = as_bytes(image)
    return Image.fromarray(levels[0] if len(levels) == 1 else levels.transpose(1, 2, 0))


def _is_lossy(file: Member, picture: Image.Image) -> bool:
    if file.format == "webp":
        position = 12  # RIFF chunks: a tag, a size, and data padded to an even length
        while (tag := bytes(file.data[position : position + 4])) not in (b"VP8 ", b"VP8L", b""):
            position += 8 + (struct.unpack_from("<I", file.data, position + 4)[0] + 1) // 2 * 2
        return tag != b"VP8L"
    return file.format == "jpeg" or picture.info.get("compression") in ("jpeg", "tiff_jpeg", "webp")


def _make_room(stack: Array, filled: int, image: Array, name: str) -> Array:
    """A stack with the channels and depth to hold `image` too."""
    if image.dtype != stack.dtype and {image.dtype.name, stack.dtype.name} != {"uint8", "uint16"}:
        raise InputError(
            f"{name}: its values are {image.dtype.name}, and those before it {stack.dtype.name}. Save them all alike."
        )
    shape = (len(stack), max(len(image), stack.shape[1]), *stack.shape[2:])
    dtype = np.promote_types(image.dtype, stack.dtype)
    if (shape, dtype) == (stack.shape, stack.dtype):
        return stack
    wider = allocate(shape, dtype)
    for block in blocks(stack[:filled]):
        wider[block] = _widen(stack[block], wider)
    return wider


def _widen(images: Array, like: Array) -> Array:
    if images.dtype != like.dtype:
        images = images.astype(np.uint16) * 257
    if images.shape[1] == 1 < like.shape[1]:
        images = images.repeat(3, axis=1)
    if images.shape[1] < like.shape[1]:
        images = np.concatenate([images, np.full_like(images[:, :1], np.iinfo(like.dtype).max)], axis=1)
    return images
