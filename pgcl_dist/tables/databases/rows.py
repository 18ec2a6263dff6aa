"""A table of a database in the scratch folder, with what keys need: matching, counting and looking up."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from pgcl_dist.errors import PGCLError, did_you_mean
from pgcl_dist.tables.ids import FLOAT_MARKS, as_whole, key_of
from pgcl_dist.tables.reading.derived import DerivedTable
from pgcl_dist.tables.reading.table import SAMPLE_ROWS, Table, shown

JOINER = "/"
"""Between the parts of an id, and of its title, where a key has several columns."""


@dataclass(frozen=True)
class Match:
    """How the rows that have a key fare in the table that it points at."""

    filled: int
    unknown: int
    first_unknown: int | None
    """An ordinal."""

    @property
    def share(self) -> float:
        return 1 - self.unknown / self.filled if self.filled else 0.0


class Rows(DerivedTable):
    """All cells are text. Each method gives a new table, and only `stored` reads the rows for it."""

    def __init__(self, base: Table, titles: list[str], stored: str, places: Sequence[int | None]) -> None:
        """`places` are those of the columns in `base`, or None for one that it lacks."""
        super().__init__(base.database, base.name, titles, stored, base)
        self.base, self._places, self.separator = base, list(places), base.separator

    @classmethod
    def of(cls, table: Table) -> "Rows":
        cells = ", ".join(f"{table.text(column)} AS c{column}" for column in range(len(table.columns)))
        sql = f"(SELECT ordinal, ordinal AS origin, {cells} FROM {table.numbered_rows})"
        return cls(table, table.columns, sql, range(len(table.columns)))

    def origin(self, ordinal: int) -> tuple[Table, int]:
        return self.base.origin(ordinal)

    def may_hold(self, column: int, marks: str) -> bool:
        return (place := self._places[column]) is None or self.base.may_hold(place, marks)

    @cached_property
    def count(self) -> int:
        return self.estimate_rows()

    def find(self, titles: Sequence[str]) -> list[int]:
        """The columns that a key names."""
        for title in (title for title in titles if self.titled(title) is None):
            raise PGCLError(
                f"{self.name} has no column {shown(title)}, which a key names."
                f"{did_you_mean(title, self.columns)} Its columns are {self.listing()}."
            )
        return [column for title in titles if (column := self.titled(title)) is not None]

    def stored(self, is_joined: bool = False) -> "Rows":
        """On disk, in the first order of the rows, which a join loses."""
        path = self.database.folder / f"{self.database.new_name()}.parquet"
        with self.base.reading():
            sql = f"FROM {self.rows}{' ORDER BY ordinal' * is_joined}"
            self.database.connection.sql(sql).write_parquet(str(path))
        file = f"read_parquet({self.database.file_name(path)}, hive_partitioning = false)"
        return Rows(self.base, self.columns, file, self._places)

    def with_column(self, title: str, cell: str, join: str = "") -> "Rows":
        """`cell` is SQL for a new last column."""
        sql = f"(SELECT own.*, {cell} AS c{len(self.columns)} FROM {self.rows} AS own {join})"
        return Rows(self.base, [*self.columns, title], sql, [*self._places, None])

    def with_found(self, title: str, columns: list[int], other: "Rows", key: list[int], cell: str) -> "Rows":
        """Adds the `cell` of the row of `other` whose `key` is in `columns`, or NULL."""
        found = f"SELECT {other.matched(key)} AS key, {cell} AS found FROM {other.rows}"
        return self.with_column(title, "found", f"LEFT JOIN ({found}) ON {self.matched(columns)} = key")

    def keeping(self, columns: Sequence[int], where: str = "true", titles: Sequence[str] = ()) -> "Rows":
        cells = ", ".join(f"c{column} AS c{place}" for place, column in enumerate(columns))
        sql = f"(SELECT ordinal, origin, {cells} FROM (FROM {self.rows} WHERE {where}))"
        titles = titles or [self.columns[column] for column in columns]
        return Rows(self.base, list(titles), sql, [self._places[column] for column in columns])

    def blanking(self, column: int, texts: Sequence[str]) -> "Rows":
        """With these cells of a column empty."""
        listed = ", ".join(map(self.database.constant, texts))
        cell = f"CASE WHEN c{column} NOT IN ({listed}) THEN c{column} END"
        sql = f"(SELECT * REPLACE ({cell} AS c{column}) FROM {self.rows})"
        return Rows(self.base, self.columns, sql, self._places)

    def joined(self, columns: Sequence[int]) -> str:
        """SQL for the id that these columns make: `AAA/2013J/11391`. It is NULL if one of them is."""
        if len(columns) == 1:
            return self.text(columns[0])
        parts = (rf"replace(replace({self._whole(c)}, '\', '\\'), '{JOINER}', '\{JOINER}')" for c in columns)
        return f"({f' || {JOINER!r} || '.join(parts)})"

    def matched(self, columns: Sequence[int]) -> str:
        """SQL for what that id is matched on."""
        return key_of(self._whole(columns[0]) if len(columns) == 1 else self.joined(columns))

    def _whole(self, column: int) -> str:
        return as_whole(self.text(column)) if self.may_hold(column, FLOAT_MARKS) else self.text(column)

    def is_key(self, columns: Sequence[int]) -> bool:
        """Whether every row has these cells, and no two rows the same."""
        first = [tuple(row[column] for column in columns) for row in self.sample]
        if len(set(first)) < len(first) or not all(map(all, first)):
            return False
        sql = f"SELECT count(DISTINCT {self.matched(columns)}) FROM {self.rows}"
        return self.database.value(sql) == self.count

    def first_repeat(self, columns: Sequence[int]) -> str | None:
        """In words."""
        found = self.database.first(
            f"SELECT min({self.joined(columns)}), min(ordinal, 2) AS ordinals FROM {self.rows} "
            f"WHERE {self.joined(columns)} NOT NULL GROUP BY {self.matched(columns)} HAVING count(*) > 1 "
            "ORDER BY ordinals[2]"
        )
        if found is None:
            return None
        value, (first, second) = found
        return (
            f"{self.where(second)}: {shown(value)} in {self.listing(columns)} is repeated from "
            f"{self.where(first, seen_from=second)}"
        )

    def match(self, columns: Sequence[int], other: "Rows", key: Sequence[int]) -> Match:
        known = f"SELECT {other.matched(key)} FROM {other.rows} WHERE {other.joined(key)} NOT NULL"
        own = f"SELECT ordinal, {self.matched(columns)} AS key FROM {self.rows}"
        sql = (
            "SELECT count(*), count(*) FILTER (is_unknown), min(ordinal) FILTER (is_unknown) "
            f"FROM (SELECT ordinal, key NOT IN ({known}) AS is_unknown FROM ({own}) WHERE key NOT NULL)"
        )
        return Match(*self.database.run(sql)[0])

    def count_distinct(self, column: int) -> int:
        return self.database.value(f"SELECT count(DISTINCT c{column}) FROM {self.rows}")

    def count_filled(self, columns: Sequence[int]) -> int:
        return self.database.value(f"SELECT count({self.joined(columns)}) FROM {self.rows}")

    def first_cells(self, title: str) -> list[str]:
        """Those that are not empty."""
        (column,) = self.find([title])
        sql = f"SELECT c{column} FROM {self.rows} WHERE c{column} NOT NULL LIMIT {SAMPLE_ROWS}"
        return [cell for (cell,) in self.database.run(sql)]

    def id_at(self, ordinal: int, columns: Sequence[int]) -> str:
        return self.database.value(
            f"SELECT {self.joined(columns)} FROM {self.rows} WHERE ordinal = ?", ordinal
        )
