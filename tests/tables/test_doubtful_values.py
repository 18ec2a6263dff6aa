"""Labels and numbers that are probably not what their owner meant."""

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp

from pgcl_dist import PGCLError
from pgcl_dist.graph.ids import InstanceIds
from pgcl_dist.graph.labels import load_labels
from pgcl_dist.storage.manifests import write_manifest
from pgcl_dist.tables import classes
from pgcl_dist.tables.features.preparation import load_preparation
from pgcl_dist.tables.id_tables import read_ids, read_pairs
from pgcl_dist.tables.label_tables import read_labels

EDGES = "source,target\nn0,n1\n"
IDS = [f"n{i}" for i in range(40)]


def table(**columns):
    return pd.DataFrame({"id": IDS[: len(next(iter(columns.values())))], **columns})


@pytest.fixture(params=["node table", "label table"])
def classes_of(request, imported, file):
    def read(labels, keep=(), as_text=True):
        source = table(label=labels)
        source = file(source.to_csv(index=False)) if as_text else source
        if request.param == "node table":
            return load_labels(imported(EDGES, source, keep_label=keep).store).class_names
        ids = InstanceIds(imported(EDGES, table(size=range(40))).store)
        return read_labels(source, ids, keep_label=keep).class_names

    return read


def test_signs_of_a_missing_label_are_no_class_unless_kept(classes_of, capsys):
    labels = ["EU", "AS", "NA", "NA", "nan", "?", "none"]
    assert classes_of(labels) == ["AS", "EU", "none"]
    said = capsys.readouterr().err
    assert "'NA' in 2 rows, taken for no label. If it is a class, pass --keep-label 'NA'" in said
    assert "'none' in 1 row, taken for a class" in said
    assert classes_of(labels, keep=["NA", "none"]) == ["AS", "EU", "NA", "none"]
    said = capsys.readouterr().err
    assert "'?'" in said and "'NA'" not in said and "'none'" not in said


def test_a_frame_has_its_own_missing_value(classes_of, capsys):
    assert classes_of(["EU", "NA", None], as_text=False) == ["EU", "NA"]
    assert "'NA' in 1 row, taken for a class" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("labels", "is_measured"),
    [([1.5, 2.25, 7], True), (["1,5", "2,25", "7"], True), (range(18, 58), True), (range(40), False)],
)
def test_measurements_as_labels_are_named(classes_of, capsys, labels, is_measured):
    assert len(classes_of(labels)) == len(labels)
    assert ("look like measurements" in capsys.readouterr().err) == is_measured


def test_too_many_measurements_are_refused_as_such(classes_of, monkeypatch):
    monkeypatch.setattr(classes, "MAX_CLASSES", 5)
    with pytest.raises(PGCLError, match=r"the limit\. Values such as .* look like measurements"):
        classes_of(np.arange(9) + 0.5)


@pytest.mark.parametrize("is_old", [False, True])
def test_like_names_numbers_far_outside_the_fitted_range(imported, tmp_path, capsys, is_old):
    size, age, *x = np.random.default_rng(0).normal(50, 5, (4, 40))
    x = np.transpose(x)
    folder = imported(EDGES, table(size=size, age=age), x).store.path
    if is_old:  # as release 0.1.0 wrote it, with no ranges
        blocks = load_preparation(folder).by_type[""].model_dump()["blocks"]
        content = {"columns": {"id": "id"}, "details": [], "is_sparse": False, "blocks": blocks}
        write_manifest((folder := tmp_path / "old") / "preparation.json", "feature preparation", 1, content)
    assert not imported(EDGES, table(size=size + 5, age=age), x - 5, like=folder).report.counts["far_numbers"]
    assert "far outside" not in capsys.readouterr().err
    age[[7, 9]] = 500, -500
    assert imported(EDGES, table(size=size, age=age), x, like=folder).to_dict()["counts"]["far_numbers"] == 2
    assert "2 in 'age', first for 'n7'." in capsys.readouterr().err
    imported(EDGES, table(size=size, age=size), x * [1, 100], like=folder)
    assert "40 in column 2 of the matrix" in capsys.readouterr().err


def test_rare_counts_share_one_range(imported):
    first = imported("0,1\n", None, sp.eye_array(40, 100) * 3)
    later = sp.eye_array(40, 100, k=50).tolil()
    later[5, 70] = 90
    assert imported("0,1\n", None, later, like=first).report.counts["far_numbers"] == 1


@pytest.mark.filterwarnings("error::RuntimeWarning")
def test_a_huge_cell_is_named(imported):
    nodes = "id,size\nn0,1\nn1,{}\nn2,3\n"
    first = imported(EDGES, nodes.format(2))
    for cell, like in [("1e308", None), ("-1e308", first), ("1e60", first)]:
        with pytest.raises(PGCLError, match=rf"nodes\.csv, row 3: '{cell}' in 'size' is too large"):
            imported(EDGES, nodes.format(cell), like=like)
    with pytest.raises(PGCLError, match=r"row 2: column 1 is 1e\+308.*too large"):
        imported("0,1\n", None, np.array([1, 1e308]))


@pytest.mark.parametrize("drop_unknown", [False, True])
def test_dropping_is_not_advised_when_every_id_is_unknown(imported, file, drop_unknown):
    nodes = table(size=[1, 2])
    ids, strangers = InstanceIds(imported(EDGES, nodes).store), "source,target\nx,n0\nn1,z\n"
    for read in (
        lambda **options: imported(strangers, nodes, **options),
        lambda **options: imported(EDGES, nodes, '{"x": [1]}', **options),
        lambda **options: read_labels(file("id,label\nx,a\ny,b\nn0,\n"), ids, **options),
        lambda **options: read_ids(file("id\nx\n"), ids, **options),
        lambda **options: read_pairs(file(strangers), ids, **options),
    ):
        with pytest.raises(PGCLError, match=r"the id 'x' is unknown.*Every row has an unknown id") as raised:
            read(drop_unknown=drop_unknown)
        assert "--drop-unknown" not in str(raised.value)


def test_a_wide_sparse_matrix_is_not_called_damaged(imported, tmp_path):
    sp.save_npz(tmp_path / "x.npz", sp.csr_array((2, 300_000)))
    with pytest.raises(PGCLError, match=r"^\S+x\.npz has 300,000 columns; the limit is 200,000\.$"):
        imported("0,1\n", None, tmp_path / "x.npz")
