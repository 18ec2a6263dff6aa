import json
import shutil
from pathlib import Path

import pytest
from mlflow import MlflowClient

import pgcl_dist
from pgcl_dist import PGCLError
from pgcl_dist.encoder.frozen import load_encoder
from pgcl_dist.graph.edge_split import split_edges
from tests.graphs import community_graph
from tests.runs import SMALL

OFF = "tracking.enabled=false"
QUICK = (*SMALL, "pretrain.steps=6", "task.num_tasks=5", "prompt.epochs=3")


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="module")
def first(dense_store, tmp_path_factory):
    return pgcl_dist.run(
        dense_store, *QUICK, "tracking.register_as=dense@best", out=tmp_path_factory.mktemp("run")
    )


def test_mlflow_holds_the_whole_run(first, dense_store):
    client = MlflowClient()
    run = client.get_run(first.run_id)
    assert run.info.status == "FINISHED"
    assert run.data.params["model.hidden_channels"] == "16"
    assert run.data.tags["data.fingerprint"] == dense_store.fingerprint
    assert {"version.torch", "version.pgcl_dist"} <= run.data.tags.keys()
    assert {name: run.data.metrics[name] for name in first.metrics} == first.metrics
    for curve in ("loss", "semantic_loss", "contextual_loss", "seeds_per_second"):
        assert len(client.get_metric_history(first.run_id, curve)) == 6
    artifacts = {artifact.path for artifact in client.list_artifacts(first.run_id)}
    assert {"config.yaml", "confusion.png", "embeddings.png", "encoder", "evaluation.json"} <= artifacts
    logged = pgcl_dist.load_config(client.download_artifacts(first.run_id, "config.yaml", "."))
    assert logged.model == load_encoder(first).config.model


@pytest.mark.parametrize(
    "address", ["{folder}", "{folder}/..", "runs:/{id}/encoder", "runs:/{id}", "models:/dense@best"]
)
def test_an_encoder_scores_the_same_from_every_address(first, address):
    again = pgcl_dist.evaluate(address.format(folder=first.encoder, id=first.run_id), OFF)
    assert again.metrics == first.metrics


def test_an_evaluation_is_tied_to_its_encoder_and_has_the_same_metrics(first):
    scored = pgcl_dist.evaluate("models:/dense/1", "task.shots=3", out="scores")
    trained, evaluated = (MlflowClient().get_run(result.run_id).data for result in (first, scored))
    assert evaluated.tags["encoder.run_id"] == evaluated.tags["mlflow.parentRunId"] == first.run_id
    assert evaluated.tags["encoder.key"] == trained.tags["encoder.key"]
    assert evaluated.params["task.shots"] == "3"
    assert first.metrics.keys() <= evaluated.metrics.keys() <= {*trained.metrics, "prompt_loss"}
    assert json.loads(next(Path("scores").glob("*.json")).read_text())["metrics"] == scored.metrics


def test_a_registered_version_never_changes(dense_store):
    def register(steps):
        settings = (f"pretrain.steps={steps}", "tracking.register_as=growing@best")
        return load_encoder(pgcl_dist.pretrain(dense_store, *SMALL, *settings, out="run")).key

    early, _, late = register(2), register(2), register(4)
    keys = [pgcl_dist.info(f"models:/growing{which}").facts["key"] for which in ("/1", "/2", "@best")]
    assert keys == [early, late, late]


def test_a_config_cannot_change_a_frozen_encoder(first, capsys):
    again = pgcl_dist.evaluate(first, OFF, "model.hidden_channels=99", "pretrain.steps=6")
    assert again.metrics == first.metrics
    assert "keeps model.hidden_channels=16 (not 99)." in capsys.readouterr().err


def test_an_encoder_runs_on_another_graph_of_its_width(first, sparse_store):
    assert pgcl_dist.evaluate(first, OFF, community_graph(seed=1)).metrics != first.metrics
    with pytest.raises(PGCLError, match="takes 24 features"):
        pgcl_dist.evaluate(first, OFF, data=sparse_store)


def test_an_encoder_finds_its_graph_from_another_working_directory(dense_store, tmp_path, monkeypatch):
    shutil.copytree(dense_store.path, "mine")
    result = pgcl_dist.run("data.name=mine", *QUICK, OFF)
    monkeypatch.chdir("runs")
    assert pgcl_dist.evaluate(result.encoder, OFF).metrics == result.metrics
    (tmp_path / "mine").rename("moved")
    with pytest.raises(PGCLError, match="no longer at"):
        pgcl_dist.evaluate(result.encoder, OFF)
    assert pgcl_dist.evaluate(result.encoder, OFF, "data.name=moved").metrics == result.metrics


def test_a_named_dataset_is_found_again_without_the_environment(real_data, monkeypatch):
    result = pgcl_dist.run("data.name=texas", *QUICK, OFF)
    assert pgcl_dist.pretrain("data.name=TEXAS", *QUICK, OFF).encoder == result.encoder
    monkeypatch.delenv("PGCL_DATA")
    assert Path(load_encoder(result).config.data.root) == real_data.resolve()
    assert pgcl_dist.evaluate(result.encoder, OFF).metrics == result.metrics


def test_a_link_task_trains_on_its_split_and_refuses_other_encoders(first, dense_store):
    links = pgcl_dist.run(dense_store, *QUICK, "task.kind=link", "task.split_seed=2")
    assert load_encoder(links).graph_fingerprint == split_edges(dense_store, 2).train.fingerprint
    assert {"auc", "ap"} <= links.metrics.keys()
    assert pgcl_dist.evaluate(links, OFF).metrics == links.metrics
    assert "accuracy" in pgcl_dist.evaluate(links, OFF, "task.kind=node", "task.num_tasks=2").metrics
    for encoder, setting in ((first, "task.kind=link"), (links, "task.split_seed=3")):
        with pytest.raises(PGCLError, match="held-out edges"):
            pgcl_dist.evaluate(encoder, OFF, setting)


def test_a_set_of_graphs_needs_no_other_key(set_store):
    result = pgcl_dist.run(set_store, "pretrain.steps=3", "task.num_tasks=3", OFF)
    assert "5-shot graph" in result.evaluation.description


@pytest.mark.parametrize(
    "address", ["absent", "runs:/0123/encoder", "runs:/", "models:/dense@worst", "models:/x"]
)
def test_a_wrong_address_is_named(first, address):
    with pytest.raises(PGCLError, match=address):
        pgcl_dist.evaluate(address, OFF)


def test_info_describes_a_graph_an_encoder_and_the_installation(first, dense_store):
    for graph in (dense_store, dense_store.path, f"data.name={dense_store.path}", community_graph()):
        facts = pgcl_dist.info(graph).to_dict()
        assert (facts["num_nodes"], facts["class_sizes"]) == (120, {"0": 40, "1": 40, "2": 40})
    assert pgcl_dist.info(first.encoder).to_dict()["run_id"] == first.run_id
    assert pgcl_dist.info().to_dict()["backends"]["native"]
