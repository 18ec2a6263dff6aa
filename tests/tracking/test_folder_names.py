"""Tracking in folders whose names mean something else in a URL."""

import shutil
import urllib.request

import pytest

import pgcl_dist
from pgcl_dist.config import TrackingConfig
from pgcl_dist.tracking import start_run
from pgcl_dist.tracking.address import sqlite_file, tracking_uri
from pgcl_dist.tracking.store import client
from tests.runs import SMALL

NAMES = ["my%20project", "what?", "a#b", "ü ber", "100%", "a+b&c=d;e"]


@pytest.fixture(autouse=True)
def default_store(monkeypatch):
    monkeypatch.delenv("MLFLOW_TRACKING_URI")


def test_runs_the_registry_and_the_ui_keep_to_the_project(dense_store, tmp_path, monkeypatch):
    (project := tmp_path / " ".join(NAMES)).mkdir()
    monkeypatch.chdir(project)
    trained = pgcl_dist.pretrain(dense_store, *SMALL, "pretrain.steps=0", "tracking.register_as=odd@best")
    labels = {0: "a", 1: "b"}
    expected = pgcl_dist.predict(trained, labels=labels).to_pandas()
    for address in ("models:/odd@best", f"runs:/{trained.run_id}/encoder"):
        assert pgcl_dist.predict(address, labels=labels).to_pandas().equals(expected)
    with start_run(TrackingConfig(), "notes") as run:
        run.log_text("hello", "notes.txt")
    with pgcl_dist.ui(port=0, browser=False) as viewer:
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        assert opener.open(f"{viewer.url}/get-artifact?run_id={run.id}&path=notes.txt").read() == b"hello"
    assert list(tmp_path.iterdir()) == [project]

    (moved := tmp_path / "plain").mkdir()
    shutil.copy(project / "mlflow.db", moved)
    assert client(TrackingConfig(uri=f"sqlite:///{moved}/mlflow.db?timeout=30")).get_run(run.id)


@pytest.mark.parametrize("name", NAMES)
def test_an_address_may_be_escaped_or_pasted(tmp_path, name):
    (tmp_path / name).mkdir()
    database = tmp_path / name / "mlflow.db"
    for typed in (f"sqlite:///{database}", database.as_uri().replace("file://", "sqlite:///")):
        uri = tracking_uri(TrackingConfig(uri=typed))
        assert sqlite_file(uri) == database
        assert tracking_uri(TrackingConfig(uri=uri)) == uri
