import json

import numpy as np
import pytest
import safetensors.torch
import torch
from sklearn.datasets import load_digits

from glyphaudit.errors import InputError
from glyphaudit.lab.models import fit, load

DIGITS, LABELS = np.rint(load_digits().images[:, None] * 255 / 16).astype(np.uint8), load_digits().target
ARCHITECTURES = ["vae", "diffusion"]


def quick_fit(architecture, seed=0):
    return fit(architecture, DIGITS[:64], DIGITS[64:96], LABELS[:64], seed=seed, epochs=2, device="cpu")


@pytest.fixture(scope="module", params=ARCHITECTURES)
def fitted(request):
    return quick_fit(request.param)


def test_the_seed_decides_the_bytes_and_the_global_generator_is_left_alone(fitted):
    architecture, state = fitted.config["architecture"], torch.get_rng_state()
    assert quick_fit(architecture).weights == fitted.weights != quick_fit(architecture, seed=1).weights
    first, again, other = (load(fitted.weights).sample(3, seed)[0] for seed in (5, 5, 6))
    assert first.tobytes() == again.tobytes() != other.tobytes()
    assert torch.equal(torch.get_rng_state(), state)


def test_config_and_curves_are_json(fitted):
    assert json.loads(json.dumps([fitted.config, fitted.curves], allow_nan=False)) == [fitted.config, fitted.curves]
    assert [len(curve) for curve in fitted.curves.values()] == [2, 2]


def test_an_images_likelihood_is_its_own(fitted):
    model = load(fitted.weights)
    together = model.log_likelihood(DIGITS[:9])
    np.testing.assert_allclose(model.log_likelihood(DIGITS[:9][::-1] / np.float32(255))[::-1], together, rtol=1e-4)
    np.testing.assert_allclose(model.log_likelihood(DIGITS[4:5]), together[4], rtol=1e-4)


@pytest.mark.parametrize("architecture", ARCHITECTURES)
@pytest.mark.parametrize("shape", [(1, 28, 28), (3, 32, 32), (2, 5, 7)])
def test_any_image_shape(architecture, shape):
    images = np.random.default_rng(0).random((3, *shape), np.float32)
    model = load(fit(architecture, images, epochs=1).weights)
    samples, labels = model.sample(1, seed=0)
    assert (samples.shape, samples.dtype, labels) == ((1, *shape), np.uint8, None)
    assert (model.log_likelihood(images[:1]) < 0).all()
    assert (model.reconstruct is None) == (architecture == "diffusion")


def test_the_vae_has_the_protocols_layers():
    tensors = safetensors.torch.load(fit("vae", np.zeros((2, 1, 24, 24), np.uint8), epochs=1).weights)
    shapes = [tuple(tensor.shape) for name, tensor in sorted(tensors.items()) if name.endswith("weight")]
    assert shapes == [(576, 16), (16, 8, 3, 3), (8, 1, 3, 3), (8, 1, 3, 3), (16, 8, 3, 3), (32, 576)]


def test_the_checkpoint_that_does_best_on_val_is_kept():
    val = 255 - DIGITS[:32]  # learning train makes this worse
    fitted = fit("vae", DIGITS[:128], val, epochs=20)
    errors = fitted.curves["val_reconstruction_mse"]
    assert fitted.config["kept_epoch"] == np.argmin(errors) + 1 < 20
    assert ((load(fitted.weights).reconstruct(val) - val / 255) ** 2).mean() == pytest.approx(min(errors), rel=1e-5)
    assert fitted.curves["train_loss"][-1] < 0.8 * fitted.curves["train_loss"][0]


def test_diffusion_samples_show_their_labels():
    labels = np.array(["dark", "dark", "dark", "light"] * 16)
    images = np.where(labels == "light", 0.9, 0.1)[:, None, None, None] * np.ones((1, 1, 4, 4))
    samples, drawn = load(fit("diffusion", images, labels=labels, epochs=60).weights).sample(60, seed=0)
    np.testing.assert_array_equal(samples.mean(axis=(1, 2, 3)) > 128, drawn == "light")
    assert 0.1 < (drawn == "light").mean() < 0.4


@pytest.mark.parametrize(
    "arguments",
    [
        {"architecture": "gan"},
        {"train": DIGITS[:0]},
        {"train": DIGITS[:8, 0]},
        {"train": DIGITS[:8] / 2},
        {"train": np.zeros((8, 1, 1, 513), np.uint8)},
        {"val": DIGITS[:8, :, :4]},
        {"labels": LABELS[:7]},
        {"labels": LABELS[:8] + 0.5},
        {"epochs": 0},
        {"seed": -1},
    ],
)
def test_unusable_arguments_are_refused(arguments):
    with pytest.raises(InputError):
        fit(**{"architecture": "diffusion", "train": DIGITS[:8], "epochs": 1} | arguments)


@pytest.mark.parametrize(
    "changes",
    [
        {"version": 2},
        {"architecture": "gan"},
        {"shape": [1, 9, 9]},
        {"shape": [1, 10**6, 10**6]},
        {"shape": [4, 512, 512], "labels": list(range(1000))},
    ],
)
def test_a_blueprint_that_does_not_fit_is_refused(fitted, changes):
    blueprint = {"architecture": fitted.config["architecture"], "shape": [1, 8, 8], "labels": list(range(10))}
    tensors = safetensors.torch.load(fitted.weights)
    assert load(safetensors.torch.save(tensors, {"glyphaudit.lab": json.dumps(blueprint)})).shape == (1, 8, 8)
    with pytest.raises(InputError, match="not a lab model"):
        load(safetensors.torch.save(tensors, {"glyphaudit.lab": json.dumps(blueprint | changes)}))


def test_damaged_weights_are_refused(fitted):
    foreign = safetensors.torch.save({"weight": torch.zeros(1)})
    for weights in b"", fitted.weights[:-1], fitted.weights[:-4] + np.float32("nan").tobytes(), foreign:
        with pytest.raises(InputError, match="not a lab model"):
            load(weights)
