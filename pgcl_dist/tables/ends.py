"""Which columns of a table of pairs are its two ends, and what to say of an id that is not known."""

import re

from pgcl_dist.errors import PGCLError
from pgcl_dist.tables.reading import names
from pgcl_dist.tables.reading.table import Table, shown

ROUNDED_ID = re.compile(r"\d[.,]\d+E\+\d+")
_REMEDY = "Name them with --source-column and --target-column."


def find_ends(
    table: Table, source_column: str | None, target_column: str | None, graph: int | None = None
) -> tuple[int, int]:
    source = None if source_column is None else table.named(source_column, "--source-column")
    target = None if target_column is None else table.named(target_column, "--target-column")
    if source is not None and source == target:
        raise PGCLError(f"{table.name}: the source and the target are both {table.listing([source])}.")
    columns = [column for column in table.used_columns if column != graph]
    if len(columns) < 2:
        first = f" Its first value is {shown(table.sample[0][0])}." if table.sample else ""
        raise PGCLError(f"{table.name} has one column, and needs a source and a target.{first}")
    has_names = any(table.columns)
    if len(columns) == 3 and has_names and not table.columns[columns[0]]:
        columns = columns[1:]  # the row numbers that pandas and R write
    if source is None:
        source = table.usual(names.SOURCE, "source", _REMEDY, [target]) if len(columns) > 2 else None
    if target is None:
        target = table.usual(names.TARGET, "target", _REMEDY, [source]) if len(columns) > 2 else None
    if source is not None and target is not None:
        return source, target
    if len(columns) > 2 and has_names:
        raise PGCLError(
            f"{table.where(0)}: the columns are ambiguous; which of {table.listing()} are the source and "
            f"the target? {_REMEDY}"
        )
    free = (column for column in columns if column not in (source, target))
    ends = next(free) if source is None else source, next(free) if target is None else target
    is_reversed = names.plain(table.columns[ends[0]]) in names.TARGET and source is target is None
    return (ends[1], ends[0]) if is_reversed else ends


def unknown_id(where: str, value: str | None, home: str, any_known: bool, hint: str = "") -> PGCLError:
    """`any_known` is whether some row would be left if those with an unknown id were dropped."""
    if value and ROUNDED_ID.fullmatch(value):
        hint = " A spreadsheet seems to have rounded it: open the id column as text."
    problem = f"the id {shown(value)} is unknown: it is not in {home}" if value else "an id is empty"
    remedy = "--drop-unknown drops such rows and counts them."
    if not any_known:
        remedy = "Every row has an unknown id, so check that the file and its id columns are the right ones."
    return PGCLError(f"{where}: {problem}.{hint} {remedy}")
