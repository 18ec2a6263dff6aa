"""What spreadsheets and DataFrames do to ids, dates and the last row."""

import datetime

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from pgcl_dist import PGCLError
from pgcl_dist.tables.node_columns import UNREAD_DATES
from pgcl_dist.tables.reading import dates
from pgcl_dist.tables.reading.values import as_numbers
from tests.tables.graphs import ids_of, pairs_of, roles_of, said

EDGES = "source,target\na,b\nb,c\n"


def dated(*cells, title="seen"):
    return pd.DataFrame({"id": list("abc"), title: cells}).to_csv(index=False)


@pytest.mark.parametrize(
    ("edges", "nodes", "ids", "pairs"),
    [
        ("4,5.0\n5,6.0\n1e+05,4.0\n", None, "4 5 6 100000", "4-5 5-6 100000-4"),
        ("4,5.0\n", "id\n4\n5\n", "4 5", "4-5"),
        ("4,5\n", "id\n4.0\n5.0\n", "4.0 5.0", "4.0-5.0"),
        ("4.0,5.0\n", None, "4.0 5.0", "4.0-5.0"),
        ("4,4.0\n4.0,4.1\n", None, "4 4.0 4.1", "4-4.0 4.0-4.1"),
        ("4,4.0\n", "id\n4\n4.0\n", "4 4.0", "4-4.0"),
    ],
)
def test_a_whole_float_is_that_number_unless_ids_have_fractions(imported, edges, nodes, ids, pairs):
    result = imported(f"source,target\n{edges}", nodes)
    assert (ids_of(result), pairs_of(result)) == (ids.split(), set(pairs.split()))


@pytest.mark.parametrize(("old", "new"), [("1,2", "2.0,3\n2,3.0"), ("1.0,2.0", "2,3")])
def test_new_edges_find_old_nodes_in_either_spelling(imported, old, new):
    grown = imported(f"source,target\n{new}\n", append=imported(f"source,target\n{old}\n").store)
    assert (grown.store.num_nodes, grown.store.num_pairs) == (3, 2)


@pytest.mark.parametrize(
    ("edges", "nodes", "place"),
    [
        ("source,target\n1,2\n2,4.56789E+17\n", None, r"edges\.csv, row 3"),
        ("source;target\n1;4,5E+12\n", None, r"edges\.csv, row 2"),
        ("source,target\n1,2\n", "id\n1\n2\n4.56789E+17\n", r"nodes\.csv, row 4"),
        (pd.DataFrame({"u": [1, 2], "v": [2, 4.56789e17]}), None, "the edge table, row 2"),
    ],
)
def test_rounded_ids_are_refused(imported, edges, nodes, place):
    with pytest.raises(PGCLError, match=rf"{place}: the id '4.*spreadsheet has rounded the ids"):
        imported(edges, nodes)


@pytest.mark.parametrize(
    ("spelling", "notation"),
    [
        ("%d/%m/%Y", dates.DAY_FIRST),
        ("%d.%m.%y %H:%M", dates.DAY_FIRST),
        ("%m-%d-%Y %I:%M %p", dates.MONTH_FIRST),
        ("%m/%d/%y", dates.MONTH_FIRST),
        *((own, dates.SPELLED) for own in ("%d-%b-%y", "%B %d, %Y", "%d %B %Y", "%d%b%Y", "%Y.%m.%d")),
        ("%a, %d %b %Y %H:%M:%S GMT", dates.SPELLED),
        ("%a %b %d %H:%M:%S +0000 %Y", dates.MONTH_FIRST),
        ("%Y年%m月%d日", dates.SPELLED),
    ],
)
def test_any_day_comes_back_from_a_usual_spelling(spelling, notation):
    days = np.random.default_rng(0).integers(0, 30_000, 300)
    cells = [(datetime.date(1970, 1, 1) + datetime.timedelta(int(day))).strftime(spelling) for day in days]
    numbers, is_misfit = as_numbers(pa.array([*cells, None, "31/02/2024", "soon"]), notation)
    assert numbers[:-3].tolist() == days.tolist() and is_misfit[-3:].tolist() == [False, True, True]


def test_dates_are_the_same_feature_in_any_spelling(imported):
    spellings = {
        "id": list("abc"),
        "iso": ["2024-02-01", "2024-02-13", "2024-03-05"],
        "british": ["01/02/2024", "13/02/2024", "05/03/2024"],
        "american": ["2/1/2024", "2/13/2024", "3/5/2024"],
        "mixed": ["1 Feb 2024", "Feb 13th, 2024", "2024-03-05"],
    }
    x = imported(EDGES, pd.DataFrame(spellings).to_csv(index=False)).store.x[:]
    assert x.shape == (3, 4) and (x == x[:, :1]).all() and x[0, 0] < x[1, 0] < x[2, 0]


def test_an_ambiguous_order_is_named_and_can_be_settled(imported, capsys):
    nodes = (
        "id,seen,paid,born\na,01/01/2024,1.2.2024,24-01-31\nb,01/02/2024,3.4.2024,24-02-15\nc,,,25-03-01\n"
    )
    roles = roles_of(imported(EDGES, nodes))
    assert roles["seen"] == roles["born"] == UNREAD_DATES and roles["paid"].endswith("day first")
    assert "nodes.csv, row 3: '01/02/2024' in 'seen' is ambiguous" in said(capsys)
    with pytest.raises(PGCLError, match="--date-order dmy"):
        imported(EDGES, nodes, numbers="seen")
    assert roles_of(imported(EDGES, nodes, date_order="mdy"))["seen"].endswith("month first")
    beside = "id,seen,left,born\na,01/02/2024,13/01/2024,30/1/90\nb,,01/13/2024,\nc,,14/01/2024,\n"
    assert roles_of(imported(EDGES, beside))["seen"].endswith("day first")
    assert "row 3: '01/13/2024' in 'left' is not a date with the day first" in said(capsys)


def test_a_preparation_keeps_its_order_of_day_and_month_and_its_other_columns(imported):
    first = imported(EDGES, dated("2/1/2024", "2/13/2024", "3/5/2024"))
    ambiguous = dated("2/1/2024", "2/1/2024", "3/5/2024")
    assert imported(EDGES, ambiguous, like=first).store.x[[0, 2]].tolist() == first.store.x[[0, 2]].tolist()
    with pytest.raises(PGCLError, match="is ambiguous"):
        imported(EDGES, ambiguous, like=imported(EDGES, dated("2024-02-01", "2024-02-13", "2024-03-05")))
    sizes = imported(EDGES, dated(1, 2, 3))
    with pytest.raises(PGCLError, match="'13/2/2024' in 'seen' is not a finite number"):
        imported(EDGES, dated(*["13/2/2024"] * 3), like=sizes)
    later = "id,seen,born\na,1,13/2/2024\nb,2,14/2/2024\nc,3,15/2/2024\n"
    assert imported(EDGES, later, like=sizes).store.fingerprint == sizes.store.fingerprint


def test_a_totals_row_is_no_node_and_no_feature(imported):
    nodes = "id,town,size\na,X,1\nb,X,2\nc,Y,3\n"
    clean = imported(EDGES, nodes).store.fingerprint
    for last in (",GRAND TOTAL:,6", "Sum"):
        result = imported(EDGES, f"{nodes}{last}\n\n")
        assert result.store.fingerprint == clean and "holds totals" in " ".join(result.report.notes)


def test_totals_below_edges_and_frames_go_and_a_node_called_sum_stays(imported):
    assert ids_of(imported("source,target,weight\na,b,1\nb,c,2\nTotal,,3\n")) == list("abc")
    assert ids_of(imported("source,target\n1,2\n2,3\nTotal,5\n")) == list("123")
    assert ids_of(imported(EDGES, pd.DataFrame({"id": [*"abc", "Total"], "n": [1, 2, 3, 6]}))) == list("abc")
    assert "sum" in ids_of(imported(EDGES + "c,sum\n", "id,n\na,1\nb,2\nc,3\nsum,6\n"))
