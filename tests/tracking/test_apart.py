"""The second process, through which the `pgcl` program logs."""

import json
import multiprocessing
import subprocess
import sys

import pytest
from matplotlib.figure import Figure
from mlflow import MlflowClient

import pgcl_dist
from pgcl_dist import PGCLError
from pgcl_dist.config import TrackingConfig
from pgcl_dist.tracking import start_run
from pgcl_dist.tracking.apart import Tracker
from tests.runs import SMALL, free_port, logged_steps

PROGRAM = """
import sys
from pgcl_dist.cli import main
try:
    main()
finally:
    assert "mlflow" not in sys.modules
"""


def test_the_program_has_logged_to_a_new_store_when_it_exits(dense_store, tmp_path):
    uri = f"sqlite:///{tmp_path}/mlflow.db"
    settings = f"data.name={dense_store.path}", *SMALL, f"tracking.uri={uri}", f"out={tmp_path}/run"
    command = [sys.executable, "-c", PROGRAM, "pretrain", *settings, "pretrain.steps=25", "--json"]
    run_id = json.loads(subprocess.check_output(command))["run_id"]
    run = MlflowClient(uri).get_run(run_id)
    assert (run.info.status, run.data.params["pretrain.steps"]) == ("FINISHED", "25")
    assert "incomplete" not in (run.data.tags["uploaded.encoder"], run.data.tags["uploaded.graph"])

    with Tracker(TrackingConfig(uri=uri)):
        assert pgcl_dist.pretrain(*settings, "pretrain.steps=30").run_id == run_id
    assert logged_steps(run_id, uri) == list(range(1, 31))


@pytest.mark.parametrize(("error", "status"), [(ZeroDivisionError, "FAILED"), (KeyboardInterrupt, "KILLED")])
def test_a_run_ends_as_its_block_did(error, status):
    with Tracker(TrackingConfig()), pytest.raises(error), start_run(TrackingConfig(), "name") as run:
        run.log_figure(Figure((1, 1)), "empty.png")
        with run.receipt("upload", "done"):
            raise error
    logged = MlflowClient().get_run(run.id)
    assert (logged.info.status, logged.data.tags["upload"]) == (status, "incomplete")
    assert [file.path for file in MlflowClient().list_artifacts(run.id)] == ["empty.png"]
    assert not multiprocessing.active_children()


def test_a_wrong_store_is_the_same_error_and_none_is_made_ahead(tmp_path):
    (tmp_path / "notes.db").write_text("not a database")
    for name in ("notes.db", "notes.db/new.db"):
        config = TrackingConfig(uri=f"sqlite:///{tmp_path}/{name}")
        with (
            Tracker(config),
            pytest.raises(PGCLError, match="MLflow store"),
            start_run(config, "name") as run,
        ):
            run.log_metrics({"loss": 1})
    with Tracker(TrackingConfig(uri=f"sqlite:///{tmp_path}/unused.db")):
        pass
    assert [path.name for path in tmp_path.iterdir()] == ["notes.db"]


def test_an_absent_server_and_a_lost_tracker_are_warnings(capfd):
    away = TrackingConfig(uri=f"http://127.0.0.1:{free_port()}")
    with Tracker(away):
        with start_run(away, "name") as run:
            assert run.id is None
        with start_run(TrackingConfig(), "name") as run:
            (tracker,) = multiprocessing.active_children()
            tracker.kill()
            run.log_metrics({"loss": 1})
    said = capfd.readouterr().err
    assert "does not answer" in said
    assert said.count("the process that logs to MLflow was ended") == 1
