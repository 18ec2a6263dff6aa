"""A graph's history: every row of its edge tables as an event, and when each node appeared.

A store has these if one of its tables has times, or an edge table has columns beside its weight. Its edges
are then made from its events. A time is a float64: seconds since 1970 in UTC if the unit is "date", and else
the user's own number. `ALWAYS` stands for no time, so `times < t` is all that came before `t`.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, Self

import numpy as np

from pgcl_dist.graph.relations import EdgeChunk
from pgcl_dist.storage.arrays import open_array, row_chunks
from pgcl_dist.storage.manifests import read_manifest

if TYPE_CHECKING:
    import pyarrow as pa

FORMAT, VERSION, EVENTS, MANIFEST = "event list", 1, "events", "events.json"
TABLE_PATTERN, TEXT_TABLE = "*.parquet", "text_"
"""The name of a kept table starts with `TEXT_TABLE` if it has free text, which may identify a node."""
ALWAYS, DAY = -np.inf, 86_400.0
MISSING = -1  # as a category's code

TimeUnit = Literal["date", "number"]


def format_time(time: float, unit: TimeUnit | None) -> str:
    """As `2024-01-31`, `2024-01-31 09:30:00` or `60`, which `tables.times.parse_time` reads back."""
    if not np.isfinite(time):
        return ""
    if unit != "date":
        return np.format_float_positional(time, trim="-")
    moment = str(np.datetime64(round(time * 1e6), "us")).replace("T", " ")
    return moment.rstrip("0").removesuffix(".").removesuffix(" 00:00:00")


def is_later(dates: np.ndarray, time: float | np.ndarray, unit: TimeUnit | None) -> np.ndarray:
    """Which values of one of `Columns.dates` are not known before `time`. A day is known once it is over."""
    dates = dates.astype(np.float64)
    return (dates + 1) * DAY > time if unit == "date" else dates >= time


@dataclass(frozen=True)
class Columns:
    """The raw columns of some rows: of a relation's events, or of the nodes of one type."""

    numbers: np.ndarray
    """float32 `[rows, len(number_names)]`, NaN where there is none."""
    codes: np.ndarray
    """int32 `[rows, len(categories)]`: places in that column's names, or `MISSING`."""
    number_names: Sequence[str] = ()
    categories: Mapping[str, Sequence[str]] = field(default_factory=dict)
    """The names of each column's values. In a store they are all that occur, in alphabetical order."""
    dates: Sequence[str] = ()
    """Those of `number_names` that hold times: days since 1970, or else the store's plain numbers."""
    weight: str | None = None
    """The one of `number_names` that weighs the edges."""

    @classmethod
    def none(cls, count: int = 0) -> Self:
        return cls(np.zeros((count, 0), np.float32), np.zeros((count, 0), np.int32))

    def __len__(self) -> int:
        return len(self.numbers)

    def __getitem__(self, rows: slice | np.ndarray) -> Self:
        return replace(self, numbers=self.numbers[rows], codes=self.codes[rows])

    @property
    def width(self) -> int:
        return len(self.number_names) + len(self.categories)

    def as_of(self, time: float, unit: TimeUnit | None, spared: str | None = None) -> Self:
        """With blanks for the dates that had not yet come, except in the column `spared`."""
        numbers = self.numbers.copy()
        for place in (self.number_names.index(title) for title in self.dates if title != spared):
            numbers[is_later(numbers[:, place], time, unit), place] = np.nan
        return replace(self, numbers=numbers)

    def chunks(self, rows: np.ndarray) -> Iterator[Self]:
        """Of these `rows`. The first is empty, and so there is always one."""
        return (self[rows[part]] for part in (slice(0), *row_chunks(len(rows), self.width)))


class EventIndex(NamedTuple):
    """Node `n` has the events `order[indptr[n] : indptr[n + 1]]`, earliest first."""

    indptr: np.ndarray
    """int64 `[nodes + 1]`, over the nodes of all types."""
    order: np.ndarray
    """int32 `[events]`."""


@dataclass(frozen=True)
class EventRows:
    """Some events of one relation, each from its source to its target as the table had it.

    Repeats, self-loops and rows of weight 0 are all events, though they make no edges of their own.
    """

    sources: np.ndarray
    targets: np.ndarray
    times: np.ndarray
    columns: Columns

    def __len__(self) -> int:
        return len(self.times)

    def __getitem__(self, rows: slice | np.ndarray) -> "EventRows":
        return EventRows(self.sources[rows], self.targets[rows], self.times[rows], self.columns[rows])

    @property
    def pairs(self) -> np.ndarray:
        return np.stack([self.sources, self.targets])

    def between(self, pairs: np.ndarray) -> "EventRows":
        return EventRows(pairs[0], pairs[1], self.times, self.columns)

    def chunks(self) -> Iterator["EventRows"]:
        """The first is empty, and so there is always one."""
        return (self[part] for part in (slice(0), *row_chunks(len(self), 4 + self.columns.width)))

    def as_edges(self, relation: int) -> EdgeChunk:
        """A missing weight is 1, and a weight of 0 is no edge."""
        if (title := self.columns.weight) is None:
            return EdgeChunk(self.pairs, None, relation)
        weights = np.nan_to_num(self.columns.numbers[:, self.columns.number_names.index(title)], nan=1)
        return EdgeChunk(self.pairs[:, weights != 0], weights[weights != 0], relation)


@dataclass(frozen=True)
class RelationEvents(EventRows):
    """All events of one relation, earliest first. None is earlier than one of its two nodes."""

    by_source: EventIndex
    by_target: EventIndex

    def count_before(self, time: float) -> int:
        return int(self.times.searchsorted(time))


class Stated(NamedTuple):
    """What was known of a relation before its edges were seen. None is told from them."""

    is_directed: bool | None
    is_weighted: bool | None


@dataclass(frozen=True)
class Events:
    """`GraphStore.events`. Its arrays are read-only memory maps."""

    unit: TimeUnit | None
    """None if no table has times. Every time is then `ALWAYS`."""
    relations: Sequence[RelationEvents]
    """One for each of `store.relations.listed`."""
    node_times: np.ndarray
    """From when each node exists."""
    node_columns: Sequence[Columns]
    """One for each of `store.types`, with a row for each of its nodes. See `node_rows`."""
    node_types: np.ndarray | None
    dated_by_edges: Sequence[bool]
    """For each type, whether its nodes are known only from edges, and so exist from their first."""
    stated: Sequence[Stated]

    @cached_property
    def node_rows(self) -> np.ndarray:
        """int32: each node's row in the `node_columns` of its type."""
        rows = np.arange(len(self.node_times), dtype=np.int32)
        for number, columns in enumerate(self.node_columns) if self.node_types is not None else ():
            rows[self.node_types == number] = np.arange(len(columns))
        return rows

    def facts(self) -> dict[str, Any]:
        """For summaries: their number, and the first and the last time as text."""
        first, last = (format_time(time, self.unit) for time in self.span) if self.span else (None, None)
        return {"count": sum(map(len, self.relations)), "first": first, "last": last}

    def content_of(self, nodes: np.ndarray, relations: Sequence[Iterable[EventRows]]) -> "EventContent":
        """For a graph of these `nodes`, in this order, with these events between them."""
        types = np.zeros(len(nodes), np.uint8) if self.node_types is None else self.node_types[nodes]
        rows = self.node_rows[nodes]
        columns = [own.chunks(rows[types == number]) for number, own in enumerate(self.node_columns)]
        return EventContent(
            self.unit, relations, self.node_times[nodes], columns, self.dated_by_edges, self.stated
        )

    @cached_property
    def span(self) -> tuple[float, float] | None:
        """The first and the last time of any event or node, if there is one."""
        ends = [self.node_times[np.isfinite(self.node_times)]]
        for own in self.relations:
            dated = own.times[own.times.searchsorted(ALWAYS, "right") :]
            ends += [dated[:1], dated[-1:]]
        times = np.concatenate(ends)
        return (float(times.min()), float(times.max())) if len(times) else None


@dataclass(frozen=True)
class EventContent:
    """What a store's events are written from. Chunks come in any order, and can be read only once.

    A chunk's codes are places in its own names. The first chunk of each list says which columns there are.
    """

    unit: TimeUnit | None
    relations: Sequence[Iterable[EventRows]]
    node_times: np.ndarray
    """Infinite for a node that only edges name. Those of a type `dated_by_edges` may be moved earlier."""
    node_columns: Sequence[Iterable[Columns]]
    """For each type, in the order of its nodes."""
    dated_by_edges: Sequence[bool]
    stated: Sequence[Stated]
    tables: Mapping[str, Iterable["pa.RecordBatch"]] = field(default_factory=dict)
    """By file name: the tables of the types that have times, from which a snapshot fits its features."""


def open_events(store: Path, num_nodes: int, node_types: np.ndarray | None) -> Events:
    folder = store / EVENTS
    manifest = read_manifest(folder / MANIFEST, FORMAT, VERSION)

    def array(name: str, dtype: type, *shape: int) -> np.ndarray:
        return open_array(folder / f"{name}.npy", shape, dtype)

    def columns(name: str, entry: dict[str, Any]) -> Columns:
        own, count = entry["columns"], entry["count"]
        numbers = array(f"{name}_numbers", np.float32, count, len(own["number_names"]))
        return Columns(numbers, array(f"{name}_codes", np.int32, count, len(own["categories"])), **own)

    def relation(name: str, entry: dict[str, Any]) -> RelationEvents:
        count = entry["count"]
        sources, targets = (array(f"{name}_{end}s", np.int32, count) for end in ("source", "target"))
        by_source, by_target = (
            EventIndex(
                array(f"{name}_{end}_indptr", np.int64, num_nodes + 1),
                array(f"{name}_{end}_order", np.int32, count),
            )
            for end in ("source", "target")
        )
        times = array(f"{name}_times", np.float64, count)
        return RelationEvents(sources, targets, times, columns(name, entry), by_source, by_target)

    return Events(
        manifest["unit"],
        [relation(f"relation{number}", entry) for number, entry in enumerate(manifest["relations"])],
        array("node_times", np.float64, num_nodes),
        [columns(f"type{number}", entry) for number, entry in enumerate(manifest["types"])],
        node_types,
        [entry["dated_by_edges"] for entry in manifest["types"]],
        [Stated(*entry["stated"]) for entry in manifest["relations"]],
    )
