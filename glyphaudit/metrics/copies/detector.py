"""Match images with train, whole and in part, and weigh the evidence of each pair."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from glyphaudit.errors import InputError
from glyphaudit.metrics.copies.bars import Bars
from glyphaudit.metrics.copies.frame import Frame, eight_bit
from glyphaudit.metrics.copies.index import Barred
from glyphaudit.metrics.copies.matches import BEYOND_DOUBT, FLAG, Matches
from glyphaudit.metrics.copies.parallel import one_blas_thread
from glyphaudit.metrics.copies.poses import pillow_coefficients
from glyphaudit.metrics.copies.regions import LEAST_CORRELATION, LEAST_SIDE, Region, RegionSearch
from glyphaudit.metrics.copies.whole import Pairs, WholeSearch
from glyphaudit.metrics.rows import Array, Floats
from glyphaudit.progress import stage

# A near tie goes to the whole-pixel reading, whose alignment is exact.
RESAMPLING_MARGIN = 0.02
CERTAIN_CORRELATION = 0.95  # of a region; two photos of one scene can come close
MOST_SOURCES = 32
SPECK_PIXELS, SPECK_SHARE = 8, 0.01


class CopyDetector:
    """An index of train. Images are N x C x H x W, as uint8 or as floats in [0, 1].

    `train_groups` has one label per train image, such as its scene: other views of a source are not its neighbours.
    """

    def __init__(self, train: Array, train_groups: ArrayLike | None = None) -> None:
        train = np.asarray(train)
        self._frame = frame = Frame.of(train)
        groups = np.arange(len(train)) if train_groups is None else np.asarray(train_groups)
        if groups.shape != (len(train),):
            raise InputError(
                f"`train_groups` has shape {groups.shape}. Give one label for each of {len(train)} images."
            )
        if not len(train):
            raise InputError("Train has no images. The copy detector needs at least one.")
        with stage("indexing train for copies"), one_blas_thread():
            thumbnails, digests = frame.reduce(train)
            # Sorting by digest drops exact repeats, and makes every draw independent of train's order.
            self._digests, self._rows, self._places = np.unique(digests, return_index=True, return_inverse=True)
            self._whole = WholeSearch(frame, thumbnails[self._rows], groups[self._rows])
            self._bars = Bars(self._whole)
            large = min(frame.height, frame.width) >= LEAST_SIDE
            self._regions = RegionSearch(_Rows(train, self._rows)) if large else None
        self.chance, self.decoy_evidence = self._bars.chance, self._bars.decoy_evidence

    def match(self, images: Array) -> Matches:
        """Return each image's likeliest source. A row depends on that image and on train alone."""
        images, frame = np.asarray(images), self._frame
        thumbnails, digests = self._reduce(images)
        twins = np.searchsorted(self._digests, digests).clip(max=len(self._digests) - 1)
        equal = self._digests[twins] == digests
        blank = [same and _is_blank(image) for same, image in zip(equal, images, strict=True)]
        matches, new = Matches.of_equals(frame, twins, np.array(blank, bool)), np.flatnonzero(~equal)
        pairs, evidence = self._best(self._whole.pairs(thumbnails[new], Barred()))
        found = {name: getattr(pairs, name) for name in ("distance", "ratio", "pull", "suspicion", "detail")}
        affine = pillow_coefficients(pairs.poses, frame.width, frame.height)
        matches.set(new, source=pairs.rows, identical=False, evidence=evidence, affine=affine, **found)
        for row, regions in zip(new.tolist(), self._find_regions(images, new), strict=True):
            _take_region(matches, row, regions)
        return replace(matches, source=self._rows[matches.source])

    def sources(self, images: Array) -> Array:
        """Return the rows of train that any of the images copies, and their own duplicates. `match` gives one each."""
        images, families = np.asarray(images), self._whole.families
        regions = self._find_regions(images, np.arange(len(images)))
        thumbnails, digests = self._reduce(images)
        found = [np.flatnonzero(np.isin(self._digests, digests))]
        found += [np.array([region.source for region in each], np.intp) for each in regions]
        barred = Barred()
        for _ in range(MOST_SOURCES):
            pairs, evidence = self._best(self._whole.pairs(thumbnails, barred))
            flagged = evidence > FLAG
            found.append(pairs.rows[flagged])
            thumbnails, barred = thumbnails[flagged], barred.also(families, pairs.rows)[flagged]
        return np.flatnonzero(np.isin(families, families[np.concatenate(found)])[self._places])

    def _reduce(self, images: Array) -> tuple[Array, Array]:
        frame = self._frame
        if Frame.of(images) != frame:
            raise InputError(
                f"The images are {images.shape[1:]} and train's are {frame.channels, frame.height, frame.width}. "
                "Give both one shape."
            )
        return frame.reduce(images)

    def _best(self, pairs: Pairs) -> tuple[Pairs, Floats]:
        """Return each image's reading with the stronger evidence, and that evidence."""
        evidence = self._bars.evidence(pairs)
        resampled = evidence[:, 1] > evidence[:, 0] + RESAMPLING_MARGIN
        return pairs[np.arange(len(evidence)), resampled.astype(np.intp)], evidence.max(axis=1)

    def _find_regions(self, images: Array, rows: Array) -> list[list[Region]]:
        return self._regions.find(_Rows(images, rows)) if self._regions else [[] for _ in rows]


def _is_blank(image: Array) -> bool:
    """Whether it is one colour, but for a speck."""
    odd = np.count_nonzero((image != image[:, :1, :1]).any(axis=0))
    return bool(odd <= min(SPECK_PIXELS, SPECK_SHARE * image[0].size))


def _take_region(matches: Matches, row: int, regions: list[Region]) -> None:
    """A region takes the place of the whole reading, unless that has stronger evidence for another source."""
    for region in regions:
        surplus = (region.correlation - LEAST_CORRELATION) / (CERTAIN_CORRELATION - LEAST_CORRELATION)
        evidence = FLAG + (BEYOND_DOUBT - FLAG) * surplus
        if region.source != matches.source[row]:
            if evidence <= matches.evidence[row]:
                continue
            matches.set(row, distance=np.sqrt(2), ratio=1, pull=1, suspicion=0)
        matches.set(row, source=region.source, evidence=max(evidence, matches.evidence[row]), affine=region.affine)
        matches.set(row, detail=region.correlation, region=region.box, share=region.share)
        return


class _Rows(Sequence[Array]):
    """Some rows of an array, each in 8 bits, read when it is asked for."""

    def __init__(self, images: Array, rows: Array) -> None:
        self._images, self._rows = images, rows

    def __len__(self) -> int:
        return len(self._rows)

    def __getitem__(self, index: Any) -> Any:
        return eight_bit(self._images[self._rows[index]])
