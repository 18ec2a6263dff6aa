"""A shared sweep's decisions, on made-up scores and with its jobs run in this process."""

import json
import zlib
from contextlib import ExitStack

import numpy as np
import pytest

from pgcl_dist.config import load_config
from pgcl_dist.evaluation.draws import MAX_SCORED, draws_of
from pgcl_dist.graph.from_pyg import store_from_pyg
from pgcl_dist.graph.labels import UNLABELLED, Labels
from pgcl_dist.sweeps.dataset import open_dataset
from pgcl_dist.sweeps.journal import SearchedEncoder
from pgcl_dist.sweeps.plan import plan_sweeps
from pgcl_dist.sweeps.scoring import Progress
from pgcl_dist.sweeps.shared import SharedSearch
from tests.graphs import community_graph

RANGES = {f"prompt.{name}": {"low": 0.01, "high": 1} for name in ("restart", "temperature", "learning_rate")}
NAMES = ["score_1_shots", "score_5_shots"]


@pytest.fixture(scope="module")
def families(private_folders):
    paths = [str(store_from_pyg(community_graph(num_nodes=90 + n), f"g{n}").path) for n in range(4)]
    return {"a": paths[:2], "b": paths[2:3], "c": paths[3:]}


def run(families, out, score, num_samples=24, jobs=10_000):
    """`score` takes a dataset's number, a trial's settings and a stage. Returns the search and its jobs."""
    sweep = {"families": families, "space": RANGES, "num_samples": num_samples}
    plans = plan_sweeps(load_config("tracking.enabled=false", sweep=sweep, out=out), None)
    with ExitStack() as stack:
        datasets, done = [stack.enter_context(open_dataset(plan)) for plan in plans], []
        for dataset in datasets:
            dataset.journal.state.encoders = [SearchedEncoder({})]
        search = SharedSearch(datasets, [0])
        while len(done) < jobs and (job := search.next_trial()):
            found = {}
            for number, curve in search.arguments(job).curves.items():
                scores = [score(number, json.loads(job[0]), stage) for stage in range(len(curve) + 1)]
                point = None in scores or {"score": np.mean(scores), **dict(zip(NAMES, scores, strict=False))}
                found[number] = (
                    Progress(curve, error="failed") if point is True else Progress([*curve, point])
                )
            search.finish(job, list(found.items()))
            done.append(job)
    return search, done


def noise(*place):
    return float(np.random.default_rng(zlib.crc32(repr(place).encode())).normal())


def test_a_family_has_no_say_in_what_is_chosen_for_it(families, tmp_path):
    def loud(dataset, settings, stage):
        if dataset > 1:
            return noise(dataset, settings, stage)
        return None if settings and noise(settings, stage) > 1 else -30 * noise(2, settings, stage)

    quiet, changed = run(families, tmp_path / "quiet", noise)[0], run(families, tmp_path / "loud", loud)[0]
    assert quiet.verdict("a").settings
    assert changed.verdict("a") == quiet.verdict("a")
    assert changed.verdict("b").settings != quiet.verdict("b").settings


def test_changes_that_pay_are_combined_and_most_trials_meet_one_stage(families, tmp_path):
    best = dict(zip(RANGES, (0.5, 0.83, 0.67), strict=True))
    defaults = dict(zip(RANGES, (0.1, 0.2, 0.15), strict=True))

    def score(dataset, settings, stage):
        return -sum(((defaults | settings)[key] - best[key]) ** 2 for key in best)

    search, jobs = run(families, tmp_path, score, 40)
    winner = search.verdict().settings
    assert score(0, winner, 0) > max(score(0, json.loads(key), 0) for key in search.drawn)
    assert winner == pytest.approx(best, abs=0.02)
    assert len(jobs) == len(set(jobs))
    assert sum(stage == 1 for _, stage in jobs) <= 1 + 13 + 2


def test_a_resumed_sweep_scores_only_what_is_left(families, tmp_path):
    whole, jobs = run(families, tmp_path / "whole", noise, 12)
    _, first = run(families, tmp_path / "broken", noise, 12, jobs=14)
    resumed, rest = run(families, tmp_path / "broken", noise, 12)
    assert first + rest == jobs
    assert resumed.mean_trials() == whole.mean_trials()
    assert resumed.verdict("c") == whole.verdict("c")


def test_draws_keep_small_classes_and_never_test_a_shot():
    y = np.repeat([UNLABELLED, 0, 2, 3], [50, 2000, 6, 1])
    draws = draws_of(Labels(y, ["large", "absent", "small", "lone"]), 5, 3, 0)
    assert (draws.class_names, draws.sizes, len(draws.scored)) == (
        ["large", "small", "lone"],
        [5, 3, 1],
        MAX_SCORED,
    )
    for shots, is_test in zip(draws.shots.train, draws.is_test(), strict=True):
        assert np.array([0, 2, 3])[draws.shots.train_classes].tolist() == y[shots].tolist()
        assert set(draws.scored[is_test]) == set(draws.scored) - set(shots)
    assert np.array_equal(np.array([0, 2, 3])[draws.targets], y[draws.scored])
