"""The pass over the pairs that may lie within a limit per query. Neighbours and balls are reductions of it."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Generic, NamedTuple, Protocol, TypeVar

import numpy as np
import torch

from glyphaudit.metrics.kernel import selection
from glyphaudit.metrics.kernel.arithmetic import Arithmetic, Centred, Operand, arithmetic_for, rough_floats_suffice
from glyphaudit.metrics.kernel.points import Array, Floats, Indices, Points
from glyphaudit.metrics.kernel.sharding import rank_count, spans, stream_blocks
from glyphaudit.metrics.kernel.sketch import Cell, Index, index_of
from glyphaudit.metrics.kernel.tiles import TileShape
from glyphaudit.metrics.resources import current

Result_co = TypeVar("Result_co", covariant=True)
Result = TypeVar("Result")

LEAST_INDEXED_QUERIES = 512  # with fewer, building an index costs more than it saves
LEAST_INDEXED_REFERENCES = 2048
THREADS_PER_RANK = 4  # assumed when sharded, because ranks must cut their blocks alike
UNDECIDED_SHARE = 0.02  # of a float32 tile; past this, a float64 tile is cheaper than settling pairs one by one


class Candidates(NamedTuple):
    """Pairs, with bounds on their raw squared distances."""

    queries: Indices  # within the block
    references: Indices
    lower: Floats
    upper: Floats

    def where(self, chosen: Array) -> "Candidates":
        return Candidates._make(column[chosen] for column in self)


class Collector(Protocol[Result_co]):
    """Gathers what one block of queries finds.

    It is offered every pair that is within its query's limit, once, and may be offered others. It may lower `limits`.
    With `nearest`, it needs no pair that is farther than that many others of the same query.
    """

    limits: Floats
    nearest: int | None

    def offer(self, candidates: Candidates) -> None: ...

    def result(self) -> Result_co: ...


class Search:
    def __init__(self, queries: Points, references: Points) -> None:
        self.queries, self.references = queries, references
        self.arithmetic = arithmetic_for(queries, references, rough=True)
        self.shape = TileShape.within_budget(queries.dimension, self.arithmetic)

    def settle(self, block: slice, candidates: Candidates) -> Floats:
        """The candidates' exact raw squared distances."""
        squared, unsure = candidates.lower.copy(), np.flatnonzero(candidates.lower != candidates.upper)
        queries, references = candidates.queries[unsure] + block.start, candidates.references[unsure]
        squared[unsure] = self.arithmetic.exact(self.queries, queries, self.references, references)
        return squared

    def run(self, collector_for: Callable[[slice], Collector[Result]], label: str, kept: int = 1) -> list[Result]:
        """One result per block of queries. `kept` is how many candidates a collector holds per query."""
        index = self._index()

        def search(block: slice) -> Result:
            scan = _Scan(self, block, collector_for(block))
            if index:
                scan.cells(index)
            else:
                scan.everything()
            return scan.collector.result()

        ranks = rank_count()
        lanes = THREADS_PER_RANK if ranks > 1 else torch.get_num_threads()
        lanes = 1 if current().device.type == "cuda" else min(lanes, self.shape.workers)
        query_bytes = self.queries.dimension * self.arithmetic.value_bytes + 256 * kept + 1024
        affordable = max(self.shape.rows, current().memory // 4 // lanes // query_bytes)
        # Each block reads all the references, so blocks are as few as keep every lane equally busy.
        count = lanes * ranks * math.ceil(len(self.queries) / (affordable * lanes * ranks))
        blocks = spans(len(self.queries), max(self.shape.rows, math.ceil(len(self.queries) / count)))
        return list(stream_blocks(search, blocks, label, lanes))

    def _index(self) -> Index | None:
        if len(self.queries) < LEAST_INDEXED_QUERIES or len(self.references) < LEAST_INDEXED_REFERENCES:
            return None
        if not rough_floats_suffice(self.queries, self.references):
            return None
        return index_of(self.references, self.shape.columns)


@dataclass
class _Scan(Generic[Result]):
    """One block of queries on its way through the references."""

    search: Search
    block: slice
    collector: Collector[Result]

    def __post_init__(self) -> None:
        self._queries = self.search.queries.take(self.block)
        self._operand = self.search.arithmetic.operand(self._queries, slice(None))

    def everything(self) -> None:
        search, everyone = self.search, np.arange(len(self._queries))
        for columns in spans(len(search.references), search.shape.columns):
            b, references = (
                search.arithmetic.operand(search.references, columns),
                np.arange(columns.start, columns.stop),
            )
            for rows in spans(len(everyone), 2 * search.shape.rows):
                self._compare(search.arithmetic, self._operand[rows], everyone[rows], b, references)

    def cells(self, index: Index) -> None:
        sketches = index.projection.sketch(self._queries)
        table, leading, limits = sketches.as_queries(), index.leading(sketches), self.collector.limits
        homes = np.full(len(table), -1)
        if self.collector.nearest:  # a query's own cell gives it a limit that is nearly final
            homes = index.homes(sketches)
            for number, cell in enumerate(index.cells):
                self._compare_cell(np.flatnonzero(homes == number), cell)
        for number, cell in enumerate(index.cells):
            reach = limits * ((1 + 1e-9) / self.search.arithmetic.divisor**2)
            near = np.flatnonzero((index.gaps(leading, cell) <= np.sqrt(reach) + sketches.blur) & (homes != number))
            bounds = np.empty(len(near))
            for part in spans(len(near), 2 * self.search.shape.rows):
                bounds[part] = (table.index_select(0, torch.from_numpy(near[part])) @ cell.table.T).amin(1).numpy()
            self._compare_cell(near[bounds + sketches.norms[near] <= reach[near]], cell)

    def _compare_cell(self, queries: Indices, cell: Cell) -> None:
        if len(queries):
            arithmetic = self.search.arithmetic
            b = arithmetic.operand(self.search.references, cell.members)
            for part in spans(len(queries), self.search.shape.rows):
                self._compare(arithmetic, self._operand[queries[part]], queries[part], b, cell.members)

    def _compare(self, arithmetic: Arithmetic, a: Operand, queries: Indices, b: Operand, references: Indices) -> None:
        """Offer the collector what it needs from one tile. A score plus its row's base is a lower bound."""
        error, nearest, limits = arithmetic.error, self.collector.nearest, self.collector.limits[queries]
        scores = arithmetic.scores(a.values, b.values, b.norms * (1 - error) if error else b.norms)
        a_norms, b_norms = (selection.to_numpy(side.norms).astype(np.float64) for side in (a, b))
        bases = a_norms * (1 - error) - arithmetic.underflow
        least = selection.kth_smallest(scores, 1)
        hit = np.flatnonzero(least <= limits - bases)
        if not len(hit):
            return
        if len(hit) < len(queries):
            scores = scores.index_select(0, torch.from_numpy(hit).to(scores.device))
        queries, ceilings, bases, a_norms = queries[hit], (limits - bases)[hit], bases[hit], a_norms[hit]

        def width(a_norms: Floats, b_norms: Floats) -> Floats:
            return 2 * (error * (a_norms + b_norms) + arithmetic.underflow)

        mask = selection.at_most(scores, ceilings)
        if nearest and nearest <= len(references) and selection.count(mask) > 2 * nearest * len(hit):
            enough = selection.kth_smallest(scores, nearest) + width(a_norms, b_norms.max())
            ceilings = np.minimum(ceilings, enough)
            mask = selection.at_most(scores, ceilings)
        rows, columns, found = selection.entries(scores, mask)
        lower = found + bases[rows]
        upper = lower + width(a_norms[rows], b_norms[columns]) if error else lower
        if isinstance(arithmetic, Centred) and arithmetic.dtype == torch.float32:
            undecided = np.count_nonzero(upper > (ceilings + bases)[rows]) - (nearest or 1) * len(hit)
            if undecided > UNDECIDED_SHARE * len(a.values) * len(references):
                finer = Centred(arithmetic.centre, torch.float64, scores.device)
                a, b = finer.operand(self._queries, queries), finer.operand(self.search.references, references)
                self._compare(finer, a, queries, b, references)
                return
        self.collector.offer(Candidates(queries[rows], references[columns], lower, upper))
