"""Divides ranges of rows over Ray's workers, on any nodes. A lost worker's ranges are done again."""

import os
import pickle
import uuid
import weakref
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from functools import cache, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np
import ray
from ray.exceptions import RayActorError, RayTaskError

from pgcl_dist.cluster.session import connect
from pgcl_dist.cluster.sharing import dumps
from pgcl_dist.cluster.workers import Workers, plan_workers, wait_for
from pgcl_dist.config import Config
from pgcl_dist.console import counted, say
from pgcl_dist.errors import PGCLError
from pgcl_dist.ops.rows import LazyRows, RowMapper, Rows, call_on, ranges_of
from pgcl_dist.storage.arrays import create_array, open_array
from pgcl_dist.storage.cache import cache_dir
from pgcl_dist.storage.files import explain_full_disk, scratch_folder

if TYPE_CHECKING:
    from pgcl_dist.cluster.trainer import WorkerGroup

T = TypeVar("T")

QUEUED = 2  # ranges for each worker, so that none waits for the driver and the driver's memory stays bounded


class ClusterMapper(RowMapper):
    """Ray is joined or started only once there is work."""

    def __init__(self, config: Config) -> None:
        super().__init__(cache_dir("views"))
        self._config, self._sessions, self._stack = config, 0, ExitStack()
        self._actors: list[Any] = []
        self._group: WorkerGroup | None = None
        self._folder: Path | None = None

    @contextmanager
    def session(self) -> Iterator[None]:
        self._sessions += 1
        try:
            yield
        finally:
            self._sessions -= 1
            if not self._sessions:
                self._stop_workers()
                self._folder = None
                self._stack.close()

    def map(
        self, function: Callable[[slice], T], ranges: Iterable[slice], on_device: bool = False
    ) -> Iterator[T]:
        missing, failures = deque(ranges), 0
        with self.session():
            self.connect()
            work = uuid.uuid4().hex, ray.put(dumps(function)), on_device
            while missing:
                try:
                    yield from self._do_missing(work, missing)
                except RayTaskError as error:
                    # Without the remote traceback that Ray adds.
                    raise error.cause if isinstance(error.cause, PGCLError) else error from None
                except RayActorError as error:
                    self._stop_workers()
                    if (failures := failures + 1) > self._config.cluster.max_failures:
                        raise PGCLError(f"The workers failed {counted(failures, 'time')}.\n{error}") from None
                    say("A worker was lost. Its rows are being computed again.")

    def collect(self, rows: Rows, path: Path | None = None) -> np.ndarray:
        """Always into a named file, so that the workers can read the result in turn."""
        if isinstance(rows, np.ndarray):
            return rows
        with self.session():
            target = path or self.connect() / f"{uuid.uuid4().hex}.npy"
            create_array(target, rows.shape, rows.dtype)
            self.connect()
            ranges, home = ranges_of(rows), ray.get_runtime_context().get_node_id()
            results = self.map(partial(_write_or_return, rows, target, home), ranges, on_device=True)
            for part, values in zip(ranges, results, strict=True):
                if values is not None:
                    _write(target, part, len(rows), values)
            out = open_array(target)
        if path is None:
            weakref.finalize(out.base, target.unlink, missing_ok=True)
        return out

    def inherit(self, group: "WorkerGroup") -> None:
        """Work on the workers that `group` keeps, which have loaded our code and the graph, and end them."""
        self._group = group

    def connect(self) -> Path:
        """Holds Ray for the rest of the session. Returns the session's scratch folder."""
        if self._folder is None:
            self._stack.enter_context(connect(self._config.cluster))
            self._folder = self._stack.enter_context(scratch_folder(self.scratch))
        return self._folder

    def _do_missing(self, work: tuple[Any, ...], missing: deque[slice]) -> Iterator[Any]:
        calls, in_flight = deque(self._calls()), deque[ray.ObjectRef]()
        while missing:
            while len(in_flight) < min(QUEUED * len(calls), len(missing)):
                # In a list, the function is fetched only by a worker that does not have it yet.
                in_flight.append(calls[0]([work], missing[len(in_flight)]))
                calls.rotate()
            result = ray.get(in_flight.popleft())
            missing.popleft()
            yield result

    def _calls(self) -> list[Callable[..., ray.ObjectRef]]:
        """For each worker, what submits a `_Worker.call` to it."""
        if (group := self._group) and group.actors:
            patient = (actor.execute.options(max_task_retries=-1) for actor in group.actors)  # as ours below
            return [partial(execute.remote, _call_as_guest, group.workers) for execute in patient]
        self._actors = self._actors or self._start_workers()
        return [actor.call.remote for actor in self._actors]

    def _start_workers(self) -> list[Any]:
        wanted = plan_workers(self._config)
        workers = wait_for(wanted, self._config.cluster.wait_seconds, fewest=1)
        if (count := workers.count) < wanted.count:
            say(f"There is room for {count} of {wanted.count} workers. Going on with {count}.")
        # With retries, a silent worker counts as lost only once Ray knows the fate of its node.
        actor: Any = ray.remote(
            num_cpus=workers.cpus, num_gpus=workers.gpus, max_task_retries=-1, scheduling_strategy="DEFAULT"
        )(_Worker)
        return [actor.remote(workers) for _ in range(workers.count)]

    def _stop_workers(self) -> None:
        if self._group:
            self._group.end()
        while self._actors:
            ray.kill(self._actors.pop())


class _Worker:
    """An actor, so that it keeps its card, and what a function has loaded, from range to range."""

    def __init__(self, workers: Workers) -> None:
        self._device, self._name = workers.enter(), ""

    def call(self, work: list[tuple[str, ray.ObjectRef, bool]], part: slice) -> Any:
        ((name, function, on_device),) = work
        if name != self._name:
            self._function, self._name = pickle.loads(ray.get(function)), name
        return call_on(self._device if on_device else None, self._function, part)


def _call_as_guest(workers: Workers, *arguments: Any) -> Any:
    """`_Worker.call` in an actor of Ray Train's."""
    return _guest(workers).call(*arguments)


_guest = cache(_Worker)


def _write_or_return(rows: LazyRows, target: Path, home: str, part: slice) -> np.ndarray | None:
    """Only the driver's node writes: not every shared disk takes writes to one file from several."""
    if ray.get_runtime_context().get_node_id() != home:
        return rows[part]
    _write(target, part, len(rows), rows[part])
    return None


def _write(target: Path, part: slice, num_rows: int, values: np.ndarray) -> None:
    with explain_full_disk(target), target.open("rb+") as file:
        file.seek((part.start - num_rows) * values[0].nbytes, os.SEEK_END)
        file.write(np.ascontiguousarray(values).data)
