"""What can be known of the GPU path without a card."""

import os
import subprocess
import sys
from copy import deepcopy
from pathlib import Path

import numpy as np
import pytest
import torch

from benchmarks.step import Contender
from pgcl_dist.config import load_config
from pgcl_dist.encoder import sampled
from pgcl_dist.encoder.model import new_encoder
from pgcl_dist.encoder.step import Stepper
from pgcl_dist.encoder.training import train
from pgcl_dist.ops.randomness import embedding_keys
from pgcl_dist.ops.scaling import FeatureScaler
from pgcl_dist.sampling import host
from pgcl_dist.sampling.batch import Request
from tests.gpus import CudaKernelsOnly, CudaOnMeta, OneDevice, failing_compiler

CPU = torch.device("cpu")
SMALL = load_config(
    sampler={"num_neighbors": [2, 2]},
    model={"hidden_channels": 8, "num_layers": 2, "projection_head": True},
    pretrain={"steps": 5, "batch_size": 12, "soft_positives": 0.5, "cross_view": True},
)
COMPILED = load_config(SMALL, "pretrain.compile=always")
ACTIVATIONS = {"sum": "tanh", "mean": "relu", "max": "linear", "seed": "elu"}


@pytest.fixture(params=["gcn", "gin", "sage"])
def backbone(request):
    return request.param


@pytest.fixture(params=ACTIVATIONS)
def config(request, backbone):
    readouts = {"semantic_readout": request.param, "contextual_readout": request.param}
    return load_config(
        SMALL, model={"backbone": backbone, "activation": ACTIVATIONS[request.param], **readouts}
    )


@pytest.fixture(params=["dense tiles", "sparse tiles", "dense host", "sparse host", "set host"])
def store(request, monkeypatch):
    features, layout = request.param.split()
    monkeypatch.setattr(sampled, "uses_tiles", lambda *_: layout == "tiles")
    # Torch's modes do not reach other threads.
    monkeypatch.setattr(host.HostSampler, "inputs", lambda self, requests: map(self.build, requests))
    return request.getfixturevalue(f"{features}_store")


@pytest.fixture
def tiles(monkeypatch):
    monkeypatch.setattr(sampled, "uses_tiles", lambda *_: True)


def train_and_embed(store, config, device):
    """The gradients of a step, and a batch of embeddings."""
    encoder = new_encoder(config.model, FeatureScaler.fit(store.x, "auto"), 0)
    embedder = sampled.SamplingEncoder(deepcopy(encoder), store, config.sampler, None, device)
    stepper = Stepper(encoder, store, config, device)
    stepper.backward(stepper.forward(next(stepper.inputs(range(1)))))
    with torch.no_grad():  # few enough that tiles gather their rows, where a step multiplies the graph whole
        views = embedder(next(embedder.inputs([Request(np.arange(3), embedding_keys())])))
    return [*(weight.grad for weight in encoder.parameters()), views]


def test_a_bfloat16_step_uses_only_operators_that_cuda_has(store, config):
    with CudaKernelsOnly() as guard:
        results = train_and_embed(store, load_config(config, "pretrain.precision=bfloat16"), CPU)
    assert guard.seen
    assert all(result.dtype == torch.float32 and result.isfinite().all() for result in results)


def test_a_step_for_cuda_mixes_no_devices_and_reads_no_value_on_the_host(store, config):
    with CudaOnMeta(), OneDevice():
        results = train_and_embed(
            store, load_config(config, "pretrain.precision=float32"), torch.device("cuda")
        )
    assert all(result.is_meta for result in results)


def test_no_gradient_is_left_when_a_captured_step_begins(dense_store, config, tiles):
    with failing_compiler() as were_cleared:
        train(dense_store, load_config(config, pretrain={"compile": "always", "steps": 2}))
    assert were_cleared == [True, True]


def test_the_benchmark_leaves_no_gradient_either(dense_store, tiles):
    with failing_compiler() as were_cleared:
        contender = Contender("ours", dense_store, COMPILED, CPU)
        contender.round()
        contender.phases()
    assert were_cleared == [True] * 2 * contender.steps


@pytest.mark.parametrize(
    ("where", "step"), [("compile", -1), ("forward", 0), ("forward", 2), ("backward", 0), ("backward", 2)]
)
def test_a_failed_compiler_warns_once_and_changes_no_weight(dense_store, tiles, capsys, where, step):
    with failing_compiler(where, step) as compiled_steps:
        result = train(dense_store, COMPILED)
    (warning,) = capsys.readouterr().err.splitlines()
    assert "stream is capturing" in warning
    assert len(compiled_steps) == step + 1
    expected = train(dense_store, SMALL).encoder.state_dict()
    torch.testing.assert_close(result.encoder.state_dict(), expected, rtol=0, atol=0)


def test_torchs_own_compiler_may_fail_in_the_backward_pass(dense_store, tiles, capsys):
    from torch._dynamo.backends.common import aot_autograd

    backend = aot_autograd(fw_compiler=lambda graph, _: graph, bw_compiler=lambda *_: 1 / 0)
    config = load_config(COMPILED, "sampler.num_neighbors=[1]", "model.num_layers=1")
    with torch.compiler.set_stance(force_backend=backend):
        loss = train(dense_store, config).loss
    assert "division by zero" in capsys.readouterr().err
    assert loss == pytest.approx(train(dense_store, load_config(config, "pretrain.compile=never")).loss)


def test_check_gpu_runs_on_the_cpu_without_the_large_packages(tmp_path):
    for name in ("ray", "mlflow", "optuna"):
        (tmp_path / f"{name}.py").write_text(f"raise SystemExit('{name} was imported')")
    done = subprocess.run(
        ["make", "check-gpu", "device=cpu", f"PYTHON={sys.executable}", f"VENV={tmp_path / 'venv'}"],
        cwd=Path(__file__).parents[3],
        env={**os.environ, "PYTHONPATH": str(tmp_path)},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stdout + done.stderr
    assert "textbook" in done.stdout
    assert not (tmp_path / "venv").exists()
