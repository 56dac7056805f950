from itertools import combinations

import numpy as np
import pytest

from glyphaudit.metrics import distinct, unique
from glyphaudit.metrics.kernel import Points


def test_worked_value():
    assert distinct(generated=[2.5] * 4) == 0
    assert unique(generated=[2.5] * 4) == 0.25


def test_agrees_with_counting_pairs():
    images = np.random.default_rng(0).integers(0, 2, (40, 1, 2, 2), np.uint8)
    expected = np.mean([(a != b).any() for a, b in combinations(images, 2)])
    for generated in images, Points.of(images).first_copies:
        assert distinct(generated=generated) == pytest.approx(expected)
        assert unique(generated=generated) == len(np.unique(images, axis=0)) / 40


def test_negative_zero_equals_zero():
    assert distinct(generated=np.array([[0.0, 1], [-0.0, 1]], np.float32)) == 0
