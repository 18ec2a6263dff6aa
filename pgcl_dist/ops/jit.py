"""How every CPU kernel is compiled: cached on disk between runs, and free of the GIL."""

from collections.abc import Callable
from typing import Any

import numba

Kernel = Callable[..., Any]

# Fast math, less the flags that would let a NaN or an infinity pass unnoticed.
_FLOAT_FLAGS = {"contract", "reassoc", "nsz", "arcp"}
_OPTIONS: dict[str, Any] = {"cache": True, "nogil": True, "error_model": "numpy", "fastmath": _FLOAT_FLAGS}


def kernel(function: Kernel) -> Kernel:
    return numba.njit(**_OPTIONS)(function)


def parallel_kernel(function: Kernel) -> Kernel:
    """A kernel with `prange` loops, on as many threads as torch uses. Call it from one thread at a time."""
    compiled = numba.njit(parallel=True, **_OPTIONS)(function)

    def launch(*arguments: Any) -> Any:
        import torch  # here, since importing tables needs none

        threads = torch.get_num_threads()
        numba.set_num_threads(min(threads, numba.config.NUMBA_NUM_THREADS))  # type: ignore[attr-defined]
        # Starting numba's pool resets the OpenMP thread count that torch shares with it.
        if torch.get_num_threads() != threads:
            torch.set_num_threads(threads)
        return compiled(*arguments)

    return launch
