"""Tables that are made from others: from a file of another shape, or by stacking several.

Messages still name the user's own file and row.
"""

from collections.abc import Iterable, Sequence
from functools import cached_property

import pyarrow as pa
import pyarrow.parquet as pq

from pgcl_dist.errors import PGCLError
from pgcl_dist.tables.reading.database import ScratchDatabase
from pgcl_dist.tables.reading.table import SAMPLE_ROWS, Table

PART_SPAN = 1 << 40  # the ordinals of each part of a stack begin at a multiple of this


class DerivedTable(Table):
    """`stored` is SQL for `ordinal`, `origin` and the cells as text.

    `origin` is an ordinal of `base`. Without one it is the file's row, or 0 if that is not known.
    """

    is_filled = "true"

    def __init__(
        self, database: ScratchDatabase, name: str, columns: list[str], stored: str, base: Table | None = None
    ) -> None:
        super().__init__(database, name, columns)
        self._stored, self._base = stored, base
        if base is not None:
            self.has_header, self.title_rows, self.notes = base.has_header, base.title_rows, base.notes

    @classmethod
    def of_chunks(
        cls,
        database: ScratchDatabase,
        name: str,
        columns: list[str],
        chunks: Iterable[list[pa.Array]],
        base: Table | None = None,
    ) -> "DerivedTable":
        """Each chunk is the origins and then the columns. It may be made while a query streams."""
        path = database.folder / f"{database.new_name()}.parquet"
        schema = pa.schema([("origin", pa.int64()), *((f"c{c}", pa.string()) for c in range(len(columns)))])
        with pq.ParquetWriter(path, schema) as writer:
            for chunk in chunks:
                writer.write_table(pa.table(chunk, names=schema.names).cast(schema))
        source = f"read_parquet({database.file_name(path)}, hive_partitioning = false)"
        stored = f"(SELECT file_row_number + 1 AS ordinal, {', '.join(schema.names)} FROM {source})"
        return cls(database, name, columns, stored, base)

    @classmethod
    def of_cells(
        cls, base: Table, cells: list[str], columns: list[str] | None = None, where: str = "true"
    ) -> "DerivedTable":
        """`cells` is SQL for each of `columns`, or of those of `base`. One may `unnest` a list into rows."""
        database, stored = base.database, base.database.new_name()
        named = ", ".join(f"{cell} AS c{column}" for column, cell in enumerate(cells))
        with base.reading():
            database.run(
                f"CREATE TABLE {stored} AS SELECT row_number() OVER () AS ordinal, * "
                f"FROM (SELECT ordinal AS origin, {named} FROM {base.numbered_rows} WHERE {where})"
            )
        table = cls(database, base.name, columns or base.columns, stored, base)
        return table if columns else table._as_edges_of(base)

    def with_values(self, column: int, values: list[str]) -> "DerivedTable":
        """Only the rows that have one of them."""
        wanted = ", ".join(map(self.database.constant, values))
        rows = f"(FROM {self._stored} WHERE coalesce(c{column}, '') IN ({wanted}))"
        return DerivedTable(self.database, self.name, self.columns, rows, self._base)._as_edges_of(self)

    def _as_edges_of(self, other: Table) -> "DerivedTable":
        self.listed_ids, self.relation_column = other.listed_ids, other.relation_column
        self.is_directed, self.notes, self.stated = other.is_directed, other.notes, other.stated
        return self

    @property
    def scan(self) -> str:
        return self._stored

    @property
    def numbered_rows(self) -> str:
        return self.rows

    @cached_property
    def sample(self) -> list[list[str]]:
        rows = self.database.run(f"SELECT * EXCLUDE (ordinal, origin) FROM {self.rows} LIMIT {SAMPLE_ROWS}")
        return [[cell or "" for cell in row] for row in rows]

    def text(self, column: int) -> str:
        return f"c{column}"

    def origin(self, ordinal: int) -> tuple[Table, int]:
        found = self.database.first(f"SELECT origin FROM {self._stored} WHERE ordinal = ?", ordinal)
        origin = found[0] if found else 0
        return (self, origin) if self._base is None else self._base.origin(origin)


class StackedTable(Table):
    """Each part is a table, and which of its columns go under `names`. All cells are text."""

    is_filled = "true"

    def __init__(
        self, parts: Sequence[tuple[Table, Sequence[int | None]]], names: list[str], span: int = PART_SPAN
    ) -> None:
        """One that may itself be a part needs a smaller `span`."""
        self._parts, self._span, first = parts, span, parts[0][0]
        super().__init__(first.database, " + ".join(dict.fromkeys(part.name for part in self.parts)), names)
        self.listed_ids = {
            column: " UNION ALL ".join(listed)
            for column in range(len(names))
            if (
                listed := [
                    p.listed_ids[c]
                    for p, own in parts
                    if (c := own[column]) in p.listed_ids and c is not None
                ]
            )
        }
        self.has_header = first.has_header
        stated = ((c, own) for c, own in enumerate(parts[0][1]) if own is not None and own in first.stated)
        self.stated = {column: first.stated[own] for column, own in stated}
        self._sample: list[list[str]] = []
        self.separator = next((part.separator for part in self.parts if part.separator), None)

    @property
    def parts(self) -> list[Table]:
        return [part for part, _ in self._parts]

    def origin(self, ordinal: int) -> tuple[Table, int]:
        return self.parts[ordinal // self._span].origin(ordinal % self._span)

    def columns_by_part(self, columns: Sequence[int]) -> list[tuple[Table, list[int]]]:
        kept = (
            (part, [c for column in columns if (c := own[column]) is not None]) for part, own in self._parts
        )
        return [each for part, own in kept for each in part.columns_by_part(own)]

    def may_hold(self, column: int, marks: str) -> bool:
        return any(part.may_hold(c, marks) for part, own in self.columns_by_part([column]) for c in own)

    @property
    def scan(self) -> str:
        return self._union(numbered=False)

    @property
    def numbered_rows(self) -> str:
        return self._union(numbered=True)

    def _union(self, numbered: bool) -> str:
        selections = []
        for position, (part, columns) in enumerate(self._parts):
            texts = ("NULL::VARCHAR" if column is None else part.text(column) for column in columns)
            cells = ", ".join(f"{text} AS c{column}" for column, text in enumerate(texts))
            with_ordinal = f"ordinal + {position * self._span} AS ordinal, {cells} FROM {part.numbered_rows}"
            selections.append(with_ordinal if numbered else f"{cells} FROM {part.rows}")
        return f"(SELECT {' UNION ALL SELECT '.join(selections)})"

    @property
    def sample(self) -> list[list[str]]:
        if len(self._sample) != sum(len(part.sample) for part in self.parts):  # a part may lose its totals
            rows = ((row, columns) for part, columns in self._parts for row in part.sample)
            self._sample = [["" if c is None else row[c] for c in columns] for row, columns in rows]
        return self._sample

    def text(self, column: int) -> str:
        return f"c{column}"

    def estimate_rows(self) -> int:
        return sum(part.estimate_rows() for part in self.parts)

    def explain(self, error: Exception) -> PGCLError:
        # DuckDB does not say which part failed, so each is read alone.
        for part in self.parts:
            with part.reading():
                self.database.run(f"SELECT max(COLUMNS(*)) FROM {part.rows}")
        return super().explain(error)


def stack_alike(tables: Sequence[Table]) -> Table:
    """Tables with the same columns, in any order; or in the first's order, where one has no header."""
    first = tables[0]
    if len(tables) == 1:
        return first
    stacked = StackedTable([(table, columns_like(first, table)) for table in tables], first.columns)
    stacked.added_columns = first.added_columns
    return stacked


def columns_like(first: Table, table: Table) -> Sequence[int | None]:
    if not table.has_header and len(table.columns) == len(first.columns):
        return range(len(first.columns))
    columns = [table.titled(first.title(column)) for column in range(len(first.columns))]
    # A DataFrame's index is no column that the user gave.
    lacking = [c for c in first.used_columns if columns[c] is None and c not in first.added_columns]
    extra = sorted(set(table.used_columns) - set(columns) - set(table.added_columns))
    for holder, own, other in ((first, lacking, table), (table, extra, first)):
        if own:
            raise PGCLError(
                f"{holder.name} has {holder.listing(own)} and {other.name} does not. Several tables are read "
                "one below the other, so they need the same columns. To add columns, join the tables first."
            )
    return columns
