"""A batch as equal tiles with dense adjacency blocks, for GPUs. Not yet run on one; tested on the CPU.

Every shape is static and propagation is a batched matrix product, so a step compiles, can be captured,
and never waits for the host. Empty slots take no part in any edge or readout.
"""

from dataclasses import dataclass
from functools import partial

import torch
from torch import Tensor

from pgcl_dist.sampling.batch import Pooling, Topology, Unconnected


@dataclass(frozen=True)
class TileBatch:
    nodes: Tensor
    """`[subgraphs, slots]`, the centre first, and -1 where a slot is empty."""
    features: Tensor
    """The whole graph's scaled features."""
    adjacency: Tensor
    """`[subgraphs, slots, slots]` booleans, without self-loops."""
    dropped_adjacency: Tensor | None = None
    kept_columns: Tensor | None = None

    @property
    def connected(self) -> Topology:
        return _Blocks(self.nodes >= 0, self.adjacency)

    @property
    def dropped(self) -> Topology | None:
        return None if self.dropped_adjacency is None else _Blocks(self.nodes >= 0, self.dropped_adjacency)

    def isolated(self, seeds_only: bool) -> Topology:
        return _Slots(self.nodes[:, :1] >= 0 if seeds_only else self.nodes >= 0)

    def project(self, weight: Tensor, seeds_only: bool) -> tuple[Tensor, Tensor | None]:
        nodes = self.nodes.clamp(min=0)
        rows = partial(torch.nn.functional.embedding, nodes)
        # A graph with fewer nodes than the batch has slots is cheaper to multiply whole.
        is_small = len(self.features) < nodes.numel()
        x = self.features if is_small else rows(self.features)
        clean = rows(x @ weight) if is_small else x @ weight
        if self.kept_columns is None:
            return clean, None
        masked_weight = weight * self.kept_columns[:, None]
        if seeds_only:
            return clean, self.features[nodes[:, :1]] @ masked_weight
        return clean, rows(x @ masked_weight) if is_small else x @ masked_weight


def _pool_weights(filled: Tensor, readout: str) -> Tensor:
    """`[subgraphs, slots, 1]`, for any readout but `max`."""
    if readout == "seed":
        filled = filled & (torch.arange(filled.shape[1], device=filled.device) == 0)
    weights = filled.float()[..., None]
    return weights / weights.sum(1, keepdim=True) if readout == "mean" else weights


def _maximum(h: Tensor, filled: Tensor) -> Tensor:
    return h.masked_fill(~filled[..., None], -torch.inf).amax(1).float()


@dataclass(frozen=True)
class _Slots(Unconnected):
    filled: Tensor

    def expand(self, z: Tensor) -> Tensor:
        return z[:, : self.filled.shape[1]]

    def pool(self, h: Tensor, pooling: Pooling) -> Tensor:
        if pooling.readout == "max":
            return _maximum(h, self.filled)
        return (h * _pool_weights(self.filled, pooling.readout)).sum(1)


class _Blocks(Topology):
    def __init__(self, filled: Tensor, adjacency: Tensor) -> None:
        self.filled, self.adjacency = filled, adjacency
        self.degree = adjacency.sum(2, keepdim=True, dtype=torch.float32)
        scale = (self.degree + 1).rsqrt()
        loops = torch.eye(filled.shape[1], dtype=torch.bool, device=filled.device)  # of one tile
        self.normalised = (adjacency | loops) * scale * scale.mT

    def expand(self, z: Tensor) -> Tensor:
        return z

    def propagate(self, h: Tensor) -> Tensor:
        return self.normalised.to(h.dtype) @ h

    def aggregate(self, h: Tensor, mean: bool) -> Tensor:
        total = self.adjacency.to(h.dtype) @ h
        return total / self.degree.clamp(min=1) if mean else total

    def pool(self, h: Tensor, pooling: Pooling) -> Tensor:
        is_max = pooling.readout == "max"
        smoothed = h if is_max else _pool_weights(self.filled, pooling.readout)
        for _ in range(pooling.smoothing):
            smoothed = self.propagate(smoothed)
        return _maximum(smoothed, self.filled) if is_max else (h * smoothed.float()).sum(1)
