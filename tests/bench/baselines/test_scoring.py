from dataclasses import replace

import numpy as np
import pytest
import torch

from pgcl_dist.bench.baselines import scoring, whole_graph
from pgcl_dist.bench.baselines.catalog import BASELINES
from pgcl_dist.config import TaskConfig
from pgcl_dist.errors import PGCLError
from pgcl_dist.graph.edge_split import HeldOutEdges, split_edges
from pgcl_dist.graph.labels import load_labels
from pgcl_dist.tasks.episodes import final_episodes, search_episodes

CELLS = [(name, kind) for name, baseline in BASELINES.items() for kind in baseline.plans]

pytestmark = pytest.mark.usefixtures("short_budgets")


@pytest.fixture
def short_budgets(monkeypatch):
    """A few steps each, and two of each search's choices."""
    short = {"epochs": 20, "checkpoints": [2, 4], "components": [4]}
    for name, baseline in BASELINES.items():
        plans = {
            kind: replace(
                plan,
                fixed={key: short.get(key, value) for key, value in plan.fixed.items()},
                searched={
                    key: values[: 1 if i else 2] for i, (key, values) in enumerate(plan.searched.items())
                },
            )
            for kind, plan in baseline.plans.items()
        }
        monkeypatch.setitem(BASELINES, name, replace(baseline, plans=plans))
    monkeypatch.setattr("pgcl_dist.bench.baselines.heads.EPOCHS", 10)


def tasks_of(store):
    labels, config = load_labels(store), TaskConfig(shots=3, val_shots=2, num_tasks=4)
    return search_episodes(labels, config), final_episodes(labels, config)


@pytest.mark.parametrize(("name", "kind"), CELLS)
def test_every_baseline_beats_chance(name, kind, sparse_store, set_store):
    if kind == "link":
        outcome = scoring.score_links(name, [split_edges(sparse_store, seed) for seed in range(2)])
        assert outcome.per_task["auc"].shape == (2,)
        assert outcome.per_task["auc"].mean() > 55
        return
    store = set_store if kind == "graph" else sparse_store
    search, final = tasks_of(store)
    outcome = scoring.score_classification(name, store, search, final)
    assert outcome.per_task["accuracy"].shape == (4,)
    assert outcome.is_transductive == (outcome.chosen.get("head") == "refined cosine")
    if name != "size":  # both classes of the set have the same sizes
        assert outcome.per_task["accuracy"].mean() > 100 / final.num_classes + 15


@pytest.mark.parametrize("name", ["gcn", "pca", "graphprompt"])
def test_test_labels_change_no_choice_and_no_prediction(name, dense_store, monkeypatch):
    predictions = []

    def recording(tasks, predict):
        predictions.append(predict(tasks.scored))
        return confusion_matrices(tasks, predict)

    confusion_matrices = scoring.confusion_matrices
    monkeypatch.setattr(scoring, "confusion_matrices", recording)
    search, final = tasks_of(dense_store)
    honest = scoring.score_classification(name, dense_store, search, final)
    expected = predictions[-1]
    shuffled = replace(final, targets=np.random.default_rng(0).permutation(final.targets))
    fooled = scoring.score_classification(name, dense_store, search, shuffled)

    assert fooled.chosen == honest.chosen
    np.testing.assert_array_equal(predictions[-1], expected)
    assert fooled.per_task["accuracy"].mean() < honest.per_task["accuracy"].mean() - 20


def test_test_edges_choose_nothing(dense_store):
    split = split_edges(dense_store, 0)
    swapped = replace(split, test=HeldOutEdges(split.test.negative, split.test.positive))
    honest, fooled = (scoring.score_links("gae", [one]) for one in (split, swapped))
    assert fooled.chosen == honest.chosen
    assert fooled.per_task["auc"] == pytest.approx(100 - honest.per_task["auc"])


def test_the_callers_random_state_is_left_alone(dense_store):
    before = torch.get_rng_state()
    scoring.score_links("gae", [split_edges(dense_store, 0)])
    assert torch.equal(torch.get_rng_state(), before)


def test_a_graph_past_the_limit_is_refused(dense_store, monkeypatch):
    monkeypatch.setattr(whole_graph, "MAX_NODES", 100)
    with pytest.raises(PGCLError, match="up to 100 nodes"):
        scoring.score_classification("raw", dense_store, *tasks_of(dense_store))
