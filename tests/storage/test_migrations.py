"""Stored work outlives changes to the settings. `tests/released` has the files of real releases."""

import json
import re
from pathlib import Path

import pytest

import pgcl_dist
from pgcl_dist import PGCLError
from pgcl_dist.config import defaults, load_config
from pgcl_dist.encoder.frozen import load_encoder
from pgcl_dist.storage.staging import staged_folder
from pgcl_dist.sweeps.journal import Journal, Trial
from pgcl_dist.sweeps.plan import plan_sweeps
from pgcl_dist.sweeps.results import recipe

QUICK = ("model.hidden_channels=8", "pretrain.steps=2", "tracking.enabled=false", "device=cpu")
PACKAGE = Path(pgcl_dist.__file__).parent


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def move_a_default(monkeypatch):
    monkeypatch.setitem(defaults.TASK_DEFAULTS["node"]["pretrain"], "temperature", 0.7)


def test_only_the_migrations_mention_a_release():
    sources = [path for path in PACKAGE.rglob("*.py") if "migrations" not in path.parts]
    mention = re.compile(r"(release|version|pgcl_dist|in|as|a) 0\.[12]\b(?!\.\d\d)|\bedition", re.I)
    assert [path.name for path in sources if mention.search(path.read_text())] == []


@pytest.mark.parametrize("out", [None, "named"])
def test_a_run_keeps_its_folder_and_its_settings_when_a_default_moves(dense_store, monkeypatch, out):
    first = pgcl_dist.pretrain(dense_store, *QUICK, out=out)
    move_a_default(monkeypatch)
    again = pgcl_dist.pretrain(dense_store, *QUICK, out=out)
    assert (again.encoder, again.pretrain.resumed_from_step) == (first.encoder, 2)
    further = pgcl_dist.pretrain(dense_store, *QUICK, "pretrain.steps=3", out=Path(first).parent)
    assert load_encoder(further).config.pretrain.temperature == 0.5
    other = pgcl_dist.pretrain(dense_store, *QUICK, "seed=1")
    assert load_encoder(other).config.pretrain.temperature == 0.7


def test_a_setting_that_the_user_chose_is_not_taken_for_a_default(dense_store):
    chosen = pgcl_dist.pretrain(dense_store, *QUICK, "pretrain.temperature=0.7")
    assert pgcl_dist.pretrain(dense_store, *QUICK).encoder != chosen.encoder
    with pytest.raises(PGCLError, match=r"pretrain\.temperature was 0\.7, now 0\.5"):
        pgcl_dist.pretrain(dense_store, *QUICK, out=Path(chosen).parent)


def journal_of(plan, folder):
    return Journal(folder, plan.fresh_state(), plan.config.sweep.num_samples)


@pytest.mark.parametrize("out", [None, "named"])
def test_a_sweep_keeps_its_folder_and_its_settings_when_a_default_moves(dense_store, monkeypatch, out):
    (first,) = plan_sweeps(load_config(out=out), dense_store)
    with staged_folder(first.out) as folder:
        journal_of(first, folder).save()
    move_a_default(monkeypatch)
    (again,) = plan_sweeps(load_config(out=out), dense_store)
    assert (Path(again.out).resolve(), again.identity) == (Path(first.out).resolve(), first.identity)


@pytest.mark.parametrize(("num_samples", "kept"), [(1, 1), (2, 0)])
def test_trials_of_two_learners_are_never_compared(dense_store, num_samples, kept):
    (plan,) = plan_sweeps(load_config(f"sweep.num_samples={num_samples}"), dense_store)
    with staged_folder(plan.out) as folder:
        journal = journal_of(plan, folder)
        journal.state.learner -= 1
        journal.save()
        journal.add(Trial(0, 0, {}, {}, True, "complete"))
        assert len(journal_of(plan, folder).trials) == kept
        assert (folder.path / "trials/0000.json").exists()


def test_a_recipe_keeps_the_order_of_rows_that_its_search_pool_was_drawn_in(dense_store):
    path = Path("best.yaml")
    path.write_text("data: {name: Cora}\nprompt: {epochs: 3}\nsweep: {num_samples: 4, labels_read: 140}\n")
    config = load_config(path)
    assert (config.sweep.searched_order, config.pretrain.fine_share, config.prompt.epochs) == ("rows", 0, 3)
    assert load_encoder(pgcl_dist.pretrain(path, dense_store, *QUICK, out="rows")).row_order == "rows"
    pgcl_dist.pretrain(dense_store, *QUICK, out="ids")
    with pytest.raises(PGCLError, match="order of nodes was by ids, now by rows"):
        pgcl_dist.pretrain(dense_store, *QUICK, "sweep.searched_order=rows", out="ids")
    path.write_text(recipe(load_config("data.name=Cora"), 4, 140))
    assert (load_config(path).sweep.searched_order, load_config(path).pretrain.fine_share) == ("ids", None)


def test_removed_keys_are_passed_over_in_files_and_explained_when_typed(capsys):
    Path("config.yaml").write_text(json.dumps({"sampler": {"order": "ids"}, "prompt.edition": 3, "seed": 4}))
    assert (load_config("config.yaml"), capsys.readouterr().err) == (load_config(seed=4), "")
    with pytest.raises(PGCLError, match=r"'prompt\.edition' is gone.*prompt\.views"):
        load_config("prompt.edition=2")


def test_a_checkpoint_with_a_flipped_bit_is_refused(dense_store):
    pgcl_dist.pretrain(dense_store, *QUICK, out="run")
    path = Path("run/checkpoint.safetensors")
    sound = path.read_bytes()
    for place in (len(sound) - 5, re.search(rb'step\\": (2)', sound).start(1)):
        path.write_bytes(sound[:place] + bytes([sound[place] ^ 1]) + sound[place + 1 :])
        with pytest.raises(PGCLError, match="checksum does not match"):
            pgcl_dist.pretrain(dense_store, *QUICK, "pretrain.steps=4", out="run")
