"""Candidates for each image: train images that look like it under some pose, with that pose."""

from dataclasses import dataclass

import numpy as np

from glyphaudit.metrics.copies.descriptors import Window
from glyphaudit.metrics.copies.frame import Frame
from glyphaudit.metrics.copies.index import Index
from glyphaudit.metrics.copies.poses import pose
from glyphaudit.metrics.rows import Array, Floats

LARGEST_SHIFT = 2 / 13
ANGLES = np.array([0, -4, 4, -8, 8])
ZOOMS = 1.05 ** np.array([0, -1, 1, -2, 2])
QUOTAS = (12, 8, 4)
PER_POSE = 2


@dataclass(frozen=True)
class Candidates:
    """n x K rows of train, best first, and their poses."""

    rows: Array
    poses: Floats

    def take(self, columns: Array) -> "Candidates":
        images = np.arange(len(columns))[:, None]
        return Candidates(self.rows[images, columns], self.poses[images, columns])


class Search:
    def __init__(self, frame: Frame, train: Array, seed: int) -> None:
        random = np.random.default_rng(seed)
        reach = np.rint(np.array(frame.thumbnail[::-1]) * LARGEST_SHIFT)
        self.whole = _Lookup(Window(frame, 0 * reach, train, random), train, random)
        self.centre = _Lookup(Window(frame, reach, train, random), train, random)
        self.families = self.whole.index.families()
        self.shifts = _with_flips(pose(False, 0, 1, *frame.lattice(2 * reach + 1, 1)[:2]))
        nudges = np.delete(frame.lattice(np.array([3, 3]), 0.5)[:2], 4, axis=1)
        turns = pose(False, ANGLES[:, None], ZOOMS).reshape(-1, 3, 3)
        self.nearby = _with_flips(np.concatenate([turns, pose(False, 0, 1, *nudges)]))
        quarter_turns = [180, 90, -90] if frame.height == frame.width else [180]
        self.unshifted = np.concatenate([self.nearby, _with_flips(pose(angle=quarter_turns))])

    def candidates(self, thumbnails: Array) -> Candidates:
        """Slide the centre window through every shift, then try small turns and zooms at the best shift and at none."""
        shifted = self.centre.best(thumbnails, self.shifts[None], 1, QUOTAS[2], self.families)
        found = (
            self.whole.best(thumbnails, self.unshifted[None], PER_POSE, QUOTAS[0], self.families),
            self.centre.best(thumbnails, self.nearby @ shifted.poses[:, :1], PER_POSE, QUOTAS[1], self.families),
            shifted,
        )
        return Candidates(np.hstack([each.rows for each in found]), np.hstack([each.poses for each in found]))


class _Lookup:
    def __init__(self, window: Window, train: Array, random: np.random.Generator) -> None:
        self.window = window
        self.index = Index(window.describe(train, pose()[None, None])[:, 0], random)

    def best(self, thumbnails: Array, poses: Floats, per_pose: int, count: int, families: Array) -> Candidates:
        descriptors = self.window.describe(thumbnails, poses)
        hits = self.index.search(descriptors.reshape(-1, descriptors.shape[2]), per_pose, families)
        rows, similarities = (each.reshape(len(thumbnails), -1) for each in hits)
        columns = best_distinct(-similarities, families[rows], count)
        images = np.arange(len(thumbnails))[:, None]
        poses = np.broadcast_to(poses, (*descriptors.shape[:2], 3, 3))
        return Candidates(rows[images, columns], poses[images, columns // per_pose])


def best_distinct(costs: Array, labels: Array, count: int) -> Array:
    """Per row, the columns of the lowest costs, one per label. If labels run out, the first column fills the rest."""
    costs, rows = costs.copy(), np.arange(len(costs))
    columns = np.empty((len(costs), count), np.intp)
    for rank in range(count):
        columns[:, rank] = found = costs.argmin(axis=1)
        np.putmask(costs, labels == labels[rows, found, None], np.inf)
    return columns


def _with_flips(poses: Floats) -> Floats:
    return np.concatenate([poses, pose(flip=True) @ poses])
