"""Match images with train: look candidates up, align them, and score the best against the rest."""

import numpy as np
from numpy.typing import ArrayLike

from glyphaudit.errors import InputError
from glyphaudit.metrics.copies.align import align
from glyphaudit.metrics.copies.calibration import calibrate
from glyphaudit.metrics.copies.frame import Frame
from glyphaudit.metrics.copies.matches import Matches
from glyphaudit.metrics.copies.parallel import in_threads, one_blas_thread
from glyphaudit.metrics.copies.poses import alignment, inverse, pillow_coefficients, pose
from glyphaudit.metrics.copies.scores import score
from glyphaudit.metrics.copies.search import Candidates, Search
from glyphaudit.metrics.kernel import spans
from glyphaudit.metrics.rows import Array, Floats
from glyphaudit.progress import stage

LEAST_TRAIN = 8
LEAST_NEIGHBOURS = 3
SAME_PLACE = 1.5  # thumbnail pixels
SMALLEST_BLOCK, LARGEST_BLOCK = 128, 1280
ALIGN_VALUES = 32 * 1024
# A near tie goes to the whole-pixel reading, whose alignment is exact.
RESAMPLING_MARGIN = 0.01


class CopyDetector:
    """An index of train. Images are N x C x H x W, as uint8 or as floats in [0, 1].

    `train_groups` has one label per train image, such as its scene: other views of a source are not its neighbours.
    """

    def __init__(self, train: Array, seed: int = 0, train_groups: ArrayLike | None = None) -> None:
        train = np.asarray(train)
        self._frame = Frame.of(train)
        groups = np.arange(len(train)) if train_groups is None else np.asarray(train_groups)
        if groups.shape != (len(train),):
            raise InputError(
                f"`train_groups` has shape {groups.shape}. Give one label for each of {len(train)} images."
            )
        with stage("indexing train for copies"), one_blas_thread():
            self._train, digests = self._frame.reduce(train)
            # Sorting by digest drops exact repeats, and makes everything seeded independent of train's order.
            self._digests, self._train_rows = np.unique(digests, return_index=True)
            if len(self._digests) < LEAST_TRAIN:
                raise InputError(
                    f"Train has {len(self._digests)} different images. The copy detector needs at least {LEAST_TRAIN}."
                )
            self._train, self._groups = self._train[self._train_rows], groups[self._train_rows]
            self._softened = self._frame.soften(self._train)
            self._search = Search(self._frame, self._softened, seed)

    def match(self, images: Array) -> Matches:
        """Each image's likeliest source. A row depends on that image and on train alone."""
        images, frame = np.asarray(images), self._frame
        if Frame.of(images) != frame:
            raise InputError(
                f"The images are {images.shape[1:]} and train's are {frame.channels, frame.height, frame.width}. "
                "Give both one shape."
            )
        thumbnails, digests = frame.reduce(images)
        twins = np.searchsorted(self._digests, digests).clip(max=len(self._digests) - 1)
        identical = self._digests[twins] == digests
        rows, poses, scores = twins, np.tile(pose(), (len(images), 1, 1)), np.tile([0.0, 0, 0, 1], (len(images), 1))
        new = np.flatnonzero(~identical)
        # Large blocks search faster; at least four keep the threads busy.
        size = min(max(SMALLEST_BLOCK, len(new) // 4 + 1), LARGEST_BLOCK)
        blocks = [new[span] for span in spans(len(new), size)]
        results = in_threads(lambda block: self._match_block(thumbnails[block]), blocks, "looking for copies")
        for block, result in zip(blocks, results, strict=True):
            rows[block], poses[block], scores[block] = result
        affine = pillow_coefficients(poses, frame.width, frame.height)
        return Matches(self._train_rows[rows], identical, *alignment(poses), affine, *scores.T)

    def _match_block(self, thumbnails: Array) -> tuple[Array, ...]:
        softened = self._frame.soften(thumbnails)
        found, whole = self._search.candidates(softened)
        parts = [
            self._judge(thumbnails[span], align(self._frame, softened[span], self._softened, found[span], whole))
            for span in spans(len(thumbnails), max(1, ALIGN_VALUES // thumbnails[0].size))
        ]
        return tuple(map(np.concatenate, zip(*parts, strict=True)))

    def _judge(self, images: Array, readings: tuple[Candidates, Candidates]) -> tuple[Array, Floats, Floats]:
        """Score each image as a whole-pixel copy and as a resampled one, and keep the more suspicious reading.

        Refining brings the neighbours closer too, so on its own it would hide noisy copies that were never resampled.
        """
        scores = np.stack([self._score(images, reading) for reading in readings])
        chosen = (scores[1, :, -1] > scores[0, :, -1] + RESAMPLING_MARGIN).astype(np.intp), np.arange(len(images))
        rows, poses = np.stack([each.rows for each in readings]), np.stack([each.poses for each in readings])
        return rows[chosen][:, 0], poses[chosen][:, 0], scores[chosen]

    def _score(self, images: Array, best: Candidates) -> Floats:
        families, groups = self._search.families[best.rows], self._groups[best.rows]
        unlike = families[:, 1:] != families[:, :1]
        unrelated = unlike & (groups[:, 1:] != groups[:, :1])
        neighbours = np.where(unrelated.sum(axis=1, keepdims=True) >= LEAST_NEIGHBOURS, unrelated, unlike)
        sources, masks = self._frame.warp(self._train[best.rows], best.poses)
        shifts = inverse(best.poses)[..., :2, 2] / self._frame.pixel
        moved = np.abs(shifts[:, 1:] - shifts[:, :1]).max(axis=2) > SAME_PLACE
        return score(self._frame, images, sources, masks, neighbours, moved)


def memorization_rate(*, generated: Array, train: Array, real: Array, false_alarm_rate: float = 0.01) -> float:
    """The share of `generated` that is flagged as a copy of `train`, calibrated on the unseen images in `real`."""
    if not len(generated):
        raise InputError("`generated` has no images. Give at least one.")
    detector = CopyDetector(train)
    return float(calibrate(detector.match(real), false_alarm_rate).flags(detector.match(generated)).mean())
