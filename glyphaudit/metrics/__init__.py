"""Arrays in, numbers out. Images are N x C x H x W: uint8, meaning value / 255, or floats in [0, 1].

`nearest_neighbours` and `pair_distances` are not figures: they answer in the input's own units.
"""

from glyphaudit.metrics.balls import ball_figures, coverage, density, precision, recall
from glyphaudit.metrics.classes import inception_score, kl_divergence, total_variation
from glyphaudit.metrics.classifier import Classifier, fit_classifier
from glyphaudit.metrics.copies import CopyDetector, calibrate, memorization_rate
from glyphaudit.metrics.copying import data_copying
from glyphaudit.metrics.frechet import frechet_distance, frechet_extrapolated, frechet_from_moments, frechet_pixel_pca
from glyphaudit.metrics.kid import kid_score
from glyphaudit.metrics.kmeans import fit_kmeans
from glyphaudit.metrics.modes import missing_modes
from glyphaudit.metrics.neighbours import nearest_neighbours
from glyphaudit.metrics.pairs import diversity_ratio, mean_distance, pair_distances, protocol_rate
from glyphaudit.metrics.parzen import parzen
from glyphaudit.metrics.pca import fit_pca
from glyphaudit.metrics.repeats import distinct, unique
from glyphaudit.metrics.vendi import vendi_from_kernel, vendi_score

__all__ = [
    "Classifier",
    "CopyDetector",
    "ball_figures",
    "calibrate",
    "coverage",
    "data_copying",
    "density",
    "distinct",
    "diversity_ratio",
    "fit_classifier",
    "fit_kmeans",
    "fit_pca",
    "frechet_distance",
    "frechet_extrapolated",
    "frechet_from_moments",
    "frechet_pixel_pca",
    "inception_score",
    "kid_score",
    "kl_divergence",
    "mean_distance",
    "memorization_rate",
    "missing_modes",
    "nearest_neighbours",
    "pair_distances",
    "parzen",
    "precision",
    "protocol_rate",
    "recall",
    "total_variation",
    "unique",
    "vendi_from_kernel",
    "vendi_score",
]
