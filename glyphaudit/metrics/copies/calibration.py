"""Flags and p-values by rank among unseen real images, for whoever wants a false alarm rate of their own choosing."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from glyphaudit.errors import InputError
from glyphaudit.metrics.copies.detector import CopyDetector
from glyphaudit.metrics.copies.matches import FLAG, Matches
from glyphaudit.metrics.rows import Array, Floats


@dataclass(frozen=True)
class Calibration:
    evidence: Floats
    """Of the unseen images, ascending."""
    j: int
    duplicates: int
    """Unseen images that were left out, because they are copies of a train image beyond doubt."""

    @property
    def n(self) -> int:
        return len(self.evidence)

    @property
    def rate(self) -> float:
        """The expected share of unseen real images with more evidence than the jth highest."""
        return self.j / (self.n + 1)

    @property
    def threshold(self) -> float:
        """Unseen images can lower the detector's own bar. They cannot raise it, since they may hold duplicates."""
        return min(FLAG, float(self.evidence[-self.j]))

    def flags(self, matches: Matches) -> NDArray[np.bool_]:
        return matches.identical | (matches.evidence > self.threshold)

    def p_values(self, matches: Matches) -> Floats:
        """Return the chance that an unseen real image has as much evidence."""
        as_strong = self.n - np.searchsorted(self.evidence, matches.evidence, side="left")
        return np.where(matches.identical, 0.0, (1 + as_strong) / (self.n + 1))


def calibrate(unseen_matches: Matches, false_alarm_rate: float = 0.01) -> Calibration:
    """Lower the bar, if need be, until `false_alarm_rate` of unseen images pass it, or 1 / (n + 1) if that is more."""
    if not 0 < false_alarm_rate < 1:
        raise InputError(f"The false alarm rate is {false_alarm_rate}. Give a share between 0 and 1, such as 0.01.")
    evidence = np.sort(unseen_matches.evidence[~(unseen_matches.beyond_doubt | unseen_matches.identical)])
    if not len(evidence):
        raise InputError("The copy detector has no unseen image to calibrate on. Give real images that train lacks.")
    j = math.floor(round(false_alarm_rate * (len(evidence) + 1), 9))
    return Calibration(evidence, min(max(1, j), len(evidence)), len(unseen_matches) - len(evidence))


def memorization_rate(
    *, generated: Array, train: Array, real: Array | None = None, false_alarm_rate: float = 0.01
) -> float:
    """Return the share of `generated` that is flagged as a copy of `train`. With `real`, `calibrate` sets the bar."""
    if not len(generated):
        raise InputError("`generated` has no images. Give at least one.")
    detector = CopyDetector(train)
    matches = detector.match(generated)
    flags = matches.flagged if real is None else calibrate(detector.match(real), false_alarm_rate).flags(matches)
    return float(flags.mean())
