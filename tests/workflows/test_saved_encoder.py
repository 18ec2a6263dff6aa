"""An encoder finds its own graph after a copy, a move or the loss of the cache."""

import shutil
from pathlib import Path
from urllib.parse import urlsplit
from urllib.request import url2pathname

import networkx as nx
import pandas as pd
import pytest
from mlflow import MlflowClient

import pgcl_dist
from pgcl_dist import PGCLError
from pgcl_dist.config import load_config
from pgcl_dist.graph.from_pyg import store_from_pyg
from pgcl_dist.graph.ids import InstanceIds
from pgcl_dist.runs.folder import keep_graph
from pgcl_dist.storage.manifests import read_manifest, write_manifest
from pgcl_dist.storage.staging import staged_folder
from pgcl_dist.sweeps.results import recipe
from pgcl_dist.workflows.arguments import open_graph
from pgcl_dist.workflows.opening import open_encoder
from tests.graphs import community_graph
from tests.s3 import s3_server

QUICK = ("model.hidden_channels=8", "pretrain.steps=0", "tracking.enabled=false", "device=cpu")
OTHER_GRAPH = "is not the graph that the encoder was trained on"


@pytest.fixture(autouse=True)
def private_cache(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PGCL_CACHE", str(tmp_path / "cache"))


def graph_of(encoder, *settings):
    return open_encoder(encoder, *settings).store.path.relative_to(Path.cwd()).as_posix()


def said(capsys):
    return " ".join(capsys.readouterr().err.split())


def put_another_graph(path):
    shutil.rmtree(path, ignore_errors=True)
    shutil.copytree(store_from_pyg(community_graph(seed=1)).path, path)


@pytest.fixture(params=["node", "link", "node, no origin", "link, no origin"])
def project(request, dense_store):
    shutil.copytree(dense_store.path, "a/stores/mine")
    pgcl_dist.pretrain(*QUICK, f"task.kind={request.param[:4]}", data="a/stores/mine", out="a/runs/one")
    if "no origin" in request.param:
        Path("a/runs/one/encoder/origin.json").unlink()


@pytest.mark.parametrize("transfer", [shutil.copytree, shutil.move])
def test_a_project_reads_its_own_copy(project, transfer, capsys):
    assert graph_of("a/runs/one") == "a/stores/mine"
    transfer("a", "far/b")
    assert graph_of("far/b/runs/one") == "far/b/stores/mine"
    assert OTHER_GRAPH not in said(capsys)
    put_another_graph("far/b/stores/mine")
    assert graph_of("far/b/runs/one/encoder") == "far/b/stores/mine"
    assert OTHER_GRAPH in said(capsys)


def test_an_encoder_that_moves_alone_reads_the_graph_that_it_names(project):
    put_another_graph("b/mine")
    shutil.move("a/runs/one/encoder", "b/encoder")
    assert graph_of("b/encoder") == "a/stores/mine"


def test_a_copied_project_reads_its_own_copy_through_mlflow(dense_store):
    shutil.copytree(dense_store.path, "a/mine")
    tracked = {"tracking.enabled": True, "tracking.uri": "sqlite:///a/mlflow.db"}
    run_id = pgcl_dist.pretrain(*QUICK, tracked, data="a/mine", out="a/run").run_id
    shutil.copytree("a", "b")
    assert graph_of(f"runs:/{run_id}/encoder", "tracking.uri=sqlite:///b/mlflow.db") == "b/mine"


@pytest.mark.parametrize("transfer", [shutil.copytree, shutil.move])
@pytest.mark.parametrize("is_cached", [False, True])
def test_a_sweeps_recipe_and_encoders_read_their_own_copy(dense_store, transfer, is_cached):
    graph = (
        community_graph() if is_cached else pgcl_dist.GraphStore(shutil.copytree(dense_store.path, "a/mine"))
    )
    config, store = open_graph(load_config(*QUICK), graph)
    with staged_folder("a/sweep") as folder:
        config = keep_graph(folder, config, store)
        (folder.path / "best.yaml").write_text(recipe(config, 1, 1))
    pgcl_dist.pretrain(config, out="a/sweep/pretrain-0")
    shutil.rmtree("cache", ignore_errors=not is_cached)
    transfer("a", "b")
    found = open_graph(load_config("b/sweep/best.yaml"))[1]
    assert (found.fingerprint, found.path.is_relative_to(Path("b").resolve())) == (store.fingerprint, True)
    assert Path(graph_of("b/sweep/pretrain-0")).resolve() == found.path


@pytest.mark.parametrize(
    "graph",
    [
        community_graph,
        nx.karate_club_graph,
        lambda: pd.DataFrame(nx.karate_club_graph().edges, columns=["source", "target"]),
        lambda: pgcl_dist.import_tables(nx.karate_club_graph()).store.path,
    ],
)
def test_a_graph_from_python_outlives_the_cache(graph):
    encoder = pgcl_dist.pretrain(*QUICK, data=graph(), out="run").encoder
    (kept,) = Path("run").glob("graph-*")
    assert (kept / "indices.npy").stat().st_nlink > 1
    before = pgcl_dist.embed(encoder).to_pandas()
    shutil.rmtree("cache")
    pd.testing.assert_frame_equal(pgcl_dist.embed(encoder).to_pandas(), before)
    shutil.move(encoder, "alone")
    assert graph_of("alone") == kept.as_posix()


def test_a_named_dataset_is_not_copied():
    pgcl_dist.pretrain(*QUICK, out="demo")
    assert not list(Path("demo").glob("graph-*"))


def test_an_encoder_whose_graph_is_in_the_cache_says_when_that_is_gone():
    store = store_from_pyg(community_graph())
    manifest = Path(pgcl_dist.pretrain(store, *QUICK, out="run").encoder, "encoder.json")
    stored = read_manifest(manifest, "frozen encoder", 2)
    stored["config"]["data"]["name"] = str(store.path)
    write_manifest(manifest, "frozen encoder", 2, stored)
    manifest.with_name("origin.json").unlink()
    shutil.rmtree(*Path("run").glob("graph-*"))
    assert open_encoder("run").store.path == store.path
    shutil.rmtree("cache")
    with pytest.raises(PGCLError, match=r"cache has been cleared.*Pass the graph again"):
        open_encoder("run")
    pgcl_dist.pretrain(community_graph(), *QUICK, out="run")
    assert graph_of("run").startswith("run/graph-")


def tracked(*settings, **more):
    return pgcl_dist.pretrain(*QUICK, "tracking.enabled=true", *settings, **more)


def test_a_registered_encoder_answers_without_its_project_and_its_cache(dense_store, capsys):
    shutil.copytree(dense_store.path, "a/mine")
    Path("a/mine/notes.txt").write_text("private")
    experiment = "tracking.experiment=kept graphs"
    tracked(experiment, data="a/mine", out="a/first")
    tracked(experiment, "seed=1", "tracking.register_as=whole@best", data="a/mine", out="a/second")
    assert "is kept in MLflow" in said(capsys)
    location = MlflowClient().get_experiment_by_name("kept graphs").artifact_location
    (copy,) = Path(url2pathname(urlsplit(location).path)).glob(f"graphs/{dense_store.files_key}*")
    assert not (copy / "notes.txt").exists()

    before = pgcl_dist.evaluate("models:/whole@best", "task.num_tasks=2").metrics
    assert graph_of("models:/whole@best") == "a/mine"
    put_another_graph("a/mine")
    assert graph_of("models:/whole@best").startswith("cache/fetched/")
    shutil.move("a/first/encoder", "alone")
    for folder in ("a", "cache"):
        shutil.rmtree(folder)
    assert pgcl_dist.evaluate("models:/whole@best", "task.num_tasks=2").metrics == before
    assert graph_of("alone").startswith("cache/fetched/")


def test_identifying_columns_stay_out_of_mlflow_and_corrected_labels_are_read():
    edges = pd.DataFrame({"source": range(40), "target": range(1, 41)})
    nodes = pd.DataFrame(
        {"id": range(41), "email": [f"u{n}@x.org" for n in range(41)], "label": [*"ab"] * 20 + ["a"]}
    )
    pgcl_dist.import_tables(edges, nodes, out="mine", show="email")
    address = f"runs:/{tracked(data='mine', out='run').run_id}/encoder"
    pgcl_dist.import_tables(
        edges, nodes.assign(label=nodes.label.str.upper()), out="mine", show="email", overwrite=True
    )
    assert graph_of(address) == "mine"
    shutil.rmtree("mine")
    ids = InstanceIds(open_encoder(address).store)
    assert (ids.detail_names, len(ids), ids.is_given) == ([], 41, True)


def test_a_graph_over_the_limit_stays_out_and_evaluate_can_send_it_later(dense_store, capsys):
    shutil.copytree(dense_store.path, "mine")
    run_id = tracked("tracking.max_graph_mb=0.001", data="mine", out="run").run_id
    assert "over tracking.max_graph_mb" in said(capsys)
    pgcl_dist.evaluate("run", "task.num_tasks=1", "tracking.register_as=later@best")
    shutil.rmtree("mine")
    with pytest.raises(PGCLError, match="is no longer at"):
        open_encoder(f"runs:/{run_id}/encoder")
    assert open_encoder("models:/later@best").store.fingerprint == dense_store.fingerprint


def test_a_run_on_s3_holds_its_graph_and_a_copy_reads_its_own():
    with s3_server() as s3:
        pgcl_dist.pretrain(community_graph(), *QUICK, out="s3://graphs/a")
        keys = [entry["Key"] for entry in s3.list_objects_v2(Bucket="graphs", Prefix="a/")["Contents"]]
        s3.delete_object(Bucket="graphs", Key=next(key for key in keys if key.endswith("labels.json")))
        pgcl_dist.pretrain(community_graph(), *QUICK, out="s3://graphs/a")
        for key in keys:
            s3.copy_object(Bucket="graphs", Key=f"b{key[1:]}", CopySource=f"graphs/{key}")
        shutil.rmtree("cache")
        for address in ("s3://graphs/b", "s3://graphs/b/encoder"):
            assert open_encoder(address).config.data.name.startswith("s3://graphs/b/graph-")
