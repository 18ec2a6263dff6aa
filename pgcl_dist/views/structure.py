"""The views that read the edges alone: a node's role, its ties and its community."""

from collections.abc import Callable
from functools import cached_property, lru_cache, partial
from typing import Self

import numpy as np
import scipy.sparse as sp
import torch

from pgcl_dist.console import say
from pgcl_dist.graph.edge_split import has_edges
from pgcl_dist.graph.ids import find_keys, ids_of, keys_of
from pgcl_dist.graph.relations import DirectedRelation
from pgcl_dist.graph.store import GraphStore
from pgcl_dist.ops.pca import leading_axes
from pgcl_dist.ops.propagation import sparse_operator, sparse_product
from pgcl_dist.ops.rows import Index, LazyRows, PerDevice, Rows, as_ids, is_large, mapped, sample_ids
from pgcl_dist.views.base import LOW_WEIGHT, RowFunction, View, nystroem_map, sample_of
from pgcl_dist.views.encoder import Diffusion
from pgcl_dist.views.paths import mean_along, name_of, path_named, rows_from_edges, sqrt_weighted_rows

# The edges that a prompt keeps of its graph, and the share that another version must have.
FINGERPRINT_EDGES, MIN_FOUND = 256, 0.25
ROLE_LANDMARKS, ROLE_CHANNELS, ROLE_BANDWIDTH = 64, 16, 3
POWER_ITERATIONS, WIDE_COMPONENTS = 4, 128
FITTED_ROWS = 200_000
"""The basis of the view `ties` is fitted on at most this many nodes."""
BASIS_VALUES, FITTED_ENTRIES = 1 << 21, 1 << 21  # further limits on that SVD


class Roles(View):
    """How many edges of each kind a node and its neighbours have: log counts, under a Gaussian kernel."""

    name, is_structure, settings_read = "roles", True, ("center", "bandwidth")
    describes, weight_setting = "role", "roles_weight"

    def describe(self) -> Rows:
        store, mapper = self.store, self.adjacency.mapper
        count, cost = store.num_nodes, store.relations.row_cost
        degrees = mapper.collect(LazyRows(partial(_degrees, store), count, cost))
        parts: list[Rows] = [degrees, self.adjacency.neighbor_mean(degrees, is_weighted=False)]

        def joined(own: torch.Tensor, around: torch.Tensor, *totals: torch.Tensor) -> torch.Tensor:
            return torch.hstack([own[:, 1:], around[:, 1:], (own[:, :1] * around[:, :1]).log1p(), *totals])

        return mapped(joined, *parts, *self._totals())

    def normalizer(self, z: Rows) -> RowFunction:
        kernel = nystroem_map(
            self, z, ROLE_LANDMARKS, ROLE_CHANNELS, ROLE_BANDWIDTH * self.settings.bandwidth
        )
        center = self.centering(mapped(kernel, z))
        return lambda rows: center(kernel(rows))

    def _totals(self) -> list[LazyRows]:
        """For each direction, `[nodes, 2]`: the logarithms of a node's count of edges and of their weight."""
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
        """The directions that the graph had when the view was fitted."""
        relations = self.store.relations
        own = (
            []
            if relations.is_plain
            else [direction.name for direction in relations.directions if direction.start == self.node_type]
        )
        text = self.fitted("directions", lambda: np.frombuffer("/".join(own).encode(), np.uint8), np.uint8)
        return [DirectedRelation.named(name) for name in text.tobytes().decode().split("/") if name]


class Balance(Roles):
    """How a node's edges divide among the directions, and how heavy they are, whatever their number."""

    name, weight = "balance", 0.5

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


class Ties(View):
    """Who a node's neighbours are: a truncated SVD of the adjacency matrix, of all edges or of one direction.

    Along a longer path it is the mean, over the first step, of the ties along the rest. The matrix's columns
    are the most linked nodes, which a saved prompt finds again by their ids.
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
            weight=1.0 if rest else LOW_WEIGHT,
            suits_heterophily=first.start == first.end,
        )

    @property
    def direction(self) -> DirectedRelation | None:
        return path_named(self.argument)[0] if self.argument else None

    def describe(self) -> Rows:
        store, direction = self.store, self.direction
        if direction and self.sources:
            return mean_along(store, direction, self.source_rows(*self.sources))
        nodes, places = find_fitted_nodes(self, lambda: self._columns)
        basis = self.fitted("axes", self._basis)

        def table(_: object) -> np.ndarray:
            place_of = np.full(store.num_nodes, -1, np.int32)
            place_of[nodes] = places
            return place_of

        def compute(chosen: np.ndarray) -> np.ndarray:
            return sparse_product(
                _with_columns_at(sqrt_weighted_rows(store, direction, chosen), place_of(), len(basis)), basis
            )

        place_of = PerDevice(table)
        return rows_from_edges(store, compute)

    def normalizer(self, z: Rows) -> RowFunction:
        return self.centering_nonzero(z)

    @property
    def _num_components(self) -> int:
        """One direction has sparser rows than all edges together, and needs more components."""
        is_wide = self.suits_heterophily and not is_large(self.store.num_nodes)
        return max(self.settings.components, WIDE_COMPONENTS * is_wide)

    @cached_property
    def _sampled(self) -> sp.csr_array:
        store = self.store
        nodes = sample_of(store, self.node_type, FITTED_ROWS)
        entries = int((store.indptr[nodes + 1] - store.indptr[nodes]).sum())
        nodes = nodes[sample_ids(len(nodes), max(1, len(nodes) * 2 * FITTED_ENTRIES // max(entries, 1)))]
        return sqrt_weighted_rows(store, self.direction, nodes)

    @cached_property
    def _columns(self) -> np.ndarray:
        """The nodes that most sampled rows link to. One with a single link makes no two rows alike."""
        counts = np.bincount(self._sampled.indices, minlength=self.store.num_nodes)
        shared = np.flatnonzero(counts > 1)
        most = np.argsort(-counts[shared], kind="stable")[: BASIS_VALUES // self._num_components]
        return np.sort(shared[most])

    def _basis(self) -> np.ndarray:
        """`[columns, components]`. A column counts for less the more rows have it, and each row the same."""
        if not len(self._columns):
            return np.zeros((1, 1))
        x = self._sampled[:, self._columns]
        column_weights = (1 / np.sqrt(np.bincount(x.indices) + 1)).astype(np.float32)
        x = sp.csr_array(x * column_weights)
        x = sp.csr_array(x / np.sqrt(np.maximum((x * x).sum(axis=1), 1e-30))[:, None], dtype=np.float32)
        rows = sparse_operator(x[np.diff(x.indptr) > 0])
        return column_weights[:, None] * leading_axes(rows, self._num_components, POWER_ITERATIONS)


def _with_columns_at(rows: sp.csr_array, place_of: np.ndarray, count: int) -> sp.csr_array:
    """`rows` with column `j` moved to `place_of[j]` of `count`, or dropped where that is negative."""
    places = place_of[rows.indices]
    return sp.csr_array(
        (rows.data * (places >= 0), np.maximum(places, 0), rows.indptr), (rows.shape[0], count)
    )


class Communities(Diffusion):
    """The part of the graph that a node lies in: `ties` after personalised PageRank."""

    name, is_structure, sources, weight_setting = "communities", True, (Ties,), "communities_weight"

    def normalizer(self, z: Rows) -> RowFunction:
        return self.centering_nonzero(z)


def find_fitted_nodes(view: View, choose: Callable[[], np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    """Find the nodes that `choose` gave when the view was fitted, by type and id, in the view's graph.

    Returns the rows of those that are found, and their positions in the list that was chosen. An unrelated
    graph may use the same ids, so none is found unless the graph also has enough of a saved sample of edges,
    the edge fingerprint.
    """
    store = view.store
    keys = view.fitted("column_keys", lambda: keys_in(store)[choose()], np.int64)
    edge_fingerprint = view.fitted("edge_fingerprint", lambda: keys_in(store)[_sample_edges(store)], np.int64)
    graph = view.fitted("graph", lambda: _graph_key(store), np.int64)
    is_same = graph == _graph_key(store.whole) or _matches_fingerprint(
        store.whole, edge_fingerprint.tobytes()
    )
    places = find_keys(keys_in(store), keys if is_same else keys[:0])
    return np.flatnonzero(places >= 0), places[places >= 0]


@lru_cache(maxsize=2)  # a cut-out and its whole graph
def keys_in(store: GraphStore) -> np.ndarray:
    return keys_of(ids_of(store))


def _graph_key(store: GraphStore) -> np.ndarray:
    return np.array([int(store.ids_key[:15], 16)])


def _sample_edges(store: GraphStore) -> np.ndarray:
    entries = sample_ids(len(store.indices), FINGERPRINT_EDGES)
    return np.stack([store.indptr.searchsorted(entries, "right") - 1, store.indices[entries]])


@lru_cache(maxsize=1)  # so that it warns once
def _matches_fingerprint(store: GraphStore, edge_fingerprint: bytes) -> bool:
    """Whether `store` has enough of the saved edges among those whose two ends it has. Warns if not."""
    wanted, ends = np.unique(np.frombuffer(edge_fingerprint, np.int64), return_inverse=True)
    places, rows = find_keys(keys_in(store), wanted), np.full(len(wanted), -1)
    rows[places[places >= 0]] = np.flatnonzero(places >= 0)
    pairs = rows[ends].reshape(2, -1)
    found = has_edges(store, *pairs[:, (pairs >= 0).all(0)]).sum()
    if found < MIN_FOUND * pairs.shape[1]:
        say(
            f"Warning: {store.name} has few of the edges of the graph that the prompt was fitted on, so the "
            "views 'ties' and 'communities', which depend on those edges, are left blank."
        )
    return bool(found >= MIN_FOUND * pairs.shape[1])
