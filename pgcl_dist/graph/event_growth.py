"""A store's events with new ones: all of them for a new store, or those among the nodes of a cutout."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from itertools import chain

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from pgcl_dist.graph.event_files import write_events
from pgcl_dist.graph.events import (
    EVENTS,
    TABLE_PATTERN,
    EventContent,
    EventRows,
    Events,
    RelationEvents,
    open_events,
)
from pgcl_dist.graph.relations import EdgeChunk
from pgcl_dist.graph.store import GraphStore
from pgcl_dist.storage.files import scratch_folder


def appended_events(store: GraphStore, new: EventContent) -> EventContent:
    old = store.events
    assert old is not None
    content = _joined(
        old.content_of(np.arange(store.num_nodes), [own.chunks() for own in old.relations]), new
    )

    def batches(name: str) -> Iterator[pa.RecordBatch]:
        with pq.ParquetFile(store.path / EVENTS / name) as file:
            yield pa.RecordBatch.from_pylist([], file.schema_arrow)
            yield from file.iter_batches()
        yield from new.tables.get(name, ())

    names = [path.name for path in sorted((store.path / EVENTS).glob(TABLE_PATTERN))]
    return replace(content, tables={name: batches(name) for name in names})


def _joined(old: EventContent, new: EventContent) -> EventContent:
    """The `new` nodes come last."""
    return replace(
        old,
        relations=list(map(_with_new_rows, old.relations, new.relations)),
        node_times=np.concatenate([old.node_times, new.node_times]),
        node_columns=list(map(chain, old.node_columns, new.node_columns)),
        stated=[
            own._replace(is_weighted=True) if other.is_weighted else own
            for own, other in zip(old.stated, new.stated, strict=True)
        ],
    )


def _with_new_rows(old: Iterable[EventRows], new: Iterable[EventRows]) -> Iterator[EventRows]:
    """They keep the old columns, and gain a weight if only the new rows have one."""
    first, first_new = next(old := iter(old)), next(new := iter(new))
    if first.columns.weight is None and first_new.columns.weight is not None:
        names = [*first.columns.number_names, "weight"]
        layout = replace(first.columns[:0], numbers=np.zeros((0, len(names))), number_names=names)
        yield replace(first[:0], columns=replace(layout, weight="weight"))
    yield from chain([first], old, [first_new], new)


class NewEvents:
    """Those of a grown graph, in memory. `order` sorts the new nodes as `renumbered` numbers them."""

    def __init__(
        self,
        store: GraphStore,
        new: EventContent,
        renumbered: Callable[[np.ndarray], np.ndarray],
        new_types: np.ndarray,
        order: np.ndarray,
    ) -> None:
        assert store.events is not None
        self._old, self._stated = store.events, new.stated
        self._rows = [[chunk.between(renumbered(chunk.pairs)) for chunk in own] for own in new.relations]
        # The one writer gives the new nodes' columns the form of a store's.
        nodes = _in_memory(
            replace(new, relations=[], tables={}, dated_by_edges=[False] * len(new.node_columns)), new_types
        )
        self._nodes, self._order, self._times = nodes, order, new.node_times[order]
        self._types = new_types[order]

    def edges(self) -> list[EdgeChunk]:
        return [chunk.as_edges(number) for number, own in enumerate(self._rows) for chunk in own]

    def among(self, old: np.ndarray, nodes: np.ndarray) -> tuple[Events, Events]:
        """The store's events among sorted `old` nodes; and all among `nodes`, which begin with those."""
        store, new = self._old, nodes[len(old) :] - len(self._old.node_times)
        rows = [[_within(own[_from(own, old)], old)] for own in store.relations]
        added = self._nodes.content_of(
            self._order[new], [[_within(chunk, nodes) for chunk in own] for own in self._rows]
        )
        added = replace(added, node_times=self._times[new], stated=self._stated)
        if store.node_types is None:
            types = all_types = None
        else:
            types = store.node_types[old]
            all_types = np.concatenate([types, self._types[new]])
        return (
            _in_memory(store.content_of(old, rows), types),
            _in_memory(_joined(store.content_of(old, rows), added), all_types),
        )


def _from(events: RelationEvents, nodes: np.ndarray) -> np.ndarray:
    indptr, order = events.by_source
    starts, counts = indptr[nodes], indptr[nodes + 1] - indptr[nodes]
    return order[np.repeat(starts - counts.cumsum() + counts, counts) + np.arange(counts.sum())]


def _within(rows: EventRows, nodes: np.ndarray) -> EventRows:
    """Those between two of the sorted `nodes`, which become their places."""
    return rows.between(nodes.searchsorted(rows.pairs))[
        np.isin(rows.sources, nodes) & np.isin(rows.targets, nodes)
    ]


def _in_memory(content: EventContent, node_types: np.ndarray | None) -> Events:
    with scratch_folder() as folder:  # the maps outlive their files
        write_events(folder, content, node_types)
        return open_events(folder, len(content.node_times), node_types)
