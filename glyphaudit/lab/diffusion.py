"""A class-conditional DDPM, in the notation of Kingma and others, "Variational Diffusion Models" (2021).

With x in [-1, 1], step t holds z = αx + σε, where α² + σ² = 1 and log(α²/σ²) falls evenly from step 0 to step STEPS.
The reverse chain is q(z at t-1 | z at t, x), with the network's guess in x's place.
"""

import math
from collections.abc import Iterator

import torch
from torch import Tensor

from glyphaudit.lab.base import Generative, Shape, normal_from, normal_like, own_streams, pixel_log_probability
from glyphaudit.lab.denoiser import WIDTHS, Denoiser

STEPS = 100
SCORED_STEPS = 20
LOG_SNR = torch.linspace(10, -8, STEPS + 1, dtype=torch.float64)
ALPHA, SIGMA = LOG_SNR.sigmoid().sqrt().float(), (-LOG_SNR).sigmoid().sqrt().float()
# Training favours the middle noise levels, where shapes are decided, as the cosine schedule does.
TRAINING_WEIGHTS = ALPHA * SIGMA + 0.02
# The logistic with step 0's variance, in units of [0, 1].
PIXEL_SCALE = SIGMA[0] / ALPHA[0] / 2 * math.sqrt(3) / math.pi


class Diffusion(Generative):
    likelihood_method = (
        f"variational bound of the {STEPS}-step chain on the probability of the 8-bit pixels, estimated without bias "
        f"from {SCORED_STEPS} steps per image; the image's label is not used"
    )
    conditional = True
    learning_rate = 3e-3
    anneals = True
    selection = "val_denoising_mse"
    class_means: Tensor
    class_shares: Tensor

    def __init__(self, shape: Shape, classes: int) -> None:
        super().__init__(shape, classes)
        self.denoiser = Denoiser(shape, classes)
        self.register_buffer("class_means", torch.zeros(classes, *shape))
        self.register_buffer("class_shares", torch.ones(classes) / classes)

    def describe(self) -> str:
        conditioning = f"conditional on {self.classes} classes" if self.classes > 1 else "unconditional"
        return f"DDPM: U-Net of {'/'.join(map(str, WIDTHS))} channels, {STEPS} steps, {conditioning}"

    def loss(self, images: Tensor, classes: Tensor, random: torch.Generator) -> Tensor:
        """The squared error of the velocity αε - σx."""
        steps = torch.multinomial(TRAINING_WEIGHTS, len(images), replacement=True, generator=random)
        alpha, sigma = self._levels(steps)
        clean, noise = 2 * images - 1, normal_like(images, random)
        velocity = self._velocity(alpha * clean + sigma * noise, steps, classes)
        return (velocity - (alpha * noise - sigma * clean)).square().mean()

    def val_error(self, images: Tensor, classes: Tensor, random: torch.Generator) -> Tensor:
        return self.loss(images, classes, random)

    def calibrate(self, batches: Iterator[tuple[Tensor, Tensor]]) -> None:
        sums, counts = torch.zeros(self.classes, *self.shape), torch.zeros(self.classes)
        for images, classes in batches:
            sums.index_add_(0, classes.cpu(), images.cpu())
            counts += classes.cpu().bincount(minlength=self.classes)
        self.class_means = (sums / counts[:, None, None, None]).to(self.device)
        self.class_shares = (counts / counts.sum()).to(self.device)

    def sample(self, count: int, random: torch.Generator) -> tuple[Tensor, Tensor]:
        classes = torch.multinomial(self._prior().cpu(), count, replacement=True, generator=random).to(self.device)
        noisy = torch.randn(count, *self.shape, generator=random).to(self.device)
        for step in range(STEPS, 0, -1):
            clean = self.denoise(noisy, torch.full((count,), step), classes)
            new = -math.expm1(LOG_SNR[step] - LOG_SNR[step - 1])
            mean = ALPHA[step - 1] * ((1 - new) * noisy / ALPHA[step] + new * clean)
            noisy = mean + SIGMA[step - 1] * math.sqrt(new) * normal_like(noisy, random)
        return (self.denoise(noisy, torch.zeros(count, dtype=torch.int64), classes) + 1) / 2, classes

    def log_likelihood(self, images: Tensor) -> Tensor:
        """P(x) ≥ P(y) P(x|y) for any class y, so the class with the nearest mean image serves."""
        classes = torch.stack([(images - mean).square().sum(dim=(1, 2, 3)) for mean in self.class_means]).argmin(dim=0)
        clean, streams = 2 * images - 1, own_streams(images)

        def guess(steps: Tensor) -> Tensor:
            alpha, sigma = self._levels(steps)
            return self.denoise(alpha * clean + sigma * normal_from(streams, self.shape, self.device), steps, classes)

        decoded = (guess(torch.zeros(len(images), dtype=torch.int64)) + 1) / 2
        bound = self._prior().log()[classes] + pixel_log_probability(images, decoded, PIXEL_SCALE.to(self.device))
        # KL(N(αx, σ²) ‖ N(0, 1)) at the last step, with σ² - 1 = -α².
        signal = float(ALPHA[-1]) ** 2
        bound -= (signal * (clean.square() - 1) - math.log1p(-signal)).sum(dim=(1, 2, 3)) / 2
        stratum = STEPS // SCORED_STEPS
        for first in range(1, STEPS + 1, stratum):
            steps = torch.tensor([first + int(stream.integers(stratum)) for stream in streams])
            snr_drop = (LOG_SNR[steps - 1].exp() - LOG_SNR[steps].exp()).to(self.device)
            bound -= stratum * snr_drop / 2 * (guess(steps) - clean).square().sum(dim=(1, 2, 3))
        return bound

    def denoise(self, noisy: Tensor, steps: Tensor, classes: Tensor) -> Tensor:
        """The guess at x."""
        alpha, sigma = self._levels(steps)
        return (alpha * noisy - sigma * self._velocity(noisy, steps, classes)).clamp(-1, 1)

    def _velocity(self, noisy: Tensor, steps: Tensor, classes: Tensor) -> Tensor:
        velocity: Tensor = self.denoiser(noisy, (steps / STEPS).to(self.device), classes)
        return velocity

    def _levels(self, steps: Tensor) -> tuple[Tensor, Tensor]:
        return ALPHA[steps, None, None, None].to(self.device), SIGMA[steps, None, None, None].to(self.device)

    def _prior(self) -> Tensor:
        """Normalised again, so that edited weights cannot lift the bound."""
        shares = self.class_shares.clamp(min=1e-12)
        return shares / shares.sum()
