"""Devices and their memory: which GPUs torch can use, what they have free, and the CPU's reused buffers."""

import shutil
import weakref
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from itertools import takewhile

import numpy as np
import torch
from torch import Tensor

from pgcl_dist.console import say
from pgcl_dist.errors import PGCLError

_MIN_VALUES, _LINE = 1 << 16, 16  # floats in a block worth keeping, and in a cache line
_free: dict[int, list[np.ndarray]] = defaultdict(list)


def usable_gpus() -> int:
    """How many GPUs from `cuda:0` on torch can run on. `device_count` also counts those that it only sees."""
    count = torch.cuda.device_count() if torch.cuda.is_available() else 0
    return len(list(takewhile(_has_kernels_for, range(count))))


def has_gpu() -> bool:
    """Whether there is a GPU, usable or not. A torch without CUDA counts none, but `nvidia-smi` tells."""
    return torch.cuda.device_count() > 0 or shutil.which("nvidia-smi") is not None


def why_no_gpu() -> str | None:
    """The reason that torch can use no GPU, as part of a sentence; None if it can use one."""
    if usable_gpus():
        return None
    build = f"torch {torch.__version__}"
    if not torch.backends.cuda.is_built():
        return f"{build} was built without CUDA"
    if not torch.cuda.device_count():
        return f"{build} finds no GPU"
    if torch.cuda.is_available():
        return f"{build} has no kernels for the {torch.cuda.get_device_name(0)}; install a build that has"
    return (
        f"{build} is built for CUDA {torch.version.cuda}, which does not start on this NVIDIA driver "
        "(CUDA 13 needs driver 580); update the driver, or install a torch built for an older CUDA"
    )


@cache  # so that it is said once
def fall_back_to_cpu(setting: str, reason: str) -> None:
    """Says why the CPU is used if the device `setting` is `auto`, and raises an error if it is `cuda`."""
    if setting == "cuda":
        raise PGCLError(f"device=cuda, but {reason}. To run on the CPU, set device=cpu or device=auto.")
    say(f"Running on the CPU: {reason}.")


def _has_kernels_for(gpu: int) -> bool:
    """Machine code serves its own generation of GPUs, and PTX all later ones too."""
    if torch.version.hip:
        return True
    generation = torch.cuda.get_device_capability(gpu)[0]
    targets = (name.rstrip("af").split("_") for name in torch.cuda.get_arch_list())  # sm_90a, compute_120
    return any(
        int(version[:-1]) == generation or (kind == "compute" and int(version[:-1]) < generation)
        for kind, version in targets
    )


@contextmanager
def explain_out_of_memory(settings: str) -> Iterator[None]:
    """Turns running out of memory in the block into an error that names the `settings` to lower."""
    try:
        yield
    except (MemoryError, RuntimeError) as error:
        # On the CPU torch raises a plain RuntimeError.
        if isinstance(error, MemoryError | torch.OutOfMemoryError) or "can't allocate memory" in str(error):
            raise PGCLError(f"Out of memory. Lower {settings}.") from error
        raise


def free_bytes(device: torch.device) -> int:
    """The GPU memory that this process can still use, with the blocks that torch keeps for reuse."""
    kept = torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device)
    return torch.cuda.mem_get_info(device)[0] + kept


def empty_rows(num_rows: int, width: int) -> Tensor:
    """An uninitialised float32 `[num_rows, width]` on the CPU, whose memory is reused once no tensor has it.

    The C allocator would hand so large a block back to the system, and each step would fault it in again.
    """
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
    """Frees the memory that `empty_rows` keeps for reuse."""
    _free.clear()
