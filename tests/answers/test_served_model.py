import json
import os
import shutil
import signal
import subprocess
import sys
from http.client import HTTPConnection
from pathlib import Path

import mlflow
import pandas as pd
import pytest

import pgcl_dist
from tests.answers.conftest import CLASSES
from tests.runs import free_port, wait_until


@pytest.fixture(scope="module")
def logged(site, tmp_path_factory):
    """The model's address, and what its prompt predicts. The graph that it was logged from is gone."""
    folder = tmp_path_factory.mktemp("logged")
    store = shutil.copytree(site.store, folder / "store")
    result = pgcl_dist.predict(
        site.encoder, data=store, labels=site.labels(), save_prompt=folder / "prompt", log_model="topics@live"
    )
    shutil.rmtree(store)
    return result.model, pgcl_dist.predict(site.encoder, prompt=folder / "prompt").to_pandas()


def test_the_model_holds_no_pickle_no_labels_and_no_names(site, logged, tmp_path):
    assert logged[0] == "models:/topics/1"
    folder = Path(mlflow.artifacts.download_artifacts(logged[0], dst_path=tmp_path))
    data = [path for path in (folder / "data").rglob("*") if path.is_file()]
    assert {path.suffix for path in data} <= {".json", ".yaml", ".npy", ".safetensors", ".parquet"}
    assert not any(path.name.startswith("labels") for path in data) and not list(folder.rglob("*.pkl"))
    assert json.loads(next(folder.rglob("ids.json")).read_text())["details"] == []
    assert "pgcl" not in (folder / "requirements.txt").read_text()
    again = pgcl_dist.PGCLClassifier(encoder=site.encoder).fit(site.labels()).log_model("topics")
    assert again == "models:/topics/2"


def newcomers(site):
    """A request's `new`, and what `predict` answers for it."""
    nodes = site.nodes[10:12].assign(id=["late", "later"])
    edges = [["late", "n13"], ["late", 7], ["later", "late"], ["later", "n14"]]
    expected = pgcl_dist.predict(site.encoder, labels=site.labels(), new_nodes=nodes, new_edges=edges)
    return {"nodes": nodes.to_dict("records"), "edges": edges}, expected.to_pandas()


def test_new_nodes_last_for_their_request(site, logged, tmp_path):
    model, (new, expected) = mlflow.pyfunc.load_model(logged[0]), newcomers(site)
    as_frames = {"nodes": pd.DataFrame(new["nodes"]), "edges": pd.DataFrame(new["edges"])}
    for given in (new, as_frames):
        assert model.predict(expected[["id"]], {"new": given}).to_dict() == expected.to_dict()
    site.edges.to_csv(tmp_path / "edges.csv", index=False)
    for given, message in [
        ({}, "has no id 'late'"),
        ({"edges": new["edges"]}, "the id 'late' is unknown"),
        ({"nodes": site.nodes[:1]}, "'007' exists already"),
        ({"edges": str(tmp_path / "edges.csv")}, "must be a list"),
        ({**new, "features": "x.npy"}, "lists of numbers"),
        ({**new, "features": [[1], [2]]}, "takes no params.new.features"),
    ]:
        with pytest.raises(mlflow.MlflowException, match=message):
            model.predict(expected[["id"]], {"new": given})


def test_it_gives_probabilities_and_reasons_on_request(site, logged):
    model, asked = mlflow.pyfunc.load_model(logged[0]), {"probabilities": True, "explain": True}
    expected = pgcl_dist.predict(site.encoder, labels=site.labels(), **asked).to_pandas()[15:]
    found = model.predict(expected[["id"]], asked)
    assert list(found) == list(expected) and any(found["neighbours"])
    for name in ("reasons", *(f"p_{each}" for each in CLASSES)):
        assert list(found[name]) == list(expected[name])


def test_a_ranking_is_served_as_scores(site):
    ranked = pgcl_dist.rank(site.encoder, labels=["n11", "n14"], top=9, explain=True, log_model="wanted")
    model, expected = mlflow.pyfunc.load_model(ranked.model), ranked.to_pandas()[::-1]
    found = model.predict(expected[["id"]], {"explain": True})
    assert list(found["score"]) == pytest.approx(list(expected["score"]), abs=2e-6)
    assert list(found["reasons"]) == list(expected["reasons"])
    new, late = newcomers(site)
    assert list(model.predict(late[["id"]], {"new": new})) == ["id", "score"]
    with pytest.raises(mlflow.MlflowException, match="is for classes and labels"):
        model.predict(expected[["id"]], {"probabilities": True})


def test_mlflow_serves_it_over_loopback(site, logged, tmp_path):
    expected, port = logged[1], free_port()

    def ask(body, kind="application/json", path="/invocations"):
        connection = HTTPConnection("127.0.0.1", port, timeout=60)
        connection.request("POST" if body else "GET", path, body, {"Content-Type": kind})
        response = connection.getresponse()
        return response.status, response.read().decode()

    def is_up():
        assert server.poll() is None
        try:
            return ask(None, path="/ping")[0] == 200
        except ConnectionError:
            return False

    def predictions(ids, **extra):
        status, text = ask(json.dumps({"dataframe_records": [{"id": each} for each in ids], **extra}))
        assert status == 200, text
        return json.loads(text)["predictions"]

    command = f"-m mlflow models serve -m models:/topics@live --env-manager local -h 127.0.0.1 -p {port}"
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"  # MLflow runs `uvicorn` by name
    server = subprocess.Popen(
        [sys.executable, *command.split()], cwd=tmp_path, env=os.environ | {"PATH": path}, process_group=0
    )
    try:
        wait_until(is_up)
        assert predictions(expected["id"][::-1]) == expected[::-1].to_dict("records")
        assert predictions([7, 7]) == expected.iloc[[1, 1]].to_dict("records")
        doubtful = expected["id"][expected["confidence"].idxmin()]
        assert predictions([doubtful], params={"min_confidence": 1.0})[0]["label"] is None
        assert json.loads(ask("id\n007\n", "text/csv")[1])["predictions"] == expected[:1].to_dict("records")
        status, text = ask(json.dumps({"inputs": {"id": ["n10", "ghost"]}}))
        assert status == 400 and "has no id 'ghost'" in text
        assert json.loads(ask('{"inputs": ["007"]}')[1])["predictions"] == expected[:1].to_dict("records")
        assert "reasons" in predictions(["n50"], params={"explain": True, "probabilities": True})[0]
        new, late = newcomers(site)
        assert predictions(late["id"], params={"new": new}) == late.to_dict("records")
    finally:
        os.killpg(server.pid, signal.SIGTERM)
        server.wait()
