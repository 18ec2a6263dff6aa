"""Feature scaling: fitted without labels, and applied to rows as they are read."""

from dataclasses import dataclass
from typing import TypeAlias

import numpy as np
import scipy.sparse as sp
import torch

from pgcl_dist.config.settings import Scaling
from pgcl_dist.ops.fused import Csr, multiply
from pgcl_dist.ops.jit import kernel
from pgcl_dist.storage.arrays import SparseFeatures, row_chunks

MAX_FITTED_VALUES = 1 << 27  # column statistics settle long before this

Matrix: TypeAlias = np.ndarray | SparseFeatures


@dataclass(frozen=True)
class FeatureScaler:
    """`(x - shift) * scale` for each column, then rows of length 1 if `unit_rows`."""

    shift: np.ndarray
    scale: np.ndarray
    unit_rows: bool

    @classmethod
    def fit(cls, x: Matrix, scaling: Scaling, has_idf: np.ndarray | bool = False) -> "FeatureScaler":
        """Fits `scaling` to `x`, `[nodes, features]`. `tfidf` leaves the columns in `has_idf` unweighted."""
        is_sparse = isinstance(x, SparseFeatures)
        if scaling == "auto":
            scaling = "unit" if is_sparse else "standard"
        shift, scale = np.zeros(x.shape[1]), np.ones(x.shape[1])
        if scaling in ("tfidf", "standard"):
            mean, deviation, share = _column_statistics(x)
            if scaling == "tfidf":
                scale = np.where(has_idf, 1, 1 - np.log(share + 1 / x.shape[0]))
            else:
                scale = 1 / np.where(deviation > 1e-7 * np.abs(mean), deviation, 1)
                shift = shift if is_sparse else mean
        return cls(shift.astype(np.float32), scale.astype(np.float32), scaling in ("unit", "tfidf"))

    def rows(self, x: Matrix, n_id: np.ndarray) -> np.ndarray | sp.csr_array:
        """The scaled rows `n_id` of `x`, `[n, features]`; sparse if `x` is, unless a shift fills them."""
        n_id, shape = np.ascontiguousarray(n_id, np.int64), (len(n_id), x.shape[1])
        if isinstance(x, SparseFeatures) and not self.shift.any():
            parts = _gather_sparse(x.indptr, x.indices, x.values, n_id, self.scale, self.unit_rows)
            return sp.csr_array(parts, shape=shape)
        out = np.empty(shape, np.float32)
        if isinstance(x, SparseFeatures):
            x, n_id = x[n_id].toarray(), np.arange(len(n_id))
        _gather_dense(x, n_id, self.shift, self.scale, self.unit_rows, out)
        return out

    def dense_rows(self, x: Matrix, n_id: np.ndarray) -> np.ndarray:
        """`rows`, always as a dense array."""
        rows = self.rows(x, n_id)
        return rows if isinstance(rows, np.ndarray) else rows.toarray()

    def project(self, x: Matrix, n_id: np.ndarray, weight: np.ndarray) -> torch.Tensor:
        """The scaled rows times `weight`, on torch's default device."""
        rows, matrix = self.rows(x, n_id), torch.as_tensor(weight)
        if isinstance(rows, np.ndarray):
            return torch.as_tensor(rows) @ matrix
        indptr, indices = (torch.as_tensor(part, dtype=torch.long) for part in (rows.indptr, rows.indices))
        return multiply(Csr(indptr, indices, torch.as_tensor(rows.data)), matrix)


def inverse_spread(x: np.ndarray) -> np.ndarray:
    """The scale that standardises each column; zero for one that is constant but for rounding."""
    mean, deviation, _ = _column_statistics(x)
    return np.divide(
        1, deviation, out=np.zeros_like(deviation), where=deviation > 1e-5 * np.abs(mean) + 1e-12
    )


def _column_statistics(x: Matrix) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each column's mean, standard deviation and share of non-zeros, from evenly spaced rows."""
    (num_rows, width), is_sparse = x.shape, isinstance(x, SparseFeatures)
    nodes = np.arange(0, num_rows, 1 + x.size // MAX_FITTED_VALUES)
    # Sums are taken about one row, or a large offset such as a timestamp would swamp the variance.
    origin = np.zeros(width) if is_sparse else x[:1][0]
    total, squares, filled = np.zeros((3, width))
    if isinstance(x, SparseFeatures):
        for chunk in row_chunks(len(nodes), x.size // num_rows):
            rows = x[nodes[chunk]].astype(np.float64)
            filled += (rows != 0).sum(axis=0)
            total += rows.sum(axis=0)
            squares += (rows * rows).sum(axis=0)
    else:
        _add_moments(x, nodes, origin.astype(np.float64), total, squares, filled)
    mean = total / len(nodes)
    return mean + origin, np.sqrt(np.maximum(squares / len(nodes) - mean**2, 0)), filled / len(nodes)


@kernel
def _add_moments(
    x: np.ndarray,
    nodes: np.ndarray,
    origin: np.ndarray,
    total: np.ndarray,
    squares: np.ndarray,
    filled: np.ndarray,
) -> None:
    for node in nodes:
        for column in range(x.shape[1]):
            value = x[node, column] - origin[column]
            total[column] += value
            squares[column] += value * value
            filled[column] += x[node, column] != 0


@kernel
def to_unit_length(row: np.ndarray) -> None:
    """Scales `row` in place to length 1. A row of zeros stays as it is."""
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
            to_unit_length(out[position])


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
            to_unit_length(out_values[target : target + length])
    return out_values, out_indices, out_indptr
