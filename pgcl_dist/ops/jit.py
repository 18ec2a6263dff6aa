"""How every CPU kernel is compiled: cached on disk between runs, free of the GIL, and safe after a fork."""

import os
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from types import FunctionType
from typing import Any

import numba

from pgcl_dist.errors import PGCLError
from pgcl_dist.process import is_forked
from pgcl_dist.storage.cache_root import cache_root

Kernel = Callable[..., Any]

KERNELS = "kernels"  # their folder in the cache
# Fast math, less the flags that would let a NaN or an infinity pass unnoticed.
_FLOAT_FLAGS = {"contract", "reassoc", "nsz", "arcp"}
_OPTIONS: dict[str, Any] = {"nogil": True, "error_model": "numpy", "fastmath": _FLOAT_FLAGS}
_numba_config: Any = numba.config  # its attributes are made at run time


def kernel(function: Kernel) -> Kernel:
    return _compiled(function, parallel=False)


def parallel_kernel(function: Kernel) -> Kernel:
    """A kernel with `prange` loops, on as many threads as torch uses. Call it from one thread at a time."""
    compiled = _compiled(function, parallel=True)

    def launch(*arguments: Any) -> Any:
        if is_forked():  # numba ends a forked child that enters a parallel loop, even with one thread
            return _serial(function)(*arguments)
        import torch  # here, since importing tables needs none

        threads = torch.get_num_threads()
        numba.set_num_threads(min(threads, _numba_config.NUMBA_NUM_THREADS))
        # Starting numba's pool resets the OpenMP thread count that torch shares with it.
        if torch.get_num_threads() != threads:
            torch.set_num_threads(threads)
        return compiled(*arguments)

    return launch


def _compiled(function: Kernel, parallel: bool) -> Kernel:
    """Cached where numba chooses. If it can write nowhere, in our cache; failing that, not at all."""
    jit = numba.njit(cache=True, parallel=parallel, **_OPTIONS)
    with suppress(RuntimeError):
        return jit(function)
    usual = _numba_config.CACHE_DIR
    try:
        _numba_config.CACHE_DIR = str(cache_root() / KERNELS)  # read once, as a function is decorated
        return jit(function)
    except (RuntimeError, PGCLError):
        return numba.njit(parallel=parallel, **_OPTIONS)(function)
    finally:
        _numba_config.CACHE_DIR = usual


@cache
def _serial(function: Kernel) -> Kernel:
    """Under a name of its own, since numba's cache does not tell the options apart."""
    twin = FunctionType(
        function.__code__, function.__globals__, argdefs=function.__defaults__, closure=function.__closure__
    )
    twin.__qualname__ = f"{function.__qualname__}_serial"
    return kernel(twin)


def _keep_to_one_thread() -> None:
    """OpenMP's threads do not survive a fork, and the next parallel loop would wait for them for ever."""
    if torch := sys.modules.get("torch"):
        torch.set_num_threads(1)
    if pools := sys.modules.get("threadpoolctl"):  # loaded by scikit-learn, which has an OpenMP of its own
        pools.threadpool_limits(1, "openmp")


os.register_at_fork(after_in_child=_keep_to_one_thread)
