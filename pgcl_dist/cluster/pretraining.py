"""The one training loop, in Ray Train workers."""

import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import ray
import torch
import torch.distributed as dist

from pgcl_dist.cluster.mapper import ClusterMapper
from pgcl_dist.cluster.relay import Relay, Updates
from pgcl_dist.cluster.session import connect, on_this_node
from pgcl_dist.cluster.sharing import SharedFolder
from pgcl_dist.cluster.trainer import WorkerGroup
from pgcl_dist.cluster.workers import plan_workers
from pgcl_dist.config import Config
from pgcl_dist.console import console, counted, progress, say
from pgcl_dist.encoder.checkpoint import CHECKPOINT, Observer, StepRecord, load_checkpoint
from pgcl_dist.encoder.stopping import step_limit
from pgcl_dist.encoder.training import TrainResult, train, untrained_encoder
from pgcl_dist.errors import PGCLError
from pgcl_dist.graph.store import GraphStore
from pgcl_dist.storage.files import atomic_file

POLL_EVERY_S = 0.25
LOG_LINE_EVERY_S = 30.0


def train_on_cluster(
    store: GraphStore, config: Config, folder: Path, observer: Observer, heir: ClusterMapper | None = None
) -> TrainResult:
    """Like `train`. `folder` and `observer` stay with the driver.

    `heir` is a mapper with an open session, which takes over the workers afterwards.
    """
    path = folder / CHECKPOINT
    if heir:
        heir.connect()
    with connect(config.cluster):
        group = WorkerGroup(plan_workers(config), config.cluster)
        if heir:
            heir.inherit(group)
        relay: Any = ray.remote(num_cpus=0, label_selector=on_this_node())(Relay).remote(
            path.read_bytes() if path.exists() else None
        )
        try:
            limit = step_limit(config.pretrain, store.num_instances)
            with progress("Pre-training", limit) as advance:
                monitor = _Monitor(path, observer, limit, advance)
                with _polling(relay, monitor, group):
                    work = partial(_work, SharedFolder(store.path), config, relay)
                    resumed_from = group.run(work, keep=heir is not None)
        finally:
            ray.kill(relay)
    checkpoint = load_checkpoint(path, store.fingerprint)  # the last one is here by now
    encoder, last = untrained_encoder(store, config), checkpoint.record
    checkpoint.restore_weights(encoder)
    return TrainResult(encoder, last.step, last.loss, last.seeds_per_second, resumed_from)


def _work(graph: SharedFolder, config: Config, relay: Any, device: torch.device) -> int:
    with TemporaryDirectory(prefix="pgcl-worker-") as scratch:
        if content := ray.get(relay.latest_checkpoint.remote()):
            Path(scratch, CHECKPOINT).write_bytes(content)
        observer = _Reporter(relay) if dist.get_rank() == 0 else None
        try:
            store = GraphStore(graph.local())
            return train(store, config, Path(scratch), device, observer, dist.group.WORLD).resumed_from_step
        except PGCLError as error:
            ray.get(relay.post_error.remote(str(error).replace(f"{scratch}/", "")))
            return 0


class _Reporter(Observer):
    def __init__(self, relay: Any) -> None:
        self._relay = relay
        relay.post_start.remote(dist.get_world_size())

    def on_steps(self, records: list[StepRecord]) -> None:
        self._relay.post_records.remote([vars(record) for record in records])

    def on_checkpoint(self, path: Path, step: int) -> None:
        ray.get(self._relay.post_checkpoint.remote(step, path.read_bytes()))


class _Monitor:
    """Does in the driver what the loop does when it runs alone: shows progress and writes checkpoints."""

    def __init__(self, path: Path, observer: Observer, steps: int, advance: Callable[[int], None]) -> None:
        self._path, self._observer, self._steps, self._advance = path, observer, steps, advance
        self._step, self._has_started, self._last_line = 0, False, time.monotonic()

    def apply(self, updates: Updates) -> None:
        for workers in updates.starts:
            verb = "A worker was lost. Resuming" if self._has_started else "Pre-training"
            say(f"{verb} on {counted(workers, 'Ray Train worker')}.")
            self._has_started, self._last_line = True, time.monotonic()
        if records := [StepRecord(**fields) for fields in updates.records]:
            self._observer.on_steps(records)
            self._show(records[-1])
        if updates.checkpoint:
            step, content = updates.checkpoint
            with atomic_file(self._path) as draft:
                draft.write_bytes(content)
            self._observer.on_checkpoint(self._path, step)
        if updates.error:
            raise PGCLError(updates.error)

    def _show(self, record: StepRecord) -> None:
        self._advance(record.step - self._step)
        self._step = record.step
        if not console.is_terminal and time.monotonic() - self._last_line > LOG_LINE_EVERY_S:
            say(f"Step {record.step} of at most {self._steps}: loss {record.loss:.4f}")
            self._last_line = time.monotonic()


@contextmanager
def _polling(relay: Any, monitor: _Monitor, group: WorkerGroup) -> Iterator[None]:
    """Apply the relay's updates from a thread. What it raises stops the workers, and is raised here."""
    is_over = threading.Event()

    def poll() -> None:
        try:
            while not is_over.wait(POLL_EVERY_S):
                monitor.apply(ray.get(relay.take_updates.remote()))
        except Exception:
            group.end()
            raise
        monitor.apply(ray.get(relay.take_updates.remote()))

    with ThreadPoolExecutor(1, "pgcl-monitor") as pool:
        polling = pool.submit(poll)
        try:
            yield
        finally:
            is_over.set()
            polling.result()
