"""Clusters, missing modes and data copying: the figures that ask where the samples lie."""

import numpy as np
import pytest
from scipy.spatial.distance import cdist
from scipy.stats import mannwhitneyu
from sklearn.cluster import KMeans
from sklearn.datasets import load_digits

from glyphaudit.errors import InputError
from glyphaudit.metrics import data_copying, fit_kmeans, missing_modes
from glyphaudit.metrics.copying import data_copying_from_distances

ORDER = np.random.default_rng(0).permutation(1797)
TRAIN, REAL, UNSEEN = np.split(np.rint(load_digits().images[ORDER, None] * 255 / 16).astype(np.uint8), 3)
_, REAL_LABELS, UNSEEN_LABELS = np.split(load_digits().target[ORDER], 3)


def test_kmeans_is_as_tight_as_scikit_learn():
    rows, clusters = TRAIN.reshape(-1, 64) / 255, fit_kmeans(train=TRAIN, clusters=20)
    squared = cdist(rows, clusters.centres, "sqeuclidean")
    np.testing.assert_array_equal(clusters.assign(TRAIN), squared.argmin(axis=1))
    assert squared.min(axis=1).sum() < 1.05 * KMeans(20, n_init=1, random_state=0).fit(rows).inertia_


def test_kmeans_follows_the_seed_and_not_the_order():
    first = fit_kmeans(train=TRAIN, clusters=5, seed=1).centres
    np.testing.assert_allclose(fit_kmeans(train=TRAIN[::-1], clusters=5, seed=1).centres, first, atol=1e-12)
    assert not np.allclose(fit_kmeans(train=TRAIN, clusters=5, seed=2).centres, first)


def test_kmeans_stops_at_the_number_of_different_images():
    assert len(fit_kmeans(train=TRAIN[[0, 1, 2] * 9], clusters=10).centres) == 3


@pytest.mark.parametrize(
    ("real", "generated"),
    [(REAL, UNSEEN), (REAL[:60], UNSEEN), (REAL, UNSEEN[:60]), (REAL, REAL), (REAL[:32], UNSEEN[:32])],
)
def test_real_images_miss_no_modes(real, generated):
    assert missing_modes(real=real, generated=generated, train=TRAIN).share <= 0.005


def test_dropped_classes_are_the_missing_modes():
    found = missing_modes(real=REAL, generated=UNSEEN[UNSEEN_LABELS < 5], train=TRAIN)
    assert found.missing[REAL_LABELS >= 5].mean() > 0.4
    assert found.missing[REAL_LABELS < 5].mean() < 0.01


def test_one_repeated_image_misses_nearly_everything():
    assert missing_modes(real=REAL, generated=UNSEEN[[0] * 500], train=TRAIN).share > 0.9


def test_views_of_one_scene_do_not_vouch_for_each_other():
    views, groups = REAL[:60].repeat(10, axis=0), np.arange(60).repeat(10)
    assert missing_modes(real=views, generated=np.tile(UNSEEN, (3, 1, 1, 1)), train=TRAIN).share > 0.9
    assert missing_modes(real=views, generated=np.tile(UNSEEN, (3, 1, 1, 1)), train=TRAIN, groups=groups).share < 0.02


def test_confidence_ignores_the_order():
    first = missing_modes(real=REAL, generated=UNSEEN, train=TRAIN).confidence
    again = missing_modes(real=REAL[::-1], generated=UNSEEN[UNSEEN_LABELS.argsort()], train=TRAIN).confidence
    np.testing.assert_allclose(again[::-1], first)


@pytest.mark.parametrize(("count", "groups"), [(10, None), (100, np.zeros(100)), (100, np.arange(9))])
def test_too_few_images_or_groups_are_refused(count, groups):
    with pytest.raises(InputError):
        missing_modes(real=REAL[:count], generated=UNSEEN, groups=groups)


def scipy_z(real, generated):
    n, m = len(real), len(generated)
    return (mannwhitneyu(generated, real).statistic - n * m / 2) / np.sqrt(n * m * (n + m + 1) / 12)


def test_data_copying_weights_each_cell_by_its_real_share():
    real, generated = np.random.default_rng(0).integers(0, 30, (2, 200))
    real_cells, generated_cells = np.repeat([0, 1, 2], [120, 50, 30]), np.repeat([0, 1, 2], [60, 135, 5])
    expected = (120 * scipy_z(real[:120], generated[:60]) + 50 * scipy_z(real[120:170], generated[60:195])) / 170
    found = data_copying_from_distances(
        real=real, generated=generated, real_cells=real_cells, generated_cells=generated_cells
    )
    assert found == pytest.approx(expected)


def test_small_sets_are_one_cell():
    real, generated = (cdist(x[:25].reshape(-1, 64), TRAIN.reshape(-1, 64)).min(axis=1) for x in (REAL, UNSEEN))
    assert data_copying(real=REAL[:25], generated=UNSEEN[:25], train=TRAIN) == pytest.approx(scipy_z(real, generated))


def test_data_copying_is_negative_for_copies_and_positive_for_poor_samples():
    noisy = np.clip(UNSEEN / 255 + np.random.default_rng(0).normal(0, 0.2, UNSEEN.shape), 0, 1).astype(np.float32)
    assert data_copying(real=REAL, generated=TRAIN / np.float32(255), train=TRAIN) < -10
    assert abs(data_copying(real=REAL, generated=UNSEEN, train=TRAIN)) < 2
    assert data_copying(real=REAL, generated=noisy, train=TRAIN) > 10
