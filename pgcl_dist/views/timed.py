"""The views of instances that are nodes at times of their own.

The summaries are exact at each instance's time. Every other view needs a whole graph, and reads one from
before the earliest instance.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from pgcl_dist.config import PromptSettings
from pgcl_dist.encoder.embedding import Embeddings
from pgcl_dist.graph.event_paths import Moments
from pgcl_dist.graph.ids import UNKNOWN, InstanceIds
from pgcl_dist.graph.store import GraphStore
from pgcl_dist.ops.rows import Index, LazyRows, local_mapper, sample_ids
from pgcl_dist.views.bank import Bank, Views
from pgcl_dist.views.base import BuiltView, Statistics, View, ViewInputs
from pgcl_dist.views.history import HistoryView
from pgcl_dist.views.prior import Measure


@dataclass(frozen=True)
class TimedInstances:
    store: GraphStore
    type: str
    moments: Moments
    fitted_on: np.ndarray
    """The instances that the summaries' statistics come from. None is later than an answer."""
    sampled: np.ndarray
    """Those, and unlabelled ones of the same times."""


@dataclass(frozen=True)
class TimedBank(Bank):
    times: np.ndarray
    sampled: np.ndarray
    has_times = True

    def sample(self, limit: int) -> np.ndarray:
        return self.sampled[sample_ids(len(self.sampled), limit)]

    def fitted_until(self, time: float, ids: np.ndarray) -> tuple["TimedBank", np.ndarray]:
        """A bank whose statistics read nothing after `time`, and the places of the instances `ids` in it."""
        assert isinstance(self.source, TimedViews)
        own, past = self.source.instances, self.source.past
        fitted_on, sampled = (rows[self.times[rows] <= time] for rows in (own.fitted_on, own.sampled))
        kept = np.union1d(ids, sampled)
        earlier = TimedInstances(
            own.store,
            own.type,
            own.moments.at(kept),
            kept.searchsorted(fitted_on),
            kept.searchsorted(sampled),
        )
        return TimedViews(earlier, past).bank(self.settings), kept.searchsorted(ids)


class TimedViews(Views):
    """`store` is the graph of `past`, or the whole one if only the summaries are read."""

    def __init__(
        self, instances: TimedInstances, past: Views | None, saved: Statistics | None = None
    ) -> None:
        store, mapper = past.store if past else instances.store, local_mapper(len(instances.moments.nodes))
        nothing = np.zeros((store.num_nodes, 0), np.float32)
        embeddings = Embeddings(past.embeddings.semantic if past else nothing, nothing)
        super().__init__(store, embeddings, saved, mapper)  # without a key, no cache takes these for nodes
        self.instances, self.past = instances, past
        names = InstanceIds(instances.store).take(instances.moments.nodes)
        self.nodes = InstanceIds(store, instances.type).find(names) if past else instances.moments.nodes
        """Each instance's node in `store`, or `UNKNOWN` if it did not exist yet."""

    def bank(self, settings: PromptSettings) -> TimedBank:
        plain, own = super().bank(settings), self.instances
        return TimedBank(**vars(plain), times=own.moments.times, sampled=own.sampled)

    def view(self, settings: PromptSettings, view: type[View]) -> BuiltView:
        if issubclass(view, HistoryView):
            return super().view(settings, view)
        assert self.past is not None
        built = self.past.view(settings, view)
        if issubclass(view, Measure):
            return built
        rows = LazyRows(
            partial(_rows_or_zeros, built.rows, self.nodes), len(self.nodes), dtype=built.rows.dtype
        )
        return replace(built, rows=self.mapper.collect(rows))

    def inputs(self, settings: PromptSettings, sources: Mapping[type[View], BuiltView]) -> ViewInputs:
        own = self.instances
        plain = super().inputs(settings, sources)
        return replace(plain, store=own.store, moments=own.moments, fitted_on=own.fitted_on)


def _rows_or_zeros(rows: np.ndarray, nodes: np.ndarray, index: Index) -> np.ndarray:
    return rows[nodes[index]] * (nodes[index] != UNKNOWN)[:, None]
