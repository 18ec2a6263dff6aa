"""`ray job submit` against a real head node on loopback."""

import json
import shutil
import subprocess
import tempfile
import urllib.request
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import psutil
import pytest
from mlflow import MlflowClient

import pgcl_dist
from pgcl_dist import PGCLError
from pgcl_dist.cluster.session import _join
from pgcl_dist.config import load_config
from pgcl_dist.encoder.frozen import load_encoder
from pgcl_dist.runs.saved_encoder import find_encoder
from tests.cluster.processes import RAY, descendants_named, head_command, quiet_environment, running
from tests.runs import (
    REPOSITORY,
    SMALL,
    files_in,
    free_port,
    logged_steps,
    relative_error,
    wait_until,
    weights,
)

UPLOADED = ["--working-dir=.", f"--runtime-env-json={json.dumps({'env_vars': {'MLFLOW_TRACKING_URI': ''}})}"]


@dataclass
class Head:
    pid: int
    url: str
    home: Path
    environment: dict

    def submit(self, *words, options=()):
        command = [*RAY, "job", "submit", f"--address={self.url}", *options, "--", "python", *words]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
        return subprocess.Popen(command, env=self.environment, cwd=self.home / "project", **pipes)

    def result(self, *words, options=()):
        log = self.submit(*words, "--json", options=options).communicate()[0]
        printed = [line for line in log.splitlines() if line.startswith(('{"encoder"', '{"datasets"'))]
        assert printed, log
        return json.loads(printed[-1]), log

    def is_up(self):
        token = {"Authorization": f"Bearer {self.environment['RAY_AUTH_TOKEN']}"}
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        with suppress(OSError):
            return opener.open(urllib.request.Request(f"{self.url}/api/version", headers=token))


@pytest.fixture(scope="module")
def head(private_folders):
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
        home, dashboard = Path(scratch).resolve(), free_port()
        shutil.copytree(REPOSITORY / "launch", home / "project/launch")
        environment = quiet_environment(home)
        with running(head_command(free_port(), dashboard, 2), env=environment, cwd=home / "project") as node:
            head = Head(node.pid, f"http://127.0.0.1:{dashboard}", home, environment)
            wait_until(lambda: node.poll() is not None or head.is_up())
            assert node.poll() is None
            yield head


def test_the_demo_runs_from_an_uploaded_copy_and_its_results_outlast_it(head):
    trained, log = head.result("launch/pretrain.py", options=UPLOADED)
    assert "temporary copy" in log
    assert "on 1 Ray Train worker" in log
    assert Path(trained["encoder"]).is_relative_to(head.home / "pgcl/runs")
    assert logged_steps(trained["run_id"], f"sqlite:///{head.home}/pgcl/mlflow.db") == list(
        range(1, trained["pretrain"]["steps"] + 1)
    )
    scored, _ = head.result("launch/evaluate.py", options=UPLOADED)
    assert (scored["encoder"], scored["run_id"]) == (trained["encoder"], trained["run_id"])
    assert scored["metrics"]["accuracy"] > 50


def test_an_encoder_that_a_job_registered_answers_once_the_job_has_left_nothing(head, dense_store, tmp_path):
    uri = f"tracking.uri=sqlite:///{tmp_path}/mlflow.db"
    graph = shutil.copytree(dense_store.path, head.home / "project/uploaded")
    job = "launch/pretrain.py", "data.name=uploaded", *SMALL, "pretrain.steps=0", "out=gone"
    trained, log = head.result(*job, uri, "tracking.register_as=from-job@live", options=UPLOADED)
    assert "is kept in MLflow" in log
    expected = pgcl_dist.embed(trained["encoder"], dense_store).to_numpy()
    for folder in (graph, *head.home.glob("**/working_dir_files/*/uploaded")):
        shutil.rmtree(folder)
    assert (pgcl_dist.embed(trained["encoder"]).to_numpy() == expected).all()  # the run's folder has a copy
    shutil.rmtree(head.home / "pgcl/gone")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PGCL_CACHE", str(tmp_path / "cache"))
        assert (pgcl_dist.embed("models:/from-job@live", uri).to_numpy() == expected).all()
    assert not Path(
        load_encoder(find_encoder("models:/from-job@live", load_config(uri).tracking)).config.data.name
    ).exists()


def test_a_killed_driver_resumes_when_resubmitted_on_two_workers_or_on_one(head, dense_store, tmp_path):
    settings = [f"data.name={dense_store.path}", *SMALL, "pretrain.steps=300", "pretrain.checkpoint_every=20"]
    job = ["launch/pretrain.py", *settings, "workers=2", "out=killed"]
    out = head.home / "project/killed"  # without --working-dir, a job runs where the head was started
    with head.submit(*job) as doomed:
        wait_until(lambda: (out / "checkpoint.safetensors").exists() or doomed.poll() is not None)
        for driver in descendants_named("launch/pretrain.py", head.pid):
            with suppress(psutil.NoSuchProcess):  # its tracker ends with it
                driver.kill()
        log = doomed.communicate()[0]
    assert not (out / "encoder").exists(), log
    run_id = json.loads((out / "run.json").read_text())["run_id"]
    shutil.copytree(out, tmp_path / "onto one")

    resubmitted, _ = head.result(*job)
    onto_one = pgcl_dist.pretrain(*settings, "tracking.enabled=false", out=tmp_path / "onto one").to_dict()
    unbroken = pgcl_dist.pretrain(*settings, "tracking.enabled=false", out=tmp_path / "unbroken")
    for resumed in (resubmitted, onto_one):
        assert 0 < resumed["pretrain"]["resumed_from_step"] < 300
        assert relative_error(weights(resumed["encoder"]), weights(unbroken)) < 1e-4
    assert (resubmitted["run_id"], MlflowClient().get_run(run_id).info.status) == (run_id, "FINISHED")
    assert logged_steps(run_id)[-1] == 300


def test_a_job_that_asks_for_too_much_says_so_and_ends(head, dense_store):
    settings = [f"data.name={dense_store.path}", "tracking.enabled=false", "cluster.wait_seconds=0.1"]
    log = head.submit("launch/pretrain.py", *settings, "workers=3").communicate()[0]
    assert "Error: workers=3 needs 1 CPU each, and the cluster has 2 CPU" in log
    assert "exit code 2" in log


def test_a_dead_address_is_named_at_once():
    with pytest.raises(PGCLError, match=r"Could not join the Ray cluster at 127\.0\.0\.1"):
        _join(f"127.0.0.1:{free_port()}")


@pytest.mark.slow
def test_the_demo_is_swept_from_an_uploaded_copy_and_its_results_outlast_it(head):
    sweep = head.result("launch/sweep.py", "sweep.num_samples=6", options=UPLOADED)[0]["datasets"][0]
    assert (sweep["dataset"], sweep["num_trials"]) == ("demo", 6)
    assert Path(sweep["config"]).is_relative_to(head.home / "pgcl/runs")
    assert Path(sweep["config"]).is_file()
    run = MlflowClient(f"sqlite:///{head.home}/pgcl/mlflow.db").get_run(sweep["run_id"])
    assert run.data.metrics["accuracy"] == sweep["metrics"]["accuracy"] > 50


@pytest.mark.slow
def test_a_killed_sweep_resumes_when_resubmitted(head, dense_store):
    settings = [f"data.name={dense_store.path}", *SMALL, "pretrain.steps=0", "sweep.num_samples=40"]
    job = ["launch/sweep.py", *settings, "sweep.concurrency=2", "out=swept"]
    trials = head.home / "project/swept/dense/trials"  # without --working-dir, where the head was started
    with head.submit(*job) as doomed:
        wait_until(lambda: len(list(trials.glob("0*"))) >= 5 or doomed.poll() is not None)
        for driver in descendants_named("launch/sweep.py", head.pid):
            with suppress(psutil.NoSuchProcess):  # its shell ends with it
                driver.kill()
        doomed.communicate()
    kept = {path: path.read_bytes() for path in trials.glob("0*")}  # not the draft of one that was cut short

    sweep = head.result(*job)[0]["datasets"][0]
    assert 5 <= sweep["resumed_trials"] == len(kept) < sweep["num_trials"] == 40
    assert kept.items() < files_in(trials).items()
    client = MlflowClient()
    query = f"tags.`mlflow.parentRunId` = '{sweep['run_id']}' and tags.stage = 'trial'"
    runs = client.search_runs([client.get_run(sweep["run_id"]).info.experiment_id], query)
    ends = {"complete": "FINISHED", "stopped": "KILLED"}
    assert len(runs) == 40
    assert all(run.info.status == ends[run.data.tags["trial.state"]] for run in runs)
