"""Clocks, memory meters and the choice of vector instructions, which the benchmarks share."""

import argparse
import multiprocessing
import os
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, Self, TypeVar

import psutil
import torch

T = TypeVar("T")
CPU = torch.device("cpu")
# What each library reads as it loads, to leave an x86 processor's wider instructions unused.
VECTORS: dict[str, dict[str, str]] = {
    "native": {},
    "avx2": {
        "NUMBA_CPU_NAME": "haswell",
        "NUMBA_CPU_FEATURES": "+avx2,+fma",
        "ATEN_CPU_CAPABILITY": "avx2",
        "MKL_ENABLE_INSTRUCTIONS": "AVX2",
        "ONEDNN_MAX_CPU_ISA": "AVX2",
        "OPENBLAS_CORETYPE": "Haswell",
        "NPY_DISABLE_CPU_FEATURES": "X86_V4 AVX512_ICL AVX512_SPR",
    },
    "sse": {
        "NUMBA_CPU_NAME": "nehalem",
        "NUMBA_CPU_FEATURES": "+sse4.2",
        "ATEN_CPU_CAPABILITY": "default",
        "MKL_ENABLE_INSTRUCTIONS": "SSE4_2",
        "ONEDNN_MAX_CPU_ISA": "SSE41",
        "OPENBLAS_CORETYPE": "Nehalem",
        "NPY_DISABLE_CPU_FEATURES": "X86_V3 X86_V4 AVX512_ICL AVX512_SPR",
    },
}


def parse_with_vectors(
    parser: argparse.ArgumentParser, arguments: list[str] | None = None
) -> argparse.Namespace:
    """`parser.parse_args`, with the option `--vectors`: `avx2` measures as if the processor had no AVX-512.

    The libraries are loaded by now, so the program starts again with their variables set. The processes that
    it starts inherit them.
    """
    parser.add_argument("--vectors", choices=VECTORS, default="native", help="the widest x86 vectors to use")
    options = parser.parse_args(arguments)
    if not VECTORS[options.vectors].items() <= os.environ.items():
        os.execve(sys.executable, [sys.executable, *sys.orig_argv[1:]], os.environ | VECTORS[options.vectors])
    return options


def in_new_process(function: Callable[..., T], *arguments: Any) -> T:
    """So that one contender's heap and caches neither help nor hinder the next."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


_residents: list[Any] = []


def _move_in(build: Callable[..., Any], *arguments: Any) -> None:
    _residents.append(build(*arguments))


def _call_resident(method: str) -> Any:
    return getattr(_residents[0], method)()


@contextmanager
def living_apart(build: Callable[..., Any], *arguments: Any) -> Iterator[Callable[[str], Any]]:
    """Builds an object in a new process, and yields a function that calls its methods by name."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        pool.submit(_move_in, build, *arguments).result()
        yield lambda method: pool.submit(_call_resident, method).result()


def process_tree(pid: int) -> list[psutil.Process]:
    with suppress(psutil.NoSuchProcess):
        root = psutil.Process(pid)
        return [root, *root.children(recursive=True)]
    return []


@contextmanager
def running(command: list[str], log: Path, **options: Any) -> Iterator[subprocess.Popen[bytes]]:
    """The command's process. If it outlasts the block, it is ended with all its descendants."""
    with log.open("ab") as file, subprocess.Popen(command, stdout=file, stderr=file, **options) as process:
        try:
            yield process
        finally:
            for member in process_tree(process.pid) if process.poll() is None else []:
                with suppress(psutil.NoSuchProcess):
                    member.kill()


def now(device: torch.device = CPU) -> float:
    if device.type == "cuda":
        torch.cuda.synchronize(device)
    return time.perf_counter()


def _resident_bytes(pid: int | str, kind: str) -> int:
    with suppress(OSError, IndexError):  # the process has ended
        return 1024 * int(Path(f"/proc/{pid}/status").read_text().split(f"Rss{kind}:")[1].split()[0])
    return 0


def private_bytes() -> int:
    """Resident memory that no file backs, as Linux reports it. Mapped stores can be evicted; this cannot."""
    return _resident_bytes("self", "Anon")


def private_bytes_of_trees(roots: list[int]) -> int:
    """Of these processes and their descendants. Shared memory, such as Ray's object store, counts once."""
    pids = [member.pid for root in roots for member in process_tree(root)]
    shared = max((_resident_bytes(pid, "Shmem") for pid in pids), default=0)
    return shared + sum(_resident_bytes(pid, "Anon") for pid in pids)


class PeakMemory:
    """The most that `meter` showed: by default, this process's private memory."""

    def __init__(self, meter: Callable[[], int] = private_bytes, every_seconds: float = 0.005) -> None:
        self._meter, self._every_seconds = meter, every_seconds

    def __enter__(self) -> Self:
        self.start = self.peak = self._meter()
        self._stop = threading.Event()
        self._thread = threading.Thread(target=self._watch, daemon=True)
        self._thread.start()
        return self

    def _watch(self) -> None:
        while not self._stop.wait(self._every_seconds):
            self.peak = max(self.peak, self._meter())

    def __exit__(self, *_: object) -> None:
        self._stop.set()
        self._thread.join()
