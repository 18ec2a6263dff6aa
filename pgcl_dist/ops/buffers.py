"""Reuses the kernels' large outputs from step to step.

The C allocator hands such blocks back to the system, and faulting them in again costs a fifth of a step.
"""

import weakref
from collections import defaultdict

import numpy as np
import torch
from torch import Tensor

_MIN_VALUES, _LINE = 1 << 16, 16  # floats in a block worth keeping, and in a cache line
_free: dict[int, list[np.ndarray]] = defaultdict(list)


def empty_rows(num_rows: int, width: int) -> Tensor:
    """Uninitialised float32. Its memory comes back here when the last tensor that shares it is gone."""
    size = num_rows * width
    if size < _MIN_VALUES:
        return torch.empty(num_rows, width, dtype=torch.float32)
    capacity = 1 << (size - 1).bit_length()
    blocks = _free[capacity]
    try:
        block = blocks.pop()
    except IndexError:
        block = np.empty(capacity + _LINE, np.float32)
    start = -(block.ctypes.data // block.itemsize) % _LINE
    rows = block[start : start + size].reshape(num_rows, width)
    weakref.finalize(rows, blocks.append, block)
    return torch.from_numpy(rows)


def release_buffers() -> None:
    _free.clear()
