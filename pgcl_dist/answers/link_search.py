"""Each node's best-scoring targets among those that it is not linked to: exactly, or through the index."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np

from pgcl_dist.answers.link_index import Cells, Shortlists, num_cells, open_cells, open_shortlists
from pgcl_dist.answers.link_ranking import NONE, SOURCE_COST, CachedLinkPrompt, TopTargets, rank
from pgcl_dist.console import track
from pgcl_dist.graph.edge_split import LinkEnds
from pgcl_dist.learner.head import LinkScorer
from pgcl_dist.ops.rows import RowMapper
from pgcl_dist.storage.arrays import row_chunks, scratch_array
from pgcl_dist.storage.cache import cache_dir

MAX_TOP = 1000
"""The largest `--top` that `links` takes."""
MAX_PROBES = 4096
"""The largest `--probes` that `links` takes."""
EXACT_PAIRS = 500_000_000
"""By default, `links` searches exactly if it has at most this many pairs to compare."""
EXACT_SOURCES, SOURCES_PER_CELL = 2048, 4  # below these an index takes longer

Links = Iterator[tuple[np.ndarray, np.ndarray]]
"""Chunks of `[2, n]` pairs and their scores: the sources in order, and each one's best target first."""


def wants_index(num_sources: int, num_nodes: int) -> bool:
    is_many = num_sources > EXACT_SOURCES + SOURCES_PER_CELL * num_cells(num_nodes)
    return is_many and num_sources * num_nodes > EXACT_PAIRS


@dataclass(frozen=True)
class ExactSearch:
    """Scores every pair."""

    prompt: LinkScorer
    ends: LinkEnds
    recall = 1.0

    def best_links(self, sources: np.ndarray, top: int, mapper: RowMapper) -> Links:
        ranges = list(row_chunks(len(sources), SOURCE_COST))
        rankings = track(mapper.map(partial(self._rank, sources, top), ranges), "Ranking links", len(ranges))
        for ranking, part in zip(rankings, ranges, strict=True):
            yield _links(sources[part], ranking)

    def _rank(self, sources: np.ndarray, top: int, part: slice) -> TopTargets:
        return rank(self.prompt.sources(sources[part]), self.prompt.targets, self.ends, sources[part], top)


@dataclass(frozen=True)
class IndexSearch:
    """Scores the shortlist of each source's cell."""

    cells: Cells
    shortlists: Shortlists

    @property
    def recall(self) -> float:
        return self.shortlists.recall

    def best_links(self, sources: np.ndarray, top: int, mapper: RowMapper) -> Links:
        # A cell's sources are one matrix product, so they run together and are put in order on disk.
        is_wanted = np.zeros(len(self.cells.targets), bool)
        is_wanted[sources] = True
        wanted, folder = np.flatnonzero(is_wanted), cache_dir("link-shortlists")
        targets, scores = (scratch_array(folder, (len(wanted), top), kind) for kind in (np.int32, np.float32))
        ranges = list(row_chunks(len(self.cells.members), max(top, 256)))
        found = mapper.map(partial(self._rank, np.packbits(is_wanted), top), ranges)
        for nodes, ranking in track(found, "Ranking links", len(ranges)):
            rows = wanted.searchsorted(nodes)
            targets[rows], scores[rows] = ranking.targets, ranking.scores
        for part in row_chunks(len(sources), 16 * top):
            rows = wanted.searchsorted(sources[part])
            yield _links(sources[part], TopTargets(targets[rows], scores[rows]))

    def _rank(self, wanted_bits: np.ndarray, top: int, part: slice) -> tuple[np.ndarray, TopTargets]:
        cells, nodes = self.cells, self.cells.members[part]
        is_wanted = wanted_bits[nodes // 8] & (128 >> nodes % 8) > 0
        nodes, cell_of = nodes[is_wanted], cells.at(part.start + np.flatnonzero(is_wanted))
        targets, scores = np.empty((len(nodes), top), np.int32), np.empty((len(nodes), top), np.float32)

        def search(rows: np.ndarray, candidates: np.ndarray | None) -> None:
            for chunk in row_chunks(len(rows), SOURCE_COST):
                sources = nodes[rows[chunk]]
                best = rank(
                    cells.prompt.sources(sources), cells.rows_of, cells.ends, sources, top, candidates
                )
                targets[rows[chunk]], scores[rows[chunk]] = best.targets, best.scores

        for cell in np.unique(cell_of):
            search(np.flatnonzero(cell_of == cell), self.shortlists.targets[cell])
        search(np.flatnonzero(targets[:, -1] == NONE), None)  # a hub may be linked to its whole shortlist
        return nodes, TopTargets(targets, scores)


def open_index(
    cached: CachedLinkPrompt, ends: LinkEnds, top: int, probes: int | None, mapper: RowMapper
) -> IndexSearch | ExactSearch:
    """The graph's index from the cache, built if need be; or the exact search, where that is as quick."""
    cells = open_cells(cached, ends, mapper)
    shortlists = open_shortlists(cells, top, probes, mapper)
    return IndexSearch(cells, shortlists) if shortlists else ExactSearch(cached.scorer, ends)


def _links(sources: np.ndarray, ranking: TopTargets) -> tuple[np.ndarray, np.ndarray]:
    which, place = np.nonzero(ranking.targets != NONE)
    return np.stack([sources[which], ranking.targets[which, place]]), ranking.scores[which, place]
