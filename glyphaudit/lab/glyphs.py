"""A data set of the GlyphLab protocol's shape, drawn from a seed. It is not the original data.

A scene is one outline with its own size, proportions, stroke and brightness. Its two views differ in position and turn.
"""

import csv
import io
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from glyphaudit.lab import PROTOCOL_SEED

SOURCE = "drawn by glyphaudit from a seed, in the shape of the GlyphLab data; not the original images"
SIDE = 24
VIEWS = 2
SCENES = {"train": 120, "val": 30, "test": 30}
MAX_SHIFT = 0.5
MAX_TURN = np.deg2rad(6)

# Closed polygons as complex corners (y points down), by label.
OUTLINES = {
    "circle": np.exp(2j * np.pi * np.arange(48) / 48),
    "square": 0.88 * np.array([1 + 1j, -1 + 1j, -1 - 1j, 1 - 1j]),
    "triangle": np.array([-1.05j, 1.1 + 0.9j, -1.1 + 0.9j]),
    "diamond": 1.15 * np.array([1, 1j, -1, -1j]),
}


class MetadataRow(NamedTuple):
    image: int
    scene_id: int
    view: int
    label: int
    split: str


@dataclass(frozen=True)
class GlyphData:
    images: NDArray[np.uint8]
    labels: NDArray[np.int64]
    metadata: list[MetadataRow]

    def split(self, name: str) -> NDArray[np.intp]:
        """The indices of a split's images."""
        return np.flatnonzero([row.split == name for row in self.metadata])

    def files(self) -> dict[str, bytes]:
        table = io.StringIO()
        csv.writer(table, lineterminator="\n").writerows([("index", *MetadataRow._fields[1:]), *self.metadata])
        return {
            "images.npy": _npy(self.images),
            "labels.npy": _npy(self.labels),
            "metadata.csv": table.getvalue().encode(),
        }


def draw_glyphs(seed: int = PROTOCOL_SEED) -> GlyphData:
    random = np.random.default_rng(seed)
    outlines = list(OUTLINES.values())
    images: list[NDArray[np.uint8]] = []
    metadata = []
    for scene, split in enumerate(name for name, count in SCENES.items() for _ in range(count)):
        label = scene % len(outlines)
        radius, stretch = random.uniform(6.8, 7.8), random.uniform(0.95, 1.05)
        stroke, brightness = random.uniform(1.8, 2.6), random.uniform(0.85, 1)
        corners = radius * (outlines[label].real * stretch + 1j * outlines[label].imag / stretch)
        for view in range(VIEWS):
            turn = np.exp(1j * random.uniform(-MAX_TURN, MAX_TURN))
            shift = complex(*random.uniform(-MAX_SHIFT, MAX_SHIFT, 2))
            metadata.append(MetadataRow(len(images), scene, view, label, split))
            images.append(np.rint(255 * brightness * _ink(corners * turn + shift, stroke)).astype(np.uint8))
    return GlyphData(np.stack(images)[:, None], np.array([row.label for row in metadata], np.int64), metadata)


def _ink(corners: NDArray[Any], stroke: float) -> NDArray[np.float64]:
    """Each pixel's coverage by the outline, antialiased by its distance to the nearest edge."""
    axis = np.arange(SIDE) - (SIDE - 1) / 2
    offsets = (axis + 1j * axis[:, None])[..., None] - corners
    edges = np.roll(corners, -1) - corners
    distance = np.abs(offsets - (offsets / edges).real.clip(0, 1) * edges).min(axis=-1)
    return np.asarray((stroke / 2 + 0.5 - distance).clip(0, 1))


def _npy(array: NDArray[Any]) -> bytes:
    stream = io.BytesIO()
    np.save(stream, array, allow_pickle=False)
    return stream.getvalue()
