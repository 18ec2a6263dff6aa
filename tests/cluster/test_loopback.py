"""A private Ray and local MLflow talk to this machine only."""

import ipaddress
import json
import os
import re
import site
import subprocess
import sys
import tempfile

import pytest

from tests.cluster.processes import NAMESPACE, can_run
from tests.runs import SMALL

STRACE = ["strace", "-f", "-qq", "-yy", "--seccomp-bpf", "-e", "signal=none"]
CALLS = "trace=connect,listen,sendto,sendmmsg"
SCRIPT = """
import json, sys, urllib.request, pgcl_dist
print(json.dumps(pgcl_dist.run(*sys.argv[1:]).to_dict()))
with pgcl_dist.ui(port=0, browser=False) as viewer:
    urllib.request.urlopen(viewer.url)
"""


def is_loopback(text):
    address = ipaddress.ip_address(text)
    return (getattr(address, "ipv4_mapped", None) or address).is_loopback


def test_two_workers_and_mlflow_keep_to_loopback(dense_store, tmp_path):
    if not can_run(*NAMESPACE, *STRACE, "-e", CALLS, "ip", "link", "set", "lo", "up"):
        pytest.skip("needs root, unshare, ip and strace")
    settings = [f"data.name={dense_store.path}", *SMALL, "pretrain.steps=4", "task.num_tasks=2", "workers=2"]
    # None of the switches that the tests or the shell have set: the product must set its own.
    environment = {
        name: os.environ[name]
        for name in ("PATH", "PGCL_CACHE", "PYTHONPATH", "NUMBA_CACHE_DIR")
        if name in os.environ
    }
    environment |= {"HOME": str(tmp_path), "PYTHONUSERBASE": site.getuserbase()}  # a user new to Ray
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
        done = subprocess.run(
            [
                *(*NAMESPACE, "sh", "-c", 'ip link set lo up && "$@"', "sh"),
                *(*STRACE, "-e", CALLS, "-o", tmp_path / "trace"),
                *(sys.executable, "-c", SCRIPT, *settings, "cluster.cpus_per_worker=0.5"),
            ],
            env={**environment, "RAY_TMPDIR": scratch},
            cwd=tmp_path,
            capture_output=True,
            text=True,
        )
    assert done.returncode == 0, done.stderr
    assert json.loads(done.stdout)["run_id"]
    assert "on 2 Ray Train workers" in done.stderr
    assert (tmp_path / ".ray/auth_token").is_file()
    assert not (tmp_path / "ray_bootstrap_config.yaml").exists()

    trace = (tmp_path / "trace").read_text()
    dialled = re.findall(r'port=htons\((\d+)\).*?(?:inet_addr\(|inet_pton\(AF_INET6, )"([^"]+)"', trace)
    listening = re.findall(r"listen\(\d+<TCP(?:v6)?:\[\[?(.*?)\]?:\d+\]>", trace)
    assert len(dialled) > 10
    assert len(listening) == len(re.findall(r"listen\(\d+<(?!UNIX)", trace)) > 3
    assert [(host, port) for port, host in dialled if not is_loopback(host) or port == "53"] == []
    assert [host for host in listening if not is_loopback(host)] == []
