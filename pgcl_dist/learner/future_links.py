"""The score of a link that may come next, on a graph whose edges have times.

It is a logistic regression on how often and how lately the pair has met, the same for the target with anyone,
and the score of the graph's ordinary link prompt, which tells strangers apart.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from pgcl_dist.errors import PGCLError
from pgcl_dist.graph.event_paths import Moments, events_of, last_time, pieces, reach, relation_of, steps_from
from pgcl_dist.graph.ids import UNKNOWN, InstanceIds
from pgcl_dist.graph.relations import DirectedRelation
from pgcl_dist.graph.store import GraphStore
from pgcl_dist.graph.summaries import OF_PATH, reduce_ways
from pgcl_dist.learner.head import LinkScorer
from pgcl_dist.learner.links import score_pairs
from pgcl_dist.ops.rows import sample_ids

LAST_SHARE = 0.15
"""Future links are fitted on this last share of the events. The estimate scores a period of the same size."""
MIN_EVENTS = 100
"""Future links are learned only from at least this many events."""
LATEST_EVENTS = 1024
"""The score of a future link reads at most this many of each node's latest events."""
MAX_TRIPLETS = 32_768
SPAN_SHARES = 8.0 ** -np.arange(1, 7)  # the half-lives; an answer to a message may take only minutes


class TimedPairs(NamedTuple):
    pairs: np.ndarray
    """`[2, n]`."""
    times: np.ndarray

    def at(self, rows: slice | np.ndarray) -> "TimedPairs":
        return TimedPairs(self.pairs[:, rows], self.times[rows])


@dataclass(frozen=True)
class LinkEvents:
    """The events between two `types` of a store, as in `user:movie`; or all, if it has none."""

    store: GraphStore
    types: str

    def steps(self, start: int) -> list[DirectedRelation]:
        """From the sources to the targets, or with `start` 1 the other way."""
        ends = self.types.split(":") if self.types else ["", ""]
        return [step for step in steps_from(self.store, ends[start]) if step.end == ends[1 - start]]

    @cached_property
    def _relations(self) -> list[DirectedRelation]:
        """Each relation once. Within one type it is followed from source to target."""
        return [step for step in self.steps(0) if step.side != "in" or step.start != step.end]

    @cached_property
    def times(self) -> np.ndarray:
        """Sorted."""
        own = [relation_of(self.store, step).times for step in self._relations]
        return own[0] if len(own) == 1 else np.sort(np.concatenate([np.zeros(0), *own]))

    def time_at(self, share: float) -> float:
        """The time before which this share of the events lies."""
        return float(self.times[int(share * len(self.times))])

    @property
    def can_be_foretold(self) -> bool:
        """Whether there are three periods of events, which have their own times and not just their nodes'."""
        if last_time(self.store) is None or len(self.times) < MIN_EVENTS:
            return False
        starts = [self.time_at(1 - periods * LAST_SHARE) for periods in (4, 2, 1)]
        if not -np.inf < starts[0] < starts[1] < starts[2]:
            return False
        pairs, times = self.between(starts[1], np.inf)
        return bool((times > events_of(self.store).node_times[pairs].max(0)).sum() > len(times) / 2)

    def between(self, start: float, stop: float) -> TimedPairs:
        """A sample of the links from `start` on and before `stop`. An event of negative weight is none."""
        found = []
        for step in self._relations:
            own = relation_of(self.store, step)
            first, last = own.count_before(start), own.count_before(stop)
            rows = own[first + sample_ids(last - first, MAX_TRIPLETS)]
            is_link = rows.sources != rows.targets
            if (weight := rows.columns.weight) is not None:
                is_link &= ~(rows.columns.numbers[:, rows.columns.number_names.index(weight)] <= 0)
            found.append(TimedPairs(rows.pairs[:: -1 if step.side == "in" else 1], rows.times).at(is_link))
        return TimedPairs(*map(np.hstack, zip(*found, strict=True)))

    def with_other_targets(self, links: TimedPairs, stop: float, seed: int) -> TimedPairs:
        """Each link's source and time with a random other target, of those that exist before `stop`."""
        exists = events_of(self.store).node_times < stop
        targets = np.flatnonzero(self.store.is_of(self.types.partition(":")[2]) & exists)
        places = np.random.default_rng(seed).integers(max(len(targets) - 1, 1), size=len(links.times))
        others = targets[(places + (targets[places] >= links.pairs[1])) % len(targets)]
        return links._replace(pairs=np.stack([links.pairs[0], others]))


@dataclass(frozen=True)
class PastScores:
    """An ordinary link prompt on an earlier graph. A pair with a node that it lacks scores 0."""

    scorer: LinkScorer
    events: LinkEvents

    def __call__(self, pairs: np.ndarray) -> np.ndarray:
        store, graph, types = self.events.store, self.scorer.bank.store, self.events.types.split(":")
        if graph.path != store.path:
            ends = zip((types[0], types[-1]), pairs, strict=True)
            pairs = np.stack(
                [InstanceIds(graph, kind).find(InstanceIds(store).take(own)) for kind, own in ends]
            )
        scores, is_known = np.zeros(pairs.shape[1], np.float32), (pairs != UNKNOWN).all(0)
        scores[is_known] = score_pairs(self.scorer, pairs[:, is_known])
        return scores


@dataclass(frozen=True)
class FutureLinks:
    """A score is the log odds of the link against one to a random target."""

    events: LinkEvents
    span: float
    """The length of the history that it was fitted on."""
    pair_weights: np.ndarray
    target_weights: np.ndarray
    graph_weight: float
    bias: float

    @classmethod
    def fit(cls, past: PastScores, start: float, stop: float) -> Self:
        """On the links from `start` on and before `stop`, none of which the graph of `past` may hold."""
        from sklearn.linear_model import LogisticRegression  # takes a second to import

        events = past.events
        links = events.between(start, stop)
        if not len(links.times):
            raise PGCLError(
                f"The latest edges of {events.store.name} are all negative, so no links can be learnt."
            )
        span = links.times.max() - events.times[events.times.searchsorted(-np.inf, "right")]
        blank = cls(events, float(span), np.zeros(0), np.zeros(0), 0.0, 0.0)
        both = TimedPairs(*map(np.hstack, zip(links, events.with_other_targets(links, stop, 0), strict=True)))
        parts = blank._of_pairs(both), blank._of_targets(Moments(both.pairs[1], both.times)), past(both.pairs)
        x, y = np.column_stack(parts).astype(np.float64), np.repeat([1, 0], len(links.times))
        mean, spread = x.mean(0), x.std(0).clip(1e-3)
        fitted = LogisticRegression(C=0.1, solver="newton-cholesky").fit((x - mean) / spread, y)
        weights = fitted.coef_[0] / spread
        of_pairs, of_targets = np.split(weights[:-1], [parts[0].shape[1]])
        # Never zero or less, since the prompt alone tells a node which strangers are like it.
        graph_weight = max(float(weights[-1]), 1e-3 / spread[-1])
        bias = float(fitted.intercept_[0] - weights @ mean)
        return replace(
            blank, pair_weights=of_pairs, target_weights=of_targets, graph_weight=graph_weight, bias=bias
        )

    def scores(self, asked: TimedPairs, past: PastScores) -> np.ndarray:
        """Each pair's score from the events of `past` before its own time."""
        own = replace(self, events=past.events)
        of_targets = own.target_scores(Moments(asked.pairs[1], asked.times))
        return own._of_pairs(asked) @ self.pair_weights + of_targets + self.graph_weight * past(asked.pairs)

    def target_scores(self, targets: Moments) -> np.ndarray:
        """The part of a score that the target alone sets. A pair that has never met adds only the graph's."""
        return self._of_targets(targets) @ self.target_weights + self.bias

    def _of_targets(self, targets: Moments) -> np.ndarray:
        return np.hstack([self._activity(step, targets) for step in self.events.steps(1)])

    def _of_pairs(self, asked: TimedPairs) -> np.ndarray:
        sources = Moments(asked.pairs[0], asked.times)
        return np.hstack([self._activity(step, sources, asked.pairs[1]) for step in self.events.steps(0)])

    def _activity(
        self, step: DirectedRelation, moments: Moments, others: np.ndarray | None = None
    ) -> np.ndarray:
        """`[n, features]` of the events along `step`, or of those with `others`. All are 0 without any."""
        store, rates, blocks = self.events.store, np.log(2) / (self.span * SPAN_SHARES), []
        for part in pieces(store, [step], moments, LATEST_EVENTS):
            owners, _, ends, times = reach(store, [step], moments.at(part), LATEST_EVENTS)
            if others is not None:
                is_met = ends == others[part][owners]
                owners, times = owners[is_met], times[is_met]
            blocks.append(
                reduce_ways(owners, times, np.zeros((0, len(times)), "f"), moments.times[part], rates, 1.0)
            )
        found = np.vstack(blocks)
        counts, recent = found[:, :1], found[:, OF_PATH:]
        recency = np.nan_to_num(-np.log(found[:, 1:2] / self.span + SPAN_SHARES[-1]))
        return np.hstack(
            [counts > 0, np.log1p(counts), recency, np.log1p(recent), np.sqrt(recent.clip(max=1))]
        )
