"""The dense arithmetic of a step on the CPU: matrix products, softmax and cross-entropy.

The BLAS that torch ships is tuned for large squares, and on x86 for Intel's cores. A step has many rows times
a small weight, for which `ops.tiles` serves any processor. The softmax kernels finish a row while it is in
cache. On a GPU, and in bfloat16, all of this is plain torch.
"""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from pgcl_dist.ops.devices import empty_rows
from pgcl_dist.ops.fused import arrays, uses_cpu_kernels
from pgcl_dist.ops.simd import LANES, inline, lesser, load, store
from pgcl_dist.ops.threads import num_parts, own_range, threaded_kernel
from pgcl_dist.ops.tiles import TILE_COLUMNS, TILE_ROWS, multiply_tile, spread_width

MAX_WEIGHTS = 1 << 17  # the kernel counts on them staying in the core's own cache
_BLOCK_ROWS, _BLOCK_TERMS = 8 * TILE_ROWS, 128  # of `a`, which stay in cache for all columns of the result
f32 = np.float32


def linear(h: Tensor, weight: Tensor) -> Tensor:
    """`h @ weight` with gradients, for `[..., in_channels]` and `[in_channels, out_channels]`."""
    return _Linear.apply(h, weight) if h.dim() == 2 and uses_cpu_kernels(h) else h @ weight


def fits_matmul_kernel(height: int, width: int) -> bool:
    """Whether our kernel serves a weight of this shape."""
    return width % LANES == 0 and 0 < height * width <= MAX_WEIGHTS


def matmul(h: Tensor, weight: Tensor) -> Tensor:
    """`h @ weight`, outside autograd."""
    if not uses_cpu_kernels(h):
        return h @ weight
    out = empty_rows(len(h), weight.shape[1])
    if not fits_matmul_kernel(*weight.shape):
        return torch.mm(h, weight, out=out)
    _multiply(*arrays(h, weight, _scratch(weight), out[None]), False)
    return out


def transposed_matmul(h: Tensor, grad: Tensor) -> Tensor:
    """`h.T @ grad`, outside autograd."""
    if not uses_cpu_kernels(h) or not fits_matmul_kernel(h.shape[1], grad.shape[1]):
        return h.T @ grad
    parts = h.new_zeros(num_parts(), h.shape[1], grad.shape[1])
    _multiply(*arrays(h, grad, _scratch(grad), parts), True)
    return parts.sum(0)


def _scratch(b: Tensor) -> Tensor:
    return b.new_empty(num_parts(), min(len(b), _BLOCK_TERMS), spread_width(b.shape[1]))


class _Linear(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, h: Tensor, weight: Tensor) -> Tensor:
        ctx.save_for_backward(h, weight)
        return matmul(h, weight)

    @staticmethod
    def backward(ctx: Any, *grads: Tensor) -> tuple[Tensor | None, Tensor]:
        (h, weight), (grad,) = ctx.saved_tensors, grads
        grad_h = matmul(grad, weight.T) if ctx.needs_input_grad[0] else None
        return grad_h, transposed_matmul(h, grad)


@threaded_kernel
def _multiply(
    part: int, parts: int, a: np.ndarray, b: np.ndarray, scratch: np.ndarray, out: np.ndarray, flips: bool
) -> None:
    """`out[0] = a @ b`. If it `flips`, `a.T @ b` is the sum of `out`. The parts share the rows of `a`."""
    start, stop = part * len(a) // parts, (part + 1) * len(a) // parts
    left, right = a[start:stop].T if flips else a[start:stop], b[start:stop] if flips else b
    result, copy = out[part] if flips else out[0][start:stop], scratch[part]
    for term in range(0, len(right), _BLOCK_TERMS):
        for row in range(lesser(_BLOCK_TERMS, len(right) - term)):
            for c in range(0, b.shape[1], LANES):
                store(copy, row, c, load(right, term + row, c))
        terms = left[:, term : term + _BLOCK_TERMS]
        for first in range(0, len(left), _BLOCK_ROWS):
            for column in range(0, b.shape[1], TILE_COLUMNS):
                for row in range(first, lesser(first + _BLOCK_ROWS, len(left)), TILE_ROWS):
                    multiply_tile(terms, copy, result, row, column, term > 0)


def softmax(logits: Tensor, sharpness: float, total: float) -> Tensor:
    """`total * softmax(sharpness * logits)` for each row of `[n, N]`, outside autograd."""
    if not uses_cpu_kernels(logits):
        return (logits * sharpness).softmax(1).mul_(total)
    out = empty_rows(*logits.shape)
    _softmax(*arrays(logits, logits.amax(1), out), f32(sharpness), f32(total))
    return out


def cross_entropy_(logits: Tensor, columns: Tensor, shares: Tensor, others: Tensor | None) -> Tensor:
    """The summed cross-entropy of `logits`, `[n, N]`, which are overwritten with its gradient.

    Row `i` has the target `shares[k]` at each of `columns[i, k]`, plus `others[i]` if that is given.
    """
    if uses_cpu_kernels(logits):
        losses, others = logits.new_empty(len(logits)), logits[:0] if others is None else others
        _cross_entropy(*arrays(logits, logits.amax(1), columns, shares, others, losses))
        return losses.sum()
    log_p = torch.log_softmax(logits, 1, out=logits)
    loss = -(log_p.gather(1, columns) * shares).sum()
    if others is not None:
        loss -= log_p.flatten() @ others.flatten()
    log_p.exp_().scatter_add_(1, columns, -shares.expand(columns.shape))
    if others is not None:
        logits -= others
    return loss


@inline
def _exp(x: Any) -> Any:
    """For `x <= 0`, as a power of two times a short series, which vectorises as a call to libm would not."""
    twos = f32(np.log2(np.e)) * x
    twos = f32(-100) if twos < f32(-100) else twos  # far lower, products would be denormal, which is slow
    whole = np.floor(twos + f32(0.5))
    r = (twos - whole) * f32(np.log(2))
    series = f32(1 / 24) + r * (f32(1 / 120) + r * (f32(1 / 720) + r * f32(1 / 5040)))
    series = f32(1) + r * (f32(1) + r * (f32(1 / 2) + r * (f32(1 / 6) + r * series)))
    return series * np.int32((np.int32(whole) + 127) << 23).view(np.float32)


@threaded_kernel
def _softmax(
    part: int,
    parts: int,
    logits: np.ndarray,
    largest: np.ndarray,
    out: np.ndarray,
    sharpness: Any,
    total: Any,
) -> None:
    for row in own_range(part, parts, len(logits)):
        top, mass = largest[row], f32(0)
        for column in range(logits.shape[1]):
            out[row, column] = _exp(sharpness * (logits[row, column] - top))
            mass += out[row, column]
        for column in range(logits.shape[1]):
            out[row, column] *= total / mass


@threaded_kernel
def _cross_entropy(
    part: int,
    parts: int,
    logits: np.ndarray,
    largest: np.ndarray,
    columns: np.ndarray,
    shares: np.ndarray,
    others: np.ndarray,
    losses: np.ndarray,
) -> None:
    """`others` may have no rows. With `shares`, each of its rows sums to one."""
    for row in own_range(part, parts, len(logits)):
        own, top, mass, loss = logits[row], largest[row], f32(0), f32(0)
        soft = others[row] if len(others) else own[:0]
        for k in range(len(shares)):
            loss += shares[k] * (top - own[columns[row, k]])
        for column in range(len(soft)):
            loss += soft[column] * (top - own[column])
        for column in range(len(own)):
            own[column] = _exp(own[column] - top)
            mass += own[column]
        for column in range(len(own)):
            own[column] *= f32(1) / mass
        for column in range(len(soft)):
            own[column] -= soft[column]
        for k in range(len(shares)):
            own[columns[row, k]] -= shares[k]
        losses[row] = loss + np.log(mass)
