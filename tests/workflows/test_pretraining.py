import json
from pathlib import Path

import pytest
import torch
from mlflow import MlflowClient

import pgcl_dist
from pgcl_dist import PGCLError
from pgcl_dist.runs import pretraining
from pgcl_dist.storage.jobs import lasting_path
from pgcl_dist.storage.staging import staged_folder
from tests.graphs import community_graph, graph_set
from tests.runs import SMALL, files_in, logged_steps, weights

QUICK = (*SMALL, "pretrain.steps=6", "tracking.enabled=false")


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_a_graph_is_taken_by_position_or_keyword_and_needs_no_labels():
    graph = community_graph()
    del graph.y
    first = pgcl_dist.pretrain(graph, *QUICK)
    assert Path(first.encoder).parent.parent == Path("runs").resolve()
    assert pgcl_dist.pretrain(*QUICK, data=graph).encoder == first.encoder
    assert pgcl_dist.pretrain(graph_set(), *QUICK).pretrain.loss > 0
    with pytest.raises(PGCLError, match="no class labels"):
        pgcl_dist.run(graph, *QUICK, out="never")
    assert not Path("never").exists()
    with pytest.raises(PGCLError, match="one graph"):
        pgcl_dist.pretrain(graph, data=graph)


def test_a_store_is_named_by_its_path_alone(dense_store):
    Path("g=1").symlink_to(dense_store.path)
    encoder = pgcl_dist.pretrain(dense_store, *QUICK).encoder
    for name in ("g=1", Path("g=1"), str(dense_store.path)):
        assert pgcl_dist.pretrain(name, *QUICK).encoder == encoder
    ran = pgcl_dist.run("g=1", *QUICK)
    assert ran.encoder == encoder
    assert pgcl_dist.evaluate(encoder, "g=1", "tracking.enabled=false").metrics == ran.metrics
    with pytest.raises(PGCLError, match="no config file or graph store at h"):
        pgcl_dist.pretrain("h", *QUICK)


def test_the_default_folder_follows_only_what_changes_the_result(dense_store, sparse_store):
    first = pgcl_dist.pretrain(dense_store, *QUICK).encoder
    assert Path(first).parent.name.startswith("dense-")
    assert pgcl_dist.pretrain(*QUICK, "pretrain.checkpoint_every=2", data=dense_store.path).encoder == first
    assert pgcl_dist.pretrain(dense_store, *QUICK, "pretrain.steps=0").encoder != first
    assert pgcl_dist.pretrain(sparse_store, *QUICK).encoder != first


def test_a_finished_run_is_repeated_without_training_or_ray(dense_store, monkeypatch):
    first = pgcl_dist.pretrain(dense_store, *QUICK, out="run")
    monkeypatch.delattr(pretraining, "train_somewhere")
    again = pgcl_dist.pretrain(dense_store, *QUICK, out="run", workers=2).pretrain
    assert (again.steps, again.loss, again.resumed_from_step) == (6, first.pretrain.loss, 6)


def test_more_steps_go_on_in_the_same_mlflow_run(dense_store):
    first = pgcl_dist.pretrain(dense_store, *SMALL, "pretrain.steps=6", out="run")
    more = pgcl_dist.pretrain(
        dense_store, *SMALL, "pretrain.steps=14", "pretrain.checkpoint_every=3", out="run"
    )
    unbroken = pgcl_dist.pretrain(dense_store, *QUICK, "pretrain.steps=14")
    assert (more.run_id, more.pretrain.resumed_from_step) == (first.run_id, 6)
    assert weights(more).equal(weights(unbroken))
    assert logged_steps(more.run_id) == list(range(1, 15))
    assert MlflowClient().get_run(more.run_id).data.tags["pretrain.steps"] == "14"
    assert pgcl_dist.info(f"runs:/{more.run_id}/encoder").facts["config"]["pretrain"]["steps"] == 14


@pytest.mark.parametrize(
    ("change", "named"),
    [
        ("seed=1", "seed was 0, now 1"),
        ("pretrain.steps=5", "pretrain.steps was 6, now 5"),
        ("model.hidden_channels=8", "model.hidden_channels was 16, now 8"),
        ("task.shots=2", "task.shots was 1, now 2.*pgcl evaluate"),
        ({"data.name": "demo"}, "data.name was dense, now demo"),
    ],
)
def test_any_other_change_is_named_and_overwrites_nothing(dense_store, change, named):
    pgcl_dist.pretrain(dense_store, *QUICK, out="run")
    before = files_in(Path("run"))
    with pytest.raises(PGCLError, match=named):
        pgcl_dist.pretrain({"data.name": dense_store.path}, *QUICK, change, out="run")
    assert files_in(Path("run")) == before


def test_a_run_that_left_nothing_may_be_mended_in_place(dense_store):
    with pytest.raises(PGCLError, match="non-finite"):
        pgcl_dist.pretrain(dense_store, *SMALL, "pretrain.temperature=1e-45", out="run")
    failed = json.loads(Path("run/run.json").read_text())["run_id"]
    assert MlflowClient().get_run(failed).info.status == "FAILED"
    assert pgcl_dist.pretrain(dense_store, *SMALL, "pretrain.steps=2", out="run").run_id != failed


def test_a_folder_that_is_busy_or_not_ours_is_refused(dense_store):
    with staged_folder("busy"), pytest.raises(PGCLError, match="Another process"):
        pgcl_dist.pretrain(dense_store, *QUICK, out="busy")
    Path("foreign/encoder").mkdir(parents=True)
    with pytest.raises(PGCLError, match=r"holds encoder but no run\.json"):
        pgcl_dist.pretrain(dense_store, *QUICK, out="foreign")
    Path("file").touch()
    with pytest.raises(PGCLError, match="is a file"):
        pgcl_dist.pretrain(dense_store, *QUICK, out="file")


@pytest.mark.skipif(torch.cuda.is_available(), reason="there is a GPU")
@pytest.mark.parametrize("workers", [1, 2])
def test_cuda_without_a_gpu_is_refused_before_anything_is_written(dense_store, workers):
    with pytest.raises(PGCLError, match="device=cuda"):
        pgcl_dist.pretrain(dense_store, device="cuda", workers=workers)
    assert not any(Path().iterdir())


def test_a_jobs_results_stay_out_of_its_temporary_copy(dense_store, tmp_path, monkeypatch):
    monkeypatch.setenv(
        "RAY_JOB_CONFIG_JSON_ENV_VAR", json.dumps({"runtime_env": {"working_dir": "gcs://a.zip"}})
    )
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    result = pgcl_dist.pretrain(dense_store, *QUICK, "pretrain.steps=0", out="run")
    assert result.encoder == str(tmp_path / "home/pgcl/run/encoder")
    assert lasting_path(tmp_path / "run") == lasting_path(lasting_path("run")) == tmp_path / "home/pgcl/run"
    assert pgcl_dist.evaluate("run/encoder", "tracking.enabled=false").encoder == result.encoder
