"""A sweep that release 0.1.0 left half finished ends as it did there."""

from pathlib import Path

import pytest

import pgcl_dist
from tests.released.conftest import released_project  # noqa: F401
from tests.released.questions import HALF_SWEEP, UNTRACKED, recorded


def test_it_resumes_in_its_default_folder_to_the_same_result(ray_cluster, released_project):  # noqa: F811
    expected = recorded("resumed_sweep")
    sweep = pgcl_dist.sweep(*HALF_SWEEP, UNTRACKED).datasets[0]
    assert Path(sweep.config).parent == released_project / "runs" / expected["folder"]
    assert sweep.resumed_trials == expected["resumed_trials"]
    trials = sorted(sweep.trials, key=lambda trial: trial.number)
    for trial, before in zip(trials, expected["trials"], strict=True):
        assert (trial.state, trial.values) == (before["state"], before["values"])
        assert trial.scores("accuracy") == pytest.approx(before["accuracy"], abs=0.5)
    assert (sweep.winner, sweep.settings) == (expected["winner"], expected["settings"])
    metrics = {name: sweep.metrics[name] for name in expected["metrics"]}
    assert metrics == pytest.approx(expected["metrics"], abs=0.5)
