"""A fitted estimator that was saved or pickled answers anywhere, also for new nodes."""

import datetime
import io
import pickle
import shutil
from pathlib import Path

import joblib
import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.exceptions import NotFittedError

import pgcl_dist
from pgcl_dist import PGCLClassifier, PGCLError, PGCLMultiLabelClassifier, PGCLRegressor
from pgcl_dist.encoder import training
from tests.graphs import community_graph, graph_set

QUICK = {"pretrain.steps": 2, "model.hidden_channels": 16}
CLASS = np.arange(30) % 3
TARGETS = {
    PGCLClassifier: np.array([10, -1, 2])[CLASS],
    PGCLMultiLabelClassifier: pd.DataFrame({"b": CLASS == 0, "never": 0, "a": CLASS > 0}).astype(int),
    PGCLRegressor: CLASS * 10.0 + np.arange(30) / 30,
}


class PublicNamesOnly(pickle.Unpickler):
    def find_class(self, module, name):
        assert module == "pgcl_dist", f"{module}.{name}"
        return super().find_class(module, name)


@pytest.fixture
def newcomers(site):
    nodes = site.nodes[10:13].assign(id=["z", "x", "y"])
    return {"new_nodes": nodes, "new_edges": pd.DataFrame({"source": list("xyz"), "target": "n40"})}


@pytest.fixture(scope="module")
def model(site):
    return PGCLClassifier(encoder=site.encoder).fit(site.labels())


def answers(model, **new):
    methods = [name for name in ("predict", "predict_proba", "predict_interval") if hasattr(model, name)]
    return [getattr(model, name)(**new) for name in methods]


@pytest.mark.parametrize("kind", TARGETS)
def test_it_answers_the_same_once_all_that_it_was_made_from_is_gone(
    kind, site, newcomers, tmp_path, monkeypatch
):
    (home := tmp_path / "home").mkdir()
    monkeypatch.chdir(home)
    monkeypatch.setenv("PGCL_CACHE", str(home / "cache"))
    site.edges.to_csv("edges.csv", index=False)
    settings = pgcl_dist.load_config(QUICK)
    model = kind("edges.csv", site.nodes, settings=settings).fit(site.nodes["id"][:30], TARGETS[kind])
    expected, sheet = answers(model) + answers(model, **newcomers), model.suggest(3)
    model.save("saved")
    joblib.dump(model, tmp_path / "model.joblib")
    stored = pickle.dumps(model)
    shutil.move("saved", tmp_path)
    monkeypatch.chdir(tmp_path)
    shutil.rmtree(home)
    monkeypatch.setenv("PGCL_CACHE", str(tmp_path / "empty"))
    monkeypatch.delattr(training, "train")

    unpickled = PublicNamesOnly(io.BytesIO(stored)).load()
    for again in (unpickled, joblib.load("model.joblib"), pickle.loads(pickle.dumps(kind.load("saved")))):
        for found, wanted in zip(answers(again) + answers(again, **newcomers), expected, strict=True):
            assert found.dtype == wanted.dtype
            np.testing.assert_allclose(found, wanted, atol=1e-4)
        assert again.estimate_.sentences() == model.estimate_.sentences()
        assert again.estimate_.metrics() == model.estimate_.metrics()
        assert again.estimate_.num_held_out == model.estimate_.num_held_out
    assert list(unpickled.ids_) == list(model.ids_) and unpickled.suggest(3).equals(sheet)
    refitted = clone(unpickled).fit(site.nodes["id"][:30], TARGETS[kind])
    np.testing.assert_allclose(answers(refitted)[-1], expected[1], atol=1e-3)
    assert len(unpickled.predict(graph=site.edges, nodes=site.nodes[::-1])) == len(site.nodes)


@pytest.mark.parametrize("make", [community_graph, graph_set])
def test_pyg_data_and_labels_of_any_type_go_through_a_pickle(make, tmp_path):
    days = [datetime.date(2020, 1, 1 + row % 2) for row in range(12)]
    model = PGCLClassifier(make(), settings={"pretrain.steps": 0}).fit(range(12), days)
    assert list(pickle.loads(pickle.dumps(model)).predict()) == list(model.predict())
    with pytest.raises(PGCLError, match="text, numbers or booleans"):
        model.save(tmp_path / "model")


def test_an_unfitted_one_keeps_its_parameters_as_plain_values(site):
    model = PGCLClassifier(pgcl_dist.GraphStore(site.store), encoder=Path(site.encoder))
    model.set_params(settings=pgcl_dist.load_config("prompt.refinement=0"))
    again = PublicNamesOnly(io.BytesIO(pickle.dumps(model))).load()
    assert again.settings == {"prompt": {"refinement": 0}}
    assert list(again.fit(site.labels()).predict()) == list(model.fit(site.labels()).predict())


def test_new_nodes_get_the_answers_of_the_function(model, site, newcomers, tmp_path):
    table = pgcl_dist.predict(site.encoder, labels=site.labels(), **newcomers).to_pandas().set_index("id")
    assert list(table.index) == ["z", "x", "y"] and list(model.predict(**newcomers)) == list(table["label"])
    chosen = model.predict_proba(["y", "007", "z", "y"], **newcomers).max(1)
    np.testing.assert_allclose(chosen[[0, 2, 3]], table["confidence"][["y", "z", "y"]], atol=1e-4)
    assert model.predict([], **newcomers).shape == (0,)
    with pytest.raises(PGCLError, match="ghost"):
        model.predict(["ghost"], **newcomers)
    with pytest.raises(PGCLError, match="has no id 'x'"):
        model.predict(["x"])


def test_the_saved_folder_serves_the_commands_too(model, site, shell):
    model.save("model")
    table = pgcl_dist.predict("model", prompt="model/prompt").to_pandas()
    assert list(table["label"]) == list(model.predict())


def test_saving_replaces_only_an_estimator_and_damage_is_named(model, shell):
    with pytest.raises(NotFittedError):
        clone(model).save("model")
    model.save("model")
    PGCLClassifier.load("model").save("model")
    with pytest.raises(PGCLError, match="class that saved it"):
        PGCLRegressor.load("model")
    Path("model/graph/notes.txt").write_text("mine")
    for folder, named in (("model", "notes.txt"), ("model/graph", "not a saved estimator"), (".", "working")):
        with pytest.raises(PGCLError, match=named):
            model.save(folder)
    assert Path("model/graph/notes.txt").read_text() == "mine"
    manifest = Path("model/estimator.json")
    manifest.write_text(manifest.read_text().replace("=SUM", "=SUN"))
    with pytest.raises(PGCLError, match=r"estimator\.json is damaged"):
        PGCLClassifier.load("model")
