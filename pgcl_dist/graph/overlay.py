"""Relations that are not on disk: a store's with new edges laid over them, and a part of those."""

from collections.abc import Sequence

import numpy as np
import scipy.sparse as sp

from pgcl_dist.graph.relations import DirectedRelation, EdgeChunk, Relation, Relations, undirected_weights


class GrownRelations(Relations):
    def __init__(
        self, old: Relations, listed: Sequence[Relation], chunks: Sequence[EdgeChunk], num_nodes: int
    ) -> None:
        super().__init__(listed, num_nodes)
        self._old, self.row_cost, shape = old, old.row_cost, (num_nodes, num_nodes)
        self._new = [sp.csr_array(shape, dtype=np.complex64) for _ in old.listed]
        for pairs, weights, relation in chunks:
            values = np.broadcast_to(1 if weights is None else weights, pairs.shape[1]) * (
                pairs[0] != pairs[1]
            )
            out = sp.csr_array((values.astype(np.complex64), tuple(pairs)), shape)
            self._new[relation] += out + np.complex64(1j) * out.T

    def entries(self, relation: int, nodes: np.ndarray) -> sp.csr_array:
        """For sorted `nodes`."""
        old = self._old.entries(relation, nodes[nodes < self._old.num_nodes])
        old.resize((len(nodes), self.num_nodes))
        new = self._new[relation][nodes]
        for rows in () if self.listed[relation].is_directed else (old, new):
            # Each file may have listed an edge once or twice, so they are added as edges, not as rows.
            rows.data = undirected_weights(rows.data) * np.complex64(1 + 1j)
        return old + new

    def new_adjacency(self) -> sp.csr_array:
        """Symmetric and boolean: the new edges that are positive."""
        parts = [edges.real > 0 for edges in self._new]
        positive = sum(parts[1:], parts[0])
        return sp.csr_array(positive + positive.T)


class CutRelations(Relations):
    """The edges among sorted `nodes`. A node's totals are still those in the whole graph."""

    def __init__(self, whole: Relations, nodes: np.ndarray) -> None:
        super().__init__(whole.listed, len(nodes))
        self._whole, self._nodes, self.row_cost = whole, nodes, whole.row_cost

    def entries(self, relation: int, nodes: np.ndarray) -> sp.csr_array:
        distinct, places = np.unique(self._nodes[nodes], return_inverse=True)
        return self._whole.entries(relation, distinct)[:, self._nodes][places]

    def totals(self, direction: DirectedRelation, nodes: np.ndarray) -> np.ndarray:
        distinct, places = np.unique(self._nodes[nodes], return_inverse=True)
        return self._whole.totals(direction, distinct)[places]
