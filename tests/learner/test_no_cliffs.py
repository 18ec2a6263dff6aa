"""One label more, or one odd label, changes a prompt only a little."""

import numpy as np
import pytest
import torch

from pgcl_dist.config import load_config
from pgcl_dist.config.defaults import prompt_settings
from pgcl_dist.graph.from_pyg import store_from_pyg
from pgcl_dist.learner.blend import Stack
from pgcl_dist.learner.fitting import Learner, fit_prompt
from pgcl_dist.learner.ranking import _mean_difference
from pgcl_dist.learner.targets import Number, SeveralLabels
from tests.graphs import community_graph
from tests.stand_in import bank_of

SETTINGS = prompt_settings(load_config(), 0)


def test_nearly_equal_counts_of_labels_answer_as_equal_ones_do():
    generator, data = np.random.default_rng(0), community_graph(1500, 6, num_classes=1)
    y = (generator.random(1500) < 0.1).astype(int)
    data.x = torch.tensor(generator.normal(size=(1500, 6)) + 0.7 * y[:, None], dtype=torch.float32)
    store = store_from_pyg(data, "uneven")

    def accuracy(counts, **settings):
        bank, found = bank_of(store, epochs=5, trees=16, **settings), []
        for draw in range(4):
            ids = np.hstack([np.flatnonzero(y == i)[30 * draw :][:count] for i, count in enumerate(counts)])
            found.append(fit_prompt(bank, ids, y[ids], "ab").scorer(bank)(np.arange(1500)).argmax(1).numpy())
        return 100 * np.mean(np.array(found) == y)

    found = [accuracy(counts) for counts in ((20, 20), (21, 20), (20, 21))]
    assert np.ptp(found) < 3 and min(found) > accuracy((20, 20), size_rounds=0) + 5


def test_the_forest_fades_in(dense_store):
    learner = Learner(bank_of(dense_store, epochs=0, weight_spread=0.01), "ab")
    prompts = [learner.fit(np.arange(count), np.arange(count) % 2) for count in (10, 11, 20)]
    none, little, full = (prompt.forest.scale if prompt.forest else 0 for prompt in prompts)
    assert none == 0 < little < full / 3


@pytest.mark.parametrize("code", [-9999, 9999])
@pytest.mark.parametrize("repeats", [1, 8])
def test_a_code_for_a_missing_number_is_an_outlier(code, repeats):
    y = np.append(np.random.default_rng(0).uniform(0, 100, 60), [code] * repeats)[:, None]
    assert Number.outliers(y, SETTINGS).tolist() == [False] * 60 + [True] * repeats


def test_a_long_tail_and_many_zeros_are_no_outliers():
    generator = np.random.default_rng(0)
    tail = generator.lognormal(0, 2, (300, 1))
    for y in (tail, tail * (generator.random((300, 1)) < 0.1), (tail > 20) * 1.0):
        assert not Number.outliers(y, SETTINGS).any()


@pytest.mark.parametrize("positives", [0, 1])
def test_the_cutoff_for_very_rare_labels_is_above_zero(positives):
    y, scores = torch.zeros(500, 4), torch.zeros(500, 4, 1)
    y[:positives, 0], scores[0, 0] = 1, -5
    stack = Stack(scores, y, SeveralLabels().loss, torch.ones(1), torch.full((4,), -6.0), SETTINGS)
    assert SeveralLabels().calibrated(stack).cutoff > 0


def test_a_rows_held_out_score_is_that_of_means_without_it():
    rows, is_positive = torch.randn(9, 4, generator=torch.Generator().manual_seed(0)), torch.arange(9) < 3
    for row, score in enumerate(_mean_difference(rows, is_positive)[1]):
        others = torch.arange(9) != row
        torch.testing.assert_close(score, rows[row] @ _mean_difference(rows[others], is_positive[others])[0])
