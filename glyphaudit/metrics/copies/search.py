"""Candidates for each image: train images that look like it under some pose, with that pose."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from glyphaudit.metrics.copies.descriptors import Window
from glyphaudit.metrics.copies.frame import Frame
from glyphaudit.metrics.copies.index import Barred, Index
from glyphaudit.metrics.copies.parallel import in_threads
from glyphaudit.metrics.copies.poses import pose
from glyphaudit.metrics.resources import using
from glyphaudit.metrics.rows import Array, Floats

LARGEST_SHIFT = 2 / 13  # of each side: 4 pixels of 24 or 28, 1 of 8
ANGLE_STEP = 4
ZOOM_STEP = 1.05
# (angle, zoom) in steps. Refinement covers the gaps, and reaches somewhat further.
TURNS = np.array([(a, z) for a in range(-2, 3) for z in range(-2, 3) if 0 < abs(a) + abs(z) <= 2])


@dataclass(frozen=True)
class Candidates:
    """n x K rows of train, and their poses."""

    rows: Array
    poses: Floats

    def __getitem__(self, key: slice | tuple[Array, Array]) -> "Candidates":
        return Candidates(self.rows[key], self.poses[key])


class Search:
    """Two indexes of softened train images: of their centres, which every shift leaves in view, and of the whole."""

    def __init__(self, frame: Frame, train: Array) -> None:
        reach = np.rint(np.array(frame.thumbnail[::-1]) * LARGEST_SHIFT)
        with using(sharded=False):
            lookups = in_threads(lambda margin: _Lookup(frame, margin, train), [reach // 4, reach], "descriptors")
        self.whole, self.centre = lookups
        self.families = self.whole.index.families()
        self.flips = pose(flip=[False, True])
        self.shifts = _with_flips(pose(False, 0, 1, *frame.lattice(2 * reach + 1, 1)[:2]))
        turns = pose(False, ANGLE_STEP * TURNS[:, 0], ZOOM_STEP ** TURNS[:, 1])
        half_shifts = pose(False, 0, 1, *np.delete(frame.lattice(np.array([3, 3]), 0.5)[:2], 4, axis=1))
        self.nearby = _with_flips(np.concatenate([turns, half_shifts]))
        self.quarter_turns = _with_flips(pose(angle=[180, 90, -90] if frame.height == frame.width else [180]))

    def candidates(self, images: Array, barred: Barred) -> tuple[Candidates, int]:
        """Candidates for softened images, and how many of the first ones need no resampling.

        A barred image is among them only where the search finds no other.
        """
        centre, whole = (partial(each.best, images, self.families, barred) for each in (self.centre, self.whole))
        slid = centre(self.shifts[None], per_pose=1, count=3)
        best_shift = slid.poses[:, :1]
        likely_shifts = np.hstack([np.broadcast_to(pose(), best_shift.shape), slid.poses[:, :2]])
        whole_pixel = [
            slid,
            whole(_with_flips(likely_shifts), per_pose=5, count=8),
            centre(self.flips @ best_shift, per_pose=3, count=3),
        ]
        unshifted = np.concatenate([self.nearby, self.quarter_turns])[None]
        found = [*whole_pixel, whole(unshifted, per_pose=1, count=5), centre(self.nearby @ best_shift, 1, 3)]
        joined = Candidates(np.hstack([each.rows for each in found]), np.hstack([each.poses for each in found]))
        if barred:  # small cells run out of other images
            hidden = barred.among(joined.rows)
            columns = np.where(hidden, hidden.argmin(axis=1)[:, None], np.arange(hidden.shape[1]))
            joined = joined[np.arange(len(images))[:, None], columns]
        return joined, sum(each.rows.shape[1] for each in whole_pixel)


class _Lookup:
    def __init__(self, frame: Frame, margin: Array, train: Array) -> None:
        random = np.random.default_rng(0)  # train comes sorted by digest, so this draw depends on its content alone
        self.window = Window(frame, margin, train, random)
        self.index = Index(self.window.describe(train, pose()[None, None])[:, 0], random)

    def best(
        self, images: Array, families: Array, barred: Barred, poses: Floats, per_pose: int, count: int
    ) -> Candidates:
        """Under (n or 1) x P `poses`, the closest `count` train images of different families."""
        descriptors = self.window.describe(images, poses)
        barred = barred[np.arange(len(images)).repeat(descriptors.shape[1])]
        hits = self.index.search(descriptors.reshape(-1, descriptors.shape[2]), per_pose, families, barred)
        rows, similarities = (each.reshape(len(images), -1) for each in hits)
        columns = best_distinct(-similarities, families[rows], count)
        each = np.arange(len(images))[:, None]
        poses = np.broadcast_to(poses, (*descriptors.shape[:2], 3, 3))
        return Candidates(rows[each, columns], poses[each, columns // per_pose])


def best_distinct(costs: Array, labels: Array, count: int) -> Array:
    """Per row, the columns of the lowest costs, one per label. If labels run out, the best column fills the rest."""
    costs, rows = costs.copy(), np.arange(len(costs))
    columns = np.tile(costs.argmin(axis=1)[:, None], count)
    for rank in range(1, count):
        np.putmask(costs, labels == labels[rows, columns[:, rank - 1], None], np.inf)
        found = costs.argmin(axis=1)
        np.copyto(columns[:, rank], found, where=np.isfinite(costs[rows, found]))
    return columns


def _with_flips(poses: Floats) -> Floats:
    return np.concatenate([poses, pose(flip=True) @ poses], axis=-3)
