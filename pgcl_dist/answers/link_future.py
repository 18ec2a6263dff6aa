"""Each node's likeliest next links: those that it has had before, and the best that it has not."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from pgcl_dist.answers.link_ranking import CachedLinkPrompt
from pgcl_dist.answers.link_search import ExactSearch, IndexSearch, Links
from pgcl_dist.graph.edge_split import LinkEnds
from pgcl_dist.graph.event_paths import Moments, pieces, reach
from pgcl_dist.learner.future_links import LATEST_EVENTS, FutureLinks, PastScores, TimedPairs
from pgcl_dist.learner.head import LinkScorer
from pgcl_dist.ops.rows import RowMapper
from pgcl_dist.storage.arrays import row_chunks
from pgcl_dist.storage.checksums import digest


class _ForStrangers:
    """The score of pairs that have never met, as an inner product, so that the ordinary search finds them."""

    def __init__(self, plain: LinkScorer, weight: float, target_scores: np.ndarray) -> None:
        self.bank, self._plain, self._weight, self._target_scores = plain.bank, plain, weight, target_scores

    def sources(self, ids: np.ndarray) -> np.ndarray:
        return np.column_stack([self._weight * self._plain.sources(ids), np.ones(len(ids))]).astype(
            np.float32
        )

    def targets(self, ids: np.ndarray) -> np.ndarray:
        return np.column_stack([self._plain.targets(ids), self._target_scores[ids]])


def for_strangers(kept: CachedLinkPrompt, future: FutureLinks, now: float) -> CachedLinkPrompt:
    """`kept` with the targets' recent activity added to its scores."""
    count = future.events.store.num_nodes
    nodes = (np.arange(part.start, part.stop) for part in row_chunks(count, 64))
    scores = np.concatenate([future.target_scores(Moments(own, np.full(len(own), now))) for own in nodes])
    scorer: Any = _ForStrangers(kept.scorer, future.graph_weight, scores.astype(np.float32))
    return CachedLinkPrompt(
        scorer, digest(kept.key, now, future.graph_weight, future.target_weights.tolist())
    )


@dataclass(frozen=True)
class FutureSearch:
    strangers: ExactSearch | IndexSearch
    ends: LinkEnds
    future: FutureLinks
    past: PastScores
    now: float

    @property
    def recall(self) -> float:
        return self.strangers.recall

    def best_links(self, sources: np.ndarray, top: int, mapper: RowMapper) -> Links:
        for part in row_chunks(len(sources), 16 * top):
            own = sources[part]
            found = [*self.strangers.best_links(own, top, mapper), *self._met(own)]
            pairs, scores = map(np.hstack, zip(*found, strict=True))
            places = own.argsort()[np.sort(own).searchsorted(pairs[0])]
            order = np.lexsort((pairs[1], -scores, places))
            kept = order[np.arange(len(order)) - places[order].searchsorted(places[order]) < top]
            yield pairs[:, kept], scores[kept]

    def _met(self, sources: np.ndarray) -> Links:
        """The pairs that the search for strangers passes over."""
        store, steps = self.past.events.store, self.past.events.steps(0)
        moments = Moments(sources, np.full(len(sources), self.now))
        for part in pieces(store, steps[:1], moments, LATEST_EVENTS):
            ways = (reach(store, [step], moments.at(part), LATEST_EVENTS) for step in steps)
            pairs = np.unique(np.hstack([[sources[part][own.owners], own.ends] for own in ways]), axis=1)
            pairs = pairs[:, self.ends.are_joined(pairs)]
            yield pairs, self.future.scores(TimedPairs(pairs, np.full(len(pairs[0]), self.now)), self.past)
