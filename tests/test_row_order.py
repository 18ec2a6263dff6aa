"""No answer depends on the order of a table's rows, and a prompt is refused where it would be wrong."""

import numpy as np
import pandas as pd
import pytest

import pgcl_dist
from pgcl_dist import PGCLClassifier, PGCLError, import_tables
from pgcl_dist.graph.edge_split import split_edges
from tests.graphs import community_graph, graph_set
from tests.runs import SMALL

QUICK = (*SMALL, "pretrain.steps=5", "tracking.enabled=false")


def tables(with_features):
    data = community_graph(150)
    ids = np.array([f"user {number:x}" for number in np.random.default_rng(0).permutation(1000)[:150]])
    nodes = pd.DataFrame(data.x.numpy()[:, : 6 * with_features]).add_prefix("x").assign(id=ids)
    edges = pd.DataFrame(ids[data.edge_index.T], columns=["source", "target"])
    return edges, nodes, pd.Series(data.y.numpy().astype(str), ids)


def set_tables():
    graphs = graph_set(30)
    nodes = pd.concat(
        pd.DataFrame(graph.x.numpy()).add_prefix("x").assign(graph=f"g{number}", id=range(graph.num_nodes))
        for number, graph in enumerate(graphs)
    )
    edges = pd.concat(
        pd.DataFrame(graph.edge_index.T, columns=["source", "target"]).assign(graph=f"g{number}")
        for number, graph in enumerate(graphs)
    )
    return edges, nodes, pd.Series({f"g{number}": str(number % 2) for number in range(len(graphs))})


def shuffled(table):
    return table.sample(frac=1, random_state=1)


def predictions(*arguments, **options):
    return pgcl_dist.predict(*arguments, probabilities=True, **options).to_pandas()


def assert_same_answers(first, second):
    first, second = (table.set_index("id").sort_index() for table in (first, second))
    pd.testing.assert_frame_equal(first, second, atol=2e-3, rtol=0)


@pytest.mark.parametrize("with_features", [False, True])
def test_the_whole_job_gives_the_same_answers_in_each_tables_own_order(tmp_path, with_features):
    edges, nodes, labels = tables(with_features)
    answers = []
    for name, listed in (("given", nodes), ("shuffled", shuffled(nodes))):
        store = import_tables(edges, listed.assign(label=labels[listed.id].to_numpy())).store
        result = pgcl_dist.run(store, *QUICK, "task.num_tasks=5", out=tmp_path / name)
        found = predictions(result, labels=labels[:9])
        assert found.id.tolist() == pgcl_dist.embed(result).to_pandas().id.tolist() == listed.id.tolist()
        answers.append((found, result.metrics, pgcl_dist.suggest(result, budget=5).ids))
    assert_same_answers(answers[0][0], answers[1][0])
    assert answers[0][1] == pytest.approx(answers[1][1], abs=0.2)
    assert answers[0][2] == answers[1][2]


@pytest.mark.parametrize(
    "make", [lambda: tables(False), lambda: tables(True), set_tables], ids=["bare", "x", "set"]
)
def test_a_saved_prompt_answers_the_same_on_shuffled_tables(tmp_path, make):
    edges, nodes, labels = make()
    encoder = pgcl_dist.pretrain(import_tables(edges, nodes).store, *QUICK, out=tmp_path / "run")
    pgcl_dist.predict(encoder, labels=labels[:9], save_prompt=tmp_path / "prompt")
    later = import_tables(shuffled(edges), shuffled(nodes), like=encoder).store
    assert_same_answers(
        *(predictions(encoder, *graph, prompt=tmp_path / "prompt") for graph in ([], [later]))
    )


def test_a_prompt_without_features_outlives_a_removed_node_but_not_other_ids(tmp_path):
    edges, nodes, labels = tables(with_features=False)
    encoder = pgcl_dist.pretrain(import_tables(edges, nodes).store, *QUICK, out=tmp_path / "run")
    pgcl_dist.predict(encoder, labels=labels[:15], save_prompt=tmp_path / "prompt")
    fewer = import_tables(edges, nodes[1:], like=encoder, drop_unknown=True).store
    before, after = (predictions(encoder, *graph, prompt=tmp_path / "prompt") for graph in ([], [fewer]))
    assert (after.label.to_numpy() == before.label[1:].to_numpy()).mean() > 0.95
    assert (after.label.to_numpy() == labels[after.id].to_numpy()).mean() > 0.8

    swap = dict(zip(nodes.id, shuffled(nodes).id, strict=True))
    for rename in (swap.get, "other {}".format):
        other = import_tables(edges.map(rename), nodes.map(rename), like=encoder).store
        with pytest.raises(PGCLError, match="learnt other codes"):
            pgcl_dist.predict(encoder, other, prompt=tmp_path / "prompt")


def test_the_estimator_keeps_the_tables_order_for_masks_and_results():
    edges, nodes, labels = tables(with_features=True)
    mask = np.arange(len(nodes)) < 15
    model = PGCLClassifier(edges, nodes, settings=pgcl_dist.load_config(*QUICK)).fit(
        mask, labels[:15].tolist()
    )
    assert model.ids_.tolist() == nodes.id.tolist()
    assert (model.predict() == labels.to_numpy()).mean() > 0.85
    assert np.array_equal(model.predict(~mask), model.predict()[15:])


def imported_twice(tmp_path, **renamed):
    """One graph, and the same rows with other ids or another column name."""
    data = community_graph()
    for name, changes in (("first", {}), ("second", renamed)):
        ids = np.array(changes.get("ids", range(100, 220))).astype(str)
        nodes = pd.DataFrame({"id": ids, changes.get("column", "size"): data.x[:, 0].numpy()})
        edges = pd.DataFrame(ids[data.edge_index.T.numpy()], columns=["source", "target"])
        yield pgcl_dist.import_tables(edges, nodes, out=tmp_path / name / "graph").store


def test_a_run_is_not_scored_on_the_split_that_other_ids_give(tmp_path):
    first, second = imported_twice(tmp_path, ids=range(219, 99, -1))
    assert first.fingerprint == second.fingerprint
    settings = {"task.kind": "link", "pretrain.steps": 1, "tracking.enabled": False, "out": tmp_path / "run"}
    pgcl_dist.pretrain(first, settings)
    with pytest.raises(PGCLError, match="held-out edges"):
        pgcl_dist.run(second, settings)


def test_a_training_graph_has_the_preparation_of_its_own_store(tmp_path):
    for store in imported_twice(tmp_path, column="weight"):
        for path in store.path.glob("preparation/*"):
            assert (
                split_edges(store, 0).train.path / "preparation" / path.name
            ).read_bytes() == path.read_bytes()
