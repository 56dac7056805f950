"""Which axis of an array is which. A shape with two readings is refused, never guessed."""

import math

from glyphaudit.data.arrays import shape_text
from glyphaudit.data.scratch import Array
from glyphaudit.errors import InputError
from glyphaudit.records.reading import Layout

CHANNELS = (1, 3, 4)  # grey, RGB and RGBA


def find_layout(name: str, batches: list[Array]) -> Layout:
    shape = batches[0].shape
    problem = f"{name}: an array of {shape_text(shape)}"
    if len(shape) == 4:
        for channels in ((1, 3), (4,)):  # 3 x 4 x 4 is a small RGB image, not an RGBA one
            if shape[1] in channels and shape[3] in channels:
                raise InputError(f"{problem} may have its channels first or last. Pass --layout NCHW or --layout NHWC.")
            if shape[1] in channels or shape[3] in channels:
                return "NCHW" if shape[1] in channels else "NHWC"
        raise InputError(
            f"{problem} has 1, 3 or 4 channels on neither its second nor its last axis, so no --layout fits. "
            "Save it as N x C x H x W or N x H x W x C."
        )
    if len(shape) == 3:
        if ends_in_channels(shape) or all(len(batch) == 3 for batch in batches):
            raise InputError(
                f"{problem} looks like one image, or one grid of samples, with its channels. Save all the images as "
                f"one N x C x H x W array; if these are grey images of {shape_text(shape[1:])}, pass --layout NHW."
            )
        if shape[0] == shape[1] < shape[2] / 4:
            raise InputError(
                f"{problem} looks like H x W x N. Move the last axis to the front; "
                f"if these are grey images of {shape_text(shape[1:])}, pass --layout NHW."
            )
        return "NHW"
    if len(shape) == 2:
        raise InputError(
            f"{problem} is one image, or rows of flattened images. Save the images as N x C x H x W; for flattened "
            "square images, pass --layout NHW if they are grey, or --layout NCHW or NHWC if they are RGB."
        )
    raise InputError(f"{problem} values is not a set of images. Save it as N x C x H x W, N x H x W x C or N x H x W.")


def ends_in_channels(shape: tuple[int, ...]) -> bool:
    """Whether three axes look like one H x W x C image."""
    return shape[2] in (1, 3) or shape[1] > shape[2] == 4


def to_nchw(name: str, array: Array, layout: Layout) -> Array:
    shape = array.shape
    if array.ndim == 2:
        sides = dict.fromkeys("HW", math.isqrt(shape[1] // (3 if "C" in layout else 1))) | {"C": 3}
        image = [sides[axis] for axis in layout[1:]]
        if math.prod(image) == shape[1]:
            array = array.reshape(len(array), *image)
    if array.ndim != len(layout) or ("C" in layout and array.shape[layout.index("C")] not in CHANNELS):
        raise InputError(
            f"{name}: an array of {shape_text(shape)} does not fit --layout {layout}, where C is 1, 3 or 4. "
            "Correct --layout or leave it out."
        )
    return array[:, None] if layout == "NHW" else array.transpose([layout.index(axis) for axis in "NCHW"])
