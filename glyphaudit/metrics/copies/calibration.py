"""From suspicion to p-values and flags, by rank among unseen real images.

Suspicion is a fixed function of the image and train. So for samples that are exchangeable with the n calibration
images, the share above the j-th highest of those is Beta(j, n + 1 - j), and the count of flags is
BetaBinomial(samples, j, n + 1 - j). Ties count against a flag.
"""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from glyphaudit.errors import InputError
from glyphaudit.metrics.copies.matches import Matches
from glyphaudit.metrics.rows import Floats


@dataclass(frozen=True)
class Calibration:
    suspicion: Floats
    """Of the calibration images, ascending."""
    j: int
    duplicates: int
    """Unseen images that were left out because they equal a train image."""

    @property
    def n(self) -> int:
        return len(self.suspicion)

    @property
    def rate(self) -> float:
        """The expected share of flags among unseen real images."""
        return self.j / (self.n + 1)

    @property
    def threshold(self) -> float:
        return float(self.suspicion[-self.j])

    def flags(self, matches: Matches) -> NDArray[np.bool_]:
        return matches.identical | (matches.suspicion > self.threshold)

    def p_values(self, matches: Matches) -> Floats:
        """The chance that an unseen real image is as suspicious. A flag is a p-value of at most `rate`."""
        as_suspicious = self.n - np.searchsorted(self.suspicion, matches.suspicion, side="left")
        return np.where(matches.identical, 0.0, (1 + as_suspicious) / (self.n + 1))


def calibrate(unseen_matches: Matches, false_alarm_rate: float = 0.01) -> Calibration:
    """Flag at most `false_alarm_rate` of unseen real images, or 1 / (n + 1) if that is more."""
    if not 0 < false_alarm_rate < 1:
        raise InputError(f"The false alarm rate is {false_alarm_rate}. Give a share between 0 and 1, such as 0.01.")
    suspicion = np.sort(unseen_matches.suspicion[~unseen_matches.identical])
    if not len(suspicion):
        raise InputError("The copy detector has no unseen image to calibrate on. Give real images that train lacks.")
    j = math.floor(round(false_alarm_rate * (len(suspicion) + 1), 9))
    return Calibration(suspicion, min(max(1, j), len(suspicion)), len(unseen_matches) - len(suspicion))
