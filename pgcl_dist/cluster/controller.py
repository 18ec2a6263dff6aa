"""What runs in Ray Train's controller, a process that starts before any worker does.

This module imports no torch, so that the workers do not wait for it to be loaded twice.
"""

import os
import tempfile
import uuid
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import psutil
import ray
from ray._common.network_utils import build_address
from ray.actor import ActorHandle
from ray.train._internal.utils import get_address_and_port
from ray.train.backend import Backend, BackendConfig
from ray.train.v2._internal.execution.controller import TrainController
from ray.train.v2._internal.execution.controller.state import FinishedState, ShuttingDownState
from ray.train.v2._internal.execution.scaling_policy import FixedScalingPolicy


class Controller(TrainController):
    async def run_and_keep_workers(self) -> tuple[Any, list[ActorHandle]]:
        """Like `run`, but it stops short of ending workers that have finished. `abort` then ends them.

        Returns the result of rank 0 and the workers, or else the error that ended the training and none.
        """
        while not (state := self.get_state()).is_terminal():
            if isinstance(state, ShuttingDownState) and isinstance(state.next_state, FinishedState):
                assert self._worker_group
                return self._return_value, [worker.actor for worker in self._worker_group.get_workers()]
            await self._run_control_loop_iteration()
        return self.get_result().error, []


class FixedWorkers(FixedScalingPolicy):
    """Ray's own policy first starts a process that talks to the autoscaler. Our placement groups do that."""

    def after_controller_start(self, train_run_context: Any) -> None:
        pass

    def _maybe_send_resource_request(self) -> None:
        pass


@dataclass
class ProcessGroupConfig(BackendConfig):
    """Gloo on CPUs and NCCL on GPUs, on the interface that Ray uses."""

    has_gpus: bool

    @property
    def backend_cls(self) -> type["_Backend"]:
        return _Backend


class _Backend(Backend):
    share_cuda_visible_devices = True  # NCCL links the GPUs that its process can see

    def on_start(self, worker_group: Any, backend_config: Any) -> None:
        is_one_node = len(set(worker_group.execute(_use_rays_interface))) == 1
        address = worker_group.execute_single(0, _rendezvous, is_one_node)
        worker_group.execute(_join, address, backend_config.has_gpus)


def take_gpu() -> None:
    """Called in a worker, which sees all the GPUs of its node's workers: makes its own the thread's."""
    import torch
    from ray.train.torch import get_device

    torch.cuda.set_device(get_device())


def _join(address: str, has_gpus: bool) -> None:
    import torch.distributed as dist

    if has_gpus:
        take_gpu()
    context = ray.train.get_context()
    backend = "nccl" if has_gpus else "gloo"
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


def _rendezvous(is_one_node: bool) -> str:
    """Torch's TCP rendezvous listens on every interface and asks DNS. On one node a file does the job."""
    if is_one_node:
        return Path(tempfile.gettempdir(), f"pgcl-rendezvous-{uuid.uuid4().hex}").as_uri()
    return f"tcp://{build_address(*get_address_and_port())}"
