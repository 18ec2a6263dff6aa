"""What each table of a database becomes, where no schema says: a type, a relation, or nothing."""

from collections.abc import Mapping

from pgcl_dist.errors import PGCLError
from pgcl_dist.tables.databases.catalog import Declared
from pgcl_dist.tables.databases.keys import KeySearch
from pgcl_dist.tables.databases.references import Pointer, Tables
from pgcl_dist.tables.databases.row_times import TimeColumns
from pgcl_dist.tables.databases.rows import Rows
from pgcl_dist.tables.databases.selection import items, label_tables
from pgcl_dist.tables.options import ImportOptions
from pgcl_dist.tables.reading import names
from pgcl_dist.tables.schema import TableSchema


def infer_tables(
    rows: Mapping[str, Rows],
    declared: Mapping[str, Declared],
    time_columns: TimeColumns,
    options: ImportOptions,
    notes: list[str],
) -> list[TableSchema]:
    """What is left out is added to `notes`."""
    tables = KeySearch(rows, declared, time_columns.ignored, time_columns.titles, notes).run()
    times = {table.name: title for table in tables if (title := time_columns.guess(table, tables))}
    of_labels = label_tables(tables, rows, times, items(options.tables, list(rows)))
    for name in of_labels:
        notes.append(
            f"The table {name} was left out, as it holds labels. If it is data, name it in --tables."
        )
    found = Tables(tables, rows)
    tables = [_without_late_keys(table, found, times, notes) for table in tables]
    # What labels are about must be nodes, so their tables still count here.
    pointed_at = {each.table for table in tables for each in table.references}
    tables = [
        table.model_copy(update={"is_relation": table.name not in pointed_at and _only_joins(table, found)})
        for table in tables
        if table.name not in of_labels
    ]
    linked = {name for table in tables for each in table.references for name in (table.name, each.table)}
    if not linked:
        raise PGCLError(
            f"No key joins any of the tables {', '.join(rows)}. Name a column after the table that it points "
            "at, as customer_id does at customers, or list the keys in a file for --schema."
        )
    if alone := [table.name for table in tables if table.name not in linked]:
        notes.append(f"No key joins these tables to another, so they were left out: {', '.join(alone)}.")
    return [_in_column_order(table, rows[table.name]) for table in tables if table.name in linked]


def _in_column_order(table: TableSchema, rows: Rows) -> TableSchema:
    """So that a relation goes from its first key to its second, whether they were declared or not."""
    ordered = sorted(
        table.references, key=lambda each: max(rows.titled(title) or 0 for title in each.columns)
    )
    return table.model_copy(update={"references": ordered})


def _only_joins(table: TableSchema, tables: Tables) -> bool:
    """An edge has two ends, and keeps neither names nor free text."""
    rows = tables.rows[table.name]
    has_words = not (names.DESCRIPTION | names.TEXT).isdisjoint(map(names.plain, rows.columns))
    if len(table.references) != 2 or has_words:
        return False
    return all(own.count_filled(columns) == rows.count for own, columns in _values(table, tables))


def _values(table: TableSchema, tables: Tables) -> list[tuple[Rows, list[int]]]:
    return [pointer.values(tables.rows[table.name]) for pointer in tables.pointers(table)]


def _without_late_keys(
    table: TableSchema, tables: Tables, times: Mapping[str, str], notes: list[str]
) -> TableSchema:
    kept = []
    for pointer in tables.pointers(table):
        if pointer.reference.table in times and _picks_own_row(pointer):
            notes.append(
                f"{table.name}.{pointer.title} was left out. It points at a row of {pointer.reference.table} "
                "that points back at it, so it was filled in later and could reveal the future."
            )
        else:
            kept.append(pointer.reference)
    return table.model_copy(update={"references": kept})


def _picks_own_row(pointer: Pointer) -> bool:
    """As `customers.last_order_id` does: it closes a cycle of keys, and names no order twice."""
    tables, target = pointer.tables, pointer.reference.table
    reached, waiting = set[str](), [target]
    while waiting:
        further = {each.table for each in tables.named(waiting.pop()).references} - reached
        reached |= further
        waiting += further
    if pointer.name not in reached or tables.rows[pointer.name].count >= tables.rows[target].count:
        return False
    rows, columns = pointer.values(tables.rows[pointer.name])
    return rows.first_repeat(columns) is None
