"""The options that name columns. With several types, each applies to the tables that have its column."""

import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from pgcl_dist.errors import PGCLError, did_you_mean
from pgcl_dist.tables.options import ImportOptions, as_list
from pgcl_dist.tables.reading.table import Table, shown

OF_EDGES = ("source_column", "target_column", "weight_column", "relation_column")
OF_NODES = ("id_column", "label_column", "numbers", "categories", "text", "show")


def options_for(table: Table, options: ImportOptions) -> ImportOptions:
    """Without the columns that are another table's."""
    own: dict[str, Any] = {}
    for name in (*OF_EDGES, *OF_NODES, "ignore"):
        found = [item for item in _items(options, name, [table]) if _has(table, item)]
        own[name] = next(iter(found), None) if name.endswith("_column") else found
    return replace(options, **own)


def check_named(options: ImportOptions, edge_tables: list[Table], node_tables: list[Table]) -> None:
    groups = (OF_EDGES, edge_tables), (OF_NODES, node_tables), (("ignore",), edge_tables + node_tables)
    for name, tables in ((name, tables) for names, tables in groups for name in names):
        for item in _items(options, name, tables):
            if not any(_has(table, item) for table in tables):
                titles = [title for table in tables for title in table.columns]
                raise PGCLError(
                    f"No table has the column {shown(item)} for --{name.replace('_', '-')}."
                    f"{did_you_mean(item, titles)}"
                )


def _items(options: ImportOptions, name: str, tables: Sequence[Table]) -> list[str]:
    given = getattr(options, name)
    items = [] if given is None else as_list(given)
    is_whole = [name.endswith("_column") or any(item in table.columns for table in tables) for item in items]
    return [
        part
        for item, whole in zip(items, is_whole, strict=True)
        for part in ([item] if whole else item.split(","))
    ]


def _has(table: Table, item: str) -> bool:
    ends = [item] if item in table.columns else item.split(":")
    return all(table.titled(end.strip()) is not None or re.fullmatch(r"-?[0-9]+", end) for end in ends)
