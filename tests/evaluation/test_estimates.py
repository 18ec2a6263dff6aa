from dataclasses import replace

import numpy as np
import pytest
import torch

from pgcl_dist.answers import suggestion
from pgcl_dist.answers.predictions import estimate_of
from pgcl_dist.evaluation.estimates import estimate_accuracy
from pgcl_dist.graph.from_pyg import store_from_pyg
from pgcl_dist.learner import blend
from pgcl_dist.learner.described import Described
from pgcl_dist.learner.fitting import fit_prompt
from pgcl_dist.tables.label_tables import PICKED, RANDOM, LabelRows
from tests.graphs import community_graph
from tests.stand_in import bank_of


@pytest.fixture(scope="module")
def overlapping():
    """Four in five are of class 0. The features tell them apart in part, and the edges not at all."""
    generator, data = np.random.default_rng(0), community_graph(1500, 6, num_classes=1)
    y = (generator.random(1500) < 0.2).astype(int)
    data.x = torch.tensor(generator.normal(size=(1500, 6)) + 0.8 * y[:, None], dtype=torch.float32)
    return bank_of(store_from_pyg(data, "overlapping"), epochs=5), y


@pytest.fixture(autouse=True)
def no_trees(monkeypatch):
    monkeypatch.setattr(blend, "MIN_FOR_TREES", 10_000)


def fitted(bank, y, rows):
    labels = LabelRows(np.sort(rows), y[np.sort(rows)], ["many", "few"], rows[:0], 0)
    return fit_prompt(bank, labels.rows, labels.y, labels.class_names), labels


def test_it_allows_for_labels_picked_as_uncertain(overlapping):
    bank, y = overlapping
    _, first = fitted(bank, y, np.arange(100))
    prompt, labels = fitted(
        bank, y, np.append(first.rows, suggestion.suggest_rows(bank, 120, np.arange(1500), first))
    )
    labels = replace(labels, marks=PICKED * (labels.rows >= 100))
    rest, held = np.setdiff1d(np.arange(1500), labels.rows), prompt.calibration
    truth = 100 * np.mean(prompt.scorer(bank)(rest).argmax(1).numpy() == y[rest])
    counted = 100 * np.mean(held.held_out_scores.argmax(1).numpy() == labels.y[held.held_out_positions])
    estimate = estimate_of(prompt, bank, labels)
    assert counted < truth - 8 and estimate.accuracy == pytest.approx(truth, abs=5)
    assert estimate.largest_class == "many" and estimate.largest_share == pytest.approx(
        100 - 100 * y[rest].mean(), abs=6
    )
    assert estimate.classes[0].recall > estimate.classes[1].recall
    assert "do not help" in estimate.sentences()[2]


def test_equally_many_labels_do_not_make_the_classes_equally_large(overlapping):
    bank, y = overlapping
    prompt, labels = fitted(bank, y, np.concatenate([np.flatnonzero(y == index)[:40] for index in (0, 1)]))
    assert prompt.scorer(bank)(np.arange(1500)).softmax(1)[:, 1].mean() < 0.4
    assert "--check" in estimate_accuracy(prompt.scorer(bank), labels, None).sentences()[-1]


def test_a_described_class_with_one_label_does_not_count_as_missed():
    data = community_graph(600, num_classes=20)
    bank, y = bank_of(store_from_pyg(data, "many"), epochs=2), data.y.numpy()
    means = torch.stack([bank.rows(np.flatnonzero(y == index)).mean(0) for index in range(20)])
    rows = np.sort(np.random.default_rng(0).choice(600, 30, replace=False))
    labels = LabelRows(rows, y[rows], list(map(str, range(20))), rows[:0], 0, marks=np.full(30, RANDOM))
    prompt = fit_prompt(bank, rows, labels.y, labels.class_names, described=Described(means, torch.zeros(20)))
    truth = 100 * np.mean(prompt.scorer(bank)(np.arange(600)).argmax(1).numpy() == y)
    estimate = estimate_of(prompt, bank, labels, is_described=True)
    assert estimate.num_held_out == 30 and estimate.low < truth < estimate.high
