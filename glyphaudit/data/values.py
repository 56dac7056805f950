"""From stored values to pixels, so that the same images give the same pixels however they were stored."""

import math
from collections.abc import Iterator

import numpy as np

from glyphaudit.data.images import Pixels, as_bytes, as_unit, constant_rows, grey_rows
from glyphaudit.data.scratch import Array, allocate, blocks
from glyphaudit.errors import InputError

Range = tuple[float, float]
Colour = tuple[int, int, int]
Batch = tuple[str, Array]  # a name for messages, and N x C x H x W values

WHITE = (255, 255, 255)
# What rounding may do to a value, as a share of the range.
SINGLE_ROUNDING = 2.0**-20
HALF_ROUNDING = 2.0**-11
_USUAL_RANGES = ((0, 1), (-1, 1), (0, 16), (0, 255), (-128, 127), (0, 4095), (0, 65535))


def resolve_range(name: str, batches: list[Batch], declared: Range | None, if_needed: bool = False) -> Range:
    """The declared range or the type's own, once it is known to fit the values. `if_needed` takes the closer fit."""
    if declared and not 0 < declared[1] - declared[0] < math.inf:
        raise InputError(f"{name}: --range={declared[0]:g},{declared[1]:g} must be finite, with black before white.")
    dtype = batches[0][1].dtype
    own_white = 1 if dtype.kind in "fb" else 65535 if dtype.name == "uint16" else 255
    low, high = _extremes(batches)
    # Floats this dark were divided by 255 twice; integers this dark are masks, or have fewer bits than their type.
    is_dark = 0 < high <= (1.001 / 255 if dtype.kind == "f" else (own_white + 1) / 16)
    if declared and if_needed:
        fits_closer = _within(low, high, *declared) and declared[1] - declared[0] < own_white
        fits_own = _within(low, high, 0, own_white) and not is_dark
        if (fits_own and not fits_closer) or (declared[0] < 0 and dtype.kind in "ub"):
            declared = None
    black, white = declared or (0, own_white)
    seen = f"{name}: its {dtype.name} values run from {low:.7g} to {high:.7g}"
    meant = _meant_range(low, high, (black, white))
    fitting = f"--range={meant[0]:g},{meant[1]:g}" if meant else "--range=LO,HI"
    if not _within(low, high, black, white):
        seen += f", outside {black:g} to {white:g}"
        if meant and not _within(low, high, *meant):
            clamp = f"{seen}. Nothing is clipped: clamp them to [{meant[0]:g}, {meant[1]:g}] before saving"
            if meant == (black, white) or (if_needed and meant == (0, own_white)):
                raise InputError(f"{clamp}.")
            raise InputError(f"{clamp}, and pass {fitting}.", None if declared else "range-needed")
        raise InputError(
            f"{seen}. Give the values of black and white, such as {fitting}. "
            "Nothing is clipped: if the values overshoot their range, clamp them before saving.",
            None if declared else "range-needed",
        )
    if not declared and is_dark:
        if dtype.kind == "f" or not meant or meant == (black, white) or not _within(low, high, *meant):
            fitting = f"--range=0,{high:.9g}"
        raise InputError(
            f"{seen}, which is nearly black on a scale of 0 to {white}. Give the values of black and white, such as "
            f"{fitting}, or pass --range=0,{white} if the images are that dark.",
            "range-needed",
        )
    return float(black), float(white)


def _meant_range(low: float, high: float, current: Range) -> Range | None:
    """The narrowest range that the values overshoot by a third at most. A usual one must also be a third full."""
    filled = [(a, b) for a, b in _USUAL_RANGES if high - low > (b - a) / 3 and (a == 0 or low < a / 2)]
    near = [(a, b) for a, b in (current, *filled) if max(a - low, high - b) <= (b - a) / 3]
    return min(near, key=lambda ends: ends[1] - ends[0], default=None)


def _within(low: float, high: float, black: float, white: float) -> bool:
    slack = (white - black) * SINGLE_ROUNDING
    return black - slack <= low and high <= white + slack


def _extremes(batches: list[Batch]) -> Range:
    low, high = math.inf, -math.inf
    for name, values in batches:
        for block in blocks(values):
            part = values[block].astype(np.float32) if values.dtype.name == "float16" else values[block]
            least, most = float(part.min()), float(part.max())
            if not (math.isfinite(least) and math.isfinite(most)):
                row = block.start + int(np.isfinite(part).all(axis=(1, 2, 3)).argmin())
                raise InputError(
                    f"{name}: image {row} holds NaN or infinity. Check the step that wrote it: a model that "
                    "diverged, or float16 overflow, gives such values."
                )
            low, high = min(low, least), max(high, most)
    return low, high


def to_pixels(arrays: list[Array], value_range: Range) -> Pixels:
    """uint8 if every value is one of 256 levels, else float32. An array that is already so is not copied."""
    first = arrays[0]
    shape = (sum(map(len, arrays)), *first.shape[1:])
    usable = len(arrays) == 1 and first.flags.c_contiguous and first.flags.aligned
    stored_as_pixels = first.dtype == np.uint8 and value_range == (0, 255)
    if usable and stored_as_pixels:
        return first
    pixels = allocate(shape, np.uint8)
    for rows, values in _blocks_of(arrays):
        levels = values if stored_as_pixels else _levels(values, value_range)
        if levels is None:
            break
        pixels[rows] = levels
    else:
        return pixels
    pixels = allocate(shape, np.float32)
    for rows, values in _blocks_of(arrays):
        pixels[rows] = _scaled(values, value_range).clip(0, 1)  # only rounding is left to clip
    return pixels


def _blocks_of(arrays: list[Array]) -> Iterator[tuple[slice, Array]]:
    start = 0
    for array in arrays:
        for block in blocks(array):
            yield slice(start + block.start, start + block.stop), array[block]
        start += len(array)


def _scaled(values: Array, value_range: Range) -> Array:
    scaled = values.astype(np.float64)
    scaled -= value_range[0]
    scaled /= value_range[1] - value_range[0]
    return scaled


def _levels(values: Array, value_range: Range) -> Array | None:
    scaled = _scaled(values, value_range)
    scaled *= 255
    levels = np.rint(scaled)
    scaled -= levels
    error = max(scaled.max(), -scaled.min()) / 255
    if error <= SINGLE_ROUNDING:
        return levels
    # Values that all fit float16 have been through it, whatever type they are stored in now.
    if error <= HALF_ROUNDING and values.dtype.kind == "f":
        with np.errstate(over="ignore"):
            return levels if (values.astype(np.float16) == values).all() else None
    return None


def composite(name: str, pixels: Pixels, chosen: Colour | None) -> tuple[Pixels, Colour]:
    """RGBA onto a background."""
    background = chosen or WHITE
    if not all(0 <= value <= 255 for value in background):
        raise InputError(f"{name}: --background takes red, green and blue from 0 to 255, not {background}.")
    under = as_unit(np.array(background, np.uint8)).reshape(3, 1, 1)
    flat = allocate((len(pixels), 3, *pixels.shape[2:]), pixels.dtype)
    for block in blocks(pixels):
        colour, alpha = np.split(as_unit(pixels[block]), [3], axis=1)
        mixed = (colour * alpha + under * (1 - alpha)).clip(0, 1)
        flat[block] = as_bytes(mixed) if pixels.dtype == np.uint8 else mixed
    if not chosen and constant_rows(flat).all() and not constant_rows(pixels).all():
        raise InputError(
            f"{name}: the images are partly transparent, and vanish on white. Pass another colour, such as "
            "--background 0,0,0."
        )
    return flat, background


def collapse_grey(pixels: Pixels) -> Pixels:
    """One channel, if the channels of every image are equal."""
    if pixels.shape[1] == 1 or not all(grey_rows(pixels[block]).all() for block in blocks(pixels)):
        return pixels
    grey = allocate((len(pixels), 1, *pixels.shape[2:]), pixels.dtype)
    grey[...] = pixels[:, :1]
    return grey
