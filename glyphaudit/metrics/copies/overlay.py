"""An image laid over a proposed source: the map between them is refined, then their detail is compared."""

from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from glyphaudit.metrics.copies.keypoints import Pixels, resized

Plane = NDArray[Any]
Affine = NDArray[np.float64]

SIDE = 160
LEAST_SOURCE_SIDE = 24
MOST_ZOOM = 5
MOST_STRETCH = 1.5
FINE, COARSE = 0.9, 2.0
WINDOW = 9
# In grey levels of band-passed detail: rounding leaves less than FAINT, and noise or JPEG less than FLAT.
FAINT, FLAT = 0.15, 1.5
LEAST_LOCAL_CORRELATION = 0.7
TRACK_STEP, TRACK_WINDOW, LEAST_TRACKS = 10, 15, 8
# As a share of the image's side. Captions, frames and lines of text are thinner.
LEAST_THICKNESS = 0.3


@dataclass(frozen=True)
class Overlay:
    affine: Affine
    """3 x 3, from the image's pixels to the source's."""
    box: tuple[int, int, int, int]
    share: float
    """The share of the image that is a thick, connected region in which the two do not differ."""
    evidence: float
    """The share of the image in which that region has matching detail. Flat parts prove nothing."""
    conflict: float
    """The share of the image that lies on the source and differs from it."""
    correlation: float


def overlay(image: Pixels, source: Pixels, affine: Affine) -> Overlay | None:
    """Return what two grey images have in common near this map of their pixels, or None if that is nothing."""
    if not _is_plausible(affine, image, source):
        return None
    zoom = np.sqrt(abs(np.linalg.det(affine)))
    factor = min(SIDE / np.sqrt(image.size), 1, zoom)
    small, small_source = resized(image, factor), resized(source, factor / zoom)
    to_image, to_source = _enlargement(small, image), _enlargement(small_source, source)
    placement = np.linalg.inv(to_source) @ affine @ to_image
    detail = _detail(small)
    for _ in range(2):
        laid, inside = _lay(small_source, placement, small.shape)
        correction = _track(detail, laid, inside)
        if correction is None:
            return None
        placement = placement @ correction
    affine = to_source @ placement @ np.linalg.inv(to_image)
    if not _is_plausible(affine, image, source):
        return None
    laid, inside = _lay(small_source, placement, small.shape)
    matching, alike = _compare(detail, laid)
    region = _thick_region(alike & inside, matching) & inside
    if not (region & matching).any():
        return None
    left, top, width, height = cv2.boundingRect(region.view(np.uint8))
    box = np.rint(np.array([left, top, left + width, top + height]) * np.tile(to_image.diagonal()[:2], 2))
    # Evening out the contrast keeps one strong edge from deciding the correlation.
    weights = 1 / (_local_mean(detail**2 + laid**2) + 2 * FLAT**2)[region]
    ours, theirs = detail[region], laid[region]
    correlation = np.sum(weights * ours * theirs) / np.sqrt(np.sum(weights * ours**2) * np.sum(weights * theirs**2))
    return Overlay(
        affine=_shift(0.5) @ affine @ _shift(-0.5),
        box=(int(box[0]), int(box[1]), int(box[2]), int(box[3])),
        share=float(region.mean()),
        evidence=float(np.mean(region & matching)),
        conflict=float(np.mean(inside & ~alike)),
        correlation=float(correlation),
    )


def _is_plausible(affine: Affine, image: Pixels, source: Pixels) -> bool:
    most, least = np.linalg.svd(affine[:2, :2], compute_uv=False) * np.sqrt(image.size / source.size)
    return bool(least > 1 / MOST_ZOOM and most < min(MOST_ZOOM, MOST_STRETCH * least))


def _shift(by: float) -> Affine:
    return np.array([[1, 0, by], [0, 1, by], [0, 0, 1]])


def _enlargement(small: Plane, full: Plane) -> Affine:
    scale = np.diag([full.shape[1] / small.shape[1], full.shape[0] / small.shape[0], 1])
    return np.asarray(_shift(-0.5) @ scale @ _shift(0.5))


def _detail(plane: Plane) -> Plane:
    plane = plane.astype(np.float32)
    return np.subtract(cv2.GaussianBlur(plane, (0, 0), FINE), cv2.GaussianBlur(plane, (0, 0), COARSE))


def _local_mean(plane: Plane) -> Plane:
    return cv2.blur(plane.astype(np.float32), (WINDOW, WINDOW))


def _lay(source: Pixels, placement: Affine, shape: tuple[int, ...]) -> tuple[Plane, Plane]:
    """Return the source's detail as it falls on the image, and the mask of the pixels that it covers."""
    size, inverse = (shape[1], shape[0]), cv2.WARP_INVERSE_MAP
    laid = cv2.warpAffine(
        source.astype(np.float32), placement[:2], size, flags=inverse | cv2.INTER_CUBIC, borderMode=cv2.BORDER_REFLECT
    )
    return _detail(laid), cv2.warpAffine(np.ones_like(source), placement[:2], size, flags=inverse) > 0


def _track(detail: Plane, laid: Plane, inside: Plane) -> Affine | None:
    """Return the small map from `detail` to `laid` that a grid of patches follows, or None if too few do."""
    grid = np.s_[TRACK_STEP // 2 :: TRACK_STEP, TRACK_STEP // 2 :: TRACK_STEP]
    starts = (np.argwhere(inside[grid])[:, ::-1] * TRACK_STEP + TRACK_STEP // 2).astype(np.float32)
    if len(starts) < LEAST_TRACKS:
        return None
    ours, theirs = (
        np.clip(128 + 40 * plane / np.sqrt(_local_mean(plane**2) + FLAT**2), 0, 255).astype(np.uint8)
        for plane in (detail, laid)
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


def _compare(detail: Plane, laid: Plane) -> tuple[Plane, Plane]:
    """Return two masks: where the two have matching detail, and where they either match or are both flat."""
    ours, theirs, both = _local_mean(detail**2), _local_mean(laid**2), _local_mean(detail * laid)
    matching = both > LEAST_LOCAL_CORRELATION * np.sqrt((ours + FAINT**2) * (theirs + FAINT**2))
    return matching, matching | (ours + theirs - 2 * both < FLAT**2)


def _thick_region(alike: Plane, matching: Plane) -> Plane:
    """Return the connected part of `alike` with the most matching detail, among those that hold a thick disc."""
    solid = cv2.morphologyEx(alike.view(np.uint8), cv2.MORPH_CLOSE, np.ones((WINDOW, WINDOW), np.uint8))
    depth = cv2.distanceTransform(np.pad(solid, 1), cv2.DIST_L2, 5)[1:-1, 1:-1]
    radius = LEAST_THICKNESS / 2 * min(alike.shape)
    _, parts = cv2.connectedComponents((depth >= radius).view(np.uint8))
    if not parts.any():
        return np.zeros_like(alike)
    core = parts == 1 + np.bincount(parts.ravel(), matching.ravel())[1:].argmax()
    # A square's corner is 1.4 radii from the centre of the last disc that fits.
    return np.asarray((solid > 0) & (cv2.distanceTransform((~core).view(np.uint8), cv2.DIST_L2, 5) <= 1.5 * radius))
