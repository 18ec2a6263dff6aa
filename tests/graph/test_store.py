import pickle
import shutil

import numpy as np
import pytest
import scipy.sparse as sp
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch_geometric.data import Batch, Data, HeteroData
from torch_geometric.nn.conv.gcn_conv import gcn_norm
from torch_geometric.utils import to_dense_adj, to_undirected

from pgcl_dist import PGCLError, generate_graph
from pgcl_dist.graph.from_pyg import store_from_pyg
from pgcl_dist.graph.labels import load_labels
from pgcl_dist.graph.store import GraphStore
from pgcl_dist.graph.writer import write_store
from pgcl_dist.ops.propagation import Adjacency
from pgcl_dist.ops.scaling import FeatureScaler
from pgcl_dist.storage import arrays
from tests.graphs import community_graph, graph_set


@given(st.lists(st.tuples(st.integers(0, 11), st.integers(0, 11)), max_size=80), st.integers(1, 5))
def test_any_edge_list_becomes_sorted_symmetric_rows(tmp_path_factory, pairs, num_chunks):
    path, edges = tmp_path_factory.mktemp("csr") / "store", np.array(pairs, np.int64).reshape(-1, 2).T
    with write_store(path, "any", 13) as writer:
        writer.write_edges(np.array_split(edges, num_chunks, axis=1))
    store = GraphStore(path)
    for node in range(13):
        neighbors = {b for pair in pairs for a, b in (pair, pair[::-1]) if a == node != b}
        assert store.indices[store.indptr[node] : store.indptr[node + 1]].tolist() == sorted(neighbors)
    assert store.has_structural_features
    assert np.isfinite(store.x).all()


@pytest.mark.parametrize("sparse", [False, True])
def test_features_come_back_whatever_the_chunks_and_layout(sparse, monkeypatch):
    graph = community_graph(sparse=sparse)
    whole = store_from_pyg(graph, "whole")
    monkeypatch.setattr(arrays, "CHUNK_VALUES", 500)
    store = store_from_pyg(Data(x=graph.x.to_sparse(), edge_index=graph.edge_index.flip(0)), "chunked")
    assert (store.is_sparse, store.fingerprint) == (sparse, whole.fingerprint)
    rows = np.array([119, 3, 3, 50])
    np.testing.assert_array_equal(sp.csr_array(store.x[rows]).toarray(), graph.x[rows])


def test_an_isolated_last_node_is_kept():
    store = store_from_pyg(Data(edge_index=torch.tensor([[0], [1]]), y=torch.tensor([4, -1, 9])))
    labels = load_labels(store)
    assert (store.num_nodes, labels.y.tolist(), labels.class_names) == (3, [0, -1, 1], ["4", "9"])


def test_a_batch_is_a_set_of_graphs(set_store):
    assert store_from_pyg(Batch.from_data_list(graph_set()), "set").path == set_store.path
    assert np.diff(set_store.graph_ptr).tolist() == [graph.num_nodes for graph in graph_set()]


def with_nan(width):
    x = torch.zeros(4, width)
    x[2, 1] = torch.nan
    return Data(x=x)


@pytest.mark.parametrize(
    ("source", "message"),
    [
        (with_nan(3), "Feature 1 of node 2 in graph is nan"),
        (with_nan(300), "Feature 1 of node 2 in graph is nan"),
        (Data(x=torch.ones(3, 2), edge_index=torch.tensor([[0], [3]])), "Node id 3 .* out of range"),
        (Data(x=torch.ones(3, 2), edge_index=torch.tensor([[-1], [0]])), "Node id -1 .* out of range"),
        (Data(x=torch.ones(3, 2), edge_index=torch.ones(3, 2).long()), r"must be \[2, E\]"),
        ([Data(x=torch.ones(2, 1), edge_index=torch.tensor([[0], [2]]))] * 2, "of graph 0 is out of range"),
        ([Data(x=torch.ones(2, 1)), Data(x=torch.ones(2, 2))], "equally wide"),
        ([Data(x=torch.ones(2, 1)), Data(x=torch.ones(0, 1))], "Graph 1 of graph has no nodes"),
        ([], "no graph"),
        (Data(), "0 nodes"),
        (HeteroData(), "not HeteroData"),
    ],
)
def test_bad_graphs_are_named(source, message):
    with pytest.raises(PGCLError, match=message):
        store_from_pyg(source)


def test_a_failed_write_leaves_the_old_store(dense_store, tmp_path):
    path = shutil.copytree(dense_store.path, tmp_path / "store")
    with pytest.raises(PGCLError, match="out of range"), write_store(path, "new", 2, replace=True) as writer:
        writer.write_edges([np.array([[0], [2]])])
    assert GraphStore(path).fingerprint == dense_store.fingerprint
    assert list(tmp_path.iterdir()) == [path]


@pytest.mark.parametrize("name", ["store.json", "indptr.npy", "indices.npy", "x_values.npy"])
def test_a_truncated_store_is_named(sparse_store, tmp_path, name):
    path = shutil.copytree(sparse_store.path, tmp_path / "store")
    (path / name).write_bytes((path / name).read_bytes()[:-8])
    with pytest.raises(PGCLError, match=f"{name} is .*truncated"):
        GraphStore(path)


def test_a_store_travels_as_its_path(dense_store):
    assert len(pickle.dumps(dense_store)) < 500
    assert pickle.loads(pickle.dumps(dense_store)).fingerprint == dense_store.fingerprint


def test_propagation_equals_pyg(dense_store):
    edge_index, weight = gcn_norm(to_undirected(torch.from_numpy(dense_store.edges())), num_nodes=120)
    x = np.array(dense_store.x)
    expected = 0.9 * to_dense_adj(edge_index, edge_attr=weight)[0].numpy() @ x + 0.1 * x
    actual = Adjacency(dense_store.indptr, dense_store.indices).diffuse(x, rounds=1, restart=0.1)[:]
    np.testing.assert_allclose(actual, expected, atol=1e-5)


def test_scalings(sparse_store):
    x = torch.randn(50, 3, generator=torch.Generator().manual_seed(0)) * torch.tensor([1e3, 0, 1e-3])
    store = store_from_pyg(Data(x=x + torch.tensor([1.7e9, 5, 0])))
    rows = FeatureScaler.fit(store.x, "auto").rows(store.x, np.arange(50))
    np.testing.assert_allclose(rows.std(0), [1, 0, 1], atol=1e-3)
    np.testing.assert_allclose(rows.mean(0), 0, atol=0.1)

    raw = sparse_store.x[:].toarray()
    weighted = raw * (1 - np.log((raw != 0).mean(0) + 1 / 120))
    for scaling, expected in [("auto", raw), ("tfidf", weighted)]:
        rows = FeatureScaler.fit(sparse_store.x, scaling).dense_rows(sparse_store.x, np.arange(120))
        np.testing.assert_allclose(rows, torch.nn.functional.normalize(torch.tensor(expected)), atol=1e-6)


def test_generated_graphs_are_seeded_and_have_hubs_and_communities(tmp_path):
    first, again, other = (generate_graph(tmp_path / str(i), 5000, 30_000, 4, seed=i // 2) for i in range(3))
    assert first.fingerprint == again.fingerprint != other.fingerprint
    degrees, y = np.diff(first.indptr), load_labels(first).y
    assert degrees.max() > 10 * np.median(degrees)
    assert np.equal(*y[first.edges()]).mean() == pytest.approx(0.8, abs=0.05)
    with pytest.raises(PGCLError, match="already exists"):
        generate_graph(first.path, 100, 100)
