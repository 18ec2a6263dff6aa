"""Later tables against a store's schema: which column, which type, and what a cell means."""

import numpy as np
import pandas as pd
import pytest

import pgcl_dist
from pgcl_dist import PGCLError, import_tables
from pgcl_dist.graph.ids import InstanceIds
from pgcl_dist.tables.id_tables import read_ids, read_pairs
from pgcl_dist.tables.label_tables import labelled_type, read_labels
from tests.tables.graphs import said

ACCOUNTS = np.random.default_rng(0).permutation(40)
WANTED = {"31": "a", "12": "b", "25": "a", "18": "b"}
LABELS = pd.DataFrame({"account": list(map(int, WANTED)), "label": list(WANTED.values())})


@pytest.fixture(scope="module")
def ids(tmp_path_factory):
    """Whole numbers from 0 in a column `account`, so that any row number passes for an id."""
    nodes = pd.DataFrame({"account": ACCOUNTS, "visits": ACCOUNTS[::-1]})
    edges = pd.DataFrame({"payer": ACCOUNTS[1:], "payee": ACCOUNTS[:-1]})
    return InstanceIds(import_tables(edges, nodes, out=tmp_path_factory.mktemp("accounts") / "store").store)


@pytest.fixture(scope="module")
def films(tmp_path_factory):
    """Users 0 to 29 and `ann`; movies 0 to 19, which alone have a table."""
    edges = pd.DataFrame({"user": [*map(str, range(30)), "ann"], "movie": np.arange(31) % 20})
    movies = pd.DataFrame(
        {"code": range(20), "year": range(1990, 2010), "name": [f"m{i}" for i in range(20)]}
    )
    out = tmp_path_factory.mktemp("films") / "store"
    return import_tables({"user:movie": edges}, {"movie": movies}, out=out).store


def by_id(labels, ids):
    own, names = ids.take(labels.rows).to_pylist(), np.array(labels.class_names)
    if labels.target == "multi-label":
        return {node: set(names[y == 1]) for node, y in zip(own, labels.y, strict=True)}
    return dict(zip(own, names[labels.y] if labels.target == "class" else labels.y[:, 0], strict=True))


@pytest.mark.parametrize("counter", ["", "Unnamed: 0", "index", "level_0"])
@pytest.mark.parametrize("titles", [["account", "label"], ["customer", "segment"]])
def test_a_row_counter_never_beats_the_ids(ids, file, capsys, counter, titles):
    table = LABELS.set_axis(titles, axis=1)
    path = file(table.to_csv(index_label=counter))
    assert by_id(read_labels(path, ids), ids) == WANTED
    assert f"labels.csv: ids from '{titles[0]}', labels from '{titles[1]}'." in said(capsys)
    listed = file(table.iloc[:, :1].to_csv(index_label=counter))
    assert ids.take(read_ids(listed, ids).rows).to_pylist() == list(WANTED)
    assert set(by_id(read_labels(listed, ids, listed_class="x", min_classes=1), ids)) == set(WANTED)
    pairs = file(pd.DataFrame({"payee": [7, 9], "payer": [3, 5]}).to_csv(index_label=counter))
    assert ids.take(read_pairs(pairs, ids).rows.ravel()).to_pylist() == list("3579")


def test_a_labelling_tools_task_id_never_beats_the_ids(ids, file):
    tasks = LABELS.assign(id=[1, 2, 4, 5], annotator=1)
    assert by_id(read_labels(file(tasks.to_csv(index=False)), ids), ids) == WANTED
    renamed = file(tasks.rename(columns={"account": "ref"}).to_csv(index=False))
    with pytest.raises(PGCLError, match=r"any of 'id', 'ref' could hold the ids.*--id-column"):
        read_labels(renamed, ids)
    assert by_id(read_labels(renamed, ids, id_column="ref"), ids) == WANTED


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (",label\n0,a\n1,b\n", r"may hold row numbers.*--id-column 1"),
        (",customer,label\n0,900,a\n1,901,b\n", r"row 2: the id '900' is unknown"),
        (
            "visits,label\n3,a\n8,b\n",
            r"'visits' is not the id column of store, whose ids were imported from 'account'",
        ),
        ("account,label\nnumber,text\n3,a\n8,b\n", r"row 2: the id 'number'.*holds units"),
        (
            "account,label\n3,0\n4,1\n5,-1\n",
            r"'-1' beside the classes 0 to 1, which is ambiguous.*--keep-label",
        ),
        ("account,label\n3,a\n4,\"['a', 'b']\"\n", r"row 3: .* lists 2 labels.*--target multi-label"),
    ],
)
def test_where_two_readings_fit_the_table_is_refused(ids, file, content, message):
    with pytest.raises(PGCLError, match=message):
        read_labels(file(content), ids)


def test_an_index_is_the_ids_if_the_stores_were_one(imported, file, tmp_path):
    nodes = pd.DataFrame({"size": [0.5] * 5 + [1.5], "label": list("ababab")}, index=pd.RangeIndex(1, 7))
    ids = InstanceIds(imported("source,target\n1,2\n5,6\n", nodes).store)
    nodes[2:].to_parquet(tmp_path / "labels.parquet")
    for source in (nodes[2:], file(nodes[2:].to_csv()), tmp_path / "labels.parquet"):
        assert by_id(read_labels(source, ids), ids) == dict(zip("3456", "abab", strict=True))


def test_a_no_break_space_in_an_id_is_a_space(imported, file):
    ids = InstanceIds(imported("source,target\nOld Mill,New\u00a0Gate\n").store)
    assert len(read_labels(file("id,label\nOld\u00a0Mill,a\nNew Gate,b\n"), ids).rows) == 2


@pytest.mark.parametrize(
    ("content", "found"),
    [
        ("user,label\n1,a\n2,b\n", "user"),
        (",userId,label\n0,1,a\n1,2,b\n", "user"),
        ("code,label\n1,a\n2,b\n", "movie"),
        ("id,label\nann,a\n25,b\n", "user"),
        ("id,label\n", ""),
    ],
)
def test_a_label_table_names_its_type_by_header_or_ids(films, file, content, found):
    assert labelled_type([file(content)], InstanceIds(films)) == found


def test_labels_are_never_applied_to_another_type(films, file):
    for content, message in [
        ("id,label\n1,a\n2,b\n", r"fit the types movie and user.*--type"),
        ("id,label,name\n1,a,m1\n2,b,m2\n", r"fit the types movie and user.*--type"),
        ("user,movie,label\n1,1,a\n2,2,b\n", "any of 'user', 'movie'"),
    ]:
        with pytest.raises(PGCLError, match=message):
            labelled_type([file(content)], InstanceIds(films))
    movies, users = InstanceIds(films, "movie"), file("user,label\n1,a\n2,b\n")
    for read in (read_labels, read_ids):
        with pytest.raises(PGCLError, match=r"'user' names the type 'user', and ids of 'movie' are wanted"):
            read(users, movies)
    with pytest.raises(PGCLError, match="It is of the type 'user'"):
        read_labels({"ann": "a", "1": "b"}, movies)


def test_a_command_answers_for_the_type_that_its_labels_name(films, file, tmp_path, capsys):
    settings = {"pretrain.steps": 0, "tracking.enabled": False}
    encoder = pgcl_dist.pretrain(films, out=tmp_path / "run", **settings).encoder
    sheet = pgcl_dist.suggest(encoder, budget=40, labels=file("user,label\n1,a\n")).to_pandas()
    assert len(sheet) == 30 and "ids of the type 'user' from 'user'" in said(capsys)


def test_spellings_of_a_label_are_one_class_unless_kept(ids, file):
    first = file("account,label\n1,TRUE\n2,Gold\n3,gold\n4,Gold\n5,#REF!\n6,inf\n7,-1\n8,\"['Gold']\"\n")
    labels = read_labels(first, ids, more=[{1: True, 9: True}])
    assert by_id(labels, ids) == dict.fromkeys("19", "True") | dict.fromkeys("2348", "Gold")
    assert labels.class_named("true") == "True"
    assert labels.among(["GOLD", "tin"]).class_names == ["GOLD", "True", "tin"]
    assert read_labels(first, ids, keep_label=["gold", "-1"]).class_names == ["-1", "Gold", "TRUE", "gold"]


@pytest.mark.parametrize("classes", [["-1", "1"], ["-1", "-2", "0", "1"]])
def test_minus_one_is_a_class_of_two_or_on_a_scale(ids, classes):
    assert read_labels(dict(enumerate(classes)), ids).class_names == classes


@pytest.mark.parametrize(
    "cells",
    [
        ["1|2", "2", None],
        [["1", "2"], ["2"], []],
        [[1, 2], [2], []],
        [{"1", "2"}, {"2"}, set()],
        ['{"choices": ["1", "2"]}', "2", None],
    ],
)
def test_lists_of_labels_in_any_form_and_rows_with_none(ids, file, tmp_path, cells):
    table = pd.DataFrame({"account": [3, 4, 5], "tags": cells})
    table.to_parquet(tmp_path / "labels.parquet")
    for source in (table, file(table.to_csv(index=False)), tmp_path / "labels.parquet"):
        found = by_id(read_labels(source, ids, target="multi-label"), ids)
        assert found == {"3": {"1", "2"}, "4": {"2"}, "5": set()}


def test_rows_that_were_not_reached_are_not_rows_with_no_label(ids, file):
    sheet = pd.DataFrame({"id": ACCOUNTS, "label": ["a", None, "b", "a|b"] + [None] * 36})
    assert len(read_labels(sheet.assign(drawn="in doubt"), ids, target="multi-label").rows) == 4
    assert len(read_labels(sheet.replace({"b": "[]"}), ids, target="multi-label").rows) == 3
    with pytest.raises(PGCLError, match="row 6: the blank labels from here to the end are ambiguous"):
        read_labels(file(sheet.to_csv(index=False)), ids, target="multi-label")


def test_numbers_need_evidence_of_their_decimal_mark(ids, file):
    def read(content, **options):
        return list(by_id(read_labels(file(content), ids, target="number", **options), ids).values())

    with pytest.raises(PGCLError, match=r"row 2: '5\.821' in 'value' is ambiguous.*--decimal"):
        read("account;value\n3;5.821\n4;7\n")
    assert sorted(read("account;value\n3;5.821\n4;7\n", decimal=",")) == [7, 5821]
    assert sorted(read("account;value\n3;5.821\n4;7.5\n")) == [5.821, 7.5]
    assert sorted(read("account;value;area\n3;5.821;0.5\n4;7;2\n")) == [5.821, 7]
    assert sorted(read("account,value\n,EUR\n3,5.821\n4,7\n5,9\nTotal,21.821\n")) == [5.821, 7, 9]
    assert sorted(read("account,value\n3,1\n4,inf\n5,#DIV/0!\n6,2\n")) == [1, 2]
