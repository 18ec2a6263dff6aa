"""How every CPU kernel is compiled: cached on disk between runs, free of the GIL, and safe after a fork."""

import os
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from types import FunctionType
from typing import Any

import numba
from numba.core import event

from pgcl_dist.console import say
from pgcl_dist.errors import PGCLError
from pgcl_dist.process import is_forked
from pgcl_dist.storage.cache_root import cache_root

Kernel = Callable[..., Any]

KERNELS = "kernels"  # their folder in the cache
# Fast math, less the flags that would let a NaN or an infinity pass unnoticed.
_FLOAT_FLAGS = {"contract", "reassoc", "nsz", "arcp"}
_OPTIONS: dict[str, Any] = {
    "nogil": True,
    "error_model": "numpy",
    "fastmath": _FLOAT_FLAGS,
    "no_cfunc_wrapper": True,
}
_numba_config: Any = numba.config  # its attributes are made at run time


def kernel(function: Kernel) -> Kernel:
    """A function compiled for one thread. It compiles soonest if its caller allocates the arrays."""
    return compiled(function)


def parallel_kernel(function: Kernel) -> Kernel:
    """A kernel with `prange` loops, on as many threads as torch uses. Call it from one thread at a time.

    Unlike `threads.threaded_kernel` it can allocate, but it takes longer to compile.
    """
    loops = compiled(function, parallel=True)

    def launch(*arguments: Any) -> Any:
        if is_forked():  # numba ends a forked child that enters a parallel loop, even with one thread
            return _serial(function)(*arguments)
        start_threads()
        return loops(*arguments)

    return launch


def start_threads() -> None:
    """Gives numba's parallel loops as many threads as torch uses."""
    import torch  # here, since importing tables needs none

    threads = torch.get_num_threads()
    numba.set_num_threads(min(threads, _numba_config.NUMBA_NUM_THREADS))
    # Starting numba's pool resets the OpenMP thread count that torch shares with it.
    if torch.get_num_threads() != threads:
        torch.set_num_threads(threads)


def compiled(function: Kernel, **options: Any) -> Kernel:
    """Cached where numba chooses. If it can write nowhere, in our cache; failing that, not at all."""
    jit = numba.njit(cache=True, **options, **_OPTIONS)
    with suppress(RuntimeError):
        return jit(function)
    usual = _numba_config.CACHE_DIR
    try:
        _numba_config.CACHE_DIR = str(cache_root() / KERNELS)  # read once, as a function is decorated
        return jit(function)
    except (RuntimeError, PGCLError):
        return numba.njit(**options, **_OPTIONS)(function)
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


class _CompileNotice(event.Listener):
    """Explains the wait, once. Numba reports only the functions that its cache lacks."""

    has_spoken = False

    def on_start(self, event: Any) -> None:
        if not self.has_spoken and event.data["dispatcher"].py_func.__module__.startswith("pgcl_dist."):
            self.has_spoken = True
            say("Compiling kernels for this processor. It takes some seconds, and later commands reuse them.")

    def on_end(self, event: Any) -> None:
        pass


def _keep_to_one_thread() -> None:
    """OpenMP's threads do not survive a fork, and the next parallel loop would wait for them for ever."""
    if torch := sys.modules.get("torch"):
        torch.set_num_threads(1)
    if pools := sys.modules.get("threadpoolctl"):  # loaded by scikit-learn, which has an OpenMP of its own
        pools.threadpool_limits(1, "openmp")


event.register("numba:compile", _CompileNotice())
os.register_at_fork(after_in_child=_keep_to_one_thread)
