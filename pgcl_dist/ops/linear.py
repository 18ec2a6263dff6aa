"""`h @ weight` for very many rows and a small weight, which is most of a step's arithmetic.

The BLAS that torch ships leaves much of an AMD core's AVX-512 unused on this shape. The kernel here keeps
a 4 x 64 block of the result in 16 of that instruction set's registers; other CPUs stay with torch's
product, which is near their peak once it writes into a reused buffer.
"""

from typing import Any

import numpy as np
import torch
from numba import prange
from torch import Tensor

from pgcl_dist.ops.buffers import empty_rows
from pgcl_dist.ops.fused import arrays, has_kernels
from pgcl_dist.ops.jit import parallel_kernel
from pgcl_dist.ops.kernels import at, inline, signed
from pgcl_dist.ops.simd import LANES, add_scaled, load, store, zeros

HAS_WIDE_REGISTERS = torch.backends.cpu.get_cpu_capability() == "AVX512"
MAX_WEIGHTS = 1 << 17  # the kernel counts on them staying in the core's own cache
_CHUNK = 64  # rows that a thread takes at a time


def linear(h: Tensor, weight: Tensor) -> Tensor:
    return _Linear.apply(h, weight) if h.dim() == 2 and has_kernels(h) else h @ weight


def suits_kernel(height: int, width: int) -> bool:
    return HAS_WIDE_REGISTERS and width % LANES == 0 and height * width <= MAX_WEIGHTS


def panels_of(weight: Tensor) -> Tensor:
    """`[panels, height, LANES]`. Columns of a wide matrix would crowd into a few of the cache's sets."""
    return weight.unflatten(1, (-1, LANES)).transpose(0, 1)


def product(h: Tensor, weight: Tensor) -> Tensor:
    """`h @ weight`, outside autograd."""
    if not has_kernels(h):
        return h @ weight
    out = empty_rows(len(h), weight.shape[1])
    if not suits_kernel(*weight.shape):
        return torch.mm(h, weight, out=out)
    _multiply(*arrays(h, panels_of(weight), out))
    return out


def transposed_product(h: Tensor, grad: Tensor) -> Tensor:
    """`h.T @ grad`, outside autograd."""
    if not has_kernels(h) or not suits_kernel(h.shape[1], grad.shape[1]):
        return h.T @ grad
    parts = h.new_zeros(torch.get_num_threads(), h.shape[1], grad.shape[1])
    _multiply_transposed(*arrays(h, grad, parts))
    return parts.sum(0)


class _Linear(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, h: Tensor, weight: Tensor) -> Tensor:
        ctx.save_for_backward(h, weight)
        return product(h, weight)

    @staticmethod
    def backward(ctx: Any, *grads: Tensor) -> tuple[Tensor | None, Tensor]:
        (h, weight), (grad,) = ctx.saved_tensors, grads
        grad_h = product(grad, weight.T) if ctx.needs_input_grad[0] else None
        return grad_h, transposed_product(h, grad)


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
