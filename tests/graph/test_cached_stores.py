import pandas as pd
import pytest

from pgcl_dist import import_tables
from pgcl_dist.graph.edge_split import split_edges
from pgcl_dist.graph.from_pyg import store_from_pyg
from tests.graphs import community_graph
from tests.storage.damage import overwrite_end


def from_pyg():
    return store_from_pyg(community_graph(), "to be damaged")


def from_tables():
    return import_tables(pd.DataFrame(community_graph().edge_index.T.numpy())).store


@pytest.mark.parametrize(
    ("make", "name"),
    [
        (from_pyg, "indices.npy"),
        (from_pyg, "labels.npy"),
        (from_tables, "ids.parquet"),
        (lambda: split_edges(from_pyg(), 0).train, "indices.npy"),
        (lambda: split_edges(from_tables(), 0).train, "../negative.npy"),
    ],
)
def test_a_damaged_entry_is_made_again(make, name):
    path = make().path / name
    sound = path.read_bytes()
    overwrite_end(path, 0x7F)
    assert (make().path / name).read_bytes() == sound
