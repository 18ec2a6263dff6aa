"""A store as it was at some time: a store of its own, in which nothing depends on a later row.

Its edges are made from the earlier events. The features of a type that has times are fitted again to its
earlier rows, which the store keeps as Parquet for this. The schema is the one thing that is taken as given.
"""

import json
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import scipy.sparse as sp

from pgcl_dist.errors import PGCLError
from pgcl_dist.graph.event_files import write_table
from pgcl_dist.graph.events import (
    EVENTS,
    Columns,
    EventRows,
    Events,
    RelationEvents,
    TimeUnit,
    format_time,
    is_later,
)
from pgcl_dist.graph.ids import InstanceIds
from pgcl_dist.graph.labels import Labels, has_labels, labels_among, load_labels
from pgcl_dist.graph.node_types import NodeType, in_store_columns, laid_out, stored_as
from pgcl_dist.graph.relations import Relation
from pgcl_dist.graph.store import PREPARATION, GraphStore
from pgcl_dist.graph.writer import GraphContent, StoreWriter
from pgcl_dist.storage.arrays import row_chunks, scratch_array
from pgcl_dist.storage.cache import cached_folder
from pgcl_dist.storage.checksums import digest, digest_files
from pgcl_dist.tables.features.block import FeatureFile, FileBlock, Matrix
from pgcl_dist.tables.features.files import FeatureIds, FeatureValues, GivenMatrix
from pgcl_dist.tables.features.preparation import (
    OF_KEPT_TABLE,
    FeatureInputs,
    FittedFeatures,
    kept_table_name,
    load_preparation,
    save_preparation,
)
from pgcl_dist.tables.nodes import NodeColumns, nodes_from_table
from pgcl_dist.tables.options import ImportOptions
from pgcl_dist.tables.reading.database import ScratchDatabase, open_database
from pgcl_dist.tables.reading.sources import Source
from pgcl_dist.tables.reading.table import shown
from pgcl_dist.tables.reading.typed import frame_table, parquet_table
from pgcl_dist.tables.schema import SCHEMA_FILE, Schema, load_schema, preparation_folder

VERSION, STORE, BATCH_ROWS = 1, "store", 1 << 16


def snapshot(store: GraphStore, time: float, like: Path | None = None) -> GraphStore:
    """The nodes and events that came strictly before `time`, in the order of their ids. It is cached.

    A date in an earlier row, such as that of a cancellation, is blank unless it is past too.

    Args:
        store: One that has times.
        time: In its unit, as `parse_time` gives it.
        like: An encoder or a store whose preparation and direction are used, instead of fitting them.
    """
    if store.events is None or store.events.unit is None:
        raise PGCLError(
            f"{store.name} has no times, so it cannot be read as of a time. Import it with --time-column."
        )
    like = like and preparation_folder(like)
    key = digest(VERSION, store.files_key, time, like and digest_files(*sorted(like.iterdir())))
    return GraphStore(cached_folder("snapshots", key, partial(_write, store, time, like)) / STORE)


def rows_before(store: GraphStore, time: float) -> np.ndarray:
    """For each node of the snapshot at `time`, its row in `store`."""
    assert store.events is not None
    rows = InstanceIds(store).sorted_rows()
    return rows[store.events.node_times[rows] < time]


def _write(store: GraphStore, time: float, like: Path | None, folder: Path) -> None:
    events, nodes = store.events, rows_before(store, time)
    assert events is not None
    if not len(nodes):
        first = format_time(events.node_times.min(), events.unit)
        raise PGCLError(
            f"{store.name} has nothing before {format_time(time, events.unit)}: its first time is {first}."
        )
    schema, preparation = Schema.read(store.path / PREPARATION / SCHEMA_FILE), load_preparation(store.path)
    given = {} if like is None else load_preparation(like).by_type
    if given and given.keys() != preparation.by_type.keys():
        raise PGCLError(f"The types of {store.name} are not those that the encoder learned.")
    node_types = np.zeros(len(nodes), np.uint8) if store.node_types is None else store.node_types[nodes]
    labels = _labels(store, nodes)
    with open_database(folder) as database:
        past = [
            _PastNodes(
                *(database, store, events, time, number, nodes[node_types == number]),
                own=preparation.by_type[kind.name],
                like=given.get(kind.name),
                time_title=schema.of_type(kind.name).time,
            )
            for number, kind in enumerate(store.types)
        ]
        labelled = set() if labels is None else set(node_types[labels.y >= 0].tolist())
        types = [replace(each.node_type, has_labels=each.number in labelled) for each in past]
        has_features = any(kind.width for kind in types)
        types = types if store.node_types is None else laid_out(types)
        features = (chunk for each in past for chunk in each.features(types))
        ids, places = InstanceIds(store), np.full(store.num_nodes, -1, np.int32)
        details, places[nodes] = ids.details(nodes), np.arange(len(nodes))
        earlier = [_earlier(own, time, events.unit, places) for own in events.relations]
        content = replace(events.content_of(nodes, earlier), node_columns=[each.columns() for each in past])
        (folder / STORE).mkdir()
        writer = StoreWriter(folder / STORE, store.name, len(nodes))
        writer.write(
            GraphContent(
                num_nodes=len(nodes),
                relations=_relations(store, events, like),
                edges=(),
                features=features if has_features else None,
                ids=(details[part].combine_chunks().columns for part in row_chunks(len(nodes), 64)),
                details=ids.stored_details,
                id_codes=not has_features,
                labels=labels,
                types=types,
                node_types=None if store.node_types is None else node_types,
                vectors={name: (own.origin, _taken(own.rows, nodes)) for name, own in store.vectors.items()},
                events=content,
            )
        )
        for each in past:
            each.keep_table(writer.folder / EVENTS)
    by_type = {each.kind.name: each.fitted for each in past}
    preparation = preparation.model_copy(update={"by_type": by_type})
    save_preparation(writer.folder, _as_written(schema, events, writer.relations), preparation)
    writer.finish()


def _earlier(
    events: RelationEvents, time: float, unit: TimeUnit | None, places: np.ndarray
) -> Iterator[EventRows]:
    for chunk in events[: events.count_before(time)].chunks():
        yield replace(chunk.between(places[chunk.pairs]), columns=chunk.columns.as_of(time, unit))


def _taken(rows: np.ndarray, nodes: np.ndarray) -> Iterator[np.ndarray]:
    return (rows[nodes[part]] for part in row_chunks(len(nodes), rows.shape[1]))


def _labels(store: GraphStore, nodes: np.ndarray) -> Labels | None:
    if not has_labels(store):
        return None
    whole = load_labels(store)
    labels = labels_among(Labels(whole.y[nodes], whole.class_names), np.ones(len(nodes), bool))
    return labels if labels.class_names else None


def _relations(store: GraphStore, events: Events, like: Path | None) -> list[Relation]:
    """With only what was stated of their direction and weights, or else what `like` has."""
    relations, schema = [], like and load_schema(like)
    for own, (is_directed, is_weighted) in zip(store.relations.listed, events.stated, strict=True):
        if schema:
            told = schema.of_relation(own.title)
            is_directed = is_directed if told.directed is None else told.directed
            is_weighted = is_weighted if told.count_repeats is None else told.count_repeats
        relations.append(Relation(own.source, own.name, own.target, is_directed, is_weighted))
    return relations


def _as_written(schema: Schema, events: Events, relations: list[Relation]) -> Schema:
    edges = []
    for own, stated, relation in zip(schema.edges, events.stated, relations or [Relation()], strict=True):
        told = {"count_repeats": None} if stated.is_weighted is None else {}
        edges.append(own.model_copy(update=told).as_written(relation, keeps_weight=True))
    return schema.model_copy(update={"edges": edges})


@dataclass
class _PastNodes:
    """The `nodes` of one type that came before `time`, and their features."""

    database: ScratchDatabase
    store: GraphStore
    events: Events
    time: float
    number: int
    nodes: np.ndarray
    own: FittedFeatures
    like: FittedFeatures | None
    time_title: str | None

    @property
    def kind(self) -> NodeType:
        return self.store.types[self.number]

    @property
    def node_type(self) -> NodeType:
        fitted, has_table = self.fitted, self.kind.has_table
        return NodeType(self.kind.name, len(self.nodes), fitted.width, fitted.is_sparse, has_table=has_table)

    def columns(self) -> Iterator[Columns]:
        chunks = self.events.node_columns[self.number].chunks(self.events.node_rows[self.nodes])
        return (chunk.as_of(self.time, self.events.unit, self.time_title) for chunk in chunks)

    @cached_property
    def fitted(self) -> FittedFeatures:
        if not self._has_times:
            return self.own
        if self.like is not None:
            return self.like
        if not len(self.nodes):
            return FittedFeatures(blocks=[])
        return self._inputs.fit(self._options, keeps_values=True)

    def features(self, types: list[NodeType]) -> Iterator[Matrix]:
        if not len(self.nodes):
            return
        fitted = self.fitted
        chunks: Iterator[Matrix] | None = None
        if fitted.blocks and (not self._has_times or (self.like == self.own and not self._blanked)):
            chunks = (stored_as(fitted.is_sparse, rows) for rows in self._stored(self.kind.columns))
        elif fitted.blocks:  # a copy takes their ranges where `like` has its own, and so none is too far
            chunks = self._inputs.chunks(fitted.model_copy() if self.like else fitted, Counter(), True)
        yield from in_store_columns(chunks, len(self.nodes), types[self.number], types)

    def keep_table(self, folder: Path) -> None:
        """So that the snapshot has snapshots of its own."""
        if self._whole_table is not None:
            self._table.rename(folder / self._whole_table.name)

    @property
    def _has_times(self) -> bool:
        events, number = self.events, self.number
        return bool(self.time_title or events.dated_by_edges[number] or events.node_columns[number].dates)

    def _stored(self, columns: slice) -> Iterator[Matrix]:
        x = self.store.x
        return (x[self.nodes[part]][:, columns] for part in row_chunks(len(self.nodes), x.shape[1] // 8))

    @cached_property
    def _ids(self) -> pa.Array:
        return InstanceIds(self.store).take(self.nodes).cast(pa.string())

    @cached_property
    def _blanked(self) -> dict[str, np.ndarray]:
        """For each column that has dates which are yet to come, their rows."""
        own, rows = self.events.node_columns[self.number], self.events.node_rows[self.nodes]
        later = {
            title: is_later(own.numbers[rows, own.number_names.index(title)], self.time, self.events.unit)
            for title in own.dates
            if title != self.time_title
        }
        return {title: mask for title, mask in later.items() if mask.any()}

    @cached_property
    def _whole_table(self) -> Path | None:
        paths = (self.store.path / EVENTS / kept_table_name(self.number, text) for text in (False, True))
        return next(filter(Path.is_file, paths), None)

    @cached_property
    def _table(self) -> Path:
        """The kept table's rows of these nodes, in their order."""
        database, whole = self.database, self._whole_table
        assert whole is not None
        schema, wanted, path = pq.read_schema(whole), database.new_name(), database.folder / whole.name
        database.connection.register(wanted, pa.table({"id": self._ids, "place": np.arange(len(self.nodes))}))
        cells = ", ".join(f"c{column}" for column in range(len(schema)))
        source = f"read_parquet({database.file_name(whole)}, hive_partitioning = false) AS kept({cells})"

        def batches() -> Iterator[pa.RecordBatch]:
            yield pa.RecordBatch.from_pylist([], schema)
            sql = f"SELECT {cells}, place FROM {source} JOIN {wanted} ON c0 = id ORDER BY place"
            for batch in database.batches(sql, BATCH_ROWS):
                columns = dict(zip(schema.names, batch.columns, strict=False))
                for title, mask in self._blanked.items():
                    columns[title] = pc.if_else(mask[batch["place"].to_numpy()], None, columns[title])
                yield pa.record_batch(list(columns.values()), schema=schema)

        write_table(path, batches())
        return path

    @cached_property
    def _described(self) -> dict:
        if self._whole_table is not None:
            return json.loads(pq.read_schema(self._whole_table).metadata[OF_KEPT_TABLE])
        if self.own.roles:
            raise PGCLError(
                f"This copy of {self.store.name} lacks its nodes' text columns, which are needed to rebuild "
                "the graph as of an earlier time. Name the store that `pgcl import` wrote in data.name."
            )
        return {"roles": [], "options": {}}

    @property
    def _options(self) -> ImportOptions:
        return ImportOptions(**self._described["options"])

    @cached_property
    def _inputs(self) -> FeatureInputs:
        roles = dict(enumerate(self._described["roles"], 1))
        if self._whole_table is None:
            table = frame_table(self.database, pa.table({"id": self._ids}), "the nodes", False)
        else:
            table = parquet_table(self.database, self._table, False)
        for title in self.like.roles if self.like else ():
            if table.titled(title) is None:
                raise PGCLError(
                    f"{self.store.name} lacks the feature {shown(title)}, which the encoder learned. Import "
                    "its tables again with `--like ENCODER`, or pre-train an encoder on it."
                )
        nodes, file = nodes_from_table(table, NodeColumns(0), False, (), ()), self._file()
        if file is not None:
            file.align(
                nodes, False, Counter(), self.like.blocks[-1] if self.like and self.like.blocks else None
            )
        return FeatureInputs(nodes, roles, dict.fromkeys(roles, "."), file)

    def _file(self) -> FeatureFile | None:
        """Features that came apart from the table, as they were given. Their scale is a power of two."""
        if not (self.own.blocks and isinstance(block := self.own.blocks[-1], FileBlock)):
            return None
        stop = self.kind.columns.stop
        source: Source = None
        chunks = self._stored(slice(stop - block.width, stop))
        if isinstance(block, GivenMatrix) and not self.store.is_sparse:
            source = scratch_array(self.database.folder, (len(self.nodes), block.width))
            for part, chunk in zip(
                row_chunks(len(source), self.store.num_features // 8), chunks, strict=True
            ):
                source[part] = chunk / block.scale
        elif isinstance(block, GivenMatrix):
            source = sp.vstack(list(chunks), format="csr") / block.scale
        elif isinstance(block, FeatureIds | FeatureValues):
            rows = sp.vstack(list(map(sp.csr_array, chunks)), format="csr")
            if not (rows.nnz or self.like):
                return None
            names = pa.array(block.names, pa.string()).take(rows.indices)
            if isinstance(block, FeatureIds):
                lists = pa.LargeListArray.from_arrays(rows.indptr.astype(np.int64), names)
                source = dict(zip(self._ids.to_pylist(), lists.to_pylist(), strict=True))
            else:
                values = rows.data.astype(np.float64) / block.scale
                source = pa.table({"id": self._ids.take(rows.tocoo().row), "feature": names, "value": values})
        return block.file(self.database, [source], self._options, "")
