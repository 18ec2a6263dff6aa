"""The back ends that turn centres into sets of nodes (eq. 3), and what they share.

A back end is a file here with a class `Sampler(graph, num_neighbors)` that is a `NodeSampler`. The file's
name is among the choices of `SamplerConfig.backend`.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from importlib import import_module
from threading import Lock
from typing import NamedTuple, get_args

import numpy as np
import torch

from pgcl_dist.config import SamplerConfig
from pgcl_dist.errors import PGCLError
from pgcl_dist.graph.store import GraphStore


class Adjacency(NamedTuple):
    """All that sampling reads of a store: sorted, symmetric CSR without loops."""

    indptr: np.ndarray
    indices: np.ndarray
    graph_ptr: np.ndarray | None = None


Graph = GraphStore | Adjacency
NodeSampler = Callable[[np.ndarray, int], tuple[np.ndarray, np.ndarray]]
"""(centres, key) -> (ptr, nodes): set `i` is `nodes[ptr[i]:ptr[i + 1]]`, centre first, no repeats."""

WITH_EXTENSIONS = (
    "conda create -n pgcl -c conda-forge python=3.11 'pytorch=2.7.1=cpu_mkl*' pyg-lib pytorch_sparse "
    "numba pip"
)
_GENERATOR_LOCK = Lock()


def rows_by_relation(graph: Graph) -> tuple[np.ndarray, np.ndarray, int]:
    """Returns `indptr` and `indices` with a row for each node and relation, and the number of relations.

    A node's fan-out is shared evenly among its rows, so that a relation with many edges does not crowd out
    the others.
    """
    if isinstance(graph, Adjacency) or len(graph.relations.listed) == 1:
        return graph.indptr, graph.indices, 1
    return *graph.stored_relations.positive_rows(), len(graph.relations.listed)


def load_backend(name: str) -> Callable[[Graph, list[int]], NodeSampler]:
    """The back end's `Sampler` class. If its extension does not load, the error says how to install it."""
    try:
        return import_module(f"{__name__}.{name.replace('-', '_')}").Sampler
    except (ImportError, OSError, RuntimeError) as error:  # the last two: built for another torch
        if name == "native":
            raise
        raise PGCLError(
            f"sampler.backend={name} is missing or does not load with torch {torch.__version__} ({error}). "
            f"It needs the torch that it was built for: `{WITH_EXTENSIONS}` makes an environment with both, "
            "into which pgcl_dist installs with pip. sampler.backend=native needs nothing."
        ) from error


def usable_backends() -> dict[str, bool]:
    """Whether each back end loads here, by name."""
    usable = dict.fromkeys(get_args(SamplerConfig.model_fields["backend"].annotation), True)
    for name in usable:
        try:
            load_backend(name)
        except PGCLError:
            usable[name] = False
    return usable


def node_sampler(graph: Graph, config: SamplerConfig) -> NodeSampler:
    """The configured back end on `graph`. For a set of graphs, a sampler that takes each graph whole."""
    backend = load_backend(config.backend)
    if graph.graph_ptr is not None:
        return partial(_whole_graphs, graph.graph_ptr)
    return backend(graph, config.num_neighbors)


def _whole_graphs(graph_ptr: np.ndarray, graphs: np.ndarray, _key: int) -> tuple[np.ndarray, np.ndarray]:
    sizes = graph_ptr[graphs + 1] - graph_ptr[graphs]
    ptr = np.concatenate([[0], sizes.cumsum()])
    return ptr, np.repeat(graph_ptr[graphs] - ptr[:-1], sizes) + np.arange(ptr[-1])


class ExtensionSampler:
    """The base of the pyg-lib and torch-sparse back ends, which need the graph in memory."""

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
