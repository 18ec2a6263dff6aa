"""What users stored with release 0.1.0 opens, and answers as it did."""

import json
from pathlib import Path

import mlflow.pyfunc
import pandas as pd
import pytest
import torch
from safetensors.torch import load_file

import pgcl_dist
from tests.released import questions
from tests.released.questions import ANSWERS, HALF_RUN, RUNS, SMALL, UNTRACKED, recorded, recorded_table

pytestmark = pytest.mark.usefixtures("released_project")


def assert_same_table(found, expected):
    # Probabilities are rounded to four places, so the last may differ.
    pd.testing.assert_frame_equal(found, expected, check_dtype=False, rtol=1e-4, atol=1.5e-4)


@pytest.mark.parametrize("name", questions.TABLES)
def test_encoders_and_prompts_give_the_same_tables(name):
    assert_same_table(questions.TABLES[name](), recorded_table(name))


@pytest.mark.parametrize("run", RUNS)
def test_encoders_get_the_same_scores(run):
    found, expected = questions.scores(run), recorded("scores")[run]
    assert {name: found[name] for name in expected} == pytest.approx(expected, abs=0.5)


@pytest.mark.parametrize("run", RUNS)
def test_a_finished_run_is_not_trained_again(run):
    store, *settings = RUNS[run]
    expected = json.loads(Path("runs", run, "run.json").read_text())["pretrain"]
    again = pgcl_dist.pretrain(f"data.name=stores/{store}", *SMALL, *settings, UNTRACKED, out=f"runs/{run}")
    assert (again.pretrain.resumed_from_step, again.pretrain.loss) == (expected["steps"], expected["loss"])


@pytest.mark.parametrize("out", [None, "moved"])
def test_a_half_finished_run_resumes_to_the_same_weights(out, released_project):
    expected = recorded("resumed_run")
    folder = released_project / "runs" / expected["folder"]
    if out:
        folder = folder.rename(released_project / out)
    run = pgcl_dist.pretrain(*HALF_RUN, UNTRACKED, out=out)
    assert Path(run.encoder).parent == folder
    assert run.pretrain.resumed_from_step == expected["resumed_from_step"]
    assert run.pretrain.loss == pytest.approx(expected["loss"], rel=1e-5)
    weights = load_file(Path(run.encoder, "weights.safetensors"))
    torch.testing.assert_close(weights, load_file(ANSWERS / "resumed_run.safetensors"), rtol=1e-4, atol=1e-5)


def test_the_logged_model_loads_with_this_code_and_predicts_the_same():
    expected = recorded_table("predictions_node")[["id", "label", "confidence"]]
    assert_same_table(mlflow.pyfunc.load_model("model").predict(expected[["id"]]), expected)


def test_a_prompt_that_knows_nodes_by_their_rows_is_refused_on_another_import():
    ids, edges = recorded_table("predictions_featureless").id, pgcl_dist.GraphStore("stores/roads").edges()
    tables = pd.DataFrame(ids.to_numpy()[edges.T], columns=["source", "target"]), ids[::-1].to_frame()
    store = pgcl_dist.import_tables(*tables, like="runs/featureless").store
    with pytest.raises(pgcl_dist.PGCLError, match="followed the order of rows"):
        pgcl_dist.predict("runs/featureless", store, prompt="prompts/featureless")
