import os
import socket

import pyarrow as pa
import pytest
from mlflow import MlflowClient
from mlflow.artifacts import load_text

import pgcl_dist
from pgcl_dist.tracking import address
from pgcl_dist.workflows.opening import open_pipeline
from pgcl_dist.workflows.rounds import log_round
from tests.runs import SMALL, free_port

LABELS = pa.table({"id": ["007", "7", "7"], "label": ["=1+1", "Zoë, 東京", "![x](y)"]})


@pytest.fixture(scope="module")
def trained(dense_store, tmp_path_factory):
    out = tmp_path_factory.mktemp("rounds") / "model"
    return pgcl_dist.pretrain(dense_store, *SMALL, "pretrain.steps=0", "tracking.experiment=mine", out=out)


def a_round(encoder, *settings, metrics=(), summary="", report=None):
    opened, pipeline = open_pipeline(encoder, settings, {})
    params = {"class": "<b>", "top": None}
    return log_round(opened, pipeline, "rank", params, dict(metrics), LABELS, summary, report)


def test_a_round_is_a_run_under_its_encoders_and_keeps_text_as_text(trained, tmp_path, capsys):
    (tmp_path / "page.html").write_text("<p>東京</p>", encoding="utf-8")
    metrics = {"accuracy": 80.0, "recall.C+": 1.0, "recall.C#": 2.0, "../" + "x" * 300: 3.0}
    summary = "```\n![x](y)"
    run = MlflowClient().get_run(
        a_round(trained, metrics=metrics, summary=summary, report=tmp_path / "page.html")
    )
    parent = MlflowClient().get_run(trained.run_id)
    assert "Warning" not in capsys.readouterr().err
    assert (parent.info.run_name, run.info.run_name) == ("dense pretrain", "dense rank, 2 labels")
    assert (run.info.status, run.info.experiment_id) == ("FINISHED", parent.info.experiment_id)
    assert (run.data.tags["mlflow.parentRunId"], run.data.tags["stage"]) == (trained.run_id, "rank")
    assert run.data.tags["mlflow.note.content"] == f"````text\n{summary}\n````"
    (graph,), (parents_graph,) = run.inputs.dataset_inputs, parent.inputs.dataset_inputs
    assert (graph.dataset.name, graph.dataset) == ("dense", parents_graph.dataset)
    assert (run.data.params["class"], "top" in run.data.params) == ("<b>", False)
    assert (run.data.metrics.pop("accuracy"), run.data.metrics.pop("num_labels")) == (80, 2)
    assert sorted(run.data.metrics.values()) == [1, 2, 3]
    assert load_text(f"{run.info.artifact_uri}/report.html") == "<p>東京</p>"
    rows = load_text(f"{run.info.artifact_uri}/labels.csv").splitlines()
    assert rows[1:3] == ['"007","\'=1+1"', '"7","Zoë, 東京"']


def test_no_store_is_made_unasked_away_from_the_encoders(trained, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("MLFLOW_TRACKING_URI")
    assert a_round(trained, "tracking.enabled=false") is None
    assert not capsys.readouterr().err
    assert a_round(trained) is None
    assert "no mlflow.db in this folder" in capsys.readouterr().err
    assert not list(tmp_path.iterdir())


def test_an_untracked_encoder_logs_rounds_only_when_asked(dense_store, tmp_path):
    quiet = pgcl_dist.pretrain(
        dense_store, *SMALL, "pretrain.steps=0", "tracking.enabled=false", out=tmp_path
    )
    assert a_round(quiet) is None
    tags = MlflowClient().get_run(a_round(quiet, "tracking.enabled=true")).data.tags
    assert "encoder.key" in tags
    assert "mlflow.parentRunId" not in tags


def test_a_store_that_is_away_silent_or_wrong_is_only_a_warning(trained, tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(address, "PROBE_SECONDS", 0.1)
    with socket.create_server(("127.0.0.1", 0)) as silent:
        servers = [f"http://me:hunter2@127.0.0.1:{port}" for port in (free_port(), silent.getsockname()[1])]
        for uri in (*servers, f"sqlite:///{tmp_path}", f"sqlite:///{os.devnull}/mlflow.db"):
            assert a_round(trained, f"tracking.uri={uri}") is None
            said = capsys.readouterr().err
            assert ("run is not logged" in said, "hunter2" in said) == (True, False)
