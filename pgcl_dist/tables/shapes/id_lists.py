"""Several ids in one cell of an edge table, such as `t1;t2;t3`."""

from collections.abc import Callable
from dataclasses import dataclass, replace

from pgcl_dist.console import say
from pgcl_dist.tables.edges import Edges
from pgcl_dist.tables.ids import WHOLE_FLOAT
from pgcl_dist.tables.reading.derived import DerivedTable
from pgcl_dist.tables.reading.table import SAMPLE_ROWS, shown, trimmed

# Names have spaces too, so those only part numbers.
_LISTS = {";": ";", "|": r"\|", ",": r",|^\[.*\]$", " ": r"^\d+( +\d+)+$"}


@dataclass(frozen=True)
class IdLists:
    """One end of an edge table. `knows` is whether any of some ids is a node apart from the edges."""

    edges: Edges
    column: int
    other: int
    is_one_type: bool
    knows: Callable[[list[str]], bool]

    def split(self, separator: str | None) -> Edges:
        """With a row for each id, if the cells are lists. Those that only may be get a warning."""
        if separator is not None:
            return (
                self._split(separator)
                if separator in _LISTS and self._cells(self.column, separator)
                else self.edges
            )
        table = self.edges.table
        marks = [mark for mark in _LISTS if table.may_hold(self.column, mark + "[" * (mark == ","))]
        for mark in marks if marks and self._cells(self.column, *marks) else ():
            if not (cells := self._cells(self.column, mark)) or self.knows(cells):
                continue
            if self._are_ids(mark):
                return self._split(mark)
            if mark == ";" or not self._cells(self.other, mark):
                option = "space" if mark == " " else repr(mark)
                say(
                    f"Warning: {self._place(mark)} was taken for one id. If it lists several, give each a "
                    f"row, or import with --list-separator {option}; if not, --list-separator none."
                )
                break
        return self.edges

    def _is_list(self, column: int, *marks: str) -> str:
        cell, pattern = self.edges.table.text(column), "|".join(_LISTS[mark] for mark in marks)
        return f"(regexp_matches({cell}, '{pattern}') AND NOT regexp_full_match({cell}, '{WHOLE_FLOAT}'))"

    def _cells(self, column: int, *marks: str) -> list[str]:
        table = self.edges.table
        sql = f"SELECT {table.text(column)} FROM {table.rows} WHERE {self._is_list(column, *marks)}"
        with table.reading():
            return [cell for (cell,) in table.database.run(f"{sql} LIMIT {SAMPLE_ROWS}")]

    def _items(self, mark: str) -> str:
        """SQL for the list in a cell, which may be written as Python or JSON writes one."""
        cell = self.edges.table.text(self.column)
        bracketed = f"list_transform(string_split({cell}[2:-2], '{mark}'), lambda item: trim(item, ' \"'''))"
        items = f"CASE WHEN {cell} LIKE '[%]' THEN {bracketed} ELSE string_split({cell}, '{mark}') END"
        items = f"list_transform({items}, lambda item: {trimmed('item')})"
        return f"list_filter({items}, lambda item: item NOT NULL)"

    def _are_ids(self, mark: str) -> bool:
        """Whether the items are ids elsewhere. For a comma, which names have too, most must be."""
        table = self.edges.table
        lists = f"{table.rows} WHERE {self._is_list(self.column, mark)}"
        items = f"SELECT DISTINCT unnest({self._items(mark)}) AS id FROM {lists}"
        ends = ", ".join(map(table.text, [self.column, self.other][: 1 + self.is_one_type]))
        with table.reading():
            total, alone, some = table.database.run(
                f"SELECT count(*), count(*) FILTER (id IN (SELECT unnest([{ends}]) FROM {table.rows})), "
                f"min(id, {SAMPLE_ROWS}) FROM ({items})"
            )[0]
        return bool(total) and (self.knows(some) or (alone > 0 if mark in ";|" else 2 * alone >= total))

    def _place(self, mark: str) -> str:
        table = self.edges.table
        found = table.database.first(
            f"SELECT ordinal, {table.text(self.column)} FROM {table.numbered_rows} "
            f"WHERE {self._is_list(self.column, mark)} ORDER BY ordinal"
        )
        assert found is not None
        return f"{table.where(found[0])}: {shown(found[1])} in {table.listing([self.column])}"

    def _split(self, mark: str) -> Edges:
        table = self.edges.table
        cells = list(map(table.text, range(len(table.columns))))
        items = self._items(mark)
        cells[self.column] = f"unnest(coalesce({items}, [NULL]))"
        split = DerivedTable.of_cells(table, cells)
        split.notes += (f"{self._place(mark)} lists several ids. Each such cell gave an edge for each id.",)
        if self.other not in split.listed_ids and self.edges.graph is None:  # `[]` names a node with no edge
            unlinked = f"SELECT {table.text(self.other)} AS id FROM {table.rows} WHERE len({items}) = 0"
            split.listed_ids = {**split.listed_ids, self.other: unlinked}
        return replace(self.edges, table=split)
