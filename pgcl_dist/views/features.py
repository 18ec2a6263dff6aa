"""A store's own features as the views read them: scaled and centred, and never made dense."""

from functools import cached_property, lru_cache, partial

import numpy as np
import torch
from scipy.sparse.linalg import LinearOperator

from pgcl_dist.errors import PGCLError
from pgcl_dist.graph.node_types import NodeType, stored_as
from pgcl_dist.graph.store import GraphStore
from pgcl_dist.ops.pca import centered, leading_axes
from pgcl_dist.ops.rows import FIT_ROWS, Index, LazyRows, as_ids, sample_ids
from pgcl_dist.ops.scaling import FeatureScaler, Matrix
from pgcl_dist.storage.arrays import SparseFeatures
from pgcl_dist.tables.features.preparation import weighted_columns
from pgcl_dist.views.base import View, sample_of

POWER_ITERATIONS = 4
FIT_VALUES = 1 << 25


class Features:
    """The feature matrix `X` of the view's node type, scaled and centred.

    The sparse features of a single graph get TF-IDF, and all others are standardised. `view` keeps the
    statistics. `X` is read by ranges of rows and may not fit in memory, which scikit-learn's transformers
    would need.
    """

    def __init__(self, view: View) -> None:
        self.store = store = view.store
        self.kind = kind = store.type_named(_one_type(view))
        self.width, self.row_cost, self.sample_ids = (
            kind.width,
            _row_cost(store),
            fit_sample(store, kind.name),
        )
        self.is_text = kind.is_sparse and not store.is_graph_set
        scaler = partial(_fit_scaler, store, kind, self.is_text)
        shift = view.fitted("shift", lambda: scaler().shift)
        self.scaler = FeatureScaler(shift, view.fitted("feature_scale", lambda: scaler().scale), self.is_text)
        self.mean = view.fitted("feature_mean", lambda: self.scaled_sample.astype(float).mean(0))

    @cached_property
    def scaled_sample(self) -> np.ndarray:
        return self.scaler.rows(*_own_columns(self.store, self.kind, self.sample_ids))

    @property
    def sample(self) -> LinearOperator:
        """The sampled rows of `X`."""
        return centered(self.scaled_sample, self.mean)

    def rows(self, index: Index) -> LinearOperator:
        """Some rows of `X`, as an operator, so that centring does not make sparse rows dense."""
        return centered(
            self.scaler.rows(*_own_columns(self.store, self.kind, as_ids(index, self.store.num_nodes))),
            self.mean,
        )

    def dense_rows(self, nodes: np.ndarray) -> np.ndarray:
        return self.scaler.dense_rows(*_own_columns(self.store, self.kind, nodes)) - self.mean

    def axes(self, count: int) -> np.ndarray:
        """`[features, count]`: the leading principal axes."""
        return leading_axes(self.sample, count, POWER_ITERATIONS)

    def times(self, basis: np.ndarray) -> LazyRows:
        """`X @ basis`."""
        store, kind, scaler, offset = self.store, self.kind, self.scaler, self.mean @ basis

        def compute(index: Index) -> torch.Tensor:
            rows = _own_columns(store, kind, as_ids(index, store.num_nodes))
            return scaler.project(*rows, basis) - torch.as_tensor(offset)

        return LazyRows(compute, store.num_nodes, self.row_cost)

    def signal_variances(self, axes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """For `[features, k]` axes: the variance along each that is not noise, and its whole variance."""
        variances = np.square(self.sample @ axes).mean(0)
        return signal_variances(variances, self.width / len(self.sample_ids)), variances


def _row_cost(store: GraphStore) -> int:
    return max(256, store.x.size // store.num_nodes)


def fit_sample(store: GraphStore, type_name: str = "") -> np.ndarray:
    """The ids of the nodes that feature statistics are fitted on. Wide features get fewer."""
    limit = min(FIT_ROWS, FIT_VALUES // _row_cost(store))
    return sample_of(store, type_name, limit) if type_name else sample_ids(store.num_nodes, limit)


def _one_type(view: View) -> str:
    first, *others = dict.fromkeys(view.node_type.split(":"))
    if others:
        raise PGCLError(
            f"Two types have no features in common for the view '{view.name}'. Use profiles:{first}."
        )
    return first


def _own_columns(store: GraphStore, kind: NodeType, nodes: np.ndarray) -> tuple[Matrix, np.ndarray]:
    """A matrix with the type's columns alone, and the rows of `nodes` in it."""
    if not kind.name:
        return store.x, nodes
    x = stored_as(kind.is_sparse, store.x[nodes][:, kind.columns])
    if isinstance(x, np.ndarray):
        return np.ascontiguousarray(x), np.arange(len(nodes))
    return SparseFeatures(x.indptr.astype(np.int64), x.indices.astype(np.int32), x.data, x.shape), np.arange(
        len(nodes)
    )


@lru_cache(maxsize=1)  # several views read it, and it takes a pass over the features
def _fit_scaler(store: GraphStore, kind: NodeType, is_text: bool) -> FeatureScaler:
    x, _ = _own_columns(store, kind, fit_sample(store, kind.name))
    if not is_text:
        return FeatureScaler.fit(x, "standard")
    return FeatureScaler.fit(x, "tfidf", weighted_columns(store)[kind.columns])


def signal_variances(variances: np.ndarray, columns_per_row: float) -> np.ndarray:
    """The part of each principal variance that unit noise does not explain, in the spiked covariance model.

    It is zero up to the Marchenko-Pastur edge, `(1 + sqrt(columns_per_row)) ** 2`.
    """
    edge = 2 * columns_per_row**0.5
    excess = np.maximum(variances - 1 - columns_per_row, edge)
    root = np.sqrt((excess - edge) * (excess + edge))
    spikes = (excess + root) / 2
    return spikes * root / (spikes + columns_per_row)
