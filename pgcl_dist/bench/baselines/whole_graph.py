"""A store in memory, as the sparse matrices that the baselines multiply by."""

from functools import cached_property

import numpy as np
import scipy.sparse as sp
import torch
from sklearn.preprocessing import normalize
from torch import Tensor

from pgcl_dist.errors import PGCLError
from pgcl_dist.graph.store import GraphStore
from pgcl_dist.ops.fused import Csr, multiply
from pgcl_dist.ops.propagation import Adjacency
from pgcl_dist.ops.scaling import FeatureScaler
from pgcl_dist.tables.features.preparation import weighted_columns

MAX_NODES, MAX_VALUES = 250_000, 300_000_000


def check_size(store: GraphStore, keeps_sparse: bool = False) -> None:
    """Refuse a store that is too large to hold in memory."""
    values = store.x.size if keeps_sparse else store.num_nodes * store.num_features
    if store.num_nodes > MAX_NODES or values > MAX_VALUES:
        raise PGCLError(
            f"The baselines hold the whole graph in memory, up to {MAX_NODES:,} nodes and {MAX_VALUES:,} "
            f"feature values; {store.name} has {store.num_nodes:,} nodes of {store.num_features:,} features."
        )


class WholeGraph:
    """A store's `[nodes, nodes]` adjacency and `[nodes, features]` inputs, as SciPy and NumPy arrays."""

    def __init__(self, store: GraphStore, keeps_sparse: bool = False) -> None:
        check_size(store, keeps_sparse)
        self.store, self.num_nodes = store, store.num_nodes
        ones = np.ones(len(store.indices), np.float32)
        shape = self.num_nodes, self.num_nodes
        self.adjacency = sp.csr_array((ones, np.array(store.indices), np.array(store.indptr)), shape)

    @cached_property
    def x(self) -> np.ndarray | sp.csr_array:
        """What the trained baselines read: sparse rows of length 1, or standardised dense columns."""
        return FeatureScaler.fit(self.store.x, "auto").rows(self.store.x, np.arange(self.num_nodes))

    @cached_property
    def tfidf(self) -> np.ndarray | sp.csr_array:
        if not self.store.is_sparse:
            return self.x
        scaler = FeatureScaler.fit(self.store.x, "tfidf", weighted_columns(self.store))
        return scaler.rows(self.store.x, np.arange(self.num_nodes))

    @cached_property
    def membership(self) -> sp.csr_array:
        """`[graphs, nodes]` of a set: multiplying by it is the sum readout."""
        nodes = np.arange(self.num_nodes)
        return sp.csr_array((np.ones(len(nodes), np.float32), nodes, np.array(self.store.graph_ptr)))

    def readout(self, kind: str) -> sp.csr_array:
        """`[graphs, nodes]` weights of the `sum` or the `mean` readout."""
        return self.membership if kind == "sum" else row_mean(self.membership)


def with_self_loops(adjacency: sp.csr_array) -> sp.csr_array:
    return adjacency + sp.eye_array(adjacency.shape[0], dtype=np.float32, format="csr")


def gcn_normalized(adjacency: sp.csr_array) -> sp.csr_array:
    """`D^-1/2 (A + I) D^-1/2`."""
    matrix = with_self_loops(adjacency)
    scale = Adjacency(adjacency.indptr, adjacency.indices).scale
    matrix.data *= np.repeat(scale, np.diff(matrix.indptr)) * scale[matrix.indices]
    return matrix


def row_mean(matrix: sp.csr_array) -> sp.csr_array:
    return normalize(matrix, "l1")


class SparseMatrix:
    """A constant SciPy matrix that multiplies a dense tensor, with gradients for the tensor."""

    def __init__(self, matrix: sp.csr_array) -> None:
        self.matrix, self._csr = matrix, _as_csr(matrix)

    def __matmul__(self, dense: Tensor) -> Tensor:
        return multiply(self._csr, dense, self._transpose if dense.requires_grad else None)

    @cached_property
    def by_sign(self) -> list["SparseMatrix"]:
        """The positive entries, and the sizes of the negative ones."""
        return [SparseMatrix((sign * self.matrix).maximum(0)) for sign in (1, -1)]

    @cached_property
    def _transpose(self) -> Csr:
        return _as_csr(self.matrix.T.tocsr())


def as_operand(x: np.ndarray | sp.csr_array) -> Tensor | SparseMatrix:
    return SparseMatrix(x) if sp.issparse(x) else torch.from_numpy(x)


def _as_csr(matrix: sp.csr_array) -> Csr:
    indptr, indices = (torch.as_tensor(part, dtype=torch.long) for part in (matrix.indptr, matrix.indices))
    return Csr(indptr, indices, torch.as_tensor(matrix.data, dtype=torch.float32))


def narrowed(rows: sp.csr_array) -> tuple[np.ndarray, SparseMatrix]:
    """The columns that these rows of an operator read, and the rows with those columns alone."""
    read = np.unique(rows.indices)
    return read, SparseMatrix(rows[:, read])
