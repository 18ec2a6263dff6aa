"""Two Ray nodes in network namespaces of their own, joined by one cable and with no route elsewhere."""

import json
import os
import socket
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

import pgcl_dist
from tests.cluster.processes import NAMESPACE, RAY, can_run, head_command, quiet_environment
from tests.runs import REPOSITORY, SMALL, logged_steps, relative_error, wait_until, weights

HEAD, SECOND, STEPS = "10.77.0.1", "10.77.0.2", 400
SETTINGS = (*SMALL, f"pretrain.steps={STEPS}", "pretrain.checkpoint_every=20")
# The second node gets empty folders of its own, so it sees neither the store nor `out`.
SECOND_NODE = f"""
mount -t tmpfs none "$RAY_TMPDIR/ray" && mount -t tmpfs none "$PGCL_CACHE" && mount -t tmpfs none "$HOME/head"
touch "$HOME/second is up"
until ip address add {SECOND}/24 dev second 2>/dev/null; do sleep 0.1; done
ip link set lo up && ip link set second up && "$@"
"""


@pytest.mark.slow
def test_training_spans_two_nodes_and_survives_losing_one(dense_store, tmp_path):
    if not can_run(*NAMESPACE, "ip", "link", "add", "head", "type", "veth", "peer", "name", "second"):
        pytest.skip("needs root, unshare and ip")
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as home:
        environment = {**quiet_environment(home), "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "1"}
        command = [*NAMESPACE, sys.executable, "-m", "tests.cluster.test_two_nodes", dense_store.path]
        subprocess.run(command, env=environment, cwd=REPOSITORY, check=True, timeout=600)
        result, log = (Path(home, "head", name).read_text() for name in ("result", "log"))
        result = json.loads(result)
        unbroken = pgcl_dist.pretrain(dense_store, *SETTINGS, "tracking.enabled=false", out=tmp_path)
        assert "on 2 Ray Train workers" in log
        assert "Going on with 1" in log
        assert 0 < result["pretrain"]["resumed_from_step"] < STEPS
        assert relative_error(weights(result["encoder"]), weights(unbroken)) < 1e-4
        assert logged_steps(result["run_id"], f"sqlite:///{home}/head/mlflow.db") == list(range(1, STEPS + 1))
        assert list(Path(home, "head/mlartifacts").rglob("weights.safetensors"))


def on_the_head(store):
    """Runs as the first process of the head's namespace, so all that it starts ends with it."""
    home = Path.home()
    (home / "head").mkdir()
    os.chdir(home / "head")
    ip(
        "link set lo up",
        "link add head type veth peer name second",
        f"address add {HEAD}/24 dev head",
        "link set head up",
    )
    mlflow = [sys.executable, "-m", "mlflow", "server", f"--host={HEAD}", "--workers=1"]
    subprocess.Popen(
        [*mlflow, "--backend-store-uri=sqlite:///mlflow.db", "--uvicorn-opts=--log-level warning"],
        env={**os.environ, "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false"},
    )
    subprocess.Popen([*head_command(6379, 8265, 1), f"--node-ip-address={HEAD}", "--include-dashboard=false"])
    wait_until(lambda: is_listening(6379) and is_listening(5000))

    join = [*RAY, "start", "--block", f"--address={HEAD}:6379", f"--node-ip-address={SECOND}", "--num-cpus=1"]
    second = subprocess.Popen([*NAMESPACE, "sh", "-c", SECOND_NODE, "sh", *join], cwd=home)
    wait_until((home / "second is up").exists)
    ip(f"link set second netns {second.pid}")
    # Held open, or the kernel would delete the cable with the lost node, and the head's address with it.
    os.open(f"/proc/{second.pid}/ns/net", os.O_RDONLY)

    cluster = [f"cluster.address={HEAD}:6379", f"tracking.uri=http://{HEAD}:5000", "cluster.wait_seconds=20"]
    command = [sys.executable, "-m", "pgcl_dist", "pretrain", f"data.name={store}", *SETTINGS, *cluster]
    with Path("result").open("w") as result, Path("log").open("w") as log:
        driver = subprocess.Popen([*command, "workers=2", "out=run", "--json"], stdout=result, stderr=log)
        subprocess.Popen(["tail", "-f", "log"])
        wait_until(lambda: Path("run/checkpoint.safetensors").exists() or driver.poll() is not None)
        second.kill()  # and with it every process of its namespace
        assert driver.wait() == 0, Path("log").read_text()


def ip(*commands):
    for command in commands:
        subprocess.run(["ip", *command.split()], check=True)


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex((HEAD, port)) == 0


if __name__ == "__main__":
    on_the_head(sys.argv[1])
