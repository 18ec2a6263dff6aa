"""Each node's best-scoring targets among those that it is not linked to: exactly, or through FAISS."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from pgcl_dist.console import progress
from pgcl_dist.graph.edge_split import has_edges
from pgcl_dist.graph.store import GraphStore
from pgcl_dist.heads.base import LinkScorer
from pgcl_dist.ops.rows import sample_ids
from pgcl_dist.storage.arrays import row_chunks

MAX_TOP, MAX_PROBES = 1000, 4096
EXACT_PAIRS, EXACT_SOURCES = 500_000_000, 2048  # below either, building an index takes longer
CELL_SIZE, PROBES, TRAINING_ROWS_PER_CELL, TRAINING_ROUNDS = 128, 16, 16, 4
NONE = -1


@dataclass(frozen=True)
class Ranking:
    """`[n, top]`, best first. A node that has fewer missing links ends in `NONE`."""

    targets: np.ndarray
    scores: np.ndarray


def wants_index(num_sources: int, num_nodes: int) -> bool:
    return num_sources > EXACT_SOURCES and num_sources * num_nodes > EXACT_PAIRS


def best_links(
    prompt: LinkScorer, store: GraphStore, sources: np.ndarray, top: int, exact: bool, probes: int = PROBES
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Chunks of `[2, n]` pairs and their scores: the sources in order, and each one's best target first."""
    search = ExactSearch(prompt, store) if exact else IndexSearch(prompt, store, probes)
    with progress("Ranking links", len(sources)) as advance:
        for part in row_chunks(len(sources), max(top, search.source_cost)):
            ranking = search.rank(sources[part], top)
            which, place = np.nonzero(ranking.targets != NONE)
            pairs = np.stack([sources[part][which], ranking.targets[which, place]])
            yield pairs, ranking.scores[which, place]
            advance(len(ranking.targets))


class ExactSearch:
    """Scores every pair, a block at a time."""

    source_cost = 2048

    def __init__(self, prompt: LinkScorer, store: GraphStore) -> None:
        self.prompt, self.store = prompt, store

    def rank(self, sources: np.ndarray, top: int) -> Ranking:
        queries = torch.from_numpy(self.prompt.sources(sources))
        which, excluded = self._excluded(sources)
        scores, targets = torch.full((len(sources), top), -torch.inf), torch.full((len(sources), top), NONE)
        for part in row_chunks(self.store.num_nodes, max(queries.shape)):
            block = queries @ torch.from_numpy(self.prompt.targets(np.arange(part.start, part.stop))).T
            inside = slice(*np.searchsorted(excluded, [part.start, part.stop]))
            block.numpy()[which[inside], excluded[inside] - part.start] = -np.inf
            best = block.topk(min(top, block.shape[1]), sorted=False)
            scores, kept = torch.cat([scores, best.values], 1).topk(top)
            targets = torch.cat([targets, best.indices + part.start], 1).gather(1, kept)
        return Ranking(targets.masked_fill_(scores.isneginf(), NONE).numpy(), scores.numpy())

    def _excluded(self, sources: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each source's position beside itself and beside each neighbour, sorted by the latter."""
        indptr, positions = self.store.indptr, np.arange(len(sources))
        neighbors = [self.store.indices[indptr[node] : indptr[node + 1]] for node in sources]
        which = np.concatenate([positions, positions.repeat(indptr[sources + 1] - indptr[sources])])
        excluded = np.concatenate([sources, *neighbors])
        order = excluded.argsort()
        return which[order], excluded[order]


class IndexSearch:
    """An inverted file of half-precision rows. Cells have one size on any graph, and so a query one cost."""

    def __init__(self, prompt: LinkScorer, store: GraphStore, probes: int) -> None:
        import faiss

        faiss.omp_set_num_threads(torch.get_num_threads())
        self.prompt, self.store, self.probes = prompt, store, probes
        self.num_cells = max(1, store.num_nodes // CELL_SIZE)
        sample = prompt.targets(sample_ids(store.num_nodes, TRAINING_ROWS_PER_CELL * self.num_cells))
        self.source_cost = width = sample.shape[1]
        self.cells = faiss.IndexHNSWFlat(width, 16, faiss.METRIC_INNER_PRODUCT)
        # Typed loosely because FAISS's stubs give the C++ signature of `search_preassigned`.
        self.index: Any = faiss.IndexIVFScalarQuantizer(
            self.cells,
            width,
            self.num_cells,
            faiss.ScalarQuantizer.QT_fp16,
            faiss.METRIC_INNER_PRODUCT,
            False,
        )
        self.index.cp.niter, self.index.cp.min_points_per_centroid = TRAINING_ROUNDS, 1
        with progress("Indexing", store.num_nodes) as advance:
            self.index.train(sample)
            for part in row_chunks(store.num_nodes, width):
                self.index.add(prompt.targets(np.arange(part.start, part.stop)))
                advance(part.stop - part.start)

    def rank(self, sources: np.ndarray, top: int) -> Ranking:
        ranking = Ranking(np.full((len(sources), top), NONE), np.zeros((len(sources), top), np.float32))
        # The best targets may all be neighbours already, so a node asks for that many more.
        needed = top + 1 + self.store.indptr[sources + 1] - self.store.indptr[sources]
        counts = 2 ** np.ceil(np.log2(needed)).astype(np.int64)
        for count in np.unique(counts).tolist():
            pending, probes = np.flatnonzero(counts == count), max(self.probes, 2 * count // CELL_SIZE)
            while len(pending) and probes < self.num_cells:
                for part in row_chunks(len(pending), 4 * max(count, probes)):
                    found = self._search(sources[pending[part]], top, count, probes)
                    ranking.targets[pending[part]], ranking.scores[pending[part]] = (
                        found.targets,
                        found.scores,
                    )
                pending, probes = pending[ranking.targets[pending, -1] == NONE], 4 * probes
            for part in row_chunks(len(pending), ExactSearch.source_cost):
                found = ExactSearch(self.prompt, self.store).rank(sources[pending[part]], top)
                ranking.targets[pending[part]], ranking.scores[pending[part]] = found.targets, found.scores
        return ranking

    def _search(self, sources: np.ndarray, top: int, count: int, probes: int) -> Ranking:
        queries = self.prompt.sources(sources)
        self.index.nprobe, self.cells.hnsw.efSearch = probes, 2 * probes
        nearness, cells = self.cells.search(queries, probes)
        # Queries that read the same cells run together, while those are in the processor's cache.
        order = cells[:, 0].argsort()
        found = self.index.search_preassigned(queries[order], count, cells[order], nearness[order])
        scores, targets = (values[order.argsort()] for values in found)
        is_linked = has_edges(self.store, sources.repeat(count), targets.ravel()).reshape(targets.shape)
        targets[is_linked | (targets == sources[:, None])] = NONE
        first = (targets == NONE).argsort(1, kind="stable")[:, :top]
        return Ranking(np.take_along_axis(targets, first, 1), np.take_along_axis(scores, first, 1))
