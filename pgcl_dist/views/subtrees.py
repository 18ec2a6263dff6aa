"""TF-IDF of a graph's Weisfeiler-Lehman subtrees. A node's type is its 0/1 features, such as its atom."""

from functools import partial

import numpy as np
import torch

from pgcl_dist.graph.store import GraphStore
from pgcl_dist.ops.randomness import mix
from pgcl_dist.ops.rows import Rows, mapped, sample_rows
from pgcl_dist.views.base import RowFunction
from pgcl_dist.views.features import fitted_nodes
from pgcl_dist.views.graph_sets import GraphView

DEPTH, BUCKETS = 2, 512


class Subtrees(GraphView):
    name, settings_read = "subtrees", ("components", "center")

    def describe(self) -> Rows:
        store = self.store

        def binary_columns() -> np.ndarray:
            x = store.x[fitted_nodes(store)]
            return (x * x != x).sum(0) == 0

        codes = mix(1, np.arange(store.num_features)) * self.fitted("types", binary_columns).astype(np.int64)
        per_graph = (store.num_nodes * store.num_features + 2 * store.num_edges) // store.num_instances
        counts = self.by_ranges(partial(_log_counts, store, self.graph_ptr, codes), BUCKETS + per_graph)
        rarity = self.fitted("rarity", lambda: 1 - np.log((sample_rows(counts) > 0).mean(0).clip(min=1e-3)))
        return mapped(lambda rows: rows * torch.as_tensor(rarity), counts)

    def normalizer(self, z: Rows) -> RowFunction:
        return self.reduction(z)


def _log_counts(store: GraphStore, graph_ptr: np.ndarray, codes: np.ndarray, graphs: slice) -> np.ndarray:
    """A subtree is named by a hash of its content, so it has the same bucket in any set of graphs."""
    bounds = graph_ptr[graphs.start : graphs.stop + 1]
    entries = store.indptr[bounds[0] : bounds[-1] + 1]
    neighbors = store.indices[entries[0] : entries[-1]] - bounds[0]
    colors = (store.x[bounds[0] : bounds[-1]] != 0).astype(np.int64) @ codes
    counts = np.zeros((len(bounds) - 1, BUCKETS), np.float32)
    owners = np.repeat(np.arange(len(counts)), np.diff(bounds))
    for depth in range(DEPTH + 1):
        colors = mix(colors, np.array([depth + 1]))
        np.add.at(counts, (owners, colors % BUCKETS), 1)
        running = np.concatenate([[0], colors[neighbors].cumsum()])
        colors = mix(colors, np.diff(running[entries - entries[0]]))
    return np.log1p(counts)
