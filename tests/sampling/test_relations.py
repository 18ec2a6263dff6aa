"""A node's fan-out is shared among its relations, alike on the host and on the device."""

import numpy as np
import pandas as pd
import pytest
import torch

from pgcl_dist import import_tables
from pgcl_dist.config import SamplerConfig
from pgcl_dist.ops.scaling import FeatureScaler
from pgcl_dist.sampling.device import DeviceSampler
from pgcl_dist.sampling.host import EgoSampler
from tests.typed_graphs import films


@pytest.fixture(scope="module")
def store():
    edges, nodes = films()
    pairs = np.random.default_rng(0).integers(60, size=(2, 200))
    trust = pd.DataFrame({"source": pairs[0], "target": pairs[1], "weight": np.where(pairs[0] % 4, 1, -1)})
    return import_tables(edges | {"user:trusts:user": trust}, nodes).store


def test_many_ratings_do_not_crowd_out_the_cast(store):
    movies = np.flatnonzero(store.is_of("movie"))
    sample = EgoSampler(store, SamplerConfig(num_neighbors=[4]))(movies, 1)
    for number, movie in enumerate(movies):
        drawn, around = (
            sample.nodes[sample.batch == number][1:],
            store.indices[slice(*store.indptr[movie:][:2])],
        )
        assert set(drawn) <= set(around)
        assert len(drawn) == min(4, len(around))
        assert store.is_of("actor", drawn).sum() >= min(2, store.is_of("actor", around).sum())


@pytest.mark.parametrize("fan_outs", [[1], [3, 2], [10, 5]])
def test_the_device_draws_the_same_and_neither_follows_a_negative_edge(store, fan_outs):
    config, centres = SamplerConfig(num_neighbors=fan_outs), np.arange(store.num_nodes)
    sample = EgoSampler(store, config)(centres, 7)
    scaler = FeatureScaler.fit(store.x, "auto")
    device = DeviceSampler(store, scaler, config, None, torch.device("cpu"), torch.float32)
    tiles = device(torch.from_numpy(centres), torch.tensor([7, 0, 0])).nodes
    for centre, tile in zip(centres, tiles.tolist(), strict=True):
        assert set(tile) - {-1} == set(sample.nodes[sample.batch == centre])
    # The subgraphs are induced on the positive edges, so a node that a negative one led to might have none.
    assert set(sample.pairs.ravel()) >= set(np.flatnonzero(sample.nodes != sample.batch))
