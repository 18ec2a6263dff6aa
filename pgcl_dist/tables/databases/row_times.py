"""When each row of a database came to be: by a column of its own, or by the rows that it points at."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from pgcl_dist.errors import PGCLError, did_you_mean
from pgcl_dist.graph.events import TimeUnit
from pgcl_dist.graph.ids import UNKNOWN
from pgcl_dist.tables.databases.key_names import is_id, words
from pgcl_dist.tables.databases.references import Pointer, Tables
from pgcl_dist.tables.databases.rows import Rows
from pgcl_dist.tables.ids import find_ids
from pgcl_dist.tables.options import ImportOptions
from pgcl_dist.tables.reading import names
from pgcl_dist.tables.reading.table import shown
from pgcl_dist.tables.schema import EdgeSchema, NodeSchema, TableSchema
from pgcl_dist.tables.time_columns import TimeError, named_by_title, sampled_format, settle_time

INHERITED = "inherited time"
"""The title of the column that a table without times gets."""
BIRTH_WORDS = frozenset({"dob", "birth", "birthday", "birthdate", "born"})
LATEST_WORDS = frozenset({"last", "latest", "recent", "next", "updated", "update", "modified", "changed"})
"""Such a time is written anew with each event, so that it is still to come tells the future."""
END_STEMS = ("end", "expir", "due", "until", "deadline", "cancel", "clos", "churn", "delet", "renew", "left")
Entry = NodeSchema | EdgeSchema


class TimeColumns:
    """The columns of each table that hold times."""

    def __init__(
        self, rows: Mapping[str, Rows], ignored: Mapping[str, set[str]], options: ImportOptions
    ) -> None:
        self.rows, self.ignored, self.options = rows, ignored, options
        found = {name: dict(self._formats(name)) for name in rows}
        has_dates = any(each not in (None, "number") for own in found.values() for each in own.values())
        self.titles = {
            name: [t for t, each in own.items() if not (has_dates and each == "number" and _may_count(t))]
            for name, own in found.items()
        }
        self._unread = {(name, title) for name, own in found.items() for title in own if own[title] is None}

    def _formats(self, name: str) -> Iterator[tuple[str, str | None]]:
        """None for a column that is only named like dates."""
        rows = self.rows[name]
        for column in rows.used_columns:
            title = rows.title(column)
            is_named = bool(names.OF_DATES.search(title)) or names.plain(title) in names.TIME
            if title in self.ignored[name] or not BIRTH_WORDS.isdisjoint(words(title)):
                continue
            if filled := (own := rows.keeping([column], f"c{column} NOT NULL")).sample:
                found = sampled_format(own, 0)
                is_clock = found is None and names.plain(title) == "time"  # or a duration
                has_digits = any(cell.isdigit() for cell in filled[0][0])
                if found == "date" or (is_named and has_digits and not is_clock):
                    yield title, found

    def guess(self, name: str, is_pointed_at: bool) -> str | None:
        """The title of the table's own time. A row that others point at is there before its end."""
        rows = self.rows[name]
        for column in named_by_title(rows, self.options.time_column)[:1]:
            return rows.title(column)
        usual = [*names.TIME, *names.of_node_time(name)]

        def doubt(title: str) -> tuple[int, bool, int]:
            is_end = any(word.startswith(END_STEMS) for word in words(title))
            place = usual.index(names.plain(title)) if names.plain(title) in usual else len(usual)
            return 2 if _is_latest(title) else int(is_end), (name, title) in self._unread, place

        filled = [t for t in self.titles[name] if 2 * rows.count_filled(rows.find([t])) > rows.count]
        # An event's `updated_at` is late enough to be safe. A customer's `last_seen` is no event.
        fitting = [title for title in filled if "last" not in words(title)]
        return min((t for t in fitting if not (is_pointed_at and doubt(t)[0])), key=doubt, default=None)

    def own(self, table: TableSchema, tables: Tables, entry: Entry | None) -> str | None:
        """By the option, or else by the schema's `entry` if there is one."""
        rows = self.rows[table.name]
        if entry is None or named_by_title(rows, self.options.time_column):
            targets = {each.table for other in tables.listed for each in other.references}
            return self.guess(table.name, table.name in targets)
        if entry.time in (None, INHERITED) or entry.time in self.ignored[table.name]:
            return None
        if (column := rows.titled(str(entry.time))) is None:
            raise PGCLError(
                f"{rows.name} has no column {shown(entry.time)}, which the schema reads as its time."
                f"{did_you_mean(str(entry.time), rows.columns)} Add it, or change the schema."
            )
        return rows.title(column)

    def overwritten(self, name: str, own: str | None) -> list[str]:
        return [title for title in self.titles[name] if _is_latest(title) and title != own]


def _may_count(title: str) -> bool:
    """Beside dates, the numbers in `time` are a duration, and those in `date_id` are a calendar's rows."""
    return is_id(title) or not names.OF_DATES.search(title)


def _is_latest(title: str) -> bool:
    return not LATEST_WORDS.isdisjoint(words(title))


@dataclass
class Inheritance:
    """A row without a time takes the latest of those that it points at. `own` are the titles of the times."""

    tables: Tables
    own: Mapping[str, str | None]
    entries: Mapping[str, Entry | None]
    options: ImportOptions
    givers: dict[str, list[Pointer]] = field(init=False, default_factory=dict)
    """For each table that inherits, the references along which it does."""
    unit: TimeUnit = field(init=False, default="date")
    _times: dict[str, Rows] = field(init=False, default_factory=dict)

    def __post_init__(self) -> None:
        """Tables go after those that they point at. In a cycle, one that points at a time goes first."""
        timed = {name for name, title in self.own.items() if title}
        waiting = {table.name: table for table in self.tables.listed if table.name not in timed}
        while waiting:

            def lateness(table: TableSchema) -> tuple[bool, bool]:
                targets = {each.table for each in table.references} - {table.name}
                return not targets.isdisjoint(waiting), targets.isdisjoint(timed)

            table = waiting.pop(min(waiting.values(), key=lateness).name)
            if givers := [each for each in self.tables.pointers(table) if each.reference.table in timed]:
                self.givers[table.name] = givers
                timed.add(table.name)

    def with_times(self, name: str, rows: Rows) -> Rows:
        """`rows` of a table among the `givers`, with a last column of times as a user would write them."""
        rows, time = self._with_latest(name, rows)
        date = f"make_timestamp(round({time} * 1e6)::BIGINT)"
        return rows.with_column(INHERITED, f"CAST({date if self.unit == 'date' else time} AS VARCHAR)")

    def _with_latest(self, name: str, rows: Rows) -> tuple[Rows, str]:
        cells = []
        for pointer in self.givers[name]:
            rows, end = pointer.ids(rows)
            for times in (self._new_times(pointer.target), self._old_times(pointer.target, rows, end)):
                if times is not None:
                    cells.append(f"c{len(rows.columns)}")
                    rows = rows.with_found("", [end], times, [0], "c1")
        return rows, f"greatest({', '.join(cells) or 'NULL::DOUBLE'})"

    def _new_times(self, table: TableSchema) -> Rows | None:
        """Each row's id and time."""
        if table.name not in self._times and table.name in self.tables.rows:
            rows, key = self.tables.with_ids(table)
            if (title := self.own[table.name]) is None:
                rows, time = self._with_latest(table.name, rows)
                rows = rows.with_column("", time)
                self._times[table.name] = rows.keeping([key, len(rows.columns) - 1]).stored()
            else:
                self._times[table.name] = self._stored(rows, self._read(table.name, rows, key, title))
        return self._times.get(table.name)

    def _read(self, name: str, rows: Rows, key: int, title: str) -> list[tuple[pa.Array, np.ndarray]]:
        entry, (column,) = self.entries[name], self.tables.rows[name].find([title])
        stated = entry if entry and entry.time == title else None
        try:
            time = settle_time(rows, column, self.options, stated, self.tables.old_ids is not None)
        except TimeError as error:
            raise PGCLError(
                f"{error} If it is not the time, leave it out with --ignore {name}.{title}."
            ) from error
        self.unit = time.unit
        batches = rows.batches(f"SELECT c{key}, c{column} FROM {rows.rows}", 1 << 18)
        return [(batch[0], time.read(batch[1])) for batch in batches]

    def _old_times(self, table: TableSchema, rows: Rows, end: int) -> Rows | None:
        """Those of the store's nodes that `rows` name."""
        if (ids := self.tables.old_ids_of(table.name)) is None or (events := ids.store.events) is None:
            return None
        self.unit, found = events.unit or self.unit, []
        for (named,) in (b.columns for b in rows.batches(f"SELECT DISTINCT c{end} FROM {rows.rows}")):
            nodes = find_ids(ids, named := named.drop_null())
            times = np.where(nodes == UNKNOWN, np.nan, events.node_times[nodes])
            found.append((named, times))
        return self._stored(rows, found)

    def _stored(self, base: Rows, chunks: Iterable[tuple[pa.Array, np.ndarray]]) -> Rows:
        database = base.database
        path = database.folder / f"{database.new_name()}.parquet"
        schema = pa.schema([("c0", pa.string()), ("c1", pa.float64())])
        with pq.ParquetWriter(path, schema) as writer:
            for ids, times in chunks:
                writer.write_table(
                    pa.table([ids, times], names=schema.names).cast(schema).filter(np.isfinite(times))
                )
        file = f"read_parquet({database.file_name(path)}, hive_partitioning = false)"
        return Rows(base.base, ["id", "time"], file, [None, None])
