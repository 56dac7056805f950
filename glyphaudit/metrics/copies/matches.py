"""What the detector found for each image, before any calibration."""

from dataclasses import dataclass, fields

import numpy as np
from numpy.typing import NDArray

from glyphaudit.metrics.rows import Array, Floats


@dataclass(frozen=True)
class Matches:
    """One row per image.

    To get from the source to the image: mirror it left to right if `flip`, turn it counter-clockwise by `angle`
    degrees and enlarge it by `zoom`, both about its centre, then move it `dx` pixels right and `dy` pixels down.
    """

    source: NDArray[np.intp]
    """The row of train that fits best."""
    identical: NDArray[np.bool_]
    """The image equals its source, in 8 bits."""
    flip: NDArray[np.bool_]
    angle: Floats
    zoom: Floats
    dx: Floats
    dy: Floats
    affine: Floats
    """The same alignment, n x 6: `source.transform(source.size, AFFINE, tuple(affine[i]))` draws it with Pillow."""
    distance: Floats
    """To the aligned source, both scaled to mean 0 and length 1 on their overlap: 0 is equal, √2 unrelated."""
    ratio: Floats
    """The low-passed distance to the source over that to the next neighbours: near 0 for a copy, near 1 if new."""
    pull: Floats
    """How far it strays from the source along the ways in which the neighbours do: near 0 for a copy, even if noisy."""
    suspicion: Floats
    """`ratio` and `pull` as one score, from 0 (new) to 1 (a copy)."""

    def __len__(self) -> int:
        return len(self.source)

    def __getitem__(self, rows: slice | Array | list[int]) -> "Matches":
        return Matches(*(getattr(self, field.name)[rows] for field in fields(self)))
