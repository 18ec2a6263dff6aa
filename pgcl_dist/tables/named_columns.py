"""How the options that name columns find them in a table."""

import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from pgcl_dist.errors import PGCLError, did_you_mean
from pgcl_dist.tables.options import Columns, ImportOptions, as_list
from pgcl_dist.tables.reading import names
from pgcl_dist.tables.reading.table import Table, shown

VECTOR_ITEM = re.compile(r"(.+)\[(\d+)\]")
OF_EDGES = ("source_column", "target_column", "weight_column", "relation_column")
OF_NODES = ("id_column", "label_column", "show")
OF_BOTH = ("numbers", "categories", "text", "ignore", "time_column")


def select(table: Table, given: Columns, option: str) -> list[int]:
    """The columns that an option names. The name of a vector stands for all its numbers."""
    columns: list[int] = []
    for item in as_list(given):
        for part in [item] if item in table.columns else item.split(","):
            if numbers := vector_columns(table, part):
                columns += numbers
                continue
            first, colon, last = (part, "", "") if part in table.columns else part.partition(":")
            ends = sorted(table.named(end, option) for end in ([first, last] if colon else [first]))
            columns += range(ends[0], ends[-1] + 1)
    return columns


def vector_columns(table: Table, name: str) -> list[int]:
    """The columns `name[1]`, `name[2]` and so on."""
    if name in table.columns or table.titled(f"{name}[1]") is None:
        return []
    found = map(VECTOR_ITEM.fullmatch, table.columns)
    return [column for column, own in enumerate(found) if own and names.plain(own[1]) == names.plain(name)]


def options_for(table: Table, options: ImportOptions) -> ImportOptions:
    """With several types, an option applies to the tables that have its column. These are `table`'s."""
    own: dict[str, Any] = {}
    for name in (*OF_EDGES, *OF_NODES, *OF_BOTH):
        found = [item for item in _items(options, name, [table]) if _has(table, item)]
        own[name] = next(iter(found), None) if _is_single(name) else found
    return replace(options, **own)


def check_named(options: ImportOptions, edge_tables: list[Table], node_tables: list[Table]) -> None:
    for fields, tables in (
        (OF_EDGES, edge_tables),
        (OF_NODES, node_tables),
        (OF_BOTH, edge_tables + node_tables),
    ):
        check_exist(options, fields, tables)


def check_exist(options: ImportOptions, fields: Sequence[str], tables: list[Table]) -> None:
    for name in fields:
        for item in _items(options, name, tables):
            if not any(_has(table, item) for table in tables):
                titles = [title for table in tables for title in table.columns]
                raise PGCLError(
                    f"No table has the column {shown(item)} for --{name.replace('_', '-')}."
                    f"{did_you_mean(item, titles)}"
                )


def _is_single(name: str) -> bool:
    return name.endswith("_column") and name not in OF_BOTH


def _items(options: ImportOptions, name: str, tables: Sequence[Table]) -> list[str]:
    given = getattr(options, name)
    items = [] if given is None else as_list(given)
    is_whole = [_is_single(name) or any(item in table.columns for table in tables) for item in items]
    return [
        part
        for item, whole in zip(items, is_whole, strict=True)
        for part in ([item] if whole else item.split(","))
    ]


def _has(table: Table, item: str) -> bool:
    ends = [item] if item in table.columns else item.split(":")
    is_there = (table.titled(end.strip()) is not None or re.fullmatch(r"-?[0-9]+", end) for end in ends)
    return all(is_there) or bool(vector_columns(table, item))
