"""Views of whole graphs that need no encoder."""

import numpy as np

from pgcl_dist.ops.randomness import mix
from pgcl_dist.prompting.input_features import InputFeatures
from pgcl_dist.prompting.transforms import (
    center,
    gaussian_features,
    graph_means,
    kernel_map,
    reduce,
)
from pgcl_dist.prompting.workspace import Workspace, sample_rows

DEGREE_BOUNDS = np.array([1, 2, 3, 4, 5, 6, 8, 11, 16, 23, 32, 64, 128])
NODE_BANDWIDTH = 0.25  # a wide kernel would see little more than the mean
SUBTREE_DEPTH, SUBTREE_BUCKETS = 2, 512


def moments(work: Workspace) -> np.ndarray:
    """The mean and the spread of each feature over a graph's nodes."""
    z = _node_features(work)
    means = graph_means(work, lambda nodes: z[nodes])
    squares = graph_means(work, lambda nodes: np.square(z[nodes]))
    both = work.map(lambda m, s: np.hstack([m, np.sqrt(np.maximum(s - m * m - 1e-5 * s, 0))]), means, squares)
    return kernel_map(work, both)


def distribution(work: Workspace) -> np.ndarray:
    """The kernel mean of a graph's nodes: which kinds of node it has, and in what shares."""
    z = _node_features(work)
    features = gaussian_features(work, z, NODE_BANDWIDTH * work.settings.bandwidth, standardize=False)
    return center(work, graph_means(work, lambda nodes: features(z[nodes])))


def size(work: Workspace) -> np.ndarray:
    assert work.store.graph_ptr is not None
    sizes = np.diff(work.store.graph_ptr)[:, None]
    mean_degrees = graph_means(work, lambda nodes: work.degrees[nodes])
    return kernel_map(work, work.map(lambda *columns: np.log1p(np.hstack(columns)), sizes, mean_degrees))


def degrees(work: Workspace) -> np.ndarray:
    """The cumulative histogram of a graph's degrees, in which near degrees count as alike."""
    steps = np.arange(len(DEGREE_BOUNDS) + 1)
    shares = graph_means(
        work, lambda nodes: np.searchsorted(DEGREE_BOUNDS, work.degrees[nodes], "right") <= steps
    )
    return kernel_map(work, shares, standardize=False)


def subtrees(work: Workspace) -> np.ndarray:
    """TF-IDF of a graph's Weisfeiler-Lehman subtrees. A node's type is its 0/1 features, such as its atom."""
    store = work.store

    def binary_columns() -> np.ndarray:
        x = store.x[InputFeatures(work).sample_ids]
        return (x * x != x).sum(0) == 0

    is_type = work.fitted("types", binary_columns).astype(np.int64)
    codes = mix(1, np.arange(store.num_features)) * is_type
    per_graph = (store.num_nodes * store.num_features + 2 * store.num_edges) // store.num_instances
    counts = work.collect(
        lambda graphs: np.log1p(_count_subtrees(work, graphs, codes)),
        store.num_instances,
        SUBTREE_BUCKETS + per_graph,
    )
    rarity = work.fitted("rarity", lambda: 1 - np.log((sample_rows(counts) > 0).mean(0).clip(min=1e-3)))
    return reduce(work, work.map(lambda rows: rows * rarity, counts))


def _count_subtrees(work: Workspace, graphs: slice, codes: np.ndarray) -> np.ndarray:
    """A subtree is named by a hash of its content, so it has the same bucket in any set of graphs."""
    store = work.store
    assert store.graph_ptr is not None
    bounds = store.graph_ptr[graphs.start : graphs.stop + 1]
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
    return counts


def _node_features(work: Workspace) -> np.ndarray:
    features, width = InputFeatures(work), work.store.num_features
    if width <= work.settings.components:
        return features.times(np.eye(width, dtype=np.float32))
    return features.times(work.fitted("axes", lambda: features.axes(work.settings.components)))
