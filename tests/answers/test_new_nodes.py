import os
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import pgcl_dist
from pgcl_dist import new_nodes
from pgcl_dist.errors import PGCLError
from pgcl_dist.graph.growth import GrownGraph
from pgcl_dist.graph.ids import InstanceIds
from pgcl_dist.graph.structural import POSITION_CHANNELS
from pgcl_dist.storage.written import WRITTEN
from pgcl_dist.tables.graph_reader import read_additions
from pgcl_dist.tables.options import ImportOptions
from tests.released.conftest import released_project  # noqa: F401
from tests.released.questions import PROMPTS, encoder_of

UNTRAINED = "pretrain.steps=0", "tracking.enabled=false", "model.hidden_channels=16", "device=cpu"
LATE = ["n119", "n40", "-3", "n41", "Zoë, 東京", "n43"]  # the first has no edge


@dataclass(frozen=True)
class Early:
    """The site before its `LATE` nodes, and one edge between old nodes, came."""

    store: Path
    encoder: str
    prompt: Path
    labels: pd.Series
    nodes: pd.DataFrame | None
    edges: pd.DataFrame

    @classmethod
    def of(cls, site, folder, has_features):
        is_late = site.edges.isin(LATE).any(axis=1)
        edges = pd.concat([site.edges[is_late], pd.DataFrame({"source": ["n10"], "target": ["n11"]})])
        old, new = (
            site.nodes[~site.nodes["id"].isin(LATE)],
            site.nodes.set_index("id").loc[LATE].reset_index(),
        )
        store = pgcl_dist.import_tables(
            site.edges[~is_late], old if has_features else None, out=folder / "old"
        )
        encoder, labels = (
            pgcl_dist.pretrain(store.store, *UNTRAINED, out=folder / "run").encoder,
            site.truth[8:38],
        )
        pgcl_dist.predict(encoder, labels=labels, save_prompt=folder / "prompt", drop_unknown=True)
        return cls(store.store.path, encoder, folder / "prompt", labels, new if has_features else None, edges)

    def predict(self, **options):
        given = {"prompt": self.prompt, "new_nodes": self.nodes, "new_edges": self.edges}
        return pgcl_dist.predict(self.encoder, probabilities=True, **given | options).to_pandas()

    def appended(self):
        return pgcl_dist.import_tables(self.edges, self.nodes, append=self.store).store

    def command(self, name):
        self.nodes[:2].to_csv("a.csv", index=False)
        self.nodes[2:].to_csv("b.csv", index=False)
        self.edges.to_csv("edges.csv", index=False)
        return f"{name} {self.encoder} --new-nodes a.csv --new-nodes b.csv --new-edges edges.csv"


@pytest.fixture(scope="module")
def early(site, tmp_path_factory):
    return Early.of(site, tmp_path_factory.mktemp("early"), has_features=True)


@pytest.fixture
def small_budget(monkeypatch):
    """Returns the sizes of the cut-outs."""
    sizes, cut = [], GrownGraph.cut
    monkeypatch.setattr(new_nodes, "BASE_BUDGET", 30)
    monkeypatch.setattr(new_nodes, "BUDGET_PER_NODE", 5)
    monkeypatch.setattr(GrownGraph, "cut", lambda self, nodes: sizes.append(len(nodes)) or cut(self, nodes))
    return sizes


def assert_close(found, expected, tolerance=2e-4):
    pd.testing.assert_frame_equal(found, expected, atol=tolerance, rtol=0)


def test_a_small_graph_answers_as_its_grown_store_does(early):
    grown = early.appended()
    for ids in (None, ["n11", "n40", "007"]):
        asked = {"prompt": early.prompt, "ids": ids or LATE, "probabilities": True}
        assert_close(early.predict(ids=ids), pgcl_dist.predict(early.encoder, grown, **asked).to_pandas())
    vectors = pgcl_dist.embed(early.encoder, new_nodes=early.nodes, new_edges=early.edges).to_pandas()
    assert_close(vectors, pgcl_dist.embed(early.encoder, grown, ids=LATE).to_pandas())


def test_a_cut_out_answers_nearly_so(early, small_budget):
    found = early.predict()
    asked = {"prompt": early.prompt, "ids": LATE, "probabilities": True}
    assert_close(found, pgcl_dist.predict(early.encoder, early.appended(), **asked).to_pandas(), 0.15)
    assert small_budget[0] < 80
    shuffled = early.predict(new_nodes=early.nodes[::-1], new_edges=early.edges[::-1])
    assert_close(shuffled[::-1].reset_index(drop=True), found, 0)


def test_far_nodes_reach_the_embedding_through_the_stored_ones(early, small_budget):
    lonely = early.nodes[:1]
    found = pgcl_dist.embed(early.encoder, new_nodes=lonely, ids=["n10", "n20"]).to_pandas()
    assert_close(found, pgcl_dist.embed(early.encoder, ids=["n10", "n20"]).to_pandas(), 1e-5)
    assert small_budget[0] < 60


def test_labels_serve_as_their_prompt_does(early):
    assert_close(early.predict(prompt=None, labels=early.labels), early.predict())


def test_a_labelled_node_keeps_its_class_in_a_cut_out(early, small_budget):
    found = early.predict(prompt=None, labels=early.labels, ids=["n40", "n9"])
    assert (found["label"][1], found["confidence"][1]) == (early.labels["n9"], 1)


def test_either_table_may_be_left_out(early, small_budget, capsys):
    assert early.predict(new_edges=None)["id"].tolist() == LATE
    assert early.predict(new_nodes=None, new_edges=[("n11", "n10")])["id"].tolist() == ["n10", "n11"]
    assert "the nodes that the new edges connect" in capsys.readouterr().err


def test_the_commands_change_nothing_but_their_output(early, shell, small_budget):
    def on_disk():
        roots = Path(os.environ["PGCL_CACHE"]), early.store.parent
        paths = (path for root in roots for path in root.rglob("*") if WRITTEN not in path.parts)
        return {path: path.is_file() and path.stat().st_mtime_ns for path in paths}

    predict, before = f"{early.command('predict')} --prompt {early.prompt}", on_disk()
    result = shell.run(f"{predict} --out new.csv --probabilities --report new.html --json")
    assert (result["num_rows"], result["new"]["nodes"], result["new"]["edge_rows"]) == (
        6,
        6,
        len(early.edges),
    )
    assert shell.read("new.csv")["id"].tolist() == LATE and "&gt; 40" in Path("new.html").read_text()
    assert shell.run(f"{early.command('embed')} --view prompt --out new.npy --json")["new"]["nodes"] == 6
    assert len(np.load("new.npy")) == 6 and on_disk() == before
    shell.run(f"import --append {early.store} --nodes a.csv --out grown")
    Path("one.txt").write_text("n40\n")
    shell.run(f"{predict} --ids one.txt --out one.csv --report one.html")
    assert shell.read("one.csv")["id"].tolist() == ["n40"]


def test_mistakes_are_named(early, shell, set_encoder):
    predict = f"{early.command('predict')} --prompt {early.prompt}"
    assert "also an input" in shell.refused(f"{predict} --out edges.csv")
    Path("ghost.csv").write_text("source,target\nn40,ghost\n")
    assert "'ghost' is unknown" in shell.refused(f"{predict} --new-edges ghost.csv --out new.csv")
    result = shell.run(f"{predict} --new-edges ghost.csv --out new.csv --drop-unknown --json")
    assert result["new"]["unknown_edges"] == 1 and "an id is unknown or empty: 1" in shell.err
    assert "a set of graphs" in shell.refused(f"embed {set_encoder} --new-edges edges.csv --out set.csv")
    with pytest.raises(PGCLError, match="row 1: the id 'n10' exists already in old"):
        early.predict(new_nodes=early.nodes.replace({"id": {"n119": "n10"}}), new_edges=None)
    with pytest.raises(PGCLError, match=r"takes no --new-features"):
        early.predict(new_features=np.ones((6, 3)))


def test_without_features_the_edges_bring_the_nodes(site, tmp_path, small_budget):
    early = Early.of(site, tmp_path, has_features=False)
    grown, old = early.appended(), pgcl_dist.GraphStore(early.store)
    assert sorted(early.predict()["id"]) == sorted(LATE[1:])
    laid_over, _ = read_additions(InstanceIds(old), early.edges, None, None, ImportOptions())
    found, expected = laid_over.cut(np.arange(grown.num_nodes))[1].x[-5:], grown.x[-5:]
    np.testing.assert_allclose(found[:, :-POSITION_CHANNELS], expected[:, :-POSITION_CHANNELS], atol=1e-6)
    assert (found * expected)[:, -POSITION_CHANNELS:].sum(1).min() > 0.6  # unrelated codes have 0 ± 0.1
    assert early.predict(new_nodes=["n119"], new_edges=None)["id"].tolist() == ["n119"]
    assert len(early.predict(new_edges=[("n10", "n11")])) == 2
    renamed = pgcl_dist.import_tables("other " + site.edges).store
    with pytest.raises(PGCLError, match="learnt other codes"):
        early.predict(data=renamed, new_edges=[("other n10", "late")])


@pytest.mark.parametrize("kind", ["dense", "sparse"])
def test_pyg_data_takes_a_matrix_and_numbers_on(kind, request, tmp_path, small_budget):
    store = request.getfixturevalue(f"{kind}_store")
    encoder = pgcl_dist.pretrain(store, *UNTRAINED, out=tmp_path).encoder
    twins = [
        (120 + node, other) for node in range(3) for other in store.indices[slice(*store.indptr[node:][:2])]
    ]
    labels = {node: node % 3 for node in range(3, 33)}
    found = pgcl_dist.predict(encoder, labels=labels, new_features=store.x[:3], new_edges=twins).to_pandas()
    assert found[["id", "label"]].to_numpy().tolist() == [["120", "0"], ["121", "1"], ["122", "2"]]


@pytest.mark.usefixtures("released_project", "small_budget")
@pytest.mark.parametrize("prompt", ["node", "paper", "featureless"])
def test_the_releases_encoders_and_prompts_take_new_nodes(prompt):
    encoder, asked = encoder_of(PROMPTS[prompt][0]), {"prompt": f"prompts/{prompt}"}
    old = pgcl_dist.predict(*encoder, **asked).to_pandas()
    sure = old[old["label"] == old["label"].mode()[0]].nlargest(8, "confidence")
    nodes = None
    if prompt != "featureless":
        nodes = pd.read_csv("tables/new_people.csv", dtype=str)[:1]
        nodes.iloc[0, 0] = "late"
    new = {"new_nodes": nodes, "new_edges": [("late", other) for other in sure["id"]]}
    found = pgcl_dist.predict(*encoder, **asked, **new).to_pandas()
    store = f"stores/{'roads' if nodes is None else 'people'}"
    grown = pgcl_dist.import_tables(new["new_edges"], nodes, append=store).store
    if nodes is not None:
        sure = pgcl_dist.predict(*encoder, grown, **asked, ids=["late"]).to_pandas()
    assert found[["id", "label"]].to_numpy().tolist() == [["late", sure["label"].iloc[0]]]
