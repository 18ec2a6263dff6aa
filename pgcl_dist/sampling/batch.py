"""What decides a batch, and what the encoder needs of one, whichever way it is laid out.

A batch holds one subgraph for each *centre*. A *slot* is one node of one subgraph, so a node that lies in
several subgraphs has several slots. `SparseBatch` and `TileBatch` are the two layouts.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import NamedTuple, Protocol

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from pgcl_dist.config.settings import Readout
from pgcl_dist.graph.store import GraphStore
from pgcl_dist.ops.jit import kernel
from pgcl_dist.ops.randomness import StepKeys, below, mix

ACTIVATIONS: dict[str, Callable[[Tensor], Tensor]] = {
    "linear": lambda h: h,
    "relu": F.relu,
    "tanh": torch.tanh,
    "elu": F.elu,
}
MAX_STEPS = 4  # of a walk to a partner


class Request(NamedTuple):
    """All that decides a batch: its centres, `[subgraphs]`, and the keys of its random draws."""

    centres: np.ndarray
    keys: StepKeys


class Augmentation(NamedTuple):
    """The chances that a feature column is masked (eq. 9) and that an edge is dropped (eq. 13)."""

    feature_mask: float
    edge_drop: float


def upload(tensor: Tensor, device: torch.device) -> Tensor:
    """Copies `tensor` to `device`: to a GPU from pinned memory, so that the host need not wait."""
    return (tensor.pin_memory() if device.type == "cuda" else tensor).to(device, non_blocking=True)


class Pooling(NamedTuple):
    """How a subgraph's rows become one (eq. 5)."""

    readout: Readout
    smoothing: int = 0
    """Rounds of `propagate` before the readout."""


class Topology(ABC):
    """The message passing that a layer can ask for, on a batch's subgraphs under one adjacency.

    `h` has the channels last. Whether a row is a slot, a distinct node or a seed is up to the topology.
    """

    @abstractmethod
    def expand(self, z: Tensor) -> Tensor:
        """From the rows that `Batch.project` returns to this topology's own."""

    @abstractmethod
    def propagate(self, h: Tensor) -> Tensor:
        """`D^-1/2 (A + I) D^-1/2 h`."""

    @abstractmethod
    def aggregate(self, h: Tensor, mean: bool) -> Tensor:
        """The sum or the mean over each row's neighbours."""

    @abstractmethod
    def pool(self, h: Tensor, pooling: Pooling) -> Tensor:
        """`[subgraphs, channels]` (eq. 5)."""

    def convolve(
        self, z: Tensor, bias: Tensor, activation: str, pooling: Pooling, is_first: bool, is_last: bool
    ) -> tuple[Tensor, Tensor]:
        """A GCN layer after its weights, and its readout. The last layer's rows may come back empty."""
        h = ACTIVATIONS[activation](self.propagate(self.expand(z) if is_first else z) + bias.to(z.dtype))
        return h, self.pool(h, pooling)


class Unconnected(Topology):
    """The semantic view, whose adjacency is the identity (eq. 10): a node's only neighbour is itself.

    As it stands each row is a seed, and so its own readout. Layouts with other rows override `pool`.
    """

    def expand(self, z: Tensor) -> Tensor:
        return z

    def propagate(self, h: Tensor) -> Tensor:
        return h

    def aggregate(self, h: Tensor, mean: bool) -> Tensor:
        return h

    def pool(self, h: Tensor, pooling: Pooling) -> Tensor:
        return h


class Batch(Protocol):
    """What `Encoder.forward` reads of a batch."""

    @property
    def connected(self) -> Topology:
        """The subgraphs with all their edges."""

    @property
    def dropped(self) -> Topology | None:
        """The subgraphs after the edge drop of eq. 13; None when embedding."""

    def isolated(self, seeds_only: bool) -> Topology:
        """The subgraphs without edges; with `seeds_only`, just their centres."""

    def project(self, weight: Tensor, seeds_only: bool) -> tuple[Tensor, Tensor | None]:
        """`X W`, and the same under the feature mask of eq. 9, which is None when embedding.

        `weight` is `[features, channels]`. With `seeds_only`, the masked product may leave out all rows but
        the seeds'.
        """


def add_walk_partners(store: GraphStore, centres: np.ndarray, key: int) -> tuple[np.ndarray, np.ndarray]:
    """Replaces up to half of `centres` with the ends of short random walks from the other half.

    Returns as many distinct centres, and the position of each one's partner among them. A centre without a
    partner is its own.
    """
    starts, spare = np.split(centres, [len(centres) // 2])
    ends = starts.copy()
    _walk(store.indptr, store.indices, ends, key)
    reached = np.setdiff1d(ends, starts)
    others = np.concatenate([reached, spare[~np.isin(spare, reached)]])[: len(spare)]
    # Walks end at hubs more often, so the two kinds alternate and every worker gets as much work.
    paired = np.empty_like(centres)
    paired[1::2], paired[::2] = starts, others
    order = paired.argsort()
    at_start, at_end = (order[paired.searchsorted(nodes, sorter=order)] for nodes in (starts, ends))
    partners = np.arange(len(paired))
    distinct, first = np.unique(at_end, return_index=True)
    partners[distinct], partners[at_start] = at_start[first], at_end
    return paired, partners


@kernel
def _walk(indptr: np.ndarray, indices: np.ndarray, ends: np.ndarray, key: int) -> None:
    """Moves each of `ends` from the start of its walk to the end."""
    for position in range(len(ends)):
        own_key = mix(key, ends[position])
        for step in range(1 + below(own_key, MAX_STEPS)):
            first, degree = indptr[ends[position]], indptr[ends[position] + 1] - indptr[ends[position]]
            if degree:
                ends[position] = indices[first + below(mix(own_key, step + 1), degree)]
