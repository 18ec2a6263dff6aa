"""The views of a node's events: their named summaries for the trees, and those standardised for the head."""

from functools import cached_property, partial

import numpy as np

from pgcl_dist.config import PromptSettings
from pgcl_dist.errors import PGCLError
from pgcl_dist.graph.event_paths import Moments, present
from pgcl_dist.graph.store import GraphStore
from pgcl_dist.graph.summaries import Summaries, column_scales, standardized
from pgcl_dist.ops.rows import Index, LazyRows, Rows, as_ids, mapped, read, sample_ids
from pgcl_dist.views.base import RowFunction, View, ViewInputs, sample_of, unchanged

FITTED_ROWS = 8192


class HistoryView(View):
    """Its instances are the `moments` of its inputs, or else the store's nodes at present."""

    own_type = ""  # it leaves the other types out by itself, as its instances need not be nodes

    def __init__(self, inputs: ViewInputs) -> None:
        super().__init__(inputs)
        if self.store.events is None:
            raise PGCLError(
                f"The view 'history' needs times or columns on edges, and {self.store.name} has neither."
            )
        self._moments, self._fitted_on = inputs.moments, inputs.fitted_on

    @cached_property
    def moments(self) -> Moments:
        if self._moments is not None:
            return self._moments
        now, count = max(present(self.store), present(self.store.whole)), self.store.num_nodes
        return Moments(np.arange(count), np.broadcast_to(now, count))

    @cached_property
    def fitted_on(self) -> np.ndarray:
        if self._fitted_on is None:
            return sample_of(self.store, self.settings.type, FITTED_ROWS)
        return self._fitted_on[sample_ids(len(self._fitted_on), FITTED_ROWS)]

    @cached_property
    def summaries(self) -> Summaries:
        """Once `HistoryColumns` is described, or with a saved prompt's statistics."""
        return Summaries.from_json(
            (self._saved or self.statistics)[f"{HistoryColumns.name}.summaries"].tobytes()
        )

    def sample(self, z: Rows, limit: int = FITTED_ROWS) -> np.ndarray:
        return read(z, self.fitted_on[sample_ids(len(self.fitted_on), limit)]).numpy()


class HistoryColumns(HistoryView):
    """The summaries that differ among the instances. A blank one has its column's median."""

    name, settings_read = "history_columns", ()

    def describe(self) -> Rows:
        def fit() -> np.ndarray:
            found = Summaries.fit(self.store, self.settings.type, self.moments.at(self.fitted_on))
            return np.frombuffer(found.to_json().encode(), np.uint8)

        self.fitted("summaries", fit, np.uint8)
        fill = self.fitted("fill", lambda: self.summaries.usual(self.store, self.moments.at(self.fitted_on)))
        compute = partial(_filled, self.store, self.summaries, self.moments, fill)
        return LazyRows(compute, len(self.moments.nodes), max(256, 2 * len(fill)))

    def normalizer(self, z: Rows) -> RowFunction:
        return unchanged


class History(HistoryView):
    """The principal components of the summaries, once their long tails are drawn in."""

    name, sources, weight = "history", (HistoryColumns,), 0.0  # see `with_history_share`

    def describe(self) -> Rows:
        return self.source_rows(HistoryColumns)

    def normalizer(self, z: Rows) -> RowFunction:
        scaled = partial(
            standardized,
            scales=self.fitted(
                "scales", lambda: column_scales(self.sample(z), self.summaries.columns(self.store))
            ),
        )
        project = self.pca(mapped(scaled, z))
        return lambda rows: project(scaled(rows))


def with_history_share(
    store: GraphStore, views: list[type[View]], weights: np.ndarray, settings: PromptSettings
) -> np.ndarray:
    """The prior `weights` of `views`, with `prompt.history` of the whole going to `history`."""
    if History not in views or store.events is None:
        return weights
    has_columns = settings.has_times or any(own.columns.width for own in store.events.relations)
    share = settings.history if has_columns or len(store.types) > 1 else settings.history / 4
    return np.where([view is History for view in views], share, (1 - share) * weights / (weights.sum() or 1))


def _filled(
    store: GraphStore, summaries: Summaries, moments: Moments, fill: np.ndarray, index: Index
) -> np.ndarray:
    asked = moments.at(as_ids(index, len(moments.nodes)))
    is_own, rows = store.is_of(summaries.type, asked.nodes), np.zeros((len(asked.nodes), len(fill)), "f")
    rows[is_own] = summaries.filled(store, asked.at(is_own), fill)
    return rows
