"""An image's SIFT keypoints, each with a 64-bit code. The code is a fixed projection, so nothing is trained."""

from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray
from scipy.fft import dct

Pixels = NDArray[np.uint8]

# Images are described at the area of a square with this side. A query is larger, as its source may have been shrunk.
TRAIN_SIDE, QUERY_SIDE = 160, 256
TRAIN_KEYPOINTS, QUERY_KEYPOINTS = 256, 800
# Far below SIFT's usual threshold, so that smooth photos have keypoints too.
LEAST_CONTRAST = 0.001
GRID = 4
STEPS_PER_OCTAVE = 32


def _projection() -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """Return 64 slow waves over SIFT's 4 x 4 x 8 bins, slowest first, and the sign that a mirror gives to each.

    Each wave changes sign under a mirror or a half turn. Its mean over photos is then zero, and its sign a fair bit.
    """
    cosines = dct(np.eye(4), axis=0, norm="ortho")
    fourier = np.fft.rfft(np.eye(8), axis=0)
    circular = np.concatenate([fourier.real, fourier.imag[1:4]])
    waves = np.kron(np.kron(cosines, cosines), circular / np.linalg.norm(circular, axis=1, keepdims=True))
    across, along, around = np.indices((4, 4, 8)).reshape(3, -1)
    is_sine = around > 4
    flips = (across + is_sine) % 2 == 1
    fair = np.flatnonzero(flips | ((across + along) % 2 == 1))
    frequency = across**2 + along**2 + (around - 4 * is_sine) ** 2 / 2
    chosen = fair[np.argsort(frequency[fair], kind="stable")[:64]]
    return waves[chosen].T, np.where(flips[chosen], -1.0, 1.0)


WAVES, MIRROR_SIGNS = _projection()


@dataclass(frozen=True)
class Keypoints:
    places: NDArray[np.complex128]
    """x + iy, in units of the image's longer side."""
    arrows: NDArray[np.complex128]
    """Each keypoint's size and direction, in the same units."""
    values: NDArray[np.float64]
    """The 64 projections whose signs are the code."""

    def mirrored(self) -> "Keypoints":
        """Return the keypoints of the image with y negated."""
        return Keypoints(self.places.conj(), self.arrows.conj(), self.values * MIRROR_SIGNS)

    def codes(self) -> NDArray[np.uint64]:
        """Return the codes, whose highest bits come from the slowest waves."""
        return np.packbits(self.values > 0, axis=1).view(">u8")[:, 0].astype(np.uint64)


def describe(image: Pixels) -> tuple[NDArray[np.uint64], Pixels]:
    """Return a train image's codes and packed frames, TRAIN_KEYPOINTS of each. A code of 0 marks an unused row."""
    found = find_keypoints(image, TRAIN_SIDE, TRAIN_KEYPOINTS)
    x, y = found.places.real * 255, found.places.imag * 255
    size, angle = -np.log2(np.abs(found.arrows)) * STEPS_PER_OCTAVE, np.angle(found.arrows) * 128 / np.pi
    codes, frames = np.zeros(TRAIN_KEYPOINTS, np.uint64), np.zeros((TRAIN_KEYPOINTS, 4), np.uint8)
    codes[: len(x)] = found.codes()
    frames[: len(x)] = np.column_stack([x, y, size.clip(0, 255), np.rint(angle) % 256]).round()
    return codes, frames


def unpack_frames(frames: Pixels) -> tuple[NDArray[np.complex128], NDArray[np.complex128]]:
    """Return the places and arrows that `describe` packed."""
    x, y, size, angle = frames.T
    steps = np.arange(256)
    return (x + 1j * y) / 255, np.exp2(-steps / STEPS_PER_OCTAVE)[size] * np.exp(1j * np.pi / 128 * steps)[angle]


def find_keypoints(image: Pixels, side: int, most: int) -> Keypoints:
    """Return up to `most` keypoints, taken in turns from the cells of a grid so that every part has some."""
    small = resized(grey(image), side / np.sqrt(image[0].size))
    sift = cv2.SIFT.create(contrastThreshold=LEAST_CONTRAST)
    found = sift.detect(small, None)
    if not found:
        return Keypoints(np.zeros(0, complex), np.zeros(0, complex), np.zeros((0, 64)))
    x, y, size, angle, response = np.array([(*key.pt, key.size, key.angle, key.response) for key in found]).T
    # SIFT reports places a quarter of a pixel too far, and a pixel's centre is at a half.
    x, y = (x + 0.25) / small.shape[1], (y + 0.25) / small.shape[0]
    cell = np.floor(x * GRID) * GRID + np.floor(y * GRID)
    order = np.lexsort((-response * size**2, cell))
    turn = np.arange(len(order)) - np.searchsorted(cell[order], cell[order])
    kept = order[np.argsort(turn, kind="stable")[:most]]
    histograms = np.asarray(sift.compute(small, [found[row] for row in kept])[1], np.float64)
    values = np.sqrt(histograms / np.maximum(histograms.sum(axis=1, keepdims=True), 1)) @ WAVES
    _, height, width = image.shape
    places, arrows = (x * width + 1j * y * height) / max(height, width), size * np.exp(1j * np.radians(angle))
    return Keypoints(places[kept], arrows[kept] / max(small.shape), values)


def grey(image: Pixels) -> Pixels:
    if len(image) == 1:
        return np.ascontiguousarray(image[0])
    return np.asarray(cv2.cvtColor(cv2.merge(list(image)), cv2.COLOR_RGB2GRAY), np.uint8)


def resized(plane: Pixels, factor: float) -> Pixels:
    height, width = (max(1, round(length * factor)) for length in plane.shape)
    interpolation = cv2.INTER_AREA if factor < 1 else cv2.INTER_CUBIC
    return np.asarray(cv2.resize(plane, (width, height), interpolation=interpolation), np.uint8)
