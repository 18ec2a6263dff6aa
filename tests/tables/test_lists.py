import gzip
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pgcl_dist import PGCLError
from pgcl_dist.graph.ids import UNKNOWN, InstanceIds, save_ids
from pgcl_dist.tables.id_tables import read_ids, read_pairs
from pgcl_dist.tables.label_tables import read_labels
from pgcl_dist.tables.output import escape, unescape, write_table

IDS = ["007", "7", "NA", "9007199254740993", "Köln", "=1+1", "'=1+1", "a,b", "x'); DROP TABLE t;--", "-5"]


def ids_of(folder, count):
    return InstanceIds(
        SimpleNamespace(name="shop", path=folder, num_instances=count, node_types=None, types=[], events=None)
    )


@pytest.fixture(scope="module")
def ids(tmp_path_factory):
    folder = tmp_path_factory.mktemp("ids")
    save_ids(folder, ["name"], [[pa.array(IDS), pa.array([f"name {i}" for i in range(len(IDS))])]])
    return ids_of(folder, len(IDS))


def as_dict(labels):
    return {IDS[row]: labels.class_names[y] for row, y in zip(labels.rows, labels.y, strict=True)}


def test_ids_are_found_as_text(ids):
    assert ids.find(["7", "007", "07", "Ko\u0308ln", "7"]).tolist() == [1, 0, UNKNOWN, 4, 1]
    assert ids.details(np.array([2])).to_pylist() == [{"id": "NA", "name": "name 2"}]


def test_a_store_without_ids_counts_from_zero(tmp_path):
    ids = ids_of(tmp_path, 12)
    assert ids.details(slice(10, 12)).to_pydict() == {"id": ["10", "11"]}
    assert ids.find(["11", "12", "01"]).tolist() == [11, UNKNOWN, UNKNOWN]


@pytest.mark.parametrize(
    "content",
    [
        "id,label\n007,a\n7,\nNA,b\n",
        "007,a\n7,\nNA,b",
        "7,\n007,a\nNA,b\n007,a\n",
        "\ufeffID;Label\r\n007;a\r\n\r\n7;\\N\nNA;b\r;\r\n",
        "My labels\n\nnode id\tnote\tclass\n 007 \tx\t a\n   \n7\nNA\t\tb\n",
        "Labels, by hand,\nid,label,\n007,a,\n7,,\nNA,b,\n",
        'customer,segment\n"007", "a"\n7,\nNA,b\n',
        "label,id\na,007\n,7\nb,NA\n",
    ],
)
def test_untidy_labels_read_as_clean_ones(ids, file, content):
    labels = read_labels(file(content), ids)
    assert as_dict(labels) == {"007": "a", "NA": "b"}
    assert labels.blank_rows.tolist() == [1]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("id,label\n007,a\n\n8,b\n", r"labels.csv, row 4: the id '8' is unknown"),
        ("id,label\n007,a\n7,b\n007,b\n", r"row 4: '007' has two labels, 'b' here and 'a' in row 2"),
        ("id,label\n007,a\n7,a\n", r"row 2: every label is 'a', a single class"),
        ("id,x,z\n007,a,b\n", r"row 1: the columns are ambiguous.*--label-column"),
        ("id,label\n007,a\n7,b,c\n", r"row 3: '7,b,c' has 3 cells, not 2"),
        ('id,label\n007,a\n7,"b\nNA,a\n', r"row 3: a quote is left open"),
        ("id,label\n", "has no rows"),
        ("\n \n", "labels.csv is empty"),
        ("id,label\n7,a\nKöln,b\n".encode("cp1252"), r"row 3: 'K.ln,b' is not UTF-8.*--encoding"),
    ],
)
def test_bad_labels_name_the_file_row_and_value(ids, file, content, message):
    with pytest.raises(PGCLError, match=message):
        read_labels(file(content), ids)


def test_a_class_may_be_named_like_a_column(ids, file):
    assert as_dict(read_labels(file("NA,target\n7,source\n"), ids)) == {"NA": "target", "7": "source"}


def test_several_label_tables_are_read_as_one(ids, file):
    first, blank = file("id,label\n7,a\n", "first.csv"), file("id,label\nNA,\n", "blank.csv")
    assert as_dict(read_labels(blank, ids, more=[first, {"NA": "b"}])) == {"7": "a", "NA": "b"}
    with pytest.raises(PGCLError, match=r"labels.csv, row 1: '7' has two labels.*first.csv, row 2"):
        read_labels(first, ids, more=[file("7,b\n")])


def test_options_name_an_encoding_and_drop_unknown_ids(ids, file):
    path = file(gzip.compress("id,label\n7,é\n8,a\nKöln,b\n".encode("utf-16")), "labels.csv.gz")
    labels = read_labels(path, ids, encoding="utf-16", drop_unknown=True)
    assert (as_dict(labels), labels.num_dropped) == ({"7": "é", "Köln": "b"}, 1)


@pytest.mark.parametrize(
    "source",
    [
        pd.DataFrame({"id": [7, 9007199254740993, -5], "label": [1, 2, None]}),
        pd.Series([1, 2], index=["7", "9007199254740993"]),
        {7: 1, "9007199254740993": "2"},
        [(7, 1), (9007199254740993, 2)],
        pd.Series([1, "2", pd.NA], index=[7, "9007199254740993", "NA"]),
    ],
)
def test_labels_from_python_objects(ids, source):
    assert as_dict(read_labels(source, ids)) == {"7": "1", "9007199254740993": "2"}


def test_id_lists_and_pairs_keep_their_order(ids, file):
    assert read_ids(file("NA\n\n007\nNA\n"), ids).rows.tolist() == [2, 0]
    assert read_ids(file("customer\nKöln\n"), ids).rows.tolist() == [4]
    assert read_ids(pd.Series([7, -5]), ids).rows.tolist() == [1, 9]
    assert read_pairs(file("who,whom\nNA,7\n007,NA\n"), ids).rows.tolist() == [[2, 0], [1, 2]]
    assert read_pairs(file("NA 7\n007   NA\n"), ids).rows.tolist() == [[2, 0], [1, 2]]
    assert read_pairs(file("score,to,from\n1,NA,7\n"), ids).rows.tolist() == [[1], [2]]


@pytest.mark.parametrize("name", ["out.csv", "out.TSV", "out.csv.gz", "o[u]t's.parquet"])
def test_what_we_write_reads_back(ids, tmp_path, name):
    labels = ["@a", "+b"] * 5
    chunks = [{"id": IDS[part], "label": labels[part]} for part in (slice(4), slice(4, None))]
    assert write_table(tmp_path / name, chunks) == len(IDS)
    assert as_dict(read_labels(tmp_path / name, ids)) == dict(zip(IDS, labels, strict=True))


def test_formulas_are_escaped_in_text_files_only(tmp_path):
    table = {"=id": ["=1+1", "-5", "-5+1"], "score": [-0.5, 1.0, None]}
    write_table(tmp_path / "out.csv", table)
    write_table(tmp_path / "out.parquet", table)
    assert (tmp_path / "out.csv").read_text() == "'=id,score\n'=1+1,-0.5\n-5,1\n'-5+1,\n"
    assert pq.read_table(tmp_path / "out.parquet").to_pydict() == table


def test_a_failed_write_keeps_the_old_file(file):
    def chunks():
        yield {"id": ["a"]}
        raise KeyboardInterrupt

    path = file("old")
    with pytest.raises(KeyboardInterrupt):
        write_table(path, chunks())
    assert [entry.read_text() for entry in path.parent.iterdir()] == ["old"]


@given(st.lists(st.text("'=+-@\t1.a", max_size=4), min_size=1, max_size=30))
def test_escaping_is_reversible(texts):
    escaped = escape(pa.array(texts))
    assert unescape(escaped).to_pylist() == texts
    assert not any(text.startswith(("=", "+", "@", "\t")) for text in escaped.to_pylist())
