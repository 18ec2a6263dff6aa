"""What users stored with each release opens, and answers as it did. It lay elsewhere when it was written."""

import json
import re
from pathlib import Path

import mlflow.pyfunc
import pandas as pd
import pytest
import torch
from safetensors.torch import load_file

import pgcl_dist
from tests.released import questions
from tests.released.questions import HALF_RUN, RELEASES, SMALL, UNTRACKED, V0_1, V0_2

pytestmark = pytest.mark.usefixtures("released_project")

every_release = pytest.mark.parametrize("release", RELEASES, ids=str)


def every(part):
    return [pytest.param(r, name, id=f"{r}-{name}") for r in RELEASES for name in getattr(r, part)]


def assert_same_table(found, expected):
    # Probabilities are rounded to four places, so the last may differ.
    pd.testing.assert_frame_equal(found, expected, check_dtype=False, rtol=1e-4, atol=1.5e-4)


def assert_same_scores(found, expected):
    """`evaluate` tunes a new prompt with today's learner. The other scores pin the encoder and the tasks."""
    if "accuracy" in expected:
        assert found["accuracy"] > expected["largest_class_accuracy"]
        expected = {
            name: value for name, value in expected.items() if name.startswith(("no_prompt", "largest"))
        }
    assert expected and {name: found[name] for name in expected} == pytest.approx(expected, abs=0.5)


def assert_resumed(run, release, folder):
    expected = release.recorded("resumed_run")
    assert Path(run.encoder).parent == folder
    assert run.pretrain.resumed_from_step == expected["resumed_from_step"]
    assert run.pretrain.loss == pytest.approx(expected["loss"], rel=1e-5)
    weights = load_file(Path(run.encoder, "weights.safetensors"))
    expected_weights = load_file(release.answers / "resumed_run.safetensors")
    torch.testing.assert_close(weights, expected_weights, rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize(("release", "name"), every("tables"))
def test_encoders_and_prompts_give_the_same_tables(release, name, capsys):
    found, expected = release.tables[name](), release.recorded_table(name)
    if name == "link_scores_typed":  # a link prompt is tuned afresh, and now scores both ends alike
        assert found.pop("score").corr(expected.pop("score")) > 0.9
    assert_same_table(found, expected)
    assert "not the graph that the encoder was trained on" not in capsys.readouterr().err


@pytest.mark.parametrize(("release", "run"), every("runs"))
def test_encoders_get_the_same_scores(release, run):
    assert_same_scores(questions.scores(run), release.recorded("scores")[run])


@pytest.mark.parametrize(("release", "run"), every("runs"))
def test_a_finished_run_is_not_trained_again(release, run):
    store, *settings = (word for word in release.runs[run] if word != "sampler.order=rows")
    expected = json.loads(Path("runs", run, "run.json").read_text())["pretrain"]
    again = pgcl_dist.pretrain(f"data.name=stores/{store}", *SMALL, *settings, UNTRACKED, out=f"runs/{run}")
    assert (again.pretrain.resumed_from_step, again.pretrain.loss) == (expected["steps"], expected["loss"])


@every_release
def test_a_half_finished_run_resumes_to_the_same_weights(release, released_project):
    folder = Path("runs", release.recorded("resumed_run")["folder"]).rename(released_project / "moved")
    assert_resumed(pgcl_dist.pretrain(*HALF_RUN, UNTRACKED, out="moved"), release, folder)


@every_release
def test_the_same_command_finds_its_half_finished_run_without_out(release, released_project):
    folder = released_project / "runs" / release.recorded("resumed_run")["folder"]
    assert_resumed(pgcl_dist.pretrain(*HALF_RUN, UNTRACKED), release, folder)


@every_release
def test_a_prompt_outlives_further_training(release, released_project):
    before = pgcl_dist.predict("runs/node", prompt="prompts/node").to_pandas()
    pgcl_dist.pretrain("data.name=stores/people", *SMALL, "pretrain.steps=11", UNTRACKED, out="runs/node")
    (earlier,) = released_project.glob("runs/node/encoder-step10-*")
    with pytest.raises(pgcl_dist.PGCLError, match=re.escape(f"Use {earlier},")):
        pgcl_dist.predict("runs/node", prompt="prompts/node")
    pd.testing.assert_frame_equal(pgcl_dist.predict(earlier, prompt="prompts/node").to_pandas(), before)


@pytest.mark.parametrize("release", [V0_2], ids=str)
def test_the_winner_of_a_sweep_gets_the_same_scores(release):
    sweep = release.recorded("resumed_sweep")
    found = pgcl_dist.evaluate(f"runs/{sweep['folder']}/pretrain-0/encoder", "best.yaml", UNTRACKED).metrics
    assert_same_scores(found, sweep["metrics"])


@every_release
def test_the_logged_model_loads_with_this_code_and_predicts_the_same(release):
    expected = release.recorded_table("predictions_node")[["id", "label", "confidence"]]
    assert_same_table(mlflow.pyfunc.load_model("model").predict(expected[["id"]]), expected)


@pytest.mark.parametrize("release", [V0_2], ids=str)
def test_the_logged_model_answers_the_same_for_new_nodes(release):
    edges, nodes = (pd.read_csv(name, dtype=str, keep_default_na=False) for name in questions.LATE_PEOPLE)
    new = {"nodes": nodes.to_dict("records"), "edges": edges.to_numpy().tolist()}
    expected = release.recorded_table("predictions_for_late_people")[["id", "label", "confidence"]]
    assert_same_table(mlflow.pyfunc.load_model("model").predict(expected[["id"]], {"new": new}), expected)


def test_a_prompt_that_knows_nodes_by_their_rows_is_refused_on_another_import():
    ids = V0_1.recorded_table("predictions_featureless").id
    edges = pgcl_dist.GraphStore("stores/roads").edges()
    tables = pd.DataFrame(ids.to_numpy()[edges.T], columns=["source", "target"]), ids[::-1].to_frame()
    store = pgcl_dist.import_tables(*tables, like="runs/featureless").store
    with pytest.raises(pgcl_dist.PGCLError, match="its rows in another order"):
        pgcl_dist.predict("runs/featureless", store, prompt="prompts/featureless")
