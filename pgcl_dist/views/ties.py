"""Who a node's neighbours are: its row of the adjacency matrix, by truncated SVD."""

from functools import cached_property
from typing import Self

import numpy as np
import scipy.sparse as sp

from pgcl_dist.graph.relations import Way
from pgcl_dist.ops.mapper import is_large
from pgcl_dist.ops.pca import leading_axes
from pgcl_dist.ops.propagation import sparse_product
from pgcl_dist.ops.rows import PerDevice, Rows, sample_ids
from pgcl_dist.views.anchors import anchored
from pgcl_dist.views.base import LESSER_WEIGHT, RowFunction, View, sample_of
from pgcl_dist.views.paths import damped_rows, from_edges, mean_along, name_of, path_named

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
    def way(self) -> Way | None:
        return path_named(self.argument)[0] if self.argument else None

    def describe(self) -> Rows:
        store, way = self.store, self.way
        if way and self.sources:
            return mean_along(store, way, self.other(*self.sources))
        nodes, places = anchored(self, lambda: self._columns)
        basis = self.fitted("axes", self._basis)

        def table(_: object) -> np.ndarray:
            place_of = np.full(store.num_nodes, -1, np.int32)
            place_of[nodes] = places
            return place_of

        def compute(chosen: np.ndarray) -> np.ndarray:
            return sparse_product(_in_places(damped_rows(store, way, chosen), place_of(), len(basis)), basis)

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
        return damped_rows(store, self.way, nodes)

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
