"""Ray Train's workers as one group that runs a function, and how they find each other."""

import os
import tempfile
import uuid
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, TypeVar

import psutil
import ray
import torch
import torch.distributed as dist
from ray.actor import ActorHandle
from ray.exceptions import RayError
from ray.train.torch import TorchConfig
from ray.train.v2._internal.callbacks.datasets import DatasetsCallback
from ray.train.v2._internal.callbacks.placement_group_callback import PlacementGroupCleanerCallback
from ray.train.v2.api.config import FailureConfig, LoggingConfig, RunConfig, ScalingConfig
from ray.train.v2.api.exceptions import ControllerError, WorkerGroupError
from ray.train.v2.torch.torch_trainer import TorchTrainer

from pgcl_dist.cluster.workers import Workers, wait_for
from pgcl_dist.config import ClusterConfig
from pgcl_dist.console import say
from pgcl_dist.errors import PGCLError
from pgcl_dist.process import environment


class ProcessGroupConfig(TorchConfig):
    """Gloo on CPUs and NCCL on GPUs, on the interface that Ray uses."""

    @property
    def backend_cls(self) -> type["_Backend"]:
        return _Backend


class _Backend(TorchConfig().backend_cls):  # type: ignore[misc]
    def on_start(self, worker_group: Any, backend_config: TorchConfig) -> None:
        if len(set(worker_group.execute(_use_rays_interface))) > 1:
            return super().on_start(worker_group, backend_config)
        # Torch's TCP rendezvous listens on every interface and asks DNS. On one node a file does the job.
        worker_group.execute(_join, backend_config.backend, worker_group.execute_single(0, _rendezvous_file))


def _join(backend: str, address: str) -> None:
    context = ray.train.get_context()
    dist.init_process_group(
        backend, address, rank=context.get_world_rank(), world_size=context.get_world_size()
    )


def _use_rays_interface() -> str:
    """Gloo would go by the host name, which often resolves to loopback. Returns the worker's node."""
    own = ray.util.get_node_ip_address()
    for interface, addresses in psutil.net_if_addrs().items():
        if any(address.address == own for address in addresses):
            os.environ.setdefault("GLOO_SOCKET_IFNAME", interface)
            os.environ.setdefault("NCCL_SOCKET_IFNAME", f"={interface}")
    return ray.get_runtime_context().get_node_id()


def _rendezvous_file() -> str:
    return Path(tempfile.gettempdir(), f"pgcl-rendezvous-{uuid.uuid4().hex}").as_uri()


T = TypeVar("T")

ABORT_TIMEOUT_S = 10
RESUME_HINT = "The same command resumes from the last checkpoint."
# Ray Train runs the loop off the main thread, where glibc would unmap and fault in each step's tensors anew.
KEEP_HEAP = {
    "MALLOC_ARENA_MAX": "1",
    "MALLOC_MMAP_THRESHOLD_": str(32 << 20),
    "MALLOC_TRIM_THRESHOLD_": str(512 << 20),
}


class WorkerGroup:
    """`run` blocks; `abort` ends it from another thread."""

    def __init__(self, workers: Workers, config: ClusterConfig) -> None:
        self._workers, self._config = workers, config
        self._trainer: _Trainer | None = None

    def run(self, work: Callable[[torch.device], T]) -> T:
        """Rank 0's result. If lost nodes are not replaced in time, `work` restarts on those that are left."""
        wait_for(self._workers, self._config.wait_seconds)
        for _ in range(self._config.max_failures + 1):
            try:
                return self._fit(work)
            except WorkerGroupError as error:
                tries = self._config.max_failures + 1
                raise PGCLError(f"The workers failed {tries} times. {RESUME_HINT}\n{error}") from error
            except ControllerError as error:  # too few nodes, or a worker that was lost as it started
                reason = error.controller_failure
                self._shrink_to_fit()
        raise PGCLError(f"The workers did not start. {RESUME_HINT}\n{reason}")

    def abort(self) -> None:
        if self._trainer and self._trainer.controller:
            with suppress(RayError):  # the controller answers by exiting
                ray.get(self._trainer.controller.abort.remote(), timeout=ABORT_TIMEOUT_S)

    def _shrink_to_fit(self) -> None:
        left = self._workers.capacity()
        if left == 0:
            raise PGCLError(f"The cluster has lost every node that can hold a worker. {RESUME_HINT}")
        if left < self._workers.count:
            say(f"The cluster now holds {left} of {self._workers.count} workers. Going on with {left}.")
            self._workers = replace(self._workers, count=left)

    def _fit(self, work: Callable[[torch.device], T]) -> T:
        workers = self._workers
        switches = {
            "RAY_TRAIN_ENABLE_PREEMPTION_WATCHER": "0",  # a preempted node is handled like any lost one
            "RAY_TRAIN_HEALTH_CHECK_INTERVAL_S": "0.25",
            "RAY_TRAIN_WORKER_GROUP_START_TIMEOUT_S": str(self._config.wait_seconds),
        }
        # Ray keeps no checkpoint of ours, so its own storage is scratch and need not be shared.
        with TemporaryDirectory(prefix="pgcl-train-") as scratch, environment(switches):
            self._trainer = _Trainer(
                lambda: work(workers.enter()),
                torch_config=ProcessGroupConfig(backend="nccl" if workers.gpus else "gloo"),
                scaling_config=ScalingConfig(
                    num_workers=workers.count,
                    use_gpu=bool(workers.gpus),
                    resources_per_worker=workers.resources,
                ),
                run_config=RunConfig(
                    storage_path=scratch,
                    failure_config=FailureConfig(self._config.max_failures, controller_failure_limit=0),
                    worker_runtime_env={"env_vars": KEEP_HEAP},
                    logging_config=LoggingConfig("ERROR"),
                ),
            )
            try:
                return self._trainer.fit().return_value  # type: ignore[attr-defined]  # typed as v1's
            except (KeyboardInterrupt, SystemExit):
                say(f"Stopping the workers. {RESUME_HINT}")
                self.abort()
                raise


class _Trainer(TorchTrainer):
    controller: ActorHandle | None = None

    def _register_sigint_handler(self, controller: ActorHandle) -> None:
        # Ray's handler would outlive the run, and turn Ctrl-C into exit code 0.
        self.controller = controller

    def _create_default_callbacks(self) -> list[Any]:
        # Each costs a process. We use no Ray Data; the cleaner polls a dashboard that a private Ray lacks.
        unused = DatasetsCallback | PlacementGroupCleanerCallback
        callbacks = super()._create_default_callbacks()
        return [callback for callback in callbacks if not isinstance(callback, unused)]
