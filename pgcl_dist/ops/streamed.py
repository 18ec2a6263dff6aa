"""A one-layer GCN from the store's rows to its readouts, one subgraph at a time in the core's own cache.

On a large graph subgraphs share few nodes, and arrays with a row per node cost more to write and read back
than to compute. Here the only one is the activation's slope, for the slots that a readout weighs. Both passes
(clean, edges dropped) share the projection. The next subgraph's features and slopes are fetched from memory
while this one is multiplied.
"""

from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from pgcl_dist.ops.devices import empty_rows
from pgcl_dist.ops.fused import arrays
from pgcl_dist.ops.kernels import ACTIVATION_CODES, activation_gradient, add_to, apply_activation, sum_rows
from pgcl_dist.ops.scaling import FeatureScaler, Matrix, to_unit_length
from pgcl_dist.ops.simd import LANES, at, inline, lesser, load, prefetch, store, zeros
from pgcl_dist.ops.threads import num_parts, threaded_kernel
from pgcl_dist.ops.tiles import LINE, TILE_COLUMNS, TILE_ROWS, multiply_tile, spread_width


class StoredRows(NamedTuple):
    """The whole graph's features, and the scaler to apply as they are read."""

    x: Matrix
    """Dense."""
    scaler: FeatureScaler


class StreamedGCN(torch.autograd.Function):
    """`[passes, subgraphs, channels]`. A pass is a CSR matrix over the slots, and their pool weights.

    The channels are a multiple of `LANES`. Each thread takes a run of subgraphs.
    """

    @staticmethod
    def forward(
        ctx: Any,
        weight: Tensor,
        bias: Tensor,
        activation: str,
        stored: StoredRows,
        ptr: Tensor,
        nodes: Tensor,
        passes: list[tuple[Tensor, ...]],
    ) -> Tensor:
        (x, scaler), (num_features, width), parts = stored, weight.shape, num_parts()
        source = np.asarray(x), scaler.shift[None], scaler.scale[None], scaler.unit_rows, nodes.numpy()
        bounds, matrices = ptr.numpy(), tuple(tuple(arrays(*tensors)) for tensors in passes)
        # Slots that no readout weighs are skipped, so the slopes of a subgraph start where this says.
        counts = sum(np.add.reduceat(matrix[3] != 0, bounds[:-1], dtype=np.int64) for matrix in matrices)
        slope_ptr = np.append(0, np.cumsum(counts))
        runs = np.searchsorted(bounds, np.arange(parts + 1) * bounds[-1] // parts)
        largest = int(np.diff(bounds).max(initial=1))
        rows, z = (torch.empty(parts, largest, spread_width(size)).numpy() for size in weight.shape)
        slopes = empty_rows(int(slope_ptr[-1]), width).numpy()
        ctx.batch = source, matrices, runs, bounds, slope_ptr, slopes, rows, z

        spread = weight.new_empty(num_features, spread_width(width))
        spread[:, :width] = weight
        pooled = weight.new_zeros(len(passes), len(ptr) - 1, width)
        _forward(*ctx.batch, *arrays(spread, bias[None]), ACTIVATION_CODES[activation], pooled.numpy())
        return pooled

    @staticmethod
    def backward(ctx: Any, *grads: Tensor) -> tuple[Tensor | None, ...]:
        (grad,), ((x, *_), _, runs, *_) = grads, ctx.batch
        grad_weight = grad.new_zeros(len(runs) - 1, x.shape[1], grad.shape[2])
        grad_bias = grad.new_zeros(grad.shape[1:])
        _backward(*ctx.batch, *arrays(grad, grad_weight, grad_bias))
        return grad_weight.sum(0), grad_bias.sum(0), *[None] * 5


@inline
def _gather(source: Any, first: int, last: int, rows: np.ndarray) -> None:
    x, shift, scale, unit_rows, nodes = source
    for slot in range(first, last):
        node = nodes[at(slot)]
        for c in range(0, x.shape[1], LANES):
            store(rows, slot - first, c, (load(x, node, c) - load(shift, 0, c)) * load(scale, 0, c))
        if unit_rows:
            to_unit_length(rows[slot - first, : x.shape[1]])


@inline
def _fetch_row(matrix: np.ndarray, row: int) -> None:
    width = matrix.shape[1]
    for c in range(0, width, LINE):
        prefetch(matrix, row * width + c)
    prefetch(matrix, row * width + width - 1)


@inline
def _product(a: Any, b: Any, out: Any, adds: bool, source: Any, slopes: Any, coming: Any) -> None:
    """`out = a @ b`, or `+=`. Between its tiles it asks for the `coming` ranges of slots and of slopes."""
    (slot, last_slot, slope, last_slope), x, nodes, width = coming, source[0], source[4], slopes.shape[1]
    tiles = (len(a) + TILE_ROWS - 1) // TILE_ROWS * (width // TILE_COLUMNS)
    slots_a_tile, slopes_a_tile = (last_slot - slot) // tiles + 1, (last_slope - slope) // tiles + 1
    for column in range(0, width, TILE_COLUMNS):
        for row in range(0, len(a), TILE_ROWS):
            for _ in range(lesser(slots_a_tile, last_slot - slot)):
                _fetch_row(x, nodes[at(slot)])
                slot += 1
            for _ in range(lesser(slopes_a_tile, last_slope - slope)):
                _fetch_row(slopes, slope)
                slope += 1
            multiply_tile(a, b, out, row, column, adds)


@threaded_kernel
def _forward(
    part: int,
    parts: int,
    source: Any,
    passes: Any,
    runs: np.ndarray,
    ptr: np.ndarray,
    slope_ptr: np.ndarray,
    slopes: np.ndarray,
    all_rows: np.ndarray,
    all_z: np.ndarray,
    weight: np.ndarray,
    bias: np.ndarray,
    code: int,
    pooled: np.ndarray,
) -> None:
    rows, z, stop = all_rows[part], all_z[part], runs[part + 1]
    for subgraph in range(runs[part], stop):
        first, last, slope, after = ptr[subgraph], ptr[subgraph + 1], slope_ptr[subgraph], subgraph + 2
        coming = last, ptr[lesser(after, stop)], slope_ptr[subgraph + 1], slope_ptr[lesser(after, stop)]
        _gather(source, first, last, rows)
        _product(rows[: last - first, : len(weight)], weight, z, False, source, slopes, coming)
        for number in range(len(passes)):
            (indptr, indices, weights, pool_weights), total = passes[number], pooled[number]
            for slot in range(first, last):
                share = pool_weights[at(slot)]
                if share == 0:
                    continue
                for c in range(0, slopes.shape[1], LANES):
                    h = sum_rows(load(bias, 0, c), (indptr, indices, weights), slot, z, c, first)
                    h = apply_activation(h, code)
                    add_to(total, subgraph, c, share * h)
                    store(slopes, slope, c, activation_gradient(zeros() + share, h, code))
                slope += 1


@threaded_kernel
def _backward(
    part: int,
    parts: int,
    source: Any,
    passes: Any,
    runs: np.ndarray,
    ptr: np.ndarray,
    slope_ptr: np.ndarray,
    slopes: np.ndarray,
    all_rows: np.ndarray,
    all_z: np.ndarray,
    grad: np.ndarray,
    grad_weights: np.ndarray,
    grad_bias: np.ndarray,
) -> None:
    rows, grad_z, grad_weight, stop = all_rows[part], all_z[part], grad_weights[part], runs[part + 1]
    for subgraph in range(runs[part], stop):
        first, last, slope, after = ptr[subgraph], ptr[subgraph + 1], slope_ptr[subgraph], subgraph + 2
        coming = last, ptr[lesser(after, stop)], slope_ptr[subgraph + 1], slope_ptr[lesser(after, stop)]
        _gather(source, first, last, rows)
        for row in range(last - first):
            for c in range(0, slopes.shape[1], LANES):
                store(grad_z, row, c, zeros())
        for number in range(len(passes)):
            (indptr, indices, weights, pool_weights), from_pool = passes[number], grad[number]
            for slot in range(first, last):
                if pool_weights[at(slot)] == 0:
                    continue
                for c in range(0, slopes.shape[1], LANES):
                    inner = load(from_pool, subgraph, c) * load(slopes, slope, c)
                    add_to(grad_bias, subgraph, c, inner)
                    for entry in range(indptr[at(slot)], indptr[at(slot + 1)]):
                        add_to(grad_z, indices[at(entry)] - first, c, weights[at(entry)] * inner)
                slope += 1
        _product(
            rows[: last - first, : len(grad_weight)].T, grad_z, grad_weight, True, source, slopes, coming
        )
