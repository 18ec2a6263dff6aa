import gzip
import io
import json
import subprocess
import sys
from decimal import Decimal

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import pgcl_dist
from pgcl_dist import PGCLError, import_tables
from pgcl_dist.cli import main
from pgcl_dist.graph.ids import InstanceIds
from pgcl_dist.graph.labels import has_labels, load_labels

IDS = ["007", "7", "NA", "9007199254740993", "Zoë 北京"]
NODES = """id,size,score,city,label
007,31,1234.5,Paris,a
7,45,0.25,Köln,b
NA,,-3.75,Paris,
9007199254740993,22,10.125,,a
Zoë 北京,50,2,Köln,b
"""
EDGES = "source,target\n007,7\nNA,7\n9007199254740993,007\n"


def content(result):
    store = result.store
    labels = load_labels(store)
    return store.fingerprint, InstanceIds(store).take().to_pylist(), labels.y.tolist(), labels.class_names


def edge_set(store):
    ids = InstanceIds(store).take().to_pylist()
    return {frozenset((ids[u], ids[v])) for u, v in store.edges().T}


def roles(result):
    return {row["column"]: row["role"] for row in result.report.columns}


def frame(text):
    return pd.read_csv(io.StringIO(text), dtype={"id": str}, keep_default_na=False, na_values=[""])


@pytest.fixture(scope="module")
def clean(tmp_path_factory):
    folder = tmp_path_factory.mktemp("clean")
    (folder / "e.csv").write_text(EDGES, encoding="utf-8")
    (folder / "n.csv").write_text(NODES, encoding="utf-8")
    return import_tables(folder / "e.csv", folder / "n.csv", out=folder / "store")


def test_the_store_holds_the_tables(clean):
    assert content(clean)[1:] == (IDS, [0, 1, -1, 0, 1], ["a", "b"])
    assert clean.store.edges().T.tolist() == [[0, 1], [0, 3], [1, 2]]
    size, _, koeln, paris = clean.store.x.T
    assert np.corrcoef(size, [31, 45, 37, 22, 50])[0, 1] == pytest.approx(1)
    assert [(koeln > 0).tolist(), (paris > 0).tolist()] == [[0, 1, 0, 0, 1], [1, 0, 1, 0, 0]]
    assert roles(clean)["city"] == "category, 2 values"
    assert +clean.report.counts == {"edge_rows": 3, "isolated_nodes": 1, "missing_values": 2}


UNTIDY = {
    "semicolons and decimal commas": lambda text: text.replace(",", ";").replace(".", ","),
    "tabs and a byte-order mark": lambda text: "\ufeff" + text.replace(",", "\t"),
    "mixed line ends, blank rows": lambda text: text.replace("\n", "\r\n\r\n", 2) + "  \n,\n",
    "a title": lambda text: "Export of 3 May, all rows\n\n" + text,
    "a padded title, trailing separators": lambda text: "Export,,\n" + text.replace("\n", ",\n"),
    "spaces": lambda text: text.replace(",", " ,\u00a0").replace("\n", " \n"),
    "quotes": lambda text: '"' + text.replace(",", '", "').replace("\n", '"\n"')[:-1],
    "capitals": lambda text: text.split("\n")[0].upper() + "\n" + text.split("\n", 1)[1],
    "null signs": lambda text: text.replace(",,", ",\\N,"),
    "other spellings": lambda text: text.replace("Köln", "KO\u0308LN", 1).replace("1234.5", '"1,234.5"'),
}


@pytest.mark.parametrize("change", UNTIDY.values(), ids=UNTIDY)
def test_untidy_files_give_the_clean_result(imported, clean, change):
    assert content(imported(change(EDGES), change(NODES))) == content(clean)


def test_no_header_gzip_parquet_and_frames_give_the_same(imported, clean, file, tmp_path):
    edges, nodes = (text.split("\n", 1)[1] for text in (EDGES, NODES))
    packed = file(gzip.compress(edges.replace(",", " ").encode()), "edges.txt.gz")
    assert content(imported(packed, nodes, label_column="-1")) == content(clean)
    frame(NODES).to_parquet(tmp_path / "no[d]e's.parquet")
    assert content(imported(EDGES, tmp_path / "no[d]e's.parquet")) == content(clean)
    pairs = pd.DataFrame([line.split(",") for line in edges.split()])
    assert content(imported(pairs, frame(NODES))) == content(clean)
    assert content(imported(pairs, frame(NODES).set_index("id").rename_axis(None))) == content(clean)
    encoded = (text.encode("utf-16") for text in (EDGES, NODES))
    assert content(imported(*encoded, encoding="utf-16")) == content(clean)


def test_parquet_columns_of_any_type(imported, tmp_path):
    days = pd.to_datetime(["2024-01-01", "2024-01-03", None, "2024-01-02"])
    nodes = pd.DataFrame({"id": [1, 2, 3, 2**53 + 1], "seen": days, "price": [Decimal("1.50")] * 3 + [None]})
    nodes = nodes.assign(paid=[True, False] * 2, tier=pd.Categorical(list("abab")), nothing=None)
    nodes.assign(vector=[[0.5, float(i)] for i in range(4)]).to_parquet(tmp_path / "n.parquet")
    result = imported(f"1,{2**53 + 1}\n", tmp_path / "n.parquet", out=tmp_path / "stores")
    assert edge_set(result.store) == {frozenset(["1", "9007199254740993"])}
    kinds = [roles(result)[name].split(",")[0] for name in ("seen", "price", "paid", "tier", "vector[2]")]
    assert kinds == ["number", "number", "category", "category", "number"]
    assert result.store.num_features == 8


def test_what_is_merged_or_dropped_is_counted(imported, clean):
    result = imported(EDGES + "7,007\n007,7\nNA,NA\n8,7\n7,\n", NODES, drop_unknown=True)
    assert content(result) == content(clean)
    counts = result.to_dict()["counts"]
    assert [counts[name] for name in ("repeated_edges", "self_loops", "unknown_edges")] == [2, 1, 2]


@pytest.mark.parametrize(
    ("edges", "expected"),
    [
        ("follower,followee\nann,bob\nbob,cy\n", "ann-bob bob-cy"),
        ("ann,bob\nbob,cy\n", "ann-bob bob-cy"),
        ("n1,n2\nn3,n4\n", "n1-n2 n3-n4"),
        ("id,label\n1,2\n", "1-2"),
        ("0,1\nann,bob\n", "ann-bob"),
        ("0,1\n1,2\n", "0-1 1-2"),
        ("a1b2c3d4,ffe0aab1\n9cc0d1ef,00ab12cd\n", "a1b2c3d4-ffe0aab1 9cc0d1ef-00ab12cd"),
        pytest.param("ann,bob\n" + "cy,di\n" * 300 + "di,ann\n", "ann-bob cy-di di-ann", id="recurs late"),
        ("# Nodes: 3\n# FromNodeId\tToNodeId\n1\t2\n2\t3\n", "1-2 2-3"),
        ("1 2 0.5\n2 3 0.1\n", "1-2 2-3"),
        (",a,b\n0,5,6\n1,6,7\n", "5-6 6-7"),
        ("Weight,DST,Src\n9,1,2\n", "1-2"),
    ],
)
def test_edges_alone_make_a_graph(imported, edges, expected):
    store = imported(edges).store
    assert edge_set(store) == {frozenset(pair.split("-")) for pair in expected.split()}
    assert store.has_structural_features


@settings(max_examples=8, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(data=st.data())
def test_any_ids_come_back_with_their_edges(imported, data):
    text = st.text("07aé北,;\"'=-\\N \n", min_size=1, max_size=4).map(str.strip).filter(bool)
    ids = data.draw(st.lists(text, min_size=2, max_size=8, unique=True))
    pairs = data.draw(st.lists(st.tuples(st.sampled_from(ids), st.sampled_from(ids)), min_size=1))
    edges = pd.DataFrame(pairs, columns=["source", "target"]).to_csv(index=False)
    store = imported(edges, pd.DataFrame({"id": ids, "a": range(len(ids))}).to_csv(index=False)).store
    assert InstanceIds(store).take().to_pylist() == ids
    assert edge_set(store) == {frozenset(pair) for pair in pairs if pair[0] != pair[1]}


MISTAKES = [
    (EDGES + "\n7,8\n", NODES, r"edges.csv, row 6: the id '8' is unknown.*--drop-unknown"),
    ("a,b\n0,1\n", "id,n\nx,0\ny,1\n", r"row 2: the id '0'.*refer to 'n': name it with --id-column"),
    (EDGES, NODES + "7,1,1,Paris,a\n", r"nodes.csv, row 7: the node id '7' in 'id' is repeated from row 3"),
    (EDGES, NODES + ",1,1,Paris,a\n", r"nodes.csv, row 7: the id in 'id' is empty"),
    (EDGES, NODES + "8,1,1\n", r"nodes.csv, row 7: '8,1,1' has 3 cells, not 5"),
    (EDGES, NODES.replace(",b", ",a"), r"nodes.csv, row 2: every label is 'a', a single class"),
    (
        EDGES,
        NODES.replace("45", "about 45"),
        r"nodes.csv, row 3: 'about 45' in 'size' is not a finite number",
    ),
    ("1,2\n", 'id,a\n1,"1,234"\n2,5\n', r"nodes.csv, row 2: '1,234' in 'a' is ambiguous.*--decimal"),
    (EDGES, NODES.replace("size", "Class"), r"row 1: the columns are ambiguous; any of 'Class', 'label'"),
    ("a,b,c\n1,2,3\n", None, r"edges.csv, row 1: the columns are ambiguous.*--source-column"),
    ("", NODES, r"edges.csv is empty"),
    ("source,target\n", NODES, r"edges.csv is empty"),
    (EDGES, "id,size\n", r"nodes.csv is empty"),
    (EDGES, "id,city\n7,Köln\n".encode("cp1252"), r"nodes.csv, row 2: '7,K.ln' is not UTF-8.*--encoding"),
    (EDGES, ",".join(f"a{i}" for i in range(10_001)), r"nodes.csv has 10,001 columns; the limit is 10,000"),
    ("1,2\n", "id,graph\n1,g\n2,h\n", r"edges.csv, row 1: '1' and '2' are in different graphs"),
    ("1,2\n", "id,graph,label\n1,g,a\n2,g,b\n", r"row 3: 'g' has two labels, 'b' here and 'a' in row 2"),
]


@pytest.mark.parametrize(("edges", "nodes", "message"), MISTAKES, ids=range(len(MISTAKES)))
def test_a_mistake_is_named_and_nothing_is_written(imported, tmp_path, edges, nodes, message):
    with pytest.raises(PGCLError, match=message):
        imported(edges, nodes)
    assert {path.name for path in tmp_path.iterdir()} <= {"edges.csv", "nodes.csv"}


def test_nothing_is_overwritten_unasked(imported, tmp_path):
    (tmp_path / "[a]'s").mkdir()
    out = tmp_path / "[a]'s" / "out"
    imported(EDGES, NODES, out=out)
    with pytest.raises(PGCLError, match="already a store"):
        imported("1,2\n", out=out)
    assert not has_labels(imported("1,2\n", out=out, overwrite=True).store)
    (out / "notes.txt").touch()
    with pytest.raises(PGCLError, match=r"holds notes\.txt"):
        imported("1,2\n", out=out, overwrite=True)


def test_a_graph_column_makes_a_set_even_from_mixed_rows(imported):
    nodes = "graph_id,node,a,label\nm2,0,1,no\nm1,0,2,yes\nm2,1,3,\nm1,1,4,yes\nm1,2,5,yes\n"
    store = imported("graph_id,src,dst\nm1,0,2\nm2,1,0\n", nodes, np.arange(5.0)).store
    assert InstanceIds(store).take().to_pylist() == ["m2", "m1"]
    assert (store.graph_ptr.tolist(), store.edges().T.tolist()) == ([0, 2, 5], [[0, 1], [2, 4]])
    assert store.x.argsort(axis=0).T.tolist() == [[0, 2, 1, 3, 4]] * 2
    assert load_labels(store).y.tolist() == [0, 1]
    assert imported("graph,u,v\ng,0,1\nh,0,1\ng,1,2\n").store.graph_ptr.tolist() == [0, 3, 5]


def test_options_name_or_ignore_the_graph_column_of_the_edges(imported):
    assert imported("g,0,1\nh,0,1\n", graph_column=1).store.num_graphs == 2
    assert not imported("graph,u,v\ng,0,1\n", "id,a\n0,1\n1,2\n", ignore="graph,a").store.is_graph_set


def test_networkx_graphs_bring_their_attributes(imported):
    graph = nx.karate_club_graph()
    graph.add_node(("lone", 1))
    for node, degree in graph.degree:
        graph.nodes[node]["vector"] = np.array([degree, 1.0 - degree])
    store = imported(graph, label_column="club", out=None).store
    assert (store.num_nodes, store.num_edges, store.num_features) == (35, 78, 2)
    assert np.bincount(load_labels(store).y + 1).tolist() == [1, 17, 17]
    assert imported(graph, label_column="club", out=None).store.path == store.path
    graphs = [nx.Graph(nx.path_graph(size), label=size % 2) for size in (2, 3, 4)]
    store = imported(graphs).store
    assert (store.graph_ptr.tolist(), load_labels(store).y.tolist()) == ([0, 2, 5, 9], [0, 1, 0])


def test_users_text_stays_text(imported):
    name = "x\"'); DROP TABLE nodes; -- [bold]"
    nodes = pd.DataFrame({"id": ["=1+1", name], name: [1, 2]}).to_csv(index=False)
    edges = pd.DataFrame({"source": ["'=1+1"], "target": [name]}).to_csv(index=False)
    result = imported(edges, nodes, numbers=name)
    assert edge_set(result.store) == {frozenset(["=1+1", name])}
    assert roles(result)[name] == "number"


def test_an_encoder_carries_the_preparation(imported, clean, tmp_path):
    settings = {"pretrain.steps": 0, "tracking.enabled": False, "out": tmp_path / "run"}
    encoder = pgcl_dist.pretrain(clean.store, **settings).encoder
    for like in (encoder, tmp_path / "run"):
        later = imported("007,7\n", "\n".join(NODES.splitlines()[:3]), like=like)
        np.testing.assert_array_equal(later.store.x, clean.store.x[:2])


def test_the_command_prints_the_columns_or_json(file, tmp_path, capsys):
    arguments = ["import", "--edges", file(EDGES, "e.csv"), "--nodes", file(NODES, "n.csv")]
    arguments = [*map(str, arguments), "--out", str(tmp_path / "store"), "--ignore", "size,score"]
    for extra, code in (([], 0), (["--json"], 2), (["--json", "--overwrite"], 0)):
        with pytest.raises(SystemExit) as exit_info:
            main(arguments + extra)
        assert exit_info.value.code == code
    *table, last = capsys.readouterr().out.splitlines()
    assert ["city", "category,", "2", "values"] in [line.split() for line in table]
    assert [json.loads(last)[f"num_{name}"] for name in ("nodes", "edges", "features")] == [5, 3, 2]


def test_importing_starts_without_the_heavy_libraries():
    check = "import sys, pgcl_dist.tables.graph_reader; print(*{'torch', 'mlflow', 'ray'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", check], text=True).strip() == ""


def test_cora_needs_no_option_and_is_stored_sparse(real_data, imported):
    folder = real_data / "tables" / "cora"
    store = imported(folder / "cora.cites", folder / "cora.content").store
    assert (store.num_nodes, store.num_edges, store.num_features) == (2708, 5278, 1433)
    assert store.is_sparse and len(store.x.values) == 49216 and np.ptp(store.x.values) < 1e-6
    assert len(load_labels(store).class_names) == 7
