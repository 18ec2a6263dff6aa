import pytest
import torch

from pgcl_dist.config import load_config, with_defaults
from pgcl_dist.encoder import sampled
from pgcl_dist.encoder.training import Stepper, train, untrained_encoder
from pgcl_dist.ops import linear


def test_the_default_model_streams_a_large_graph_and_learns_the_same(dense_store, monkeypatch):
    config = with_defaults(load_config("pretrain.steps=5"), dense_store.num_instances, False)
    expected = train(dense_store, config).loss
    monkeypatch.setattr(sampled, "STREAM_FROM_NODES", 1)
    monkeypatch.setattr(linear, "HAS_WIDE_REGISTERS", True)
    stepper = Stepper(untrained_encoder(dense_store, config), dense_store, config, torch.device("cpu"))
    assert all(item.batch.stored for item in stepper.inputs(range(1)))
    assert train(dense_store, config).loss == pytest.approx(expected, rel=1e-5)
