"""Squared distances as ‖a‖² + ‖b‖² - 2 a·b: exact for 8-bit points, and with a proven error bound for all others."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np
import torch

from glyphaudit.metrics.kernel.hardware import float32_is_faithful, int8_is_usable, int8_products
from glyphaudit.metrics.kernel.points import WHITE, Array, Floats, Indices, Points, Rows
from glyphaudit.metrics.kernel.sharding import spans
from glyphaudit.metrics.resources import current

FLOAT32_DEPTH = 1024  # this many products of values in [-128, 127] sum to at most 2^24, so float32 holds every step
INT32_DEPTH = 33_025  # this many squared differences of 255 fit int32
FLOAT32_MAGNITUDE = 1e12  # sums of squares stay finite in float32


@dataclass(frozen=True)
class Operand:
    """Some points, ready to be multiplied, and their squared norms."""

    values: torch.Tensor
    norms: torch.Tensor

    def __getitem__(self, rows: Rows) -> "Operand":
        if isinstance(rows, slice):
            return Operand(self.values[rows], self.norms[rows])
        index = torch.from_numpy(rows).to(self.values.device)
        return Operand(self.values.index_select(0, index), self.norms.index_select(0, index))


class Arithmetic(ABC):
    """Works in raw units: a raw distance over `divisor` is a distance in the caller's units.

    A raw squared distance is off by at most `error` times the sum of the two operands' norms, plus `underflow`.
    """

    divisor = 1
    error = 0.0
    underflow = 0.0
    value_bytes = 4  # the same on every machine, because ranks must cut their blocks alike

    @abstractmethod
    def operand(self, points: Points, rows: Rows) -> Operand: ...

    @abstractmethod
    def scores(self, a: torch.Tensor, b: torch.Tensor, offsets: torch.Tensor) -> torch.Tensor:
        """offsets - 2 a·b, with one offset per row of b."""

    @abstractmethod
    def _differences(self, left: Points, i: Indices, right: Points, j: Indices) -> Array: ...

    def squared(self, a: Operand, b: Operand) -> torch.Tensor:
        return self.scores(a.values, b.values, b.norms).add_(a.norms[:, None])

    def exact(self, left: Points, i: Indices, right: Points, j: Indices) -> Floats:
        """Raw squared distances of single pairs, from their differences: a pair always gives the same bits."""
        squared = np.empty(len(i))
        for chunk in left.chunks(len(i)):
            differences = self._differences(left, i[chunk], right, j[chunk])
            squared[chunk] = np.square(differences, out=differences).sum(axis=1)
        return squared


class EightBit(Arithmetic):
    """Whole numbers throughout, centred to [-128, 127]."""

    def __init__(self, white: int, dimension: int) -> None:
        self.divisor = white
        self._device = current().device
        self._sums = torch.int32 if dimension <= INT32_DEPTH else torch.int64
        self._floats = torch.float32 if float32_is_faithful(self._device) else torch.float64
        self._int8 = int8_is_usable(self._device)
        self._depths = spans(dimension, 1 << 16 if self._int8 else FLOAT32_DEPTH)

    def operand(self, points: Points, rows: Rows) -> Operand:
        centred = torch.from_numpy((points.levels(rows) ^ np.uint8(128)).view(np.int8)).to(self._device)
        floats = centred.to(self._floats)
        norms = torch.zeros(len(floats), dtype=self._sums, device=self._device)
        for depth in spans(points.dimension, FLOAT32_DEPTH):
            norms += squared_norms(floats[:, depth]).to(self._sums)
        return Operand(centred if self._int8 else floats, norms)

    def scores(self, a: torch.Tensor, b: torch.Tensor, offsets: torch.Tensor) -> torch.Tensor:
        for depth in self._depths:
            products = int8_products(a[:, depth], b[:, depth]) if self._int8 else a[:, depth] @ b[:, depth].T
            products = products.to(self._sums)
            offsets = torch.add(offsets, products, alpha=-2, out=products)
        return offsets

    def _differences(self, left: Points, i: Indices, right: Points, j: Indices) -> Array:
        return np.subtract(left.levels(i), right.levels(j), dtype=np.int32)


class Centred(Arithmetic):
    """Floating point, about a centre among the points, so that the error follows their spread and not their offset."""

    def __init__(self, centre: Floats, dtype: torch.dtype, device: torch.device) -> None:
        self.centre, self.dtype, self._device = centre, dtype, device
        self.value_bytes = 8
        self._depths = spans(len(centre), FLOAT32_DEPTH if dtype == torch.float32 else len(centre))
        # A sum of n terms, in any order, is off by at most about n·u times the sum of their sizes (Higham, Accuracy and
        # Stability of Numerical Algorithms, 3.1), where u = eps / 2. Those sizes add up to at most 2(‖a‖² + ‖b‖²), and
        # the norms themselves are such sums. The 16 covers rounding the operands and the last additions.
        self.rounding = (self._depths[0].stop + len(self._depths) + 16) * torch.finfo(dtype).eps / 2
        self.error = 4 * self.rounding
        self.underflow = 16 * len(centre) * torch.finfo(dtype).tiny

    def operand(self, points: Points, rows: Rows) -> Operand:
        chosen = points.take(rows)
        values = torch.empty((len(chosen), points.dimension), dtype=self.dtype)
        self._subtract_centre(chosen, values.numpy())
        values = values.to(self._device)
        return Operand(values, torch.stack([squared_norms(values[:, depth]) for depth in self._depths]).sum(0))

    def _subtract_centre(self, points: Points, out: Array) -> None:
        """Each result is within three roundings of the true difference."""
        unit = WHITE if points.images and points.stored.dtype == np.uint8 else 1
        stored_centre = (self.centre * unit).astype(out.dtype)
        snaps = points.images and points.stored.dtype == np.float32
        needs_no_float64 = not snaps and np.can_cast(points.stored.dtype, out.dtype)
        if needs_no_float64 and np.array_equal(stored_centre / np.float64(unit), self.centre):
            for chunk in points.chunks():
                np.subtract(points.read(chunk), stored_centre, out=out[chunk])
                if unit != 1:
                    out[chunk] *= 1 / unit
        else:
            for chunk in points.chunks():
                np.subtract(points.values(chunk), self.centre, out=out[chunk], casting="same_kind")

    def scores(self, a: torch.Tensor, b: torch.Tensor, offsets: torch.Tensor) -> torch.Tensor:
        first, *others = self._depths
        scores = torch.addmm(offsets, a[:, first], b[:, first].T, alpha=-2)
        for depth in others:
            scores.add_(a[:, depth] @ b[:, depth].T, alpha=-2)
        return scores

    def _differences(self, left: Points, i: Indices, right: Points, j: Indices) -> Array:
        return left.values(i) - right.values(j)


def squared_norms(values: torch.Tensor) -> torch.Tensor:
    if values.is_cuda:
        return values.square().sum(1)
    return torch.from_numpy(np.einsum("ij,ij->i", values.numpy(), values.numpy()))  # several times faster here


def centre_of(points: Points) -> Floats:
    """Roughly the mean, on a coarse grid, so that centring keeps whole numbers and 8-bit levels exact."""

    def derive() -> Floats:
        values = points.sample(min(256, max(8, (1 << 20) // points.dimension))).values()
        mean, spread = values.mean(0), float(np.ptp(values, axis=0).max())
        if points.white:
            return np.asarray(np.rint(mean * points.white) / points.white)
        step = math.ldexp(1, math.frexp(spread)[1] - 10)
        return np.asarray(np.rint(mean / step) * step if spread > 1e-140 else values[0])

    return points.remember("centre", derive)


def rough_floats_suffice(*sets: Points) -> bool:
    return max(points.magnitude for points in sets) <= FLOAT32_MAGNITUDE and float32_is_faithful(current().device)


def arithmetic_for(left: Points, right: Points, *, rough: bool = False) -> Arithmetic:
    """The fastest that is exact, or else float64. `rough` allows float32, for callers that heed the error bound."""
    left.require_shape_of(right)
    if left.white and left.white == right.white:
        return EightBit(left.white, left.dimension)
    dtype = torch.float32 if rough_floats_suffice(left, right) and rough else torch.float64
    return Centred(centre_of(right), dtype, current().device)
