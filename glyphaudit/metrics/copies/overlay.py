"""An image laid over a proposed source: the map between them is refined, then their detail is compared."""

from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from glyphaudit.metrics.copies.keypoints import Pixels, resized

Plane = NDArray[Any]
Affine = NDArray[np.float64]

# The two are compared at the area of a square with this side, or less if either has fewer pixels.
SIDE = 160
MOST_ZOOM = 5
MOST_STRETCH = 1.5
# Detail is the difference between two Gaussian blurs of these widths.
FINE, COARSE = 0.9, 2.0
WINDOW = 9
SQUARE = np.ones((WINDOW, WINDOW), np.uint8)
# In grey levels of band-passed detail: rounding leaves about FAINT, noise or JPEG less than FLAT, and an edge STRONG.
FAINT, FLAT, STRONG = 0.05, 1.5, 4.0
LEAST_LOCAL_CORRELATION = 0.7
MOST_TONE_GAP = 16
TRACK_STEP, TRACK_WINDOW, LEAST_TRACKS = 10, 15, 8
# As a share of the image's side. Captions, frames and lines of text are thinner.
LEAST_THICKNESS, PATCH_THICKNESS = 0.2, 0.3


@dataclass(frozen=True)
class Overlay:
    affine: Affine
    """3 x 3, from the image's pixels to the source's."""
    box: tuple[int, int, int, int]
    share: float
    """The share of the image that is a thick, connected region in which the two do not differ."""
    evidence: float
    """The share of the image in which that region has matching detail. Flat parts prove nothing."""
    patch: float
    """The part of `evidence` that lies where the region is very thick."""
    conflict: float
    """The share of the image that lies on the source and differs from it."""
    correlation: float
    """Of the detail in the region, where it has any."""


def overlay(image: Pixels, source: Pixels, affine: Affine) -> Overlay | None:
    """Return what two grey images have in common near this map of their pixels, or None if that is nothing."""
    if not _is_plausible(affine, image, source):
        return None
    zoom = np.sqrt(abs(np.linalg.det(affine)))
    factor = min(SIDE / np.sqrt(image.size), 1, zoom)
    small, small_source = resized(image, factor), resized(source, factor / zoom)
    to_image, to_source = _enlargement(small, image), _enlargement(small_source, source)
    placement = np.linalg.inv(to_source) @ affine @ to_image
    for _ in range(2):
        laid, inside = _lay(small_source, placement, small.shape)
        correction = _track(*_details(small, laid, inside), inside)
        if correction is None:
            return None
        placement = placement @ correction
    affine = to_source @ placement @ np.linalg.inv(to_image)
    if not _is_plausible(affine, image, source):
        return None
    return _measure(small, *_lay(small_source, placement, small.shape), affine, image.shape)


def _measure(image: Pixels, laid: Plane, inside: Plane, affine: Affine, full_shape: tuple[int, ...]) -> Overlay | None:
    ours, theirs = _details(image, laid, inside)
    our_energy, their_energy, both = _local_mean(ours**2), _local_mean(theirs**2), _local_mean(ours * theirs)
    matching = inside & (both > LEAST_LOCAL_CORRELATION * np.sqrt((our_energy + FAINT**2) * (their_energy + FAINT**2)))
    # Band-passing spreads an outline over a blank background, which proves nothing.
    matching &= cv2.morphologyEx(image, cv2.MORPH_GRADIENT, np.ones((3, 3), np.uint8)) > 0
    evidence = cv2.erode(_closed(matching).view(np.uint8), SQUARE) > 0
    if not evidence.any():
        return None
    flat = (our_energy + their_energy - 2 * both < FLAT**2) & _same_tone(image, laid, evidence)
    alike = _closed(matching | (flat & inside)) & inside
    _, parts = cv2.connectedComponents(alike.view(np.uint8))
    region = np.isin(parts, np.unique(parts[_core(alike, LEAST_THICKNESS)]))
    if not (region & matching).any():
        return None
    # A square's corner is 0.71 widths from the centre of the last disc that fits in it.
    in_patch = _depth(~_core(alike, PATCH_THICKNESS)) <= 0.75 * PATCH_THICKNESS * min(image.shape)
    left, top, width, height = cv2.boundingRect(region.view(np.uint8))
    y, x = np.divide(full_shape, image.shape)
    # Evening out the contrast keeps one strong edge from deciding the correlation.
    weights = (region & matching) / (our_energy + their_energy + 2 * STRONG**2)
    return Overlay(
        affine=affine,
        box=(round(left * x), round(top * y), round((left + width) * x), round((top + height) * y)),
        share=float(region.mean()),
        evidence=float(np.mean(evidence & region)),
        patch=float(np.mean(evidence & region & in_patch)),
        conflict=float(np.mean(inside & ~alike)),
        correlation=float(
            np.sum(weights * ours * theirs) / np.sqrt(np.sum(weights * ours**2) * np.sum(weights * theirs**2))
        ),
    )


def _is_plausible(affine: Affine, image: Pixels, source: Pixels) -> bool:
    most, least = np.linalg.svd(affine[:2, :2], compute_uv=False) * np.sqrt(image.size / source.size)
    return bool(least > 1 / MOST_ZOOM and most < min(MOST_ZOOM, MOST_STRETCH * least))


def _enlargement(small: Plane, full: Plane) -> Affine:
    """Return the map from `small`, where OpenCV puts the first pixel's centre at 0, to `full`, where it is at 0.5."""
    y, x = np.divide(full.shape, small.shape)
    return np.array([[x, 0, x / 2], [0, y, y / 2], [0, 0, 1]])


def _local_mean(plane: Plane) -> Plane:
    return cv2.blur(plane, (WINDOW, WINDOW))


def _lay(source: Pixels, placement: Affine, shape: tuple[int, ...]) -> tuple[Plane, Plane]:
    """Return the source as it falls on an image of this shape, and the mask of what it covers."""
    size, inverse = shape[::-1], cv2.WARP_INVERSE_MAP
    laid = cv2.warpAffine(
        source.astype(np.float32), placement[:2], size, flags=inverse | cv2.INTER_CUBIC, borderMode=cv2.BORDER_REFLECT
    )
    return laid, cv2.warpAffine(np.full_like(source, 255), placement[:2], size, flags=inverse | cv2.INTER_LINEAR) == 255


def _details(image: Pixels, laid: Plane, inside: Plane) -> tuple[Plane, Plane]:
    """Return both images band-passed, within the mask."""
    # Blurring within the mask keeps the seam of a paste out of the detail.
    planes = cv2.merge([image * inside.astype(np.float32), laid * inside, inside.astype(np.float32)])
    fine, coarse = (cv2.split(cv2.GaussianBlur(planes, (0, 0), sigma)) for sigma in (FINE, COARSE))
    ours, theirs = ((fine[k] / (fine[2] + 1e-9) - coarse[k] / (coarse[2] + 1e-9)) * inside for k in (0, 1))
    return ours, theirs


def _track(ours: Plane, theirs: Plane, inside: Plane) -> Affine | None:
    """Return the small map from our detail to theirs that a grid of patches follows, or None if too few do."""
    grid = np.s_[TRACK_STEP // 2 :: TRACK_STEP, TRACK_STEP // 2 :: TRACK_STEP]
    starts = (np.argwhere(inside[grid])[:, ::-1] * TRACK_STEP + TRACK_STEP // 2).astype(np.float32)
    if len(starts) < LEAST_TRACKS:
        return None
    ours, theirs = (
        np.clip(128 + 40 * plane / np.sqrt(_local_mean(plane**2) + FLAT**2), 0, 255).astype(np.uint8)
        for plane in (ours, theirs)
    )
    stop = (cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 8, 0.03)
    ends, tracked, errors = cv2.calcOpticalFlowPyrLK(
        ours, theirs, starts, starts.copy(), winSize=(TRACK_WINDOW, TRACK_WINDOW), maxLevel=0, criteria=stop
    )
    kept = (tracked.ravel() == 1) & (errors.ravel() < 20)
    if kept.sum() < LEAST_TRACKS:
        return None
    # OpenCV starts RANSAC's generator afresh in every call, so the result is repeatable.
    correction, _ = cv2.estimateAffine2D(starts[kept], ends[kept], ransacReprojThreshold=0.7, maxIters=200)
    return None if correction is None or not np.isfinite(correction).all() else np.vstack([correction, (0, 0, 1)])


def _same_tone(image: Pixels, laid: Plane, known: Plane) -> Plane:
    """Return where the two have about the same grey level, once brightness and contrast are matched over `known`."""
    ours, theirs = _local_mean(image.astype(np.float32)), _local_mean(laid)
    gain = (ours[known].std() + 1) / (theirs[known].std() + 1)
    return np.asarray(np.abs(ours - ours[known].mean() - gain * (theirs - theirs[known].mean())) < MOST_TONE_GAP)


def _closed(mask: Plane) -> Plane:
    return cv2.morphologyEx(mask.view(np.uint8), cv2.MORPH_CLOSE, SQUARE) > 0


def _depth(mask: Plane) -> Plane:
    return cv2.distanceTransform(mask.view(np.uint8), cv2.DIST_L2, 5)


def _core(mask: Plane, thickness: float) -> Plane:
    """Return the centres of the discs that fit in the mask. `thickness` is their width, as a share of its side."""
    return np.asarray(_depth(np.pad(mask, 1))[1:-1, 1:-1] >= thickness / 2 * min(mask.shape))
