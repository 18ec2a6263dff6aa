"""Which columns of a label table hold what."""

import re
from collections.abc import Sequence

import numpy as np
import pyarrow.compute as pc

from pgcl_dist.console import say
from pgcl_dist.errors import PGCLError
from pgcl_dist.graph.ids import InstanceIds
from pgcl_dist.tables.listing import Listing, id_column_of
from pgcl_dist.tables.reading import names
from pgcl_dist.tables.reading.table import Table, shown

WHAT = "the label table"
# The column in which `suggest` marks rows that are a random sample, or on purpose unlike the rest.
DRAWN, AT_RANDOM, IN_DOUBT, AS_LIKELY = "drawn", "at random", "in doubt", "as likely"
UNMARKED, RANDOM, PICKED = range(3)
JOINERS = r"\s*[|;]\s*"
SEVERAL_ADVICE = " If an id may have several labels, pass --target multi-label."
FLAGS = dict.fromkeys(("1", "1.0", "1,0", "true", "yes", "x"), 1.0) | dict.fromkeys(
    ("0", "0.0", "0,0", "false", "no"), 0.0
)


def id_and_label(
    table: Table, ids: InstanceIds, id_column: str | None, label_column: str | None, usual: Sequence[str] = ()
) -> list[int | None]:
    """The columns of the id, the label and, if there is one, the marks of `suggest`."""
    label = None if label_column is None else table.named(label_column, "--label-column")
    key = id_column_of(table, id_column, ids, label)
    return [key, _label_column(table, key, usual) if label is None else label, drawn_column(table)]


def drawn_column(table: Table) -> int | None:
    """In a ranked list that was filled in, the rank marks a row as picked."""
    return 2 if table.columns[:3] == ["id", "score", "rank"] else table.titled(DRAWN)


def marks_of(listing: Listing, rows: np.ndarray, group: np.ndarray) -> np.ndarray:
    """`UNMARKED`, `RANDOM` or `PICKED` for each instance. `group` says which one each of `rows` lists."""
    texts, marks = listing.columns[2].take(rows).fill_null(""), np.zeros(group.max(initial=-1) + 1, np.int8)
    is_picked = pc.match_substring_regex(texts, rf"^({IN_DOUBT}|{AS_LIKELY}|\d+)$").to_numpy()
    np.maximum.at(marks, group, RANDOM * pc.equal(texts, AT_RANDOM).to_numpy() + PICKED * is_picked)
    return marks


def flag_columns(table: Table, key: int) -> list[int]:
    """Those whose first cells are mostly 0 or 1. The rest of such a column is then a mistake to name."""

    def is_of_flags(column: int) -> bool:
        cells = [row[column].lower() for row in table.sample if row[column]]
        return 2 * sum(cell in FLAGS for cell in cells) >= len(cells)

    named = (c for c in table.used_columns if c != key and table.columns[c] and c not in table.added_columns)
    return list(filter(is_of_flags, named)) if table.has_header else []


def warn_of_joined(
    table: Table, labels: Sequence[str], joiners: str = JOINERS, advice: str = SEVERAL_ADVICE
) -> None:
    """Of a label such as `a|b`, where `a` is also part of another."""
    parts = [set(re.split(joiners, name)) for name in labels]
    if sum(map(len, parts)) > len(set().union(*parts)):
        joined = next(name for name, own in zip(labels, parts, strict=True) if len(own) > 1)
        say(f"Warning: {table.name} has the label {shown(joined)}, taken for one.{advice}")


def _label_column(table: Table, key: int, preferred: Sequence[str]) -> int:
    remedy = "Name it with --label-column."
    for usual in ({"label"}, names.LABEL, preferred):
        if (column := table.usual(usual, "label", remedy, [key])) is not None:
            return column
    others = [column for column in table.used_columns if column != key]
    others = others or [column for column in range(len(table.columns)) if column != key]
    if not others:
        raise PGCLError(f"{table.name} has one column; a label table needs an id and a label.")
    if len(others) > 1:
        if len(flag_columns(table, key)) > 1:
            remedy += " If each column of 0 and 1 is a label, pass --target multi-label."
        raise PGCLError(
            f"{table.where(0)}: the columns are ambiguous; any of {table.listing(others)} "
            f"could be the label. {remedy}"
        )
    return others[0]
