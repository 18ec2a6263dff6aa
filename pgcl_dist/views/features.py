"""A store's own features as the views read them: scaled and centred, and never made dense."""

from functools import cached_property, lru_cache, partial

import numpy as np
import torch
from scipy.sparse.linalg import LinearOperator

from pgcl_dist.graph.store import GraphStore
from pgcl_dist.ops.pca import centered, leading_axes
from pgcl_dist.ops.rows import FIT_ROWS, Index, LazyRows, as_ids, sample_ids
from pgcl_dist.ops.scaling import FeatureScaler
from pgcl_dist.tables.features.preparation import weighted_columns
from pgcl_dist.views.base import View

POWER_ITERATIONS = 4
FIT_VALUES = 1 << 25


def _row_cost(store: GraphStore) -> int:
    return max(256, store.x.size // store.num_nodes)


def fitted_nodes(store: GraphStore) -> np.ndarray:
    """The nodes whose features statistics are fitted on."""
    return sample_ids(store.num_nodes, min(FIT_ROWS, FIT_VALUES // _row_cost(store)))


@lru_cache(maxsize=1)  # several views read it, and it takes a pass over the features
def _fit_scaler(store: GraphStore, is_text: bool, edition: int) -> FeatureScaler:
    if not is_text:
        return FeatureScaler.fit(store.x, "standard")
    return FeatureScaler.fit(store.x, "tfidf", edition > 1 and weighted_columns(store))


class Features:
    """`X`: TF-IDF for a graph's sparse features, else standardised. `view` keeps what is fitted."""

    def __init__(self, view: View) -> None:
        self.store = store = view.store
        self.width, self.row_cost, self.sample_ids = store.num_features, _row_cost(store), fitted_nodes(store)
        self.is_text = store.is_sparse and not store.is_graph_set
        scaler = partial(_fit_scaler, store, self.is_text, view.settings.edition)
        shift = view.fitted("shift", lambda: scaler().shift)
        self.scaler = FeatureScaler(shift, view.fitted("feature_scale", lambda: scaler().scale), self.is_text)
        self.mean = view.fitted("feature_mean", lambda: self.scaled_sample.astype(float).mean(0))

    @cached_property
    def scaled_sample(self) -> np.ndarray:
        return self.scaler.rows(self.store.x, self.sample_ids)

    @property
    def sample(self) -> LinearOperator:
        """The sampled rows of `X`."""
        return centered(self.scaled_sample, self.mean)

    def rows(self, index: Index) -> LinearOperator:
        return centered(self.scaler.rows(self.store.x, as_ids(index, self.store.num_nodes)), self.mean)

    def axes(self, count: int) -> np.ndarray:
        """`[features, count]`: the leading principal axes."""
        return leading_axes(self.sample, count, POWER_ITERATIONS)

    def times(self, basis: np.ndarray) -> LazyRows:
        """`X @ basis`."""
        store, scaler, offset = self.store, self.scaler, self.mean @ basis

        def compute(index: Index) -> torch.Tensor:
            return scaler.project(store.x, as_ids(index, store.num_nodes), basis) - torch.as_tensor(offset)

        return LazyRows(compute, store.num_nodes, self.row_cost)

    def signal_variances(self, axes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Of standardised features along each axis: the variance that is no noise, and all of it."""
        variances = np.square(self.sample @ axes).mean(0)
        return signal_variances(variances, self.width / len(self.sample_ids)), variances


def signal_variances(variances: np.ndarray, columns_per_row: float) -> np.ndarray:
    """The part of each principal variance that unit noise does not explain, in the spiked covariance model.

    It is zero up to the Marchenko-Pastur edge, `(1 + sqrt(columns_per_row)) ** 2`.
    """
    edge = 2 * columns_per_row**0.5
    excess = np.maximum(variances - 1 - columns_per_row, edge)
    root = np.sqrt((excess - edge) * (excess + edge))
    spikes = (excess + root) / 2
    return spikes * root / (spikes + columns_per_row)
