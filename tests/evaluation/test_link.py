from dataclasses import replace

import numpy as np
import pytest
import torch
from torch_geometric.data import Data

from pgcl_dist.config import PromptConfig
from pgcl_dist.errors import PGCLError
from pgcl_dist.graph.edge_split import HeldOutEdges, LinkEnds, has_edges
from pgcl_dist.graph.from_pyg import store_from_pyg
from pgcl_dist.learner.fitting import head_of
from pgcl_dist.learner.links import score_pairs, triplet_loss, with_negatives
from tests.graphs import community_graph
from tests.stand_in import bank_of, task_on, views_of


@pytest.fixture(scope="module")
def task():
    return task_on(store_from_pyg(community_graph(400, num_classes=6), "links"), "task.kind=link")


def fit_links(store, **prompt):
    return head_of(bank_of(store, "task.kind=link", **prompt)).fit_links()


@pytest.mark.parametrize(
    "settings",
    [{}, {"kind": "linear"}, {"kind": "vectors"}, {"kind": "vectors", "alpha": "attention"}],
    ids=str,
)
def test_a_link_prompt_learns_and_reads_no_test_edge(task, settings):
    views, prompt, split = (
        views_of(task.training_graph),
        PromptConfig(epochs=20, **settings),
        task.test_split(),
    )
    result = task.evaluate(views, split, prompt, references=True)
    assert min(result.metrics["auc"], result.metrics["ap"], result.metrics["no_prompt_auc"]) > 60
    assert np.mean(result.loss_curve[-5:]) < np.mean(result.loss_curve[:5])

    swapped = replace(split, test=HeldOutEdges(split.test.negative, split.test.positive))
    assert task.evaluate(views, swapped, prompt, False).metrics["auc"] == pytest.approx(
        100 - result.metrics["auc"]
    )
    (searched,) = task.search_splits([1]).stages
    assert searched.test is None
    assert task.evaluate(views, searched, prompt, False).metrics["auc"] > 60


def test_adaptive_scores_are_symmetric_and_those_that_were_tuned(task):
    fitted, pairs = fit_links(task.training_graph, epochs=10), task.test_split().val.positive
    tuned = fitted._score(fitted._pair_features(fitted.bank, pairs)).detach()
    np.testing.assert_allclose(score_pairs(fitted, pairs), tuned, atol=1e-5)
    np.testing.assert_allclose(score_pairs(fitted, pairs[::-1]), tuned, atol=1e-5)


def test_the_triplet_loss_is_equation_21():
    positive, negative = torch.tensor([0.9, -0.2]), torch.tensor([0.1, 0.4])
    expected = -((positive / 0.2).exp() / ((positive / 0.2).exp() + (negative / 0.2).exp())).log().mean()
    torch.testing.assert_close(triplet_loss(positive, negative, 0.2), expected)


def test_negatives_are_never_edges(task):
    v, _, b = with_negatives(
        LinkEnds(task.training_graph), np.tile(task.training_graph.edges(), 5), np.random.default_rng(0)
    )
    assert not (has_edges(task.training_graph, v, b) | (v == b)).any()


def test_views_that_have_seen_the_held_out_edges_are_refused(task):
    with pytest.raises(PGCLError, match="training edges"):
        task.evaluate(views_of(task.store), task.test_split(), None, False)


@pytest.mark.parametrize("kind", ["adaptive", "vectors"])
@pytest.mark.parametrize(("num_edges", "message"), [(0, "has no edges"), (45, "too dense")])
def test_an_empty_or_complete_graph_is_refused(kind, num_edges, message):
    edge_index = torch.combinations(torch.arange(10)).T[:, :num_edges]
    store = store_from_pyg(Data(x=torch.eye(10), edge_index=edge_index), "extreme")
    with pytest.raises(PGCLError, match=message):
        fit_links(store, kind=kind)
