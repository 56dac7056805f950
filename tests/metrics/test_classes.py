import numpy as np
import pytest
import safetensors.numpy
import torch
from scipy.special import softmax
from scipy.stats import entropy
from sklearn.datasets import load_digits

from glyphaudit.errors import InputError
from glyphaudit.metrics import Classifier, fit_classifier, inception_score, kl_divergence, total_variation

DIGITS, LABELS = np.rint(load_digits().images[:, None] * 255 / 16).astype(np.uint8), load_digits().target


@pytest.mark.parametrize(("real", "expected"), [([0.5, 0.3, 0.2], 0.5), ([0.4, 0.4, 0.2], 0.6)])
def test_worked_values(real, expected):
    assert total_variation(real=real, generated=[1, 0, 0]) == pytest.approx(expected)
    assert kl_divergence(real=real, generated=[1, 0, 0]) == np.inf


def test_worked_finite_part():
    assert kl_divergence(real=[0.5, 0.3, 0.2], generated=[1, 0, 0], finite_part=True) == pytest.approx(
        -0.3466, abs=5e-5
    )


def test_kl_runs_from_real_to_generated():
    real, generated = [0.7, 0.3, 0], [0.2, 0.3, 0.5]
    assert kl_divergence(real=real, generated=generated) == pytest.approx(entropy(real, generated))


@pytest.mark.parametrize("generated", [[3, 1], [1.5, -0.5], [np.nan, 1], [1, 0, 0]])
def test_shares_that_are_no_distribution_are_refused(generated):
    with pytest.raises(InputError):
        total_variation(real=[0.5, 0.5], generated=generated)


def test_inception_score_agrees_with_torchmetrics():
    from torchmetrics.image.inception import InceptionScore

    logits = np.random.default_rng(0).normal(0, 3, (500, 10))
    with pytest.warns(UserWarning):  # of its buffer, and of one split having no spread
        reference = InceptionScore(feature=torch.nn.Identity(), splits=1)
        reference.update(torch.from_numpy(logits))
        expected = float(reference.compute()[0])
    by_class = softmax(logits, axis=1)[logits.argmax(axis=1).argsort()]
    found = inception_score(generated=by_class)
    assert found.score == pytest.approx(expected, rel=1e-9)
    assert found.marginal_entropy == pytest.approx(entropy(by_class.mean(axis=0)))
    assert found.conditional_entropy == pytest.approx(entropy(by_class, axis=1).mean())


def test_inception_score_spans_one_to_the_class_count():
    assert inception_score(generated=np.eye(4)).score == pytest.approx(4)
    assert inception_score(generated=np.eye(4)[[0] * 9]).score == pytest.approx(1)


@pytest.fixture(scope="module")
def classifier():
    return fit_classifier(train=DIGITS[::2], labels=LABELS[::2] * 10)


def test_the_classifier_labels_unseen_digits(classifier):
    assert (classifier.predict(DIGITS[1::2]) == LABELS[1::2] * 10).mean() > 0.95


def test_the_classifier_survives_saving(classifier):
    reloaded = Classifier(safetensors.numpy.load(safetensors.numpy.save(classifier.weights)))
    np.testing.assert_allclose(reloaded.probabilities(DIGITS), classifier.probabilities(DIGITS), atol=1e-12)


def test_the_classifier_ignores_the_order_of_train(classifier):
    again = fit_classifier(train=DIGITS[::2][::-1], labels=LABELS[::2][::-1] * 10)
    np.testing.assert_allclose(again.probabilities(DIGITS), classifier.probabilities(DIGITS), atol=1e-7)


def test_the_classifier_takes_large_colour_images_and_text_labels():
    images, labels = DIGITS[:600].repeat(3, axis=1).repeat(5, axis=2).repeat(7, axis=3), LABELS[:600].astype(str)
    fitted = fit_classifier(train=images[::2], labels=labels[::2])
    assert (fitted.predict(images[1::2] / np.float32(255)) == labels[1::2]).mean() > 0.9


@pytest.mark.parametrize("labels", [np.zeros(20), np.arange(19)])
def test_unusable_labels_are_refused(labels):
    with pytest.raises(InputError, match="labels"):
        fit_classifier(train=DIGITS[:20], labels=labels)
