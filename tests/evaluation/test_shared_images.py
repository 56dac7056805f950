"""Sets that share images, and resampling that says nothing."""

import numpy as np
import pytest

CONTROLLED = ["likelihood.parzen", "quality.precision", "frechet.pixel_pca", "diversity.ratio", "diversity.coverage"]


@pytest.fixture
def pixels(digits):
    return digits[0]


@pytest.mark.parametrize("noise", [0, 2])
def test_parzen_has_no_interval_on_the_evaluated_images_themselves(audit, pixels, noise):
    samples = pixels[60:90] + np.random.default_rng(0).integers(noise + 1, size=(30, 1, 8, 8), dtype=np.uint8)
    result = audit(split="val", train=pixels[:60], val=pixels[60:90], samples=samples, figures=["likelihood.parzen"])
    figure = result.figures["likelihood.parzen"]
    assert figure.value is not None and figure.interval is None and "repeat the evaluated" in figure.cause


@pytest.mark.parametrize("kind", ["noise", "copier", "one image"])
def test_only_a_true_constant_has_an_interval_of_no_width(audit, pixels, kind):
    noise = np.random.default_rng(0).integers(256, size=(200, 1, 8, 8), dtype=np.uint8)
    figures = audit(samples={"noise": noise, "copier": pixels[:200], "one image": pixels[[0] * 40]}[kind]).figures
    narrow = {key for key, each in figures.items() if each.interval and np.ptp(each.interval) < 1e-9}
    constants = {"diversity.mean_distance", "diversity.ratio", "diversity.vendi", "quality.inception_score"}
    assert narrow == (constants if kind == "one image" else set())
    copying = figures["memorization.data_copying"]
    assert copying.interval is None and "no interval" in copying.cause


def test_a_planted_copier_is_caught_by_a_figure_without_an_interval(engine):
    faults = engine(figures=["memorization.data_copying"]).planted_faults().faults
    assert next(fault for fault in faults if fault.name == "copier").caught == {"memorization.data_copying": True}


@pytest.mark.parametrize(("shared", "cause"), [(60, "also in val"), (55, "the 55 that it shares with val")])
def test_val_inside_train_leaves_no_control(audit, pixels, shared, cause):
    result = audit(split="val", train=pixels[:60], val=pixels[:shared], samples=pixels[100:140], figures=CONTROLLED)
    for question in ("likelihood", "diversity"):
        assert result.verdicts[question].outcome == "inconclusive" and cause in result.verdicts[question].reason
    assert result.verdicts["quality"].outcome == "inconclusive"


@pytest.mark.parametrize("shared", [2, 30])
def test_shared_images_are_left_out_of_the_control(audit, pixels, shared):
    val = pixels[60 - shared : 90 - shared]
    result = audit(split="val", train=pixels[:60], val=val, samples=pixels[100:160], figures=CONTROLLED)
    assert result.figures["likelihood.parzen"].sizes["control"] == 60 - shared
    assert result.verdicts["likelihood"].outcome == result.verdicts["diversity"].outcome == "consistent"


def test_flat_images_stay_in_the_control(audit, pixels):
    train, val, samples = (np.concatenate([pixels[n : n + 48], 0 * pixels[:12]]) for n in (0, 100, 200))
    result = audit(split="val", train=train, val=val, samples=samples, figures=["diversity.unique"])
    assert result.figures["diversity.unique"].real == result.figures["diversity.unique"].value
