"""Workbooks, graph files, Neo4j's headers, and tables in parts."""

import datetime

import networkx as nx
import numpy as np
import openpyxl
import pandas as pd
import pytest

from pgcl_dist import PGCLError
from pgcl_dist.graph.ids import InstanceIds
from pgcl_dist.graph.labels import has_labels, load_labels
from pgcl_dist.tables.label_tables import read_labels
from tests.tables.graphs import edges_of, ids_of, pairs_of, roles_of

GRAPHML = '<graphml xmlns="http://graphml.graphdrawing.org/xmlns">{}</graphml>'
ONE_EDGE = '<graph><node id="{0}"/><node id="{1}"/><edge source="{0}" target="{1}"/></graph>'


@pytest.fixture
def workbook(tmp_path):
    def write(**sheets):
        book = openpyxl.Workbook(write_only=True)
        for title, rows in sheets.items():
            sheet = book.create_sheet(title)
            for row in rows:
                sheet.append(row)
        book.save(tmp_path / "book.xlsx")
        return tmp_path / "book.xlsx"

    return write


@pytest.fixture
def folder(tmp_path):
    def write(files):
        for name, text in files.items():
            (tmp_path / "parts" / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / "parts" / name).write_text(text)
        return tmp_path / "parts"

    return write


def test_one_workbook_holds_edges_nodes_and_labels(imported, workbook):
    day = datetime.date(2024, 1, 31)
    path = workbook(
        Edges=[["Who pays whom"], [], ["from", "to", "weight"], [1, "007", 1.234], [2.0, 1, 3]],
        Nodes=[["id", "joined", "size"], [1, day, 1.5], [2, day.replace(2020)], ["007", None, 4]],
        Checked=[["id", "label"], [1, "ok"], [], ["007", "fraud"], [9, "ok"]],
    )
    result = imported(path, path, directed=True)
    assert edges_of(result) == {"": {"1>007": pytest.approx(1.234), "2>1": 3}}
    assert np.sign(result.store.x[:]).tolist() == [[1, -1], [-1, 0], [0, 1]]
    ids = InstanceIds(result.store)
    assert read_labels(f"{path}#checked", ids, drop_unknown=True).rows.tolist() == [0, 2]
    for source, message in [
        (f"{path}#Checked", r"book\.xlsx#Checked, row 5: the id '9' is unknown"),
        (path, r"^\S+ has the sheets 'Edges', 'Nodes', 'Checked'. Say which is the label table"),
        (f"{path}#Cheked", "no sheet 'Cheked'. Did you mean"),
    ]:
        with pytest.raises(PGCLError, match=message):
            read_labels(source, ids)


def test_a_workbooks_mistakes_are_named(imported, workbook, file):
    with pytest.raises(PGCLError, match=r"book\.xlsx#Sheet, row 3: the id '1\.23456789012346E\+17' has lost"):
        imported(workbook(About=[["Read me"]], Sheet=[["source", "target"], [1, 2], [2, 123456789012346000]]))
    with pytest.raises(PGCLError, match=r"book\.xlsx is empty"):
        imported(workbook(Sheet=[]))
    with pytest.raises(PGCLError, match="is not an Excel workbook"):
        imported(file("source,target\n", "text.xlsx"))


@pytest.mark.parametrize(("name", "write"), [("g.graphml", nx.write_graphml), ("g.gexf", nx.write_gexf)])
def test_a_graph_file_brings_direction_weights_and_attributes(imported, tmp_path, name, write):
    graph = nx.DiGraph()
    for node, age, team in [("a", 30, "x"), ("b", 40, "y"), ("c", 55, "x"), ("lone", 20, "y")]:
        graph.add_node(node, label=f"Dr {node}", age=age, team=team)
    graph.add_weighted_edges_from([("a", "b", 2.0), ("b", "c", 0.5)], since=2020)
    write(graph, path := tmp_path / name)
    result = imported(path, label_column="team")
    assert (ids_of(result), edges_of(result)) == (list(graph), {"": {"a>b": 2, "b>c": 0.5}})
    assert load_labels(result.store).y.tolist() == [0, 1, 0, 1] and result.store.num_features == 1
    assert roles_of(result)["since"] == "number"
    assert InstanceIds(result.store).details()["display name"][0].as_py() == "Dr a"


def test_graphml_defaults_are_filled_in(imported, file):
    key = '<key id="k" for="edge" attr.name="weight" attr.type="double"><default>3</default></key>'
    assert edges_of(imported(file(GRAPHML.format(key + ONE_EDGE.format(*"ab")), "g.graphml"))) == {
        "": {"a-b": 3}
    }


@pytest.mark.parametrize(
    ("body", "message"),
    [
        (ONE_EDGE.format(*"ab") + ONE_EDGE.format(*"cd"), "several or nested graphs"),
        ("\n<graph>\n", r"g\.graphml is not GraphML.*line 3"),
        ("<graph><hyperedge/></graph>", "hyperedges"),
        ('<graph><node id="a"/></graph>', "it has no edges"),
    ],
)
def test_a_graph_file_is_not_read_in_part(imported, file, body, message):
    with pytest.raises(PGCLError, match=message):
        imported(file(GRAPHML.format(body), "g.graphml"))


def test_neo4j_headers_name_the_roles(imported):
    edges = ":START_ID(Part),weight:int,:END_ID(Part),:TYPE\n1,4,2,FITS\n2,6,3,FITS\n"
    nodes = "mass:float,no:ID(Part),old:IGNORE,:LABEL\n0.5,1,3,Part\n2,2,4,Part\n7,3,5,Part\n"
    result = imported(edges, nodes, directed=True)
    assert edges_of(result) == {"": {"1>2": 4, "2>3": 6}}
    assert result.store.num_features == 1 and not has_labels(result.store)
    assert has_labels(imported(edges, nodes.replace("5,Part", "5,Tool")).store)


def test_neo4j_id_spaces_are_types(imported, file):
    edges = ":START_ID(User),:END_ID(Film),:TYPE\n1,1,SAW\n1,2,RATED\n2,1,SAW\n"
    nodes = [
        file(":ID(Film),year:int\n1,1999\n2,2004\n3,2010\n", "f.csv"),
        file("u:ID(User)\n1\n2\n", "u.csv"),
    ]
    result = imported(edges, nodes)
    assert [(kind.name, kind.num_nodes) for kind in result.store.types] == [("Film", 3), ("User", 2)]
    assert edges_of(result) == {"User:RATED:Film": {"1>2": 1}, "User:SAW:Film": {"1>1": 1, "2>1": 1}}


@pytest.mark.parametrize(
    "files",
    [
        {
            "_SUCCESS": "",
            ".p-0.csv.crc": "?",
            "p-0.csv": "from,to\n",
            "p-1.csv": "from,to\nal,bo\ncy,di\n",
            "p-2.csv": "",
        },
        {"header.csv": ":START_ID,:END_ID\n", "1.csv": "al,bo\n", "2.csv": "cy,di\n"},
        {"day=1/p.csv": "payer,payee\nal,bo\n", "day=2/p.csv": "payee,payer\ndi,cy\n"},
        {"part-0": "al\tbo\nbo\tal\n", "part-1": "cy\tdi\n"},
    ],
)
def test_a_folder_of_parts_is_one_table(imported, folder, files):
    result = imported(folder(files))
    assert pairs_of(result) == {"al-bo", "cy-di"} and result.store.num_nodes == 4


def test_parts_serve_for_nodes_and_labels_and_with_types(imported, folder, file):
    parts = folder({f"p{n}.csv": f"id,size,label\nn{n},{n},c{n % 2}\n" for n in (10, 9, 1)})
    pd.DataFrame({"u": ["n1"], "v": ["n9"]}).to_parquet(parts / "e.parquet")
    result = imported([f"a:a={parts}/*.parquet"], [f"a={parts}/p*.csv"])
    assert (ids_of(result), pairs_of(result)) == (["n1", "n9", "n10"], {"n1-n9"})
    ids = InstanceIds(result.store)
    assert read_labels(parts / "*.csv", ids).y.tolist() == [1, 1, 0]
    folder({"p9.csv": "id,size,label\nn9,9,c1\nzz,1,c1\n"})
    with pytest.raises(PGCLError, match=r"p9\.csv, row 3: the id 'zz'"):
        read_labels(file("id,label\nn1,c1\n"), ids, more=[parts / "*.csv"])
    with pytest.raises(PGCLError, match="files of several kinds"):
        imported(parts)


def test_a_folder_of_different_tables_is_refused(imported, folder):
    with pytest.raises(PGCLError, match="need the same columns"):
        imported(folder({"edges.csv": "source,target\na,b\n", "nodes.csv": "name,town\na,Rome\n"}))
