"""Sampling on a GPU: the same draws as the `native` back end, as tensor code with static shapes.

Each subgraph is padded to a *tile* of equal size, with a dense adjacency block, so propagation is a batched
matrix product. A step therefore compiles, can be captured, and never waits for the host. Empty slots take no
part in any edge or readout.

This code has not been run on a GPU. The tests run it on the CPU.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import accumulate
from operator import mul

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from pgcl_dist.config import SamplerConfig
from pgcl_dist.graph.store import GraphStore
from pgcl_dist.ops.randomness import below, edge_key, mix, survives, to_threshold
from pgcl_dist.ops.scaling import FeatureScaler
from pgcl_dist.sampling.backends import rows_by_relation
from pgcl_dist.sampling.batch import Augmentation, Pooling, Request, Topology, Unconnected, upload
from pgcl_dist.storage.arrays import row_chunks

MAX_TILE = 256  # a block costs the square of this
TILE_ALIGNMENT = 16  # what tensor cores want
MEMORY_SHARE = 0.5  # of the free memory, for the graph; the step needs the rest


@dataclass(frozen=True)
class TileBatch:
    """A `Batch` of equal tiles. Its rows `h` are `[subgraphs, slots, channels]`."""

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


def tile_size(num_neighbors: list[int]) -> int:
    """The slots of a tile: enough for the largest subgraph that the fan-outs allow."""
    return -(-sum(accumulate(num_neighbors, mul, initial=1)) // TILE_ALIGNMENT) * TILE_ALIGNMENT


def fits_device(store: GraphStore, config: SamplerConfig, dtype: torch.dtype, free_bytes: int) -> bool:
    """Whether the graph fits in `free_bytes` and its subgraphs in tiles. If not, the host samples."""
    if store.is_graph_set or config.backend != "native" or -1 in config.num_neighbors:
        return False
    needed = (
        store.indptr.nbytes + store.indices.nbytes + store.num_nodes * store.num_features * dtype.itemsize
    )
    if len(store.relations.listed) > 1:
        needed += store.stored_relations.indptr.nbytes + store.stored_relations.indices.nbytes
    return tile_size(config.num_neighbors) <= MAX_TILE and needed <= MEMORY_SHARE * free_bytes


def _with_spare_entry(indices: np.ndarray, device: torch.device) -> Tensor:
    """So that reading past an empty last row is harmless."""
    uploaded = torch.zeros(len(indices) + 1, dtype=torch.int32, device=device)
    for entries in row_chunks(len(indices)):
        uploaded[entries] = torch.tensor(indices[entries])
    return uploaded


class DeviceSampler(torch.nn.Module):
    """Holds the graph on `device`, and samples, induces and augments a `TileBatch` there.

    Its tensors are buffers, so that they keep their addresses in a captured step.
    """

    indptr: Tensor
    indices: Tensor
    relation_indptr: Tensor
    relation_indices: Tensor
    features: Tensor
    pairs: Tensor
    pair_of_cell: Tensor
    counters: Tensor

    def __init__(
        self,
        store: GraphStore,
        scaler: FeatureScaler,
        config: SamplerConfig,
        augmentation: Augmentation | None,
        device: torch.device,
        dtype: torch.dtype,
    ) -> None:
        super().__init__()
        self.fan_outs, self.tile = config.num_neighbors, tile_size(config.num_neighbors)
        self.device = device
        self.thresholds = None if augmentation is None else tuple(map(to_threshold, augmentation))
        self.search_rounds = int(np.diff(store.indptr).max()).bit_length()

        indices = _with_spare_entry(store.indices, device)
        features = torch.empty(store.num_nodes, store.num_features, dtype=dtype, device=device)
        for rows in row_chunks(*features.shape):
            features[rows] = torch.from_numpy(scaler.dense_rows(store.x, np.arange(rows.start, rows.stop)))
        # Each pair of slots is searched once. The diagonal points at an extra answer that is always no.
        pairs = torch.triu_indices(self.tile, self.tile, offset=1)
        pair_of_cell = torch.full((self.tile, self.tile), pairs.shape[1])
        pair_of_cell[pairs[0], pairs[1]] = pair_of_cell[pairs[1], pairs[0]] = torch.arange(pairs.shape[1])
        tensors = {"indptr": torch.tensor(store.indptr), "indices": indices, "features": features}
        indptr, listed, self.relations = rows_by_relation(store)
        if self.relations > 1:
            tensors |= {
                "relation_indptr": torch.tensor(indptr),
                "relation_indices": _with_spare_entry(listed, device),
            }
        # Stored, since torch.compile folds an `arange` into index arithmetic, where the hash does not wrap.
        tensors["counters"] = torch.arange(max([store.num_features, self.relations + 1, *self.fan_outs]))
        for name, tensor in {**tensors, "pairs": pairs, "pair_of_cell": pair_of_cell}.items():
            self.register_buffer(name, tensor.to(device), persistent=False)

    def inputs(self, requests: Iterable[Request]) -> Iterator[tuple[Tensor, ...]]:
        """Each request as the arguments of `forward`, on the device."""
        for request in requests:
            yield tuple(upload(torch.tensor(part, dtype=torch.long), self.device) for part in request)

    def forward(self, centres: Tensor, keys: Tensor) -> TileBatch:
        """The batch around `centres`, `[subgraphs]`. `keys` holds the three `StepKeys`."""
        nodes = self._sample(centres, mix(keys[0], centres))
        one, other = nodes[:, self.pairs[0]], nodes[:, self.pairs[1]]
        linked = self._linked(one, other)
        if self.thresholds is None:
            return TileBatch(nodes, self.features, self._blocks(linked))
        mask, drop = self.thresholds
        edge_keys = edge_key(mix(keys[1], centres)[:, None], one.minimum(other), one.maximum(other))
        columns = self.counters[: self.features.shape[1]]
        dropped = self._blocks(linked & survives(edge_keys, drop))
        return TileBatch(
            nodes, self.features, self._blocks(linked), dropped, survives(mix(keys[2], columns), mask)
        )

    def _rows(self, nodes: Tensor) -> tuple[Tensor, Tensor]:
        """Where each node's neighbours start, and how many there are: none for an empty slot."""
        start = self.indptr[nodes.clamp(min=0)]
        return start, self.indptr[nodes + 1] - start

    def _sample(self, centres: Tensor, centre_keys: Tensor) -> Tensor:
        nodes = frontier = centres[:, None]
        for fan_out in self.fan_outs:
            drawn = self._draw(frontier, fan_out, mix(centre_keys[:, None], frontier)).flatten(1)
            seen = torch.cat([nodes, drawn], dim=1)
            slots = torch.arange(seen.shape[1], device=seen.device)
            is_earlier = slots < slots[nodes.shape[1] :, None]
            frontier = drawn.masked_fill(((drawn[:, :, None] == seen[:, None]) & is_earlier).any(2), -1)
            nodes = torch.cat([nodes, frontier], dim=1)
        return F.pad(nodes, (0, self.tile - nodes.shape[1]), value=-1)

    def _draw(self, nodes: Tensor, fan_out: int, keys: Tensor) -> Tensor:
        """Floyd's algorithm for all nodes at once."""
        draws = self.counters[:fan_out]
        if self.relations == 1:
            start, degree = (part[..., None] for part in self._rows(nodes))
            last, exists = (degree - fan_out).clamp(min=0) + draws, draws < degree
        else:
            start, last, exists = self._share_among_relations(nodes, draws, keys)
        proposed, last = start + below(mix(keys[..., None], draws), last + 1), start + last
        picks = proposed[..., :1]
        for draw in range(1, fan_out):
            pick = proposed[..., draw, None]
            is_taken = (picks == pick).any(-1, keepdim=True)
            picks = torch.cat([picks, torch.where(is_taken, last[..., draw, None], pick)], dim=-1)
        # With no more neighbours than draws, the first `degree` picks are each neighbour once.
        listed = self.indices if self.relations == 1 else self.relation_indices
        return listed[picks * exists].long().masked_fill(~exists, -1)

    def _share_among_relations(
        self, nodes: Tensor, draws: Tensor, keys: Tensor
    ) -> tuple[Tensor, Tensor, Tensor]:
        """For each draw: where its relation's row starts, the last place it may take, and if it is made."""
        rows = nodes.clamp(min=0)[..., None] * self.relations + self.counters[: self.relations + 1]
        bounds = self.relation_indptr[rows]
        degrees = bounds.diff(dim=-1) * (nodes >= 0)[..., None]
        rounds = (degrees[..., None, :].minimum(draws[:, None] + 1).sum(-1) <= len(draws)).sum(
            -1, keepdim=True
        )
        quotas, is_waiting = degrees.minimum(rounds), degrees > rounds
        waiting = is_waiting.sum(-1, keepdim=True).clamp(min=1)
        turns = (
            is_waiting.cumsum(-1) - 1 + below(mix(keys[..., None], -self.counters[1]), waiting)
        ) % waiting
        quotas = quotas + (is_waiting & (turns < len(draws) - quotas.sum(-1, keepdim=True)))
        ends = quotas.cumsum(-1)
        relation = (ends[..., None, :] <= draws[:, None]).sum(-1).clamp(max=self.relations - 1)
        last = (degrees - ends).gather(-1, relation) + draws
        return bounds.gather(-1, relation), last.clamp(min=0), draws < ends[..., -1:]

    def _linked(self, one: Tensor, other: Tensor) -> Tensor:
        """Binary search in the shorter of the two sorted rows."""
        (one_start, one_degree), (other_start, other_degree) = self._rows(one), self._rows(other)
        is_shorter = one_degree <= other_degree
        low, wanted = torch.where(is_shorter, one_start, other_start), torch.where(is_shorter, other, one)
        length = one_degree.minimum(other_degree)
        has_neighbors = length > 0
        for _ in range(self.search_rounds):
            half = length >> 1
            low, length = low + half * (self.indices[low + half] <= wanted), length - half
        return has_neighbors & (self.indices[low] == wanted)

    def _blocks(self, linked: Tensor) -> Tensor:
        return F.pad(linked, (0, 1))[:, self.pair_of_cell]
