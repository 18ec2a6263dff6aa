"""The one reader of later tables, which are used with a store: labels, lists of ids, pairs and classes."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pgcl_dist.console import say
from pgcl_dist.errors import PGCLError
from pgcl_dist.graph.event_paths import Moments, events_of
from pgcl_dist.graph.ids import UNKNOWN, InstanceIds, Texts
from pgcl_dist.tables.databases.joined_ids import with_joined_ids
from pgcl_dist.tables.edges import find_ends
from pgcl_dist.tables.id_columns import TYPE, IdColumnSearch, StoredIds, find_rows
from pgcl_dist.tables.ids import is_row_counter, unknown_id
from pgcl_dist.tables.output import unescape
from pgcl_dist.tables.reading import names
from pgcl_dist.tables.reading.conventions import drop_totals_row
from pgcl_dist.tables.reading.database import open_database
from pgcl_dist.tables.reading.derived import PART_SPAN, StackedTable
from pgcl_dist.tables.reading.layout import Hints
from pgcl_dist.tables.reading.sources import Source, each_source, is_path, numbered_names, open_table
from pgcl_dist.tables.reading.table import Table
from pgcl_dist.tables.timed_rows import TIME, Placement, is_row_time, pass_over, time_column
from pgcl_dist.tables.times import date_order, parse_times


@contextmanager
def open_tables(
    sources: Sequence[Source],
    what: str,
    stored: StoredIds | None,
    encoding: str,
    named: Sequence[str | None],
    min_columns: int,
    header: bool | None = None,
) -> Iterator[list[Table]]:
    """`named` are the columns that the user has named. They and the store's ids tell a header from data."""

    def holds_id(cells: list[str]) -> bool:
        texts = unescape(pa.array(cells, pa.string()))
        return stored is not None and bool((stored.ids.find(texts) != UNKNOWN).any())

    titles = (
        [title for name in [*stored.types, ""] for title in stored.schema.id_titles(name)] if stored else []
    )
    given = (*(str(name) for name in named if name is not None), *titles)
    hints = Hints(header, encoding, given, holds_id, min_columns, allow_short_rows=True, has_vectors=False)
    with open_database() as database:
        tables = [
            open_table(database, source, name, hints, with_index=True)
            for source, name in numbered_names(what, list(sources))
        ]
        yield [with_joined_ids(own, stored.schema, stored.ids.type_name) if stored else own for own in tables]


@dataclass(frozen=True)
class ChosenColumns:
    """The columns of one table that are read. Those of ids come first, and None is one that it lacks."""

    table: Table
    columns: Sequence[int | None]
    hint: str = ""
    """What to add to a message about an unknown id."""
    time: int | None = None
    """As `time_column` finds it."""

    @property
    def times_from(self) -> list[str]:
        """For `say_columns`."""
        is_read = is_row_time(self.table, self.time)
        return [f"times from {self.table.listing([self.time or 0])}"] if is_read else []


class LoadedRows:
    """The chosen columns of one table or more, in memory and as text. `ids` is for each column of ids."""

    def __init__(
        self,
        choices: Sequence[ChosenColumns],
        titles: list[str],
        ids: Sequence[InstanceIds],
        is_quiet: bool = False,
    ) -> None:
        self.choices, self.ids, titles = choices, ids, [*titles, TIME]
        for chosen in choices:
            keys = [column for column in chosen.columns[: len(ids)] if column is not None]
            drop_totals_row(chosen.table, keys, self._are_known)
            notes = (note for own in (chosen.table, *chosen.table.parts) for note in own.notes)
            for note in () if is_quiet else dict.fromkeys(notes):
                say(note)
        parts = [(chosen.table, [*chosen.columns, chosen.time]) for chosen in choices]
        self.table = table = StackedTable(parts, titles)
        schema = pa.schema([("ordinal", pa.int64()), *((f"c{i}", pa.string()) for i in range(len(titles)))])
        batches = [batch.cast(schema) for batch in table.batches(f"FROM {table.numbered_rows}")]
        ordinals, *columns, times = pa.Table.from_batches(batches, schema).columns
        self.ordinals: np.ndarray = ordinals.to_numpy()
        self.columns: list[pa.Array] = [column.combine_chunks() for column in columns]
        self.table_numbers = self.ordinals // PART_SPAN
        """Which table each row is from."""
        self.index = np.full((len(ids), len(ordinals)), UNKNOWN)
        """For each column of ids and each row, the store's row or `UNKNOWN`."""
        for chosen, rows in self.by_table():
            for column, own in enumerate(ids):
                cells = self.columns[column].take(rows)
                self.index[column, rows] = find_rows(own, cells, bool(chosen.table.separator))
        self._time_cells: pa.Array = times.combine_chunks()
        self.times = self._parsed_times(self._time_cells)
        """NaN for the rows of a table without times."""

    def _parsed_times(self, cells: pa.Array) -> np.ndarray:
        times = np.full(len(cells), np.nan)
        for chosen, rows in self.by_table():
            if not is_row_time(chosen.table, chosen.time):
                continue
            store, nodes, where = self.ids[0].store, self.index[0, rows], partial(self._where_among, rows)
            found = parse_times(cells.take(rows), events_of(store).unit or "number", where, date_order(store))
            for row in rows[np.isnan(found) & (nodes != UNKNOWN) & ~np.isnan(found).all()][:1]:
                raise PGCLError(
                    f"{self.where(row)} has no time, though other rows do. Give it one, or delete it."
                )
            times[rows] = found
        return times

    def _where_among(self, rows: np.ndarray, place: int) -> str:
        return self.where(rows[place])

    def pass_over_other_dates(self) -> None:
        for chosen, rows in self.by_table():
            if chosen.time is not None and not is_row_time(chosen.table, chosen.time):
                known = rows[(self.index[:, rows] != UNKNOWN).all(axis=0)]
                cells = self._time_cells.take(known)
                pass_over(chosen.table, chosen.time, cells, self.index[:, known], self.ids[0].store)

    @property
    def moments(self) -> Moments:
        """Of the rows whose first id is known. A command asks once, before it reads the rows."""
        self.pass_over_other_dates()
        return Moments(self.index[0], self.times).at(self.index[0] != UNKNOWN)

    def place(self, placement: Placement | None) -> None:
        """Turn the first ids' nodes into instances, and forget the rows that `placement` leaves out."""
        if placement is None or not len(self.ordinals):
            return
        is_known = self.index[0] != UNKNOWN
        self.index[0, is_known] = placement(*self.moments)
        kept = np.flatnonzero(~is_known | (self.index[0] != UNKNOWN))
        if not len(kept):
            raise PGCLError(
                f"No row of {self.table.name} is left as of that time: all came later. Choose a later time."
            )
        self.ordinals, self.table_numbers, self.times = (
            self.ordinals[kept],
            self.table_numbers[kept],
            self.times[kept],
        )
        self.columns, self.index = [column.take(kept) for column in self.columns], self.index[:, kept]

    def _are_known(self, cells: list[str]) -> bool:
        return all(own.find([cell])[0] != UNKNOWN for own, cell in zip(self.ids, cells, strict=True))

    def by_table(self) -> Iterator[tuple[ChosenColumns, np.ndarray]]:
        """With the rows of each."""
        for number, chosen in enumerate(self.choices):
            yield chosen, np.flatnonzero(self.table_numbers == number)

    def where(self, row: int) -> str:
        return self.table.where(int(self.ordinals[row]))

    def texts(self, column: int) -> Texts:
        """Less the apostrophe that our own text files have before what starts like a formula."""
        is_text = np.array([bool(chosen.table.separator) for chosen in self.choices])[self.table_numbers]
        cells = self.columns[column]
        return pc.utf8_normalize(pc.if_else(is_text, unescape(cells), cells), "NFC")

    def known_rows(self, is_wanted: np.ndarray, drop_unknown: bool) -> np.ndarray:
        """The wanted rows whose ids are all known. Any other is an error, unless it may be dropped."""
        is_known = (self.index != UNKNOWN).all(axis=0)
        known, unknown = np.flatnonzero(is_wanted & is_known), np.flatnonzero(is_wanted & ~is_known)
        if len(unknown) and not (drop_unknown and len(known)):
            row, column = unknown[0], int(self.index[:, unknown[0]].argmin())
            value, ids = self.columns[column][row].as_py(), self.ids[column]
            hint = _other_type(ids, value) or self.choices[self.table_numbers[row]].hint
            if not hint and len(unknown) == 1 and self.ordinals[row] % PART_SPAN == 1 and len(known):
                hint = " If that row holds units or a second header, delete it."
            raise unknown_id(self.where(row), value, ids.store_name, bool(len(known)), hint)
        return known


def _other_type(ids: InstanceIds, value: str | None) -> str:
    for kind in ids.store.types if value and not value.isdecimal() else ():
        if ids.of_type(kind.name).find([value or ""])[0] != UNKNOWN:
            return f" It is of the type '{kind.name}', which --type chooses."
    return ""


def choose_id(
    table: Table,
    stored: StoredIds,
    given: str | None,
    taken: Sequence[int | None] = (),
    needs_label: bool = False,
    may_be_list: bool = False,
) -> tuple[int, list[int], str]:
    """The column of ids; the others that are neither `taken` nor row numbers; and a hint for messages."""
    if stated := stored.stated_type(table):
        if stated != stored.ids.type_name:
            raise PGCLError(
                f"{table.name} says in its column '{TYPE}' that its ids are of the type '{stated}', and ids "
                f"of '{stored.ids.type_name}' are wanted. Give a table of those, or choose '{stated}'."
            )
        taken = [*taken, table.titled(TYPE)]
    search = IdColumnSearch(table, stored, taken, needs_label)
    key = search.find(may_be_list) if given is None else table.named(given, "--id-column")
    others = [column for column in search.columns if column != key and column not in table.added_columns]
    return key, others, search.hint(key) if given is None else ""


def say_columns(source: Source, table: Table, *readings: str) -> None:
    """One line on how a table was read. A dict, a list or a DataFrame of two columns leaves no doubt."""
    if is_path(source) or len(table.columns) - len(table.added_columns) > 2:
        say(f"Read {table.name}: {', '.join(readings)}.")


def ids_from(table: Table, column: int, ids: InstanceIds, role: str = "ids") -> str:
    """For `say_columns`."""
    of_type = f" of the type '{ids.type_name}'" if ids.type_name else ""
    return f"{role}{of_type} from {table.listing([column])}"


@dataclass(frozen=True)
class IdRows:
    rows: np.ndarray
    """From `read_ids`, `[n]` distinct instances; from `read_pairs`, `[2, n]`. Both in the table's order."""
    num_dropped: int
    times: np.ndarray
    """NaN where a table has none."""


def read_ids(
    source: Source,
    ids: InstanceIds,
    *,
    id_column: str | None = None,
    encoding: str = "utf-8",
    drop_unknown: bool = False,
    placement: Placement | None = None,
) -> IdRows:
    """`source` may be a list of `Path`s or DataFrames, read as one. A list of strings is a list of ids."""
    with _loaded_ids(source, ids, id_column, encoding) as loaded:
        loaded.table.check_has_rows()
        loaded.place(placement)
        found = _known_ids(loaded, drop_unknown)
    firsts = np.sort(np.unique(found.rows[0], return_index=True)[1])
    return IdRows(found.rows[0, firsts], found.num_dropped, found.times[firsts])


def listed_moments(source: Source, ids: InstanceIds, encoding: str) -> Moments:
    """The known nodes of an id list, with their times. `read_ids` follows, and says what it read."""
    with _loaded_ids(source, ids, None, encoding, is_quiet=True) as loaded:
        return loaded.moments


@contextmanager
def _loaded_ids(
    source: Source, ids: InstanceIds, id_column: str | None, encoding: str, is_quiet: bool = False
) -> Iterator[LoadedRows]:
    sources = [
        own.to_numpy() if hasattr(own, "iloc") and own.ndim == 1 else own for own in each_source(source)
    ]
    stored, choices = StoredIds(ids), []
    with open_tables(sources, "the id list", stored, encoding, [id_column], 1) as tables:
        for own, table in zip(sources, tables, strict=True):
            labels = [c for c, title in enumerate(table.columns) if names.plain(title) in names.LABEL]
            time = time_column(table, stored) if len(table.columns) > 1 else None
            key, _, hint = choose_id(
                table, stored, id_column, [*labels, time] if len(table.columns) > 1 else ()
            )
            choices.append(ChosenColumns(table, [key], hint, time))
            if not is_quiet:
                say_columns(own, table, ids_from(table, key, ids), *choices[-1].times_from)
        yield LoadedRows(choices, ["id"], [ids], is_quiet)


def read_pairs(
    source: Source,
    ids: InstanceIds,
    *,
    target_type: str = "",
    source_column: str | None = None,
    target_column: str | None = None,
    encoding: str = "utf-8",
    drop_unknown: bool = False,
) -> IdRows:
    """`source` may be a list of `Path`s or DataFrames, read as one. `ids` are of the sources' type."""
    sources, stored, choices = each_source(source), StoredIds(ids), []
    named, targets = (source_column, target_column), ids.of_type(target_type)
    with open_tables(sources, "the pair table", stored, encoding, named, 2) as tables:
        for own, table in zip(sources, tables, strict=True):
            ends = _choose_ends(table, stored, named, (ids.type_name, target_type))
            choices.append(ChosenColumns(table, ends, time=time_column(table, stored, ends)))
            readings = ids_from(table, ends[0], ids, "sources"), ids_from(table, ends[1], targets, "targets")
            say_columns(own, table, *readings, *choices[-1].times_from)
        loaded = LoadedRows(choices, ["source", "target"], [ids, targets])
        loaded.pass_over_other_dates()
        return _known_ids(loaded, drop_unknown)


def _choose_ends(
    table: Table, stored: StoredIds, named: tuple[str | None, str | None], types: tuple[str, str]
) -> tuple[int, int]:
    """Those that the user names, or else the columns of the imported edges, or else as for an import."""
    source, target = named
    for edges in stored.schema.edges if source is target is None and table.has_header else ():
        own = edges.relation.split(":")
        titles = {
            (own[-1], own[0]): (edges.target, edges.source),
            (own[0], own[-1]): (edges.source, edges.target),
        }
        if all(title and title in table.columns for title in titles.get(types, [None])):
            source, target = titles[types]
    counters = [column for column in range(len(table.columns)) if is_row_counter(table, column)]
    taken = counters if len(set(table.used_columns) - set(counters)) > 1 else table.added_columns
    ends = find_ends(table, source, target, taken, types)
    for end, type_name, given in zip(ends, types, named, strict=True):
        if given is None:
            stored.check_type(table, end, type_name, "Pass --type, or --source-column and --target-column.")
    return ends


def _known_ids(loaded: LoadedRows, drop_unknown: bool) -> IdRows:
    loaded.table.check_has_rows()
    known = loaded.known_rows(np.ones(len(loaded.ordinals), bool), drop_unknown)
    return IdRows(loaded.index[:, known], len(loaded.ordinals) - len(known), loaded.times[known])
