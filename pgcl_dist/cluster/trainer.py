"""Ray Train's workers as one group that runs a function, and may then stay for other work."""

from collections.abc import Callable
from contextlib import ExitStack, suppress
from dataclasses import replace
from tempfile import TemporaryDirectory
from typing import Any, TypeVar

import ray
import torch
from ray._common.constants import RAY_WARN_BLOCKING_GET_INSIDE_ASYNC_ENV_VAR
from ray.actor import ActorHandle
from ray.exceptions import RayError
from ray.train.v2._internal.callbacks import DatasetsCallback, WorkingDirectorySetupCallback
from ray.train.v2._internal.callbacks.placement_group_callback import PlacementGroupCleanerCallback
from ray.train.v2._internal.constants import get_env_vars_to_propagate
from ray.train.v2.api.config import FailureConfig, LoggingConfig, RunConfig, ScalingConfig
from ray.train.v2.api.data_parallel_trainer import DataParallelTrainer
from ray.train.v2.api.exceptions import ControllerError, WorkerGroupError
from ray.train.v2.api.result import Result

from pgcl_dist.cluster.controller import Controller, FixedWorkers, ProcessGroupConfig, take_gpu
from pgcl_dist.cluster.session import on_this_node
from pgcl_dist.cluster.workers import Workers, wait_for
from pgcl_dist.config import ClusterConfig
from pgcl_dist.console import counted, say
from pgcl_dist.errors import PGCLError

T = TypeVar("T")

ABORT_TIMEOUT_S = 10
RESUME_HINT = "The same command resumes from the last checkpoint."
# Ray Train runs the loop off the main thread, where glibc would unmap and fault in each step's tensors anew.
KEEP_HEAP = {
    "MALLOC_ARENA_MAX": "1",
    "MALLOC_MMAP_THRESHOLD_": str(32 << 20),
    "MALLOC_TRIM_THRESHOLD_": str(512 << 20),
}
SWITCHES = {
    "RAY_TRAIN_ENABLE_PREEMPTION_WATCHER": "0",  # a preempted node is handled like any lost one
    "RAY_TRAIN_HEALTH_CHECK_INTERVAL_S": "0.25",
    RAY_WARN_BLOCKING_GET_INSIDE_ASYNC_ENV_VAR: "0",  # as Ray Train sets it
}


class WorkerGroup:
    """`run` blocks; `end` may be called from another thread."""

    def __init__(self, workers: Workers, config: ClusterConfig) -> None:
        self.workers, self._config = workers, config
        self.actors: list[Any] = []
        """Those that `run` kept. Each calls any function through `execute`."""
        self._trainer: _Trainer | None = None
        self._scratch = ExitStack()

    def run(self, work: Callable[[torch.device], T], keep: bool = False) -> T:
        """Rank 0's result. If lost nodes are not replaced in time, `work` restarts on those that are left.

        With `keep`, the workers hold their processes and their places until `end`.
        """
        wait_for(self.workers, self._config.wait_seconds)
        for _ in range(self._config.max_failures + 1):
            try:
                return self._fit(work, keep)
            except WorkerGroupError as error:
                tries = self._config.max_failures + 1
                raise PGCLError(
                    f"The workers failed {counted(tries, 'time')}. {RESUME_HINT}\n{error}"
                ) from error
            except ControllerError as error:  # too few nodes, or a worker that was lost as it started
                reason = error.controller_failure
                self._shrink_to_fit()
        raise PGCLError(f"The workers did not start. {RESUME_HINT}\n{reason}")

    def end(self) -> None:
        trainer, self._trainer, self.actors = self._trainer, None, []
        if trainer and trainer.controller:
            with suppress(RayError):  # the controller answers by exiting
                ray.get(trainer.controller.abort.remote(), timeout=ABORT_TIMEOUT_S)
        self._scratch.close()

    def _shrink_to_fit(self) -> None:
        left = self.workers.capacity()
        if left == 0:
            raise PGCLError(f"The cluster has lost every node that can hold a worker. {RESUME_HINT}")
        if left < self.workers.count:
            say(f"The cluster now holds {left} of {self.workers.count} workers. Going on with {left}.")
            self.workers = replace(self.workers, count=left)

    def _fit(self, work: Callable[[torch.device], T], keep: bool) -> T:
        workers = self.workers

        def loop() -> T:
            if workers.gpus:
                take_gpu()
            return work(workers.enter())

        self._trainer = trainer = _Trainer(
            loop,
            backend_config=ProcessGroupConfig(bool(workers.gpus)),
            scaling_config=ScalingConfig(
                num_workers=workers.count, use_gpu=bool(workers.gpus), resources_per_worker=workers.resources
            ),
            run_config=RunConfig(  # type: ignore[arg-type]  # typed as v1's
                # Ray keeps no checkpoint of ours, so its own storage is scratch and need not be shared.
                storage_path=self._scratch.enter_context(TemporaryDirectory(prefix="pgcl-train-")),
                failure_config=FailureConfig(self._config.max_failures, controller_failure_limit=0),
                worker_runtime_env={"env_vars": KEEP_HEAP},
                logging_config=LoggingConfig("ERROR"),
            ),
        )
        trainer.start_seconds = self._config.wait_seconds
        try:
            result: T = trainer.fit().return_value  # type: ignore[attr-defined]
            self.actors = trainer.actors if keep else []
            return result
        except (KeyboardInterrupt, SystemExit):
            say(f"Stopping the workers. {RESUME_HINT}")
            raise
        finally:
            if not self.actors:
                self.end()


class _Trainer(DataParallelTrainer):
    controller: Any = None
    actors: list[ActorHandle]
    start_seconds: float
    scaling_config: Any  # typed as v1's

    def _initialize_and_run_controller(self, **arguments: Any) -> Result:
        # Ray's would end the workers, and leave a handler behind that turns Ctrl-C into exit code 0.
        timeout = {"RAY_TRAIN_WORKER_GROUP_START_TIMEOUT_S": str(self.start_seconds)}
        environment = {"env_vars": get_env_vars_to_propagate() | SWITCHES | timeout}
        actor: Any = ray.remote(num_cpus=0, label_selector=on_this_node(), runtime_env=environment)(
            Controller
        )
        self.controller = actor.remote(**arguments | {"scaling_policy": FixedWorkers(self.scaling_config)})
        outcome, self.actors = ray.get(self.controller.run_and_keep_workers.remote())
        if not self.actors:
            raise outcome
        return Result(metrics=None, checkpoint=None, error=None, path="", return_value=outcome)

    def _create_default_callbacks(self) -> list[Any]:
        # We use no Ray Data; the cleaner polls a dashboard that a private Ray lacks. Each costs a process.
        # Workers that stay must read relative paths as any other of Ray's actors do.
        unused = DatasetsCallback | PlacementGroupCleanerCallback | WorkingDirectorySetupCallback
        callbacks = super()._create_default_callbacks()
        return [callback for callback in callbacks if not isinstance(callback, unused)]
