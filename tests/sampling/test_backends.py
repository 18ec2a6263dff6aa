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
from torch_geometric.nn import GCNConv, global_mean_pool
from torch_geometric.utils import k_hop_subgraph, subgraph, to_undirected

from pgcl_dist import EgoLoader, PGCLError
from pgcl_dist.config import SamplerConfig, load_config
from pgcl_dist.encoder.training import train
from pgcl_dist.graph.from_pyg import store_from_pyg
from pgcl_dist.ops.randomness import step_keys
from pgcl_dist.ops.scaling import FeatureScaler
from pgcl_dist.sampling import host
from pgcl_dist.sampling.backends import load_backend, node_sampler, usable_backends
from pgcl_dist.sampling.batch import Request
from tests.graphs import community_graph


@pytest.fixture(scope="module", params=["native", "pyg-lib", "torch-sparse"])
def backend(request):
    if not os.environ.get("PGCL_REQUIRE_EXTENSIONS") and not usable_backends()[request.param]:
        pytest.skip(f"{request.param} is not installed")
    return request.param


def make_batches(store, backend, fan_outs, centres, num_batches=1):
    config, scaler = (
        SamplerConfig(num_neighbors=fan_outs, backend=backend),
        FeatureScaler.fit(store.x, "none"),
    )
    requests = (Request(centres, step_keys(0, step)) for step in range(num_batches))
    return host.HostSampler(store, scaler, config).inputs(requests)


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
    (batch,) = make_batches(store, backend, [-1] * hops, np.arange(num_nodes))
    for centre, (nodes, edges) in enumerate(subgraphs(batch)):
        expected_nodes, expected_edges, _, _ = k_hop_subgraph(centre, hops, edge_index, num_nodes=num_nodes)
        assert nodes[0] == centre
        assert sorted(nodes) == expected_nodes.tolist()
        assert sorted(edges) == sorted(expected_edges.T.tolist())


@given(st.integers(0, 99), st.lists(st.integers(1, 4), min_size=1, max_size=3), st.sampled_from([0.05, 0.6]))
def test_sampled_subgraphs_are_induced_and_bounded(backend, seed, fan_outs, density):
    # In the dense graph every node is a hub beside its small subgraph, so rows are searched.
    store, edge_index = random_store(seed, 70, density)
    (batch,) = make_batches(store, backend, fan_outs, np.arange(0, 70, 5))
    for nodes, edges in subgraphs(batch):
        assert len(set(nodes)) == len(nodes) <= np.cumprod([1, *fan_outs]).sum()
        assert sorted(edges) == sorted(subgraph(nodes, edge_index, num_nodes=70)[0].T.tolist())
        degree = int((edge_index[0] == nodes[0]).sum())
        assert sum(source == nodes[0] for source, _ in edges) >= min(degree, fan_outs[0])


def test_subgraphs_that_outgrow_the_buffers(backend):
    store, edge_index = random_store(0, 900, 0.04)
    (batch,) = make_batches(store, backend, [-1, -1], np.array([5, 2]))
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
    runs = []
    for threads in (0, 3):
        monkeypatch.setattr(host, "sampling_threads", lambda _, threads=threads: threads)
        batches = make_batches(dense_store, backend, [2, 2], np.arange(20), num_batches=7)
        runs.append([list(subgraphs(batch)) for batch in batches])
    assert len(runs[0]) == 7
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
    (batch,) = make_batches(set_store, backend, [1], np.array([9, 0, 4]))
    for graph, (nodes, edges) in zip([9, 0, 4], subgraphs(batch), strict=True):
        start, stop = set_store.graph_ptr[graph : graph + 2]
        assert nodes == list(range(start, stop))
        assert len(edges) == set_store.indptr[stop] - set_store.indptr[start]


@pytest.mark.parametrize("seeds_first", [True, False])
@pytest.mark.parametrize("source", ["data", "dense_store", "sparse_store"])
def test_the_loader_yields_pyg_batches_of_ego_subgraphs(request, backend, source, seeds_first):
    data = community_graph(sparse=source == "sparse_store")  # directed, with loops and repeated edges
    edge_index = to_undirected(data.edge_index[:, data.edge_index[0] != data.edge_index[1]])
    graph, seeds = (
        data if source == "data" else request.getfixturevalue(source),
        torch.tensor([7, 119, 7, 3, 7]),
    )
    loader = EgoLoader(graph, [-1, -1], 3, seeds, shuffle=True, backend=backend, seeds_first=seeds_first)
    batches, conv = list(loader), GCNConv(data.num_features, 4)
    assert isinstance(loader, NeighborLoader)
    assert len(loader) == 2
    assert sorted(torch.cat([batch.input_id for batch in batches]).tolist()) == [0, 1, 2, 3, 4]
    for batch in batches:
        assert batch.validate()
        assert torch.equal(batch.x, data.x[batch.n_id])
        assert torch.equal(batch.y, data.y[batch.n_id])
        roots = batch.root_n_id
        assert torch.equal(roots, torch.arange(batch.batch_size) if seeds_first else batch.ptr[:-1])
        assert torch.equal(batch.n_id[roots], seeds[batch.input_id])
        assert batch.batch[roots].tolist() == list(range(batch.batch_size))
        assert global_mean_pool(conv(batch.x, batch.edge_index), batch.batch).shape == (batch.batch_size, 4)
        for index, seed in enumerate(batch.n_id[roots].tolist()):
            nodes, edges, _, _ = k_hop_subgraph(seed, 2, edge_index, num_nodes=120)
            own_edges = batch.edge_index[:, batch.batch[batch.edge_index[0]] == index]
            assert sorted(batch.n_id[batch.batch == index].tolist()) == nodes.tolist()
            assert sorted(batch.n_id[own_edges].T.tolist()) == sorted(edges.T.tolist())


@pytest.mark.parametrize("num_workers", [0, 1])
def test_the_loader_draws_anew_each_epoch_and_follows_torchs_seed(backend, num_workers):
    data = community_graph()
    loader = EgoLoader(data, [2, 2], batch_size=60, backend=backend, num_workers=num_workers)

    def epoch():
        return [batch.n_id.tolist() for batch in loader]

    torch.manual_seed(0)
    first, second = epoch(), epoch()
    torch.manual_seed(0)
    assert epoch() == first != second


@pytest.mark.parametrize("kind", [torch.tensor, np.array, list])
def test_the_loader_takes_a_mask(backend, kind):
    mask = kind([node in (4, 9) for node in range(120)])
    (batch,) = EgoLoader(community_graph(), [2], batch_size=8, input_nodes=mask, backend=backend)
    assert batch.n_id[: batch.batch_size].tolist() == batch.input_id.tolist() == [4, 9]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"input_nodes": [0, 120]}, "Node 120 in input_nodes"),
        ({"input_nodes": [-1]}, "Node -1 in input_nodes"),
        ({"input_nodes": [0.5]}, "integers"),
        ({"input_nodes": "paper"}, "indices or a mask"),
        ({"input_nodes": [True, False]}, "mask of 120"),
        ({"num_neighbors": [0]}, "fan-out"),
        ({"backend": "dgl"}, "native"),
        ({"data": Data(edge_index=torch.tensor([[0], [2]]), num_nodes=2)}, "Node 2 in edge_index"),
        ({"data": [community_graph()]}, "one graph"),
    ],
)
def test_the_loader_refuses_bad_input(change, message):
    with pytest.raises(PGCLError, match=message):
        EgoLoader(**{"data": community_graph(), "num_neighbors": [2], **change})


@pytest.mark.parametrize(("name", "module"), [("pyg-lib", "pyg_lib"), ("torch-sparse", "torch_sparse")])
def test_an_extension_that_does_not_load_says_how_to_install_it(name, module, tmp_path, monkeypatch):
    (tmp_path / f"{module}.py").write_text("raise OSError('undefined symbol')")
    monkeypatch.syspath_prepend(tmp_path)
    for loaded in [
        key for key in sys.modules if key.startswith((module, f"pgcl_dist.sampling.backends.{module}"))
    ]:
        monkeypatch.delitem(sys.modules, loaded)
    with pytest.raises(PGCLError, match=r"undefined symbol.*conda-forge.*pytorch=2\.7\.1"):
        load_backend(name)
