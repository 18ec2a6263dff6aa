"""What an import decided holds for every later table: decimal marks, classes and fitted names."""

import json

import numpy as np
import pytest

from pgcl_dist import PGCLError
from pgcl_dist.graph.ids import InstanceIds
from pgcl_dist.graph.labels import load_labels
from pgcl_dist.storage.manifests import write_manifest
from pgcl_dist.tables.features.preparation import check_prepared_alike
from pgcl_dist.tables.graph_reader import read_additions
from pgcl_dist.tables.label_tables import read_labels
from pgcl_dist.tables.options import ImportOptions

EDGES = "source,target\nn0,n1\n"
AS_NEW = ImportOptions(option_prefix="--new-")


def labelled(labels, prefix="n"):
    return "id,size,label\n" + "".join(f"{prefix}{i},{i},{label}\n" for i, label in enumerate(labels.split()))


def classes_of(result):
    return load_labels(result.store).class_names


def as_released(store, folder, **changes):
    """The store's preparation as release 0.2.0 wrote it, with `changes` to its last block."""
    own = json.loads((store.path / "preparation" / "preparation.json").read_text())["by_type"][""]
    own["blocks"][-1] |= changes
    own["blocks"][-1].pop("skips_errors", None)
    content = own | {"columns": {"id": "id"}, "details": []}
    write_manifest(folder / "preparation.json", "feature preparation", 1, content)
    return folder


def test_the_schemas_decimal_mark_decides_for_later_rows(imported, file, tmp_path):
    nodes, new = "id;size\nn0;2.107\nn1;3.250\n", "id;size\nx1;2.107\n"
    for mark in ".,":
        store = imported(EDGES, nodes, decimal=mark).store
        grown, _ = read_additions(InstanceIds(store), None, file(new), None, AS_NEW)
        np.testing.assert_allclose(grown._x, store.x[:1], rtol=1e-6)
    store = imported(EDGES, nodes, decimal=".").store
    old = as_released(store, tmp_path / "old")
    for own in (nodes, nodes.replace(".", ",")):
        np.testing.assert_array_equal(imported(EDGES, own, like=old).store.x, store.x)
    whole = imported(EDGES, nodes.replace(".", "")).store
    with pytest.raises(PGCLError, match=r"ambiguous.*Write it as '2107', or with one more decimal\.$"):
        read_additions(InstanceIds(whole), None, file(new), None, AS_NEW)


def test_a_long_table_of_features_keeps_its_decimal_mark(imported, file):
    rows = "id\tfeature\tvalue\nn0\ta\t1,234\n"
    store = imported(EDGES, None, file(rows + "n1\ta\t2,5\n", "first.tsv")).store
    assert imported(EDGES, None, file(rows, "later.tsv"), like=store).store.x[0] == store.x[0]


def test_the_labels_of_new_nodes_are_not_read(imported, file):
    ids = InstanceIds(imported(EDGES, "id,size\nn0,1\nn1,2\n").store)
    for new in (labelled("-1 0 1", "x"), "id,size,label,class\nx0,1,a,b\nx1,1,a,b\nx2,1,a,b\n"):
        assert len(read_additions(ids, None, file(new), None, AS_NEW)[0].new_rows) == 3


@pytest.mark.parametrize(("labels", "kept"), [("Gold gold tin", "gold"), ("-1 0 1", "-1"), ("EU NA", "NA")])
def test_kept_classes_stay_apart_in_every_later_table(imported, file, labels, kept):
    nodes = labelled(labels)
    store = imported(EDGES, nodes, keep_label=kept).store
    schema = store.path / "preparation" / "schema.yaml"
    assert classes_of(imported(EDGES, nodes, schema=schema)) == labels.split()
    schema.write_text(schema.read_text().partition("keep_label")[0])  # the store's classes tell as much
    assert classes_of(imported(EDGES, nodes, like=store)) == labels.split()
    assert read_labels(file(nodes), InstanceIds(store)).class_names == labels.split()


def test_appended_labels_are_judged_with_the_stores_classes(imported):
    def appended(old, new, **options):
        store = imported(EDGES, labelled(old), **options).store
        return load_labels(imported(None, labelled(new, "x"), append=store).store).y.tolist()

    assert appended("1 2 -1", "-1 2") == [0, 1, -1, -1, 1]
    assert appended("-1 0 1", "1 0 -1", keep_label="-1") == [0, 1, 2, 2, 1, 0]
    assert appended("Gold gold", "gold Gold", keep_label="gold") == [0, 1, 1, 0]
    with pytest.raises(PGCLError, match="'-1' beside the classes 0 to 2"):
        appended("0 1", "-1 2")


@pytest.mark.parametrize(
    ("labels", "message"),
    [
        ("-1 0 1 2", r"--keep-label=-1.*empty those cells"),
        ("AA Aa aa bb", "--keep-label 'AA' --keep-label 'Aa' --keep-label 'aa'"),
        ("A a", "--keep-label 'A' --keep-label 'a'"),
    ],
)
def test_labels_that_may_be_classes_are_not_guessed_away(imported, capsys, labels, message):
    with pytest.raises(PGCLError, match=message):
        imported(EDGES, labelled(labels))
    assert classes_of(imported(EDGES, labelled(labels), keep_label=labels.split())) == labels.split()
    assert "Warning" not in capsys.readouterr().err


def test_truth_values_are_one_class_in_any_number_of_spellings(imported):
    assert classes_of(imported(EDGES, labelled("TRUE True true true false"))) == ["false", "true"]


@pytest.mark.parametrize(("kind", "names"), [("categories", {"names": ["#ref!", "b"]}), ("text", {})])
def test_an_error_cell_that_was_fitted_keeps_its_feature(imported, tmp_path, kind, names):
    nodes = "id,city\nn0,{0}\nn1,{0}\nn2,b\nn3,b\n"
    store = imported(EDGES, nodes.format("ref" if kind == "text" else "a"), **{kind: "city"}).store
    again = imported(EDGES, nodes.format("#REF!"), like=as_released(store, tmp_path / "old", **names)).store
    np.testing.assert_array_equal(again.x, store.x)
    check_prepared_alike(as_released(store, tmp_path / "same"), store)


@pytest.mark.parametrize(
    ("row", "header", "is_directed"),
    [
        ("{0},{1},{2}", "source,target,type", False),
        ("{0},{2},{1}", "subject,predicate,object", True),
        ("{0},{1},{2}", ":START_ID,:END_ID,:TYPE", True),
    ],
)
def test_only_triples_and_neo4j_are_directed_whatever_their_rows(imported, row, header, is_directed):
    rows = [
        row.format(*edge)
        for edge in (("a", "b", "pal"), ("b", "a", "pal"), ("b", "c", "kin"), ("c", "b", "kin"))
    ]
    relations = imported("\n".join([header, *rows])).store.relations.listed
    assert [each.is_directed for each in relations] == [is_directed] * 2
