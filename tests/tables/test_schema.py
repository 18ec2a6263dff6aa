"""The schema: what an import writes down, how a user edits it, and what it asks of later tables."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import yaml

from pgcl_dist import PGCLError, import_tables
from pgcl_dist.cli import main
from pgcl_dist.graph.ids import InstanceIds
from pgcl_dist.graph.labels import has_labels, load_labels
from pgcl_dist.tables.graph_reader import read_additions
from pgcl_dist.tables.options import ImportOptions
from pgcl_dist.tables.schema import load_schema
from tests.tables.graphs import edges_of, roles_of
from tests.typed_graphs import films

EDGES = "from;to;stars\nann;bob;1,5\nbob;ann;2\nbob;cy;4\n"
NODES = """who;name;size;born;zip;spot;churned
ann;Ann;1,5;13/02/1990;10;[0.5, 1.5];yes
bob;Bob;2,25;01/03/1985;10;[0.25, 2.0];no
cy;Cy;1.004;05/06/2001;20;[1.0, 0.0];no
"""
OPTIONS = {"weight_column": "stars", "label_column": "churned", "categories": "zip"}
KINDS = {"name": "identifying", "size": "number", "born": "date dmy", "zip": "category", "spot": "vector"}
SCHEMA = {
    "format": "schema",
    "format_version": 1,
    "nodes": [{"id": "who", "label": "churned", "decimal": ",", "columns": KINDS, "show": ["name"]}],
    "edges": [{"source": "from", "target": "to", "weight": "stars", "decimal": ",", "directed": True}],
}


@pytest.fixture(scope="module")
def first(tmp_path_factory):
    folder = tmp_path_factory.mktemp("first")
    (folder / "e.csv").write_text(EDGES)
    (folder / "n.csv").write_text(NODES)
    return import_tables(folder / "e.csv", folder / "n.csv", out=folder / "store", **OPTIONS).store


@pytest.fixture
def edited(file):
    def write(nodes=(), edges=()):
        content = {"nodes": [SCHEMA["nodes"][0] | dict(nodes)], "edges": [SCHEMA["edges"][0] | dict(edges)]}
        return file(yaml.safe_dump(content), "edited.yaml")

    return write


def test_a_dry_run_prints_the_store_s_schema_and_writes_nothing(first, file, tmp_path, capsys):
    options = [f"--{name.replace('_', '-')}={value}" for name, value in OPTIONS.items()]
    tables = [f"--edges={file(EDGES, 'e.csv')}", f"--nodes={file(NODES, 'n.csv')}"]
    with pytest.raises(SystemExit, match="0"):
        main(["import", *tables, *options, f"--out={tmp_path / 'store'}", "--dry-run"])
    assert {path.name for path in tmp_path.iterdir()} == {"e.csv", "n.csv"}
    stored = yaml.safe_load((first.path / "preparation" / "schema.yaml").read_text())
    assert yaml.safe_load(capsys.readouterr().out) == stored == SCHEMA


def test_a_schema_gives_the_store_that_its_options_gave(first, imported, edited, file):
    again = imported(EDGES, NODES, schema=edited())
    assert (again.store.ids_key, again.schema) == (first.ids_key, load_schema(first.path))
    triples = file("s,o,how\na,b,met\nb,c,paid\n", "triples.csv")
    for tables, options in (
        (dict(zip(("edges", "nodes"), films(), strict=True)), {"ignore": "minutes"}),
        ({"edges": triples}, {"relation_column": "how"}),
        ({"edges": file("g,u,v\nx,0,1\ny,0,1\n", "set.csv")}, {"graph_column": "g"}),
        ({"molecules": file("code,form,hit\nk,CCO,y\nl,CN,n\n", "m.csv")}, {"label_column": "hit"}),
    ):
        told = import_tables(**tables, **options)
        again = import_tables(**tables, schema=told.store.path / "preparation" / "schema.yaml")
        assert again.store.path == told.store.path  # the cache names a store by all its files


def test_edits_and_options_change_the_store(imported, edited):
    kinds = {"zip": "number", "churned": "category"}
    schema = edited({"label": None, "columns": kinds}, {"weight": None, "directed": False})
    result = imported(EDGES, NODES, schema=schema)
    assert result.store.num_features == 3 and not has_labels(result.store)
    assert roles_of(result)["size"] == "left out: not in the schema"
    assert not result.store.relations.listed[0].is_directed and result.schema.edges[0].weight is None
    result = imported(
        EDGES, NODES, schema=schema, label_column="churned", weight_column="stars", directed=True
    )
    assert result.store.num_features == 1 and load_labels(result.store).class_names == ["no", "yes"]
    assert edges_of(result)[""]["ann>bob"] == 1.5


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (
            {"nodes": {"columns": {"size": "integer"}}},
            r"edited\.yaml: nodes\.0\.columns\.size is wrong.*'number'",
        ),
        ({"nodes": {"lable": "churned"}}, "unknown key 'lable'. Did you mean 'label'"),
        ({"nodes": {"label": "churn"}}, "no column 'churn', which the schema reads as label. Did you mean"),
        ({"nodes": {"columns": {"born": "date mdy"}}}, "'13/02/1990' in 'born' is not a date with the month"),
        ({"nodes": {"type": "user"}}, "type 'user', which no relation has"),
        ({"edges": {"weight": "rating"}}, "no column 'rating', which the schema reads as weight"),
    ],
)
def test_a_mistake_in_a_schema_is_named(imported, edited, change, message):
    with pytest.raises(PGCLError, match=message):
        imported(EDGES, NODES, schema=edited(**change))


def test_a_schema_must_be_one_and_stand_alone(imported, first, edited, file):
    for text, message in (("nodes: [", "cannot be read"), ("- 1", "is not a schema")):
        with pytest.raises(PGCLError, match=message):
            imported(EDGES, NODES, schema=file(text, "bad.yaml"))
    with pytest.raises(PGCLError, match="leave out --schema"):
        imported(EDGES, NODES, schema=edited(), like=first)


def test_later_edges_must_have_the_weights_that_were_fitted(first, imported):
    renamed = EDGES.replace("stars", "score")
    for basis in ({"nodes": NODES, "like": first}, {"append": first}):
        with pytest.raises(PGCLError, match=r"no column 'stars', which holds the weights.*--weight-column"):
            imported(renamed, **basis)
    with pytest.raises(PGCLError, match=r"Give these edges that column\.$"):
        read_additions(InstanceIds(first), [("ann", "cy")], None, None, ImportOptions(option_prefix="--new-"))
    for edges, options in ((renamed, {"weight_column": "score"}), ([("bob", "cy", 4)], {})):
        assert edges_of(imported(edges, append=first, **options))[""]["bob>cy"] == 8
    ones = imported("source,target,weight\na,b,1\n").store
    assert imported("source,target\nb,c\n", append=ones).store.num_edges == 2


def test_a_later_table_follows_the_schema_where_its_own_cells_leave_a_doubt(first, imported):
    new = "who;size;born;zip;spot;churned\ndi;1.004;05/06/2001;20;[1.0, 0.0];NO\n"
    grown = imported(None, new, append=first).store
    np.testing.assert_array_equal(grown.x[3], first.x[2])
    assert load_labels(grown).y.tolist() == [1, 0, 0, 0]
    with pytest.raises(PGCLError, match="row 2: the vector in 'spot' has 3 numbers, not 2"):
        imported(None, new.replace("0.0]", "0.0, 2.0]"), append=first)


def test_a_later_row_counter_is_not_what_was_once_the_first_column(imported):
    old = imported("5,6\n6,7\n").store
    assert edges_of(imported(",source,target\n0,7,5\n", append=old))[""].keys() == {"5-6", "6-7", "5-7"}


def test_released_stores_and_encoders_have_a_schema_without_being_written_to():
    folders = [path.parent for path in (Path(__file__).parents[1] / "released").rglob("preparation")]
    schemas = [load_schema(folder) for folder in folders]
    assert not any((folder / "preparation" / "schema.yaml").exists() for folder in folders)
    assert all(schema.is_of_molecules or all(each.source for each in schema.edges) for schema in schemas)
    assert any(schema.is_of_molecules for schema in schemas)
    assert any(each.weight and each.relation for schema in schemas for each in schema.edges)
    assert {"age": "number", "spend": "number", "city": "category"} in [s.nodes[0].columns for s in schemas]


def test_weights_that_cancel_leave_the_edge(imported):
    rows = pd.DataFrame({"source": list("aabc"), "target": list("bbcb"), "weight": [500, -500, 2, -2]})
    assert edges_of(imported(rows, directed=True))[""] == {"a>b": 500, "b>c": 2, "c>b": -2}
    for options in ({"directed": True}, {"undirected": True}):
        whole, old = imported(rows, **options), imported(rows[::2], **options).store
        laid_over, _ = read_additions(InstanceIds(old), rows[1::2], None, None, ImportOptions())
        assert whole.store.num_edges == 2
        for direction in whole.store.relations.directions:
            expected = whole.store.relations.rows(direction, np.arange(3)).toarray()
            for grown in (laid_over, imported(rows[1::2], append=old).store):
                np.testing.assert_array_equal(
                    grown.relations.rows(direction, np.arange(3)).toarray(), expected
                )


def test_a_repeated_key_and_a_wrong_decimal_mark_are_named(imported, file):
    edges, nodes = "source,target\na,b\n", "id;age\na;44,7\nb;3\n"
    schema = "nodes:\n- id: id\n  decimal: .\n  columns:\n    age: number\n"
    with pytest.raises(PGCLError, match="line 6 repeats the key 'age'"):
        imported(edges, nodes, schema=file(schema + "    age: category\n", "edited.yaml"))
    with pytest.raises(PGCLError, match=r"'44,7'.*schema's decimal mark is '\.'"):
        imported(edges, nodes, schema=file(schema, "edited.yaml"))
