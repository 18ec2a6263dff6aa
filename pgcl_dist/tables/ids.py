"""How ids are matched, and what to say of one that is not known.

An id may have gone through floating point: `2.0` is the node `2`, and `1.23457E+17` is no node at all.
"""

import re
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pgcl_dist.errors import PGCLError
from pgcl_dist.graph.ids import UNKNOWN, InstanceIds, Texts
from pgcl_dist.tables.reading import names
from pgcl_dist.tables.reading.database import ScratchDatabase
from pgcl_dist.tables.reading.table import Table, shown

MISSING_IDS = frozenset({"NA", "NaN", "nan", "null", "NULL", "None", "<NA>", "#N/A", "\\N"})
FLOAT_MARKS = ".,+"
"""A float has one of these. Few ids do, and the patterns are slow."""
_WHOLE = r"-?(?:0|[1-9]\d{0,14}|[1-8]\d{15})"  # that a float holds exactly
WHOLE_FLOAT = rf"{_WHOLE}(?:\.0+|,0)"
SCIENTIFIC = r"-?\d(?:[.,]\d+)?[eE]\+\d+"
# R writes 1e+05 where that is exact and shorter, and NumPy writes all the digits.
_EXACT = rf"{WHOLE_FLOAT}|-?\d(?:\.\d{{1,3}}|\.\d{{15,}})?e\+(?:0\d|1[0-4])"
_FRACTION = r"-?\d+[.,]\d*[1-9]\d*"


def key_of(node: str, graph: str | None = None, is_whole: bool = False) -> str:
    """SQL for what ids are matched on. With `graph`, an id need only be unique within its graph.

    An accent may be stored apart from its letter, and a space may be one that does not break. With
    `is_whole`, `2.0` is `2`.
    """
    prefix = "" if graph is None else f"{graph} || chr(31) || "
    given, spelled = prefix + node, prefix + (as_whole(node) if is_whole else node)
    composed = f"replace(replace(nfc_normalize({spelled}), chr(160), ' '), chr(8239), ' ')"
    return f"CASE WHEN strlen({given}) = length({given}) THEN {spelled} ELSE {composed} END"  # ASCII is quick


def counts_rows(table: Table, column: int) -> bool:
    """Whether a column's first cells count up from 0 or 1."""
    cells = [row[column] for row in table.sample]
    return len(cells) > 1 and any(
        cells == list(map(str, range(first, first + len(cells)))) for first in (0, 1)
    )


def is_row_counter(table: Table, column: int) -> bool:
    """Whether a column is named as programs name row numbers. R's `X` must also count up."""
    title = table.columns[column]
    return any(table.columns) and (
        names.is_row_counter(title) or (title == "X" and counts_rows(table, column))
    )


def _has_mark(sql: str) -> str:
    return f"({' OR '.join(f'contains({sql}, {mark!r})' for mark in FLOAT_MARKS)})"


def as_whole(sql: str) -> str:
    """SQL for an id, spelled as a whole number if it is one that was written as a float."""
    value = f"TRY_CAST(replace({sql}, ',', '.') AS DOUBLE)"
    return (
        f"CASE WHEN NOT {_has_mark(sql)} THEN {sql} WHEN regexp_full_match({sql}, '{_EXACT}') "
        f"AND {value} % 1 = 0 THEN TRY_CAST({value} AS BIGINT)::VARCHAR ELSE {sql} END"
    )


@dataclass(frozen=True)
class FloatSurvey:
    """Of some ids."""

    has_floats: bool = False
    """Whole ones, such as `2.0`."""
    has_fractions: bool = False
    """Beside `1.1`, the id `2.0` is a version or a code, and not `2`."""
    rounded: str | None = None
    """The first that has lost digits."""


def survey_floats(database: ScratchDatabase, listing: str, order: str = "id") -> FloatSurvey:
    marked = f"FROM {listing} WHERE {_has_mark('id')}"
    if not database.first(marked):
        return FloatSurvey()
    is_rounded = (
        rf"regexp_full_match(id, '{SCIENTIFIC}|-?\d{{16,}}\.0') AND NOT regexp_full_match(id, '{_EXACT}')"
    )
    sql = (
        f"SELECT bool_or({as_whole('id')} <> id), bool_or(regexp_full_match(id, '{_FRACTION}')), "
        f"arg_min(id, {order}) FILTER ({is_rounded}) {marked}"
    )
    return FloatSurvey(*database.run(sql)[0])


def find_ids(ids: InstanceIds, wanted: Texts) -> np.ndarray:
    """As `ids.find`, but `2.0` finds `2`, and `2` finds `2.0`, unless the store has ids such as `1.1`."""
    index = ids.find(wanted)
    missed = np.flatnonzero(index == UNKNOWN)
    given = wanted.take(missed).cast(pa.string())
    is_number = pc.match_substring_regex(given, f"^(?:{WHOLE_FLOAT}|{_WHOLE})$").fill_null(False)
    if pc.any(is_number).as_py():
        missed, given = missed[is_number.to_numpy(zero_copy_only=False)], given.filter(is_number)
        whole = pc.replace_substring_regex(given, "[.,]0+$", "")
        found = ids.find(
            pc.if_else(pc.equal(whole, given), pc.binary_join_element_wise(given, "0", "."), whole)
        )
        if (found != UNKNOWN).any() and not _has_fractions(ids):
            index[missed] = found
    return index


def _has_fractions(ids: InstanceIds) -> bool:
    is_fraction = pc.match_substring_regex(ids.take(), f"^{_FRACTION}$").to_numpy(zero_copy_only=False)
    return bool(len(ids.among(np.flatnonzero(is_fraction))))


def rounded_ids(where: str, value: str) -> PGCLError:
    return PGCLError(
        f"{where}: the id {shown(value)} has lost its last digits. A spreadsheet has rounded the ids, or a "
        "DataFrame has kept them as floats, so different nodes may look alike. Export the table again from "
        "its origin, with the id columns as text."
    )


class UnknownIdError(PGCLError):
    """Its `problem` is apart from the remedy, since a served model's caller has no options to set."""

    def __init__(self, problem: str, remedy: str) -> None:
        super().__init__(problem, remedy)
        self.problem = problem

    def __str__(self) -> str:
        return " ".join(self.args)


def unknown_id(where: str, value: str | None, home: str, any_known: bool, hint: str = "") -> PGCLError:
    """`any_known` is whether some row would be left if those with an unknown id were dropped."""
    if value and re.fullmatch(SCIENTIFIC, value):
        hint = " A spreadsheet seems to have rounded it: open the id column as text."
    if value in MISSING_IDS:
        hint = " It seems to stand for a missing value."
    problem = f"the id {shown(value)} is unknown: it is not in {home}" if value else "an id is empty"
    remedy = "--drop-unknown drops such rows and counts them."
    if not any_known:
        remedy = "Every row has an unknown id, so check that the file and its id columns are the right ones."
    return UnknownIdError(f"{where}: {problem}.{hint}", remedy)
