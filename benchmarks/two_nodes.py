"""A second Ray node in namespaces of its own, at the end of a cable with a delay. It needs root."""

import os
import subprocess
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import psutil

from benchmarks.delay_line import MTU
from benchmarks.measure import running
from benchmarks.ray_head import RAY_START, STARTED, Head, wait_for_line

HEAD, SECOND = "10.77.0.1", "10.77.0.2"
NAMESPACE = ["unshare", "--net", "--pid", "--fork", "--mount-proc", "--kill-child"]
PLUG = "ip link set lo up && ip address add {ip}/24 dev {end} && ip link set {end} mtu {mtu} up"


def leave_the_network(module: str) -> None:
    """Starts this program again where it has no network. All that it starts there ends with it."""
    if os.environ.get("PGCL_BENCHMARK_NAMESPACE") is None:
        environment = os.environ | {"PGCL_BENCHMARK_NAMESPACE": "own"}
        os.execvpe("unshare", [*NAMESPACE, sys.executable, "-m", module, *sys.argv[1:]], environment)


@contextmanager
def cable(milliseconds: float, log: Path) -> Iterator[psutil.Process]:
    """Gives this namespace the address `HEAD`. Yields the process that carries the packets."""
    command = [sys.executable, "-m", "benchmarks.delay_line", str(milliseconds), "head", "second"]
    with running(command, log) as process:
        while "second" not in psutil.net_if_stats():
            if process.poll() is not None:
                raise subprocess.CalledProcessError(process.returncode, command, log.read_text())
            time.sleep(0.1)
        subprocess.run(PLUG.format(ip=HEAD, end="head", mtu=MTU), shell=True, check=True)
        yield psutil.Process(process.pid)


@contextmanager
def second_node(head: Head, unseen: Sequence[Path], scratch: Path) -> Iterator[None]:
    """A node with one CPU, which has empty folders of its own in the place of the `unseen` ones."""
    log, command = scratch / "second.log", list(NAMESPACE)
    for number, folder in enumerate([Path(head.environment["RAY_TMPDIR"], "ray"), *unseen]):
        (own := scratch / f"second-{number}").mkdir()
        command += ["sh", "-c", 'mount --bind "$1" "$2" && shift 2 && exec "$@"', "sh", str(own), str(folder)]
    plug = PLUG.format(ip=SECOND, end="second", mtu=MTU)
    wait = "until ip link show second >/dev/null 2>&1; do sleep 0.1; done"
    # The shell stays, since Ray's processes take a parent with the id 1 to mean that theirs has died.
    command += ["sh", "-c", f'echo unplugged; {wait}; {plug} && "$@"; exit', "sh"]
    command += [*RAY_START, f"--address={head.address}", f"--node-ip-address={SECOND}", "--num-cpus=1"]
    with running(command, log, env=head.environment, cwd=scratch) as process:
        wait_for_line("unplugged", process, log)
        subprocess.run(["ip", "link", "set", "second", "netns", str(process.pid)], check=True)
        wait_for_line(STARTED, process, log)
        yield
