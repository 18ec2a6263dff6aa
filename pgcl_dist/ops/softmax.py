"""Softmax and cross-entropy over rows of logits. The CPU kernels finish a row while it is in cache."""

from typing import Any

import numpy as np
import torch
from numba import prange
from torch import Tensor

from pgcl_dist.ops.buffers import empty_rows
from pgcl_dist.ops.fused import arrays, has_kernels
from pgcl_dist.ops.jit import parallel_kernel
from pgcl_dist.ops.kernels import inline, signed

f32 = np.float32


def softmax(logits: Tensor, sharpness: float, total: float) -> Tensor:
    """`total * softmax(sharpness * logits)`, outside autograd."""
    if not has_kernels(logits):
        return (logits * sharpness).softmax(1).mul_(total)
    out = empty_rows(*logits.shape)
    _softmax(*arrays(logits, logits.amax(1), out), f32(sharpness), f32(total))
    return out


def cross_entropy_(logits: Tensor, diagonal: int, own_share: float, others: Tensor | None) -> Tensor:
    """The loss for `own_share` on `diagonal` plus `others` as the target. `logits` become its gradient."""
    if has_kernels(logits):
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
