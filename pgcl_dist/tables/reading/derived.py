"""Tables that we make from a user's file of another shape. Messages still name that file's rows."""

from collections.abc import Iterable
from functools import cached_property

import pyarrow as pa
import pyarrow.parquet as pq

from pgcl_dist.tables.reading.database import ScratchDatabase
from pgcl_dist.tables.reading.table import SAMPLE_ROWS, Table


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
    def of_cells(cls, base: Table, cells: list[str]) -> "DerivedTable":
        """With the columns of `base`. `cells` is SQL for each, and one may `unnest` a list into rows."""
        database, stored = base.database, base.database.new_name()
        named = ", ".join(f"{cell} AS c{column}" for column, cell in enumerate(cells))
        with base.reading():
            database.run(
                f"CREATE TABLE {stored} AS SELECT row_number() OVER () AS ordinal, * "
                f"FROM (SELECT ordinal AS origin, {named} FROM {base.numbered_rows})"
            )
        return cls(database, base.name, base.columns, stored, base)._as_edges_of(base)

    def with_values(self, column: int, values: list[str]) -> "DerivedTable":
        """Only the rows that have one of them."""
        wanted = ", ".join(map(self.database.constant, values))
        rows = f"(FROM {self._stored} WHERE coalesce(c{column}, '') IN ({wanted}))"
        return DerivedTable(self.database, self.name, self.columns, rows, self._base)._as_edges_of(self)

    def _as_edges_of(self, other: Table) -> "DerivedTable":
        self.listed_ids, self.relation_column = other.listed_ids, other.relation_column
        self.is_directed, self.notes = other.is_directed, other.notes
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
