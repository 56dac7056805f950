import numpy as np
import pytest
from scipy.spatial.distance import cdist
from scipy.special import logsumexp
from scipy.stats import multivariate_normal
from sklearn.datasets import load_digits

from glyphaudit.errors import InputError
from glyphaudit.metrics.kernel import Points
from glyphaudit.metrics.parzen import log_densities, parzen
from glyphaudit.metrics.resources import using

DIGITS = (load_digits().data * 15).astype(np.uint8)
BANDWIDTHS = np.array([0.2, 1e-4, 0.03, 0.1, 50, 0.4, 1])


def direct(points, centres):
    squared = cdist(points, centres, "sqeuclidean")
    sums = np.stack([logsumexp(-squared / (2 * sigma**2), axis=1) for sigma in BANDWIDTHS], 1)
    return sums - np.log(len(centres)) - points.shape[1] / 2 * np.log(2 * np.pi * BANDWIDTHS**2)


@pytest.mark.parametrize("memory", [None, 1 << 20])
@pytest.mark.parametrize("floats", [False, True])
def test_every_point_agrees_with_a_direct_sum(floats, memory):
    points, centres = DIGITS[:150], DIGITS[140:]
    if floats:
        centres = (centres / 256 + np.random.default_rng(0).random(centres.shape) / 256).astype(np.float32)
    with using(memory=memory):
        found = log_densities(Points.of_images(points), Points.of_images(centres), BANDWIDTHS)
    np.testing.assert_allclose(found, direct(points / 255, centres if floats else centres / 255), rtol=1e-6)


def test_copies_far_from_the_origin():
    centres = np.random.default_rng(0).normal(size=(200, 30)) + 1e6
    np.testing.assert_allclose(
        log_densities(centres[:50], centres, BANDWIDTHS), direct(centres[:50], centres), rtol=1e-6
    )


def test_one_centre_repeated_is_a_gaussian():
    real = np.random.default_rng(0).normal(size=(20, 3))
    expected = multivariate_normal([1, 2, 3], 0.7**2).logpdf(real).mean()
    assert parzen(real=real, generated=[[1, 2, 3]] * 9, bandwidth=0.7) == pytest.approx(expected, rel=1e-6)


@pytest.mark.parametrize("bandwidths", [[], [0], [-1], [np.nan], [np.inf], [[1]]])
def test_bad_bandwidths_are_refused(bandwidths):
    with pytest.raises(InputError, match="Bandwidths"):
        log_densities(DIGITS[:3], DIGITS[:3], bandwidths)
