"""How the workers find each other: gloo on CPUs and NCCL on GPUs, on the interface that Ray uses."""

import os
import tempfile
import uuid
from pathlib import Path
from typing import Any

import psutil
import ray
import torch.distributed as dist
from ray.train.torch import TorchConfig


class ProcessGroupConfig(TorchConfig):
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
