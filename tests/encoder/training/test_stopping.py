import json

import numpy as np
import pytest
import torch

import pgcl_dist
from pgcl_dist import PGCLError, generate_graph, load_config
from pgcl_dist.config import with_defaults
from pgcl_dist.encoder.checkpoint import Observer
from pgcl_dist.encoder.frozen import load_encoder
from pgcl_dist.encoder.stopping import has_converged, step_limit
from pgcl_dist.encoder.training import train

SMALL = ("model.hidden_channels=8", "sampler.num_neighbors=[2]", "pretrain.batch_size=512")


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    path = tmp_path_factory.mktemp("stopping") / "graph"
    return generate_graph(path, 40_000, 80_000, num_features=4, num_classes=2)


def stop_of(losses, *settings):
    pretrain = load_config("pretrain.steps=auto", *settings).pretrain
    return next((n for n in range(1, len(losses) + 1) if has_converged(pretrain, losses[:n])), None)


def test_a_loss_that_still_falls_trains_on_and_a_flat_one_stops():
    steps, noise = np.arange(1, 1501), np.random.default_rng(0).normal(0, 0.03, 1500)
    assert stop_of(20 - np.log(steps) + noise) is None
    assert 100 < stop_of(20 + 5 * np.exp(-steps / 100) + noise) < 1000
    assert stop_of(20 + noise) == 100
    assert stop_of(20 + noise, "pretrain.steps=1500") is None


def test_only_the_size_of_the_graph_limits_the_steps():
    assert step_limit(with_defaults(load_config(), 10**7, False).pretrain, 10**7) == 2 * 10**7 // 1024


def test_a_resumed_run_stops_where_an_unbroken_one_does(store, tmp_path):
    class Killed(Observer):
        def on_checkpoint(self, path, step):
            raise InterruptedError

    config = with_defaults(load_config(*SMALL, "pretrain.checkpoint_every=73"), store.num_nodes, False)
    whole = train(store, config)
    assert 100 <= whole.steps < step_limit(config.pretrain, store.num_nodes)
    for _ in range(2):  # the second time, at the last step
        with pytest.raises(InterruptedError):
            train(store, config, tmp_path, observer=Killed())
    resumed = train(store, config, tmp_path)
    assert resumed.steps == resumed.resumed_from_step == whole.steps
    torch.testing.assert_close(resumed.encoder.state_dict(), whole.encoder.state_dict(), rtol=0, atol=0)


def test_the_encoder_records_its_steps_and_more_can_be_asked_for(store, tmp_path):
    def pretrain(*settings):
        return pgcl_dist.pretrain(store, *SMALL, "tracking.enabled=false", *settings, out=str(tmp_path))

    steps = (first := pretrain()).pretrain.steps
    assert load_encoder(first).config.pretrain.steps == steps
    with pytest.raises(PGCLError, match=f"was {steps}, now 5, and can only be raised"):
        pretrain("pretrain.steps=5")
    longer = pretrain(f"pretrain.steps={steps + 3}").pretrain
    assert (longer.resumed_from_step, longer.steps) == (steps, steps + 3)


def test_a_run_from_before_auto_keeps_its_steps(store, tmp_path):
    pgcl_dist.pretrain(store, *SMALL, "tracking.enabled=false", "pretrain.steps=101", out=str(tmp_path))
    run = json.loads((tmp_path / "run.json").read_text())
    run["settings"] |= {"sampler.order": run.pop("row_order"), "prompt.edition": 3}
    del run["left_to_defaults"]
    run.pop("checksum", None)
    (tmp_path / "run.json").write_text(json.dumps(run | {"format_version": 1}))
    again = pgcl_dist.pretrain(store, *SMALL, "tracking.enabled=false", out=str(tmp_path)).pretrain
    assert again.steps == again.resumed_from_step == 101
