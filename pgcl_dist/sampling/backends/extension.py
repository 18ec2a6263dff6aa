"""What the two compiled extensions share: the graph in memory, and torch's global generator."""

from collections.abc import Iterator
from contextlib import contextmanager
from threading import Lock

import numpy as np
import torch

from pgcl_dist.sampling.backends import Graph

_GENERATOR_LOCK = Lock()


class ExtensionSampler:
    def __init__(self, graph: Graph, num_neighbors: list[int]) -> None:
        self.rowptr, self.col = torch.tensor(graph.indptr), torch.tensor(graph.indices, dtype=torch.long)
        self.num_neighbors = num_neighbors

    @staticmethod
    def grouped(subgraph: np.ndarray, nodes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """`ptr` and nodes. The seeds come first, so a stable sort leaves each at the head of its set."""
        return np.concatenate([[0], np.bincount(subgraph).cumsum()]), nodes[subgraph.argsort(kind="stable")]


@contextmanager
def seeded(key: int) -> Iterator[None]:
    """The extensions take no generator. Seeding the global one for each batch keeps a resume exact."""
    with _GENERATOR_LOCK, torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(key)
        yield
