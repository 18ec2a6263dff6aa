"""One induced ego subgraph per centre (eq. 3-4), or whole graphs. Training and `EgoLoader` share it."""

from typing import NamedTuple

import numpy as np

from pgcl_dist.config import SamplerConfig
from pgcl_dist.sampling.backends import Graph, node_sampler
from pgcl_dist.sampling.induce import induce


class Sample(NamedTuple):
    ptr: np.ndarray
    """Subgraph `i` owns slots `ptr[i]:ptr[i + 1]`, its centre first."""
    nodes: np.ndarray
    """Each slot's node."""
    batch: np.ndarray
    """Each slot's subgraph."""
    pairs: np.ndarray
    """`[edges, 2]` slots: each edge once."""


class EgoSampler:
    """No back end induces a subgraph per centre, so they supply node sets and the edges are found here."""

    def __init__(self, graph: Graph, config: SamplerConfig) -> None:
        self.graph, self.sample_nodes = graph, node_sampler(graph, config)

    def __call__(self, centres: np.ndarray, key: int) -> Sample:
        ptr, nodes = self.sample_nodes(centres, key) if len(centres) else (np.zeros(1, np.int64), centres)
        batch = np.repeat(np.arange(len(centres)), np.diff(ptr))
        return Sample(ptr, nodes, batch, induce(self.graph.indptr, self.graph.indices, ptr, nodes))
