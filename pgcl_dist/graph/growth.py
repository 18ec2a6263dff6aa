"""A store with new nodes and edges: written out for good, or laid over it in memory.

What is new is a `GraphContent` whose nodes are numbered on from the store's last.
"""

import uuid
from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import chain

import numpy as np
import pyarrow as pa
import scipy.sparse as sp

from pgcl_dist.errors import PGCLError
from pgcl_dist.graph.edge_files import CANCELLED
from pgcl_dist.graph.event_growth import NewEvents, appended_events
from pgcl_dist.graph.events import Events
from pgcl_dist.graph.feature_files import Vectors
from pgcl_dist.graph.ids import ExtendedIds, InstanceIds, Texts, has_id_codes, id_order, node_keys
from pgcl_dist.graph.labels import has_labels, join_labels, load_labels
from pgcl_dist.graph.node_types import stored_as, widened
from pgcl_dist.graph.relations import (
    DirectedRelation,
    EdgeChunk,
    Relation,
    Relations,
    undirected_weights,
    without_cancelling,
)
from pgcl_dist.graph.store import GraphStore
from pgcl_dist.graph.structural import has_position_codes, late_features, position_codes
from pgcl_dist.graph.writer import GraphContent
from pgcl_dist.storage.arrays import SparseFeatures, row_chunks
from pgcl_dist.storage.checksums import digest

RESTART, ROUNDS = 0.25, 6
ENTRIES_PER_NODE = 4  # how many edges a round of the walk may read, for each node of the budget


def appended(store: GraphStore, new: GraphContent) -> GraphContent:
    """The store and what is `new` as one graph. The old rows come first, and stay as they were."""
    num_nodes, features = store.num_nodes + new.num_nodes, None
    if not store.has_structural_features:  # or else the writer makes them afresh
        parts = row_chunks(store.num_nodes, store.x.size // store.num_nodes)
        features = chain((store.x[part] for part in parts), new.features or ())
    edges: Iterable[EdgeChunk] = chain(store.relations.edge_chunks(), new.edges)
    has_sums = any(not each.is_directed and (each.is_weighted or each.num_negative) for each in new.relations)
    if has_sums and new.events is None:
        # The new edges are held in memory only here, where undirected weights must be added up.
        edges = GrownRelations(store.relations, new.relations, list(new.edges), num_nodes).edge_chunks()
    labels = [(slice(store.num_nodes), load_labels(store))] if has_labels(store) else []
    labels += [(slice(store.num_nodes, None), new.labels)] if new.labels else []
    vectors = {}
    for name, own in store.vectors.items():
        kept = map(own.rows.__getitem__, row_chunks(*own.rows.shape))
        vectors[name] = own.origin, chain(kept, new.vectors[name][1])
    return replace(
        new,
        num_nodes=num_nodes,
        edges=edges,
        features=features,
        ids=_appended_ids(store, _id_table(new)),
        id_codes=has_id_codes(store.path),
        labels=join_labels(labels, num_nodes) if labels else None,
        node_types=_appended_types(store, new.node_types),
        vectors=vectors,
        events=new.events and appended_events(store, new.events),
    )


def _id_table(new: GraphContent) -> pa.Table:
    schema = pa.schema([(name, pa.large_string()) for name in ("id", *new.details)])
    chunks = (pa.table(list(columns), names=schema.names).cast(schema) for columns in new.ids or ())
    return pa.concat_tables([schema.empty_table(), *chunks])


def _appended_ids(store: GraphStore, new: pa.Table) -> Iterable[Sequence[Texts]] | None:
    """None if the store knows its nodes by number, and the new ones only count on."""
    old = InstanceIds(store)
    numbers = pa.chunked_array([len(old) + np.arange(len(new))]).cast(pa.large_string())
    if not old.is_given and new["id"].equals(numbers):
        return None
    if not old.is_given and has_position_codes(store):
        raise PGCLError(
            f"{store.name} has no features and its ids are row numbers, so new ids must continue "
            f"from {len(old)}, in order."
        )
    table = old.details()
    return chain((table[part].columns for part in row_chunks(len(old), 64)), [new.columns])


def _appended_types(store: GraphStore, new: np.ndarray | None) -> np.ndarray | None:
    return None if store.node_types is None or new is None else np.concatenate([store.node_types, new])


def _summed(shape: tuple[int, int], pairs: np.ndarray, weights: np.ndarray) -> sp.csr_array:
    """The weights of each pair added up as a store does it: those that cancel leave the positive ones."""
    both = sp.csr_array((weights + 1j * np.abs(weights), tuple(pairs)), shape)
    sums, sizes = both.data.real, both.data.imag
    sums = np.where(np.abs(sums) <= CANCELLED * sizes, sizes / 2, sums)
    return sp.csr_array((sums.astype(np.complex64), both.indices, both.indptr), shape)


class GrownRelations(Relations):
    """A store's relations with new edges laid over them."""

    def __init__(
        self, old: Relations, listed: Sequence[Relation], chunks: Sequence[EdgeChunk], num_nodes: int
    ) -> None:
        super().__init__(listed, num_nodes)
        self._old, self.row_cost, self._new = old, old.row_cost, []
        for relation in range(len(listed)):
            own = [chunk for chunk in chunks if chunk.relation == relation]
            pairs = np.hstack([np.zeros((2, 0), np.int32), *(chunk.pairs for chunk in own)])
            parts = (np.ones(c.pairs.shape[1], np.float32) if c.weights is None else c.weights for c in own)
            weights = np.hstack([np.zeros(0, np.float32), *parts]) * (pairs[0] != pairs[1])
            out = _summed((num_nodes, num_nodes), pairs, weights)
            self._new.append(out + np.complex64(1j) * out.T)

    def entries(self, relation: int, nodes: np.ndarray) -> sp.csr_array:
        """For sorted `nodes`."""
        old = self._old.entries(relation, nodes[nodes < self._old.num_nodes])
        old.resize((len(nodes), self.num_nodes))
        new = self._new[relation][nodes]
        if not self.listed[relation].is_directed:
            # Each file may have listed an edge once or twice, so they are added as edges, not as rows.
            old.data = undirected_weights(old.data) * np.complex64(1 + 1j)
            new.data = undirected_weights(without_cancelling(new.data)) * np.complex64(1 + 1j)
        if not any((rows.data.view(np.float32) < 0).any() for rows in (old, new)):
            return old + new
        cells = old.tocoo(), new.tocoo()
        pairs, weights = np.hstack([each.coords for each in cells]), np.hstack([each.data for each in cells])
        out, into = (_summed(old.shape, pairs, side) for side in (weights.real, weights.imag))
        return out + np.complex64(1j) * into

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


class Cutout(GraphStore):
    """Some `nodes` of a grown graph, in memory. Its `path` is that of the `whole` store."""

    def __init__(
        self,
        grown: "GrownGraph",
        nodes: np.ndarray,
        adjacency: sp.csr_array,
        x: np.ndarray | sp.csr_array,
        events: Events | None,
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
        self.vectors, self.events = grown.vectors(nodes), events
        # No cache may take it for another graph.
        self.fingerprint = self.content_key = self.ids_key = digest(uuid.uuid4())

    @property
    def whole(self) -> GraphStore:
        return self._whole


class GrownGraph:
    """New nodes come after the old, by their ids. No more of the store is read than is asked for."""

    def __init__(self, old_ids: InstanceIds, new: GraphContent) -> None:
        self.store, self.num_old, ids = old_ids.store, old_ids.store.num_nodes, _id_table(new)
        self.num_nodes = count = self.num_old + new.num_nodes
        new_types = np.zeros(new.num_nodes, np.uint8) if new.node_types is None else new.node_types
        order = id_order(ids["id"], new_types)
        self._new_types = new_types[order]
        self.ids = ExtendedIds(old_ids, ids.take(order), _appended_types(self.store, self._new_types))
        self.new_rows = self.num_old + order.argsort()
        """In the order in which they were given."""

        self._events = new.events and NewEvents(self.store, new.events, self._renumbered, new_types, order)
        chunks = [chunk._replace(pairs=self._renumbered(chunk.pairs)) for chunk in new.edges]
        chunks += self._events.edges() if self._events else []
        pairs = np.hstack([np.zeros((2, 0), np.int64), *(chunk.pairs for chunk in chunks)])
        self.new_edges = pairs[:, pairs[0] != pairs[1]]
        self.relations = GrownRelations(self.store.relations, new.relations, chunks, count)
        self._new = self.relations.new_adjacency()
        ones = np.broadcast_to(True, len(self.store.indices))
        self._old = SparseFeatures(self.store.indptr, self.store.indices, ones, (self.num_old, count))
        self._x = self._stacked([self.store.x[:0], *(new.features or ())])[order]
        self._vectors = {
            name: np.vstack([own.rows[:0], *new.vectors[name][1]])[order]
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
        events = self._events.among(old, nodes) if self._events else (None, None)
        return Cutout(self, old, before, x, events[0]), Cutout(self, nodes, *after, events[1])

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
