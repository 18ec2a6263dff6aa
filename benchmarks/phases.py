"""A clock for the phases of a run. It loads no library, so it can start before a command's own imports."""

import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager


class Phases:
    """Seconds spent under each name. A phase inside another counts for the inner one alone."""

    def __init__(self, now: Callable[[], float] = time.perf_counter) -> None:
        self._now = now
        self.seconds: dict[str, float] = defaultdict(float)

    @contextmanager
    def __call__(self, name: str) -> Iterator[None]:
        start, counted = self._now(), sum(self.seconds.values())
        yield
        inner = sum(self.seconds.values()) - counted
        self.seconds[name] += self._now() - start - inner
