"""What a node is like wherever it lies: how many edges of each kind it and its neighbours have."""

from functools import partial

import numpy as np
import torch

from pgcl_dist.graph.relations import Way
from pgcl_dist.graph.store import GraphStore
from pgcl_dist.ops.rows import Index, LazyRows, Rows, as_ids, mapped
from pgcl_dist.views.base import RowFunction, View, sample_of
from pgcl_dist.views.kernel import kernel_map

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
            way: self.fitted(f"{way.name}.unit", partial(_mean_weight, store, way, self.node_type))
            for way in self._ways()
        }
        return [
            LazyRows(partial(_totals, store, *each), store.num_nodes, store.relations.row_cost)
            for each in units.items()
        ]

    def _ways(self) -> list[Way]:
        """Those that the graph had when the view was fitted."""
        relations = self.store.relations
        own = (
            [] if relations.is_plain else [way.name for way in relations.ways if way.start == self.node_type]
        )
        text = self.fitted("ways", lambda: np.frombuffer("/".join(own).encode(), np.uint8), np.uint8)
        return [Way.named(name) for name in text.tobytes().decode().split("/") if name]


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
    counts = sum(relations.totals(Way(each.title, "both"), nodes)[:, 0] for each in relations.listed)
    return np.stack([counts, np.log1p(counts)], 1)


def _mean_weight(store: GraphStore, way: Way, node_type: str) -> np.ndarray:
    count, total = store.relations.totals(way, sample_of(store, node_type)).sum(0)
    return np.array(total / count if count else 1)


def _totals(store: GraphStore, way: Way, unit: np.ndarray, index: Index) -> np.ndarray:
    """The weights are in units of their mean, so that cents and dollars give the same."""
    return np.log1p(store.relations.totals(way, as_ids(index, store.num_nodes)) / [1, unit[0]])
