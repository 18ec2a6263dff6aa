"""From bytes to cells: quoting, indexes, row names, units, and cells as numbers and dates."""

import csv
import io

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pgcl_dist import PGCLError
from pgcl_dist.tables.reading import dates, values
from pgcl_dist.tables.reading.database import open_database
from pgcl_dist.tables.reading.layout import Hints
from pgcl_dist.tables.reading.quoting import records
from pgcl_dist.tables.reading.sources import open_table
from tests.tables.graphs import ids_of

PAIRS = [[f"a{i}", f"b{i}"] for i in range(800)]


@pytest.fixture(scope="module")
def read():
    with open_database() as database:

        def header_and_rows(source, with_index=False, **hints):
            database.converted.clear()
            table = open_table(database, source, "the table", Hints(**hints), with_index)
            cells = ", ".join(map(table.text, range(len(table.columns))))
            with table.reading():
                return [table.columns, *map(list, database.run(f"SELECT {cells} FROM {table.rows}"))]

        yield header_and_rows


def joined(rows, separator):
    return "".join(separator.join(row) + "\n" for row in rows)


@given(
    st.lists(st.lists(st.text('a\\", \n', max_size=5).map(str.strip), min_size=2, max_size=2), max_size=4),
    st.sampled_from(",\t"),
    st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
)
def test_standard_quoting_comes_back_wherever_a_block_ends(rows, separator, quoting):
    csv.writer(text := io.StringIO(), delimiter=separator, quoting=quoting, lineterminator="\n").writerows(
        rows
    )
    if separator == "," or "\n" not in "".join(map("".join, rows)):
        for blocks in ([text.getvalue()], text.getvalue().splitlines(keepends=True)):
            assert list(records(blocks, separator, is_strict=True)) == rows


@pytest.mark.parametrize("closed", [False, True])
def test_a_stray_quote_in_a_tsv_is_a_character(read, file, closed):
    rows = [["source", "target"], *map(list, PAIRS)]
    rows[301][1], rows[701][1] = '"b', '12"' if closed else "12"
    assert read(file(joined(rows, "\t"))) == rows


def test_a_tsv_may_still_quote_a_cell_of_several_lines(read, file):
    rows = [["id", "text"], ["a", 'one\n"two"\nthree'], ["b", "tab\there"], ["c", "x"]]
    assert read(file(pd.DataFrame(rows[1:], columns=rows[0]).to_csv(sep="\t", index=False))) == rows


@pytest.mark.parametrize("closed", [False, True])
def test_a_stray_quote_in_a_csv_is_named_with_its_row(read, file, closed):
    rows = [["source", "target"], *map(list, PAIRS)]
    rows[301][1], rows[701][1] = '"b', '12"' if closed else "12"
    with pytest.raises(PGCLError, match="row 302: a quote is left open"):
        read(file(joined(rows, ",")))


@pytest.mark.parametrize(
    ("written", "cell"),
    [
        (r'"say \"hi\", then \\ go"', r'say "hi", then \ go'),
        (r'"12\""', '12"'),
        (r'"C:\dir, new\"', "C:\\dir, new\\"),
        ('   "x,  ""y"""  ', 'x,  "y"'),
    ],
)
@pytest.mark.parametrize("row", [1, 700])
def test_other_programs_quoting_is_read_in_any_row(read, file, written, cell, row):
    rows = [["source", "target"], *map(list, PAIRS)]
    rows[row][1] = written
    path, rows[row][1] = file(joined(rows, ",")), cell
    assert read(path) == rows


@pytest.mark.parametrize(
    "index",
    [pd.RangeIndex(1, 7, 2), pd.RangeIndex(5, 2, -1, name="no"), pd.Index([9, 4, 6], name="no"), list("xyz")],
)
@pytest.mark.parametrize("with_index", [False, True])
def test_parquet_has_the_index_that_its_dataframe_had(read, tmp_path, index, with_index):
    frame = pd.DataFrame({"size": [0.5, 2, 3], "file_row_number": [7, 7, 7]}, index=index)
    frame.to_parquet(tmp_path / "n.parquet")
    assert read(tmp_path / "n.parquet", with_index) == read(frame, with_index)


def test_float32_ids_that_have_merged_are_refused(imported):
    edges = pd.DataFrame({"u": [1, 2], "v": [2**24 - 1, 2**24 + 1]}, dtype=np.float32)
    with pytest.raises(PGCLError, match=r"row 2: the id '1\.6777.* has lost its last digits"):
        imported(edges)


def test_sparks_vectors_are_numbers(read, tmp_path):
    dense = {"type": 1, "size": None, "indices": None, "values": [1.5, 0, 2]}
    sparse = {"type": 0, "size": 3, "indices": [1], "values": [4.5]}
    pq.write_table(pa.table({"v": [dense, sparse]}), tmp_path / "v.parquet")
    assert read(tmp_path / "v.parquet") == [["v[1]", "v[2]", "v[3]"], ["1.5", "0", "2"], ["0", "4.5", "0"]]


@pytest.mark.parametrize("header", ['"who" "whom"', "V1 V2", "who\twhom"])
def test_a_header_one_cell_short_is_above_row_names(read, file, header):
    rows = [["1", "11", "12"], ["2", "11", "13"], ["3", "12", "13"]]
    found = read(file(f"{header}\n" + joined(rows, "\t" if "\t" in header else " ")), min_columns=2)
    assert found == [["", *header.replace('"', "").split()], *rows]


def test_row_names_are_known_among_blank_lines_and_trailing_spaces(imported):
    assert ids_of(imported('\n"V1" "V2" \n"1" 11 12 \n"2" 11 13 \n')) == ["11", "12", "13"]


def test_a_title_is_not_taken_for_a_short_header(read, file):
    assert read(file("Edge list\n5 6 1\n7 6 2\n"), min_columns=2)[1] == ["5", "6", "1"]
    with pytest.raises(PGCLError, match="'Edge list' is ambiguous"):
        read(file("Edge list\n1 6 1\n2 6 2\n"), min_columns=2)


@pytest.mark.parametrize("units", [",kg,", "-,kg,-", "(text),[kg],", ",-,"])
def test_a_row_of_units_is_left_out(read, file, units):
    assert read(file(f"id,mass,town\n{units}\na,1,X\nb,2,Y\n"))[1:] == [["a", "1", "X"], ["b", "2", "Y"]]


@pytest.mark.parametrize("mark", ".,")
@pytest.mark.parametrize("missing", [["inf", "-Infinity"], ["#DIV/0!", "#WERT!"]])
def test_infinities_and_error_cells_are_missing_numbers(mark, missing):
    numbers, is_misfit = values.as_numbers(pa.array([f"1{mark}5", *missing]), mark)
    np.testing.assert_equal(numbers, [1.5, np.nan, np.nan])
    assert not is_misfit.any()


@pytest.mark.parametrize("notation", [values.DATE, *dates.NOTATIONS])
def test_a_day_that_its_month_lacks_is_no_date(notation):
    cells = pa.array(["2024-02-29", "2024-03-01", "2024-02-31", "2023-02-29", "2024-04-31 10:00"])
    assert values.as_numbers(cells, notation)[1].tolist() == [False, False, True, True, True]
