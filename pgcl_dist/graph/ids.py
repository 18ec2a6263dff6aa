"""The user's ids of a store's instances, and the columns that help a person recognise them."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from pgcl_dist.errors import PGCLError
from pgcl_dist.graph.store import GraphStore
from pgcl_dist.storage.manifests import read_manifest, write_manifest

FORMAT, VERSION, MANIFEST, TABLE = "id table", 1, "ids.json", "ids.parquet"
UNKNOWN = -1

Rows = slice | np.ndarray
Texts: TypeAlias = pa.Array | pa.ChunkedArray


class InstanceIds:
    """Ids as text, in the store's order. A store that was not imported has "0", "1", ..."""

    def __init__(self, store: GraphStore) -> None:
        self.store_name = store.name
        self._count, self._path = store.num_instances, store.path / TABLE
        self.is_given = (store.path / MANIFEST).is_file()
        self.detail_names: list[str] = []
        if self.is_given:
            self.detail_names = read_manifest(store.path / MANIFEST, FORMAT, VERSION)["details"]

    def __len__(self) -> int:
        return self._count

    def take(self, rows: Rows = slice(None)) -> Texts:
        return self._ids[rows] if isinstance(rows, slice) else self._ids.take(rows)

    def details(self, rows: Rows = slice(None)) -> pa.Table:
        """`id`, then the node table's identifying columns, all as text. The label is never among them."""
        columns = [self._ids, *self._read(range(1, 1 + len(self.detail_names)))]
        table = pa.table(columns, names=["id", *self.detail_names])
        return table[rows] if isinstance(rows, slice) else table.take(rows)

    def find(self, ids: Texts | Sequence[str]) -> np.ndarray:
        """The index of each id, or `UNKNOWN`. Only the ids asked for are hashed."""
        wanted = _composed(ids if isinstance(ids, Texts) else pa.array(ids, pa.string()))
        distinct = pc.unique(wanted)
        position = pc.index_in(self._keys, value_set=distinct).fill_null(UNKNOWN).to_numpy()
        (matches,) = np.nonzero(position != UNKNOWN)
        index = np.full(len(distinct), UNKNOWN, np.int64)
        index[position[matches]] = matches
        return index[pc.index_in(wanted, value_set=distinct).to_numpy()]

    def sorted_rows(self) -> np.ndarray:
        return id_order(self._ids)

    @cached_property
    def _ids(self) -> Texts:
        if self.is_given:
            return self._read([0])[0].combine_chunks()
        return pa.array(np.arange(self._count)).cast(pa.large_string())

    @cached_property
    def _keys(self) -> Texts:
        return _composed(self._ids)

    def _read(self, positions: Iterable[int]) -> list[pa.ChunkedArray]:
        names = [f"c{position}" for position in positions]
        if not names:
            return []
        with _opened(self._path) as file:
            table = file.read(names)
        if table.shape != (self._count, len(names)):
            raise PGCLError(f"{self._path} is damaged: it does not hold this store's {self._count:,} ids.")
        return [column.cast(pa.large_string()) for column in table.columns]


class ExtendedIds(InstanceIds):
    """A store's ids and then those of a `new` table like its `details`; or some `rows` of all these."""

    def __init__(self, old: InstanceIds, new: pa.Table, rows: np.ndarray | None = None) -> None:
        self.store_name, self.is_given, self.detail_names = old.store_name, True, old.detail_names
        self._old, self._new, self._rows = old, new, rows
        self._count = len(old) + len(new) if rows is None else len(rows)

    def only(self, rows: np.ndarray) -> "ExtendedIds":
        return ExtendedIds(self._old, self._new, rows)

    def _read(self, positions: Iterable[int]) -> list[pa.ChunkedArray]:
        columns = []
        for position in positions:
            old = self._old._read([position])[0].chunks if position else [self._old.take()]
            column = pa.chunked_array([*old, *self._new[position].chunks], pa.large_string())
            columns.append(column if self._rows is None else column.take(self._rows))
        return columns


def id_order(ids: Texts) -> np.ndarray:
    """The positions that sort them. Shorter ones come first, so that whole numbers count up."""
    keys = _composed(ids)
    table = pa.table({"length": pc.utf8_length(keys), "id": keys})
    order = pc.sort_indices(table, [(name, "ascending") for name in table.column_names])
    return order.to_numpy().astype(np.int64)


def save_ids(
    folder: Path, detail_names: Sequence[str], chunks: Iterable[Sequence[Texts]], id_codes: bool = False
) -> None:
    """Each chunk is the ids of the next instances, followed by one array for each detail.

    With `id_codes`, the random position codes among the store's structural features are drawn from these ids.
    """
    schema = pa.schema([(f"c{position}", pa.string()) for position in range(1 + len(detail_names))])
    with pq.ParquetWriter(folder / TABLE, schema) as writer:
        for columns in chunks:
            writer.write_table(pa.table(list(columns), names=schema.names).cast(schema))
    write_manifest(folder / MANIFEST, FORMAT, VERSION, {"details": list(detail_names), "id_codes": id_codes})


def has_id_codes(folder: Path) -> bool:
    """Whether the store in `folder` has position codes that follow its ids, and not the order of its rows."""
    path = folder / MANIFEST
    return path.is_file() and read_manifest(path, FORMAT, VERSION).get("id_codes", False)


def id_chunks(folder: Path) -> Iterator[pa.LargeStringArray]:
    """The ids of the store in `folder`, in its order and in the form in which they are compared."""
    with _opened(folder / TABLE) as file:
        yield from (_composed(batch[0]) for batch in file.iter_batches(columns=["c0"]))


@contextmanager
def _opened(path: Path) -> Iterator[pq.ParquetFile]:
    try:
        with pq.ParquetFile(path) as file:
            yield file
    except (OSError, pa.ArrowException) as error:
        raise PGCLError(f"{path} is missing, truncated or damaged: {error}") from error


def _composed(texts: Texts) -> Texts:
    # An accent may be stored apart from its letter, as macOS does; it is the same id.
    texts = texts.cast(pa.large_string())
    return texts if pc.all(pc.string_is_ascii(texts)).as_py() else pc.utf8_normalize(texts, "NFC")
