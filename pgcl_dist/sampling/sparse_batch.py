"""A batch as sparse matrices over its slots. It is built on the host and runs on any device."""

from dataclasses import dataclass, fields, replace
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from pgcl_dist.ops.dense import linear
from pgcl_dist.ops.fused import (
    Csr,
    FusedActivation,
    FusedGCN,
    SparseLinear,
    Subgraphs,
    multiply,
    uses_cpu_kernels,
)
from pgcl_dist.ops.streamed import StoredRows, StreamedGCN
from pgcl_dist.sampling.batch import Pooling, Topology, Unconnected, upload


@dataclass(frozen=True)
class SparseBatch:
    """A `Batch` of sparse matrices. Subgraph `i` owns slots `ptr[i]:ptr[i + 1]`, its centre first."""

    n_id: Tensor
    """The distinct nodes, centres first."""
    x: Tensor | Csr
    """Their scaled features."""
    ptr: Tensor
    batch: Tensor
    """Each slot's subgraph."""
    slot_node: Tensor
    """Each slot's position in `n_id`."""
    adjacency: Csr
    """Normalised, with self-loops."""
    # The rest is absent when embedding.
    dropped_adjacency: Csr | None = None
    kept_columns: Tensor | None = None
    node_slots: Csr | None = None
    """`[nodes, slots]`: sums the gradients of slots into those of their nodes."""
    stored: StoredRows | None = None
    """If set, `n_id` and `x` hold the centres alone and `slot_node` points in here, for `stream` to read."""

    @property
    def num_subgraphs(self) -> int:
        return len(self.ptr) - 1

    @property
    def edge_index(self) -> Tensor:
        """Between slots, in both directions, as PyG's layers take it."""
        return edges_of(self.adjacency)

    @property
    def connected(self) -> Topology:
        return _Connected(self, self.adjacency)

    @property
    def dropped(self) -> Topology | None:
        return None if self.dropped_adjacency is None else _Connected(self, self.dropped_adjacency)

    def isolated(self, seeds_only: bool) -> Topology:
        return _Seeds(self.num_subgraphs) if seeds_only else _DistinctNodes(self)

    def project(self, weight: Tensor, seeds_only: bool) -> tuple[Tensor, Tensor | None]:
        x, kept = self.x, self.kept_columns
        rows = self.num_subgraphs if seeds_only else len(self.n_id)
        if isinstance(x, Csr) and uses_cpu_kernels(weight):
            if kept is None:
                return SparseLinear.apply(weight, x, weight.new_zeros(len(weight), dtype=torch.bool), 0)[
                    0
                ], None
            return SparseLinear.apply(weight, x, kept, rows)
        # Masking columns of X is masking rows of W, so X is never copied.
        if isinstance(x, Csr):
            return multiply(x, weight), None if kept is None else multiply(x, weight * kept[:, None])
        return linear(x, weight), None if kept is None else linear(x[:rows], weight * kept[:, None])

    def stream(self, weight: Tensor, bias: Tensor, activation: str, pooling: Pooling) -> Tensor:
        """A one-layer GCN's readouts under `connected` and `dropped`, `[2, subgraphs, channels]`."""
        assert self.stored is not None and self.dropped_adjacency is not None
        matrices = self.adjacency, self.dropped_adjacency
        passes = [(*matrix, _Connected(self, matrix).pool_weights(pooling)) for matrix in matrices]
        return StreamedGCN.apply(weight, bias, activation, self.stored, self.ptr, self.slot_node, passes)

    def to(self, device: torch.device) -> "SparseBatch":
        def move(value: Any) -> Any:
            if isinstance(value, Csr):
                return Csr(*map(move, value))
            return None if value is None else upload(value, device)

        return replace(self, **{field.name: move(getattr(self, field.name)) for field in fields(self)})

    def pool_weights(self, readout: str) -> Tensor:
        """Each slot's weight, `[slots]`. Every readout but `max` is a weighted sum of slots."""
        weights = torch.ones(len(self.batch), device=self.batch.device)
        if readout == "seed":
            return weights.zero_().index_fill_(0, self.ptr[:-1], 1)
        return weights / self.ptr.diff()[self.batch] if readout == "mean" else weights


def edges_of(adjacency: Csr) -> Tensor:
    """The `edge_index` of a matrix, `[2, edges]`, without self-loops."""
    edges = torch.stack([adjacency.indices, torch.repeat_interleave(adjacency.indptr.diff())])
    return edges[:, edges[0] != edges[1]]


def _maximum(h: Tensor, ptr: Tensor, rows: Tensor) -> Tensor:
    h = h.float()  # CUDA has no backward pass for this in bfloat16
    return F.embedding_bag(rows, h, ptr, mode="max", include_last_offset=True) if len(h) else h


@dataclass(frozen=True)
class _Connected(Topology):
    """Rows are slots."""

    source: SparseBatch
    adjacency: Csr

    def _slots(self) -> Tensor:
        return torch.arange(len(self.source.batch) + 1, device=self.source.batch.device)

    def expand(self, z: Tensor) -> Tensor:
        gather = Csr(self._slots(), self.source.slot_node, self.source.pool_weights("sum"))
        return multiply(gather, z, self.source.node_slots)

    def propagate(self, h: Tensor) -> Tensor:
        return multiply(self.adjacency, h, self.adjacency)

    def aggregate(self, h: Tensor, mean: bool) -> Tensor:
        indptr, indices, weights = self.adjacency
        neighbors = Csr(indptr, indices, torch.ones_like(weights).index_fill_(0, indptr[:-1], 0))
        total = multiply(neighbors, h, neighbors)
        return total / (indptr.diff() - 1).clamp(min=1)[:, None] if mean else total

    def pool_weights(self, pooling: Pooling) -> Tensor:
        # Â is symmetric, so smoothing the weights equals smoothing every channel.
        weights = self.source.pool_weights(pooling.readout)[:, None]
        for _ in range(pooling.smoothing):
            weights = self.propagate(weights)
        return weights[:, 0]

    def pool(self, h: Tensor, pooling: Pooling) -> Tensor:
        slots = self._slots()
        if pooling.readout == "max":
            for _ in range(pooling.smoothing):
                h = self.propagate(h)
            return _maximum(h, self.source.ptr, slots[:-1])
        weights = self.pool_weights(pooling)
        return multiply(Csr(self.source.ptr, slots[:-1], weights), h, Csr(slots, self.source.batch, weights))

    def convolve(
        self, z: Tensor, bias: Tensor, activation: str, pooling: Pooling, is_first: bool, is_last: bool
    ) -> tuple[Tensor, Tensor]:
        source, is_training = self.source, torch.is_grad_enabled()
        if not uses_cpu_kernels(z) or pooling.readout == "max" or (is_training and source.node_slots is None):
            return super().convolve(z, bias, activation, pooling, is_first, is_last)
        from_nodes = (source.slot_node, source.node_slots) if is_first else (None, None)
        subgraphs = Subgraphs(source.ptr, self.adjacency, self.pool_weights(pooling), *from_nodes)
        return FusedGCN.apply(z, bias, activation, subgraphs, is_training or not is_last)


@dataclass(frozen=True)
class _DistinctNodes(Unconnected):
    """Without edges a node's row is the same in every subgraph, so it is computed once."""

    source: SparseBatch

    def _pool_matrices(self, pooling: Pooling) -> tuple[Csr, Csr | None]:
        source, weights = self.source, self.source.pool_weights(pooling.readout)
        pool = Csr(source.ptr, source.slot_node, weights)
        if source.node_slots is None:
            return pool, None
        indptr, slots, _ = source.node_slots
        return pool, Csr(indptr, source.batch.index_select(0, slots), weights.index_select(0, slots))

    def pool(self, h: Tensor, pooling: Pooling) -> Tensor:
        if pooling.readout == "max":
            return _maximum(h, self.source.ptr, self.source.slot_node)
        pool, transpose = self._pool_matrices(pooling)
        return multiply(pool, h, transpose)

    def convolve(
        self, z: Tensor, bias: Tensor, activation: str, pooling: Pooling, is_first: bool, is_last: bool
    ) -> tuple[Tensor, Tensor]:
        if not uses_cpu_kernels(z) or pooling.readout == "max" or self.source.node_slots is None:
            return super().convolve(z, bias, activation, pooling, is_first, is_last)
        return FusedActivation.apply(z, bias, activation, *self._pool_matrices(pooling))


@dataclass(frozen=True)
class _Seeds(Unconnected):
    """Without edges a seed readout depends on no other node."""

    num_seeds: int

    def expand(self, z: Tensor) -> Tensor:
        return z[: self.num_seeds]
