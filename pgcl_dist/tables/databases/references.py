"""Following a key from one table to another, and what to say when it matches nothing."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property

from pgcl_dist.errors import PGCLError, did_you_mean
from pgcl_dist.graph.ids import UNKNOWN, InstanceIds
from pgcl_dist.tables.databases.rows import JOINER, Match, Rows
from pgcl_dist.tables.ids import MISSING_IDS
from pgcl_dist.tables.reading.table import shown
from pgcl_dist.tables.schema import Reference, TableSchema, type_name

ROW_NUMBER = "row number"
"""The title of the ids of a table that has no key."""


@dataclass(frozen=True)
class Tables:
    """The `listed` tables, and their `rows`. To add to the store of `old_ids`, some are enough."""

    listed: list[TableSchema]
    rows: Mapping[str, Rows]
    old_ids: InstanceIds | None = None

    def named(self, name: str) -> TableSchema:
        for table in (table for table in self.listed if table.name == name):
            return table
        advice = did_you_mean(name, (table.name for table in self.listed))
        raise PGCLError(f"A key points at the table {shown(name)}, which the schema does not list.{advice}")

    def pointers(self, table: TableSchema) -> list["Pointer"]:
        return [Pointer(self, table.name, reference) for reference in table.references]

    def with_ids(self, table: TableSchema) -> tuple[Rows, int]:
        """The table's rows with a column of their ids, and its place. Without a key, they are numbered."""
        rows = self.rows[table.name]
        if len(key := rows.find(table.key)) == 1:
            return rows, key[0]
        if key:
            return rows.with_column(JOINER.join(table.key), rows.joined(key)), len(rows.columns)
        old = self.old_ids_of(table.name)
        number = (
            f"row_number() OVER () + {0 if old is None else old.store.type_named(old.type_name).num_nodes}"
        )
        return rows.with_column(ROW_NUMBER, f"({number})::VARCHAR").stored(), len(rows.columns)

    def old_ids_of(self, name: str) -> InstanceIds | None:
        return None if self.old_ids is None else self.old_ids.of_type(type_name(name))


@dataclass(frozen=True)
class Pointer:
    """One of the references of the table `name`."""

    tables: Tables = field(repr=False)
    name: str
    reference: Reference

    @property
    def title(self) -> str:
        return JOINER.join(self.reference.columns)

    @cached_property
    def target(self) -> TableSchema:
        target, reference = self.tables.named(self.reference.table), self.reference
        if target.is_relation:
            raise PGCLError(
                f"{self.name}.{self.title} points at {target.name}, so that table cannot be a relation. "
                "Remove its is_relation from the schema."
            )
        if len(to := reference.to or target.key) != len(reference.columns):
            has = f"the key {', '.join(to)}" if to else "no key"
            raise PGCLError(
                f"{self.name}.{self.title} cannot point at {target.name}, which has {has}. In the schema, "
                "give the two equally many columns."
            )
        return target

    @property
    def _to(self) -> list[str]:
        return self.reference.to or self.target.key

    def values(self, rows: Rows) -> tuple[Rows, list[int]]:
        """`rows` with the columns of this key, which may have to be looked up, and their places."""
        columns = []
        for title in self.reference.columns:
            if self.reference.through is not None and self.tables.rows[self.name].titled(title) is None:
                rows = self._step.looking_up(rows, title, [title])
                columns.append(len(rows.columns) - 1)
            else:
                columns += self.tables.rows[self.name].find([title])
        if len(columns) == 1 and self._blanks:
            rows = rows.blanking(columns[0], self._blanks)
        return rows, columns

    def looking_up(self, rows: Rows, title: str, wanted: list[str]) -> Rows:
        """`rows` with a last column that joins the `wanted` ones of the row that each points at."""
        if (target := self.tables.rows.get(self.target.name)) is None:
            raise self._needing_rows()
        if self.tables.old_ids is not None and self.match().unknown:
            raise self._needing_rows()
        rows, columns = self.values(rows)
        return rows.with_found(
            title, columns, target, target.find(self._to), target.joined(target.find(wanted))
        )

    def ids(self, rows: Rows) -> tuple[Rows, int]:
        """`rows` with a column for the ids that they point at, and its place."""
        if not self.target.key:
            raise PGCLError(
                f"{self.name} points at {self.target.name}, which has no key. Give it one in the schema."
            )
        if self._to != self.target.key:
            rows = self.looking_up(rows, f"{self.title} as an id", self.target.key)
            return rows, len(rows.columns) - 1
        rows, columns = self.values(rows)
        if len(columns) == 1:
            return rows, columns[0]
        return rows.with_column(self.title, rows.joined(columns)), len(rows.columns)

    def match(self) -> Match:
        target, (rows, columns) = self.tables.rows[self.target.name], self.values(self.tables.rows[self.name])
        return rows.match(columns, target, target.find(self._to))

    def check(self, drop_unknown: bool) -> None:
        """Raises if the key matches nothing or, unless such links may be dropped, if a row's is unknown."""
        target, match = self.tables.rows[self.target.name], self.match()
        to = target.find(self._to)
        if self.reference.to and (repeat := target.first_repeat(to)):
            raise PGCLError(f"{repeat}, so {self.name}.{self.title} cannot point at one row.")
        if match.first_unknown is None or (drop_unknown and match.share):
            return
        rows, columns = self.values(self.tables.rows[self.name])
        value, key = shown(rows.id_at(match.first_unknown, columns)), f"{self.name}.{self.title}"
        home = f"{self.target.name}.{JOINER.join(self._to)}"
        leave_out = (
            f"If it is not a key, leave it out with --ignore {self.name}.{self.reference.columns[-1]}."
        )
        if not match.share:
            other = shown(JOINER.join(target.sample[0][column] for column in to))
            raise PGCLError(
                f"The key {key} matches nothing: none of its {match.filled:,} values, such as {value}, is in "
                f"{home}, which has values such as {other}. Write the ids alike in both tables. {leave_out}"
            )
        raise PGCLError(
            f"{rows.where(match.first_unknown)}: {value} in {key} is not in {home}. {match.unknown:,} of "
            f"{match.filled:,} rows point at no row. --drop-unknown drops those links and counts them. "
            + leave_out
        )

    @cached_property
    def _step(self) -> "Pointer":
        """The table's own reference to the table that this one goes through."""
        for each in self.tables.pointers(self.tables.named(self.name)):
            if each.reference.table == self.reference.through and each.reference.through is None:
                return each
        raise PGCLError(
            f"{self.name}.{self.title} goes through {shown(self.reference.through)}, but {self.name} has no "
            "reference of its own to that table."
        )

    @cached_property
    def _blanks(self) -> list[str]:
        """The cells such as NA and \\N that the column has, and that are no id there, as Namibia's is."""
        rows, target = self.tables.rows[self.name], self.tables.rows.get(self.target.name)
        blanks = _held(rows, self.reference.columns[0], sorted(MISSING_IDS))
        if blanks and target is not None:
            blanks = sorted(set(blanks) - set(_held(target, self._to[0], blanks)))
        if blanks and (old := self.tables.old_ids_of(self.target.name)) is not None:
            blanks = [blank for blank, row in zip(blanks, old.find(blanks), strict=True) if row == UNKNOWN]
        return blanks

    def _needing_rows(self) -> PGCLError:
        return PGCLError(
            f"The new rows of {self.name} need columns of {self.target.name} to find the rows that they "
            "point at, and a store keeps only ids. Import the whole database with --like instead."
        )


def _held(rows: Rows, title: str, texts: list[str]) -> list[str]:
    if (column := rows.titled(title)) is None:
        return []
    sql = f"SELECT DISTINCT c{column} FROM {rows.rows} WHERE list_contains(?::VARCHAR[], c{column})"
    return [text for (text,) in rows.database.run(sql, texts)]
