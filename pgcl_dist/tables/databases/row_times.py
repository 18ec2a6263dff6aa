"""When each row of a database came to be: by a column of its own, or by the rows that it points at."""

import shlex
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from pgcl_dist.errors import PGCLError, did_you_mean
from pgcl_dist.graph.events import TimeUnit
from pgcl_dist.graph.ids import UNKNOWN
from pgcl_dist.tables import time_names
from pgcl_dist.tables.databases.key_names import is_id
from pgcl_dist.tables.databases.references import Pointer, Tables
from pgcl_dist.tables.databases.rows import Rows
from pgcl_dist.tables.databases.selection import items
from pgcl_dist.tables.ids import find_ids
from pgcl_dist.tables.options import ImportOptions
from pgcl_dist.tables.reading import names
from pgcl_dist.tables.reading.table import shown
from pgcl_dist.tables.schema import EdgeSchema, NodeSchema, TableSchema
from pgcl_dist.tables.time_columns import TimeError, first_cells, held_format, named_by_title, settle_time

INHERITED = "inherited time"
"""The title of the column that a table without times gets."""
UNKNOWN_TIME = "'infinity'::DOUBLE"
"""Later than any other. It ends as an empty cell, which the importer gives the graph's last time."""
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
            if title in self.ignored[name] or time_names.is_birth(title):
                continue
            if found := held_format(rows, column):
                yield title, found
            elif _is_unread(rows, column):
                yield title, None

    def _named(self, name: str) -> str | None:
        """By `--time-column`, as `column` or as `table.column`."""
        rows = self.rows[name]
        given = items(self.options.time_column, rows.columns)
        qualified = [item.removeprefix(f"{name}.") for item in given if item.startswith(f"{name}.")]
        return next(map(rows.title, named_by_title(rows, [*qualified, *given])), None)

    def unqualified(self) -> list[str]:
        """The items of `--time-column` that are no `table.column`."""
        titles = {f"{name}.{title}": title for name, rows in self.rows.items() for title in rows.columns}
        return [item for item in items(self.options.time_column, [*titles.values()]) if item not in titles]

    def _is_sparse(self, name: str, title: str) -> bool:
        rows = self.rows[name]
        return 2 * rows.count_filled(rows.find([title])) <= rows.count

    def _best(self, name: str) -> tuple[str | None, bool]:
        """The likeliest title, and whether it surely says when the rows were made."""
        usual = [*names.TIME, *names.of_node_time(name)]
        sparse = [title for title in self.titles[name] if self._is_sparse(name, title)]

        def doubt(title: str) -> tuple[int, ...]:
            place = usual.index(names.plain(title)) if names.plain(title) in usual else len(usual)
            lateness = time_names.is_late(title), time_names.is_overwritten(title)
            return title in sparse, *lateness, (name, title) in self._unread, place

        best = min(self.titles[name], key=doubt, default=None)
        return best, best is not None and best not in sparse and not time_names.is_late(best)

    def guess(self, table: TableSchema, tables: Sequence[TableSchema]) -> str | None:
        """The title of the table's own time. A late date will do for rows that can only be events."""
        if named := self._named(table.name):
            return named
        rows, (title, is_sure) = self.rows[table.name], self._best(table.name)
        if is_sure or title is None:
            return title
        if not table.references or any(r.table == table.name for each in tables for r in each.references):
            return None
        if not time_names.is_overwritten(title):
            return title
        # A profile that appeared at its `last_login` would tell that no further login came.
        keys = [c for each in table.references for t in each.columns if (c := rows.titled(t)) is not None]
        return title if len(table.references) > 1 or rows.first_repeat(keys) else None

    def check_none_is_needed(self, table: TableSchema) -> None:
        """Of a table that got no time, beside others that did. It may be of orders, or of customers."""
        title, _ = self._best(table.name)
        if title is not None and any(each.table != table.name for each in table.references):
            named = shlex.quote(f"{table.name}.{title}")
            is_sparse = self._is_sparse(table.name, title)
            cause = "is empty in half of them or more" if is_sparse else "is named like a much later time"
            raise PGCLError(
                f"Nothing says when the rows of {table.name} were made: {shown(title)} {cause}. "
                f"If they are events, such as orders, pass --time-column {named}, so that "
                f"none is seen too early. If they last, as customers and products do, pass --ignore {named}."
            )

    def own(self, table: TableSchema, tables: Tables, entry: Entry | None) -> str | None:
        """By the option, or else by the schema's `entry` if there is one."""
        rows = self.rows[table.name]
        if entry is None or self._named(table.name):
            return self.guess(table, tables.listed)
        if entry.time in (None, INHERITED) or entry.time in self.ignored[table.name]:
            return None
        if (column := rows.titled(str(entry.time))) is None:
            raise PGCLError(
                f"{rows.name} has no column {shown(entry.time)}, which the schema reads as its time."
                f"{did_you_mean(str(entry.time), rows.columns)} Add it, or change the schema."
            )
        return rows.title(column)


def _is_unread(rows: Rows, column: int) -> bool:
    """Of a column that holds no times: whether it was meant to. A `time` may be a clock's, or a duration."""
    title = rows.title(column)
    is_named = time_names.says_times(title) and names.plain(title) != "time"
    return is_named and any(map(str.isdigit, "".join(first_cells(rows, column)[:1].to_pylist())))


def _may_count(title: str) -> bool:
    """Beside dates, the numbers in `time` are a duration, and those in `date_id` are a calendar's rows."""
    return is_id(title) or not names.OF_DATES.search(title)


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
        time = f"nullif({time}, {UNKNOWN_TIME})"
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
        return rows, f"coalesce(greatest({', '.join(cells) or 'NULL::DOUBLE'}), {self._first_use(name)})"

    def _first_use(self, name: str) -> str:
        """SQL for a row with empty keys. A customer with no campaign must not delay its orders."""
        users = [t for t in self.tables.listed if any(each.table == name for each in t.references)]
        dated = [self._new_times(table) for table in users if self.own.get(table.name)]
        firsts = [f"(SELECT min(c1) FROM {times.rows})" for times in dated if times is not None]
        return f"least({', '.join([*firsts, UNKNOWN_TIME])})"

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
        return [(batch[0], np.nan_to_num(time.read(batch[1]), nan=np.inf)) for batch in batches]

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
                    pa.table([ids, times], names=schema.names).cast(schema).filter(times > -np.inf)
                )
        file = f"read_parquet({database.file_name(path)}, hive_partitioning = false)"
        return Rows(base.base, ["id", "time"], file, [None, None])
