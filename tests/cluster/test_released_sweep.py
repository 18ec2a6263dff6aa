"""A sweep that a release left half finished goes on."""

from pathlib import Path

import pytest

import pgcl_dist
from tests.released.conftest import released_project  # noqa: F401
from tests.released.questions import HALF_SWEEP, UNTRACKED, V0_1, V0_2
from tests.runs import files_in


@pytest.mark.parametrize("release", [V0_1, V0_2], ids=str)
def test_a_changed_learner_scores_again_on_the_encoder(release, ray_cluster, released_project):  # noqa: F811
    folder = released_project / "runs" / release.recorded("resumed_sweep")["folder"]
    kept = files_in(folder / "trials") | files_in(folder / "pretrain-0/encoder")
    sweep = pgcl_dist.sweep(*HALF_SWEEP, UNTRACKED).datasets[0]
    assert (Path(sweep.config).parent, sweep.resumed_trials, len(sweep.trials)) == (folder, 0, 12)
    assert all(path.read_bytes() == content for path, content in kept.items() if path.name != "origin.json")
    assert pgcl_dist.load_config(sweep.config).sweep.searched_order == ("rows" if release is V0_1 else "ids")
