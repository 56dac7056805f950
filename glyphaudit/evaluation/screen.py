"""The search for copies, in train and in the train splits of the models that a model was resumed from."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from glyphaudit.data.images import as_bytes
from glyphaudit.data.scratch import allocate, blocks
from glyphaudit.evaluation.cohort import Cohort
from glyphaudit.evaluation.features import Features
from glyphaudit.evaluation.inconclusive import Inconclusive
from glyphaudit.metrics.copies import CopyDetector, Matches
from glyphaudit.metrics.kernel import Points
from glyphaudit.metrics.neighbours import nearest_neighbours
from glyphaudit.metrics.rows import Array, Floats

RUNNERS_UP = 5
UNMOVED = (1.0, 0.0, 0.0, 0.0, 1.0, 0.0)


class Screen:
    def __init__(self, sets: Sequence[Cohort | None], features: Features, space: str) -> None:
        """Train comes first. None stands for a split that cannot be searched, and keeps the others' numbers."""
        self.sets = [cohort for cohort in sets if cohort is not None]
        self.skipped = len(sets) - len(self.sets)
        self.space = space
        self._features = features
        self.set_numbers = np.repeat(np.arange(len(sets)), [len(cohort or ()) for cohort in sets])
        self.rows = np.concatenate([cohort.rows for cohort in self.sets])

    def __len__(self) -> int:
        return len(self.rows)

    def distances(self, cohort: Cohort, space: str = "pixels") -> Floats:
        """To the nearest image of each set: one row per set."""
        queries = self._features.points(cohort, space)
        return np.stack([nearest_neighbours(queries, self._features.points(s, space))[0][:, 0] for s in self.sets])

    def match(self, cohort: Cohort) -> Matches:
        """`source` indexes `set_numbers` and `rows`."""
        return self._detector.match(cohort.in_range()) if self.space == "pixels" else self._match_features(cohort)

    def alignment(self, matches: Matches, row: int) -> str:
        if matches.identical[row]:
            return "identical"
        if self.space != "pixels":
            return f"nearest in {self.space} features"
        dx, dy, angle, zoom = (float(values[row]) for values in (matches.dx, matches.dy, matches.angle, matches.zoom))
        steps = {
            "flipped": matches.flip[row],
            f"turned {abs(angle):.0f}° {'left' if angle > 0 else 'right'}": abs(angle) > 0.5,
            f"zoomed to {zoom:.0%}": abs(zoom - 1) > 0.01,
            f"moved {abs(dx):.1f} px {'right' if dx > 0 else 'left'}": abs(dx) >= 0.1,
            f"moved {abs(dy):.1f} px {'down' if dy > 0 else 'up'}": abs(dy) >= 0.1,
        }
        return ", ".join(words for words, applies in steps.items() if applies) or "in place"

    @cached_property
    def _detector(self) -> CopyDetector:
        starts = np.cumsum([0, *(cohort.group_count for cohort in self.sets[:-1])])
        groups = np.concatenate([cohort.groups + start for cohort, start in zip(self.sets, starts, strict=True)])
        pixels = self.sets[0].pixels if len(self.sets) == 1 else self._joined()
        return CopyDetector(pixels, self.sets[0].integer_seed("copies"), groups)

    def _joined(self) -> Array:
        """In 8 bits, which is all that the detector reads."""
        joined, start = allocate((len(self), *self.sets[0].pixels.shape[1:]), np.dtype(np.uint8)), 0
        for cohort in self.sets:
            for block in blocks(cohort.pixels):
                joined[start : start + len(cohort)][block] = as_bytes(cohort.pixels[block])
            start += len(cohort)
        return joined

    @cached_property
    def _different(self) -> tuple[Array, Array]:
        """The positions and features of the different images: a repeated image must not be its own runner-up."""
        chosen = np.unique(Points.of(self._joined()).first_copies)
        if len(chosen) <= RUNNERS_UP:
            raise Inconclusive(f"The copy detector needs {RUNNERS_UP + 1} different train images, not {len(chosen)}.")
        return chosen, np.concatenate([self._features.of(cohort, self.space) for cohort in self.sets])[chosen]

    def _match_features(self, cohort: Cohort) -> Matches:
        """Features need no alignment: the score is the distance to the nearest image over that to the next ones."""
        positions, known = self._different
        distances, nearest = nearest_neighbours(self._features.of(cohort, self.space), known, k=RUNNERS_UP + 1)
        rest = distances[:, 1:].mean(axis=1)
        ratio = np.divide(distances[:, 0], rest, out=np.ones(len(cohort)), where=rest > 0)
        zeros = np.zeros(len(cohort))
        return Matches(
            source=positions[nearest[:, 0]],
            identical=self.distances(cohort).min(axis=0) == 0,
            flip=zeros.astype(bool),
            angle=zeros,
            zoom=zeros + 1,
            dx=zeros,
            dy=zeros,
            affine=np.tile(UNMOVED, (len(cohort), 1)),
            distance=distances[:, 0],
            ratio=ratio,
            pull=ratio,
            suspicion=1 - ratio,
        )
