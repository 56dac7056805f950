"""The GlyphLab protocol's variational autoencoder."""

import math
from collections.abc import Iterator

import torch
from torch import Tensor, nn

from glyphaudit.lab.base import Generative, Shape, normal_from, normal_like, own_streams, pixel_log_probability

LATENTS = 16
IMPORTANCE_SAMPLES = 16
LEAST_SCALE = 1 / 255


class Vae(Generative):
    likelihood_method = (
        f"importance-weighted bound ({IMPORTANCE_SAMPLES} draws) on the probability of the 8-bit pixels, "
        "each a rounded logistic around the decoder's output with a scale fitted on train"
    )
    conditional = False
    learning_rate = 1e-3
    anneals = False
    selection = "val_reconstruction_mse"
    pixel_scales: Tensor

    def __init__(self, shape: Shape, classes: int) -> None:
        super().__init__(shape, classes)
        channels, height, width = shape
        half = math.ceil(height / 2), math.ceil(width / 2)
        quarter = math.ceil(height / 4), math.ceil(width / 4)
        hidden = 16 * math.prod(quarter)
        self.encoder = nn.Sequential(
            nn.Conv2d(channels, 8, 3, stride=2, padding=1),
            nn.ReLU(),
            nn.Conv2d(8, 16, 3, stride=2, padding=1),
            nn.ReLU(),
            nn.Flatten(),
            nn.Linear(hidden, 2 * LATENTS),
        )
        self.decoder = nn.Sequential(
            nn.Linear(LATENTS, hidden),
            nn.ReLU(),
            nn.Unflatten(1, (16, *quarter)),
            _upsampler(16, 8, *half),
            nn.ReLU(),
            _upsampler(8, channels, height, width),
            nn.Sigmoid(),
        )
        self.register_buffer("pixel_scales", torch.ones(shape))

    def describe(self) -> str:
        return (
            f"VAE: Conv2d {self.shape[0]}→8→16 (3 x 3, stride 2, ReLU), {LATENTS} latents, "
            "mirrored decoder with a sigmoid"
        )

    def posterior(self, images: Tensor) -> tuple[Tensor, Tensor]:
        """The mean and the log of the standard deviation of q(z|x)."""
        mean, log_variance = self.encoder(images).chunk(2, dim=1)
        return mean, log_variance / 2

    def reconstruct(self, images: Tensor) -> Tensor:
        decoded: Tensor = self.decoder(self.posterior(images)[0])
        return decoded

    def loss(self, images: Tensor, classes: Tensor, random: torch.Generator) -> Tensor:
        mean, log_sd = self.posterior(images)
        decoded: Tensor = self.decoder(mean + log_sd.exp() * normal_like(mean, random))
        divergence = (mean.square() + (2 * log_sd).exp() - 1) / 2 - log_sd
        return ((decoded - images).square().sum() + divergence.sum()) / len(images)

    def val_error(self, images: Tensor, classes: Tensor, random: torch.Generator) -> Tensor:
        return (self.reconstruct(images) - images).square().mean()

    def calibrate(self, batches: Iterator[tuple[Tensor, Tensor]]) -> None:
        """Match each pixel's mean absolute error, which for a logistic is 2 ln 2 times its scale.

        The loss implies a Gaussian of variance ½, which is wider than the pixels' range and scores over 8 bits.
        """
        errors, count = torch.zeros_like(self.pixel_scales), 0
        for images, _ in batches:
            errors += (self.reconstruct(images) - images).abs().sum(dim=0)
            count += len(images)
        self.pixel_scales = (errors / count / (2 * math.log(2))).clamp(min=LEAST_SCALE)

    def sample(self, count: int, random: torch.Generator) -> tuple[Tensor, Tensor]:
        latents = torch.randn(count, LATENTS, generator=random).to(self.device)
        return self.decoder(latents), torch.zeros(count, dtype=torch.int64)

    def log_likelihood(self, images: Tensor) -> Tensor:
        mean, log_sd = self.posterior(images)
        scales = self.pixel_scales.clamp(min=LEAST_SCALE)
        log_weights = []
        for noise in normal_from(own_streams(images), (IMPORTANCE_SAMPLES, LATENTS), self.device).unbind(dim=1):
            latents = mean + log_sd.exp() * noise
            prior_over_posterior = ((noise.square() - latents.square()) / 2 + log_sd).sum(dim=1)
            log_weights.append(pixel_log_probability(images, self.decoder(latents), scales) + prior_over_posterior)
        return torch.stack(log_weights).logsumexp(dim=0) - math.log(IMPORTANCE_SAMPLES)


def _upsampler(inputs: int, outputs: int, height: int, width: int) -> nn.Module:
    """The mirror of a stride-2 convolution whose input was height x width."""
    return nn.ConvTranspose2d(inputs, outputs, 3, stride=2, padding=1, output_padding=(1 - height % 2, 1 - width % 2))
