"""A store in memory, as the matrices that the baselines multiply by."""

from functools import cached_property

import numpy as np
import scipy.sparse as sp
from sklearn.feature_extraction.text import TfidfTransformer
from sklearn.preprocessing import StandardScaler, normalize

from pgcl_dist.errors import PGCLError
from pgcl_dist.graph.store import GraphStore

MAX_NODES, MAX_VALUES = 250_000, 300_000_000


def check_size(store: GraphStore) -> None:
    if store.num_nodes > MAX_NODES or store.num_nodes * store.num_features > MAX_VALUES:
        raise PGCLError(
            f"The baselines hold the whole graph in memory, up to {MAX_NODES:,} nodes and {MAX_VALUES:,} "
            f"feature values; {store.name} has {store.num_nodes:,} nodes of {store.num_features:,} features."
        )


class WholeGraph:
    def __init__(self, store: GraphStore) -> None:
        check_size(store)
        self.store, self.num_nodes, self.is_graph_set = store, store.num_nodes, store.is_graph_set
        ones = np.ones(len(store.indices), np.float32)
        shape = self.num_nodes, self.num_nodes
        self.adjacency = sp.csr_array((ones, np.array(store.indices), np.array(store.indptr)), shape)

    @cached_property
    def raw(self) -> np.ndarray | sp.csr_array:
        return self.store.x[:].copy()

    @cached_property
    def x(self) -> np.ndarray | sp.csr_array:
        """What the trained baselines read: sparse rows of length 1, or standardised dense columns."""
        return normalize(self.raw) if self.store.is_sparse else StandardScaler().fit_transform(self.raw)

    @cached_property
    def tfidf(self) -> np.ndarray | sp.csr_array:
        return sp.csr_array(TfidfTransformer().fit_transform(self.raw)) if self.store.is_sparse else self.x

    @cached_property
    def membership(self) -> sp.csr_array:
        """`[graphs, nodes]` of a set: multiplying by it is the sum readout."""
        nodes = np.arange(self.num_nodes)
        return sp.csr_array((np.ones(len(nodes), np.float32), nodes, np.array(self.store.graph_ptr)))

    def readout(self, kind: str) -> sp.csr_array:
        return self.membership if kind == "sum" else row_mean(self.membership)


def with_self_loops(adjacency: sp.csr_array) -> sp.csr_array:
    return adjacency + sp.eye_array(adjacency.shape[0], dtype=np.float32, format="csr")


def gcn_normalized(adjacency: sp.csr_array) -> sp.csr_array:
    """`D^-1/2 (A + I) D^-1/2`."""
    matrix = with_self_loops(adjacency)
    scale = matrix.sum(axis=1) ** -0.5
    matrix.data *= np.repeat(scale, np.diff(matrix.indptr)) * scale[matrix.indices]
    return matrix


def row_mean(matrix: sp.csr_array) -> sp.csr_array:
    return normalize(matrix, "l1")
