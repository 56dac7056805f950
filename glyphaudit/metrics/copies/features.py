"""Suspects in a network's features: images far nearer to one train image than to the next ones."""

import numpy as np

from glyphaudit.metrics.copies.bars import DECOYS, SUSPICION, Bar, Chance
from glyphaudit.metrics.neighbours import nearest_neighbours
from glyphaudit.metrics.rows import Array, Floats

RUNNERS_UP = 5


class FeatureSearch:
    def __init__(self, train: Array, groups: Array) -> None:
        """`train` holds the features of different images, in an order that has nothing to do with their content."""
        self._train = train
        scores = self._score(train[:DECOYS], skipped=1)[1]
        self._bar = Bar(scores, SUSPICION)
        self.chance = Chance.of(self._bar.evidence(scores), groups[:DECOYS])

    def match(self, features: Array) -> tuple[Array, Floats]:
        """Return each image's nearest row of train, and the evidence that it is a copy."""
        nearest, scores = self._score(features, skipped=0)
        return nearest, self._bar.evidence(scores)

    def _score(self, features: Array, skipped: int) -> tuple[Array, Floats]:
        if len(self._train) < RUNNERS_UP + 2:
            return np.zeros(len(features), np.intp), np.zeros(len(features))
        distances, nearest = nearest_neighbours(features, self._train, k=skipped + 1 + RUNNERS_UP)
        rest = distances[:, skipped + 1 :].mean(axis=1)
        ratio = np.divide(distances[:, skipped], rest, out=np.ones(len(features)), where=rest > 0)
        return nearest[:, skipped], -np.log(np.maximum(ratio, 0.01))
