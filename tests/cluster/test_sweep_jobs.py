"""`launch/sweep.py` as a job on a real head node."""

import json
from contextlib import suppress
from pathlib import Path

import psutil
import pytest
from mlflow import MlflowClient

from tests.cluster.processes import descendants_named
from tests.cluster.test_jobs import head  # noqa: F401
from tests.runs import SMALL, files_in, wait_until

pytestmark = pytest.mark.slow


def result_of(job):
    log = job.communicate()[0]
    printed = [line for line in log.splitlines() if line.startswith('{"datasets"')]
    assert printed, log
    return json.loads(printed[-1])["datasets"][0]


def test_the_demo_is_swept_from_an_uploaded_copy_and_its_results_outlast_it(head):  # noqa: F811
    untold = json.dumps({"env_vars": {"MLFLOW_TRACKING_URI": ""}})
    options = ["--working-dir=.", f"--runtime-env-json={untold}"]
    sweep = result_of(head.submit("launch/sweep.py", "sweep.num_samples=6", "--json", options=options))
    assert (sweep["dataset"], sweep["num_trials"]) == ("demo", 6)
    assert Path(sweep["config"]).is_relative_to(head.home / "pgcl/runs")
    assert Path(sweep["config"]).is_file()
    run = MlflowClient(f"sqlite:///{head.home}/pgcl/mlflow.db").get_run(sweep["run_id"])
    assert run.data.metrics["accuracy"] == sweep["metrics"]["accuracy"] > 50


def test_a_killed_driver_resumes_when_resubmitted(head, dense_store):  # noqa: F811
    settings = [f"data.name={dense_store.path}", *SMALL, "pretrain.steps=0", "sweep.num_samples=40"]
    job = ["launch/sweep.py", *settings, "sweep.concurrency=2", "out=swept", "--json"]
    trials = head.home / "project/swept/dense/trials"  # without --working-dir, where the head was started
    with head.submit(*job) as doomed:
        wait_until(lambda: len(list(trials.glob("0*"))) >= 5 or doomed.poll() is not None)
        for driver in descendants_named("launch/sweep.py", head.pid):
            with suppress(psutil.NoSuchProcess):  # its shell ends with it
                driver.kill()
        doomed.communicate()
    kept = {path: path.read_bytes() for path in trials.glob("0*")}  # not the draft of one that was cut short

    sweep = result_of(head.submit(*job))
    assert 5 <= sweep["resumed_trials"] == len(kept) < sweep["num_trials"] == 40
    assert kept.items() < files_in(trials).items()
    client = MlflowClient()
    query = f"tags.`mlflow.parentRunId` = '{sweep['run_id']}' and tags.stage = 'trial'"
    runs = client.search_runs([client.get_run(sweep["run_id"]).info.experiment_id], query)
    ends = {"complete": "FINISHED", "stopped": "KILLED"}
    assert len(runs) == 40
    assert all(run.info.status == ends[run.data.tags["trial.state"]] for run in runs)
