"""What the release stored stays valid as settings are added. Each test covers every added key."""

import hashlib
import json
import shutil
from pathlib import Path

import pytest

import pgcl_dist
from pgcl_dist import PGCLError
from pgcl_dist.api.encoders import open_encoder
from pgcl_dist.api.pretraining import pretraining
from pgcl_dist.api.run_folder import default_out, fixed_settings
from pgcl_dist.api.sources import open_graph
from pgcl_dist.api.sweep_plan import plan_sweeps
from pgcl_dist.config import Config, defaults, flatten, load_config
from pgcl_dist.config.added_keys import ADDED_KEYS
from pgcl_dist.config.compatibility import released_settings
from pgcl_dist.config.defaults import TASK_DEFAULTS
from pgcl_dist.graph.from_pyg import store_from_pyg
from pgcl_dist.model.frozen import load_encoder
from pgcl_dist.search.journal import Journal
from pgcl_dist.search.results import recipe
from pgcl_dist.storage.checksums import digest
from pgcl_dist.storage.staging import staged_folder
from tests.graphs import community_graph

RELEASED = {
    "sampler": "num_neighbors backend",
    "model": "backbone hidden_channels num_layers activation smoothing semantic_readout contextual_readout "
    "projection_head feature_scaling",
    "pretrain": "steps batch_size learning_rate weight_decay temperature contextual_weight soft_positives "
    "cross_view feature_mask edge_drop precision compile",
    "task": "kind shots val_shots num_tasks seed split_seed",
    "prompt": "kind alpha temperature learning_rate epochs center diffusion restart refinement "
    "refinement_weight views components homophily shrinkage bandwidth",
}
RELEASED_KEYS = {"seed", *(f"{part}.{name}" for part, names in RELEASED.items() for name in names.split())}
NEW_DEFAULTS = {key: new for key, old in ADDED_KEYS.items() if (new := flatten(Config())[key]) != old}
QUICK = ("model.hidden_channels=8", "pretrain.steps=0", "tracking.enabled=false", "device=cpu")


@pytest.fixture
def dense_store():
    """Without direction, as the release stored every graph."""
    return store_from_pyg(community_graph(), "dense", is_plain=True)


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def forget_added_keys(path, entry):
    manifest = json.loads(path.read_text())
    manifest[entry] = {key: value for key, value in flatten(manifest[entry]).items() if key not in ADDED_KEYS}
    path.write_text(json.dumps(manifest))


@pytest.fixture
def released_run(dense_store):
    """A run in its default folder, as the release left it."""
    out = Path(default_out(*open_graph(load_config(*QUICK), dense_store)))
    pgcl_dist.pretrain(dense_store, *QUICK, ADDED_KEYS, out=out)
    forget_added_keys(out / "run.json", "settings")
    forget_added_keys(out / "encoder/encoder.json", "config")
    return out


def test_every_added_key_that_bears_on_results_is_in_the_table():
    assert fixed_settings(Config()).keys() - RELEASED_KEYS == ADDED_KEYS.keys(), "Add it to ADDED_KEYS."
    assert released_settings(load_config(ADDED_KEYS)) == ADDED_KEYS
    # A task's default would pass for the user's own choice.
    assert not any(ADDED_KEYS.keys() & flatten(settings) for settings in TASK_DEFAULTS.values())


def test_a_released_encoder_keeps_its_key_and_its_behaviour(released_run, dense_store):
    frozen = load_encoder(released_run / "encoder")
    settings = flatten(frozen.config)
    parts = [{n: settings[f"{part}.{n}"] for n in RELEASED[part].split()} for part in ("model", "sampler")]
    weights = hashlib.sha256((released_run / "encoder/weights.safetensors").read_bytes()).hexdigest()
    assert frozen.key == digest(1, weights, *parts)
    assert frozen.key != load_encoder(pgcl_dist.pretrain(dense_store, *QUICK, out="new")).key
    for other in ({}, {"task.kind": "link"}):
        assert released_settings(open_encoder(released_run, other).config) == ADDED_KEYS


def test_default_folders_are_those_of_the_release_unless_an_added_key_is_changed(dense_store):
    plan = plan_sweeps(load_config(), dense_store)[0]
    settings = {key: value for key, value in flatten(plan.config).items() if key in RELEASED_KEYS}
    out = default_out(plan.config, dense_store)
    assert out == f"runs/dense-{digest(settings, dense_store.fingerprint)[:8]}"
    identity = {key: value for key, value in plan.identity.items() if key not in ADDED_KEYS}
    assert plan.out == f"runs/dense-sweep-{digest(identity)[:8]}"
    for key in NEW_DEFAULTS:
        other = plan_sweeps(load_config({key: ADDED_KEYS[key]}), dense_store)[0]
        assert other.out != plan.out
        assert default_out(other.config, dense_store) != out


def test_a_released_run_goes_on_under_the_released_values(released_run, dense_store):
    for more in ({}, {"pretrain.steps": 1, "out": released_run}, {"pretrain.steps": 2, "out": released_run}):
        with pretraining(*open_graph(load_config(*QUICK, more), dense_store)) as trained:
            assert trained.folder.path == released_run.resolve()
            assert (
                released_settings(trained.task.config)
                == released_settings(trained.frozen.config)
                == ADDED_KEYS
            )
    for key, value in NEW_DEFAULTS.items():
        with pytest.raises(PGCLError, match=f"other settings: {key} was .*, now"):
            pgcl_dist.pretrain(dense_store, *QUICK, {key: value, "pretrain.steps": 2}, out=released_run)


def test_a_new_run_adopts_nothing(dense_store):
    pgcl_dist.pretrain(dense_store, *QUICK, "sampler.order=rows", out="run")
    with pytest.raises(PGCLError, match=r"sampler\.order was rows, now ids"):
        pgcl_dist.pretrain(dense_store, *QUICK, out="run")


def test_a_released_sweep_goes_on_under_the_released_values(dense_store):
    def begin(*settings):
        plan = plan_sweeps(load_config(*settings), dense_store)[0]
        with staged_folder(plan.out) as folder:
            Journal(folder, plan.identity).save()
        return plan

    first = begin()
    forget_added_keys(Path(first.out, "sweep.json"), "identity")
    for _ in range(2):
        plan = begin()
        assert (plan.out, released_settings(plan.config)) == (first.out, ADDED_KEYS)
    for key, value in NEW_DEFAULTS.items():
        with pytest.raises(PGCLError, match=f"other settings: {key} was .* and is"):
            begin({key: value})


@pytest.mark.parametrize("out", [{}, {"out": "named"}])
def test_a_released_run_keeps_its_batch_on_a_graph_where_the_default_has_grown(dense_store, monkeypatch, out):
    monkeypatch.setattr(defaults, "default_steps", lambda *_: 4)
    command = dense_store, *(word for word in QUICK if "steps" not in word)
    folder = Path(pgcl_dist.pretrain(*command, out)).parent
    forget_added_keys(folder / "run.json", "settings")
    forget_added_keys(folder / "encoder/encoder.json", "config")
    shutil.rmtree(folder / "encoder")
    monkeypatch.setattr(defaults, "DOUBLE_BATCH_FROM", 1)
    for _ in range(2):
        resumed = pgcl_dist.pretrain(*command, out)
        assert (Path(resumed).parent, resumed.pretrain.resumed_from_step) == (folder, 4)
        assert load_encoder(resumed).config.pretrain.batch_size == 512
    fresh = load_encoder(pgcl_dist.pretrain(*command, out="fresh")).config.pretrain
    assert (fresh.batch_size, fresh.steps) == (1024, 2)


@pytest.mark.parametrize("out", [{}, {"out": "named"}])
def test_a_released_sweep_keeps_its_batch_likewise(dense_store, monkeypatch, out):
    first = plan_sweeps(load_config(out), dense_store)[0]
    monkeypatch.setattr(defaults, "DOUBLE_BATCH_FROM", 1)
    assert plan_sweeps(load_config(out), dense_store)[0].config.pretrain.batch_size == 1024
    with staged_folder(first.out) as folder:
        Journal(folder, first.identity).save()
    forget_added_keys(Path(first.out, "sweep.json"), "identity")
    plan = plan_sweeps(load_config(out), dense_store)[0]
    assert (plan.out, plan.config.pretrain) == (first.out, load_config(first.config, ADDED_KEYS).pretrain)


def test_a_recipe_keeps_the_order_of_rows_that_its_search_pool_was_drawn_in(tmp_path):
    path = tmp_path / "best.yaml"
    path.write_text("data: {name: Cora}\nprompt: {epochs: 3}\nsweep: {num_samples: 4, labels_read: 140}\n")
    assert released_settings(load_config(path)) == ADDED_KEYS and load_config(path).prompt.epochs == 3
    path.write_text(recipe(load_config("data.name=Cora"), 4, 140))
    assert released_settings(load_config(path)) == released_settings(load_config())
