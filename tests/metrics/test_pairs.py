import numpy as np
import pytest
from scipy.spatial.distance import cdist, pdist, squareform
from sklearn.datasets import load_digits

from glyphaudit.errors import InputError
from glyphaudit.metrics import pairs
from glyphaudit.metrics.kernel import Points
from glyphaudit.metrics.pairs import diversity_ratio, mean_distance, pair_distances, protocol_rate
from glyphaudit.metrics.resources import using

DIGITS = (load_digits().data[:1300] * 15).astype(np.uint8)
NOISE = np.random.default_rng(0).random(DIGITS.shape)
SETS = {
    "8-bit": DIGITS,
    "float32": (DIGITS + NOISE).astype(np.float32),
    "far from the origin": DIGITS + NOISE + 1e6,
    "two images": DIGITS[np.arange(1300) % 2],
    "two float images": NOISE[np.arange(1300) % 2],
    "one image": DIGITS[np.zeros(1300, int)],
    "one float image": NOISE[np.zeros(1300, int)],
    "two points": NOISE[:2],
}


@pytest.mark.parametrize("name", SETS)
def test_everything_agrees_with_scipy(name):
    points = SETS[name]
    expected = pdist(points.astype(np.float64))
    subsets = np.random.default_rng(0).random((len(points), 3)) < [0.3, 0.6, 1]
    subsets[:2] = True
    found = pair_distances(points, percentile=5, subsets=subsets)
    assert (found.exact, found.pairs) == (True, len(expected))
    assert found.mean == pytest.approx(expected.mean(), rel=1e-6, abs=0)
    assert found.percentile == pytest.approx(np.percentile(expected, 5), rel=1e-9, abs=0)
    np.testing.assert_allclose(found.row_sums, squareform(expected).sum(1), rtol=1e-6)
    within = [
        squareform(expected)[np.ix_(members, members)].sum() / members.sum() / (members.sum() - 1)
        for members in subsets.T
    ]
    np.testing.assert_allclose(found.subset_means, within, rtol=1e-6)


@pytest.mark.parametrize("name", ["8-bit", "two images"])
@pytest.mark.parametrize("percentile", [0, 0.001, 49.96, 99.9999, 100])
def test_any_percentile_is_exact(name, percentile):
    expected = np.percentile(pdist(SETS[name]), percentile)
    assert pair_distances(SETS[name], percentile=percentile).percentile == pytest.approx(expected, rel=1e-12, abs=0)


def test_a_bracket_that_misses_costs_passes_and_not_exactness(monkeypatch):
    sweeps, sweep = [], pairs._sweep
    monkeypatch.setattr(pairs, "BRACKET_MARGIN", 0.01)
    monkeypatch.setattr(pairs, "_sweep", lambda *arguments: sweeps.append(1) or sweep(*arguments))
    found = pair_distances(SETS["float32"], percentile=30)
    assert len(sweeps) > 1
    assert found.percentile == pytest.approx(np.percentile(pdist(SETS["float32"]), 30), rel=1e-12)


def test_the_budget_and_the_order_change_nothing_for_8_bit_points():
    usual = pair_distances(DIGITS, percentile=5)
    with using(memory=1 << 20):
        cramped = pair_distances(DIGITS[::-1], percentile=5)
    assert (cramped.percentile, cramped.mean) == (usual.percentile, usual.mean)
    assert np.array_equal(cramped.row_sums[::-1], usual.row_sums)


def test_the_histogram_is_whole_for_small_sets_and_true_to_shape_for_large_ones():
    counts, edges = pair_distances(Points.of_images(DIGITS[:200]), percentile=5).histogram
    assert np.array_equal(counts, np.histogram(pdist(DIGITS[:200]) / 255, edges)[0])
    assert counts.sum() == 200 * 199 / 2
    counts, edges = pair_distances(DIGITS, percentile=5).histogram
    whole = np.histogram(pdist(DIGITS), edges)[0]
    np.testing.assert_allclose(counts / counts.sum(), whole / whole.sum(), atol=0.004)


def test_an_estimate_is_seeded_and_its_errors_are_honest():
    points = DIGITS[:600]
    expected, subsets = pdist(points), np.arange(600)[:, None] < [300, 1]
    runs = [pair_distances(points, percentile=5, subsets=subsets, exact_up_to=599, seed=seed) for seed in range(16)]
    for scores in (
        [(run.mean - expected.mean()) / run.mean_error for run in runs],
        [(run.percentile - np.percentile(expected, 5)) / run.percentile_error for run in runs],
    ):
        assert 0.5 < np.sqrt(np.mean(np.square(scores))) < 2
    assert not runs[0].exact
    assert runs[0].mean == pair_distances(points, exact_up_to=599, seed=0).mean != runs[1].mean
    np.testing.assert_allclose(runs[0].row_sums, squareform(expected).sum(1), rtol=0.03)
    np.testing.assert_allclose(runs[0].subset_means, [pdist(points[:300]).mean(), np.nan], rtol=0.01)
    assert pair_distances(points, exact_up_to=600).exact


def test_the_worked_example_of_the_protocols_rule():
    train = [[0, 0], [1, 0], [0, 1]]
    assert pair_distances(train, percentile=5).percentile == 1
    assert protocol_rate(generated=[[0.1, 0.1]], train=train) == 1
    assert protocol_rate(generated=[[-1, 0], [-1.001, 0]], train=train) == 0.5


def test_the_public_figures():
    train, generated = DIGITS[:40], DIGITS[40:300]
    assert mean_distance(generated=generated) == pytest.approx(pdist(generated / 255).mean(), rel=1e-6)
    ratio = pdist(generated).mean() / pdist(train).mean()
    assert diversity_ratio(generated=generated, train=train) == pytest.approx(ratio, rel=1e-6)
    assert diversity_ratio(generated=generated / 255, train=train) == pytest.approx(ratio, rel=1e-6)
    rate = (cdist(generated, train).min(1) <= np.percentile(pdist(train), 2)).mean()
    assert 0 < protocol_rate(generated=generated, train=train, percentile=2) == rate < 1


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: pair_distances(DIGITS[:1]), "two points"),
        (lambda: pair_distances(DIGITS, percentile=101), "percentile"),
        (lambda: pair_distances(DIGITS, subsets=np.ones((3, 1), bool)), "1300 x B"),
        (lambda: pair_distances([[0.0], [np.nan]]), "NaN"),
        (lambda: diversity_ratio(generated=DIGITS[:5], train=SETS["one image"][:5]), "equal"),
        (lambda: diversity_ratio(generated=NOISE * 255, train=DIGITS), "one scale"),
        (lambda: protocol_rate(generated=DIGITS, train=DIGITS.astype(float)), "one scale"),
        (lambda: diversity_ratio(generated=DIGITS[:5, :9], train=DIGITS), "one shape"),
    ],
)
def test_bad_input_is_refused(call, cause):
    with pytest.raises(InputError, match=cause):
        call()
