import threading
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
import pytest
from mlflow import MlflowClient

import pgcl_dist
from pgcl_dist import PGCLError
from pgcl_dist.config import TrackingConfig
from pgcl_dist.encoder.checkpoint import StepRecord
from pgcl_dist.encoder.embedding import Embeddings
from pgcl_dist.evaluation.plots import confusion_plot, embedding_plot
from pgcl_dist.graph.labels import Labels
from pgcl_dist.runs.records import CURVE_POINTS, Curves
from pgcl_dist.tracking import start_run
from pgcl_dist.tracking.outbox import Outbox
from tests.runs import SMALL, free_port, logged_steps, weights


def test_the_default_store_is_made_once_in_the_working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("MLFLOW_TRACKING_URI")

    def log(name):
        with start_run(TrackingConfig(), name) as run:
            run.log_text(name, "name.txt")
        return run.id

    with ThreadPoolExecutor(3) as pool:
        ids = list(pool.map(log, "abc"))
    assert [(tmp_path / "mlruns" / id / "artifacts/name.txt").read_text() for id in ids] == list("abc")
    assert MlflowClient(f"sqlite:///{tmp_path}/mlflow.db").get_run(ids[0]).info.status == "FINISHED"


def test_training_outlives_the_server_and_a_repeat_uploads_the_encoder(
    dense_store, tmp_path, monkeypatch, capsys
):
    settings = (dense_store, *SMALL, "pretrain.steps=30", "pretrain.checkpoint_every=10")
    with pgcl_dist.ui(port=0, browser=False) as viewer, monkeypatch.context() as patch:
        assert b"MLflow" in urllib.request.urlopen(viewer.url).read()
        saved = MlflowClient().get_experiment(viewer.experiment).tags
        assert "estimated_accuracy" in saved[f"mlflow.sharedViewState.{viewer.page.rpartition('=')[2]}"]
        with pytest.raises(PGCLError, match="--port"):
            pgcl_dist.ui(port=int(viewer.url.rpartition(":")[2]), browser=False)
        patch.setattr(Curves, "on_checkpoint", lambda *_: viewer.stop())
        result = pgcl_dist.pretrain(*settings, f"tracking.uri={viewer.url}", out=tmp_path)
    assert "lacks the end of this run" in capsys.readouterr().err
    assert result.pretrain.steps == 30
    assert not MlflowClient().list_artifacts(result.run_id, "encoder")

    assert pgcl_dist.pretrain(*settings, out=tmp_path).run_id == result.run_id
    run = MlflowClient().get_run(result.run_id)
    assert (run.info.status, run.data.metrics["loss"]) == ("FINISHED", result.pretrain.loss)
    uploaded = MlflowClient().download_artifacts(result.run_id, "encoder", str(tmp_path / ".."))
    assert weights(uploaded).equal(weights(result))


def test_an_absent_server_is_a_warning_that_shows_no_password(capsys):
    with start_run(TrackingConfig(uri=f"http://me:hunter2@127.0.0.1:{free_port()}"), "name") as run:
        run.log_metrics({"loss": 1})
    err = capsys.readouterr().err
    assert (run.id, "without logging" in err, "hunter2" in err) == (None, True, False)


def test_a_wrong_store_is_a_clear_error(tmp_path):
    (tmp_path / "notes.db").write_text("not a database, and not to be touched")
    for uri in ("htp://127.0.0.1", f"sqlite:///{tmp_path}/notes.db", f"sqlite:///{tmp_path}"):
        with pytest.raises(PGCLError, match="MLflow store"), start_run(TrackingConfig(uri=uri), "name"):
            pass
    assert (tmp_path / "notes.db").read_text().startswith("not a database")


def test_what_an_outage_held_back_arrives_in_order():
    sent, is_up = [], threading.Event()

    def probe():
        if not is_up.is_set():
            is_up.set()  # back for the next round
            raise ConnectionError("away")

    def send(record):
        if not is_up.is_set() or record == "broken":
            raise ConnectionError("failed")
        sent.append(record)

    outbox = Outbox("the store", probe)
    for record in ("first", "broken", "last"):
        outbox.put(partial(send, record))
    outbox.wake()
    is_up.wait()
    outbox.close()
    assert sent == ["first", "last"]


def test_a_deleted_run_is_not_resumed():
    with start_run(TrackingConfig(), "first") as first:
        pass
    MlflowClient().delete_run(first.id)
    with start_run(TrackingConfig(), "second", resume=first.id) as second:
        assert second.id not in (None, first.id)


def test_a_long_curve_is_thinned_and_repeated_steps_are_logged_once():
    steps = 2 * CURVE_POINTS + 1
    with start_run(TrackingConfig(), "long") as run:
        curves = Curves(run)
        for part in (range(1, 5), range(3, 7), range(CURVE_POINTS, CURVE_POINTS + 4), [steps]):
            curves.on_steps([StepRecord(step, 1.0, 0.5, 0.5, 100.0) for step in part])
        curves.on_checkpoint(None, steps)
    assert logged_steps(run.id) == [1, 2, 3, 4, 5, 6, CURVE_POINTS, CURVE_POINTS + 2, steps]


def test_plots_take_any_class_name_and_width(tmp_path):
    names, rows = [r"$\broken{$", "_hidden"], np.ones((4, 1), np.float32)
    figure = embedding_plot(Embeddings(rows, rows), Labels(np.array([0, 1, -1, 1]), names))
    figure.savefig(tmp_path / "embeddings.png")
    confusion_plot(np.array([[1, 1], [0, 0]]), names).savefig(tmp_path / "confusion.png")
    assert len(figure.legends[0].get_texts()) == 2
