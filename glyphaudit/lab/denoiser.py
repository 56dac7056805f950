"""The diffusion model's network: a small U-Net that is told the noise level and the class."""

import torch
from torch import Tensor, nn
from torch.nn.functional import interpolate, silu

from glyphaudit.lab.base import Shape

WIDTHS = (16, 32, 48)
EMBEDDING = 64
FREQUENCIES = 8


class Block(nn.Module):
    """A residual convolution whose input the conditioning scales and shifts."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.norm = nn.GroupNorm(4, width, affine=False)
        self.modulation = nn.Linear(EMBEDDING, 2 * width)
        self.convolution = nn.Conv2d(width, width, 3, padding=1)

    def forward(self, maps: Tensor, condition: Tensor) -> Tensor:
        scale, shift = self.modulation(condition)[:, :, None, None].chunk(2, dim=1)
        change: Tensor = self.convolution(silu(torch.addcmul(shift, self.norm(maps), 1 + scale)))
        return maps + change


class Denoiser(nn.Module):
    def __init__(self, shape: Shape, classes: int) -> None:
        super().__init__()
        channels, height, width = shape
        fine, middle, coarse = WIDTHS
        self.level = nn.Linear(2 * FREQUENCIES, EMBEDDING)
        self.label = nn.Embedding(classes, EMBEDDING)
        self.enter = nn.Conv2d(channels, fine, 3, padding=1)
        # Convolutions cannot tell where they are, and the layout of an image depends on it.
        self.position = nn.Parameter(torch.randn(middle, (height + 1) // 2, (width + 1) // 2) / 4)
        self.down_to_middle = nn.Conv2d(fine, middle, 3, stride=2, padding=1)
        self.down_to_coarse = nn.Conv2d(middle, coarse, 3, stride=2, padding=1)
        self.up_to_middle = nn.Conv2d(coarse, middle, 1)
        self.up_to_fine = nn.Conv2d(middle, fine, 1)
        self.blocks = nn.ModuleList(Block(size) for size in (middle, coarse, coarse, middle, fine))
        self.leave = nn.Conv2d(fine, channels, 3, padding=1)

    def forward(self, noisy: Tensor, level: Tensor, classes: Tensor) -> Tensor:
        """`level` runs from 0 (clean) to 1 (pure noise)."""
        angles = level[:, None] * torch.arange(1, FREQUENCIES + 1, device=level.device) * torch.pi
        condition = silu(self.level(torch.cat([angles.sin(), angles.cos()], dim=1)) + self.label(classes))
        descend, first, second, ascend, finish = self.blocks
        fine = self.enter(noisy).contiguous(memory_format=torch.channels_last)
        middle = descend(self.down_to_middle(silu(fine)) + self.position, condition)
        coarse = second(first(self.down_to_coarse(middle), condition), condition)
        middle = ascend(middle + interpolate(self.up_to_middle(coarse), middle.shape[2:]), condition)
        fine = finish(fine + interpolate(self.up_to_fine(middle), fine.shape[2:]), condition)
        velocity: Tensor = self.leave(silu(fine))
        return velocity
