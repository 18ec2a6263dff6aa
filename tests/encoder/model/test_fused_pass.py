"""Every layout of a batch gives the values and gradients of PyG's layers on the materialised batch."""

import numpy as np
import pytest
import torch
from torch_geometric.data import Data

from pgcl_dist.config import ModelConfig, SamplerConfig
from pgcl_dist.encoder.model import new_encoder
from pgcl_dist.graph.from_pyg import store_from_pyg
from pgcl_dist.graph.synthetic import generate_graph
from pgcl_dist.ops import fused, kernels
from pgcl_dist.ops.randomness import step_keys
from pgcl_dist.ops.scaling import FeatureScaler
from pgcl_dist.sampling import sparse_batch
from pgcl_dist.sampling.batch import Augmentation, Request
from pgcl_dist.sampling.device import DeviceSampler
from pgcl_dist.sampling.host import HostSampler
from pgcl_dist.sampling.sparse_batch import edges_of
from tests.encoder.reference import ReferenceEncoder

SAMPLER, AUGMENTATION, KEYS = SamplerConfig(num_neighbors=[3, 2]), Augmentation(0.4, 0.4), step_keys(1, 2)
VARIANTS = [
    {"activation": "tanh", "semantic_readout": "sum", "contextual_readout": "sum", "smoothing": 0},
    {"activation": "elu", "semantic_readout": "seed", "contextual_readout": "seed", "smoothing": 2},
    {"activation": "relu", "semantic_readout": "mean", "contextual_readout": "mean", "smoothing": 1},
    {"activation": "linear", "semantic_readout": "max", "contextual_readout": "max", "smoothing": 1},
]


def make_encoder(store, **settings):
    config = ModelConfig(**{"hidden_channels": 20, "num_layers": 2, "projection_head": True, **settings})
    encoder = new_encoder(config, FeatureScaler.fit(store.x, "auto"), seed=0)
    for layer in encoder.layers:
        layer.bias.data = torch.linspace(-0.3, 0.4, len(layer.bias))
    return encoder


def sample(store, encoder, centres, augmentation=AUGMENTATION):
    return HostSampler(store, encoder.scaler, SAMPLER, augmentation).build(Request(centres, KEYS))


def assert_matches_reference(store, encoder, centres, layout="kernels"):
    batch, reference = sample(store, encoder, centres), ReferenceEncoder(encoder)
    x = torch.from_numpy(encoder.scaler.dense_rows(store.x, batch.n_id[batch.slot_node].numpy()))
    augmented = x * batch.kept_columns, edges_of(batch.dropped_adjacency)
    expected = reference(x, batch.edge_index, batch.batch, batch.ptr[:-1], *augmented)
    if layout == "tiles":
        sampler = DeviceSampler(
            store, encoder.scaler, SAMPLER, AUGMENTATION, torch.device("cpu"), torch.float32
        )
        batch = sampler(torch.tensor(centres), torch.tensor(KEYS))
    elif layout == "streamed":
        sampler = HostSampler(store, encoder.scaler, SAMPLER, AUGMENTATION, streams_features=True)
        batch = sampler.build(Request(centres, KEYS))
    actual = encoder(batch)
    torch.testing.assert_close(actual, expected, rtol=1e-4, atol=1e-5 * expected.abs().max().item())

    direction = torch.randn(expected.shape, generator=torch.Generator().manual_seed(0))
    actual.backward(direction)
    expected.backward(direction)
    for parameter in encoder.parameters():
        parameter.data = parameter.grad  # the reference's own mapping then lays the gradients out its way
    for ours, theirs in zip(ReferenceEncoder(encoder).parameters(), reference.parameters(), strict=True):
        assert theirs.grad.norm() > 0
        assert (ours - theirs.grad).norm() <= 1e-4 * theirs.grad.norm()


@pytest.fixture(params=["kernels", "portable", "tiles"])
def layout(request, monkeypatch):
    if request.param == "portable":  # the code that a GPU runs on batches from the host
        for module in (fused, sparse_batch):
            monkeypatch.setattr(module, "uses_cpu_kernels", lambda _: False)
    return request.param


@pytest.mark.parametrize("variant", VARIANTS, ids=lambda variant: variant["semantic_readout"])
@pytest.mark.parametrize("backbone", ["gcn", "gin", "sage"])
@pytest.mark.parametrize("features", ["dense_store", "sparse_store"])
def test_ego_subgraphs(request, features, backbone, variant, layout):
    store = request.getfixturevalue(features)
    centres = np.array([119, *range(0, 90, 3 if features == "dense_store" else 20)])
    assert_matches_reference(store, make_encoder(store, backbone=backbone, **variant), centres, layout)


@pytest.mark.parametrize("backbone", ["gcn", "gin", "sage"])
def test_whole_graphs(set_store, backbone):
    encoder = make_encoder(set_store, backbone=backbone, **VARIANTS[0])
    assert_matches_reference(set_store, encoder, np.array([7, 0, 59, 3]))


@pytest.mark.parametrize("width", [64, 70, 128])
@pytest.mark.parametrize("features", ["dense_store", "sparse_store"])
def test_widths_that_fill_the_vector_registers(request, features, width):
    store = request.getfixturevalue(features)
    assert_matches_reference(store, make_encoder(store, hidden_channels=width, **VARIANTS[0]), np.arange(37))


@pytest.mark.parametrize("variant", VARIANTS[:3], ids=lambda variant: variant["activation"])
@pytest.mark.parametrize(
    ("num_features", "width", "scaling"), [(5, 64, "standard"), (70, 128, "unit"), (128, 128, "standard")]
)
def test_streaming_from_the_store(tmp_path, num_features, width, scaling, variant):
    store = generate_graph(tmp_path / "graph", 200, 700, num_features)
    settings = variant | {"num_layers": 1, "semantic_readout": "seed", "hidden_channels": width}
    for centres in (np.arange(0, 200, 7), np.array([3])):
        encoder = make_encoder(store, **settings)
        encoder.scaler = FeatureScaler.fit(store.x, scaling)
        assert_matches_reference(store, encoder, centres, "streamed")
    encoder.zero_grad()
    sampler = HostSampler(store, encoder.scaler, SAMPLER, AUGMENTATION, streams_features=True)
    encoder(sampler.build(Request(np.arange(0), KEYS))).sum().backward()
    assert all(not parameter.grad.any() for parameter in encoder.parameters())


def test_a_centre_may_lie_in_a_batch_twice(dense_store, layout):
    for variant in VARIANTS[:2]:
        encoder = make_encoder(dense_store, **variant)
        assert_matches_reference(dense_store, encoder, np.array([4, 9, 4, 30, 9]), layout)


def test_graph_without_edges(layout):
    store = store_from_pyg(Data(x=torch.arange(30.0).view(6, 5).sin()))
    assert_matches_reference(store, make_encoder(store, **VARIANTS[0]), np.arange(4), layout)


@pytest.mark.parametrize("variant", VARIANTS)
@pytest.mark.parametrize("backbone", ["gcn", "gin", "sage"])
def test_embedding_is_the_unaugmented_half(sparse_store, backbone, variant):
    encoder = make_encoder(sparse_store, backbone=backbone, projection_head=False, **variant)
    expected = encoder(sample(sparse_store, encoder, np.arange(30)))[:2]
    with torch.no_grad():
        torch.testing.assert_close(encoder(sample(sparse_store, encoder, np.arange(30), None)), expected)


@pytest.mark.parametrize("variant", VARIANTS)
@pytest.mark.parametrize("backbone", ["gcn", "gin", "sage"])
@pytest.mark.parametrize("features", ["dense_store", "sparse_store"])
def test_empty_share_gives_every_weight_a_zero_gradient(request, features, backbone, variant):
    store = request.getfixturevalue(features)
    encoder = make_encoder(store, backbone=backbone, **variant)
    encoder(sample(store, encoder, np.arange(0))).sum().backward()
    assert all(not parameter.grad.any() for parameter in encoder.parameters())


@pytest.mark.parametrize("name", ["tanh", "elu", "relu"])
def test_activations_are_exact_to_float32_and_pass_nan_on(name):
    z = torch.cat([torch.linspace(-30, 30, 6001), torch.tensor([1e-20, -1e-6, 1e30, -1e30, torch.nan])])[None]
    h = torch.empty_like(z)
    kernels.activate(z.numpy(), np.zeros(z.shape, np.float32), kernels.ACTIVATION_CODES[name], h.numpy())
    expected = getattr(torch.nn.functional, name)(z.double()).float()
    torch.testing.assert_close(h, expected, rtol=1e-6, atol=0, equal_nan=True)
