"""Bytes in, images out. Nothing here opens a path, so the bytes that were hashed are the bytes that are used."""

from dataclasses import dataclass

import numpy as np

from glyphaudit.data.archives import Unpacker
from glyphaudit.data.arrays import read_arrays
from glyphaudit.data.images import ImageSet, Rows, Texts
from glyphaudit.data.layout import find_layout, to_nchw
from glyphaudit.data.values import collapse_grey, resolve_range, to_pixels
from glyphaudit.records.reading import Found, Reading
from glyphaudit.store.snapshot import Snapshot


@dataclass(frozen=True)
class Decoded:
    images: ImageSet
    reading: Reading  # resolved: passing it again decodes the same way
    found: Found
    member_names: list[str] | None = None  # each image's path, where images are files


def _arrays(snapshot: Snapshot):
    unpacker = Unpacker(snapshot)
    member = unpacker.members()[0]
    return member, read_arrays(member, unpacker)


def read_images(snapshot: Snapshot, reading: Reading) -> Decoded:
    member, arrays = _arrays(snapshot)
    key = reading.key or next(key for key, array in arrays.items() if array.ndim > 2)
    layout = reading.layout or find_layout(member.name, [arrays[key]])
    values = to_nchw(member.name, arrays[key], layout)
    value_range = resolve_range(member.name, [(member.name, values)], reading.value_range)
    pixels = collapse_grey(to_pixels([values], value_range))
    found = Found(format=member.format, dtype=values.dtype.name, count=len(pixels), shape=pixels.shape[1:])
    return Decoded(
        ImageSet.from_pixels(pixels), Reading(value_range=value_range, layout=layout, key=key or None), found
    )


def read_labels(snapshot: Snapshot, count: int) -> Texts:
    return next(a for a in _arrays(snapshot)[1].values() if a.shape == (count,)).astype(np.str_)


def read_indices(snapshot: Snapshot, count: int) -> Rows:
    return np.sort(next(iter(_arrays(snapshot)[1].values()))).astype(np.intp)
