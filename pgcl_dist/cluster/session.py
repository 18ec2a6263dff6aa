"""Joins a Ray cluster, or starts a private one that keeps to loopback."""

import logging
import os
import signal
import socket
import threading
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from unittest.mock import patch

import ray
import torch
from ray._private import ray_constants
from ray._private.node import Node
from ray.exceptions import AuthenticationError

from pgcl_dist.config import ClusterConfig
from pgcl_dist.errors import PGCLError
from pgcl_dist.storage.jobs import cluster_address

PRIVATE_LABEL = "pgcl-private"
# By default Ray reports its usage, and asks the network for the address to listen on.
LOOPBACK_ONLY = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_USAGE_STATS_REPORT_URL": "disabled",
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
}


@contextmanager
def connect(config: ClusterConfig) -> Iterator[None]:
    """Ray for the length of the block. A connection that is already open is used, and left open."""
    if ray.is_initialized():
        yield
        return
    with ExitStack() as stack:
        if threading.current_thread() is threading.main_thread():
            stack.callback(signal.signal, signal.SIGTERM, signal.getsignal(signal.SIGTERM))
        stack.callback(ray.shutdown)
        if address := cluster_address(config):
            _join(address)
        else:
            _start_private()
        yield


def is_private() -> bool:
    """Whether the connected Ray was started here, and so will never grow."""
    return any(PRIVATE_LABEL in node["Labels"] for node in ray.nodes())


def on_this_node() -> dict[str, str]:
    """The `label_selector` that keeps a task or an actor beside the caller."""
    return {"ray.io/node-id": ray.get_runtime_context().get_node_id()}


@contextmanager
def environment(variables: Mapping[str, str]) -> Iterator[None]:
    """Set these for the block. `patch.dict` would empty the whole environment under running threads."""
    with ExitStack() as stack:
        for name, value in variables.items():
            if name in os.environ:
                stack.callback(os.environ.update, {name: os.environ[name]})
            else:
                stack.callback(os.environ.pop, name, None)
            os.environ[name] = value
        yield


def _join(address: str) -> None:
    try:
        host, _, port = address.rpartition(":")
        if host:  # Ray itself would retry a dead address for minutes
            socket.create_connection((host.strip("[]"), int(port)), timeout=10).close()
        ray.init(address, logging_level=logging.WARNING)
    except (OSError, OverflowError, ValueError, AuthenticationError) as error:
        raise PGCLError(f"Could not join the Ray cluster at {address}: {error}") from error


def _start_private() -> None:
    with (
        environment(LOOPBACK_ONLY),  # for the processes that Ray starts
        patch.object(ray_constants, "ENABLE_RAY_CLUSTER", False),  # this one read it on import
        # Even with the dashboard and usage statistics off, that process probes cloud metadata addresses.
        patch.object(Node, "start_api_server"),
    ):
        ray.init(
            "local",
            num_gpus=torch.cuda.device_count(),
            labels={PRIVATE_LABEL: "true"},
            include_dashboard=False,
            logging_level=logging.WARNING,
        )
