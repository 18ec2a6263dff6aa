"""A store with new nodes and edges laid over it, and the small part of that which bears on a few nodes."""

import uuid
from dataclasses import replace

import numpy as np
import scipy.sparse as sp

from pgcl_dist.graph.growth import Growth
from pgcl_dist.graph.ids import ExtendedIds, InstanceIds, id_order
from pgcl_dist.graph.node_keys import node_keys
from pgcl_dist.graph.node_types import stored_as, widened
from pgcl_dist.graph.overlay import CutRelations, GrownRelations
from pgcl_dist.graph.store import GraphStore
from pgcl_dist.graph.structural import has_position_codes, late_features, position_codes
from pgcl_dist.graph.vectors import Vectors
from pgcl_dist.storage.arrays import SparseFeatures, row_chunks
from pgcl_dist.storage.checksums import digest

RESTART, ROUNDS = 0.25, 6
ENTRIES_PER_NODE = 4  # how many edges a round of the walk may read, for each node of the budget


class Cutout(GraphStore):
    """Some `nodes` of a grown graph, in memory. Its `path` is that of the `whole` store."""

    def __init__(
        self, grown: "GrownGraph", nodes: np.ndarray, adjacency: sp.csr_array, x: np.ndarray | sp.csr_array
    ) -> None:
        vars(self).update(vars(grown.store))
        self._whole, self.ids = grown.store, grown.ids.only(nodes)
        self.node_types, self.relations = self.ids.node_types, CutRelations(grown.relations, nodes)
        adjacency.sort_indices()
        self.num_nodes, self.num_edges = adjacency.shape[0], adjacency.nnz // 2
        self.indptr, self.indices = _fixed(adjacency.indptr, np.int64), _fixed(adjacency.indices, np.int32)
        if isinstance(x, np.ndarray):
            self.x = _fixed(x, np.float32)
        else:
            arrays = _fixed(x.indptr, np.int64), _fixed(x.indices, np.int32), _fixed(x.data, np.float32)
            self.x = SparseFeatures(*arrays, x.shape)
        self.vectors = grown.vectors(nodes)
        # No cache may take it for another graph.
        self.fingerprint = self.content_key = self.ids_key = digest(uuid.uuid4())

    @property
    def whole(self) -> GraphStore:
        return self._whole


class GrownGraph:
    """New nodes come after the old, by their ids. No more of the store is read than is asked for."""

    def __init__(self, growth: Growth, old_ids: InstanceIds) -> None:
        self.store, self.num_nodes, self.num_old = growth.store, growth.num_nodes, growth.store.num_nodes
        order, count = id_order(growth.ids["id"], growth.node_types), self.num_nodes
        self._new_types = growth.node_types[order]
        node_types = replace(growth, node_types=self._new_types).all_node_types
        self.ids = ExtendedIds(old_ids, growth.ids.take(order), node_types)
        self.new_rows = self.num_old + order.argsort()
        """In the order in which they were given."""

        chunks = [chunk._replace(pairs=self._renumbered(chunk.pairs)) for chunk in growth.edges]
        pairs = np.hstack([np.zeros((2, 0), np.int64), *(chunk.pairs for chunk in chunks)])
        self.new_edges = pairs[:, pairs[0] != pairs[1]]
        self.relations = GrownRelations(self.store.relations, growth.relations, chunks, count)
        self._new = self.relations.new_adjacency()
        ones = np.broadcast_to(True, len(self.store.indices))
        self._old = SparseFeatures(self.store.indptr, self.store.indices, ones, (self.num_old, count))
        self._x = self._stacked([self.store.x[:0], *growth.features])[order]
        self._vectors = {
            name: np.vstack([own.rows[:0], *growth.vectors[name]])[order]
            for name, own in self.store.vectors.items()
        }
        if any(kind.is_structural for kind in self.store.types):
            self._x = stored_as(self.store.is_sparse, self._x + self._structural_features())

    def _renumbered(self, pairs: np.ndarray) -> np.ndarray:
        pairs, is_new = pairs.astype(np.int64), pairs >= self.num_old
        pairs[is_new] = self.new_rows[pairs[is_new] - self.num_old]
        return pairs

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
        return Cutout(self, old, before, x), Cutout(self, nodes, *after)

    def vectors(self, nodes: np.ndarray) -> dict[str, Vectors]:
        """Of sorted `nodes`."""
        old, new = np.split(nodes, [nodes.searchsorted(self.num_old)])
        return {
            name: replace(own, rows=np.vstack([own.rows[old], self._vectors[name][new - self.num_old]]))
            for name, own in self.store.vectors.items()
        }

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

    def _structural_features(self) -> sp.csr_array:
        store, new = self.store, np.arange(self.num_old, self.num_nodes)
        rows = self._new[new]
        nodes = np.union1d(rows.indices, new)
        codes = position_codes(store, nodes[nodes < self.num_old]) if has_position_codes(store) else None
        keys = node_keys([self.ids.take(new)], store.types, self.ids.only(new).node_types)
        starts, is_made = np.array([(kind.start, kind.is_structural) for kind in store.types])[
            self._new_types
        ].T
        made = late_features(rows[:, nodes], self._degrees(nodes), codes, keys)
        return widened(made * is_made[:, None], starts * is_made, store.num_features)


def _fixed(array: np.ndarray, dtype: type) -> np.ndarray:
    """Read-only, as a store's arrays are, for which the kernels were compiled."""
    array = np.array(array, dtype, order="C")
    array.flags.writeable = False
    return array
