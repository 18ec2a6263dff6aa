from dataclasses import replace

import numpy as np
import pytest
import torch

from pgcl_dist.answers import suggestion
from pgcl_dist.evaluation.estimates import deal_folds, estimate_of, hold_out
from pgcl_dist.graph.from_pyg import store_from_pyg
from pgcl_dist.learner.described import Described
from pgcl_dist.learner.fitting import Learner, fit_prompt
from pgcl_dist.learner.targets import Number, OneClass, SeveralLabels
from pgcl_dist.tables.label_tables import PICKED, RANDOM, LabelRows
from tests.graphs import community_graph
from tests.stand_in import bank_of


@pytest.fixture(scope="module")
def overlapping():
    """Four in five are of class 0. The features tell them apart in part, and the edges not at all."""
    generator, data = np.random.default_rng(0), community_graph(1500, 6, num_classes=1)
    y = (generator.random(1500) < 0.2).astype(int)
    data.x = torch.tensor(generator.normal(size=(1500, 6)) + 0.8 * y[:, None], dtype=torch.float32)
    return bank_of(store_from_pyg(data, "overlapping"), epochs=5, trees=0), y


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
    estimate = estimate_of(Learner(bank, labels.class_names), prompt.target, labels)
    assert counted < truth - 8 and estimate.accuracy == pytest.approx(truth, abs=5)
    assert estimate.largest_class == "many" and estimate.largest_share == pytest.approx(
        100 - 100 * y[rest].mean(), abs=6
    )
    assert estimate.classes[0].recall > estimate.classes[1].recall
    assert "do not help" in estimate.sentences()[2]


def test_the_features_alone_are_scored_whatever_the_classes_follow(dense_store):
    bank = bank_of(dense_store, follows="community", epochs=5, trees=0)
    prompt, labels = fitted(bank, np.arange(120) % 2, np.arange(20))
    assert estimate_of(Learner(bank, labels.class_names), prompt.target, labels).features_alone > 0


def test_equally_many_labels_do_not_make_the_classes_equally_large(overlapping):
    bank, y = overlapping
    prompt, labels = fitted(bank, y, np.concatenate([np.flatnonzero(y == index)[:40] for index in (0, 1)]))
    assert prompt.scorer(bank)(np.arange(1500)).softmax(1)[:, 1].mean() < 0.4
    assert "--check" in estimate_of(Learner(bank, labels.class_names), prompt.target, labels).sentences()[-1]


def test_a_described_class_with_one_label_does_not_count_as_missed():
    data = community_graph(600, num_classes=20)
    bank, y = bank_of(store_from_pyg(data, "many"), epochs=2), data.y.numpy()
    means = torch.stack([bank.rows(np.flatnonzero(y == index)).mean(0) for index in range(20)])
    rows = np.sort(np.random.default_rng(0).choice(600, 30, replace=False))
    labels = LabelRows(rows, y[rows], list(map(str, range(20))), rows[:0], 0, marks=np.full(30, RANDOM))
    learner = Learner(bank, labels.class_names, described=Described(means, torch.zeros(20)))
    prompt = learner.fit(rows, labels.y)
    truth = 100 * np.mean(prompt.scorer(bank)(np.arange(600)).argmax(1).numpy() == y)
    estimate = estimate_of(learner, prompt.target, labels)
    assert estimate.num_held_out == 30 and estimate.low < truth < estimate.high


@pytest.mark.parametrize("target", [OneClass, SeveralLabels, Number])
def test_no_label_bears_on_its_own_held_out_answer(dense_store, target):
    generator, ids = np.random.default_rng(0), np.arange(40)
    draw = {
        OneClass: lambda: generator.integers(2, size=40),
        SeveralLabels: lambda: generator.integers(2, size=(40, 2)).astype(float),
        Number: lambda: generator.normal(size=(40, 1)),
    }[target]
    learner = Learner(bank_of(dense_store, epochs=3, trees=8), "a" if target is Number else "ab", target)
    folds, y = deal_folds(np.zeros(40), 5), draw()
    changed = y.copy()
    changed[folds == 0] = draw()[folds == 0]
    first, second = (hold_out(learner, ids, labels, folds, folds < 2)[1] for labels in (y, changed))
    assert first[0].target == second[0].target and torch.equal(first[0].scores, second[0].scores)
    assert not torch.equal(first[1].scores, second[1].scores)


@pytest.mark.parametrize(("num_classes", "count", "draws", "within"), [(10, 60, 20, 2), (2, 12, 40, 5)])
def test_random_labels_are_estimated_at_chance(dense_store, num_classes, count, draws, within):
    bank, found = bank_of(dense_store, epochs=0, refinement=0, trees=0, views=("semantic",)), []
    for draw in range(draws):
        generator = np.random.default_rng(draw)
        rows = np.sort(generator.choice(len(bank), count, replace=False))
        names, y = np.unique(generator.integers(num_classes, size=count), return_inverse=True)
        labels = LabelRows(rows, y, list(map(str, names)), rows[:0], 0)
        found.append(estimate_of(Learner(bank, labels.class_names), OneClass(), labels))
    chance = 100 / num_classes
    assert np.mean([each.accuracy for each in found]) == pytest.approx(chance, abs=within)
    assert np.mean([each.low <= chance <= each.high for each in found]) >= 0.92


def test_a_class_with_two_labels_has_a_wide_interval(overlapping):
    bank, y = overlapping
    prompt, labels = fitted(bank, y, np.append(np.flatnonzero(y == 0)[:20], np.flatnonzero(y == 1)[:2]))
    many, few = estimate_of(Learner(bank, labels.class_names), prompt.target, labels).classes
    assert np.ptp(few.recall_interval) > 60 > np.ptp(many.recall_interval)
    assert f"to {few.recall_interval[1]:.0f})" in few.texts()[0]
