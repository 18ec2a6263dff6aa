import numpy as np
import pytest
import torch

from pgcl_dist import PGCLError, load_config
from pgcl_dist.encoder import sampled
from pgcl_dist.encoder.embedding import LayerwiseEncoder, compute_embeddings
from pgcl_dist.encoder.frozen import freeze
from pgcl_dist.encoder.model import new_encoder
from pgcl_dist.ops import propagation
from pgcl_dist.ops.rows import RowMapper, read
from pgcl_dist.ops.scaling import FeatureScaler
from pgcl_dist.storage import arrays
from tests.gpus import OneDevice

each_model = pytest.mark.parametrize(
    "model",
    [{"backbone": name, "num_layers": depth} for name in ("gcn", "gin", "sage") for depth in (1, 2)],
    ids=str,
)
each_store = pytest.mark.parametrize("name", ["dense_store", "sparse_store"])


def untrained(store, **model):
    config = load_config("model.hidden_channels=8", sampler={"num_neighbors": [-1] * 5}, model=model)
    encoder = new_encoder(config.model, FeatureScaler.fit(store.x, "auto"), 0)
    for layer in encoder.layers:
        torch.nn.init.normal_(layer.bias, generator=torch.Generator().manual_seed(0))
    return freeze(encoder, config, store)


def both_views(frozen, store, mapper=None):
    embeddings = compute_embeddings(frozen, store, mapper or RowMapper())
    return np.stack([embeddings.semantic, embeddings.contextual])


@each_store
@each_model
@pytest.mark.parametrize("as_tensors", [False, True])
def test_layers_over_the_whole_graph_equal_subgraphs_that_miss_no_neighbour(
    request, name, model, as_tensors, monkeypatch, tmp_path
):
    store = request.getfixturevalue(name)
    expected = both_views(untrained(store, **model, embedding="sampled"), store)
    monkeypatch.delattr(sampled, "sampled_rows")
    monkeypatch.setattr(arrays, "CHUNK_VALUES", 256 * 17)
    monkeypatch.setattr(propagation, "multiplies_on", lambda *_: as_tensors)
    found = both_views(untrained(store, **model), store, RowMapper(tmp_path))
    np.testing.assert_allclose(found, expected, rtol=1e-4, atol=1e-4)


@each_store
@each_model
def test_the_rows_for_a_gpu_mix_no_devices(request, name, model, monkeypatch):
    store = request.getfixturevalue(name)
    layers = LayerwiseEncoder(untrained(store, **model, smoothing=0).encoder, store)
    semantic, contextual = layers.semantic(), layers.contextual(RowMapper())
    monkeypatch.setattr(propagation, "multiplies_on", lambda *_: True)
    with torch.device("meta"), OneDevice():
        assert read(semantic, slice(3, 9)).is_meta and read(contextual, slice(3, 9)).is_meta


def test_other_readouts_keep_their_subgraphs(dense_store):
    auto, chosen = (
        untrained(dense_store, contextual_readout="mean", embedding=way) for way in ("auto", "sampled")
    )
    assert np.array_equal(both_views(auto, dense_store), both_views(chosen, dense_store))


@pytest.mark.parametrize("way", ["auto", "sampled"])
def test_an_overflow_is_named(dense_store, way):
    frozen = untrained(dense_store, embedding=way)
    frozen.encoder.layers[0].weight.fill_(3e38)
    with pytest.raises(PGCLError, match="overflow"):
        both_views(frozen, dense_store)
