"""Clocks and memory meters that the benchmarks share."""

import multiprocessing
import threading
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Self, TypeVar

import torch

T = TypeVar("T")
CPU = torch.device("cpu")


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


def now(device: torch.device = CPU) -> float:
    if device.type == "cuda":
        torch.cuda.synchronize(device)
    return time.perf_counter()


class Phases:
    """Seconds spent under each name."""

    def __init__(self, device: torch.device = CPU) -> None:
        self.device = device
        self.seconds: dict[str, float] = defaultdict(float)

    @contextmanager
    def __call__(self, name: str) -> Iterator[None]:
        start = now(self.device)
        yield
        self.seconds[name] += now(self.device) - start


def private_bytes() -> int:
    """Resident memory that no file backs, as Linux reports it. Mapped stores can be evicted; this cannot."""
    return 1024 * int(Path("/proc/self/status").read_text().split("RssAnon:")[1].split()[0])


class PeakMemory:
    """The most private memory that this process held, sampled every few milliseconds."""

    def __enter__(self) -> Self:
        self.start = self.peak = private_bytes()
        self._stop = threading.Event()
        self._thread = threading.Thread(target=self._watch, daemon=True)
        self._thread.start()
        return self

    def _watch(self) -> None:
        while not self._stop.wait(0.005):
            self.peak = max(self.peak, private_bytes())

    def __exit__(self, *_: object) -> None:
        self._stop.set()
        self._thread.join()
