import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch_geometric.data import Data

from pgcl_dist import PGCLError
from pgcl_dist.graph.edge_split import split_edges
from pgcl_dist.graph.from_pyg import store_from_pyg
from pgcl_dist.storage import arrays
from tests.graphs import community_graph


def pairs(edges):
    return set(map(tuple, edges.T.tolist()))


@settings(max_examples=8)
@given(st.integers(0, 1000))
def test_the_parts_share_no_pair(sparse_store, seed):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(arrays, "CHUNK_VALUES", 100)
        split = split_edges(sparse_store, seed)
    edges, total = pairs(sparse_store.edges()), sparse_store.num_edges
    parts = [pairs(split.train.edges()), pairs(split.val.positive), pairs(split.test.positive)]
    assert set().union(*parts) == edges
    assert [len(part) for part in parts] == [total - total // 20 - total // 10, total // 20, total // 10]
    negatives = pairs(split.val.negative) | pairs(split.test.negative)
    assert len(negatives) == total // 20 + total // 10
    assert all(a < b and (a, b) not in edges for a, b in negatives)


def test_structural_features_know_training_edges_only():
    split = split_edges(store_from_pyg(Data(edge_index=community_graph().edge_index, num_nodes=120)), 0)
    alone = store_from_pyg(Data(edge_index=torch.from_numpy(split.train.edges()), num_nodes=120))
    np.testing.assert_array_equal(split.train.x, alone.x)


@pytest.mark.parametrize(("num_nodes", "message"), [(12, "too dense"), (4, "at least 20")])
def test_graphs_that_cannot_be_split(num_nodes, message):
    complete = store_from_pyg(Data(edge_index=torch.triu_indices(num_nodes, num_nodes)))
    with pytest.raises(PGCLError, match=message):
        split_edges(complete, 0)
