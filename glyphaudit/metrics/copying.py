"""The data-copying statistic C_T (Meehan, Chaudhuri and Dasgupta, 2020). Negative means copying."""

import numpy as np

from glyphaudit.metrics.kernel import Points
from glyphaudit.metrics.kmeans import fit_kmeans
from glyphaudit.metrics.neighbours import nearest_neighbours
from glyphaudit.metrics.pca import fit_pca
from glyphaudit.metrics.rows import Array, require_rows

CELLS = 3
# Below this many images on either side, Mann-Whitney's U is too far from normal.
LEAST_PER_CELL = 20


def data_copying(*, real: Array, generated: Array, train: Array, seed: int = 0) -> float:
    """`real` must be unseen by the model. The cells are k-means clusters on train's principal components."""
    require_rows(1, real=real, generated=generated, train=train)
    pca = fit_pca(train=train)
    cells = fit_kmeans(train=pca.project(train), clusters=CELLS, seed=seed)
    return data_copying_from_distances(
        real=nearest_neighbours(Points.of_images(real), Points.of_images(train))[0][:, 0],
        generated=nearest_neighbours(Points.of_images(generated), Points.of_images(train))[0][:, 0],
        real_cells=cells.assign(pca.project(real)),
        generated_cells=cells.assign(pca.project(generated)),
    )


def data_copying_from_distances(*, real: Array, generated: Array, real_cells: Array, generated_cells: Array) -> float:
    """From each image's distance to its nearest train image, and its cell.

    Each cell's Z is weighted by its share of the real images. Thin cells are left out, and if they hold most of the
    real images, the whole set is one cell.
    """
    require_rows(1, real=real, generated=generated)
    cells = [(real[real_cells == cell], generated[generated_cells == cell]) for cell in np.unique(real_cells)]
    cells = [cell for cell in cells if min(map(len, cell)) >= LEAST_PER_CELL]
    weights = [len(unseen) for unseen, _ in cells]
    if 2 * sum(weights) <= len(real):
        return _mann_whitney_z(real, generated)
    return float(np.average([_mann_whitney_z(*cell) for cell in cells], weights=weights))


def _mann_whitney_z(real: Array, generated: Array) -> float:
    """U counts the pairs in which the sample is the farther from train; a tie counts half."""
    ranked, n, m = np.sort(real), len(real), len(generated)
    u = (np.searchsorted(ranked, generated, "left") + np.searchsorted(ranked, generated, "right")).sum() / 2
    return float((u - n * m / 2) / np.sqrt(n * m * (n + m + 1) / 12))
