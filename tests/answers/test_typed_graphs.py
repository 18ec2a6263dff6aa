"""Every command on a graph with types."""

import numpy as np
import pandas as pd
import pytest
import torch
from torch_geometric.data import HeteroData
from torch_geometric.transforms import ToUndirected

import pgcl_dist
from pgcl_dist.answers.bundle import save_bundle
from pgcl_dist.errors import PGCLError
from pgcl_dist.learner.prompt import load_prompt
from pgcl_dist.tracking.served_model import _load_pyfunc
from pgcl_dist.views.columns import NeighborColumns, named_columns
from pgcl_dist.workflows.opening import open_pipeline
from tests.runs import SMALL
from tests.typed_graphs import accuracy, films, shots

QUICK = (*SMALL, "pretrain.steps=5", "tracking.enabled=false")
EDGES, NODES = films()
MOVIES, RATINGS = NODES["movie"], EDGES["user:rates:movie"]
NEW = {
    "new_nodes": pd.DataFrame({"id": ["new"], "minutes": [100]}),
    "new_edges": {
        "user:rates:movie": pd.DataFrame({"user": [1, 4, 7, 10, "Ann"], "movie": "new", "weight": 4})
    },
}


@pytest.fixture(scope="module")
def encoder(tmp_path_factory):
    store = pgcl_dist.import_tables(EDGES, NODES).store
    return pgcl_dist.pretrain(store, *QUICK, out=tmp_path_factory.mktemp("run")).encoder


@pytest.fixture(scope="module")
def prompt(encoder, tmp_path_factory):
    return pgcl_dist.predict(
        encoder, labels=shots(MOVIES), save_prompt=tmp_path_factory.mktemp("prompt")
    ).prompt


def test_commands_keep_to_the_labelled_type_unless_told_another(encoder):
    result = pgcl_dist.predict(encoder, labels=shots(MOVIES))
    assert result.output.num_rows == 150
    assert accuracy(result, MOVIES) > 0.95
    assert list(pgcl_dist.suggest(encoder, budget=3).to_pandas()) == ["id", "label", "name", "type"]
    assert set(pgcl_dist.rank(encoder, labels=["1", "4"], type="user", top=3).to_pandas()["type"]) == {"user"}
    assert pgcl_dist.evaluate(encoder, *QUICK[-1:], "task.num_tasks=5").metrics["accuracy"] > 80
    users = pd.DataFrame({"id": range(60), "label": np.arange(60) % 3}).astype(str)
    assert accuracy(pgcl_dist.predict(encoder, labels=shots(users, 2), type="user"), users) > 0.95
    assert pgcl_dist.embed(encoder, type="actor").to_pandas()["id"].tolist() == list(map(str, range(30)))


def test_a_wrong_or_missing_type_is_named(encoder, prompt):
    for call, named in [
        (lambda: pgcl_dist.embed(encoder, type="film"), "Its types are actor, movie, user"),
        (lambda: pgcl_dist.links(encoder), "movie:actor, user:movie. Name one pair"),
        (lambda: pgcl_dist.links(encoder, type="user:actor"), "Name one pair"),
        (lambda: pgcl_dist.predict(encoder, prompt=prompt, type="user"), "for the type 'movie', not 'user'"),
        (
            lambda: pgcl_dist.predict(encoder, labels={"0": "a", "99": "b"}, type="user"),
            "not in the type 'user'",
        ),
        (lambda: pgcl_dist.evaluate(encoder, "task.type=user"), "'user' of .* has no labels"),
        (
            lambda: pgcl_dist.embed(encoder, "prompt.views=[ties:out]", view="prompt"),
            "has no direction 'out'",
        ),
    ]:
        with pytest.raises(PGCLError, match=named):
            call()


@pytest.mark.parametrize("options", [{}, {"probes": 1}])
def test_links_are_new_pairs_of_the_two_types(encoder, options):
    found = pgcl_dist.links(encoder, type="user:movie", top=5, **options).to_pandas()
    pairs = pd.DataFrame({"user": found["source"], "movie": found["target"]}).astype(int)
    assert pairs.groupby("user").size().tolist() == [5] * 60
    assert pairs.merge(RATINGS).empty
    assert (pairs["user"] % 3 == pairs["movie"] % 3).mean() > 0.9
    scored = pgcl_dist.links(encoder, type="user:movie", pairs=pairs[["movie", "user"]]).to_pandas()
    np.testing.assert_allclose(scored["score"], found["score"], atol=1e-3)


def test_a_pair_has_one_score_from_either_end(encoder):
    pairs = pd.DataFrame({"user": np.arange(20), "movie": np.arange(20)[::-1]})
    forth, back = (
        pgcl_dist.links(encoder, type=kind, pairs=pairs).to_pandas() for kind in ("user:movie", "movie:user")
    )
    assert forth["source"].tolist() == back["target"].tolist()
    np.testing.assert_allclose(forth["score"], back["score"], atol=1.5e-4)


def test_a_link_task_holds_out_edges_of_its_types_alone(tmp_path):
    store = pgcl_dist.import_tables(EDGES, NODES).store
    result = pgcl_dist.run(store, *QUICK, "task.kind=link", "task.type=user:movie", out=tmp_path)
    assert result.metrics["auc"] > 75
    assert result.evaluation.description.endswith(f"{len(RATINGS) // 10} test edges")


def test_a_saved_prompt_answers_new_nodes_as_the_grown_store_does(encoder, prompt):
    laid_over = pgcl_dist.predict(encoder, prompt=prompt, **NEW).to_pandas()
    assert laid_over[["id", "label"]].to_numpy().tolist() == [["new", "c1"]]
    old = pgcl_dist.import_tables(EDGES, NODES).store
    grown = pgcl_dist.import_tables(NEW["new_edges"], {"movie": NEW["new_nodes"]}, append=old).store
    stored = pgcl_dist.predict(encoder, grown, prompt=prompt, ids=["new"]).to_pandas()
    assert stored["confidence"][0] == pytest.approx(laid_over["confidence"][0], abs=0.02)


def test_the_served_model_keeps_to_its_type_and_takes_new_nodes(encoder, prompt, tmp_path):
    _, pipeline = open_pipeline(encoder, [], {})
    save_bundle(tmp_path, pipeline.frozen, load_prompt(prompt), pipeline.graph)
    model = _load_pyfunc(str(tmp_path))
    assert model.predict(pd.DataFrame({"id": [0, 1, 2]}))["label"].tolist() == ["c0", "c1", "c2"]
    edges = {name: table.to_dict("records") for name, table in NEW["new_edges"].items()}
    new = {"nodes": NEW["new_nodes"].to_dict("records"), "edges": edges}
    assert model.predict(pd.DataFrame({"id": ["new"]}), {"new": new})["label"].tolist() == ["c1"]


def hetero_data():
    data = HeteroData()
    data["movie"].x, data["movie"].y = torch.tensor(MOVIES[["minutes"]].to_numpy()), torch.arange(150) % 3
    data["user", "rates", "movie"].edge_index = torch.tensor(RATINGS[["user", "movie"]].to_numpy().T)
    data["user", "rates", "movie"].edge_weight = torch.tensor(RATINGS["weight"].to_numpy())
    data["movie", "has", "actor"].edge_index = torch.tensor(EDGES["movie:actor"].to_numpy().T)
    data["user"].num_nodes, data["actor"].num_nodes = 60, 30
    return ToUndirected()(data)


def test_hetero_data_serves_every_entry_point(tmp_path):
    data = hetero_data()
    assert list(pgcl_dist.info(data).facts["relations"]) == ["movie:has:actor", "user:rates:movie"]
    assert pgcl_dist.run(data, *QUICK, "task.num_tasks=5", out=tmp_path).metrics["accuracy"] > 80
    model = pgcl_dist.PGCLClassifier(data, encoder=tmp_path).fit(torch.arange(150) < 15, data["movie"].y[:15])
    assert (model.predict() == data["movie"].y.numpy()).mean() > 0.95
    batch = next(iter(pgcl_dist.EgoLoader(data, [4], batch_size=3, input_nodes=("movie", [2, 0, 1]))))
    assert (batch.y[:3].tolist(), batch.node_type[:3].tolist()) == ([2, 0, 1], [1, 1, 1])


def test_a_mirror_without_weights_is_the_one_left_out_and_other_types_are_refused(encoder):
    data = hetero_data()
    data["movie", "liked_by", "user"].edge_index = data["user", "rates", "movie"].edge_index.flip(0)
    assert "weighted" in pgcl_dist.info(data).facts["relations"]["user:rates:movie"]
    assert len(pgcl_dist.info(data).facts["relations"]) == 2
    with pytest.raises(PGCLError, match="The encoder's types are actor"):
        pgcl_dist.embed(encoder, data.rename("user", "viewer"))


def test_the_estimator_takes_dicts_of_frames(encoder):
    known = shots(MOVIES)
    model = pgcl_dist.PGCLClassifier(EDGES, NODES, encoder=encoder).fit(known["id"], known["label"])
    assert model.score(MOVIES["id"], MOVIES["label"]) > 0.95


def test_reasons_name_neighbours_with_their_type(encoder):
    users = pd.DataFrame({"id": range(60), "label": np.arange(60) % 3}).astype(str)
    table = pgcl_dist.predict(encoder, labels=users[:24], type="user", explain=True).to_pandas()
    named = table["neighbours"][table["reasons"] != "your label"]
    assert named.str.fullmatch(r"movie \w+(; movie \w+)*").mean() > 0.9


def test_a_mean_over_neighbours_is_in_the_users_units(encoder):
    pipeline = open_pipeline(encoder, [], {}, type_name="user")[1]
    named, rows = named_columns(pipeline.bank, NeighborColumns), pipeline.ids.find(list(map(str, range(60))))
    expected = MOVIES["minutes"].iloc[RATINGS["movie"]].groupby(RATINGS["user"].to_numpy()).mean()
    assert [column.name for column in named.columns] == ["mean minutes of movie neighbours"]
    np.testing.assert_allclose(named.values(rows)[:, 0], expected, rtol=1e-5)
