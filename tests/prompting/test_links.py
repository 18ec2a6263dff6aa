from dataclasses import replace

import numpy as np
import pytest
import torch
from torch_geometric.data import Data

from pgcl_dist.config import PromptConfig
from pgcl_dist.errors import PGCLError
from pgcl_dist.graph.edge_split import HeldOutEdges, has_edges, split_edges
from pgcl_dist.graph.from_pyg import store_from_pyg
from pgcl_dist.prompting.link_prompts import score_pairs, triplet_loss, with_negatives
from pgcl_dist.prompting.links import evaluate_links, fit_link_prompt
from tests.graphs import community_graph


@pytest.fixture(scope="module")
def split():
    return split_edges(store_from_pyg(community_graph(400, num_classes=6), "links"), seed=0)


@pytest.mark.parametrize(
    "settings",
    [{}, {"kind": "linear"}, {"kind": "vectors"}, {"kind": "vectors", "alpha": "attention"}],
    ids=str,
)
def test_a_link_prompt_learns_and_reads_no_test_edge(split, views_of, settings):
    views, prompt = views_of(split.train), PromptConfig(epochs=20, **settings)
    result = evaluate_links(views, split, prompt)
    assert min(result.metrics["auc"], result.metrics["ap"], result.metrics["no_prompt_auc"]) > 60
    assert np.mean(result.loss_curve[-5:]) < np.mean(result.loss_curve[:5])

    swapped = replace(split, test=HeldOutEdges(split.test.negative, split.test.positive))
    assert evaluate_links(views, swapped, prompt).metrics["auc"] == pytest.approx(100 - result.metrics["auc"])
    assert evaluate_links(views, replace(split, test=None), prompt, on="val").metrics["auc"] > 60


def test_adaptive_scores_are_symmetric_and_those_that_were_tuned(split, views_of):
    fitted, pairs = fit_link_prompt(views_of(split.train), PromptConfig(epochs=10)), split.val.positive
    tuned = fitted._score(fitted._describe(split.train, fitted.bank, pairs)).detach()
    np.testing.assert_allclose(score_pairs(fitted, pairs), tuned, atol=1e-5)
    np.testing.assert_allclose(score_pairs(fitted, pairs[::-1]), tuned, atol=1e-5)


def test_the_triplet_loss_is_equation_21():
    positive, negative = torch.tensor([0.9, -0.2]), torch.tensor([0.1, 0.4])
    expected = -((positive / 0.2).exp() / ((positive / 0.2).exp() + (negative / 0.2).exp())).log().mean()
    torch.testing.assert_close(triplet_loss(positive, negative, 0.2), expected)


def test_negatives_are_never_edges(split):
    v, _, b = with_negatives(split.train, np.tile(split.train.edges(), 5), np.random.default_rng(0))
    assert not (has_edges(split.train, v, b) | (v == b)).any()


def test_views_that_have_seen_the_held_out_edges_are_refused(dense_store, views_of):
    with pytest.raises(PGCLError, match="training edges"):
        evaluate_links(views_of(dense_store), split_edges(dense_store, 0), PromptConfig())


@pytest.mark.parametrize("kind", ["adaptive", "vectors"])
@pytest.mark.parametrize(("num_edges", "message"), [(0, "has no edges"), (45, "too dense")])
def test_an_empty_or_complete_graph_is_refused(views_of, kind, num_edges, message):
    edge_index = torch.combinations(torch.arange(10)).T[:, :num_edges]
    store = store_from_pyg(Data(x=torch.eye(10), edge_index=edge_index), "extreme")
    with pytest.raises(PGCLError, match=message):
        fit_link_prompt(views_of(store), PromptConfig(kind=kind))
