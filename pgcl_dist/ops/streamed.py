"""A one-layer GCN from the store's rows to its readouts, one subgraph at a time in the core's own cache.

On a large graph subgraphs share few nodes, and arrays with a row per node cost more to write and read back
than to compute. Here the only one is the activation's slope, for the slots that a readout weighs. Both passes
(clean, edges dropped) share the projection, and the next subgraph's slopes are fetched while this one is
multiplied.
"""

from typing import Any, NamedTuple

import numpy as np
import torch
from numba import prange
from torch import Tensor

from pgcl_dist.ops.dense import column_panels
from pgcl_dist.ops.devices import empty_rows
from pgcl_dist.ops.fused import arrays
from pgcl_dist.ops.jit import kernel, parallel_kernel
from pgcl_dist.ops.kernels import ACTIVATION_CODES, activation_gradient, add_to, apply_activation, sum_rows
from pgcl_dist.ops.scaling import FeatureScaler, Matrix, to_unit_length
from pgcl_dist.ops.simd import LANES, add_scaled, at, inline, load, prefetch, signed, store, zeros

_LINE = 16  # floats in a cache line
_AHEAD = 8  # slots between asking for a row and reading it
_PACE = 3  # floats of slopes fetched for each term of a product


class StoredRows(NamedTuple):
    """The whole graph's features, and the scaler to apply as they are read."""

    x: Matrix
    """Dense."""
    scaler: FeatureScaler


class StreamedGCN(torch.autograd.Function):
    """`[passes, subgraphs, channels]`. A pass is a CSR matrix over the slots, and their pool weights.

    The kernels take the channels in panels of `LANES`, and each thread a run of subgraphs.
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
        (x, scaler), (num_features, width) = stored, weight.shape
        source = x, scaler.shift[None], scaler.scale[None], scaler.unit_rows
        ctx.batch = source, ptr.numpy(), nodes.numpy(), *(tuple(arrays(*parts)) for parts in passes)
        # Slots that no readout weighs are skipped, so the slopes of a subgraph start where this says.
        slope_ptr = _count_pooled_slots(ptr.numpy(), ctx.batch[3:]) * (width // LANES)
        ctx.slopes = slope_ptr, empty_rows(int(slope_ptr[-1]), LANES).numpy()
        panels = arrays(column_panels(weight), bias[None])
        pooled, code = weight.new_empty(len(passes), len(ptr) - 1, width), ACTIVATION_CODES[activation]
        ctx.scratch = _scratch(int(np.diff(ptr.numpy()).max(initial=1)), num_features)
        _forward(*ctx.batch, *ctx.slopes, *ctx.scratch, *panels, code, pooled.numpy())
        return pooled

    @staticmethod
    def backward(ctx: Any, *grads: Tensor) -> tuple[Tensor | None, ...]:
        (grad,), x = grads, ctx.batch[0][0]
        grad_weight = grad.new_zeros(len(ctx.scratch[0]), grad.shape[2] // LANES, x.shape[1], LANES)
        grad_bias = grad.new_zeros(grad.shape[1:])
        _backward(*ctx.batch, *ctx.slopes, *ctx.scratch, *arrays(grad, grad_weight, grad_bias))
        return grad_weight.sum(0).transpose(0, 1).flatten(1), grad_bias.sum(0), *[None] * 5


def _scratch(num_slots: int, num_features: int) -> list[np.ndarray]:
    """For each thread, a subgraph's features and one panel of their projection."""
    # An odd number of lines in a row spreads a column over all of the cache's sets.
    widths = (-(-num_features // _LINE) | 1) * _LINE, LANES
    return arrays(*(torch.empty(torch.get_num_threads(), num_slots, width) for width in widths))


@kernel
def _count_pooled_slots(ptr: np.ndarray, passes: Any) -> np.ndarray:
    ends = np.zeros(len(ptr), np.int64)
    for subgraph in range(len(ptr) - 1):
        count = ends[subgraph]
        for _, _, _, pool_weights in passes:
            for slot in range(ptr[subgraph], ptr[subgraph + 1]):
                count += pool_weights[at(slot)] != 0
        ends[subgraph + 1] = count
    return ends


@kernel
def _gather(source: Any, nodes: np.ndarray, first: int, last: int, rows: np.ndarray) -> None:
    x, shift, scale, unit_rows = source
    for slot in range(first, last):
        ahead = nodes[at(min(slot + _AHEAD, len(nodes) - 1))]
        for c in range(0, x.shape[1] + _LINE, _LINE):
            prefetch(x, ahead * x.shape[1] + c)
        for c in range(0, x.shape[1], LANES):
            store(
                rows, slot - first, c, (load(x, nodes[at(slot)], c) - load(shift, 0, c)) * load(scale, 0, c)
            )
    for row in range(last - first if unit_rows else 0):
        to_unit_length(rows[row, : x.shape[1]])


@inline
def _product(a: Any, b: Any, out: Any, height: int, terms: int, adds: bool, slopes: Any, due: Any) -> Any:
    """`out[:height] = a @ b`, or `+=`, four rows at a time. Meanwhile it fetches the `due` range of `slopes`.

    Returns the part of that range that is left.
    """
    (fetched, stop), last = due, height - 1
    for row in range(0, height, 4):
        r0, r1, r2, r3 = at(row), at(min(row + 1, last)), at(min(row + 2, last)), at(min(row + 3, last))
        t0 = t1 = t2 = t3 = zeros()
        if adds:
            t0, t1, t2, t3 = load(out, r0, 0), load(out, r1, 0), load(out, r2, 0), load(out, r3, 0)
        for term in range(terms):
            k, lanes = at(term), load(b, term, 0)
            prefetch(slopes, fetched + _PACE * term)
            t0, t1 = add_scaled(t0, a[r0, k], lanes), add_scaled(t1, a[r1, k], lanes)
            t2, t3 = add_scaled(t2, a[r2, k], lanes), add_scaled(t3, a[r3, k], lanes)
        fetched = min(fetched + _PACE * terms, stop)
        store(out, r0, 0, t0)
        store(out, r1, 0, t1)
        store(out, r2, 0, t2)
        store(out, r3, 0, t3)
    return fetched, stop


@kernel
def _forward_part(
    batch: Any, kept: Any, rows: Any, z: Any, start: int, stop: int, layer: Any, pooled: Any
) -> None:
    (source, ptr, nodes, passes), (slope_ptr, slopes), (panels, bias, code) = batch, kept, layer
    x = source[0]
    for subgraph in range(start, stop):
        first, last, slope = ptr[subgraph], ptr[subgraph + 1], slope_ptr[subgraph]
        _gather(source, nodes, first, last, rows)
        due = slope_ptr[subgraph + 1] * LANES, slope_ptr[min(subgraph + 2, stop)] * LANES
        for panel in range(len(panels)):
            due = _product(rows, panels[panel], z, last - first, x.shape[1], False, slopes, due)
            for number, (indptr, indices, weights, pool_weights) in enumerate(passes):
                total = zeros()
                for slot in range(first, last):
                    share = pool_weights[at(slot)]
                    if share != 0:
                        h = sum_rows(
                            load(bias, 0, panel * LANES), (indptr, indices, weights), slot, z, 0, first
                        )
                        h = apply_activation(h, code)
                        total = add_scaled(total, share, h)
                        store(slopes, slope, 0, activation_gradient(zeros() + share, h, code))
                        slope += 1
                store(pooled[number], subgraph, panel * LANES, total)


@kernel
def _backward_part(
    batch: Any, kept: Any, rows: Any, grad_z: Any, start: int, stop: int, grad: Any, out: Any
) -> None:
    (source, ptr, nodes, passes), (slope_ptr, slopes), (grad_panels, grad_bias) = batch, kept, out
    x, columns = source[0], rows.T
    for subgraph in range(start, stop):
        first, last, slope = ptr[subgraph], ptr[subgraph + 1], slope_ptr[subgraph]
        _gather(source, nodes, first, last, rows)
        due = slope_ptr[subgraph + 1] * LANES, slope_ptr[min(subgraph + 2, stop)] * LANES
        for panel in range(len(grad_panels)):
            total = zeros()
            for row in range(last - first):
                store(grad_z, row, 0, total)
            for number, (indptr, indices, weights, pool_weights) in enumerate(passes):
                from_pool = load(grad[number], subgraph, panel * LANES)
                for slot in range(first, last):
                    if pool_weights[at(slot)] != 0:
                        inner = from_pool * load(slopes, slope, 0)
                        total, slope = total + inner, slope + 1
                        for entry in range(indptr[at(slot)], indptr[at(slot + 1)]):
                            add_to(grad_z, indices[at(entry)] - first, 0, weights[at(entry)] * inner)
            store(grad_bias, subgraph, panel * LANES, total)
            due = _product(columns, grad_z, grad_panels[panel], x.shape[1], last - first, True, slopes, due)


@parallel_kernel
def _forward(
    source: Any,
    ptr: Any,
    nodes: Any,
    clean: Any,
    dropped: Any,
    slope_ptr: Any,
    slopes: Any,
    rows: Any,
    z: Any,
    panels: Any,
    bias: Any,
    code: int,
    pooled: Any,
) -> None:
    for part in prange(len(rows)):
        start, stop = _share(ptr, signed(part), len(rows))
        batch = source, ptr, nodes, (clean, dropped)
        _forward_part(
            batch, (slope_ptr, slopes), rows[part], z[part], start, stop, (panels, bias, code), pooled
        )


@parallel_kernel
def _backward(
    source: Any,
    ptr: Any,
    nodes: Any,
    clean: Any,
    dropped: Any,
    slope_ptr: Any,
    slopes: Any,
    rows: Any,
    z: Any,
    grad: Any,
    grad_weight: Any,
    grad_bias: Any,
) -> None:
    for part in prange(len(rows)):
        start, stop = _share(ptr, signed(part), len(rows))
        batch, out = (source, ptr, nodes, (clean, dropped)), (grad_weight[part], grad_bias)
        _backward_part(batch, (slope_ptr, slopes), rows[part], z[part], start, stop, grad, out)


@kernel
def _share(ptr: np.ndarray, part: int, parts: int) -> tuple[int, int]:
    """A run of subgraphs with an even share of the slots."""
    return np.searchsorted(ptr, part * ptr[-1] // parts), np.searchsorted(ptr, (part + 1) * ptr[-1] // parts)
