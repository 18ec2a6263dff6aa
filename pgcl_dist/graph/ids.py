"""The user's ids of a store's instances, the columns that help to recognise them, and keys made from them.

A node's key is a number that follows its type and id, and not its row. Saved prompts rely on these numbers.
"""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from copy import copy
from functools import cached_property
from pathlib import Path
from typing import Self, TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from pgcl_dist.errors import PGCLError
from pgcl_dist.graph.events import TEXT_TABLE
from pgcl_dist.graph.node_types import NodeType
from pgcl_dist.graph.store import GraphStore
from pgcl_dist.ops.jit import kernel
from pgcl_dist.ops.randomness import mix
from pgcl_dist.storage.arrays import row_chunks
from pgcl_dist.storage.checksums import CHECKSUMS, record_checksums
from pgcl_dist.storage.files import link_or_copy
from pgcl_dist.storage.manifests import read_manifest, write_manifest

FORMAT, VERSION, MANIFEST, TABLE = "id table", 1, "ids.json", "ids.parquet"
UNKNOWN = -1

Rows = slice | np.ndarray
Texts: TypeAlias = pa.Array | pa.ChunkedArray


class InstanceIds:
    """Ids as text, in the store's order. A store that was not imported has "0", "1", ...

    Each type of node has its own ids, so `find` and `details` keep to `type_name`.
    """

    def __init__(self, store: GraphStore, type_name: str = "") -> None:
        self.store, self.type_name, self.node_types = store, type_name, store.node_types
        self._count, self._path = store.num_instances, store.path / TABLE
        self.is_given = (store.path / MANIFEST).is_file()
        manifest = read_manifest(store.path / MANIFEST, FORMAT, VERSION) if self.is_given else {"details": []}
        self.stored_details: list[str] = manifest["details"]
        """Of all types. Each begins with its type and a colon, if there are types."""

    def of_type(self, type_name: str) -> Self:
        other = copy(self)
        other.type_name = type_name
        return other

    @property
    def store_name(self) -> str:
        return f"the type '{self.type_name}' of {self.store.name}" if self.type_name else self.store.name

    @property
    def detail_names(self) -> list[str]:
        return list(self._own_details.values())

    @property
    def _own_details(self) -> dict[int, str]:
        prefix = detail_name(self.type_name, "")
        numbered = enumerate(self.stored_details, 1)
        return {place: name.removeprefix(prefix) for place, name in numbered if name.startswith(prefix)}

    def __len__(self) -> int:
        return self._count

    def take(self, rows: Rows = slice(None)) -> Texts:
        return self._ids[rows] if isinstance(rows, slice) else self._ids.take(rows)

    def details(self, rows: Rows = slice(None)) -> pa.Table:
        """`id`, then the node table's identifying columns, all as text. The label is never among them."""
        columns = [self._ids, *self._read(self._own_details)]
        table = pa.table(columns, names=["id", *self.detail_names])
        return table[rows] if isinstance(rows, slice) else table.take(rows)

    def find(self, ids: Texts | Sequence[str]) -> np.ndarray:
        """The index of each id, or `UNKNOWN`. Only the ids asked for are hashed."""
        wanted = composed(ids if isinstance(ids, Texts) else pa.array(ids, pa.string()))
        distinct = pc.unique(wanted)
        position = pc.index_in(self._keys, value_set=distinct).fill_null(UNKNOWN).to_numpy()
        matches = self.among(np.flatnonzero(position != UNKNOWN))
        index = np.full(len(distinct), UNKNOWN, np.int64)
        index[position[matches]] = matches
        return index[pc.index_in(wanted, value_set=distinct).to_numpy()]

    def among(self, rows: np.ndarray) -> np.ndarray:
        """Those of `rows` that are of `type_name`."""
        if self.node_types is None or not self.type_name:
            return rows
        return rows[self.node_types[rows] == self.store.types.index(self.store.type_named(self.type_name))]

    def sorted_rows(self) -> np.ndarray:
        return id_order(self._ids, self.node_types)

    @cached_property
    def _ids(self) -> Texts:
        if self.is_given:
            return self._read([0])[0].combine_chunks()
        return pa.array(np.arange(self._count)).cast(pa.large_string())

    @cached_property
    def _keys(self) -> Texts:
        return composed(self._ids)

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
    """A store's ids and then those of a `new` table of all stored details; or some `rows` of all these."""

    def __init__(
        self, old: InstanceIds, new: pa.Table, node_types: np.ndarray | None, rows: np.ndarray | None = None
    ) -> None:
        self.store, self.type_name, self.stored_details = old.store, old.type_name, old.stored_details
        self._old, self._new, self._rows, self.is_given, self.node_types = old, new, rows, True, node_types
        self._count = len(old) + len(new) if rows is None else len(rows)

    def only(self, rows: np.ndarray) -> "ExtendedIds":
        return ExtendedIds(
            self._old, self._new, None if self.node_types is None else self.node_types[rows], rows
        )

    def _read(self, positions: Iterable[int]) -> list[pa.ChunkedArray]:
        columns = []
        for position in positions:
            old = self._old._read([position])[0].chunks if position else [self._old.take()]
            column = pa.chunked_array([*old, *self._new[position].chunks], pa.large_string())
            columns.append(column if self._rows is None else column.take(self._rows))
        return columns


def ids_of(store: GraphStore) -> InstanceIds:
    """A part of a graph that lies in memory brings its own."""
    return store.ids if hasattr(store, "ids") else InstanceIds(store)


def detail_name(type_name: str, title: str) -> str:
    return f"{type_name}:{title}" if type_name else title


def id_order(ids: Texts, node_types: np.ndarray | None = None) -> np.ndarray:
    """The positions that sort them, type by type. Shorter ones come first, so that whole numbers count up."""
    keys, first = composed(ids), {} if node_types is None else {"type": node_types}
    table = pa.table({**first, "length": pc.utf8_length(keys), "id": keys})
    order = pc.sort_indices(table, [(name, "ascending") for name in table.column_names])
    return order.to_numpy().astype(np.int64)


def id_ranks(folder: Path, count: int) -> list[np.ndarray]:
    """Each node's place in the store in `folder` if its ids were sorted as numbers, and if as text."""
    if not (folder / TABLE).is_file():
        return [np.arange(count)]
    ids = pa.chunked_array(list(id_chunks(folder)))
    return [order.argsort() for order in (id_order(ids), pc.sort_indices(ids).to_numpy())]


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
        yield from (composed(batch[0]) for batch in file.iter_batches(columns=["c0"]))


@contextmanager
def _opened(path: Path) -> Iterator[pq.ParquetFile]:
    try:
        with pq.ParquetFile(path) as file:
            yield file
    except (OSError, pa.ArrowException) as error:
        raise PGCLError(f"{path} is missing, truncated or damaged: {error}") from error


def composed(texts: Texts) -> Texts:
    # An accent may be stored apart from its letter, as macOS does; it is the same id.
    texts = texts.cast(pa.large_string())
    return texts if pc.all(pc.string_is_ascii(texts)).as_py() else pc.utf8_normalize(texts, "NFC")


_SEED = 0x1D5


def node_keys(
    chunks: Iterable[Texts], types: Sequence[NodeType], node_types: np.ndarray | None
) -> np.ndarray:
    keys = _keys(chunks)
    if node_types is None:
        return keys
    return mix(keys, _keys([pa.array([kind.name for kind in types])])[node_types])


def keys_of(ids: InstanceIds) -> np.ndarray:
    return node_keys([ids.take()], ids.store.types, ids.node_types)


def find_keys(keys: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    """For each of `keys`, its place in `wanted`, which are distinct; or -1."""
    if not len(wanted):
        return np.full(len(keys), -1)
    order = wanted.argsort()
    places = order[wanted.searchsorted(keys, sorter=order) % len(wanted)]
    return np.where(wanted[places] == keys, places, -1)


def _keys(chunks: Iterable[Texts]) -> np.ndarray:
    keys = [np.zeros(0, np.int64)]
    for ids in (part for chunk in chunks if len(chunk) for part in pa.chunked_array(composed(chunk)).chunks):
        if len(ids):
            _, offsets, text = ids.buffers()
            bounds = np.frombuffer(offsets, np.int64)[ids.offset :][: len(ids) + 1]
            keys.append(_hash(bounds, np.frombuffer(text, np.uint8)))
    return np.concatenate(keys)


@kernel
def _hash(bounds: np.ndarray, text: np.ndarray) -> np.ndarray:
    keys = np.empty(len(bounds) - 1, np.int64)
    for node in range(len(keys)):
        key = mix(_SEED, bounds[node + 1] - bounds[node])
        for byte in text[bounds[node] : bounds[node + 1]]:
            key = mix(key, np.int64(byte))
        keys[node] = key
    return keys


def copy_store(store: GraphStore, folder: Path, *, with_labels: bool, with_details: bool) -> None:
    """Copy a store into `folder`, by hard links where the disk allows, and write its checksums last.

    Its identifying columns, such as names, addresses and free text, are left behind unless `with_details`.
    """
    ids = InstanceIds(store)
    left_out = [
        CHECKSUMS,
        *([] if with_labels else ["labels"]),
        *([] if with_details else ["ids.", TEXT_TABLE]),
    ]
    for file in store.files:
        if not file.name.startswith(tuple(left_out)):
            link_or_copy(store.path / file, folder / file)
    if ids.is_given and not with_details:
        save_ids(
            folder, [], ([ids.take(part)] for part in row_chunks(len(ids), 16)), has_id_codes(store.path)
        )
    record_checksums(folder)
