"""What a store with events keeps of a table's rows: their times, and their raw numbers and categories."""

import shlex
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
import pyarrow as pa

from pgcl_dist.console import say
from pgcl_dist.errors import PGCLError
from pgcl_dist.graph.events import ALWAYS, DAY, MISSING, Columns, TimeUnit
from pgcl_dist.graph.relations import MAX_WEIGHT
from pgcl_dist.tables import time_names
from pgcl_dist.tables.features.survey import MARKS
from pgcl_dist.tables.named_columns import VECTOR_ITEM
from pgcl_dist.tables.node_columns import CATEGORY, NUMBER, UNREAD_DATES, Roles
from pgcl_dist.tables.reading import values
from pgcl_dist.tables.reading.table import Table
from pgcl_dist.tables.time_columns import TimeColumn, TimeError, first_cells
from pgcl_dist.tables.times import seconds_of

OVERWRITTEN = "left out: overwritten later"
MAX_STATES, MIN_ROWS_EACH_WAY, MAX_EXCEPTIONS = 10, 10, 0.05


def _tells_if_filled(table: Table, column: int, date: int) -> bool:
    """As `status` does of `cancelled_on`. The past hides a later date, but such a column would still tell."""
    if len({row[column] for row in table.sample}) > MAX_STATES:
        return False
    has_date = f"regexp_matches({table.text(date)}, '[1-9]')"
    with table.reading():
        counts = table.database.run(
            f"SELECT count(*) FILTER ({has_date}), count(*) FROM {table.rows} "
            f"GROUP BY {table.text(column)} LIMIT {MAX_STATES + 1}"
        )
    sides = np.array([(filled, total - filled) for filled, total in counts])
    rarer = sides.sum(0).min()
    is_few = len(counts) <= MAX_STATES
    return is_few and rarer >= MIN_ROWS_EACH_WAY and sides.min(1).sum() <= MAX_EXCEPTIONS * rarer


@dataclass(frozen=True)
class RawColumns:
    """Reads them from one table. Without `roles` there are none."""

    roles: Roles | None = None
    time: TimeColumn | None = None
    titles: Mapping[int, str] = field(default_factory=dict)
    """What the store calls a column, where the table spells it otherwise."""
    unit: TimeUnit | None = None
    """The store's."""
    has_yymmdd: bool = False
    """Whether the graph writes dates as `930101`. Its other columns of dates may then do so too."""
    no_time: float = ALWAYS
    """That of the rows, if the table has no times."""
    last_time: float = ALWAYS
    """That of a row whose time is empty. Any earlier one could show it before it was there."""

    def _titled(self, role: str) -> dict[str, int]:
        if (roles := self.roles) is None:
            return {}
        titles = {self.titles.get(c, roles.table.title(c)): c for c in roles.columns(role)}
        return {title: column for title, column in titles.items() if not VECTOR_ITEM.fullmatch(title)}

    @property
    def kept(self) -> list[int]:
        return [*self._titled(NUMBER).values(), *self._titled(CATEGORY).values()]

    @property
    def dates(self) -> list[str]:
        """The other columns that hold times, which a snapshot must blank where they are later than it."""
        return [title for title, column in self._titled(NUMBER).items() if column in self._of_times]

    @cached_property
    def _of_times(self) -> list[int]:
        return [column for column in self._titled(NUMBER).values() if self._holds_times(column)]

    def _holds_times(self, column: int) -> bool:
        """In the store's unit. A 0 among Unix times stands for none."""
        assert self.roles is not None
        if self.roles.kind(column) != NUMBER:
            return self.unit != "number"
        title = self.roles.table.columns[column]
        is_sure = time_names.says_times(title) or (self.time is not None and self.time.column == column)
        if self.unit != "date" or not (is_sure or time_names.suggests_times(title)):
            return is_sure and self.unit == "number"
        numbers = values.as_numbers(first_cells(self.roles.table, column), self.roles.notations[column])[0]
        seconds = seconds_of(numbers[numbers > 0], self.has_yymmdd)
        return not np.isnan(seconds).any() if len(seconds) else is_sure

    def check_time_is_chosen(self, is_of_edges: bool) -> None:
        """In a graph with times, a table that has them and does not use them would be seen too early."""
        if (roles := self.roles) is None or self.time is not None or roles.table.states_time:
            return
        table, unread = roles.table, roles.columns(UNREAD_DATES) if self.unit == "date" else []
        columns = [
            column
            for column in sorted({*self._of_times, *unread} & {*roles.inferred})
            if not time_names.is_birth(table.columns[column])
            and (is_of_edges or not time_names.is_late(table.columns[column]))
        ]
        if columns:
            titles = list(map(table.title, columns))
            raise PGCLError(
                f"{table.name}: {table.listing(columns)} may say when each row was created. "
                "Other tables have times, so rows without one would be seen too early. If it is the time, "
                f"pass --time-column {shlex.quote(titles[0])}. If the rows have no time, "
                f"keep such a column with --numbers {shlex.quote(','.join(titles))}, "
                "or leave it out with --ignore."
            )

    def leave_out_overwritten(self) -> list[str]:
        """In a graph with times, a `last_login` or a `status` holds the future. Returns their titles."""
        if (roles := self.roles) is None:
            return []
        table, own = roles.table, self.time.column if self.time else None
        causes: dict[int, str] = {}
        others = [column for column in self.kept if column not in self._of_times]
        for date in (column for column in self._of_times if column != own):
            if time_names.is_overwritten(table.columns[date]):
                causes[date] = "later events overwrite it"
            elif not time_names.is_birth(table.columns[date]):
                cause = f"it tells whether {table.listing([date])} has been filled in"
                causes |= {column: cause for column in others if _tells_if_filled(table, column, date)}
        columns = [column for column in causes if column in roles.inferred]
        for column in columns:
            roles.leave_out(column, OVERWRITTEN, f"{causes[column]}, so it would reveal the future")
        return list(map(table.title, columns))

    def times(self, cells: Mapping[int, pa.Array], count: int, counts: Counter[str]) -> np.ndarray:
        if self.time is None:
            return np.broadcast_to(self.no_time, count)
        times = self.time.read(cells[self.time.column])
        counts["missing_times"] += int(np.isnan(times).sum())
        return np.where(np.isnan(times), self.last_time, times)

    def read(self, cells: Mapping[int, pa.Array], count: int) -> Columns:
        of_numbers, of_categories, dates = self._titled(NUMBER), self._titled(CATEGORY), self.dates
        numbers = np.empty((count, len(of_numbers)), np.float32)
        for place, (title, column) in enumerate(of_numbers.items()):
            assert self.roles is not None
            own = values.as_numbers(cells[column], notation := self.roles.notations[column])[0]
            if title in dates and self.unit == "date" and notation in MARKS:
                own = np.floor(seconds_of(own, self.has_yymmdd) / DAY)
            numbers[:, place] = own.clip(-MAX_WEIGHT, MAX_WEIGHT)
        codes, categories = np.empty((count, len(of_categories)), np.int32), {}
        for place, (title, column) in enumerate(of_categories.items()):
            encoded = values.as_categories(cells[column]).dictionary_encode()
            codes[:, place] = encoded.indices.fill_null(MISSING)
            categories[title] = encoded.dictionary.to_pylist()
        return Columns(numbers, codes, list(of_numbers), categories, dates)

    def chunks(self, count: int) -> Iterator[Columns]:
        """Of all `count` rows of the table."""
        if self.roles is None or not self.kept:
            yield Columns.none(count)
            return
        for ordinals, cells in self.roles.table.read(self.kept, "Keeping the columns"):
            yield self.read(cells, len(ordinals))


def with_weights(columns: Columns, title: str, weights: np.ndarray) -> Columns:
    numbers = np.column_stack([columns.numbers, weights.astype(np.float32)])
    return replace(columns, numbers=numbers, number_names=[*columns.number_names, title], weight=title)


def one_unit(
    times: Sequence[TimeColumn], problems: Sequence[TimeError], before: TimeUnit | None
) -> TimeUnit | None:
    """That of all tables, and of the store `before` them. `problems` are with columns named like times."""
    remedy = "If it is not the time, name the column with --ignore."
    if problems and times:  # its rows would count as always there, and be seen too early
        raise PGCLError(f"{problems[0]} {remedy}")
    for problem in problems:
        say(f"Warning: {problem} Until then, the graph has no times.")
    unit, holder = before, "The graph"
    for time in times:
        where = f"{time.table.listing([time.column])} of {time.table.name}"
        if unit not in (None, time.unit):
            kinds = {"date": "dates", "number": "plain numbers"}
            raise PGCLError(
                f"{holder} has times that are {kinds[str(unit)]}, and {where} has {kinds[time.unit]}, so "
                "they cannot be compared. Write both alike, or set their time_format in a file for "
                f"--schema. {remedy}"
            )
        unit, holder = time.unit, holder if unit else where
    return unit
