from dataclasses import replace

import numpy as np
import pytest
import torch
from torch_geometric.data import Data

from pgcl_dist.bench.baselines import scoring
from pgcl_dist.bench.baselines.catalog import BASELINES
from pgcl_dist.config import load_config
from pgcl_dist.errors import PGCLError
from pgcl_dist.evaluation.tasks import task_of
from pgcl_dist.graph.edge_split import HeldOutEdges
from pgcl_dist.graph.from_pyg import store_from_pyg

CELLS = [(name, kind) for name, baseline in BASELINES.items() for kind in baseline.grids]

pytestmark = pytest.mark.usefixtures("short_budgets")


@pytest.fixture
def short_budgets(monkeypatch):
    """A few steps each, and two of each search's choices."""
    short = {"epochs": 20, "checkpoints": [2, 4], "components": [4]}
    for name, baseline in BASELINES.items():
        grids = {
            kind: replace(
                grid,
                fixed={key: short.get(key, value) for key, value in grid.fixed.items()},
                searched={
                    key: values[: 1 if i else 2] for i, (key, values) in enumerate(grid.searched.items())
                },
            )
            for kind, grid in baseline.grids.items()
        }
        monkeypatch.setitem(BASELINES, name, replace(baseline, grids=grids))


def tasks_of(store):
    kind = "graph" if store.is_graph_set else "node"
    task = task_of(load_config(task={"kind": kind, "shots": 3, "val_shots": 2, "num_tasks": 4}), store)
    return task, task.search_splits([4]).stages[0]


def link_task(store, seed=0):
    return task_of(load_config(task={"kind": "link", "split_seed": seed}), store)


@pytest.mark.parametrize(("name", "kind"), CELLS)
def test_every_baseline_beats_chance(name, kind, sparse_store, set_store):
    if kind == "link":
        outcome = scoring.score_links(name, [link_task(sparse_store, seed) for seed in range(2)])
        assert len(outcome.scores["auc"]) == 2
        assert np.mean(outcome.scores["auc"]) > 55
        return
    store = set_store if kind == "graph" else sparse_store
    task, search = tasks_of(store)
    outcome = scoring.score_classification(name, task, search)
    assert len(outcome.scores["accuracy"]) == 4
    assert outcome.is_transductive == (outcome.chosen.get("head") == "refined cosine")
    if name != "size":  # both classes of the set have the same sizes
        assert np.mean(outcome.scores["accuracy"]) > 100 / search.num_classes + 15


@pytest.mark.parametrize("name", ["gcn", "pca", "graphprompt"])
def test_test_labels_change_no_choice_and_no_prediction(name, dense_store, monkeypatch):
    predictions = []

    def recording(tasks, predict):
        predictions.append(predict(tasks.scored))
        return confusion_matrices(tasks, predict)

    confusion_matrices = scoring.confusion_matrices
    monkeypatch.setattr(scoring, "confusion_matrices", recording)
    task, search = tasks_of(dense_store)
    final = task.test_split()
    honest = scoring.score_classification(name, task, search)
    expected = predictions[-1]
    shuffled = replace(final, targets=np.random.default_rng(0).permutation(final.targets))
    monkeypatch.setattr(task, "test_split", lambda: shuffled)
    fooled = scoring.score_classification(name, task, search)

    assert fooled.chosen == honest.chosen
    np.testing.assert_array_equal(predictions[-1], expected)
    assert np.mean(fooled.scores["accuracy"]) < np.mean(honest.scores["accuracy"]) - 20


def test_test_edges_choose_nothing(dense_store, monkeypatch):
    task = link_task(dense_store)
    honest, split = scoring.score_links("gae", [task]), task.test_split()
    swapped = replace(split, test=HeldOutEdges(split.test.negative, split.test.positive))
    monkeypatch.setattr(task, "test_split", lambda: swapped)
    fooled = scoring.score_links("gae", [task])
    assert fooled.chosen == honest.chosen
    assert fooled.scores["auc"][0] == pytest.approx(100 - honest.scores["auc"][0])


def test_the_callers_random_state_is_left_alone(dense_store):
    before = torch.get_rng_state()
    scoring.score_links("gae", [link_task(dense_store)])
    assert torch.equal(torch.get_rng_state(), before)


def test_a_graph_past_the_limit_is_refused():
    nodes = torch.arange(250_001)
    store = store_from_pyg(Data(nodes[:, None].float(), torch.tensor([[0], [1]]), y=nodes % 2), "large")
    with pytest.raises(PGCLError, match="up to 250,000 nodes"):
        scoring.score_classification("raw", *tasks_of(store))
