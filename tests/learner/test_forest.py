from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from sklearn.tree import DecisionTreeRegressor

from pgcl_dist.config import load_config
from pgcl_dist.config.defaults import prompt_settings
from pgcl_dist.errors import PGCLError
from pgcl_dist.graph.from_pyg import store_from_pyg
from pgcl_dist.learner import adaptive, forest
from pgcl_dist.learner.fitting import fit_prompt
from pgcl_dist.learner.prompt import load_prompt
from tests.graphs import community_graph
from tests.learner.test_fitted import probabilities
from tests.stand_in import bank_of


@pytest.mark.parametrize(("seed", "outputs"), [(0, 1), (1, 3), (2, 0)])
def test_the_arrays_answer_as_the_library_does(seed, outputs, monkeypatch):
    generator = np.random.default_rng(seed)
    x = generator.normal(size=(700, 5)).astype(np.float32)
    x[:, 0] = 1000 + np.spacing(np.float32(1000)) * generator.integers(8, size=700)  # neighbouring floats
    y = (x[:60, :outputs] > np.median(x[:, :outputs], 0)) if outputs else np.ones((60, 1))  # or bare leaves
    grown, fit, settings = [], DecisionTreeRegressor.fit, prompt_settings(load_config(), 0)
    monkeypatch.setattr(
        DecisionTreeRegressor, "fit", lambda *given, **named: grown.append(fit(*given, **named)) or grown[-1]
    )
    arrays, _ = forest.grow_forest(x[:60], y.astype(np.float32), {}, np.zeros((1, 0), np.float32), settings)
    arrays.check(5)
    expected = np.mean([tree.predict(x).reshape(700, -1) for tree in grown], 0)
    np.testing.assert_allclose(arrays.means(x), expected, atol=1e-5)


def test_an_out_of_bag_prediction_has_not_seen_its_label():
    x, y = (np.random.default_rng(0).normal(size=(50, width)).astype(np.float32) for width in (4, 1))
    settings, changed = prompt_settings(load_config(), 0), np.vstack([y[:1] + 9, y[1:]])
    first, second = (forest.grow_forest(x, each, [], x[:1, :0], settings)[1] for each in (y, changed))
    assert first[0] == second[0] and not torch.equal(first, second)


def test_trees_learn_what_prototypes_cannot_and_are_saved(tmp_path):
    data = community_graph(400)
    y = (data.x[:, 0] - data.x[:, 0].median()).abs() < 0.7
    store, y = store_from_pyg(data, "band"), y.numpy().astype(int)
    bank = bank_of(store, epochs=5)
    assert fit_prompt(bank, np.arange(10), np.arange(10) % 2, "ab").forest is None
    fitted = fit_prompt(bank, np.arange(200), y[:200], "ab")
    expected = probabilities(fitted, store)
    without = probabilities(replace(fitted, forest=None), store)
    assert np.mean((expected.argmax(1) == y)[200:]) > max(
        0.85, np.mean((without.argmax(1) == y)[200:]) + 0.15
    )

    fitted.save(tmp_path / "prompt")
    np.testing.assert_allclose(probabilities(load_prompt(tmp_path / "prompt"), store), expected, atol=1e-5)
    in_circles = replace(fitted.forest, splits=np.zeros_like(fitted.forest.splits))
    with pytest.raises(PGCLError, match="damaged"):
        probabilities(replace(fitted, forest=in_circles), store)


def test_a_held_out_score_is_that_of_a_ridge_without_the_row(dense_store, monkeypatch):
    monkeypatch.setattr(adaptive, "RIDGE_STEPS", 0)
    bank, y = bank_of(dense_store), torch.randn(30, 2, generator=torch.Generator().manual_seed(0))
    y[5:12, 1] = torch.nan
    held_out = adaptive.fit_ridge(bank, np.arange(30), y).held_out
    for row in (0, 29):
        others = np.delete(np.arange(30), row)
        expected = adaptive.fit_ridge(bank, others, y[others]).weight @ bank.rows(np.array([row]))[0]
        torch.testing.assert_close(held_out[row], expected, atol=1e-4, rtol=0)


def test_occlusion_is_the_fall_in_the_means():
    generator = np.random.default_rng(0)
    x, neutral = generator.normal(size=(80, 6)).astype(np.float32), np.zeros(6, np.float32)
    y, weights = np.stack([x[:, 0] * x[:, 1], x[:, 2] + x[:, 4]], 1), generator.normal(size=(80, 2))
    grown, _ = forest.grow_forest(x, y, [], np.zeros((1, 0)), SimpleNamespace(trees=8, leaf_size=2))
    groups = np.array([0, 1, 1, 2, -1, 0])
    falls = grown.occlusion(x, groups, neutral, weights, 3)
    for group in range(3):
        fall = grown.means(x) - grown.means(np.where(groups == group, neutral, x))
        np.testing.assert_allclose(falls[:, group], (fall.numpy() * weights).sum(1), atol=1e-5)
