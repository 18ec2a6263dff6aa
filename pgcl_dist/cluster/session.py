"""Joins a Ray cluster, or starts a private one that keeps to loopback."""

import logging
import os
import signal
import socket
import subprocess
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

import ray
from ray._private import ray_constants
from ray.exceptions import AuthenticationError

from pgcl_dist.config import ClusterConfig
from pgcl_dist.config.settings import cluster_address
from pgcl_dist.errors import PGCLError
from pgcl_dist.ops.devices import usable_gpus
from pgcl_dist.process import environment, is_forked, keeping_handler

PRIVATE_LABEL = "pgcl-private"
CLUSTER_CONFIG = "ray_bootstrap_config.yaml"
# By default Ray reports its usage, and asks the network for the address to listen on.
LOOPBACK_ONLY = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_USAGE_STATS_REPORT_URL": "disabled",
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
}

_driver: int | None = None  # the process that has used Ray


@contextmanager
def connect(config: ClusterConfig) -> Iterator[None]:
    """Ray for the length of the block. A connection that is already open is used, and left open."""
    _refuse_inherited_ray()
    if ray.is_initialized():
        yield
        return
    with keeping_handler(signal.SIGTERM), TemporaryDirectory(prefix="pgcl-ray-") as scratch:
        try:
            if address := cluster_address(config):
                _join(address)
            else:
                _start_private(Path(scratch))
            yield
        finally:
            ray.shutdown()


def is_private() -> bool:
    """Whether the connected Ray was started here, and so will never grow."""
    return any(PRIVATE_LABEL in node["Labels"] for node in ray.nodes())


def on_this_node() -> dict[str, str]:
    """The `label_selector` that keeps a task or an actor beside the caller."""
    return {"ray.io/node-id": ray.get_runtime_context().get_node_id()}


def _refuse_inherited_ray() -> None:
    """Ray's threads do not survive a fork, so a child's calls would never return."""
    global _driver
    if is_forked() and _driver != os.getpid() and (_driver or ray.is_initialized()):
        raise PGCLError(
            "This process was forked from one that has used Ray, so it can start no workers and no sweep. "
            "Start it with multiprocessing.get_context('spawn')."
        )
    _driver = os.getpid()


def _join(address: str) -> None:
    try:
        host, _, port = address.rpartition(":")
        if host:  # Ray itself would retry a dead address for minutes
            socket.create_connection((host.strip("[]"), int(port)), timeout=10).close()
        ray.init(address, logging_level=logging.WARNING)
    except (OSError, OverflowError, ValueError, AuthenticationError) as error:
        raise PGCLError(f"Could not join the Ray cluster at {address}: {error}") from error


def _start_private(home: Path) -> None:
    _mirror_home(home)
    with environment({**LOOPBACK_ONLY, "HOME": str(home)}), ExitStack() as stack:
        # Ray's processes read the switch from the environment. This one read it as Ray was imported.
        stack.callback(setattr, ray_constants, "ENABLE_RAY_CLUSTER", ray_constants.ENABLE_RAY_CLUSTER)
        ray_constants.ENABLE_RAY_CLUSTER = False
        ray.init(
            "local",
            num_gpus=usable_gpus(),
            labels={PRIVATE_LABEL: "true"},
            include_dashboard=False,
            logging_level=logging.WARNING,
        )


def _mirror_home(mirror: Path) -> None:
    """Ray probes cloud metadata addresses, even with usage reports off, unless its home has a cluster config.

    All else links to the user's home, where the workers find the token, the cache and credentials.
    """
    (mirror / CLUSTER_CONFIG).write_text("{}")
    if not (Path.home() / ".ray/auth_token").exists():  # Ray would not create it through a link
        command = [sys.executable, "-m", "ray.scripts.scripts", "get-auth-token", "--generate"]
        subprocess.run(command, capture_output=True)  # if there is still no token, `ray.init` says why
    for path in Path.home().glob("*"):
        if path.name != CLUSTER_CONFIG:
            (mirror / path.name).symlink_to(path)
