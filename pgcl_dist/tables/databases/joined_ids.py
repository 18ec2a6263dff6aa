"""A later table, such as one of labels, may name a row by the several columns of its key."""

from pgcl_dist.tables.databases.rows import JOINER, Rows
from pgcl_dist.tables.reading import names
from pgcl_dist.tables.reading.table import Table
from pgcl_dist.tables.schema import Schema, type_name


def with_joined_ids(table: Table, schema: Schema, wanted_type: str) -> Table:
    """With one column of ids in their place. Without a `wanted_type`, the longest key that it has decides."""
    held = [
        each
        for each in schema.tables
        if each.key and not each.is_relation and None not in map(table.titled, each.key)
    ]
    wanted = [each for each in held if type_name(each.name) == wanted_type] if wanted_type else held
    key = max((each.key for each in wanted), key=len, default=[])
    # Beside another type's ids, the columns may only describe those rows.
    is_described = not wanted_type and any(not set(each.key) <= set(key) for each in held)
    if len(key) < 2 or is_described or table.titled("id") is not None:
        return table
    rows = Rows.of(table)
    parts = [column for column in rows.find(key) if names.plain(table.columns[column]) not in names.TIME]
    rest = [column for column in table.used_columns if column not in (*parts, *table.added_columns)]
    return (
        rows.with_column(JOINER.join(key), rows.joined(rows.find(key)))
        .keeping([len(rows.columns), *rest])
        .stored()
    )
