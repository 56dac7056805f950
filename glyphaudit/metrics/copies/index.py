"""Train's descriptors in k-means cells: a query is compared with the members of one cell only."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import reduce

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from glyphaudit.metrics.copies.descriptors import LENGTH, whole_numbers
from glyphaudit.metrics.copies.frame import CACHE_SHARE
from glyphaudit.metrics.kmeans import fit_kmeans
from glyphaudit.metrics.rows import Array, block_spans

ONE_CELL_UP_TO = 512
CELLS_PER_IMAGE = 2
FIT_IMAGES_PER_CELL = 16
NEAR_DUPLICATE = 0.25  # of the median distance to the nearest other image
NO_MATCH = np.float32(-2 * LENGTH**2)


@dataclass(frozen=True)
class Barred:
    """The train images that each query must not find."""

    labels: tuple[tuple[Array, Array], ...] = ()
    """Pairs of a label for each train image, and the label that each query must avoid."""

    def __getitem__(self, queries: slice | Array) -> "Barred":
        return Barred(tuple((of_train, avoided[queries]) for of_train, avoided in self.labels))

    def __bool__(self) -> bool:
        return bool(self.labels)

    def among(self, rows: Array) -> Array:
        """Return which of (n or 1) x K train rows are barred, as n x K."""
        return np.asarray(reduce(np.logical_or, (known[rows] == avoided[:, None] for known, avoided in self.labels)))

    def also(self, of_train: Array, rows: Array) -> "Barred":
        """Return these bars, and for each query the images that share a label with its row of train."""
        return Barred((*self.labels, (of_train, of_train[rows])))


class Index:
    def __init__(self, descriptors: Array, random: np.random.Generator) -> None:
        self.descriptors = descriptors
        count = len(descriptors)
        cells = 1 if count <= ONE_CELL_UP_TO else round(math.sqrt(1.5 * CELLS_PER_IMAGE * count))
        sample = descriptors[random.permutation(count)[: FIT_IMAGES_PER_CELL * cells]]
        centres = whole_numbers(fit_kmeans(train=sample, clusters=cells, iterations=3).centres)
        # Each image joins several cells, so that a copy which lands across a boundary still meets it.
        homes = _closest(descriptors, centres, min(CELLS_PER_IMAGE, len(centres)))[0]
        used, self.members = zip(
            *((cell, rows // homes.shape[1]) for cell, rows in _by_cell(homes.ravel())), strict=True
        )
        self.centres = centres[list(used)]
        self.cells = [descriptors[members] for members in self.members]

    def search(self, queries: Array, k: int, families: Array, barred: Barred) -> tuple[Array, Array]:
        """For each query, the rows and similarities of the best members of `k` different families."""
        rows, similarities = np.empty((len(queries), k), np.intp), np.empty((len(queries), k), np.float32)
        for cell, asking in _by_cell(_closest(queries, self.centres, 1)[0][:, 0]):
            members = self.members[cell]
            hidden = barred[asking].among(members[None]) if barred else None
            best, similarities[asking] = _closest(queries[asking], self.cells[cell], k, families[members], hidden)
            rows[asking] = members[best]
        return rows, similarities

    def families(self) -> Array:
        """A label per image, shared by images that are far closer to each other than neighbours usually are."""
        count = len(self.descriptors)
        gaps = np.full(count, np.inf, np.float32)
        for members in self.members:
            for span, squared in _squared_gaps(self.descriptors[members]):
                np.fill_diagonal(squared[:, span], np.inf)
                gaps[members[span]] = np.minimum(gaps[members[span]], squared.min(axis=1))
        limit = NEAR_DUPLICATE**2 * np.median(gaps)
        links = [np.zeros((2, 0), np.intp)]
        for members in self.members:
            close = members[gaps[members] <= limit]
            for span, squared in _squared_gaps(self.descriptors[close]):
                links.append(np.stack([close[span], close[(squared <= limit).argmax(axis=1)]]))
        ends = np.concatenate(links, axis=1)
        graph = coo_array((np.ones(ends.shape[1]), tuple(ends)), shape=(count, count))
        return np.asarray(connected_components(graph, directed=False)[1])


def _closest(
    queries: Array, references: Array, k: int, families: Array | None = None, hidden: Array | None = None
) -> tuple[Array, Array]:
    best, similarities = np.empty((len(queries), k), np.intp), np.empty((len(queries), k), np.float32)
    for span in block_spans(len(queries), CACHE_SHARE * len(references)):
        products = queries[span] @ references.T
        rows = np.arange(len(products))
        if hidden is not None:
            np.putmask(products, hidden[span], NO_MATCH)
        for rank in range(k):
            best[span, rank] = found = products.argmax(axis=1)
            similarities[span, rank] = products[rows, found]
            if families is None:
                products[rows, found] = NO_MATCH
            elif rank + 1 < k:
                np.putmask(products, families == families[found, None], NO_MATCH)
    return best, similarities


def _by_cell(cells: Array) -> Iterator[tuple[int, Array]]:
    order = np.argsort(cells.astype(np.uint16), kind="stable")
    pieces = np.split(order, np.cumsum(np.bincount(cells)))
    return ((cell, rows) for cell, rows in enumerate(pieces) if len(rows))


def _squared_gaps(descriptors: Array) -> Iterator[tuple[slice, Array]]:
    """Half the squared distances between all pairs, a block of rows at a time."""
    halves = (descriptors**2).sum(axis=1) / 2
    for span in block_spans(len(descriptors), CACHE_SHARE * len(descriptors)):
        yield span, (halves[span, None] + halves) - descriptors[span] @ descriptors.T
