"""The dense arithmetic of a step on the CPU: matrix products, softmax and cross-entropy.

The BLAS that torch ships leaves much of an AMD core's AVX-512 unused on many rows times a small weight. Our
kernel keeps a 4 x 64 block of the result in 16 of its registers. Other CPUs keep torch's product. The softmax
kernels finish a row while it is in cache. On a GPU, and in bfloat16, all of this is plain torch.
"""

from typing import Any

import numpy as np
import torch
from numba import prange
from torch import Tensor

from pgcl_dist.ops.devices import empty_rows
from pgcl_dist.ops.fused import arrays, uses_cpu_kernels
from pgcl_dist.ops.jit import parallel_kernel
from pgcl_dist.ops.simd import LANES, add_scaled, at, inline, load, signed, store, zeros

HAS_AVX512 = torch.backends.cpu.get_cpu_capability() == "AVX512"
MAX_WEIGHTS = 1 << 17  # the kernel counts on them staying in the core's own cache
_CHUNK = 64  # rows that a thread takes at a time
f32 = np.float32


def linear(h: Tensor, weight: Tensor) -> Tensor:
    """`h @ weight` with gradients, for `[..., in_channels]` and `[in_channels, out_channels]`."""
    return _Linear.apply(h, weight) if h.dim() == 2 and uses_cpu_kernels(h) else h @ weight


def fits_matmul_kernel(height: int, width: int) -> bool:
    """Whether our kernel serves a weight of this shape on this CPU."""
    return HAS_AVX512 and width % LANES == 0 and height * width <= MAX_WEIGHTS


def column_panels(weight: Tensor) -> Tensor:
    """`weight` as `[panels, height, LANES]`. A wide matrix's columns would crowd into a few cache sets."""
    return weight.unflatten(1, (-1, LANES)).transpose(0, 1)


def matmul(h: Tensor, weight: Tensor) -> Tensor:
    """`h @ weight`, outside autograd."""
    if not uses_cpu_kernels(h):
        return h @ weight
    out = empty_rows(len(h), weight.shape[1])
    if not fits_matmul_kernel(*weight.shape):
        return torch.mm(h, weight, out=out)
    _multiply(*arrays(h, column_panels(weight), out))
    return out


def transposed_matmul(h: Tensor, grad: Tensor) -> Tensor:
    """`h.T @ grad`, outside autograd."""
    if not uses_cpu_kernels(h) or not fits_matmul_kernel(h.shape[1], grad.shape[1]):
        return h.T @ grad
    parts = h.new_zeros(torch.get_num_threads(), h.shape[1], grad.shape[1])
    _multiply_transposed(*arrays(h, grad, parts))
    return parts.sum(0)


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


@inline
def _block(
    a: np.ndarray, b: Any, b_c: int, out: np.ndarray, row: int, c: int, terms: Any, adds: bool
) -> None:
    """Four rows of `a[:, terms] @ b[terms, b_c:]`. Past the end the last row repeats, which does no harm."""
    last = len(out) - 1
    r0, r1, r2, r3 = at(row), at(min(row + 1, last)), at(min(row + 2, last)), at(min(row + 3, last))
    t0 = t1 = t2 = t3 = zeros()
    if adds:
        t0, t1, t2, t3 = load(out, r0, c), load(out, r1, c), load(out, r2, c), load(out, r3, c)
    for term in terms:
        k, lanes = at(term), load(b, term, b_c)
        t0, t1 = add_scaled(t0, a[r0, k], lanes), add_scaled(t1, a[r1, k], lanes)
        t2, t3 = add_scaled(t2, a[r2, k], lanes), add_scaled(t3, a[r3, k], lanes)
    store(out, r0, c, t0)
    store(out, r1, c, t1)
    store(out, r2, c, t2)
    store(out, r3, c, t3)


@parallel_kernel
def _multiply(a: np.ndarray, panels: np.ndarray, out: np.ndarray) -> None:
    for chunk in prange(-(-len(a) // _CHUNK)):
        first = signed(chunk) * _CHUNK
        for number in range(len(panels)):
            panel = panels[number]
            for row in range(first, min(first + _CHUNK, len(a)), 4):
                _block(a, panel, 0, out, row, number * LANES, range(len(panel)), False)


@parallel_kernel
def _multiply_transposed(a: np.ndarray, b: np.ndarray, parts: np.ndarray) -> None:
    """`a.T @ b` is the sum of `parts`: each thread adds up its own share of the rows."""
    for part in prange(len(parts)):
        start, stop = signed(part) * len(a) // len(parts), signed(part + 1) * len(a) // len(parts)
        transposed, out = a.T, parts[part]
        for first in range(start, stop, _CHUNK):
            for c in range(0, b.shape[1], LANES):
                for row in range(0, len(out), 4):
                    _block(transposed, b, c, out, row, c, range(first, min(first + _CHUNK, stop)), True)


def softmax(logits: Tensor, sharpness: float, total: float) -> Tensor:
    """`total * softmax(sharpness * logits)` for each row of `[n, N]`, outside autograd."""
    if not uses_cpu_kernels(logits):
        return (logits * sharpness).softmax(1).mul_(total)
    out = empty_rows(*logits.shape)
    _softmax(*arrays(logits, logits.amax(1), out), f32(sharpness), f32(total))
    return out


def cross_entropy_(logits: Tensor, diagonal: int, own_share: float, others: Tensor | None) -> Tensor:
    """The summed cross-entropy of `logits`, `[n, N]`, which are overwritten with its gradient.

    Row `i` has the target `own_share` at column `diagonal + i`, plus `others[i]` if that is given.
    """
    if uses_cpu_kernels(logits):
        losses, others = logits.new_empty(len(logits)), logits[:0] if others is None else others
        _cross_entropy(*arrays(logits, logits.amax(1), others, losses), diagonal, f32(own_share))
        return losses.sum()
    log_p = torch.log_softmax(logits, 1, out=logits)
    loss = -own_share * log_p.diagonal(diagonal).sum()
    if others is not None:
        loss -= log_p.flatten() @ others.flatten()
    log_p.exp_().diagonal(diagonal).sub_(own_share)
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


@parallel_kernel
def _softmax(logits: np.ndarray, largest: np.ndarray, out: np.ndarray, sharpness: Any, total: Any) -> None:
    for row in prange(len(logits)):
        top, mass = largest[row], f32(0)
        for column in range(logits.shape[1]):
            out[row, column] = _exp(sharpness * (logits[row, column] - top))
            mass += out[row, column]
        for column in range(logits.shape[1]):
            out[row, column] *= total / mass


@parallel_kernel
def _cross_entropy(
    logits: np.ndarray, largest: np.ndarray, others: np.ndarray, losses: np.ndarray, diagonal: int, own: Any
) -> None:
    """`others` may have no rows. With `own`, each of its rows sums to one."""
    for row in prange(len(logits)):
        top, mass, paired = largest[row], f32(0), signed(row) + diagonal
        loss = own * (top - logits[row, paired])
        for column in range(logits.shape[1] if len(others) else 0):
            loss += others[row, column] * (top - logits[row, column])
        for column in range(logits.shape[1]):
            logits[row, column] = _exp(logits[row, column] - top)
            mass += logits[row, column]
        for column in range(logits.shape[1]):
            logits[row, column] *= f32(1) / mass
        for column in range(logits.shape[1] if len(others) else 0):
            logits[row, column] -= others[row, column]
        logits[row, paired] -= own
        losses[row] = loss + np.log(mass)
