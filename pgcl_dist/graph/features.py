"""Feature scaling: fitted on a graph without its labels, and applied to a batch's rows as they are read."""

from dataclasses import dataclass

import numpy as np
import scipy.sparse as sp

from pgcl_dist.config.pretraining import Scaling
from pgcl_dist.graph.store import GraphStore, SparseFeatures
from pgcl_dist.ops.jit import kernel
from pgcl_dist.storage.arrays import row_chunks

MAX_FITTED_VALUES = 1 << 27  # column statistics settle long before this


@dataclass(frozen=True)
class FeatureScaler:
    """`(x - shift) * scale` for each column, then rows of length 1 if `unit_rows`."""

    shift: np.ndarray
    scale: np.ndarray
    unit_rows: bool

    @classmethod
    def fit(cls, store: GraphStore, scaling: Scaling) -> "FeatureScaler":
        if scaling == "auto":
            scaling = "unit" if store.is_sparse else "standard"
        shift, scale = np.zeros(store.num_features), np.ones(store.num_features)
        if scaling in ("tfidf", "standard"):
            mean, deviation, share = _column_statistics(store)
            if scaling == "tfidf":
                scale = 1 - np.log(share + 1 / store.num_nodes)
            else:
                scale = 1 / np.where(deviation > 1e-7 * np.abs(mean), deviation, 1)
                shift = shift if store.is_sparse else mean
        return cls(shift.astype(np.float32), scale.astype(np.float32), scaling in ("unit", "tfidf"))

    def rows(self, store: GraphStore, n_id: np.ndarray) -> np.ndarray | sp.csr_array:
        """The scaled rows of these nodes; sparse if the store is, unless a shift fills them."""
        x, n_id = store.x, np.ascontiguousarray(n_id, np.int64)
        if isinstance(x, SparseFeatures) and not self.shift.any():
            parts = _gather_sparse(x.indptr, x.indices, x.values, n_id, self.scale, self.unit_rows)
            return sp.csr_array(parts, shape=(len(n_id), store.num_features))
        out = np.empty((len(n_id), store.num_features), np.float32)
        if isinstance(x, SparseFeatures):
            x, n_id = x[n_id].toarray(), np.arange(len(n_id))
        _gather_dense(x, n_id, self.shift, self.scale, self.unit_rows, out)
        return out

    def dense_rows(self, store: GraphStore, n_id: np.ndarray) -> np.ndarray:
        rows = self.rows(store, n_id)
        return rows if isinstance(rows, np.ndarray) else rows.toarray()


def _column_statistics(store: GraphStore) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each column's mean, standard deviation and share of non-zeros, from evenly spaced rows."""
    values = len(store.x.values) if isinstance(store.x, SparseFeatures) else store.x.size
    nodes = np.arange(0, store.num_nodes, 1 + values // MAX_FITTED_VALUES)
    # Sums are taken about one row, or a large offset such as a timestamp would swamp the variance.
    origin = np.zeros(store.num_features) if isinstance(store.x, SparseFeatures) else store.x[0]
    total, squares, filled = np.zeros((3, store.num_features))
    for chunk in row_chunks(len(nodes), values // store.num_nodes):
        rows = store.x[nodes[chunk]].astype(np.float64)
        filled += (rows != 0).sum(axis=0)
        rows = rows if store.is_sparse else rows - origin
        total += rows.sum(axis=0)
        squares += (rows * rows).sum(axis=0)
    mean = total / len(nodes)
    return mean + origin, np.sqrt(np.maximum(squares / len(nodes) - mean**2, 0)), filled / len(nodes)


@kernel
def _to_unit_length(row: np.ndarray) -> None:
    squares = 0.0
    for column in range(len(row)):
        squares += np.float64(row[column]) ** 2
    factor = np.float32(1 / max(np.sqrt(squares), 1e-30))
    for column in range(len(row)):
        row[column] *= factor


@kernel
def _gather_dense(
    x: np.ndarray, n_id: np.ndarray, shift: np.ndarray, scale: np.ndarray, unit_rows: bool, out: np.ndarray
) -> None:
    for position, node in enumerate(n_id):
        for column in range(x.shape[1]):
            out[position, column] = (x[node, column] - shift[column]) * scale[column]
        if unit_rows:
            _to_unit_length(out[position])


@kernel
def _gather_sparse(
    indptr: np.ndarray,
    indices: np.ndarray,
    values: np.ndarray,
    n_id: np.ndarray,
    scale: np.ndarray,
    unit_rows: bool,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    out_indptr = np.zeros(len(n_id) + 1, np.int64)
    for position, node in enumerate(n_id):
        out_indptr[position + 1] = out_indptr[position] + indptr[node + 1] - indptr[node]
    out_indices, out_values = np.empty(out_indptr[-1], np.int64), np.empty(out_indptr[-1], np.float32)
    for position, node in enumerate(n_id):
        # Unsigned indices spare numba its check for negative ones.
        source, target = np.uint64(indptr[node]), np.uint64(out_indptr[position])
        length = np.uint64(indptr[node + 1] - indptr[node])
        for entry in range(length):
            out_indices[target + entry] = indices[source + entry]
        for entry in range(length):
            out_values[target + entry] = values[source + entry] * scale[np.uint32(indices[source + entry])]
        if unit_rows:
            _to_unit_length(out_values[target : target + length])
    return out_values, out_indices, out_indptr
