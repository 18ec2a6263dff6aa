"""Vectors that a text file holds in one cell, such as `[0.1, 0.2]`, as a column for each number.

They then make the same features as a list of numbers in Parquet or a DataFrame.
"""

import re
from collections.abc import Mapping

from pgcl_dist.console import counted
from pgcl_dist.tables.options import ImportOptions, as_list
from pgcl_dist.tables.reading import names, values
from pgcl_dist.tables.reading.derived import DerivedTable
from pgcl_dist.tables.reading.table import MAX_COLUMNS, OptionError, Table, shown

_ITEM = r"[^\s,;\[\](){}]+"
_NUMBER = re.compile(r"[+-]?((\d+\.?\d*|\.\d+)(e[+-]?\d+)?|nan|inf)|\.\.\.", re.IGNORECASE)
_NEO4J_ARRAY = re.compile(r":(float|double)\[\]$", re.IGNORECASE)
_MISSING = frozenset({"", "[]", values.NULL.lower(), *values.NO_NUMBER})


class _Widened(DerivedTable):
    """`places` says where each column of the `narrow` table begins."""

    def __init__(self, narrow: Table, titles: list[str], stored: str, places: dict[int, int]) -> None:
        super().__init__(narrow.database, narrow.name, titles, stored, narrow)
        self._narrow, self._places, self.separator = narrow, places, narrow.separator
        self.added_columns = tuple(places[column] for column in narrow.added_columns)
        self.stated = {places[column]: role for column, role in narrow.stated.items()}

    def origin(self, ordinal: int) -> tuple[Table, int]:
        """Without a query, since a bad cell is found while the rows stream."""
        return self._narrow.origin(ordinal)

    def named(self, wanted: str | int, option: str) -> int:
        """A position counts the columns as the user sees them."""
        if re.fullmatch(r"-?\d+", str(wanted).strip()):
            return self._places[self._narrow.named(wanted, option)]
        return super().named(wanted, option)


def with_vector_columns(table: Table, options: ImportOptions, known: Mapping[str, int] | None) -> Table:
    """`known` are a schema's vectors with their lengths, or 0 for any. Without it, they are inferred."""
    if known is None:
        named = (
            options.categories,
            options.text,
            options.ignore,
            options.id_column or (),
            options.label_column or (),
        )
        titles = [title for given in named for item in as_list(given) for title in (item, *item.split(","))]
        taken = {table.titled(title) for title in titles} | {int(t) - 1 for t in titles if t.isdecimal()}
        lengths = {c: 0 for c in table.used_columns if c not in taken and holds_vectors(table, c)}
    else:
        lengths = {c: length for title, length in known.items() if (c := table.titled(title)) is not None}
    if not lengths:
        return table
    titles, cells, places = [], [], {}
    for column, title in enumerate(table.columns):
        places[column] = len(titles)
        items = range(1, 1 + _length(table, column, lengths[column])) if column in lengths else ()
        titles += [f"{names.bare(title) or table.title(column)}[{item}]" for item in items] or [title]
        cells += [f"v{column}[{item}]" for item in items] or [table.text(column)]
    stored = table.database.new_name()
    lists = ", ".join(f"{_items(table, column)} AS v{column}" for column in lengths)
    with table.reading():
        table.database.run(
            f"CREATE TABLE {stored} AS SELECT ordinal, ordinal AS origin, "
            f"{', '.join(f'{cell} AS c{column}' for column, cell in enumerate(cells))} "
            f"FROM (SELECT *, {lists} FROM {table.numbered_rows})"
        )
    return _Widened(table, titles, stored, places)


def holds_vectors(table: Table, column: int) -> bool:
    """Lists of numbers with fractions do, and so do equally long lists of whole numbers in brackets."""
    if names.plain(table.columns[column]) in names.ID | names.LABEL or column in table.stated:
        return False
    if _NEO4J_ARRAY.search(table.columns[column]):
        return True
    cells, lists = [row[column] for row in table.sample if row[column].lower() not in _MISSING], []
    for cell in cells:
        lists.append(re.findall(_ITEM, cell))
        if len(lists[-1]) < 2 - cell.startswith("[") or not all(map(_NUMBER.fullmatch, lists[-1])):
            return False
    fractions = max((len(re.findall(r"\d\.\d|\d[eE]-", cell)) for cell in cells), default=0)
    are_even = len({len(items) for items in lists}) == 1
    if all(cell[0] in "[({" for cell in cells):
        return bool(fractions) or (are_even and len(lists[0]) > 1)
    return are_even and fractions > 1


def _items(table: Table, column: int) -> str:
    """SQL for the list in a cell, and NULL if the cell is missing."""
    cell, missing = table.text(column), ", ".join(f"'{sign}'" for sign in sorted(_MISSING))
    return f"CASE WHEN lower({cell}) NOT IN ({missing}) THEN regexp_extract_all({cell}, '{_ITEM}') END"


def _length(table: Table, column: int, length: int) -> int:
    """That of every vector in the column, which must be `length` unless that is 0."""
    items, database = _items(table, column), table.database
    rows = f"(SELECT ordinal, {items} AS items FROM {table.numbered_rows}) WHERE items NOT NULL"
    with table.reading():
        length = length or (database.first(f"SELECT len(items) FROM {rows}") or [0])[0]
        odd = database.first(
            f"SELECT ordinal, len(items), list_contains(items, '...') AS is_cut FROM {rows} "
            f"AND (len(items) <> {length} OR is_cut)"
        )
    if odd:
        problem = "was cut short with '...'" if odd[2] else f"has {counted(odd[1], 'number')}, not {length:,}"
        raise OptionError(
            f"{table.where(odd[0])}: the vector in {shown(table.title(column))} {problem}. Vectors must be "
            "whole and equally long.",
            "If these are not vectors, name the column with --text or --ignore.",
            "Mend or empty the cell.",
        )
    return min(length, MAX_COLUMNS + 1)
