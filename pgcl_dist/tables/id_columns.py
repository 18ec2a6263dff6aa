"""Which column of a later table holds the store's ids, and which type of node they are of.

Names decide first: the title that the ids had in the import, the type's name, or `id`. The values then have
to agree, since row numbers often pass for ids. Where two columns or two types fit, the table is refused.
"""

from collections.abc import Collection, Iterable
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pgcl_dist.errors import PGCLError
from pgcl_dist.graph.ids import UNKNOWN, InstanceIds, Texts
from pgcl_dist.tables.databases.key_names import Naming, naming
from pgcl_dist.tables.ids import find_ids, is_row_counter
from pgcl_dist.tables.output import unescape
from pgcl_dist.tables.reading import names
from pgcl_dist.tables.reading.layout import NUMBER
from pgcl_dist.tables.reading.table import Table, shown
from pgcl_dist.tables.schema import is_nameless, load_schema

TYPE = "type"  # the column in which a sheet states whose ids it lists
REMEDY = "Name the column of ids with --id-column."
_NO_BREAK_SPACES = "[\u00a0\u202f]"


def find_rows(ids: InstanceIds, cells: Texts, is_escaped: bool) -> np.ndarray:
    """The row of the store that each cell names, or `UNKNOWN`. A text file's cells may be `is_escaped`."""
    rows = ids.find(unescape(cells) if is_escaped else cells)
    # In a file that we did not write, an id may really begin with an apostrophe.
    if len(missed := np.flatnonzero(rows == UNKNOWN)):
        rows[missed] = find_ids(ids, cells.take(missed))
    if len(missed := np.flatnonzero(rows == UNKNOWN)):
        spaced = pc.replace_substring_regex(cells.take(missed), _NO_BREAK_SPACES, " ")
        if pc.any(pc.match_substring(spaced, " ")).as_py():
            own = pc.replace_substring_regex(ids.take(), _NO_BREAK_SPACES, " ")
            known = ids.among(np.arange(len(own)))
            place = pc.index_in(spaced.cast(own.type), own.take(known)).fill_null(-1).to_numpy()
            rows[missed] = np.append(known, UNKNOWN)[place]
    return rows


class StoredIds:
    """A store's ids of one type, with what its schema says of their table."""

    def __init__(self, ids: InstanceIds) -> None:
        self.ids, self.schema = ids, load_schema(ids.store.path)
        self.types = [kind.name for kind in ids.store.types if kind.name]
        own = self.schema.of_type(ids.type_name)
        self.title = own.graph or own.id
        """Of the column that the ids were imported from, if there was one."""
        self.other_titles = _plain([*own.columns, *own.show, *ids.detail_names]) - {"id"}

    @property
    def were_row_names(self) -> bool:
        """Whether the ids were imported from a DataFrame's index, or a column that is named like one."""
        return self.title is not None and is_nameless(self.title)

    def types_named_by(self, title: str) -> list[str]:
        return [name for name in self.types if names.plain(title) in self.schema.id_titles(name)]

    def stated_type(self, table: Table) -> str:
        """The type that a table states in a column `type` beside its `id`, as a sheet does. Or empty."""
        column = table.titled(TYPE)
        if not self.types or column is None or table.titled("id") is None:
            return ""
        cell = table.text(column)
        sql = f"SELECT DISTINCT {cell} FROM {table.rows} WHERE {cell} NOT NULL LIMIT {len(self.types) + 1}"
        with table.reading():
            found = sorted(name for (name,) in table.database.run(sql))
        if not found or not set(found) <= set(self.types):  # a column of the user's own
            return ""
        if len(found) > 1:
            raise PGCLError(
                f"{table.name} lists ids of the types {' and '.join(map(shown, found))}. Give those of one."
            )
        return found[0]

    def check_type(self, table: Table, column: int, type_name: str, remedy: str) -> None:
        """Refuses a column of `type_name`'s ids whose title names another type."""
        named = self.types_named_by(table.columns[column])
        if type_name and named and type_name not in named:
            raise PGCLError(
                f"{table.name}: {table.listing([column])} names the type '{named[0]}', and ids of "
                f"'{type_name}' are wanted. {remedy}"
            )


class IdColumnSearch:
    """In one table. `taken` columns have another use; with `needs_label`, one more must be left for that."""

    def __init__(
        self, table: Table, stored: StoredIds, taken: Collection[int | None], needs_label: bool
    ) -> None:
        self.table, self.stored, self.needs_label = table, stored, needs_label
        self.rows = [row for row in table.sample if names.TOTALS.isdisjoint(map(names.plain, row[:2]))]
        columns = [column for column in table.used_columns if column not in taken]
        self.counters = [column for column in columns if self._is_counter(column)]
        self.columns = [column for column in columns if column not in self.counters]
        self.free = [c for c in self.columns if names.plain(table.columns[c]) not in stored.other_titles]

    def find(self, may_be_list: bool = False) -> int:
        """With `may_be_list`, the table may have no label after all."""
        table, stored = self.table, self.stored
        titles = stored.schema.id_titles(stored.ids.type_name)
        if (key := table.find_by_names(titles, "id", REMEDY, self._others(self.columns))) is not None:
            return key
        # `id` comes first, as the tables that we write may carry the user's `node` or `graph` beside it.
        usual = ({"id"}, _plain([stored.title]), names.ID, names.GRAPH)
        found = (table.find_by_names(titles, "id", REMEDY, self._others(self.free)) for titles in usual)
        named = next((column for column in found if column is not None), None)
        if named is None and self._needs_counter(may_be_list):
            return self._counter_as_id()
        key = self._by_values(named)
        remedy = f"Pass --type, or --id-column {shown(table.title(key))} if they are these ids."
        stored.check_type(table, key, stored.ids.type_name, remedy)
        return key

    def _needs_counter(self, may_be_list: bool) -> bool:
        """Whether only row numbers are left to be the ids."""
        holds_ids = any(map(self._holds_ids, self.free))
        is_list = may_be_list and (holds_ids or set(self.counters) <= set(self.table.added_columns))
        is_short = len(self.columns) <= (self.needs_label and not is_list)
        return bool(self.counters) and (is_short or (self.stored.were_row_names and not holds_ids))

    def _by_values(self, named: int | None) -> int:
        """The `named` column or else the first, unless it holds no id and just one column of text does.

        Numbers are no such evidence, as any count or label may pass for ids. Nor is the name `id` on a column
        that counts up, as a labelling tool's tasks do.
        """
        table, stored = self.table, self.stored
        key = next(iter(self.columns), 0) if named is None else named
        of_text = [column for column in self.free if self._holds_ids(column) and not self._is_numbers(column)]
        if len(of_text) == 1 and not self._held.get(key):
            return of_text[0]
        rivals = [c for c in self.free if self._cells(c) != self._cells(key) and self._is_rival(c)]
        is_weak = named is None or _counts_up(self._cells(key))
        if rivals and is_weak and len(self.columns) > 1 + self.needs_label:
            raise PGCLError(
                f"{table.where(0)}: the columns are ambiguous; any of {table.listing([key, *rivals])} could "
                f"hold the ids. {REMEDY}"
            )
        # Molecules without ids are numbered, and a column of the user's own numbers need not agree.
        is_counted = stored.schema.is_of_molecules and stored.title is None and table.columns[key]
        is_other = named is None and self.columns and (is_counted or key not in self.free)
        if is_other and not stored.types_named_by(table.columns[key]):
            origin = f"were imported from {shown(stored.title)}" if stored.title else "are its row numbers"
            raise PGCLError(
                f"{table.name}: {table.listing([key])} is not the id column of {stored.ids.store_name}, "
                f"whose ids {origin}. {REMEDY}"
            )
        return key

    def _is_rival(self, column: int) -> bool:
        is_all_ids = self._held[column] == len(self.rows) > 2
        return is_all_ids or bool(self.stored.types_named_by(self.table.columns[column]))

    def _counter_as_id(self) -> int:
        table, key, title = self.table, self.counters[0], self.stored.title
        if self.stored.were_row_names or (title is None and key not in table.added_columns):
            return key
        raise PGCLError(
            f"{table.name}: {table.listing([key])} is ambiguous. It may hold row numbers, as pandas and R "
            f"write them, or ids. Add a column {shown(title or 'id')}; or, if these are the ids, pass "
            f"--id-column {key + 1}."
        )

    def hint(self, key: int) -> str:
        """For a message about an unknown id in `key`."""
        for column in (
            c for c in [*self.free, *self.counters] if self._held[c] == len(self.rows) > self._held[key]
        ):
            return f" If {self.table.listing([column])} holds the ids, name it with --id-column."
        return ""

    def _others(self, columns: list[int]) -> set[int]:
        return set(range(len(self.table.columns))) - set(columns)

    def _cells(self, column: int) -> list[str]:
        return [row[column] for row in self.rows if row[column]]

    def _is_numbers(self, column: int) -> bool:
        return all(map(NUMBER.fullmatch, self._cells(column)))

    def _is_counter(self, column: int) -> bool:
        has_no_name = is_row_counter(self.table, column) or column in self.table.added_columns
        return has_no_name and self._is_numbers(column)

    def _holds_ids(self, column: int) -> bool:
        """Labels such as 0 and 1 may be ids too, but they are few."""
        distinct = len(set(self._cells(column)))
        return 2 * self._held[column] > distinct and 2 * distinct > len(self.rows)

    @cached_property
    def _held(self) -> dict[int, int]:
        """For each column, how many different ids of the store its first rows hold."""
        columns = [*self.columns, *self.counters]
        cells = pa.array([row[column] for column in columns for row in self.rows], pa.string())
        found = find_rows(self.stored.ids, cells, bool(self.table.separator))
        by_column = found.reshape(len(columns), len(self.rows))
        return {c: len(set(own.tolist()) - {UNKNOWN}) for c, own in zip(columns, by_column, strict=True)}


def type_of_ids(table: Table, key: int, cells: Texts, stored: StoredIds) -> str:
    """The type that `cells` of the column `key` are ids of. It is empty if they are of none."""
    if len(named := stored.types_named_by(table.columns[key])) == 1:
        return named[0]
    is_escaped, ids = bool(table.separator), stored.ids
    held = {name: (find_rows(ids.of_type(name), cells, is_escaped) != UNKNOWN).sum() for name in stored.types}
    # A few unknown ids must not tip the choice to a type that merely has more numbers.
    fitting = [name for name, count in held.items() if count and count >= 0.9 * max(held.values())]
    labelled = [kind.name for kind in ids.store.types if kind.has_labels and kind.name in fitting]
    as_keys = [name for name in fitting if naming(table.columns[key], name) >= Naming.LOOSE]
    for narrowed in (fitting, as_keys, labelled):
        if len(narrowed) == 1:
            return narrowed[0]
    if fitting:
        raise PGCLError(
            f"{table.name}: the ids in {table.listing([key])} are ambiguous; they fit the types "
            f"{' and '.join(fitting)}. Name one, as in --type {fitting[0]}."
        )
    return ""


def _plain(titles: Iterable[str | None]) -> set[str]:
    return {names.plain(title) for title in titles if title}


def _counts_up(cells: list[str]) -> bool:
    """With few gaps, as tasks that were skipped leave."""
    if len(cells) < 3 or not all(cell.isdecimal() and len(cell) < 16 for cell in cells):
        return False
    numbers = set(map(int, cells))
    return len(numbers) == len(cells) and max(numbers) - min(numbers) < 2 * len(numbers)
