"""What a store with events keeps of a table's rows: their times, and their raw numbers and categories."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import pyarrow as pa

from pgcl_dist.console import say
from pgcl_dist.errors import PGCLError
from pgcl_dist.graph.events import ALWAYS, DAY, MISSING, Columns, TimeUnit
from pgcl_dist.graph.relations import MAX_WEIGHT
from pgcl_dist.tables.features.survey import MARKS
from pgcl_dist.tables.named_columns import VECTOR_ITEM
from pgcl_dist.tables.node_columns import CATEGORY, NUMBER, Roles
from pgcl_dist.tables.reading import names, values
from pgcl_dist.tables.time_columns import TimeColumn, TimeError
from pgcl_dist.tables.times import seconds_of


@dataclass(frozen=True)
class RawColumns:
    """Reads them from one table. Without `roles` there are none."""

    roles: Roles | None = None
    time: TimeColumn | None = None
    titles: Mapping[int, str] = field(default_factory=dict)
    """What the store calls a column, where the table spells it otherwise."""
    unit: TimeUnit | None = None
    """The store's."""
    no_time: float = ALWAYS
    """The time of a row that has none."""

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
        return [title for title, column in self._titled(NUMBER).items() if self._holds_times(title, column)]

    def _holds_times(self, title: str, column: int) -> bool:
        assert self.roles is not None
        if self.roles.kind(column) != NUMBER:
            return self.unit != "number"
        is_named = names.OF_DATES.search(title) or (self.time is not None and self.time.column == column)
        if not is_named or self.unit != "date":
            return bool(is_named and self.unit)
        cells = pa.array([row[column] for row in self.roles.table.sample], pa.string())
        numbers = values.as_numbers(cells, self.roles.notations[column])[0]
        return not np.isnan(seconds_of(numbers[numbers > 0])).any()

    def times(self, cells: Mapping[int, pa.Array], count: int) -> np.ndarray:
        if self.time is None:
            return np.broadcast_to(self.no_time, count)
        times = self.time.read(cells[self.time.column])
        return np.where(np.isnan(times), self.no_time, times)

    def read(self, cells: Mapping[int, pa.Array], count: int) -> Columns:
        of_numbers, of_categories, dates = self._titled(NUMBER), self._titled(CATEGORY), self.dates
        numbers = np.empty((count, len(of_numbers)), np.float32)
        for place, (title, column) in enumerate(of_numbers.items()):
            assert self.roles is not None
            own = values.as_numbers(cells[column], notation := self.roles.notations[column])[0]
            if title in dates and self.unit == "date" and notation in MARKS:
                own = np.floor(seconds_of(own) / DAY)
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
                f"neither is earlier than the other. Write both alike. {remedy}"
            )
        unit, holder = time.unit, holder if unit else where
    return unit
