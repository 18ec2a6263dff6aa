"""Two Ray nodes in network namespaces of their own, joined by one cable and with no route elsewhere."""

import json
import os
import socket
import subprocess
import sys
import tempfile
from contextlib import contextmanager
from pathlib import Path

import pandas as pd
import pytest

import pgcl_dist
from pgcl_dist.graph.labels import load_labels
from tests.cluster.processes import NAMESPACE, RAY, can_run, head_command, quiet_environment
from tests.runs import REPOSITORY, SMALL, files_in, logged_steps, relative_error, wait_until, weights

HEAD, SECOND, STEPS = "10.77.0.1", "10.77.0.2", 400
SETTINGS = (*SMALL, f"pretrain.steps={STEPS}", "pretrain.checkpoint_every=20")
SWEEP = (*SMALL, "pretrain.steps=0", "task.num_tasks=2", "sweep.num_samples=40", "tracking.enabled=false")
SLOW_VIEWS = "prompt.diffusion=40"
# The second node gets empty folders of its own, so it sees neither the store nor `out`.
SECOND_NODE = f"""
mount -t tmpfs none "$RAY_TMPDIR/ray" && mount -t tmpfs none "$PGCL_CACHE" && mount -t tmpfs none "$HOME/head"
touch "$HOME/second is up"
until ip address add {SECOND}/24 dev second 2>/dev/null; do sleep 0.1; done
ip link set lo up && ip link set second up && "$@" && touch "$HOME/second has joined" && sleep infinity
"""


pytestmark = pytest.mark.slow


@contextmanager
def two_nodes(scenario, store):
    """Runs the function named `scenario` on the head, and yields the folder that it ran in."""
    if not can_run(*NAMESPACE, "ip", "link", "add", "head", "type", "veth", "peer", "name", "second"):
        pytest.skip("needs root, unshare and ip")
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as home:
        environment = {**quiet_environment(home), "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "1"}
        command = [*NAMESPACE, sys.executable, "-m", "tests.cluster.test_two_nodes", scenario, store.path]
        subprocess.run(command, env=environment, cwd=REPOSITORY, check=True, timeout=600)
        yield Path(home, "head")


def test_training_spans_two_nodes_and_survives_losing_one(dense_store, tmp_path):
    with two_nodes("train_and_lose_a_node", dense_store) as head:
        result, log = json.loads((head / "result").read_text()), (head / "log").read_text()
        unbroken = pgcl_dist.pretrain(dense_store, *SETTINGS, "tracking.enabled=false", out=tmp_path)
        assert "on 2 Ray Train workers" in log
        assert "Going on with 1" in log
        assert 0 < result["pretrain"]["resumed_from_step"] < STEPS
        assert relative_error(weights(result["encoder"]), weights(unbroken)) < 1e-4
        assert logged_steps(result["run_id"], f"sqlite:///{head}/mlflow.db") == list(range(1, STEPS + 1))
        assert list((head / "mlartifacts").rglob("weights.safetensors"))


def train_and_lose_a_node(store):
    mlflow = [sys.executable, "-m", "mlflow", "server", f"--host={HEAD}", "--workers=1"]
    subprocess.Popen(
        [*mlflow, "--backend-store-uri=sqlite:///mlflow.db", "--uvicorn-opts=--log-level warning"],
        env={**os.environ, "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false"},
    )
    second = start_nodes(head_cpus=1)
    wait_until(lambda: is_listening(5000))
    services = [f"tracking.uri=http://{HEAD}:5000", "cluster.wait_seconds=20"]
    driver = start_driver("pretrain", f"data.name={store}", *SETTINGS, *services, "workers=2")
    wait_until(lambda: Path("run/checkpoint.safetensors").exists() or driver.poll() is not None)
    second.kill()  # and with it every process of its namespace
    assert driver.wait() == 0, Path("log").read_text()


def test_a_sweep_runs_on_a_node_without_the_graph_and_stops_when_it_is_lost(ray_cluster, dense_store):
    with two_nodes("sweep_and_lose_the_worker_node", dense_store) as head:
        log, kept = (head / "log").read_text(), files_in(head / "run/dense/trials")
        assert "No node has room for a trial. Waiting up to 5 s." in log
        assert "repeat the command to resume" in log
        assert "Traceback" not in log
        fewer = f"sweep.num_samples={len(kept) + 1}"
        resumed = pgcl_dist.sweep(dense_store, *SWEEP, fewer, out=head / "run").datasets[0]
        assert 2 <= resumed.resumed_trials == len(kept) == len(resumed.trials) - 1


def sweep_and_lose_the_worker_node(store):
    second = start_nodes(head_cpus=0)
    wait_until(Path.home().joinpath("second has joined").exists)
    driver = start_driver("sweep", f"data.name={store}", *SWEEP, "cluster.wait_seconds=5")
    wait_until(lambda: Path("run/dense/trials/0001.json").exists() or driver.poll() is not None)
    second.kill()
    assert driver.wait(120) == 2, Path("log").read_text()


def test_prediction_waits_for_a_second_node_without_a_shared_disk_and_survives_losing_it(tmp_path):
    store = pgcl_dist.generate_graph(
        tmp_path / "graph", 60_000, 300_000, num_features=16, num_classes=3, signal=0.5
    )
    with two_nodes("predict_and_lose_a_node", store) as head:
        log = (head / "log").read_text()
        assert log.index("Waiting up to") < log.index("A worker was lost") < log.index("Going on with 1")
        alone = pgcl_dist.predict(head / "run", store, SLOW_VIEWS, labels=head / "labels.csv").to_pandas()
        spread = pd.read_csv(head / "out.csv", dtype={"id": str, "label": str})
        assert (spread.label == alone.label).mean() > 0.999
        assert (spread.confidence - alone.confidence).abs().max() < 0.01


def predict_and_lose_a_node(store):
    start_head(cpus=1)
    pgcl_dist.pretrain(f"data.name={store}", *SMALL, "pretrain.steps=0", "tracking.enabled=false", out="run")
    pd.DataFrame({"id": range(30), "label": load_labels(pgcl_dist.GraphStore(store)).y[:30]}).to_csv(
        "labels.csv", index=False
    )
    settings = SLOW_VIEWS, "workers=2", "cluster.spread_embedding_from=1", "cluster.wait_seconds=40"
    views = Path(os.environ["PGCL_CACHE"], "views")
    of_other_tests = set(views.glob("[!.]*/rows.npy"))
    driver = start_driver("predict", "run", "--labels=labels.csv", "--out=out.csv", *settings)
    wait_until(lambda: "Waiting up to" in Path("log").read_text() or driver.poll() is not None)
    second = start_second()  # as an autoscaler would
    # By the first view, the second node has embedded its share.
    wait_until(lambda: set(views.glob("[!.]*/rows.npy")) - of_other_tests or driver.poll() is not None)
    second.kill()
    assert driver.wait() == 0, Path("log").read_text()


def start_nodes(head_cpus):
    start_head(head_cpus)
    return start_second()


def start_head(cpus):
    options = [f"--node-ip-address={HEAD}", "--include-dashboard=false"]
    subprocess.Popen([*head_command(6379, 8265, cpus), *options])
    wait_until(lambda: is_listening(6379))


def start_second():
    """Returns the process that holds the second node."""
    join = [*RAY, "start", f"--address={HEAD}:6379", f"--node-ip-address={SECOND}", "--num-cpus=1"]
    second = subprocess.Popen([*NAMESPACE, "sh", "-c", SECOND_NODE, "sh", *join], cwd=Path.home())
    wait_until((Path.home() / "second is up").exists)
    ip(f"link set second netns {second.pid}")
    # Held open, or the kernel would delete the cable with the lost node, and the head's address with it.
    os.open(f"/proc/{second.pid}/ns/net", os.O_RDONLY)
    return second


def start_driver(*words):
    command = [sys.executable, "-m", "pgcl_dist", *words, f"cluster.address={HEAD}:6379", "out=run", "--json"]
    with Path("result").open("w") as result, Path("log").open("w") as log:
        subprocess.Popen(["tail", "-f", "log"])
        return subprocess.Popen(command, stdout=result, stderr=log)


def ip(*commands):
    for command in commands:
        subprocess.run(["ip", *command.split()], check=True)


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex((HEAD, port)) == 0


if __name__ == "__main__":
    # The first process of the head's namespace, so all that it starts ends with it.
    (Path.home() / "head").mkdir()
    os.chdir(Path.home() / "head")
    ip("link set lo up", "link add head type veth peer name second")
    ip(f"address add {HEAD}/24 dev head", "link set head up")
    globals()[sys.argv[1]](sys.argv[2])
