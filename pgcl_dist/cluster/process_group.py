"""How the workers find each other: gloo on CPUs and NCCL on GPUs, on the interface that Ray uses."""

import os
import tempfile
import uuid
from pathlib import Path
from typing import Any

import psutil
import ray
from ray.train._internal.base_worker_group import BaseWorkerGroup
from ray.train.torch import TorchConfig
from ray.train.torch.config import _set_torch_distributed_env_vars, _setup_torch_process_group, _TorchBackend


class ProcessGroupConfig(TorchConfig):
    @property
    def backend_cls(self) -> type[_TorchBackend]:
        return _Backend


class _Backend(_TorchBackend):
    def on_start(self, worker_group: BaseWorkerGroup, backend_config: Any) -> None:
        if len(set(worker_group.execute(_use_rays_interface))) > 1:
            return super().on_start(worker_group, backend_config)
        # Torch's TCP rendezvous listens on every interface and asks DNS. On one node a file does the job.
        worker_group.execute(_set_torch_distributed_env_vars)
        address, size = worker_group.execute_single(0, _rendezvous_file), len(worker_group)
        joining: list[Any] = [
            worker_group.execute_single_async(
                rank, _setup_torch_process_group, backend_config.backend, rank, size, address
            )
            for rank in range(size)
        ]
        ray.get(joining)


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
