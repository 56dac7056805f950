"""How bytes become images."""

from typing import Literal

from glyphaudit.records.base import Count, Model, Number

Layout = Literal["NCHW", "NHWC", "NHW"]


class Reading(Model):
    """The user's choices. A record holds them resolved, so that the bytes decode the same way ever after."""

    value_range: tuple[Number, Number] | None = None
    layout: Layout | None = None
    key: str | None = None  # which array of an npz, safetensors or .pt file, or which parquet column
    background: tuple[int, int, int] | None = None  # the colour under transparent pixels


class Found(Model):
    """What the reader saw."""

    format: str
    dtype: str
    count: Count
    shape: tuple[int, int, int]  # C, H, W
    lossy: Count = 0  # images in a lossy encoding
    skipped: Count = 0  # files that are not images
