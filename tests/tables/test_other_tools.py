"""What Gephi, Neo4j, KONECT, Cytoscape, BioGRID, NetworkX and Delta write."""

import networkx as nx
import numpy as np
import pandas as pd
import pytest

from pgcl_dist import PGCLError
from pgcl_dist.graph.labels import has_labels, load_labels
from tests.tables.graphs import edges_of, ids_of, pairs_of

GEXF = """<gexf xmlns="{0}" xmlns:viz="{0}/viz"><graph defaultedgetype="directed">
<nodes><node id="a"><viz:size value="3"/></node><node id="b"/><node id="c"/></nodes>
<edges><edge source="a" target="b" kind="pays" weight="2"/><edge source="a" target="b" kind="calls"/>
<edge source="b" target="c" kind="calls"/></edges></graph></gexf>"""


@pytest.mark.parametrize("namespace", ["www.gexf.net/1.3", "gexf.net/1.2", "www.gexf.net/1.2draft"])
def test_gexf_is_read_in_any_namespace_with_its_kinds(imported, file, namespace):
    found = edges_of(imported(file(GEXF.format(f"http://{namespace}"), "g.gexf")))
    assert found == {"node:calls:node": {"a>b": 1, "b>c": 1}, "node:pays:node": {"a>b": 2}}


def test_gephis_picture_is_no_feature(imported, tmp_path):
    graph = nx.path_graph(4)
    for node, data in graph.nodes(data=True):
        data.update(dict.fromkeys(["r", "g", "b", "x", "y", "size", "age"], node + 0.5))
    nx.write_graphml(graph, tmp_path / "g.graphml")
    assert imported(tmp_path / "g.graphml").store.num_features == 1


@pytest.mark.parametrize(("kind", "edge"), [("Directed", "1>2"), ("Undirected", "1-2")])
def test_gephis_tables_state_the_direction_and_name_the_nodes(imported, kind, edge):
    edges = f"Source,Target,Type,Id,Label,timeset,Weight\n1,2,{kind},0,,,3\n2,3,{kind},1,,,1\n"
    result = imported(edges, "Id,Label,timeset,age\n1,Ann,,20\n2,Bo,,30\n3,Cy,,50\n")
    assert edges_of(result)[""][edge] == 3
    assert result.store.num_features == 1 and not has_labels(result.store)


def test_neo4js_types_are_in_any_case_and_its_labels_a_set(imported):
    nodes = ":ID,age:INT,:LABEL\n1,20,Person;Actor\n2,30,Actor;Person\n3,50,Person\n"
    result = imported(":START_ID,:END_ID,weight:FLOAT\n1,2,0.5\n2,3,4\n", nodes, directed=True)
    assert edges_of(result) == {"": {"1>2": 0.5, "2>3": 4}}
    assert load_labels(result.store).class_names == ["Actor;Person", "Person"]


def test_an_apoc_export_holds_nodes_and_edges(imported, file):
    path = file(
        '"_id","_labels","born","id","_start","_end","_type","weight"\n'
        '"7",":Person:Actor","1950","x",,,,\n"8",":Film","1999","y",,,,\n"9",":Actor:Person","1970","z",,,,\n'
        ',,,,"7","8","ACTED","2"\n,,,,"9","7","KNOWS",""\n'
    )
    for result in (imported(path), imported(path, path)):
        assert edges_of(result) == {"node:ACTED:node": {"7>8": 2}, "node:KNOWS:node": {"9>7": 1}}
        assert load_labels(result.store).y.tolist() == [0, 1, 0]


@pytest.mark.parametrize(
    "text",
    [
        "#BioGRID Interaction ID\tEntrez Gene Interactor A\tEntrez Gene Interactor B\t"
        "BioGRID ID Interactor A\tBioGRID ID Interactor B\tScore\n1\t51\t-\t7\t8\t-\n2\t-\t53\t8\t9\t-\n",
        "# Interaction ID\tGene Interactor A\tGene Interactor B\tScore\n1\t7\t8\t-\n2\t8\t9\t-\n",
        "###\n# Notes, on the columns\n\nINTERACTOR_A\tINTERACTOR_B\tSYSTEM\n7\t8\tx\n8\t9\tx\n",
        "protein1 protein2 combined_score\n7 8 900\n8 9 400\n",
    ],
)
def test_ends_that_are_named_alike_are_found(imported, text):
    assert pairs_of(imported(text)) == {"7-8", "8-9"}


def test_konects_first_line_states_sides_direction_and_weights(imported):
    assert edges_of(imported("% bip unweighted\n% 3 2 2\n1 1\n1 2\n2 2\n")) == {
        "row:column": {"1>1": 1, "1>2": 1, "2>2": 1}
    }
    assert edges_of(imported("% asym posweighted\n1 2 5\n2 3 7\n")) == {"": {"1>2": 5, "2>3": 7}}


@pytest.mark.parametrize("separator", " \t")
def test_sif_has_a_relation_and_any_number_of_targets(imported, file, separator):
    result = imported(file("a pd x y\nb pp a\nlone\n".replace(" ", separator), "n.sif"))
    assert edges_of(result) == {"node:pd:node": {"a>x": 1, "a>y": 1}, "node:pp:node": {"b>a": 1}}
    assert "lone" in ids_of(result)


@pytest.mark.parametrize("delimiter", " ,")
def test_networkx_edge_lists_keep_their_weights(imported, tmp_path, delimiter):
    graph = nx.Graph([(1, 2, {"seen": "a b", "weight": 3}), (2, 3, {"weight": np.float64(0.5)}), (3, 4, {})])
    nx.write_edgelist(graph, tmp_path / "g.edgelist", delimiter=delimiter)
    found = edges_of(imported(tmp_path / "g.edgelist", undirected=True))
    assert found == {"": {"1-2": 3, "2-3": 0.5, "3-4": 1}}


def test_gdf_and_delta_tables_are_refused(imported, file, tmp_path):
    for name in ("g.gdf", "g.txt"):
        with pytest.raises(PGCLError, match="Export it as GraphML"):
            imported(file("nodedef>name VARCHAR\na\nb\nedgedef>node1 VARCHAR,node2 VARCHAR\na,b\n", name))
    (tmp_path / "delta" / "_delta_log").mkdir(parents=True)
    pd.DataFrame({"u": [1], "v": [2]}).to_parquet(tmp_path / "delta" / "part-0.parquet")
    for path in (tmp_path / "delta", tmp_path / "delta" / "*.parquet"):
        with pytest.raises(PGCLError, match="is a Delta table"):
            imported(path)
