"""From events in any order to a store's sorted files. DuckDB sorts them, on disk where they are many."""

import glob
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from pgcl_dist.errors import PGCLError
from pgcl_dist.graph.events import (
    ALWAYS,
    EVENTS,
    FORMAT,
    MANIFEST,
    MISSING,
    VERSION,
    Columns,
    EventContent,
    EventRows,
)
from pgcl_dist.ops.jit import kernel
from pgcl_dist.storage.arrays import CHUNK_VALUES, ArrayAppender, create_array, open_array, row_chunks
from pgcl_dist.storage.files import scratch_folder
from pgcl_dist.storage.manifests import write_manifest

MAX_EVENTS = 2**31 - 1  # of one relation
SORT_MEMORY, SORT_THREADS = "1GB", 2


def write_events(store: Path, content: EventContent, node_types: np.ndarray | None) -> int:
    """Returns how many events were dated before one of their nodes, and so were moved to its time."""
    (folder := store / EVENTS).mkdir()
    types = np.zeros(len(content.node_times), np.uint8) if node_types is None else node_types
    dating = _Dating(content.node_times, np.array(content.dated_by_edges)[types])
    relations = [
        _write_relation(folder / f"relation{number}", map(dating.dated, chunks), len(types))
        | {"stated": content.stated[number]}
        for number, chunks in enumerate(content.relations)
    ]
    np.save(folder / "node_times.npy", dating.node_times())
    kinds = [
        _write_columns(folder / f"type{number}", chunks) | {"dated_by_edges": content.dated_by_edges[number]}
        for number, chunks in enumerate(content.node_columns)
    ]
    for name, batches in content.tables.items():
        write_table(folder / name, batches)
    write_manifest(
        folder / MANIFEST, FORMAT, VERSION, {"unit": content.unit, "relations": relations, "types": kinds}
    )
    return dating.num_moved


def write_table(path: Path, batches: Iterable[pa.RecordBatch]) -> None:
    """With the columns of the first batch."""
    first = next(batches := iter(batches))
    with pq.ParquetWriter(path, first.schema) as writer:
        for batch in chain([first], batches):
            writer.write_batch(batch.select(first.schema.names))


class _Dating:
    """No event is earlier than a node that has a table, and no other node is later than its first event."""

    def __init__(self, times: np.ndarray, by_edges: np.ndarray) -> None:
        self._earliest, self._times = np.where(by_edges | (times == np.inf), ALWAYS, times), times.copy()
        self.num_moved = 0

    def dated(self, rows: EventRows) -> EventRows:
        times = np.maximum(rows.times, np.maximum(self._earliest[rows.sources], self._earliest[rows.targets]))
        self.num_moved += int(((times > rows.times) & (rows.times > ALWAYS)).sum())
        for ends in (rows.sources, rows.targets):
            np.minimum.at(self._times, ends, times)
        return EventRows(rows.sources, rows.targets, times + 0.0, rows.columns)  # which makes -0 into 0

    def node_times(self) -> np.ndarray:
        return np.where(self._times == np.inf, ALWAYS, self._times + 0.0)


class _Coder:
    """Lays chunks out as the first one is, and numbers the categories in the order in which they turn up."""

    def __init__(self, layout: Columns) -> None:
        self._layout = layout
        self._seen: dict[str, dict[str, int]] = {title: {} for title in layout.categories}

    def coded(self, chunk: Columns) -> tuple[np.ndarray, np.ndarray]:
        """Its numbers and its codes. A column that it lacks is missing in every row."""
        layout = self._layout
        numbers = np.full((len(chunk), len(layout.number_names)), np.nan, np.float32)
        for place, title in enumerate(layout.number_names):
            if (own := chunk.weight if title == layout.weight else title) in chunk.number_names:
                column = chunk.numbers[:, chunk.number_names.index(own)]
                np.add(column, 0, out=numbers[:, place], where=~np.isnan(column))  # one NaN, and one 0
        codes = np.full((len(chunk), len(self._seen)), MISSING, np.int32)
        for place, (title, seen) in enumerate(self._seen.items()):
            if (names := chunk.categories.get(title)) is not None:
                column = chunk.codes[:, list(chunk.categories).index(title)]
                used = np.flatnonzero(np.bincount(column + 1)[1:])
                recoded = np.full(len(names) + 1, MISSING, np.int32)  # the last is for `MISSING`
                recoded[used] = [seen.setdefault(names[code], len(seen)) for code in used.tolist()]
                codes[:, place] = recoded[column]
        return numbers, codes

    def final_codes(self) -> list[np.ndarray]:
        """For each column, the alphabetical place of each code, and then `MISSING`."""
        places = ({name: place for place, name in enumerate(sorted(seen))} for seen in self._seen.values())
        return [
            np.array([*map(own.get, seen), MISSING], np.int32)
            for own, seen in zip(places, self._seen.values(), strict=True)
        ]

    def entry(self, count: int) -> dict[str, Any]:
        layout, categories = self._layout, {title: sorted(seen) for title, seen in self._seen.items()}
        columns = {"number_names": list(layout.number_names), "categories": categories}
        return {"count": count, "columns": columns | {"dates": list(layout.dates), "weight": layout.weight}}


def _file(stem: Path, name: str) -> Path:
    return stem.with_name(f"{stem.name}_{name}.npy")


def _write_columns(stem: Path, chunks: Iterable[Columns]) -> dict[str, Any]:
    first = next(chunks := iter(chunks))
    coder = _Coder(first)
    with (
        ArrayAppender(_file(stem, "numbers"), np.float32, first.numbers.shape[1:]) as numbers,
        ArrayAppender(_file(stem, "codes"), np.int32, first.codes.shape[1:]) as codes,
    ):
        for own_numbers, own_codes in map(coder.coded, chain([first], chunks)):
            numbers.append(own_numbers)
            codes.append(own_codes)
    written = np.load(_file(stem, "codes"), mmap_mode="r+")
    for place, final in enumerate(coder.final_codes()):
        for part in row_chunks(len(written)):
            written[part, place] = final[written[part, place]]
    return coder.entry(len(written))


def _write_relation(stem: Path, chunks: Iterable[EventRows], num_nodes: int) -> dict[str, Any]:
    first = next(chunks := iter(chunks))
    coder, split = _Coder(first.columns), 3 + len(first.columns.number_names)

    def as_batch(rows: EventRows) -> pa.RecordBatch:
        numbers, codes = coder.coded(rows.columns)
        arrays = [
            rows.times,
            rows.sources.astype(np.int32),
            rows.targets.astype(np.int32),
            *numbers.T,
            *codes.T,
        ]
        return pa.record_batch({f"c{place}": array for place, array in enumerate(arrays)})

    with scratch_folder(stem.parent) as scratch, ExitStack() as stack:
        spool, schema = scratch / "spool.parquet", as_batch(first[:0]).schema
        with pq.ParquetWriter(spool, schema, use_dictionary=False, write_statistics=False) as writer:
            for rows in filter(len, chain([first], chunks)):
                writer.write_batch(as_batch(rows), 1 << 17)
        kinds = {"times": np.float64, "sources": np.int32, "targets": np.int32}
        files = [ArrayAppender(_file(stem, name), dtype) for name, dtype in kinds.items()]
        files.append(ArrayAppender(_file(stem, "numbers"), np.float32, first.columns.numbers.shape[1:]))
        files.append(ArrayAppender(_file(stem, "codes"), np.int32, first.columns.codes.shape[1:]))
        for file in files:
            stack.enter_context(file)
        for arrays in _in_order(spool, split, coder.final_codes()):
            count = len(arrays[0])
            blocks = (np.reshape(own, (len(own), count)).T for own in (arrays[3:split], arrays[split:]))
            for file, array in zip(files, (*arrays[:3], *blocks), strict=True):
                file.append(array)
    if (count := files[0].num_rows) > MAX_EVENTS:
        raise PGCLError(f"A relation has {count:,} rows; with times or columns the limit is {MAX_EVENTS:,}.")
    for end in ("source", "target"):
        indptr = create_array(_file(stem, f"{end}_indptr"), (num_nodes + 1,), np.int64)
        order = create_array(_file(stem, f"{end}_order"), (count,), np.int32)
        _index_by_node(open_array(_file(stem, f"{end}s")), indptr, order)
    return coder.entry(count)


def _in_order(spool: Path, num_plain: int, final_codes: list[np.ndarray]) -> Iterator[list[np.ndarray]]:
    """Sorted by every column, so that the order of a table's rows leaves no trace. Codes come last."""
    import duckdb

    cells = [f"c{place}" for place in range(num_plain)]
    # Lists count from 1 in SQL, and from the end for `MISSING`.
    cells += [
        f"getvariable('codes{place}')[if(c{place} < 0, -1, c{place} + 1)]"
        for place in range(num_plain, num_plain + len(final_codes))
    ]
    config: dict[str, Any] = {
        "temp_directory": str(spool.with_name("spill")),
        "memory_limit": SORT_MEMORY,
        "threads": SORT_THREADS,
    }
    with duckdb.connect(config=config) as connection:
        connection.execute("SET enable_progress_bar = false")
        for place, codes in enumerate(final_codes, num_plain):
            connection.execute(f"SET VARIABLE codes{place} = ?::INTEGER[]", [codes.tolist()])
        connection.read_parquet(glob.escape(str(spool)), hive_partitioning=False).create_view("spool")
        rows = connection.sql(f"SELECT {', '.join(cells)} FROM spool ORDER BY ALL")
        for batch in rows.to_arrow_reader(CHUNK_VALUES // len(cells)):
            yield [column.to_numpy() for column in batch.columns]


@kernel
def _index_by_node(ends: np.ndarray, indptr: np.ndarray, order: np.ndarray) -> None:
    """A counting sort, which keeps each node's events in their order."""
    for node in ends:
        indptr[node + 1] += 1
    total = 0
    for row in range(1, len(indptr)):  # each end starts at its row's start, and grows as the row is filled
        indptr[row], total = total, total + indptr[row]
    for event in range(len(ends)):
        order[indptr[ends[event] + 1]] = event
        indptr[ends[event] + 1] += 1
