"""A one-node Ray cluster on loopback, started as an operator would: with `ray start`, before any job."""

import secrets
import site
import socket
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from subprocess import CalledProcessError, Popen
from tempfile import TemporaryDirectory

from benchmarks.measure import running
from pgcl_dist.cluster.session import CLUSTER_CONFIG, LOOPBACK_ONLY

RAY_START = [sys.executable, "-u", "-m", "ray.scripts.scripts", "start", "--block"]
STARTED = "Ray runtime started"


@dataclass(frozen=True)
class Head:
    pid: int
    address: str
    environment: dict[str, str]
    """What a driver needs to join."""


@contextmanager
def ray_head(cpus: int, environment: dict[str, str], log: Path, ip: str | None = None) -> Iterator[Head]:
    """With an `ip`, other nodes can join. Give one only in a network namespace that has no way out."""
    # A folder with a short path, since Ray's sockets lie in it.
    with TemporaryDirectory(ignore_cleanup_errors=True) as home:
        Path(home, CLUSTER_CONFIG).write_text("{}")  # or Ray probes for a cloud provider
        own = {"HOME": home, "RAY_TMPDIR": home, "PYTHONUSERBASE": site.getuserbase(), "no_proxy": "*"}
        token = {"RAY_AUTH_MODE": "token", "RAY_AUTH_TOKEN": secrets.token_hex(16)}
        environment = environment | LOOPBACK_ONLY | own | token
        ports = {
            name: _free_port() for name in ("port", "dashboard-agent-listen-port", "ray-client-server-port")
        }
        options = ports | {"num-cpus": cpus, "num-gpus": 0, "include-dashboard": False}
        command = [*RAY_START, "--head", *(f"--{name}={value}" for name, value in options.items())]
        if ip:
            environment["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] = "1"
            command.append(f"--node-ip-address={ip}")
        with running(command, log, env=environment, cwd=log.parent) as process:
            wait_for_line(STARTED, process, log)
            yield Head(process.pid, f"{ip or '127.0.0.1'}:{ports['port']}", environment)


def wait_for_line(text: str, process: Popen[bytes], log: Path) -> None:
    while text not in log.read_text():
        if process.poll() is not None:
            raise CalledProcessError(process.returncode, process.args, log.read_text())
        time.sleep(0.1)


def _free_port() -> int:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]
