"""Times and columns on edges: how they are read, and how a store keeps them."""

import json
from datetime import UTC, date, datetime, timedelta

import numpy as np
import pyarrow as pa
import pytest

from pgcl_dist import PGCLError
from pgcl_dist.graph.edge_split import split_edges
from pgcl_dist.graph.events import ALWAYS, DAY, format_time
from pgcl_dist.graph.id_order import in_id_order
from pgcl_dist.graph.ids import InstanceIds, ids_of
from pgcl_dist.graph.store import GraphStore
from pgcl_dist.tables.graph_reader import read_additions
from pgcl_dist.tables.label_tables import labelled_moments, read_labels
from pgcl_dist.tables.options import ImportOptions
from pgcl_dist.tables.timed_rows import PastPlaces
from pgcl_dist.tables.times import parse_time, parse_times, time_in
from tests.tables.graphs import edges_of, roles_of, said

PAYMENTS = """\
source,target,time,amount,channel,payer_email
a,b,2024-01-03,5,Web,a@x.org
b,c,2024-01-01 09:30,,shop,b@x.org
a,b,2024-01-02,7,web,a@x.org
c,c,2024-01-04,1,,b@x.org
"""
NEW_YEAR = datetime(2024, 1, 1, tzinfo=UTC).timestamp()


def events_of(store):
    """Those of the first relation, as (source, target, time, numbers..., categories...)."""
    ids, own = ids_of(store).take().to_pylist(), store.events.relations[0]
    return [
        (
            *(ids[own.sources[row]], ids[own.targets[row]], format_time(own.times[row], store.events.unit)),
            *(None if np.isnan(number) else number for number in own.columns.numbers[row].tolist()),
            *([*names, None][c] for names, c in zip(own.columns.categories.values(), codes, strict=True)),
        )
        for row, codes in enumerate(own.columns.codes)
    ]


def node_times(store):
    times = (format_time(time, store.events.unit) for time in store.events.node_times)
    return dict(zip(ids_of(store).take().to_pylist(), times, strict=True))


def test_every_row_is_an_event_in_the_order_of_time(imported):
    result = imported(PAYMENTS)
    assert events_of(result.store) == [
        ("b", "c", "2024-01-01 09:30:00", None, "shop"),
        ("a", "b", "2024-01-02", 7, "web"),
        ("a", "b", "2024-01-03", 5, "web"),
        ("c", "c", "2024-01-04", 1, None),
    ]
    own = result.store.events.relations[0]
    assert [part.tolist() for part in own.by_source] == [[0, 2, 3, 4], [1, 2, 0, 3]]
    assert [part.tolist() for part in own.by_target] == [[0, 0, 2, 4], [1, 2, 0, 3]]
    assert node_times(result.store) == {"a": "2024-01-02"} | dict.fromkeys("bc", "2024-01-01 09:30:00")
    assert result.schema.edges[0].columns == {
        "amount": "number",
        "channel": "category",
        "payer_email": "identifying",
    }
    assert not any(b"x.org" in (result.store.path / file).read_bytes() for file in result.store.files)
    assert edges_of(result) == {"": {"a-b": 2, "b-c": 1}}


def test_only_times_or_columns_change_the_format(imported):
    def version(result):
        return json.loads((result.store.path / "store.json").read_text())["format_version"]

    assert version(imported("source,target,weight,note\na,b,2,x\nb,c,3,y\n")) == 2
    assert version(imported("Source,Target,Type,Id\na,b,Undirected,0\nb,c,Undirected,1\n")) == 1
    untimed = imported(PAYMENTS, ignore="time")
    assert version(untimed) == 3 and untimed.store.events.unit is None
    assert (untimed.store.events.relations[0].times == ALWAYS).all()


@pytest.mark.parametrize(
    ("cell", "time_format", "shown"),
    [
        ("1704101400", "unix s", "2024-01-01 09:30:00"),
        ("1704101400500", "unix ms", "2024-01-01 09:30:00.5"),
        ("20240131", "yyyymmdd", "2024-01-31"),
        ("2024-01-01T11:30:00+02:00", "date", "2024-01-01 09:30:00"),
        ("1/31/2024 9:30 PM", "date mdy", "2024-01-31 21:30:00"),
        ("-12.5", "number", "-12.5"),
    ],
)
def test_spellings_of_a_time(imported, cell, time_format, shown):
    result = imported(f"timestamp,sender,receiver\n{cell},a,b\n")
    assert result.schema.edges[0].time_format == time_format
    assert events_of(result.store) == [("a", "b", shown)]
    assert parse_time(shown, result.store.events.unit) == result.store.events.span[0]


def dated(cells):
    return "source,target,date\n" + "".join(f"a,n{row},{cell}\n" for row, cell in enumerate(cells))


def days_from(first, count, spelling, step=1):
    return [(first + timedelta(step * day)).strftime(spelling) for day in range(count)]


SHORT_DATES = ["991130", "991201", "991231", "000101", "000229"]


@pytest.mark.parametrize(
    ("cells", "time_format", "note"),
    [
        (SHORT_DATES, "yymmdd", "was read as dates, so 991231 is 1999-12-31"),
        (days_from(date(2023, 12, 1), 60, "%y%m%d"), "yymmdd", "240129 is 2024-01-29"),
        (days_from(date(2023, 12, 1), 60, "%d%m%y"), "number", "may hold dates"),
        (days_from(date(2009, 1, 15), 40, "%Y%m", 30), "number", "may hold dates"),
        (days_from(date(1968, 12, 1), 60, "%y%m%d"), "number", "may hold dates"),  # 68 would be 2068
        (range(930101, 930130), "number", "may hold dates"),
        ([*SHORT_DATES * 500, "991232"], "number", None),
        ([101, 102, 201, 202, 301], "number", None),
    ],
)
def test_six_digits_are_dates_only_where_nothing_else_fits(imported, cells, time_format, note):
    result = imported(dated(cells))
    assert result.schema.edges[0].time_format == time_format
    notes = [each for each in result.report.notes if "time_format" in each]
    assert [note in each for each in notes] == ([True] if note else [])


def test_a_graph_with_six_digit_dates_reads_all_its_dates_so(imported):
    nodes = "id,close_date\na,000301\n" + "".join(f"n{row},991231\n" for row in range(5))
    first = imported(dated(SHORT_DATES), nodes)
    times = first.store.events.relations[0].times
    assert (np.diff(times) / DAY).tolist() == [1, 30, 1, 59]
    assert time_in(first.store, 991231) == time_in(first.store, "1999-12-31") == times[2]
    assert time_in(first.store, "000101") == times[3]
    own = first.store.events.node_columns[0]  # a snapshot blanks these where they are yet to come
    assert list(own.dates) == ["close_date"] and own.numbers.min() == times[2] / DAY
    later = imported("source,target,date\nn0,n1,000302\n", append=first)
    assert format_time(later.store.events.span[1], "date") == "2000-03-02"


@pytest.mark.parametrize("dates", [("991202", "991203"), ("15/03/1999", "16/03/1999")])
def test_on_a_graph_of_six_digit_dates_those_of_a_label_table_are_not_overlooked(imported, file, dates):
    ids = InstanceIds(imported(dated(SHORT_DATES)).store)
    with pytest.raises(PGCLError, match="'date' is ambiguous, as the graph has later data"):
        labelled_moments([file("id,label,date\nn0,a,{}\nn1,b,{}\n".format(*dates))], ids)


def test_six_digits_stay_numbers_where_the_schema_says_so(imported, file):
    schema = imported(dated(SHORT_DATES)).schema.to_yaml().replace("yymmdd", "number")
    first = imported(dated(SHORT_DATES), schema=file(schema, "schema.yaml"))
    for result in (first, *(imported(dated(SHORT_DATES), **{how: first}) for how in ("like", "append"))):
        assert result.store.events.unit == "number" and tuple(result.store.events.span) == (101, 991231)
    assert time_in(first.store, 991231) == 991231


def test_one_parser_reads_options_and_cells():
    spellings = ["2024", "2024-01-01", "1 Jan 2024", "1704067200", "Mon Jan 1 01:00:00 +0100 2024", None]
    np.testing.assert_array_equal(parse_times(pa.array(spellings), "date", str), [NEW_YEAR] * 5 + [np.nan])
    assert parse_time(datetime(2024, 1, 1, tzinfo=UTC), "date") == NEW_YEAR
    for value, unit, message in [
        ("60", "date", "times are dates"),
        ("01/02/2024", "date", "2024-02-01 .day first. or 2024-01-02 .month first"),
        ("2024-01-01 9:75", "date", "cannot be read"),
        ("2024-01-01", "number", "plain numbers"),
        ("60", None, "this one has none"),
    ]:
        with pytest.raises(PGCLError, match=message):
            parse_time(value, unit)


def test_a_later_table_shows_its_own_order_of_day_and_month(imported, file):
    def read(ids, *cells):
        labels = file("id,label,time\n" + "".join(f"a,x,{cell}\n" for cell in cells))
        return [format_time(time, "date") for time in labelled_moments([labels], ids).times]

    of_iso, of_mdy = (InstanceIds(imported(dated([own])).store) for own in ("2024-01-31", "1/31/2024"))
    for cells in (["01/02/2024", "31/01/2024"], ["2/1/2024", "1/31/2024"], ["01.02.2024", "31.01.2024"]):
        assert read(of_iso, *cells) == ["2024-02-01", "2024-01-31"]
    with pytest.raises(PGCLError, match="row 3: the order of day and month is in doubt"):
        read(of_mdy, "01/02/2024", "13/04/2024")  # one typo must not turn the other dates round
    assert read(of_mdy, "01/02/2024") == read(of_mdy, "01.02.2024") == ["2024-01-02"]
    for cells, message in [
        (["2024-01-31", "01/02/2024"], r"row 3: .*2024-02-01 \(day first\) or 2024-01-02 \(month first\)"),
        (["31/01/2024", "1/31/2024"], "row 2: the order of day and month is in doubt"),
        (["24-01-31"], "in doubt"),  # the year may be first
        (["31/01/2024", "30/01/2024", "soon"], "row 4: 'soon' cannot be read as a time"),
    ]:
        with pytest.raises(PGCLError, match=message):
            read(of_iso, *cells)


def test_a_label_table_without_rows_is_not_too_late(imported, file):
    ids, labels = InstanceIds(imported(PAYMENTS).store), file("id,label,time\n")
    placement = PastPlaces(ids, ids, NEW_YEAR).of_labels
    for target in ("class", "number", "multi-label"):
        with pytest.raises(PGCLError, match="it has no rows"):
            read_labels(labels, ids, target=target, placement=placement)
    assert not len(read_labels(labels, ids, placement=placement, min_classes=0).rows)  # as `suggest` reads


def test_a_time_that_cannot_be_read_is_named(imported, capsys):
    laps = "source,target,time\na,b,1:34:50.616\nb,c,1:35:02.110\n"
    result = imported(laps)
    assert result.store.events is None and "a duration" in " ".join(result.report.notes)
    with pytest.raises(PGCLError, match=r"'1:34:50\.616', which is a duration"):
        imported(laps, time_column="time")
    mistyped = "source,target,date\na,b,2024-01-01\nb,c,2024-02-31\nc,a,2024-01-05\n"
    assert imported(mistyped).store.events is None
    assert "row 3: '2024-02-31'" in said(capsys)
    with pytest.raises(PGCLError, match="row 3: '2024-02-31'"):  # its edges would be seen too early
        imported(mistyped, "id,created_at\na,2023-01-01\nb,2023-01-01\nc,2023-01-01\n")
    with pytest.raises(PGCLError, match=r"are dates, and 'time' of .* has plain numbers"):
        imported("source,target,time\na,b,3\n", "id,date\na,2023-01-01\nb,2023-01-02\n")
    with pytest.raises(PGCLError, match="No table has the column 'when' for --time-column"):
        imported(PAYMENTS, time_column="when")


def test_an_edge_is_no_earlier_than_its_nodes(imported):
    nodes = "id,born,size,colour\na,1,10,red\nb,5,,red\nc,2,30,blue\n"
    result = imported("source,target,day\na,b,3\na,c,4\nb,c,\n", nodes, time_column="born,day")
    assert events_of(result.store) == [("a", "c", "4"), ("a", "b", "5"), ("b", "c", "5")]
    assert node_times(result.store) == {"a": "1", "b": "5", "c": "2"}
    assert (result.report.counts["moved_events"], result.report.counts["missing_times"]) == (1, 1)
    (columns,) = result.store.events.node_columns
    np.testing.assert_array_equal(columns.numbers[:, columns.number_names.index("size")], [10, np.nan, 30])
    assert (columns.categories, columns.codes.tolist()) == ({"colour": ["blue", "red"]}, [[1], [1], [0]])


SIGNUPS = "id,signup_date\na,2023-01-01\nb,2023-01-02\n"


def test_an_empty_time_is_the_last_of_the_graph(imported):
    result = imported("source,target,paid_at\na,b,2024-01-01\nb,a,NA\na,b,2024-03-01\n", SIGNUPS + "c,\n")
    assert [time for *_, time in events_of(result.store)] == ["2024-01-01", "2024-03-01", "2024-03-01"]
    assert node_times(result.store)["c"] == "2024-03-01" and result.report.counts["missing_times"] == 2


@pytest.mark.parametrize(("title", "cell"), [("sent_time", "2024-01-01"), ("event_ts", "1704067200")])
def test_other_names_of_a_time(imported, title, cell):
    result = imported(f"source,target,{title},wait_time\na,b,{cell},7\n", SIGNUPS)
    assert events_of(result.store) == [("a", "b", "2024-01-01", 7)]


def test_the_user_chooses_a_time_only_if_other_tables_have_one(imported):
    edges = "source,target,order_date,ship_date\na,b,2024-01-01,2024-01-03\n"
    assert imported(edges).store.events.unit is None
    with pytest.raises(PGCLError, match=r"'order_date', 'ship_date' may say.*--time-column order_date"):
        imported(edges, SIGNUPS)
    assert events_of(imported(edges, SIGNUPS, time_column="order_date").store)[0][2] == "2024-01-01"
    edges, nodes = "source,target,time\na,b,2024-01-01\n", SIGNUPS.replace("signup_date", "placed")
    with pytest.raises(PGCLError, match="--numbers placed"):
        imported(edges, nodes)
    assert imported(edges, nodes, numbers="placed").schema.nodes[0].columns == {"placed": "date"}


def test_an_overwritten_time_is_a_feature_only_without_times(imported, file):
    nodes = "id,last_login,last_seen\na,2024-05-01,1714521600\nb,2024-02-01,1706745600\n"
    edges = "source,target,sent_at,updated_at\na,b,2024-01-01,2024-06-01\n"
    result = imported([file(edges, "first.csv"), file(edges, "second.csv")], nodes)
    assert result.schema.nodes[0].columns == {"last_login": "ignored", "last_seen": "ignored"}
    assert events_of(result.store) == [("a", "b", "2024-01-01")] * 2
    assert "'last_login' was left out, as later events overwrite it" in " ".join(result.report.notes)
    untimed = imported("source,target\na,b\n", nodes)
    assert untimed.schema.nodes[0].columns == {"last_login": "date", "last_seen": "number"}


def test_a_status_that_tells_of_a_later_date_is_left_out(imported):
    rows = (
        f"n{n},{'2024-06-01,cancelled,0' if n % 3 else ',active,1'},{'free' if n % 2 else 'plus'}\n"
        for n in range(60)
    )
    nodes, edges = (
        "id,cancelled_on,status,is_active,plan\n" + "".join(rows),
        "source,target,time\nn0,n1,2024-01-01\n",
    )
    result = imported(edges, nodes)
    kinds = {"cancelled_on": "date", "status": "ignored", "is_active": "ignored", "plan": "category"}
    assert result.schema.nodes[0].columns == kinds
    assert "'status' was left out, as it tells whether 'cancelled_on'" in " ".join(result.report.notes)
    assert imported(edges, nodes, categories="status").schema.nodes[0].columns["status"] == "category"
    assert imported("source,target\nn0,n1\n", nodes).schema.nodes[0].columns["status"] == "category"


def test_the_kinds_of_edge_columns_can_be_stated(imported, file):
    edges = "source,target,code,size\na,b,1,2\nb,c,2,3\na,c,1,tiny\n"
    result = imported(edges, categories="code", ignore="size")
    assert roles_of(result)["code"] == "category" and roles_of(result)["size"] == "left out"
    schema = file(result.schema.to_yaml().replace("size: ignored", "size: category"), "schema.yaml")
    assert events_of(imported(edges, schema=schema).store)[0] == ("a", "b", "", "1", "2")


@pytest.mark.parametrize("cell", ["(139.93)", "139.93-"])
def test_a_bad_number_on_an_edge_stops_the_import(imported, cell):
    edges = f"source,target,amount\na,b,1.5\nb,c,{cell}\na,c,3\n"
    with pytest.raises(PGCLError, match=r"row 3: .*139\.93.* in 'amount' is not a finite number.*--ignore"):
        imported(edges)
    first = imported(edges, ignore="amount")
    assert imported(edges, append=first).store.events is None


def test_numbers_among_many_marks_on_edges_are_categories(imported):
    result = imported("source,target,place\n" + "a,b,1\nb,c,2\na,c,R\n" * 50)
    assert result.schema.edges[0].columns == {"place": "category"}


def test_missing_values_on_edges_are_counted(imported):
    rows = "a,b,1,,web\nb,c,,inf,web\na,c,2,#DIV/0!,\nc,d,3,4,shop\n"
    counts = imported("source,target,weight,amount,channel\n" + rows).to_dict()["counts"]
    assert (counts["missing_edge_values"], counts["missing_weights"], counts["missing_values"]) == (4, 1, 0)


def test_appending_gives_the_store_of_all_rows(imported):
    week = "channel,target,source,Time,amount\napp,d,a,1704500000,9\n"
    first = imported(PAYMENTS, directed=True)
    whole = imported(PAYMENTS + "a,d,2024-01-06 00:13:20,9,app,\n", directed=True)
    assert imported(week, append=first).store.fingerprint == whole.store.fingerprint
    assert events_of(imported(week, like=first).store) == events_of(whole.store)[-1:]
    with pytest.raises(PGCLError, match="no column 'time', which holds the times"):
        imported("source,target\na,d\n", append=first)


def test_appended_edges_may_bring_nodes_to_a_list_of_ids(imported):
    grown = imported(
        "source,target,time\nb,c,7\n", append=imported("source,target,time\na,b,1\n", "id\na\nb\n")
    )
    assert events_of(grown.store) == [("a", "b", "1"), ("b", "c", "7")]
    assert node_times(grown.store) == {"a": "", "b": "", "c": "7"}


def test_new_nodes_and_edges_bring_their_events(imported, file):
    store = imported(PAYMENTS, "id,age\na,1\nb,2\nc,3\n").store
    edges, nodes = file("source,target,amount\ne,a,2\nd,b,3\n", "new.csv"), file("id,age\ne,5\nd,4\n")
    grown, _ = read_additions(InstanceIds(store), edges, nodes, None, ImportOptions(option_prefix="--new-"))
    before, after = grown.cut(np.array([0, 1, 4]))
    assert events_of(before) == events_of(store)[1:3]
    assert events_of(after) == [*events_of(before), ("e", "a", "2024-01-04", 2, None)]
    assert after.events.node_columns[0].numbers.tolist() == [[1], [2], [5]]
    assert after.num_edges == 2


def test_copies_keep_the_events_that_they_may(imported):
    rows = np.random.default_rng(0).integers(0, [12, 12, 50], (200, 3))
    edges = "source,target,time\n" + "".join(f"{u},{v},{time}\n" for u, v, time in rows)
    store = imported(edges, "id,size\n" + "".join(f"{n},{n}\n" for n in range(20)[::-1])).store
    in_order = in_id_order(store)[0]
    assert sorted(events_of(in_order)) == sorted(events_of(store))
    assert in_order.events.node_columns[0].numbers[:, 0].tolist() == list(range(20))
    split = split_edges(in_order, 0)
    held = {frozenset(map(str, pair)) for part in (split.val, split.test) for pair in part.positive.T}
    train, kept = split.train.events.relations[0], [e for e in events_of(in_order) if {*e[:2]} not in held]
    assert list(zip(map(str, train.sources), map(str, train.targets), strict=True)) == [e[:2] for e in kept]


def test_damaged_events_are_refused_without_checksums(imported):
    path = imported(PAYMENTS).store.path
    (path / "checksums.json").unlink()
    assert GraphStore(path).events is not None
    np.save(path / "events" / "relation0_sources.npy", np.full(4, 99, np.int32))
    with pytest.raises(PGCLError, match="damaged"):
        GraphStore(path)
