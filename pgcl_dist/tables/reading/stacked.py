"""Several tables read as one, each below the last. Messages still name the file and row of a cell."""

from collections.abc import Sequence

from pgcl_dist.errors import PGCLError
from pgcl_dist.tables.reading.table import Table

PART_SPAN = 1 << 40  # the ordinals of each part begin at a multiple of this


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


def stack_columns(parts: Sequence[tuple[Table, Sequence[int]]]) -> StackedTable:
    """The chosen columns of each table, under the titles that they have in the first."""
    first, columns = parts[0]
    return StackedTable(parts, [first.title(column) for column in columns])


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
