"""Which columns of a table of pairs are its two ends, and what to say of an id that is not known."""

import re
import shlex
from collections.abc import Collection
from pathlib import Path

from pgcl_dist.errors import PGCLError
from pgcl_dist.tables.number_ids import SCIENTIFIC
from pgcl_dist.tables.reading import names
from pgcl_dist.tables.reading.table import Table, shown

_SIDES = names.SOURCE | names.TARGET | names.ID | {"start", "end", "left", "right", "name", "index", "idx"}
_REMEDY = "Name them with --source-column and --target-column."


def find_ends(
    table: Table,
    source_column: str | None,
    target_column: str | None,
    taken: Collection[int | None] = (),
    types: tuple[str, str] = ("", ""),
) -> tuple[int, int]:
    """`taken` columns have another use. Ends with `types` go by those names too, or else by their order."""
    source = None if source_column is None else table.named(source_column, "--source-column")
    target = None if target_column is None else table.named(target_column, "--target-column")
    if source is not None and source == target:
        raise PGCLError(f"{table.name}: the source and the target are both {table.listing([source])}.")
    columns = [column for column in table.used_columns if column not in taken]
    if len(columns) < 2:
        first = f" Its first value is {shown(table.sample[0][0])}." if table.sample else ""
        raise PGCLError(f"{table.name} has one column, and needs a source and a target.{first}")
    has_names = any(table.columns)
    if (len(columns) == 3 or all(types)) and len(columns) > 2 and has_names and not table.columns[columns[0]]:
        columns = columns[1:]  # the row numbers that pandas and R write
    if types[0] != types[1]:
        source = _of_type(table, types[0], [target]) if source is None else source
        target = _of_type(table, types[1], [source]) if target is None else target
    if source is None:
        source = table.usual(names.SOURCE, "source", _REMEDY, [target]) if len(columns) > 2 else None
    if target is None:
        target = table.usual(names.TARGET, "target", _REMEDY, [source]) if len(columns) > 2 else None
    if source is target is None and table.relation_column is not None:
        source, target = table.titled("subject"), table.titled("object")
    if source is not None and target is not None:
        return source, target
    if len(columns) > 2 and has_names and not all(types):
        raise PGCLError(
            f"{table.where(0)}: the columns are ambiguous; which of {table.listing()} are the source and "
            f"the target? {_REMEDY} {advice_on_types(table, columns[0], columns[1])}".strip()
        )
    free = (column for column in columns if column not in (source, target))
    ends = next(free) if source is None else source, next(free) if target is None else target
    is_reversed = names.plain(table.columns[ends[0]]) in names.TARGET and source is target is None
    return (ends[1], ends[0]) if is_reversed else ends


def _of_type(table: Table, name: str, taken: list[int | None]) -> int | None:
    return table.usual(set(map(names.plain, names.of_type(name))), name, _REMEDY, taken)


def advice_on_types(table: Table, source: int, target: int) -> str:
    """Empty unless the two columns are named like two kinds of thing, and share no name among their ids."""
    first, second = kinds = [_kind(table.columns[end]) for end in (source, target)]
    sources, targets = ({row[end] for row in table.sample} for end in (source, target))
    shares_name = any(not cell.isdecimal() for cell in sources & targets)
    if not all(kinds) or first[:4] == second[:4] or shares_name or names.ROLES.intersection(kinds):
        return ""
    file = table.name if Path(table.name).suffix else "FILE"
    return (
        f"{table.listing([source])} and {table.listing([target])} look like two kinds of node. "
        f"Without types, {first} 1 and {second} 1 are one node. To keep them apart: "
        f"pgcl import --edges {shlex.quote(f'{first}:{second}={file}')}"
    )


def _kind(title: str) -> str:
    if names.plain(title) in names.SOURCE | names.TARGET | names.TRIPLE_ENDS:
        return ""
    words = [word.lower() for word in re.findall(r"[A-Z]?[^\W\d_A-Z]+|[A-Z]+", title)]
    return "_".join(word for word in words if len(word) > 1 and word not in _SIDES)


def unknown_id(where: str, value: str | None, home: str, any_known: bool, hint: str = "") -> PGCLError:
    """`any_known` is whether some row would be left if those with an unknown id were dropped."""
    if value and re.fullmatch(SCIENTIFIC, value):
        hint = " A spreadsheet seems to have rounded it: open the id column as text."
    problem = f"the id {shown(value)} is unknown: it is not in {home}" if value else "an id is empty"
    remedy = "--drop-unknown drops such rows and counts them."
    if not any_known:
        remedy = "Every row has an unknown id, so check that the file and its id columns are the right ones."
    return PGCLError(f"{where}: {problem}.{hint} {remedy}")
