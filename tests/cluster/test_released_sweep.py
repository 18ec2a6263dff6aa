"""A sweep that a release left half finished ends as it did there."""

from pathlib import Path

import pytest

import pgcl_dist
from tests.released.conftest import released_project  # noqa: F401
from tests.released.questions import HALF_SWEEP, RELEASES, UNTRACKED


@pytest.mark.parametrize("release", RELEASES, ids=str)
def test_it_resumes_to_the_same_result(release, ray_cluster, released_project):  # noqa: F811
    expected = release.recorded("resumed_sweep")
    # A sweep's folder is named for its graph, and lies under `out`.
    Path("sweeps").mkdir()
    folder = Path("runs", expected["folder"]).rename(released_project / "sweeps" / "shops")
    sweep = pgcl_dist.sweep(*HALF_SWEEP, UNTRACKED, out="sweeps").datasets[0]
    assert Path(sweep.config).parent == folder
    assert sweep.resumed_trials == expected["resumed_trials"]
    trials = sorted(sweep.trials, key=lambda trial: trial.number)
    for trial, before in zip(trials, expected["trials"], strict=True):
        assert (trial.state, trial.values) == (before["state"], before["values"])
        assert trial.scores("accuracy") == pytest.approx(before["accuracy"], abs=0.5)
    assert (sweep.winner, sweep.settings) == (expected["winner"], expected["settings"])
    metrics = {name: sweep.metrics[name] for name in expected["metrics"]}
    assert metrics == pytest.approx(expected["metrics"], abs=0.5)
