"""The kernels of `ops.kernels` as differentiable functions, and the sparse product of every device."""

from typing import Any, NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor
from torch.autograd import Function

from pgcl_dist.ops import kernels
from pgcl_dist.ops.devices import empty_rows
from pgcl_dist.ops.threads import num_parts


class Csr(NamedTuple):
    """A sparse matrix in compressed rows: int64 `indptr` and `indices`, and float32 `weights`."""

    indptr: Tensor
    indices: Tensor
    weights: Tensor


def uses_cpu_kernels(h: Tensor) -> bool:
    """Whether our kernels can take `h`: it is float32, on the CPU, and outside autocast."""
    return h.device.type == "cpu" and h.dtype == torch.float32 and not torch.is_autocast_enabled("cpu")


def multiply(matrix: Csr, h: Tensor, transpose: Csr | None = None) -> Tensor:
    """`matrix @ h`, for `[m, n]` and `[n, channels]`, with gradients for `h`.

    The CPU's kernel needs the `transpose` for those. Without it, and on a GPU, torch does the work.
    """
    if transpose is not None and uses_cpu_kernels(h):
        return _Multiply.apply(h, matrix, transpose)
    indptr, indices, weights = matrix
    return F.embedding_bag(
        indices, h, indptr, mode="sum", per_sample_weights=weights.to(h.dtype), include_last_offset=True
    )


def arrays(*tensors: Tensor) -> list[np.ndarray]:
    """The tensors as contiguous NumPy arrays, for a kernel. Those that are contiguous share their memory."""
    return [tensor.detach().contiguous().numpy() for tensor in tensors]


def _or_no_rows(grad: Tensor | None, like: Tensor) -> Tensor:
    return like.new_empty(0, like.shape[1]) if grad is None else grad


def _product(matrix: Csr, h: Tensor) -> Tensor:
    out = empty_rows(len(matrix.indptr) - 1, h.shape[1])
    if h.shape[1] == 1:
        kernels.multiply_vector(*arrays(*matrix, h[:, 0], out[:, 0]))
    else:
        kernels.multiply(*arrays(*matrix, h, out))
    return out


class _Multiply(Function):
    @staticmethod
    def forward(ctx: Any, h: Tensor, matrix: Csr, transpose: Csr) -> Tensor:
        ctx.transpose = transpose
        return _product(matrix, h)

    @staticmethod
    def backward(ctx: Any, *grads: Tensor) -> tuple[Tensor | None, ...]:
        return _product(ctx.transpose, grads[0]), None, None


class Subgraphs(NamedTuple):
    """What `FusedGCN` runs on."""

    ptr: Tensor
    adjacency: Csr
    pool_weights: Tensor
    slot_node: Tensor | None
    """In the first layer `z` has a row per distinct node: this finds it; `node_slots` sums gradients back."""
    node_slots: Csr | None


class FusedGCN(Function):
    """Returns `h = activation(Â z + bias)`, `[slots, channels]`, and its weighted sum over each subgraph.

    Without `keep_rows`, `h` is not stored and comes back empty.
    """

    @staticmethod
    def forward(
        ctx: Any, z: Tensor, bias: Tensor, activation: str, subgraphs: Subgraphs, keep_rows: bool
    ) -> tuple[Tensor, Tensor]:
        ptr, (indptr, indices, weights), pool_weights, slot_node, _ = subgraphs
        z_rows = indices if slot_node is None else slot_node.index_select(0, indices)
        pooled = z.new_zeros(len(ptr) - 1, z.shape[1])
        h = empty_rows(len(pool_weights) if keep_rows else 0, z.shape[1])
        ctx.code, ctx.subgraphs = kernels.ACTIVATION_CODES[activation], subgraphs
        inputs = arrays(ptr, indptr, z_rows, weights, pool_weights, z, bias[None])
        kernels.convolve(*inputs, ctx.code, *arrays(h, pooled))
        ctx.set_materialize_grads(False)
        ctx.save_for_backward(h)
        return h, pooled

    @staticmethod
    def backward(ctx: Any, *grads: Tensor) -> tuple[Tensor | None, ...]:
        (h,), (grad_h, grad_pooled) = ctx.saved_tensors, grads
        ptr, adjacency, pool_weights, _, node_slots = ctx.subgraphs
        grad_z, grad_bias = empty_rows(*h.shape), h.new_zeros(grad_pooled.shape)
        scratch = h.new_empty(num_parts(), np.diff(ptr.numpy()).max(initial=0), h.shape[1])
        outputs = arrays(_or_no_rows(grad_h, h), grad_pooled, scratch, grad_z, grad_bias)
        kernels.convolve_backward(*arrays(ptr, *adjacency, pool_weights, h), ctx.code, *outputs)
        return (
            grad_z if node_slots is None else _product(node_slots, grad_z),
            grad_bias.sum(0),
            None,
            None,
            None,
        )


class FusedActivation(Function):
    """`FusedGCN` without edges, on distinct nodes: `h = activation(z + bias)`, and `pool @ h`."""

    @staticmethod
    def forward(
        ctx: Any, z: Tensor, bias: Tensor, activation: str, pool: Csr, transpose: Csr
    ) -> tuple[Tensor, Tensor]:
        h = empty_rows(*z.shape)
        ctx.code, ctx.transpose = kernels.ACTIVATION_CODES[activation], transpose
        kernels.activate(*arrays(z, bias[None]), ctx.code, *arrays(h))
        ctx.set_materialize_grads(False)
        ctx.save_for_backward(h)
        return h, _product(pool, h)

    @staticmethod
    def backward(ctx: Any, *grads: Tensor) -> tuple[Tensor | None, ...]:
        (h,), (grad_h, grad_pooled) = ctx.saved_tensors, grads
        grad_z, grad_bias = empty_rows(*h.shape), h.new_zeros(num_parts(), h.shape[1])
        outputs = arrays(_or_no_rows(grad_h, h), grad_pooled, grad_z, grad_bias)
        kernels.activate_backward(*arrays(*ctx.transpose, h), ctx.code, *outputs)
        return grad_z, grad_bias.sum(0), None, None, None


class SparseLinear(Function):
    """Sparse `x @ weight`, and the same for the first `masked_rows` with only the `kept` columns."""

    @staticmethod
    def forward(ctx: Any, weight: Tensor, x: Csr, kept: Tensor, masked_rows: int) -> tuple[Tensor, Tensor]:
        clean, masked = (empty_rows(rows, weight.shape[1]) for rows in (len(x.indptr) - 1, masked_rows))
        indptr, columns, values = arrays(*x)
        ctx.x = np.zeros(2 * len(indptr) - 1, np.int64), np.empty_like(columns), np.empty_like(values)
        ctx.num_features = len(weight)
        kernels.split_rows(indptr, columns, values, kept.numpy(), ctx.x)
        kernels.project(*ctx.x, *arrays(weight, clean, masked))
        return clean, masked

    @staticmethod
    def backward(ctx: Any, *grads: Tensor) -> tuple[Tensor | None, ...]:
        # A thread's copy of the gradient is worth having only if it adds more rows to it than it zeroes.
        copies = max(1, min(num_parts(), len(ctx.x[1]) // (8 * ctx.num_features)))
        parts = grads[0].new_zeros(copies, ctx.num_features, grads[0].shape[1])
        kernels.project_backward(*ctx.x, *arrays(*grads, parts))
        return parts[0] if copies == 1 else parts.sum(0), None, None, None
