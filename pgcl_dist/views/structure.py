"""The views that read the edges alone: a node's role, its ties and its community."""

from collections.abc import Callable
from functools import cached_property, lru_cache, partial
from typing import Self

import numpy as np
import scipy.sparse as sp
import torch

from pgcl_dist.console import say
from pgcl_dist.graph.ids import ids_of
from pgcl_dist.graph.link_ends import has_edges
from pgcl_dist.graph.node_keys import find_keys, keys_of
from pgcl_dist.graph.relations import DirectedRelation
from pgcl_dist.graph.store import GraphStore
from pgcl_dist.ops.pca import leading_axes
from pgcl_dist.ops.propagation import sparse_product
from pgcl_dist.ops.rows import Index, LazyRows, PerDevice, Rows, as_ids, is_large, mapped, sample_ids
from pgcl_dist.views.base import LESSER_WEIGHT, RowFunction, View, kernel_map, sample_of
from pgcl_dist.views.encoder import Diffused
from pgcl_dist.views.paths import damped_rows, from_edges, mean_along, name_of, path_named

# Nodes that a view was fitted on, found again by type and id in a later version of the graph.
#
# Another graph may use the same ids for other nodes. So a few edges are kept as witnesses too.

NUM_WITNESSES, MIN_FOUND = 256, 0.25


@lru_cache(maxsize=2)  # a cut-out and its whole graph
def keys_in(store: GraphStore) -> np.ndarray:
    return keys_of(ids_of(store))


def anchored(view: View, choose: Callable[[], np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    """The nodes of the view's graph that `choose` gave when it was fitted, and their places among those."""
    store = view.store
    keys = view.fitted("column_keys", lambda: keys_in(store)[choose()], np.int64)
    witnesses = view.fitted("edge_fingerprint", lambda: keys_in(store)[_some_edges(store)], np.int64)
    graph = view.fitted("graph", lambda: _number_of(store), np.int64)
    is_same = graph == _number_of(store.whole) or _is_version(store.whole, witnesses.tobytes())
    places = find_keys(keys_in(store), keys if is_same else keys[:0])
    return np.flatnonzero(places >= 0), places[places >= 0]


def _number_of(store: GraphStore) -> np.ndarray:
    return np.array([int(store.ids_key[:15], 16)])


def _some_edges(store: GraphStore) -> np.ndarray:
    entries = sample_ids(len(store.indices), NUM_WITNESSES)
    return np.stack([store.indptr.searchsorted(entries, "right") - 1, store.indices[entries]])


@lru_cache(maxsize=1)  # so that it warns once
def _is_version(store: GraphStore, witnesses: bytes) -> bool:
    wanted, ends = np.unique(np.frombuffer(witnesses, np.int64), return_inverse=True)
    places, rows = find_keys(keys_in(store), wanted), np.full(len(wanted), -1)
    rows[places[places >= 0]] = np.flatnonzero(places >= 0)
    pairs = rows[ends].reshape(2, -1)
    found = has_edges(store, *pairs[:, (pairs >= 0).all(0)]).sum()
    if found < MIN_FOUND * pairs.shape[1]:
        say(
            f"Warning: {store.name} has few of the edges of the graph that the prompt was fitted on, so the "
            "views that know nodes by their ids, ties and communities, are left blank."
        )
    return bool(found >= MIN_FOUND * pairs.shape[1])


# What a node is like wherever it lies: how many edges of each kind it and its neighbours have.

LANDMARKS, MAX_CHANNELS, WIDTH = 64, 16, 3


class Roles(View):
    """Logarithms of counts, which are compared through a Gaussian kernel."""

    name, is_structure, settings_read = "roles", True, ("center", "bandwidth")
    weight = 0.5  # with so few channels its cosines spread twice as far as the others'

    def describe(self) -> Rows:
        store, mapper = self.store, self.adjacency.mapper
        count, cost = store.num_nodes, store.relations.row_cost
        degrees = mapper.collect(LazyRows(partial(_degrees, store), count, cost))
        parts: list[Rows] = [degrees, self.adjacency.neighbor_mean(degrees, is_weighted=False)]

        def joined(own: torch.Tensor, around: torch.Tensor, *totals: torch.Tensor) -> torch.Tensor:
            return torch.hstack([own[:, 1:], around[:, 1:], (own[:, :1] * around[:, :1]).log1p(), *totals])

        return mapped(joined, *parts, *self._totals())

    def normalizer(self, z: Rows) -> RowFunction:
        kernel = kernel_map(self, z, LANDMARKS, MAX_CHANNELS, WIDTH * self.settings.bandwidth)
        center = self.centering(mapped(kernel, z))
        return lambda rows: center(kernel(rows))

    def _totals(self) -> list[LazyRows]:
        """For each way, the logarithms of a node's count of edges and of their total weight."""
        store = self.store
        units = {
            direction: self.fitted(
                f"{direction.name}.unit", partial(_mean_weight, store, direction, self.node_type)
            )
            for direction in self._directions()
        }
        return [
            LazyRows(partial(_totals, store, *each), store.num_nodes, store.relations.row_cost)
            for each in units.items()
        ]

    def _directions(self) -> list[DirectedRelation]:
        """Those that the graph had when the view was fitted."""
        relations = self.store.relations
        own = (
            []
            if relations.is_plain
            else [direction.name for direction in relations.directions if direction.start == self.node_type]
        )
        text = self.fitted("directions", lambda: np.frombuffer("/".join(own).encode(), np.uint8), np.uint8)
        return [DirectedRelation.named(name) for name in text.tobytes().decode().split("/") if name]


class Balance(Roles):
    """How a node's edges divide among the ways, and how heavy they are, whatever their number."""

    name = "balance"

    def describe(self) -> Rows:
        def relative(*totals: torch.Tensor) -> torch.Tensor:
            counts, weights = torch.stack(totals, 2).unbind(1)
            return torch.hstack([counts - counts.mean(1, keepdim=True), weights - counts])

        totals = self._totals()
        return mapped(relative, *totals) if totals else np.zeros((self.store.num_nodes, 1), np.float32)


def _degrees(store: GraphStore, index: Index) -> np.ndarray:
    """Over all positive edges: the count, and its logarithm."""
    nodes, relations = as_ids(index, store.num_nodes), store.relations
    counts = sum(
        relations.totals(DirectedRelation(each.title, "both"), nodes)[:, 0] for each in relations.listed
    )
    return np.stack([counts, np.log1p(counts)], 1)


def _mean_weight(store: GraphStore, direction: DirectedRelation, node_type: str) -> np.ndarray:
    count, total = store.relations.totals(direction, sample_of(store, node_type)).sum(0)
    return np.array(total / count if count else 1)


def _totals(store: GraphStore, direction: DirectedRelation, unit: np.ndarray, index: Index) -> np.ndarray:
    """The weights are in units of their mean, so that cents and dollars give the same."""
    return np.log1p(store.relations.totals(direction, as_ids(index, store.num_nodes)) / [1, unit[0]])


# Who a node's neighbours are: its row of the adjacency matrix, by truncated SVD.

POWER_ITERATIONS, WIDE_COMPONENTS = 4, 128
BASIS_VALUES, FITTED_ROWS, FITTED_ENTRIES = 1 << 21, 200_000, 1 << 21


class Ties(View):
    """Along one way, or along all positive edges. Over a longer path, it is the mean of the rest's ties.

    The columns are the most linked nodes, which a saved prompt finds again by their ids.
    """

    name, is_structure = "ties", True

    @classmethod
    def of(cls, argument: str) -> type[Self]:
        first, *rest = path_named(argument)
        sources = (cls.of(name_of(*rest)),) if rest else ()
        return cls.variant(
            argument,
            own_type=first.start,
            sources=sources,
            weight=1.0 if rest else LESSER_WEIGHT,
            needs_no_homophily=first.start == first.end,
        )

    @property
    def direction(self) -> DirectedRelation | None:
        return path_named(self.argument)[0] if self.argument else None

    def describe(self) -> Rows:
        store, direction = self.store, self.direction
        if direction and self.sources:
            return mean_along(store, direction, self.other(*self.sources))
        nodes, places = anchored(self, lambda: self._columns)
        basis = self.fitted("axes", self._basis)

        def table(_: object) -> np.ndarray:
            place_of = np.full(store.num_nodes, -1, np.int32)
            place_of[nodes] = places
            return place_of

        def compute(chosen: np.ndarray) -> np.ndarray:
            return sparse_product(
                _in_places(damped_rows(store, direction, chosen), place_of(), len(basis)), basis
            )

        place_of = PerDevice(table)
        return from_edges(store, compute)

    def normalizer(self, z: Rows) -> RowFunction:
        return self.centering_known(z)

    @property
    def _count(self) -> int:
        """The rows of one way are sparser than those of all edges, and need more components."""
        is_wide = self.needs_no_homophily and not is_large(self.store.num_nodes)
        return max(self.settings.components, WIDE_COMPONENTS * is_wide)

    @cached_property
    def _sampled(self) -> sp.csr_array:
        store = self.store
        nodes = sample_of(store, self.node_type, FITTED_ROWS)
        entries = int((store.indptr[nodes + 1] - store.indptr[nodes]).sum())
        nodes = nodes[sample_ids(len(nodes), max(1, len(nodes) * 2 * FITTED_ENTRIES // max(entries, 1)))]
        return damped_rows(store, self.direction, nodes)

    @cached_property
    def _columns(self) -> np.ndarray:
        """Those that most sampled rows have. One that a single row has makes no two nodes alike."""
        counts = np.bincount(self._sampled.indices, minlength=self.store.num_nodes)
        shared = np.flatnonzero(counts > 1)
        most = np.argsort(-counts[shared], kind="stable")[: BASIS_VALUES // self._count]
        return np.sort(shared[most])

    def _basis(self) -> np.ndarray:
        """`[columns, components]`. A column counts for less the more rows have it, and each row the same."""
        if not len(self._columns):
            return np.zeros((1, 1))
        x = self._sampled[:, self._columns]
        rarity = (1 / np.sqrt(np.bincount(x.indices) + 1)).astype(np.float32)
        x = sp.csr_array(x * rarity)
        x = sp.csr_array(x / np.sqrt(np.maximum((x * x).sum(axis=1), 1e-30))[:, None], dtype=np.float32)
        return rarity[:, None] * leading_axes(x[np.diff(x.indptr) > 0], self._count, POWER_ITERATIONS)


def _in_places(rows: sp.csr_array, place_of: np.ndarray, count: int) -> sp.csr_array:
    places = place_of[rows.indices]
    return sp.csr_array(
        (rows.data * (places >= 0), np.maximum(places, 0), rows.indptr), (rows.shape[0], count)
    )


# The part of the graph that a node lies in: the ties of the nodes around it.


class Communities(Diffused):
    name, is_structure, sources, weight = "communities", True, (Ties,), 1.5

    def normalizer(self, z: Rows) -> RowFunction:
        return self.centering_known(z)
