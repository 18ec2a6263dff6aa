"""The events that a node reaches along a path of relations, among those before some time."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from pgcl_dist.graph.events import ALWAYS, DAY, Columns, Events, RelationEvents
from pgcl_dist.graph.relations import DirectedRelation, Side
from pgcl_dist.graph.store import GraphStore
from pgcl_dist.ops.jit import kernel

MAX_FIRST = 1 << 20
"""A summary reads at most this many of a node's latest events in one relation."""
MAX_ONWARD = 64
"""At each later step of a path, a summary reads at most this many latest events of each node."""
PIECE_EVENTS = 1 << 17

Path = Sequence[DirectedRelation]


class Moments(NamedTuple):
    """Nodes, each at a time of its own. It sees itself, and what came strictly before that time."""

    nodes: np.ndarray
    times: np.ndarray

    def at(self, rows: slice | np.ndarray) -> "Moments":
        return Moments(self.nodes[rows], self.times[rows])


class Reached(NamedTuple):
    """One entry for each way along a path, in the order of `owners`."""

    owners: np.ndarray
    """The moment that it starts from."""
    rows: np.ndarray
    """The event of its last step."""
    ends: np.ndarray
    times: np.ndarray
    """Of its latest step."""


def events_of(store: GraphStore) -> Events:
    assert store.events is not None
    return store.events


def last_time(store: GraphStore) -> float | None:
    """That of the store's latest row. None if it has no times."""
    return store.events.span[1] if store.events and store.events.span else None


def last_mentioned(store: GraphStore) -> float | None:
    """As `last_time`, but a cell such as `closed_at` counts too, until the last moment that it `is_later`."""
    if (last := last_time(store)) is None:
        return None
    events = events_of(store)
    has_days = events.unit == "date"
    columns = [cells for own in events.relations for cells in _dates(own.columns)]
    for kind, table in zip(store.types, events.node_columns, strict=True):
        since = events.node_times[store.is_of(kind.name)]
        days = np.where(np.isfinite(since), np.floor(since / DAY), np.nan)
        # The column of the nodes' own times is known from those, and not only once their day is over.
        columns += [own for own in _dates(table) if not (has_days and np.array_equal(own, days, True))]
    latest = max((float(np.fmax.reduce(own, initial=-np.inf)) for own in columns), default=-np.inf)
    return max(last, float(np.nextafter((latest + 1) * DAY, -np.inf)) if has_days else latest)


def _dates(table: Columns) -> list[np.ndarray]:
    return [table.numbers[:, table.number_names.index(title)] for title in table.dates]


def just_after(time: float, store: GraphStore) -> float:
    """The first round time from which a row at `time` is seen: the next day, second or whole number."""
    if events_of(store).unit == "date":
        return float(time + DAY if time % DAY == 0 else np.floor(time) + 1)
    return float(time + 1 if time % 1 == 0 else np.nextafter(time, np.inf))


def present(store: GraphStore) -> float:
    """The time as of which a store answers, if none is named."""
    last = last_time(store)
    return 0.0 if last is None else just_after(last, store)


def steps_from(store: GraphStore, start: str) -> list[DirectedRelation]:
    """The directions that leave the type `start`. Only a relation that was stated undirected has one."""
    found = []
    for relation, stated in zip(store.relations.listed, events_of(store).stated, strict=True):
        is_undirected = stated.is_directed is False and relation.source == relation.target
        sides: list[Side] = ["both"] if is_undirected else ["out", "in"]
        found += [DirectedRelation(relation.title, side) for side in sides]
    return sorted((step for step in found if step.start == start), key=lambda step: step.name)


def relation_of(store: GraphStore, step: DirectedRelation) -> RelationEvents:
    titles = [relation.title for relation in store.relations.listed]
    return events_of(store).relations[titles.index(step.relation)]


def reach(store: GraphStore, path: Path, moments: Moments, limit: int = MAX_FIRST) -> Reached:
    """All ways from `moments` along `path`. The empty path reaches the node itself, from its own time on."""
    nodes, before = moments
    if not path:
        times = events_of(store).node_times[nodes]
        owners = np.flatnonzero(times <= before)
        return Reached(owners, owners, nodes[owners], times[owners])
    found = _step(store, path[0], moments, limit)
    for step in path[1:]:
        then = _step(store, step, Moments(found.ends, before[found.owners]), MAX_ONWARD)
        times = np.maximum(found.times[then.owners], then.times)
        found = Reached(found.owners[then.owners], then.rows, then.ends, times)
    return found


def linked_before(store: GraphStore, type_name: str, nodes: np.ndarray, time: float) -> np.ndarray:
    """Which of `nodes` have an event before `time`."""
    moments, found = Moments(nodes, np.full(len(nodes), time)), np.zeros(len(nodes), bool)
    for step in steps_from(store, type_name):
        found[reach(store, [step], moments, 1).owners] = True
    return found


def pieces(store: GraphStore, path: Path, moments: Moments, limit: int = MAX_FIRST) -> Iterator[slice]:
    """Runs of `moments` whose ways along `path` fit in memory."""
    sizes = np.ones(len(moments.nodes), np.int64)
    for (indptr, _), _ in _sides(relation_of(store, path[0]), path[0]) if path else ():
        sizes += np.minimum(indptr[moments.nodes + 1] - indptr[moments.nodes], limit)
    cuts = np.flatnonzero(np.diff(sizes.cumsum() * 8 ** len(path[1:2]) // PIECE_EVENTS)) + 1
    return map(slice, [0, *cuts], [*cuts, len(sizes)])


def _sides(own: RelationEvents, step: DirectedRelation) -> list[tuple[Any, np.ndarray]]:
    """Each index that `step` follows, with the events' other ends."""
    out, into = (own.by_source, own.targets), (own.by_target, own.sources)
    return {"out": [out], "in": [into], "both": [out, into]}[step.side]


def _step(store: GraphStore, step: DirectedRelation, moments: Moments, limit: int) -> Reached:
    own, parts = relation_of(store, step), []
    # Events are sorted by time, so those before a moment are the rows below some number.
    bounds = own.times.searchsorted(np.maximum(moments.times, np.nextafter(ALWAYS, 0)))
    for (indptr, order), ends in _sides(own, step):
        owners, rows = _rows_below(indptr, order, moments.nodes.astype(np.int64), bounds, limit)
        parts.append(Reached(owners, rows, ends[rows], own.times[rows]))
    if len(parts) == 1:
        return parts[0]
    joined = [np.concatenate(each) for each in zip(*parts, strict=True)]
    order = joined[0].argsort(kind="stable")
    return Reached(*(each[order] for each in joined))


@kernel
def _rows_below(
    indptr: np.ndarray, order: np.ndarray, nodes: np.ndarray, bounds: np.ndarray, limit: int
) -> tuple[np.ndarray, np.ndarray]:
    """The last `limit` of each node's rows that are below its bound, and the place of the node."""
    stops, counts = np.empty(len(nodes), np.int64), np.empty(len(nodes), np.int64)
    for place, node in enumerate(nodes):
        count = np.searchsorted(order[indptr[node] : indptr[node + 1]], bounds[place])
        stops[place], counts[place] = indptr[node] + count, min(count, limit)
    owners, rows, filled = np.empty(counts.sum(), np.int64), np.empty(counts.sum(), np.int64), 0
    for place in range(len(nodes)):
        for position in range(stops[place] - counts[place], stops[place]):
            owners[filled], rows[filled] = place, order[position]
            filled += 1
    return owners, rows
