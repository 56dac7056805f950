"""An exact percentile of values that are seen once and not stored.

A sample brackets it. The pass then counts the values below the bracket and keeps only those inside. Values equal to
either end are counted too, so that ties cannot fill the memory.
"""

import math
from dataclasses import dataclass, field

import numpy as np
import torch

from glyphaudit.metrics.kernel import selection
from glyphaudit.metrics.kernel.points import Array


@dataclass
class Bracket:
    low: float
    high: float
    below: int = 0
    at_low: int = 0
    at_high: int = 0
    inside: list[Array] = field(default_factory=list)

    @classmethod
    def around(cls, sample: Array, share: float, margin: float) -> "Bracket":
        """Reach `margin` standard errors to each side of the sample's quantile. Values must not be negative."""
        reach = margin * (math.sqrt(len(sample) * share * (1 - share)) + 2)
        first, last = math.floor(len(sample) * share - reach), math.ceil(len(sample) * share + reach)
        largest = np.iinfo(sample.dtype).max if sample.dtype.kind == "i" else math.inf
        ordered = np.partition(sample, np.clip([first, last], 0, len(sample) - 1))
        return cls(ordered[first].item() if first >= 0 else 0, ordered[last].item() if last < len(sample) else largest)

    def add(self, values: torch.Tensor) -> None:
        below, held = selection.split_at(values, self.low, self.high)
        self.below += below
        self.at_low += int(np.count_nonzero(held == self.low))
        self.at_high += int(np.count_nonzero(held == self.high)) if self.high != self.low else 0
        self.inside.append(held[(held != self.low) & (held != self.high)])

    def merge(self, other: "Bracket") -> None:
        self.below += other.below
        self.at_low += other.at_low
        self.at_high += other.at_high
        self.inside += other.inside

    def value_at(self, rank: int) -> float | None:
        """The value that sorting would put at `rank`, or None if the bracket missed it."""
        inside = np.concatenate(self.inside)
        place = rank - self.below - self.at_low
        if not -self.at_low <= place < len(inside) + self.at_high:
            return None
        if place < 0:
            return self.low
        return float(np.partition(inside, place)[place]) if place < len(inside) else self.high
