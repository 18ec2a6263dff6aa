"""A store with new nodes and edges laid over it, and the small part of that which bears on a few nodes."""

import uuid

import numpy as np
import scipy.sparse as sp

from pgcl_dist.graph.growth import Growth
from pgcl_dist.graph.ids import ExtendedIds, InstanceIds, id_order
from pgcl_dist.graph.store import GraphStore
from pgcl_dist.graph.structural import late_features
from pgcl_dist.storage.arrays import SparseFeatures, row_chunks
from pgcl_dist.storage.checksums import digest

RESTART, ROUNDS = 0.25, 6
ENTRIES_PER_NODE = 4  # how many edges a round of the walk may read, for each node of the budget


class Cutout(GraphStore):
    """A graph in memory. Its `path` is that of the store that it is `like`, whose ids are not its own."""

    def __init__(self, like: GraphStore, adjacency: sp.csr_array, x: np.ndarray | sp.csr_array) -> None:
        vars(self).update(vars(like))
        adjacency.sort_indices()
        self.num_nodes, self.num_edges = adjacency.shape[0], adjacency.nnz // 2
        self.indptr, self.indices = _fixed(adjacency.indptr, np.int64), _fixed(adjacency.indices, np.int32)
        if isinstance(x, np.ndarray):
            self.x = _fixed(x, np.float32)
        else:
            arrays = _fixed(x.indptr, np.int64), _fixed(x.indices, np.int32), _fixed(x.data, np.float32)
            self.x = SparseFeatures(*arrays, x.shape)
        self.fingerprint = digest(uuid.uuid4())  # so that no cache takes it for another graph


class GrownGraph:
    """New nodes come after the old, by their ids. No more of the store is read than is asked for."""

    def __init__(self, growth: Growth, old_ids: InstanceIds) -> None:
        self.store, self.num_nodes, self.num_old = growth.store, growth.num_nodes, growth.store.num_nodes
        order, count = id_order(growth.ids["id"]), self.num_nodes
        self.ids = ExtendedIds(old_ids, growth.ids.take(order))
        self.new_rows = self.num_old + order.argsort()
        """In the order in which they were given."""

        pairs = np.hstack([np.zeros((2, 0), np.int64), *growth.edges])
        is_new = pairs >= self.num_old
        pairs[is_new] = self.new_rows[pairs[is_new] - self.num_old]
        self.new_edges = pairs[:, pairs[0] != pairs[1]]
        ends = np.hstack([self.new_edges, self.new_edges[::-1]])
        self._new = sp.csr_array((np.ones(ends.shape[1], bool), tuple(ends)), (count, count))
        ones = np.broadcast_to(True, len(self.store.indices))
        self._old = SparseFeatures(self.store.indptr, self.store.indices, ones, (self.num_old, count))
        if self.store.has_structural_features:
            self._x = self._structural_features()
        else:
            self._x = self._stacked([self.store.x[:0], *growth.features])[order]

    def around(self, seeds: np.ndarray, budget: int) -> np.ndarray:
        """Sorted: the seeds, their neighbours, and the `budget` nodes where walks from them most often pass.

        A round moves on from the nodes with the most mass an edge. So a hub is kept, but seldom read.
        """
        if self.num_nodes <= budget + len(seeds):
            return np.arange(self.num_nodes)
        visits, waiting = np.zeros((2, self.num_nodes))
        moving, waiting[seeds] = np.unique(seeds), 1
        near, is_reached = self._rows(moving).indices, np.zeros(self.num_nodes, bool)
        for _ in range(ROUNDS):
            rows = self._rows(moving)
            counts = np.diff(rows.indptr)
            shares = np.repeat((1 - RESTART) * waiting[moving] / np.maximum(counts, 1), counts)
            waiting[moving] = 0
            for mass in (visits, waiting):
                np.add.at(mass, rows.indices, shares)
            is_reached[rows.indices] = True
            reached = np.flatnonzero(is_reached)
            nodes = reached[waiting[reached] > 0]
            degrees = self._degrees(nodes)
            order = np.argsort(-waiting[nodes] / degrees, kind="stable")
            moving = np.sort(nodes[order[degrees[order].cumsum() <= ENTRIES_PER_NODE * budget]])
        most_visited = reached[np.argsort(-visits[reached], kind="stable")[:budget]]
        return np.unique(np.concatenate([seeds, near, most_visited]))

    def cut(self, nodes: np.ndarray) -> tuple[Cutout, Cutout]:
        """The graph among sorted `nodes`, as it was and as it is now. The first lacks the new nodes."""
        old, new = np.split(nodes, [nodes.searchsorted(self.num_old)])
        parts = row_chunks(len(old), 1 + int(self._degrees(nodes).mean()))
        pieces = [self._old[old[part]][:, old] for part in parts]
        before = sp.vstack([sp.csr_array((0, len(old)), dtype=bool), *pieces], format="csr")
        padded, x = before.copy(), self.store.x[old]
        padded.resize((len(nodes), len(nodes)))
        after = padded + self._new[nodes][:, nodes], self._stacked([x, self._x[new - self.num_old]])
        return Cutout(self.store, before, x), Cutout(self.store, *after)

    def _rows(self, nodes: np.ndarray) -> sp.csr_array:
        """Of the adjacency matrix, for sorted `nodes`."""
        old = self._old[nodes[nodes < self.num_old]]
        old.resize((len(nodes), self.num_nodes))
        return old + self._new[nodes]

    def _degrees(self, nodes: np.ndarray) -> np.ndarray:
        """A new edge that the store has already counts twice."""
        old, new = self._old.indptr, self._new.indptr
        starts, ends = (np.minimum(nodes + step, self.num_old) for step in (0, 1))
        return old[ends] - old[starts] + new[nodes + 1] - new[nodes]

    def _stacked(self, parts: list) -> np.ndarray | sp.csr_array:
        return sp.vstack(parts, format="csr") if self.store.is_sparse else np.vstack(parts)

    def _structural_features(self) -> np.ndarray:
        new = np.arange(self.num_old, self.num_nodes)
        rows = self._new[new]
        nodes = np.union1d(rows.indices, new)
        old_x = self.store.x[nodes[nodes < self.num_old]]
        return late_features(rows[:, nodes], self._degrees(nodes), old_x, self.ids.take(new))


def _fixed(array: np.ndarray, dtype: type) -> np.ndarray:
    """Read-only, as a store's arrays are, for which the kernels were compiled."""
    array = np.array(array, dtype, order="C")
    array.flags.writeable = False
    return array
