"""Who wins, on made-up trials whose true quality is known."""

import numpy as np
import pytest

from pgcl_dist import PGCLError
from pgcl_dist.evaluation.episodes import Episodes
from pgcl_dist.evaluation.metrics import label_weights, resampled_classes, resampled_links
from pgcl_dist.learner.links import link_scores
from pgcl_dist.sweeps.journal import Trial
from pgcl_dist.sweeps.scoring import settings_key, significance_test


def trial(number, score, resampled=(), state="complete"):
    found = Trial(number, 0, {}, {}, not number, state, [{"accuracy": score}], resampled=list(resampled))
    return {settings_key({"number": number} if number else {}): found}


def search(generator, qualities, labels):
    """Each trial gets each label right with the chance that is its quality."""
    weights, trials = np.array(list(label_weights(np.arange(labels) % 2))), {}
    for number, quality in enumerate(qualities):
        hits = 100 * (generator.random(labels) < quality)
        trials |= trial(number, hits.mean(), weights @ hits / labels)
    return trials


def test_luck_seldom_wins_though_it_nearly_always_leads():
    generator = np.random.default_rng(0)
    verdicts = [significance_test([search(generator, [0.7] * 30, 40)], "accuracy", 0, 40) for _ in range(60)]
    assert np.mean([verdict.lead > 0 for verdict in verdicts]) > 0.8
    assert np.mean([bool(verdict.settings) for verdict in verdicts]) <= 0.1


def test_a_real_gain_wins_with_about_as_many_labels_as_were_asked_for():
    def verdict(labels):
        hits = 100.0 * (np.arange(labels) % 20 < np.array([[12], [13]]))
        weights = np.array(list(label_weights(np.zeros(labels, int))))
        trials = [trial(number, own.mean(), weights @ own / labels) for number, own in enumerate(hits)]
        return significance_test(
            [trials[0] | trials[1] | trial(2, 0, state="stopped")], "accuracy", 0, labels
        )

    few = verdict(20)
    assert not few.settings
    assert f"at least {few.labels_needed} labels" in few.sentence("labels")
    assert verdict(20 * (few.labels_needed // 20 + 1)).settings == {"number": 1}


def test_datasets_together_show_what_none_does_alone():
    noise = 2 * np.random.default_rng(0).standard_normal(200)
    trials = trial(0, 50, noise * 0) | trial(1, 52, noise)
    assert not significance_test([trials], "accuracy", 0, 60).settings
    assert significance_test([trials] * 9, "accuracy", 0, 540).settings == {"number": 1}
    assert not significance_test([trials] * 8 + [trial(0, 50, noise)], "accuracy", 0, 540).settings


def test_one_datasets_gain_does_not_carry_the_others():
    noise = np.random.default_rng(0).standard_normal(200)
    datasets = [trial(0, 50, noise * 0) | trial(1, score, noise) for score in (70, 48, 48, 48)]
    assert not significance_test(datasets, "accuracy", 0, 4000).settings


def test_four_labels_that_all_agree_prove_nothing():
    trials = trial(0, 50, [50] * 200) | trial(1, 100, [100] * 200) | trial(2, 0, state="stopped")
    assert not significance_test([trials], "accuracy", 0, 4).settings


def test_the_winner_saw_every_task_and_clears_the_margin():
    trials = trial(0, 50) | trial(1, 99, state="stopped") | trial(2, 51) | trial(3, 99, state="failed")
    assert significance_test([trials], "accuracy", 0, 40).settings == {"number": 2}
    assert not significance_test([trials], "accuracy", 1.5, 40).settings
    assert not significance_test([trial(1, 50) | trial(0, 50)], "accuracy", 0, 40).settings


def test_a_default_that_stands_shows_the_nearest_lead():
    behind = significance_test([trial(0, 50) | trial(1, 48.5) | trial(2, 40)], "accuracy", 0, 40)
    assert "scored lower by 1.50" in behind.sentence("labels")
    stopped = significance_test([trial(0, 50) | trial(1, 49, state="stopped")], "accuracy", 0, 40)
    assert "stopped early, the best at -1.00" in stopped.sentence("labels")


def test_a_failed_default_loses_to_any_complete_trial():
    failed = {settings_key({}): Trial(0, 0, {}, {}, True, "failed", error="it diverged")}
    assert significance_test([failed | trial(1, 5)], "accuracy", 1.5, 40).settings == {"number": 1}
    with pytest.raises(PGCLError, match="failed with: it diverged"):
        significance_test([failed], "accuracy", 0, 40)


def test_more_tasks_on_the_same_labels_leave_the_labels_error():
    y = np.arange(40) % 2
    answers = np.where(np.arange(40) % 8 < 6, y, 1 - y)
    no_shots = np.zeros((300, 2, 0), int)
    tasks = Episodes(no_shots, no_shots, np.arange(40), y, ["a", "b"], [])
    scores = resampled_classes(tasks, lambda ids: np.tile(answers[ids], (300, 1)))["accuracy"]
    assert scores.mean() == pytest.approx(75, abs=1.5)
    assert scores.std() == pytest.approx(100 * (0.75 * 0.25 / 38) ** 0.5, rel=0.15)


def test_resampled_link_scores_spread_as_those_of_other_edges_do():
    generator = np.random.default_rng(0)
    draws = [(generator.normal(1, size=150), generator.normal(size=150)) for _ in range(60)]
    plain, resampled = [link_scores(*draw) for draw in draws], resampled_links(*draws[0])
    for name in ("auc", "ap"):
        assert resampled[name].mean() == pytest.approx(plain[0][name], abs=0.7)
        assert resampled[name].std() == pytest.approx(np.std([one[name] for one in plain]), rel=0.3)
