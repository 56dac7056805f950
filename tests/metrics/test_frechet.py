import numpy as np
import pytest
import torch
from scipy.linalg import sqrtm, svd, svdvals
from sklearn.datasets import load_digits

from glyphaudit.errors import InputError
from glyphaudit.metrics import fit_pca, frechet_distance, frechet_extrapolated, frechet_from_moments, frechet_pixel_pca
from glyphaudit.metrics.frechet import frechet_of_subsets

DIGITS = np.rint(load_digits().images[:, None] * 255 / 16).astype(np.uint8)


def by_matrix_root(real, generated):
    a, b = np.cov(real.T), np.cov(generated.T)
    return ((real.mean(0) - generated.mean(0)) ** 2).sum() + np.trace(a + b - 2 * sqrtm(a @ b).real)


def features(count, width, seed):
    random = np.random.default_rng(seed)
    return random.normal(size=(count, width)) @ random.normal(size=(width, width)) + random.normal(size=width)


@pytest.mark.parametrize(("ddof", "expected"), [(0, 1.25), (1, 5 / 3)])
def test_worked_value(ddof, expected):
    assert frechet_distance(real=[1, 2, 3, 4], generated=[2.5] * 4, ddof=ddof) == pytest.approx(expected)


@pytest.mark.parametrize("offset", [0, 1e6])
def test_agrees_with_scipy(offset):
    real, generated = features(300, 24, 0), features(200, 24, 1)
    expected = pytest.approx(by_matrix_root(real, generated), rel=1e-9)
    assert frechet_distance(real=real + offset, generated=generated + offset) == expected
    moments = [(rows.mean(0) + offset, np.cov(rows.T)) for rows in (real, generated)]
    assert frechet_from_moments(real=moments[0], generated=moments[1]) == expected


def test_agrees_with_torchmetrics():
    from torchmetrics.image.fid import FrechetInceptionDistance

    real, generated, network = features(300, 64, 0), features(200, 64, 1), torch.nn.Identity()
    network.num_features = 64
    reference = FrechetInceptionDistance(feature=network)
    reference.update(torch.from_numpy(real), real=True)
    reference.update(torch.from_numpy(generated), real=False)
    assert frechet_distance(real=real, generated=generated) == pytest.approx(float(reference.compute()), rel=1e-9)


@pytest.mark.parametrize("sizes", [(10, 20), (10, 200), (200, 10)])
def test_fewer_samples_than_dimensions(sizes):
    real, generated = features(sizes[0], 50, 0), features(sizes[1], 50, 1)
    a, b = ((rows - rows.mean(0)) / np.sqrt(len(rows) - 1) for rows in (real, generated))
    expected = (
        ((real.mean(0) - generated.mean(0)) ** 2).sum() + (a**2).sum() + (b**2).sum() - 2 * svdvals(a @ b.T).sum()
    )
    assert frechet_distance(real=real, generated=generated[::-1]) == pytest.approx(expected, rel=1e-7)
    moments = [(rows.mean(0), np.cov(rows.T)) for rows in (real, generated)]
    assert frechet_from_moments(real=moments[0], generated=moments[1]) == pytest.approx(expected, rel=1e-7)


@pytest.mark.parametrize("count", [10, 1000])
def test_identical_sets_are_at_zero(count):
    assert 0 <= frechet_distance(real=DIGITS[:count], generated=DIGITS[:count][::-1]) < 1e-7


@pytest.mark.parametrize("width", [16, 40])
def test_subsets_equal_separate_calls(width):
    real, generated, random = features(150, width, 0), features(120, width, 1), np.random.default_rng(2)
    halves, bootstrap = random.random((5, 150)) < 0.5, random.poisson(1, (5, 120))
    expected = [by_matrix_root(real[a], generated.repeat(b, axis=0)) for a, b in zip(halves, bootstrap, strict=True)]
    found = frechet_of_subsets(real=real, generated=generated, real_members=halves, generated_members=bootstrap)
    np.testing.assert_allclose(found, expected, rtol=1e-8)


def test_subsets_of_one_repeated_image():
    real, everyone = features(50, 16, 0), np.ones((2, 50), bool)
    found = frechet_of_subsets(real=real, generated=real[[0] * 50], real_members=everyone, generated_members=everyone)
    np.testing.assert_allclose(found, ((real.mean(0) - real[0]) ** 2).sum() + real.var(0, ddof=1).sum(), rtol=1e-7)


def test_extrapolation_removes_the_bias():
    draws = np.random.default_rng(0).normal(size=(30, 2, 400, 16))
    truth = 16 * 0.1**2
    assert np.mean([frechet_distance(real=a, generated=b + 0.1) for a, b in draws]) > truth + 0.3
    assert np.mean([frechet_extrapolated(real=a, generated=b + 0.1) for a, b in draws]) == pytest.approx(
        truth, abs=0.05
    )


def test_extrapolation_ignores_class_sorted_order():
    by_class = np.argsort(load_digits().target[900:])
    mixed = frechet_extrapolated(real=DIGITS[:900], generated=DIGITS[900:])
    assert frechet_extrapolated(real=DIGITS[:900], generated=DIGITS[900:][by_class]) == pytest.approx(mixed, rel=1e-9)


@pytest.mark.parametrize("train_size", [40, 1000])
def test_pixel_proxy_agrees_with_scipy(train_size):
    train, real, generated = DIGITS[:train_size], DIGITS[1000:1300], DIGITS[1300:]
    rows = train.reshape(-1, 64) / 255
    axes = svd(rows - rows.mean(0), full_matrices=False)[2][:16]
    expected = by_matrix_root(*(images.reshape(-1, 64) / 255 @ axes.T for images in (real, generated)))
    assert frechet_pixel_pca(real=real, generated=generated, train=train) == pytest.approx(expected, rel=1e-9)
    as_floats = generated / np.float32(255)
    assert frechet_pixel_pca(real=real, generated=as_floats, train=train) == pytest.approx(expected, rel=1e-6)


@pytest.mark.parametrize("shape", [(600, 300), (300, 600)])
@pytest.mark.parametrize("dense_side", [2048, 10])
@pytest.mark.parametrize("rank", [5, 300])
def test_components_agree_with_the_svd_on_every_path(monkeypatch, shape, dense_side, rank):
    monkeypatch.setattr("glyphaudit.metrics.pca.DENSE_SIDE", dense_side)
    monkeypatch.setattr("glyphaudit.metrics.rows.BLOCK_VALUES", 50_000)
    random = np.random.default_rng(0)
    train = random.normal(size=(shape[0], rank)) / np.arange(1, rank + 1) @ random.normal(size=(rank, shape[1])) + 3
    _, singular, axes = svd(train - train.mean(0), full_matrices=False)
    axes = axes[: min(rank, 16)]
    axes *= np.sign([axis[np.abs(axis).argmax()] for axis in axes])[:, None]
    pca = fit_pca(train=train[::-1])
    np.testing.assert_allclose(pca.components, axes, atol=1e-7)
    np.testing.assert_allclose(pca.variances, singular[: len(axes)] ** 2 / (shape[0] - 1), rtol=1e-9)
    np.testing.assert_allclose(pca.project(train), (train - train.mean(0)) @ axes.T, atol=1e-5)


def test_fewer_images_than_components():
    assert fit_pca(train=DIGITS[:4]).components.shape == (3, 64)


@pytest.mark.parametrize(
    ("real", "train", "message"),
    [
        (DIGITS[:1], DIGITS, "at least 2"),
        (DIGITS[:9, :, :4], DIGITS, "differ in values per image"),
        (np.full((9, 1, 8, 8), np.nan), DIGITS, "NaN"),
        (DIGITS, DIGITS[[0] * 30], "All train images are equal"),
    ],
)
def test_unusable_input_is_refused(real, train, message):
    with pytest.raises(InputError, match=message):
        frechet_pixel_pca(real=real, generated=DIGITS, train=train)
