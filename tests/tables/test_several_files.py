import json

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp

from pgcl_dist import PGCLError
from pgcl_dist.graph.ids import InstanceIds
from pgcl_dist.graph.labels import load_labels
from pgcl_dist.tables.id_tables import read_ids, read_pairs

EDGES = "source,target\na,b\nb,c\nc,d\nd,e\n"
NODES = "id,size,city,label\na,1.5,X,p\nb,2,Y,q\nc,4,X,\nd,8,Y,p\ne,3,X,q\n"


def content(result):
    store = result.store
    return store.fingerprint, InstanceIds(store).take().to_pylist(), load_labels(store).y.tolist()


@pytest.mark.parametrize("nodes", [None, NODES])
def test_edge_tables_are_all_read_each_in_its_own_layout(imported, file, nodes):
    parts = [
        str(file("source,target\na,b\n", "1.csv")),
        file("My export\n\nweight;to;from\n1;b;c\n", "2.csv"),
        file("c\td\nb\ta\n", "3.tsv"),
        pd.DataFrame({"u": ["d"], "v": ["e"]}),
    ]
    result = imported(parts, nodes)
    assert result.store.fingerprint == imported(EDGES, nodes).store.fingerprint
    assert (result.report.counts["edge_rows"], result.report.counts["repeated_edges"]) == (5, 1)
    assert {"file": str(parts[1]), "column": "from", "role": "source"} in result.report.columns


@pytest.mark.parametrize(
    ("second", "message"),
    [
        ("from;to\na;c\n\na;z\n", r"2\.csv, row 4: the id 'z' is unknown"),
        ("from,to\n" + "a,c\n" * 300 + "a,b,c\n", r"2\.csv, row 302: 'a,b,c' has 3 cells"),
        ("from,to\n", r"2\.csv is empty"),
        ("graph,from,to\ng,a,b\n", r"Only one of .*1\.csv and .*2\.csv has a graph column"),
    ],
)
def test_a_mistake_in_a_later_edge_table_names_it(imported, file, second, message):
    with pytest.raises(PGCLError, match=message):
        imported([file(EDGES, "1.csv"), file(second, "2.csv")], NODES)


def test_node_tables_are_read_one_below_the_other(imported, file):
    first = file("id,size,city,label\na,1.5,X,p\nb,2,Y,q\n", "1.csv")
    frame = pd.DataFrame({"Label": [None, "p"], "city": ["X", "Y"], "id": ["c", "d"], "size": [4.0, 8.0]})
    assert content(imported(EDGES, [first, frame, file("e;3;X;q\n", "3.csv")])) == content(
        imported(EDGES, NODES)
    )
    for second, message in [
        ("id,size,city,label\nc,1,X,p\na,1,X,p\n", r"2\.csv, row 3: .*'a'.* repeated from .*1\.csv, row 2"),
        ("id,size,city,label\nc,1,X,p\nd,big,X,p\n", r"2\.csv, row 3: 'big' in 'size'"),
        ("id,size,label\nc,1,p\n", r"1\.csv has 'city' and .*2\.csv does not"),
        ("id,size,city,label,age\nc,1,X,p,3\n", r"2\.csv has 'age' and .*1\.csv does not"),
    ]:
        with pytest.raises(PGCLError, match=message):
            imported("a,b\n", [first, file(second, "2.csv")])


def test_long_node_tables_keep_their_order(imported, tmp_path):
    nodes = pd.DataFrame({"id": np.arange(270_000)[::-1], "size": np.arange(270_000)})
    nodes[:260_000].to_parquet(tmp_path / "1.parquet", row_group_size=50_000)
    nodes[260_000:].to_csv(tmp_path / "2.csv", index=False)
    store = imported("0,269999\n", [tmp_path / "1.parquet", tmp_path / "2.csv"]).store
    assert InstanceIds(store).take().to_pylist() == nodes["id"].astype(str).tolist()
    assert (np.diff(store.x[:, 0]) > 0).all() and store.edges().T.tolist() == [[0, 269_999]]


def test_matrices_are_read_one_below_the_other(imported, tmp_path):
    x, paths = np.arange(10.0).reshape(5, 2), [tmp_path / "1.npy", tmp_path / "2.npz"]
    np.save(paths[0], x[:2])
    sp.save_npz(paths[1], sp.csr_array(x[2:]))
    mixed = "id,graph\na,g\nb,h\nc,h\nd,g\ne,h\n"
    np.testing.assert_array_equal(imported("a,d\n", mixed, paths).store.x, x[[0, 3, 1, 2, 4]])
    with pytest.raises(PGCLError, match="several matrices need --nodes"):
        imported("0,1\n", None, paths)
    for second, message in [(x[2:, :1], "equally wide"), (x[2:] * [1, np.nan], r"2\.npz, row 2: column 2")]:
        sp.save_npz(paths[1], sp.csr_array(second))
        with pytest.raises(PGCLError, match=message):
            imported("a,d\n", mixed, paths)


def test_feature_maps_are_merged(imported, file):
    maps = [file('{"a": [1]}', "1.json"), file('{"c": [2], "b": [1, 2]}', "2.json")]
    whole = imported(EDGES, NODES, json.dumps({"a": [1], "c": [2], "b": [1, 2]}))
    assert content(imported(EDGES, NODES, maps)) == content(whole)
    with pytest.raises(PGCLError, match=r"3\.json, entry 2: the node id 'a' is repeated"):
        imported(EDGES, NODES, [*maps, file('{"d": [], "a": [3]}', "3.json")])
    with pytest.raises(PGCLError, match="files of one kind"):
        imported(EDGES, NODES, [*maps, file("", "x.npy")])


def test_lists_of_ids_and_of_pairs_are_all_read(imported, file):
    ids = InstanceIds(imported(EDGES, NODES).store)
    assert read_ids([file("c\na\n", "1.csv"), file("note;id\nx;e\ny;a\n", "2.csv")], ids).rows.tolist() == [
        2,
        0,
        4,
    ]
    assert read_ids(["e", "a"], ids).rows.tolist() == [4, 0]
    pairs = [file("a,b\n", "1.csv"), file("to;from\nc;d\nc;z\n", "2.csv")]
    assert read_pairs(pairs, ids, drop_unknown=True).rows.T.tolist() == [[0, 1], [3, 2]]
    with pytest.raises(PGCLError, match=r"2\.csv, row 3: the id 'z'"):
        read_pairs(pairs, ids)
