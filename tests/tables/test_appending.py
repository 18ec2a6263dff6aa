import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
import torch
from torch_geometric.data import Data

from pgcl_dist import generate_graph, import_tables
from pgcl_dist.errors import PGCLError
from pgcl_dist.graph.from_pyg import store_from_pyg
from pgcl_dist.graph.ids import InstanceIds
from pgcl_dist.graph.labels import load_labels
from tests.graphs import community_graph

EDGES = "source,target\nann,bob\nbob,=cy\n"
NODES = "id,name,age,team,label\nann,Ann,30,red,b\nbob,Bob,41,red,c\n=cy,Cy,25,blue,\n"
NEW_EDGES = "source,target\ndi,ann\ndi,al\nann,'=cy\nbob,ann\nal,al\n"
NEW_NODES = "id,name,age,team,label\ndi,Di,33,green,a\nal,Al,,red,c\n"


def joined(old, new):
    return old + new.partition("\n")[2]


def files_of(store):
    return {path.relative_to(store.path): path.read_bytes() for path in store.path.rglob("*.*")}


def ids_of(store):
    return InstanceIds(store).take().to_pylist()


def test_it_gives_what_a_full_import_gives_and_leaves_the_old_store(imported):
    old = imported(EDGES, NODES, categories="team").store
    before = files_of(old)
    grown = imported(NEW_EDGES, NEW_NODES, append=old)
    full = imported(joined(EDGES, NEW_EDGES), joined(NODES, NEW_NODES), like=old).store
    assert grown.store.fingerprint == full.fingerprint and files_of(old) == before
    assert InstanceIds(grown.store).details() == InstanceIds(full).details()
    assert InstanceIds(full).detail_names == ["name"]
    for name in ("labels.npy", "labels.json", "preparation/preparation.json"):
        assert (grown.store.path / name).read_bytes() == (full.path / name).read_bytes()
    counts = {name: count for name, count in grown.report.counts.items() if count}
    ones = ("self_loops", "repeated_edges", "missing_values", "unseen_categories")
    assert counts == {"edge_rows": 5, **dict.fromkeys(ones, 1)}


def test_either_table_may_be_left_out(imported):
    old = imported(EDGES, NODES, categories="team").store
    for no_edges in (None, "source,target\n"):
        grown = imported(no_edges, "id,age,team\ndi,33,red\n", append=old).store
        assert (grown.num_nodes, grown.num_edges) == (4, 2)
    assert InstanceIds(grown).details()["name"].to_pylist() == ["Ann", "Bob", "Cy", None]
    assert load_labels(grown).y.tolist() == [0, 1, -1, -1]
    grown = imported("ann =cy\n", append=old.path).store
    assert (grown.num_nodes, grown.num_edges) == (3, 3)


def test_edges_bring_their_nodes_where_there_are_no_features(imported):
    old = imported(EDGES).store
    grown, full = (
        imported(NEW_EDGES, append=old).store,
        imported(joined(EDGES, NEW_EDGES.replace("'", ""))).store,
    )
    assert ids_of(grown) == [*ids_of(old), "al", "di"]
    np.testing.assert_allclose(grown.x[InstanceIds(grown).find(ids_of(full))], full.x, atol=1e-6)


def test_a_map_of_feature_ids_need_not_list_every_new_node(imported):
    old = imported(EDGES, features={"ann": ["x"], "bob": ["y"]}).store
    grown = imported(NEW_EDGES, features={"di": ["y"], "e": ["x", "z"]}, append=old).store
    assert ids_of(grown)[3:] == ["e", "al", "di"] and grown.x[3:].tolist() == [[1, 0], [0, 0], [0, 1]]
    assert imported(NEW_EDGES, append=old).store.x[3:].tolist() == [[0, 0], [0, 0]]
    with pytest.raises(PGCLError, match="'ann' exists already"):
        imported(NEW_EDGES, features={"ann": ["y"]}, append=old)


def test_a_store_that_was_not_imported_takes_its_numbers_as_they_are(imported, tmp_path, sparse_store):
    old, x = generate_graph(tmp_path / "old", 20, 40, num_features=2, num_classes=12), [[1, 200.5], [3, 4]]
    grown = imported([(20, 3), (21, 20)], features=np.array(x), append=old).store
    assert grown.x[20:].tolist() == x and not InstanceIds(grown).is_given
    assert grown.num_edges == old.num_edges + 2
    assert load_labels(grown).class_names == load_labels(old).class_names
    nodes = pd.DataFrame(x, columns=["u", "v"]).assign(id=["p", "q"], label=["11", None])
    named = imported([("p", "21")], nodes, append=grown).store
    assert named.x[22:].tolist() == x and ids_of(named)[20:] == ["20", "21", "p", "q"]
    assert load_labels(named).y.tolist() == [*load_labels(old).y, -1, -1, 11, -1]
    with pytest.raises(PGCLError, match=r"has 2 features, and .* has 1 column beside"):
        imported(None, nodes.drop(columns="v"), append=old)
    rows = sparse_store.x[:2]
    for given in (rows, rows.toarray()):
        assert (
            sp.csr_array(imported(None, features=given, append=sparse_store).store.x[120:]) != rows
        ).nnz == 0


@pytest.mark.parametrize(
    "edges",
    [
        torch.tensor([[119, 119], [1, 2]]),
        np.array([[119, 1], [119, 2]]),
        np.array([[119, 119, 1], [1, 2, 119]]),
    ],
)
def test_edges_may_come_as_pyg_holds_them(imported, dense_store, edges):
    grown = imported(edges, append=dense_store).store
    assert grown.indices[grown.indptr[119] :].tolist() == [1, 2]


@pytest.mark.parametrize(
    ("edges", "nodes", "options", "message"),
    [
        (None, NEW_NODES + "bob,B,1,red,a\n", {}, r"nodes.csv, row 4: the id 'bob' exists already"),
        (NEW_EDGES + "di,ghost\n", NEW_NODES, {}, r"edges.csv, row 7: the id 'ghost' is unknown"),
        (NEW_EDGES, None, {}, r"row 2: the id 'di' is unknown"),
        (None, "id,age\ndi,3\n", {}, "no column 'team'"),
        (None, None, {}, "Give the edge table"),
        (None, NEW_NODES, {"text": "name"}, "--text cannot be given"),
        (None, NEW_NODES, {"like": "other"}, "leave out --like"),
        (None, NEW_NODES, {"graph_column": "name"}, "is a single graph"),
        (None, NEW_NODES, {"append": "nowhere"}, "no store at nowhere"),
    ],
)
def test_mistakes_are_named(imported, edges, nodes, options, message):
    old = imported(EDGES, NODES, categories="team").store
    with pytest.raises(PGCLError, match=message):
        imported(edges, nodes, **{"append": old} | options)
    assert list(old.path.parent.iterdir()) == [old.path]


def test_neither_the_store_itself_nor_a_set_is_changed(imported, set_store):
    old = imported(EDGES).store
    for out in (old.path, old.path / "inside"):
        with pytest.raises(PGCLError, match="--append never changes"):
            import_tables([("ann", "di")], append=old, out=out, overwrite=True)
    with pytest.raises(PGCLError, match="is a set of graphs"):
        imported(NEW_EDGES, append=set_store)


def test_a_store_with_codes_by_row_takes_no_ids_that_would_change_them(imported):
    store = store_from_pyg(Data(edge_index=community_graph().edge_index, num_nodes=120), "bare")
    with pytest.raises(PGCLError, match="continue from 120"):
        imported("source,target\n0,ann\n", append=store)
    assert imported("source,target\n0,120\n", append=store).store.num_nodes == 121
