import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pgcl_dist.config import SamplerConfig
from pgcl_dist.ops.randomness import centres_of_step, kept_columns, step_keys, to_threshold
from pgcl_dist.ops.scaling import FeatureScaler
from pgcl_dist.sampling.batch import Augmentation, Request
from pgcl_dist.sampling.host import HostSampler
from pgcl_dist.sampling.sparse_batch import edges_of


def build(store, centres, step=0):
    scaler, config = FeatureScaler.fit(store.x, "none"), SamplerConfig(num_neighbors=[3, 3])
    sampler = HostSampler(store, scaler, config, Augmentation(0.3, 0.3))
    return sampler.build(Request(np.array(centres), step_keys(0, step)))


@given(st.integers(0, 2**32 - 1), st.integers(1, 700), st.integers(1, 64), st.integers(0, 5))
def test_an_epoch_repeats_no_centre(seed, size, batch_size, epoch):
    batch_size = min(batch_size, size)
    steps = range(epoch * (size // batch_size), (epoch + 1) * (size // batch_size))
    centres = np.concatenate([centres_of_step(seed, step, size, batch_size) for step in steps])
    assert len(set(centres)) == len(centres) > size - batch_size
    assert set(centres) <= set(range(size))


def test_the_order_is_even_and_needs_no_memory_for_the_graph():
    counts = np.bincount(np.concatenate([centres_of_step(0, step, 10, 7) for step in range(3000)]))
    assert counts == pytest.approx(2100, rel=0.05)
    assert centres_of_step(0, 5, 2**31 - 1, 4096).mean() == pytest.approx(2**30, rel=0.05)


def test_a_subgraph_does_not_depend_on_the_rest_of_its_batch(dense_store):
    def last_subgraph(batch):
        nodes, edges = batch.n_id[batch.slot_node], edges_of(batch.dropped_adjacency)
        return nodes[batch.ptr[-2] :].tolist(), nodes[edges[:, edges[0] >= batch.ptr[-2]]].tolist()

    alone = last_subgraph(build(dense_store, [7]))
    assert alone == last_subgraph(build(dense_store, [3, 50, 7]))
    assert alone != last_subgraph(build(dense_store, [7], step=1))


def test_augmentations_have_their_rates(dense_store):
    batch = build(dense_store, range(120))
    edges, kept = (
        set(map(tuple, e.T.tolist())) for e in (batch.edge_index, edges_of(batch.dropped_adjacency))
    )
    assert kept == {(b, a) for a, b in kept} < edges
    assert len(kept) / len(edges) == pytest.approx(0.7, abs=0.04)
    assert kept_columns(1, 20_000, to_threshold(0.3)).mean() == pytest.approx(0.7, abs=0.02)
    assert kept_columns(1, 20_000, to_threshold(0)).all()
