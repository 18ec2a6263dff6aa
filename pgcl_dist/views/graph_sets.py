"""The views of a set of graphs, which have one row for each graph."""

from collections.abc import Callable
from functools import partial
from typing import ClassVar

import numpy as np
import torch

from pgcl_dist.graph.store import GraphStore
from pgcl_dist.ops.randomness import mix
from pgcl_dist.ops.rows import Index, LazyRows, Rows, mapped, sample_rows
from pgcl_dist.storage.arrays import row_chunks
from pgcl_dist.views.base import RowFunction, View, nystroem_map
from pgcl_dist.views.features import Features, fit_sample

LANDMARKS = 256
DEGREE_BOUNDS = np.array([1, 2, 3, 4, 5, 6, 8, 11, 16, 23, 32, 64, 128, np.inf])
NODE_BANDWIDTH = 0.25  # of the kernel between nodes; a wide one would see little more than the mean
SUBTREE_DEPTH, SUBTREE_BUCKETS = 2, 512


class GraphView(View):
    """A view of whole graphs, which is compared through a Gaussian kernel.

    A cosine would ignore a row's length, which is where a sum readout keeps the size of a graph.
    """

    prefix = "graph_"
    settings_read: ClassVar[tuple[str, ...]] = ("components", "center", "bandwidth")
    standardizes = True

    def normalizer(self, z: Rows) -> RowFunction:
        kernel = nystroem_map(
            self, z, LANDMARKS, self.settings.components, self.settings.bandwidth, self.standardizes
        )
        center = self.centering(mapped(kernel, z))
        return lambda rows: center(kernel(rows))

    @property
    def graph_ptr(self) -> np.ndarray:
        assert self.store.graph_ptr is not None
        return self.store.graph_ptr

    def by_ranges(self, compute: Callable[[slice], np.ndarray], cost: int) -> np.ndarray:
        """`[graphs, d]`: `compute` is called on one slice of consecutive graphs after another."""

        def of_range(graphs: Index) -> np.ndarray:
            assert isinstance(graphs, slice)
            return compute(slice(*graphs.indices(count)))

        count = self.store.num_instances
        return self.adjacency.mapper.collect(LazyRows(of_range, count, cost))

    def graph_means(self, z: Rows) -> np.ndarray:
        """The mean of `z` over each graph's nodes."""
        graph_ptr, width = self.graph_ptr, z.shape[1]

        def means(graphs: slice) -> np.ndarray:
            bounds = graph_ptr[graphs.start : graphs.stop + 1]
            sums = np.zeros((len(bounds) - 1, width))
            for part in row_chunks(bounds[-1] - bounds[0], max(256, width)):  # one graph may be huge
                nodes = np.arange(part.start, part.stop) + bounds[0]
                owners, starts = np.unique(bounds.searchsorted(nodes, "right") - 1, return_index=True)
                sums[owners] += np.add.reduceat(z[nodes], starts, dtype=np.float64)
            return sums / np.diff(bounds)[:, None]

        return self.by_ranges(means, max(256, width))

    def node_features(self) -> LazyRows:
        """Standardised, and cut to their principal components if they are wide."""
        features, count = Features(self), self.settings.components
        if features.width <= count:
            return features.times(np.eye(features.width, dtype=np.float32))
        return features.times(self.fitted("axes", lambda: features.axes(count)))


class Degrees(GraphView):
    """The cumulative histogram of a graph's degrees, in which near degrees count as alike."""

    name, standardizes = "degrees", False

    def describe(self) -> Rows:
        degrees = self.adjacency.degrees
        return self.graph_means(
            LazyRows(lambda nodes: degrees(nodes)[:, None] < DEGREE_BOUNDS, self.store.num_nodes)
        )


class Distribution(GraphView):
    """The kernel mean embedding of a graph's nodes: which kinds of node it has, and in what shares."""

    name = "distribution"

    def describe(self) -> Rows:
        z = self.node_features()
        kernel = nystroem_map(
            self,
            z,
            LANDMARKS,
            self.settings.components,
            NODE_BANDWIDTH * self.settings.bandwidth,
            standardize=False,
        )
        return self.graph_means(mapped(kernel, z))

    def normalizer(self, z: Rows) -> RowFunction:
        return self.centering(z)


class Subtrees(GraphView):
    """TF-IDF of a graph's Weisfeiler-Lehman subtrees. A node's colour is its 0/1 features."""

    name, settings_read = "subtrees", ("components", "center")

    def describe(self) -> Rows:
        store = self.store

        def binary_columns() -> np.ndarray:
            x = store.x[fit_sample(store)]
            return (x * x != x).sum(0) == 0

        codes = mix(1, np.arange(store.num_features)) * self.fitted("types", binary_columns).astype(np.int64)
        per_graph = (store.num_nodes * store.num_features + 2 * store.num_edges) // store.num_instances
        counts = self.by_ranges(
            partial(_log_counts, store, self.graph_ptr, codes), SUBTREE_BUCKETS + per_graph
        )
        idf = self.fitted("idf", lambda: 1 - np.log((sample_rows(counts) > 0).mean(0).clip(min=1e-3)))
        return mapped(lambda rows: rows * torch.as_tensor(idf), counts)

    def normalizer(self, z: Rows) -> RowFunction:
        return self.pca(z)


def _log_counts(store: GraphStore, graph_ptr: np.ndarray, codes: np.ndarray, graphs: slice) -> np.ndarray:
    """`[graphs, SUBTREE_BUCKETS]` log counts. Subtrees are hashed, so buckets suit any set of graphs."""
    bounds = graph_ptr[graphs.start : graphs.stop + 1]
    entries = store.indptr[bounds[0] : bounds[-1] + 1]
    neighbors = store.indices[entries[0] : entries[-1]] - bounds[0]
    colors = (store.x[bounds[0] : bounds[-1]] != 0).astype(np.int64) @ codes
    counts = np.zeros((len(bounds) - 1, SUBTREE_BUCKETS), np.float32)
    owners = np.repeat(np.arange(len(counts)), np.diff(bounds))
    for depth in range(SUBTREE_DEPTH + 1):
        colors = mix(colors, np.array([depth + 1]))
        np.add.at(counts, (owners, colors % SUBTREE_BUCKETS), 1)
        running = np.concatenate([[0], colors[neighbors].cumsum()])
        colors = mix(colors, np.diff(running[entries - entries[0]]))
    return np.log1p(counts)


class Size(GraphView):
    """A graph's number of nodes and its mean degree, on a log scale."""

    name = "size"

    def describe(self) -> Rows:
        nodes, entries = np.diff(self.graph_ptr), np.diff(self.store.indptr[self.graph_ptr])
        return np.log1p(np.stack([nodes, entries / nodes], 1)).astype(np.float32)
