"""Each back end gives induced ego subgraphs. With PGCL_REQUIRE_EXTENSIONS set, a missing one fails."""

import os
import sys
from collections import Counter
from itertools import combinations

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import chisquare
from torch_geometric.data import Data
from torch_geometric.loader import NeighborLoader
from torch_geometric.utils import k_hop_subgraph, subgraph, to_undirected

from pgcl_dist import PGCLError
from pgcl_dist.config import SamplerConfig, load_config
from pgcl_dist.graph.features import FeatureScaler
from pgcl_dist.graph.from_pyg import store_from_pyg
from pgcl_dist.ops.randomness import step_keys
from pgcl_dist.sampling import loader as loader_module
from pgcl_dist.sampling.backends import load_backend, node_sampler, usable_backends
from pgcl_dist.sampling.loader import EgoLoader, Request
from pgcl_dist.training.loop import train


@pytest.fixture(scope="module", params=["native", "pyg-lib", "torch-sparse"])
def backend(request):
    if not os.environ.get("PGCL_REQUIRE_EXTENSIONS") and not usable_backends()[request.param]:
        pytest.skip(f"{request.param} is not installed")
    return request.param


def make_loader(store, backend, fan_outs, centres, num_batches=1):
    config, scaler = SamplerConfig(num_neighbors=fan_outs, backend=backend), FeatureScaler.fit(store, "none")
    return EgoLoader(
        store, scaler, config, lambda step: Request(centres, step_keys(0, step)), range(num_batches)
    )


def subgraphs(batch):
    """Each as (nodes, directed edges) in the graph's own ids."""
    nodes, edges = batch.n_id[batch.slot_node], batch.edge_index
    assert torch.equal(batch.batch[edges[0]], batch.batch[edges[1]])
    for index in range(batch.num_subgraphs):
        yield nodes[batch.batch == index].tolist(), nodes[edges[:, batch.batch[edges[0]] == index]].T.tolist()


def random_store(seed, num_nodes, density):
    edges = torch.tensor(np.argwhere(np.random.default_rng(seed).random((num_nodes, num_nodes)) < density).T)
    store = store_from_pyg(Data(x=torch.ones(num_nodes, 1), edge_index=edges))
    return store, to_undirected(torch.from_numpy(store.edges()))


@given(st.integers(0, 99), st.integers(1, 30), st.sampled_from([0.0, 0.03, 0.1, 0.5]), st.integers(1, 3))
def test_full_fan_out_equals_k_hop_subgraph(backend, seed, num_nodes, density, hops):
    store, edge_index = random_store(seed, num_nodes, density)
    (batch,) = make_loader(store, backend, [-1] * hops, np.arange(num_nodes))
    for centre, (nodes, edges) in enumerate(subgraphs(batch)):
        expected_nodes, expected_edges, _, _ = k_hop_subgraph(centre, hops, edge_index, num_nodes=num_nodes)
        assert nodes[0] == centre
        assert sorted(nodes) == expected_nodes.tolist()
        assert sorted(edges) == sorted(expected_edges.T.tolist())


@given(st.integers(0, 99), st.lists(st.integers(1, 4), min_size=1, max_size=3), st.sampled_from([0.05, 0.6]))
def test_sampled_subgraphs_are_induced_and_bounded(backend, seed, fan_outs, density):
    # In the dense graph every node is a hub beside its small subgraph, so rows are searched.
    store, edge_index = random_store(seed, 70, density)
    (batch,) = make_loader(store, backend, fan_outs, np.arange(0, 70, 5))
    for nodes, edges in subgraphs(batch):
        assert len(set(nodes)) == len(nodes) <= np.cumprod([1, *fan_outs]).sum()
        assert sorted(edges) == sorted(subgraph(nodes, edge_index, num_nodes=70)[0].T.tolist())
        degree = int((edge_index[0] == nodes[0]).sum())
        assert sum(source == nodes[0] for source, _ in edges) >= min(degree, fan_outs[0])


def test_subgraphs_that_outgrow_the_buffers(backend):
    store, edge_index = random_store(0, 900, 0.04)
    (batch,) = make_loader(store, backend, [-1, -1], np.array([5, 2]))
    for nodes, edges in subgraphs(batch):
        expected_nodes, expected_edges, _, _ = k_hop_subgraph(nodes[0], 2, edge_index)
        assert sorted(nodes) == expected_nodes.tolist()
        assert sorted(edges) == sorted(expected_edges.T.tolist())


def test_draws_are_uniform_and_without_replacement(backend):
    star = store_from_pyg(Data(x=torch.ones(7, 1), edge_index=torch.tensor([[0] * 6, [1, 2, 3, 4, 5, 6]])))
    sample = node_sampler(star, SamplerConfig(num_neighbors=[3], backend=backend))
    draws = (sample(np.array([0]), step_keys(0, step).neighbors)[1][1:] for step in range(3000))
    counts = Counter(tuple(sorted(draw.tolist())) for draw in draws)
    assert set(counts) == set(combinations(range(1, 7), 3))
    assert chisquare(list(counts.values())).pvalue > 1e-3


def test_threads_change_no_batch(backend, dense_store, monkeypatch):
    loader, runs = make_loader(dense_store, backend, [2, 2], np.arange(20), num_batches=7), []
    for threads in (0, 3):
        monkeypatch.setattr(loader_module, "sampling_threads", lambda _, threads=threads: threads)
        runs.append([list(subgraphs(batch)) for batch in loader])
    assert isinstance(loader, NeighborLoader)
    assert len(runs[0]) == len(loader) == 7
    assert runs[0] == runs[1]
    assert runs[0][0] != runs[0][1]


def test_training_resumes_exactly(backend, dense_store, tmp_path):
    def weights(steps, folder):
        sampler = {"backend": backend, "num_neighbors": [2, 2]}
        config = load_config(sampler=sampler, pretrain={"steps": steps, "batch_size": 16})
        return train(dense_store, config, folder).encoder.state_dict()

    weights(3, tmp_path)
    torch.testing.assert_close(weights(6, tmp_path), weights(6, None), rtol=0, atol=0)


def test_a_set_yields_whole_graphs(backend, set_store):
    (batch,) = make_loader(set_store, backend, [1], np.array([9, 0, 4]))
    for graph, (nodes, edges) in zip([9, 0, 4], subgraphs(batch), strict=True):
        start, stop = set_store.graph_ptr[graph : graph + 2]
        assert nodes == list(range(start, stop))
        assert len(edges) == set_store.indptr[stop] - set_store.indptr[start]


@pytest.mark.parametrize(("name", "module"), [("pyg-lib", "pyg_lib"), ("torch-sparse", "torch_sparse")])
def test_an_extension_that_does_not_load_says_how_to_install_it(name, module, tmp_path, monkeypatch):
    (tmp_path / f"{module}.py").write_text("raise OSError('undefined symbol')")
    monkeypatch.syspath_prepend(tmp_path)
    for loaded in [
        key for key in sys.modules if key.startswith((module, f"pgcl_dist.sampling.backends.{module}"))
    ]:
        monkeypatch.delitem(sys.modules, loaded)
    with pytest.raises(PGCLError, match=f"undefined symbol.*conda-forge.*pip install {name}"):
        load_backend(name)
