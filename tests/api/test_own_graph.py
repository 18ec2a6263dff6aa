"""An encoder finds its own graph after a copy, a move or the loss of the cache."""

import json
import shutil
from pathlib import Path

import networkx as nx
import pandas as pd
import pytest

import pgcl_dist
from pgcl_dist import PGCLError
from pgcl_dist.api.encoders import open_encoder
from pgcl_dist.api.own_graph import keep_graph
from pgcl_dist.api.sources import open_graph
from pgcl_dist.config import load_config
from pgcl_dist.graph.from_pyg import store_from_pyg
from pgcl_dist.search.results import recipe
from pgcl_dist.storage.staging import staged_folder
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


@pytest.fixture(params=["node", "link", "node, released", "link, released"])
def project(request, dense_store):
    shutil.copytree(dense_store.path, "a/stores/mine")
    pgcl_dist.pretrain(*QUICK, f"task.kind={request.param[:4]}", data="a/stores/mine", out="a/runs/one")
    if "released" in request.param:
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
        config = keep_graph(folder, config)
        (folder.path / "best.yaml").write_text(recipe(config, 1, 1))
    pgcl_dist.pretrain(config, out="a/sweep/pretrain-0")
    shutil.rmtree("cache")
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


def test_a_released_encoder_reads_the_cache_and_says_when_that_is_gone():
    store = store_from_pyg(community_graph())
    manifest = Path(pgcl_dist.pretrain(store, *QUICK, out="run").encoder, "encoder.json")
    stored = json.loads(manifest.read_text())
    stored["config"]["data"]["name"] = str(store.path)
    manifest.write_text(json.dumps(stored))
    manifest.with_name("origin.json").unlink()
    shutil.rmtree(*Path("run").glob("graph-*"))
    assert open_encoder("run").store.path == store.path
    shutil.rmtree("cache")
    with pytest.raises(PGCLError, match=r"cache has been cleared.*Pass the graph again"):
        open_encoder("run")
    pgcl_dist.pretrain(community_graph(), *QUICK, out="run")
    assert graph_of("run").startswith("run/graph-")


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
