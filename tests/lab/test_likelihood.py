"""The likelihood bounds against quadrature, on models edited to be small enough to integrate."""

import numpy as np
import pytest
import torch
from scipy.special import expit, logsumexp
from scipy.stats import logistic, norm, sem

from glyphaudit.lab.models import fit, load
from glyphaudit.lab.weights import pack, unpack

EDGES = np.array([-np.inf, *(np.arange(255) + 0.5) / 255, np.inf])
EVERY_PIXEL = np.arange(256, dtype=np.uint8).reshape(256, 1, 1, 1)
GRID = np.linspace(-7, 7, 701)
NORMAL_MASS = norm.pdf(GRID) * (GRID[1] - GRID[0])


def pixel_probability(levels, means, scale):
    return logistic.cdf(EDGES[levels.astype(int) + 1], means, scale) - logistic.cdf(EDGES[levels], means, scale)


def vae_with_one_latent(shape):
    """Only latent 0 reaches the decoder, and the encoder proposes N(0.3, 1.3²) for it and the prior for the rest."""
    blueprint, model = unpack(fit("vae", np.zeros((1, *shape)), epochs=1).weights)
    model.requires_grad_(False)
    model.decoder[0].weight[:, 1:] = 0
    model.decoder[0].weight *= 20
    model.encoder[-1].weight[:] = model.encoder[-1].bias[:] = 0
    model.encoder[-1].bias[[0, 16]] = torch.tensor([0.3, 2 * np.log(1.3)], dtype=torch.float32)
    model.pixel_scales[:] = 0.05
    means = model.decoder(torch.tensor(np.outer(GRID, np.eye(16)[0]), dtype=torch.float32)).flatten(1).double().numpy()
    return load(pack(blueprint, model)), means


def test_the_vae_bound_lies_just_under_the_integral():
    model, means = vae_with_one_latent((1, 4, 4))
    random = np.random.default_rng(0)
    drawn = random.logistic(random.choice(means, 400, p=NORMAL_MASS / NORMAL_MASS.sum()), 0.05)
    levels = np.rint(255 * drawn.clip(0, 1)).astype(np.uint8)
    truth = logsumexp(np.log(pixel_probability(levels[:, None], means, 0.05)).sum(axis=2), b=NORMAL_MASS, axis=1)
    gaps = model.log_likelihood(levels.reshape(-1, 1, 4, 4)) - truth
    assert -0.5 < gaps.mean() < 0
    # The importance weights are unbiased for P(x) itself, which is what makes their logarithm a bound.
    assert np.exp(gaps).mean() == pytest.approx(1, abs=3 * sem(np.exp(gaps)))


def test_the_vae_probabilities_sum_to_one():
    model, _ = vae_with_one_latent((1, 1, 1))
    assert np.exp(model.log_likelihood(EVERY_PIXEL)).sum() == pytest.approx(1, abs=0.03)


def test_the_diffusion_bound_is_the_ddpm_elbo():
    """With a silent network the guess is clip(√ᾱ z), so each term of Ho and others' bound is a 1-d integral."""
    blueprint, model = unpack(
        fit("diffusion", EVERY_PIXEL[:4].repeat(4, axis=3), labels=[0, 0, 1, 1], epochs=1).weights
    )
    model.requires_grad_(False)
    model.denoiser.leave.weight[:] = model.denoiser.leave.bias[:] = 0
    levels = np.arange(256)[:, None]
    x, kept = levels / 127.5 - 1, expit(np.linspace(10, -8, 101))

    def guess(t):
        return (kept[t] * x + np.sqrt(kept[t] * (1 - kept[t])) * GRID).clip(-1, 1)

    scale = np.sqrt((1 - kept[0]) / kept[0]) / 2 / logistic.std()
    elbo = np.log(pixel_probability(levels, (guess(0) + 1) / 2, scale)) @ NORMAL_MASS
    elbo -= (kept[-1] * x[:, 0] ** 2 + (1 - kept[-1]) - 1 - np.log(1 - kept[-1])) / 2
    for t in range(1, 101):
        beta = 1 - kept[t] / kept[t - 1]
        weight, variance = np.sqrt(kept[t - 1]) * beta / (1 - kept[t]), beta * (1 - kept[t - 1]) / (1 - kept[t])
        elbo -= (weight * (guess(t) - x)) ** 2 @ NORMAL_MASS / (2 * variance)
    images = np.random.default_rng(0).integers(0, 256, (600, 1, 1, 4), np.uint8)
    errors = load(pack(blueprint, model)).log_likelihood(images) - elbo[images].sum(axis=(1, 2, 3)) - np.log(1 / 2)
    assert abs(errors.mean()) < 3 * sem(errors) < 0.6


def test_with_the_ideal_denoiser_samples_and_bound_match_the_data(monkeypatch):
    sd, kept = 0.25, torch.tensor(expit(np.linspace(10, -8, 101)), dtype=torch.float32)

    def posterior_mean(_, noisy, steps, classes):
        signal = kept[steps, None, None, None]
        return noisy * signal.sqrt() * sd**2 / (signal * sd**2 + 1 - signal)

    monkeypatch.setattr("glyphaudit.lab.diffusion.Diffusion.denoise", posterior_mean)
    model = load(fit("diffusion", EVERY_PIXEL[:2], epochs=1).weights)
    # The chain adds the variance of q(z|z', x), which ignores the doubt about x: it ends a few percent narrow.
    assert 0.93 < model.sample(20_000, seed=0)[0].std() / (127.5 * sd) < 1
    levels = np.rint(np.random.default_rng(0).normal(127.5, 127.5 * sd, 2000).clip(0, 255)).astype(np.uint8)
    gaps = model.log_likelihood(EVERY_PIXEL[levels]) - norm.logpdf(levels, 127.5, 127.5 * sd)
    assert -0.6 < gaps.mean() < 0
