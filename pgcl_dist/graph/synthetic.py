"""Seeded power-law graphs with communities and labels, written to a store in chunks."""

import os
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from pgcl_dist.console import track
from pgcl_dist.errors import PGCLError
from pgcl_dist.graph.labels import save_labels
from pgcl_dist.graph.store import GraphStore
from pgcl_dist.graph.writer import write_store
from pgcl_dist.storage.arrays import row_chunks


def generate_graph(
    out: str | os.PathLike[str],
    num_nodes: int,
    num_edges: int,
    num_features: int = 128,
    num_classes: int = 16,
    homophily: float = 0.8,
    exponent: float = 2.5,
    signal: float = 0.2,
    seed: int = 0,
) -> GraphStore:
    """A Chung-Lu graph whose degrees follow `degree ** -exponent`, with one community a class.

    Args:
        out: A new folder for the store.
        num_nodes: Each has a label.
        num_edges: How many are drawn; the few that repeat or are loops are merged away.
        num_features: They are standard normal noise about the class's mean.
        num_classes: They are equally large.
        homophily: The chance that an edge stays inside its community. Otherwise it goes anywhere.
        exponent: Above 2; the lower, the larger the hubs.
        signal: The standard deviation of the entries of the class means.
        seed: The same arguments give the same graph.

    Example:
        >>> store = pgcl_dist.generate_graph("large", num_nodes=1_000_000, num_edges=10_000_000)
        >>> pgcl_dist.pretrain(store, out="run")
    """
    if not (2 <= num_classes <= num_nodes and num_edges >= 0 and num_features >= 1):
        raise PGCLError("A generated graph needs a feature, two classes, and a node for each class.")
    if not (exponent > 2 and 0 <= homophily <= 1):
        raise PGCLError("The exponent must be above 2, and the homophily between 0 and 1.")
    path = Path(out).expanduser()
    if path.exists():
        raise PGCLError(f"{path} already exists.")
    generator = np.random.default_rng(seed)
    # A node's rank sets its degree and class. Ids are shuffled, or hubs would sit together in cache.
    node_of_rank = np.arange(num_nodes, dtype=np.int32)
    generator.shuffle(node_of_rank)
    y = np.empty(num_nodes, np.int32)
    y[node_of_rank] = np.arange(num_nodes, dtype=np.int32) % num_classes

    def ranks(classes: np.ndarray) -> np.ndarray:
        sizes = (num_nodes - classes + num_classes - 1) // num_classes
        places = sizes * generator.random(len(classes)) ** ((exponent - 1) / (exponent - 2))
        return places.astype(np.int64) * num_classes + classes

    def edges() -> Iterator[np.ndarray]:
        chunks = list(row_chunks(num_edges, 4))
        for chunk in track(chunks, "Generating edges", len(chunks)):
            one, anywhere = generator.integers(num_classes, size=(2, chunk.stop - chunk.start))
            other = np.where(generator.random(len(one)) < homophily, one, anywhere)
            yield node_of_rank[np.stack([ranks(one), ranks(other)])]

    def features() -> Iterator[np.ndarray]:
        means = signal * generator.standard_normal((num_classes, num_features), dtype=np.float32)
        chunks = list(row_chunks(num_nodes, num_features))
        for rows in track(chunks, "Generating features", len(chunks)):
            yield means[y[rows]] + generator.standard_normal((len(y[rows]), num_features), dtype=np.float32)

    with write_store(path, path.name, num_nodes) as writer:
        writer.write_edges(edges())
        writer.write_features(features())
        save_labels(writer.folder, y, [str(label) for label in range(num_classes)])
    return GraphStore(path)
