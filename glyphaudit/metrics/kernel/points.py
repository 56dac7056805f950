"""A set of points as the kernel reads it."""

from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
import numpy.typing as npt
import torch

from glyphaudit.errors import InputError

Array: TypeAlias = npt.NDArray[Any]
Floats: TypeAlias = npt.NDArray[np.float64]
Indices: TypeAlias = npt.NDArray[np.int64]
PointsLike: TypeAlias = "Points | npt.ArrayLike | torch.Tensor"


@dataclass(frozen=True, eq=False)
class Points:
    """n points whose coordinates are `stored / divisor`."""

    stored: Array
    divisor: float = 1.0

    @classmethod
    def of(cls, values: PointsLike) -> "Points":
        if isinstance(values, Points):
            return values
        stored = values.detach().cpu().numpy() if isinstance(values, torch.Tensor) else np.asarray(values)
        if stored.ndim == 0 or stored.size == 0:
            raise InputError(f"An array of shape {stored.shape} holds no points. Pass one row per point.")
        return cls(stored)

    @classmethod
    def of_images(cls, images: PointsLike) -> "Points":
        stored = cls.of(images).stored
        return cls(stored, 255.0 if stored.dtype == np.uint8 else 1.0)

    def __len__(self) -> int:
        return len(self.stored)

    @property
    def dimension(self) -> int:
        return int(self.stored[0].size)

    def take(self, rows: slice | Array) -> "Points":
        return Points(self.stored[rows], self.divisor)

    def values(self, rows: slice | Array = slice(None)) -> Floats:
        return self.stored[rows].reshape(-1, self.dimension).astype(np.float64) / self.divisor
