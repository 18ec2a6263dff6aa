"""Ray nodes and their processes. Only descendants of the test are ever looked at or ended."""

import os
import secrets
import site
import subprocess
import sys
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

from pgcl_dist.cluster.session import LOOPBACK_ONLY
from tests.runs import REPOSITORY, free_port

RAY = [sys.executable, "-m", "ray.scripts.scripts"]
NAMESPACE = ["unshare", "--net", "--pid", "--fork", "--mount-proc", "--kill-child"]


def can_run(*command):
    try:
        return subprocess.run(command, capture_output=True).returncode == 0
    except OSError:
        return False


def descendants_named(text, ancestor=None):
    found = []
    for process in psutil.Process(ancestor).children(recursive=True):
        with suppress(psutil.Error):
            if text in " ".join(process.cmdline()):
                found.append(process)
    return found


def quiet_environment(home):
    """For `ray start`. The empty cluster config in its home stops Ray's probes for a cloud provider."""
    Path(home, "ray_bootstrap_config.yaml").write_text("{}")
    return {
        **{name: value for name, value in os.environ.items() if not name.startswith("RAY_")},
        **LOOPBACK_ONLY,
        "HOME": str(home),
        "RAY_TMPDIR": str(home),
        "RAY_worker_niceness": "0",  # by default the workers starve on a busy machine
        "RAY_AUTH_MODE": "token",
        "RAY_AUTH_TOKEN": secrets.token_hex(16),
        "PATH": os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]]),
        "PYTHONPATH": str(REPOSITORY),
        "PYTHONUSERBASE": site.getuserbase(),
        "no_proxy": "*",
    }


def head_command(port, dashboard_port, cpus):
    ports = {
        "port": port,
        "dashboard-port": dashboard_port,
        "dashboard-agent-listen-port": free_port(),
        "ray-client-server-port": free_port(),
    }
    options = [f"--{name}={number}" for name, number in ports.items()]
    return [*RAY, "start", "--head", "--block", f"--num-cpus={cpus}", "--num-gpus=0", *options]


@contextmanager
def running(command, **options):
    """The command's process, ended with all its descendants when the block ends."""
    process = subprocess.Popen(command, **options)
    try:
        yield process
    finally:
        with suppress(psutil.Error):
            for member in [psutil.Process(process.pid), *descendants_named("", process.pid)]:
                with suppress(psutil.Error):
                    member.kill()
        process.wait()
