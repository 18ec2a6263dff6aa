import pickle
import shutil
from pathlib import Path

import networkx as nx
import numpy as np
import pytest
import torch
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV

import pgcl_dist
from pgcl_dist import PGCLClassifier, PGCLError
from pgcl_dist.encoder import training
from tests.graphs import community_graph, graph_set

QUICK = {"pretrain.steps": 2, "model.hidden_channels": 16}


def as_networkx(data, name_of=lambda node: node):
    graph = nx.Graph()
    graph.add_nodes_from((name_of(node), {"x": row.numpy()}) for node, row in enumerate(data.x))
    graph.add_edges_from((name_of(u), name_of(v)) for u, v in data.edge_index.T.tolist())
    return graph


def test_on_dataframes_it_agrees_with_the_command(site, shell):
    labels = site.labels()
    model = PGCLClassifier(site.edges, site.nodes, encoder=site.encoder).fit(labels[["id"]], labels["label"])
    table = pgcl_dist.predict(site.encoder, labels=labels).to_pandas()[15:]
    assert list(model.ids_) == list(site.truth.index) and list(model.classes_) == sorted(set(site.truth))
    assert list(model.predict(table["id"])) == list(table["label"])
    np.testing.assert_allclose(model.predict_proba(table["id"]).max(1), table["confidence"], atol=1e-4)
    assert list(model.suggest(5)["id"]) == pgcl_dist.suggest(site.encoder, budget=5, labels=labels).ids
    model.save_prompt("prompt")
    assert list(pgcl_dist.predict(site.encoder, prompt="prompt").to_pandas()["label"]) == list(
        model.predict()
    )
    assert list(PGCLClassifier(encoder=site.encoder).fit(labels).predict()) == list(model.predict())


def test_a_y_cut_from_the_node_table_is_no_feature(site):
    nodes = site.nodes.assign(topic=site.truth.to_numpy())
    nodes.loc[12:, "topic"] = None
    model = PGCLClassifier(site.edges, nodes, settings=QUICK).fit(nodes["id"], nodes["topic"])
    assert model.prompt_.num_features == pgcl_dist.GraphStore(site.store).num_features
    assert model.score(site.truth.index, site.truth) > 0.9


def test_on_pyg_data_labels_keep_their_type_and_order(shell):
    data, mask = community_graph(), torch.arange(120) < 9
    y = torch.tensor([10, -1, 2])[data.y]
    model = PGCLClassifier(data, settings=QUICK).fit(mask, y[mask])
    assert model.classes_.tolist() == [-1, 2, 10] and model.predict([]).shape == (0,)
    assert model.score(~mask, y[~mask]) > 0.9
    assert not list(Path().iterdir())


def test_on_networkx_with_any_nodes_and_then_on_a_later_graph():
    data = community_graph()
    graph = as_networkx(data, lambda node: (node // 10, node % 10))
    model = PGCLClassifier(graph, settings=QUICK).fit({node: i % 3 for i, node in enumerate(list(graph)[:9])})
    assert model.score(list(graph), data.y) > 0.9
    later = graph.subgraph(list(graph)[30:]).copy()
    assert np.mean(model.predict(list(later), graph=later) == [(10 * a + b) % 3 for a, b in later]) > 0.9
    assert len(pgcl_dist.embed(model.encoder_, later).to_numpy()) == 90


@pytest.mark.parametrize("convert", [lambda graph: graph, as_networkx], ids=["pyg", "networkx"])
def test_on_a_set_of_graphs(convert):
    y = np.arange(60) % 2 == 1
    model = PGCLClassifier([convert(graph) for graph in graph_set()], settings={"pretrain.steps": 0})
    assert model.fit(range(16), y[:16]).score(range(16, 60), y[16:]) > 0.8


def test_a_grid_search_over_the_prompt_pre_trains_once(monkeypatch):
    data, calls, train = community_graph(seed=5), [], training.train
    monkeypatch.setattr(training, "train", lambda *arguments: calls.append(1) or train(*arguments))
    grid = {"settings": [QUICK | {"prompt.refinement": rounds} for rounds in (0, 3)]}
    search = GridSearchCV(PGCLClassifier(data), grid, cv=2, error_score="raise").fit(
        np.arange(24), data.y[:24]
    )
    assert search.best_score_ > 0.8 and len(calls) == 1


def test_mistakes_are_named(site):
    model = PGCLClassifier(encoder=site.encoder)
    with pytest.raises(NotFittedError):
        model.predict(["n10"])
    with pytest.raises(PGCLError, match=r"X\[1\].*'ghost'"):
        model.fit(["n10", "ghost"], [0, 1])
    with pytest.raises(PGCLError, match="2 ids, but y has 3"):
        model.fit(["n10", "n11"], [0, 1, 2])
    with pytest.raises(PGCLError, match="single class"):
        model.fit(["n10", "n11"], ["a", None])
    with pytest.raises(PGCLError, match="shape"):
        model.fit(np.zeros((2, 5)), [0, 1])
    with pytest.raises(PGCLError, match="needs a graph"):
        PGCLClassifier().fit([0, 1], [0, 1])


def test_a_pickle_outlives_a_pruned_cache(site, tmp_path, monkeypatch):
    monkeypatch.setenv("PGCL_CACHE", str(tmp_path))
    labels = site.labels()
    model = PGCLClassifier(site.edges, site.nodes[::-1], settings=QUICK).fit(labels["id"], labels["label"])
    stored = pickle.dumps(model)
    shutil.rmtree(tmp_path / "sorted")
    np.testing.assert_allclose(pickle.loads(stored).predict_proba(), model.predict_proba(), atol=1e-5)
