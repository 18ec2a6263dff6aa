"""The GPU's tensor code, run on the CPU, and on a GPU as well where there is one."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from pgcl_dist.config import SamplerConfig, load_config
from pgcl_dist.encoder import sampled
from pgcl_dist.encoder.model import new_encoder
from pgcl_dist.encoder.step import Stepper
from pgcl_dist.encoder.training import train
from pgcl_dist.ops.randomness import step_keys
from pgcl_dist.ops.scaling import FeatureScaler
from pgcl_dist.sampling.batch import Augmentation, Request
from pgcl_dist.sampling.device import DeviceSampler, fits_device
from pgcl_dist.sampling.host import HostSampler
from pgcl_dist.sampling.sparse_batch import edges_of

DEVICES = ["cpu", *(["cuda"] if torch.cuda.is_available() else [])]
AUGMENTATION = Augmentation(0.3, 0.4)
CONFIG = load_config(
    sampler={"num_neighbors": [3, 2]},
    model={"hidden_channels": 16, "num_layers": 2, "contextual_readout": "sum", "projection_head": True},
    pretrain={"steps": 8, "batch_size": 24, "precision": "float32"},
)


@pytest.fixture
def tiles(monkeypatch):
    monkeypatch.setattr(sampled, "uses_tiles", lambda *_: True)


def make_stepper(store, device="cpu"):
    encoder = new_encoder(CONFIG.model, FeatureScaler.fit(store.x, "auto"), 0)
    return Stepper(encoder, store, CONFIG, torch.device(device))


@pytest.mark.parametrize("device", DEVICES)
@given(st.integers(0, 10**6), st.lists(st.integers(1, 5), min_size=1, max_size=3))
def test_the_device_draws_what_the_cpu_draws(dense_store, device, step, fan_outs):
    config, scaler = SamplerConfig(num_neighbors=fan_outs), FeatureScaler.fit(dense_store.x, "none")
    request = Request(np.arange(119, 0, -9), step_keys(3, step))
    host = HostSampler(dense_store, scaler, config, AUGMENTATION).build(request)
    sampler = DeviceSampler(dense_store, scaler, config, AUGMENTATION, torch.device(device), torch.float32)
    tile = sampler(*(torch.tensor(part, device=device) for part in request))

    nodes, host_nodes = tile.nodes.cpu(), host.n_id[host.slot_node]
    assert torch.equal(nodes[nodes >= 0], host_nodes)
    assert torch.equal(tile.kept_columns.cpu(), host.kept_columns)
    for blocks, matrix in [
        (tile.adjacency, host.adjacency),
        (tile.dropped_adjacency, host.dropped_adjacency),
    ]:
        subgraph, one, other = blocks.cpu().nonzero().T
        ours = torch.stack([subgraph, nodes[subgraph, one], nodes[subgraph, other]])
        edges = edges_of(matrix)
        theirs = torch.cat([host.batch[edges[:1]], host_nodes[edges]])
        assert sorted(ours.T.tolist()) == sorted(theirs.T.tolist())


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("uses_tiles", [True, False])
@pytest.mark.parametrize(("precision", "tolerance"), [("float32", 1e-4), ("bfloat16", 1e-2)])
def test_training_follows_the_cpu_kernels(
    sparse_store, monkeypatch, device, uses_tiles, precision, tolerance
):
    expected = train(sparse_store, CONFIG).loss
    monkeypatch.setattr(sampled, "uses_tiles", lambda *_: uses_tiles)
    config = load_config(CONFIG, {"pretrain.precision": precision})
    assert train(sparse_store, config, device=device).loss == pytest.approx(expected, rel=tolerance)


def test_sampling_and_encoding_trace_as_one_graph_for_all_steps(dense_store, tiles):
    stepper, graphs = make_stepper(dense_store), []
    traced = torch.compile(
        stepper.encoder,
        fullgraph=True,
        dynamic=False,
        backend=lambda graph, _: graphs.append(graph) or graph,
    )
    for item in stepper.inputs(range(3)):
        torch.testing.assert_close(traced(item.batch), stepper.encoder(item.batch))
    assert len(graphs) == 1


@pytest.mark.slow
@pytest.mark.parametrize("device", DEVICES)
def test_a_compiled_run_follows_an_eager_one(dense_store, tiles, device, capsys):
    compiled = train(dense_store, load_config(CONFIG, "pretrain.compile=always"), device=device)
    assert compiled.loss == pytest.approx(train(dense_store, CONFIG, device=device).loss, rel=1e-4)
    assert "Warning" not in capsys.readouterr().err


def test_what_tiles_cannot_hold_stays_on_the_host(dense_store, set_store):
    def fits(store, free_bytes=10**9, **settings):
        return fits_device(store, SamplerConfig(**settings), torch.bfloat16, free_bytes)

    assert fits(dense_store)
    assert not fits(dense_store, free_bytes=1000)
    assert not fits(dense_store, num_neighbors=[-1])
    assert not fits(dense_store, num_neighbors=[20, 20])
    assert not fits(dense_store, backend="pyg-lib")
    assert not fits(set_store)
