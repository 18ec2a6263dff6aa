"""The release's runs lay elsewhere when they were written, and can be trained further."""

import re

import pandas as pd
import pytest

import pgcl_dist
from pgcl_dist.api.encoders import open_encoder
from tests.released.questions import RUNS, SMALL, UNTRACKED


@pytest.mark.parametrize("run", RUNS)
def test_an_encoder_finds_its_graph_in_the_moved_project(run, released_project, capsys):
    assert open_encoder(f"runs/{run}").store.path == released_project / "stores" / RUNS[run][0]
    assert "Warning" not in capsys.readouterr().err


def test_a_prompt_outlives_further_training(released_project):
    before = pgcl_dist.predict("runs/node", prompt="prompts/node").to_pandas()
    pgcl_dist.pretrain("data.name=stores/people", *SMALL, "pretrain.steps=11", UNTRACKED, out="runs/node")
    (earlier,) = released_project.glob("runs/node/encoder-step10-*")
    with pytest.raises(pgcl_dist.PGCLError, match=re.escape(f"Use {earlier},")):
        pgcl_dist.predict("runs/node", prompt="prompts/node")
    pd.testing.assert_frame_equal(pgcl_dist.predict(earlier, prompt="prompts/node").to_pandas(), before)
