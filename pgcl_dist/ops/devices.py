"""Which GPUs torch can use, how much memory they have free, and what to say when it runs out."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from itertools import takewhile

import torch

from pgcl_dist.console import say
from pgcl_dist.errors import PGCLError

# Which of this machine's cards torch can run on, why none, and what to do when memory runs out.


def usable_gpus() -> int:
    """The cards from `cuda:0` on that torch runs on. `device_count` also counts those that it only sees."""
    count = torch.cuda.device_count() if torch.cuda.is_available() else 0
    return len(list(takewhile(_has_kernels_for, range(count))))


def has_gpu() -> bool:
    """Usable or not. A build without CUDA counts none, but the driver's own tool gives them away."""
    return torch.cuda.device_count() > 0 or shutil.which("nvidia-smi") is not None


def why_no_gpu() -> str | None:
    """None if a card is usable."""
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
    """`device=auto` says why it takes the CPU, and `device=cuda` is refused."""
    if setting == "cuda":
        raise PGCLError(f"device=cuda, but {reason}. Set device=cpu or auto to go without.")
    say(f"Running on the CPU: {reason}.")


def _has_kernels_for(card: int) -> bool:
    """Machine code serves its own generation of cards, and PTX all later ones too."""
    if torch.version.hip:
        return True
    generation = torch.cuda.get_device_capability(card)[0]
    targets = (name.rstrip("af").split("_") for name in torch.cuda.get_arch_list())  # sm_90a, compute_120
    return any(
        int(version[:-1]) == generation or (kind == "compute" and int(version[:-1]) < generation)
        for kind, version in targets
    )


@contextmanager
def explain_out_of_memory(settings: str) -> Iterator[None]:
    try:
        yield
    except (MemoryError, RuntimeError) as error:
        # On the CPU torch raises a plain RuntimeError.
        if isinstance(error, MemoryError | torch.OutOfMemoryError) or "can't allocate memory" in str(error):
            raise PGCLError(f"Out of memory. Lower {settings}.") from error
        raise


# How much of a card's memory this process can still use.


def free_bytes(device: torch.device) -> int:
    """The driver counts the blocks that torch has freed, but keeps for reuse, as taken."""
    kept = torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device)
    return torch.cuda.mem_get_info(device)[0] + kept
