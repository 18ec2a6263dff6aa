"""Edges that are not written one a row: lists, matrices, triples, and cells with several ids."""

import networkx as nx
import numpy as np
import pandas as pd
import pytest
import scipy.io

from pgcl_dist import PGCLError
from pgcl_dist.tables.edge_tables import EdgeTables
from pgcl_dist.tables.edges import stack_edges
from pgcl_dist.tables.options import ImportOptions
from pgcl_dist.tables.reading.database import open_database
from pgcl_dist.tables.relation_grouping import RelationGrouper
from tests.tables.graphs import edges_of, ids_of, pairs_of, said

MATRIX_MARKET = "%%MatrixMarket matrix coordinate {}\n% a comment\n{}\n"
TRIPLES = "al\tmet\tbo\nbo\tmet\tcy\ncy\tpaid\tdi\ndi\tmet\tal\n"


@pytest.mark.parametrize(
    ("text", "ids", "pairs"),
    [
        ("5 6 7 8\n6 7\n7 8 9\n", "56789", "5-6 5-7 5-8 6-7 7-8 7-9"),
        ("# made today\na,b,c,d\nb,c,,\nc,d,,\ne,,,\n", "abcde", "a-b a-c a-d b-c c-d"),
        ("a: b, c\nb: c\nd:\n", "abcd", "a-b a-c b-c"),
        ("node,neighbours\na,b,c,d\nb,c\nc,d\n", "abcd", "a-b a-c a-d b-c c-d"),
        (",p,q,r\np,0,1,1\nq,1,0,0\nr,1,0,0\n", "pqr", "p-q p-r"),
        ("who;p;q;r\nr;;;\nq;1;;\np;;1;\n", "pqr", "p-q"),
        (",7,3,12\n7,0,1,0\n3,1,0,1\n12,0,1,0\n", ["3", "7", "12"], "3-7 12-3"),
        (",p,q,Total\np,0,1,1\nq,1,0,1\nTotal,1,1,2\n", "pq", "p-q"),
        ("0 1 0\n1 0 1\n0 1 0\n", "012", "0-1 1-2"),
        ("p,q,r\n0,1,0\n1,0,0\n0,0,0\n", "pqr", "p-q"),
        ("source,target\na,x;y;z\nb,x; z;\nx,y\n", "abxyz", "a-x a-y a-z b-x b-z x-y"),
        ("source,target\na|b,c\na,d\n", "abcd", "a-c b-c a-d"),
        ("source,target\na,\"['b', 'c']\"\nb,['c']\nd,[]\n", "abcd", "a-b a-c b-c"),
        ("1\t2 3\n2\t3\n", "123", "1-2 1-3 2-3"),
        ("a met b .\nb paid c .\nc met a .\n", "abc", "a-b b-c a-c"),
        ("al\tmet\tbo\nbo\tpaid\tcy\n", ["al", "bo", "cy"], "al-bo bo-cy"),
        (pd.DataFrame({"p": [1, 0], "q": [0, 1]}, index=["q", "p"]), "pq", "p-q"),
        (np.eye(4, k=2), "0123", "0-2 1-3"),
        ("source,target\n-,-\n1,2\n", "12", "1-2"),
        # These only look like another shape.
        ("1 2 0.5\n2 3\n3 4 1.5\n", "1234", "1-2 2-3 3-4"),
        ("% asym\n% 2 3 3\n1 2 1 99\n2 3 1 98\n", "123", "1-2 2-3"),
        ("1 2 5\n2 3 7\n3 1 2\n", "123", "1-2 2-3 1-3"),
        ("1,m1,2\n2,m2,1\n2,m3,1\n", ["1", "2", "m1", "m2", "m3"], "1-m1 2-m2 2-m3"),
        ('source,target\n"Li, A","Ng, B"\n', ["Li, A", "Ng, B"], None),
    ],
)
def test_a_shape_is_told_from_the_rows(file, text, ids, pairs):
    with open_database() as database:
        options = ImportOptions()
        tables = RelationGrouper(database, options).run(
            file(text) if isinstance(text, str) else text, None, None
        )
        relations = [EdgeTables(database, options, *each) for each in tables.edges.items()]
        for each in relations:
            each.split_lists(lambda cells: False, lambda cells: False)
        edges = stack_edges([table for each in relations for table in each.tables])
        assert {node for node, _ in database.run(edges.mentions())} == set(ids)
        found = {"-".join(sorted(row[:2])) for row in database.run(edges.cells())}
    assert pairs is None or found == set(pairs.split())


def test_every_format_gives_the_same_graph(imported, tmp_path):
    graph = nx.relabel_nodes(nx.gnm_random_graph(14, 22, seed=0), lambda node: str(node + 1))
    graph.add_node("15")
    nx.write_adjlist(graph, tmp_path / "lists.txt")
    nx.write_graphml(graph, tmp_path / "g.graphml.gz")
    nx.write_gexf(graph, tmp_path / "g.gexf")
    nx.to_pandas_adjacency(graph).to_excel(tmp_path / "matrix.xlsx")
    scipy.io.mmwrite(tmp_path / "g.mtx", nx.to_scipy_sparse_array(graph))
    paths = sorted(tmp_path.iterdir())
    results = [imported(path, undirected=True) for path in paths]
    assert pairs_of(results[0]) == {"-".join(sorted(edge)) for edge in graph.edges}
    assert ids_of(results[0]) == list(graph)
    assert len({result.store.content_key for result in results}) == 1


def test_a_shape_can_be_named(imported):
    regular = "1 2 3\n2 3 4\n3 4 5\n4 5 1\n"
    assert imported(regular, edges_format="adjacency-list").store.num_pairs == 8
    assert imported("1 2 3\n2 3 1\n3 4\n", edges_format="table").store.num_pairs == 3
    ratings = pd.DataFrame({"up": [4, 0], "ran": [1, 2]}, index=["al", "bo"])
    found = edges_of(imported(ratings, edges_format="adjacency-matrix"))
    assert found == {"row:column": {"al>up": 4, "al>ran": 1, "bo>ran": 2}}


def test_matrix_market_keeps_its_size_and_its_weights(imported, file):
    path = file(MATRIX_MARKET.format("real general", "4 4 2\n2 1 0.5\n3 2 4"), "edges.txt")
    result = imported(path, directed=True)
    assert (ids_of(result), edges_of(result)) == (list("1234"), {"": {"2>1": 0.5, "3>2": 4}})
    assert imported(path, None, np.arange(4.0)).store.x[:].ravel().tolist() == [0, 1, 2, 3]
    with pytest.raises(PGCLError, match=r"edges\.txt: the id '4' is unknown"):
        imported(path, "id\n0\n1\n2\n3\n")
    oblong = file(MATRIX_MARKET.format("pattern general", "2 3 2\n1 1\n2 1"), "e.mtx")
    assert [(kind.name, kind.num_nodes) for kind in imported(oblong).store.types] == [
        ("column", 3),
        ("row", 2),
    ]
    assert imported("0,1\n", None, oblong).store.num_features == 3


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("e.mtx", MATRIX_MARKET.format("real general", "2 2 1\n3 1 1"), r"e\.mtx is not a Matrix.*Line 4"),
        ("e.mtx", MATRIX_MARKET.format("real general", "2 2 2\n2 1 1"), r"e\.mtx is not a Matrix.*Truncated"),
        ("e.mtx", MATRIX_MARKET.format("complex general", "2 2 1\n2 1 1 1"), "complex numbers"),
        ("e.mtx", MATRIX_MARKET.format("real general", "9999999999 2 1\n2 1 1"), "the limit is"),
        ("e.graph", "4 4\n2 3 4\n1 3\n3 1 2 4\n", "may be a METIS file"),
        ("e.adjlist", "a,b\n\n,c\n", r"e\.adjlist, row 3: the id before 'c' is empty"),
        ("e.net", '*Vertices 2\n1 "a"\n2 "b"\n*Edges\n1 2\n', r"row 1: '\*Vertices 2' begins a Pajek file"),
        ("e.csv", ",p,q,r\np,0,1,1\nq,1,0,0\n", "'r' is on one side only"),
        ("e.csv", ",p,q\np,0,1\nq,some,0\n", "row 3: 'some' in 'p' is not a finite number"),
        ("e.ttl", "<a> <b> <c> .\n", "is RDF"),
        ("e.tsv", "a\tx:y\tb\nb\tx/y\ta\na\tx:y\tc\n", "'x/y' and 'x:y' would both be named 'x_y'"),
    ],
)
def test_what_cannot_be_read_is_named(imported, file, name, text, message):
    with pytest.raises(PGCLError, match=message):
        imported(file(text, name))


@pytest.mark.parametrize(
    ("edges", "message"),
    [
        ("# lists\na b c d\nb c\nc d z\n", "row 4: the id 'z'"),
        ("source,target\na,b\n\nb,c;z\n", "row 4: the id 'z'"),
        ("source,relation,target\na,r,b\nb,s,c\n\nc,r,z\n", "row 5: the id 'z'"),
    ],
)
def test_a_mistake_is_named_with_its_row_in_the_users_file(imported, edges, message):
    with pytest.raises(PGCLError, match=rf"edges\.csv, {message} is unknown"):
        imported(edges, "id\na\nb\nc\nd\n")


@pytest.mark.parametrize("header", ["", "Export\t\t\nsubject\tpredicate\tobject\n"])
def test_triples_are_relations(imported, header):
    result = imported(header + TRIPLES.replace("met", "MET", 1))
    assert ids_of(result) == ["al", "bo", "cy", "di"]
    assert edges_of(result) == {
        "node:met:node": {"al>bo": 1, "bo>cy": 1, "di>al": 1},
        "node:paid:node": {"cy>di": 1},
    }


def test_relations_follow_the_users_types_and_an_earlier_store(imported, file):
    first = imported({"person:person": file(TRIPLES, "t.tsv")}, directed=True)
    grown = imported("head,relation,tail\ned,paid,al\n", append=first.store)
    assert edges_of(grown)["person:paid:person"] == {"cy>di": 1, "ed>al": 1}
    with pytest.raises(PGCLError, match="no relation person:sued:person"):
        imported("head,relation,tail\ned,sued,al\n", append=first.store)
    plain = imported(TRIPLES, like=imported("al,bo\nbo,cy\n"))
    assert pairs_of(plain) == {"al-bo", "bo-cy", "cy-di", "al-di"} and plain.store.node_types is None


def test_a_relation_column_is_found_anywhere_or_can_be_named(imported):
    table = "source,target,weight,{}\na,b,2,x'y\nb,c,3,rdf:type\n"
    expected = {"node:rdf_type:node": {"b-c": 3}, "node:x'y:node": {"a-b": 2}}
    assert edges_of(imported(table.format("Type"))) == expected
    assert edges_of(imported(table.format("kind") + "Total,,5,\n")) == expected
    assert edges_of(imported(table.format("how"), relation_column="how")) == expected
    assert list(edges_of(imported(table.format("type"), ignore="type"))) == [""]
    with pytest.raises(PGCLError, match="any of 'type', 'kind' could be the relation"):
        imported("source,target,type,kind\na,b,x,y\n")


def test_too_many_relations_become_one_with_a_warning(imported, capsys):
    result = imported("head,relation,tail\n" + "".join(f"n{i},r{i},n{i + 1}\n" for i in range(70)))
    assert (result.store.num_nodes, result.store.num_pairs) == (71, 70)
    assert "more than 64 relations" in said(capsys)


def test_a_cell_that_may_list_ids_is_named_and_the_user_decides(imported, capsys):
    table = "source,target\na,x\nb,y;z\n"
    assert "y;z" in ids_of(imported(table))
    assert "edges.csv, row 3: 'y;z' in 'target' was taken for one id" in said(capsys)
    assert pairs_of(imported(table, list_separator=";")) == {"a-x", "b-y", "b-z"}
    assert pairs_of(imported(table, "id\na\nb\nx\ny\nz\n")) == {"a-x", "b-y", "b-z"}
    assert pairs_of(imported(table, "id\na\nb\nx\ny\nz\ny;z\n")) == {"a-x", "b-y;z"}
    assert "a;x" in ids_of(imported(table + "b,a;x\n", list_separator="none"))
    assert "Warning" not in said(capsys)
