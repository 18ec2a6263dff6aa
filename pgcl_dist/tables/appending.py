"""Reads tables of new nodes and edges for a store, whose own preparation makes their features."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa

from pgcl_dist.errors import PGCLError
from pgcl_dist.graph.growth import Growth, write_grown
from pgcl_dist.graph.ids import UNKNOWN, InstanceIds
from pgcl_dist.graph.store import PREPARATION, GraphStore
from pgcl_dist.tables.edges import Edges, edge_chunks, prepare_join, stack_edges
from pgcl_dist.tables.escaping import unescape
from pgcl_dist.tables.features.block import FeatureFile, Matrix
from pgcl_dist.tables.features.feature_ids import FeatureIds
from pgcl_dist.tables.features.inputs import FeatureInputs, check_inputs_fit, open_features
from pgcl_dist.tables.features.matrix import GivenMatrix
from pgcl_dist.tables.features.numbers import Numbers
from pgcl_dist.tables.features.preparation import Preparation, load_preparation
from pgcl_dist.tables.features.ranges import RangeMeter
from pgcl_dist.tables.features.roles import Roles, given_roles, roles_like
from pgcl_dist.tables.importer import Import, detail_names, id_chunks
from pgcl_dist.tables.nodes import NodeColumns, Nodes, key_of, nodes_from_ids
from pgcl_dist.tables.options import ImportOptions
from pgcl_dist.tables.reading.database import ScratchDatabase, open_database
from pgcl_dist.tables.reading.sources import Source
from pgcl_dist.tables.reading.table import Table, shown

if TYPE_CHECKING:
    from pgcl_dist.graph.cutout import GrownGraph

NO_EDGES = pa.table({"source": pa.array([], pa.string()), "target": pa.array([], pa.string())})


@dataclass(kw_only=True)
class Appending(Import):
    """The DuckDB table `nodes` holds the new nodes, and `old` those of the store that the edges name."""

    store: GraphStore
    old_ids: InstanceIds
    like: Preparation = field()

    @classmethod
    def to(
        cls,
        store: GraphStore,
        database: ScratchDatabase,
        options: ImportOptions,
        ids: InstanceIds | None = None,
    ) -> "Appending":
        if store.is_graph_set:
            raise PGCLError(
                f"New nodes and edges extend a single graph, and {store.name} is a set of graphs. Import new "
                "graphs with --like, and name that store in data.name."
            )
        if options.graph_column is not None:
            raise PGCLError(f"{store.name} is a single graph, so --graph-column does not apply.")
        return cls(
            database, options, like=_preparation_of(store), store=store, old_ids=ids or InstanceIds(store)
        )

    def run(
        self, folder: Path, name: str, edge_source: Source, node_source: Source, feature_source: Source
    ) -> None:
        grown = write_grown(self.read(edge_source, node_source, feature_source), folder, name)
        self._count_edges(grown.num_edges - self.store.num_edges, grown.indptr[self.store.num_nodes :])

    def read(self, edge_source: Source, node_source: Source, feature_source: Source) -> Growth:
        """Its chunks must be read while the database is open."""
        options, counts = self.options, self.report.counts
        self._check_options(node_source is not None)
        file = open_features(self.database, feature_source, options.encoding)
        edge_tables, inputs, labels = self._open_tables(_as_rows(edge_source), node_source, file)
        edges, nodes = stack_edges(edge_tables), inputs.nodes
        ids = self._new_ids(inputs)
        if nodes.count:
            inputs = self._with_features(inputs, ids)
        self._list_old(edges)
        prepare_join(edges, nodes := _Joined(nodes, self.store), options.drop_unknown)
        for table in edge_tables if edge_source is not None else []:
            self.report.add_edges(table, header_is_guess=False)
        if nodes.count:
            self.report.add_features(inputs, self.like, is_like=True)
        pairs = edge_chunks(edges, nodes, options.drop_unknown, counts)
        return Growth(self.store, ids, pairs, self._features(inputs), labels)

    def _holds_id(self, nodes: Nodes, cells: list[str]) -> bool:
        return nodes.holds(cells) or bool((self._find_old(pa.array(cells, pa.string())) != UNKNOWN).any())

    def _check_edges(self, table: Table) -> None:
        """A day may bring new nodes and no edges."""

    def _nodes_without_table(self, edge_tables: list[Edges], file: FeatureFile | None) -> Nodes:
        edges, blocks = stack_edges(edge_tables), self.like.blocks
        self._list_old(edges)
        # An edge brings a node along only if the store has no other word on which nodes there are.
        brings_nodes = not blocks or ("id" not in self.like.columns and isinstance(blocks[-1], FeatureIds))
        is_new = f"{key_of('id')} NOT IN (SELECT key FROM old)" if brings_nodes else "false"
        mentions = f"SELECT * FROM ({edges.mentions()}) WHERE {is_new}"
        home = "the new nodes, of which none were given with their features"
        if file is not None:
            mentions, home = file.mentions(mentions, file.name, self.store.num_nodes)
        with edges.table.reading():
            return nodes_from_ids(self.database, mentions, home, is_set=False)

    def _roles(self, table: Table, keys: NodeColumns, given: dict[int, str], has_file: bool) -> Roles:
        if not (has_file or self.store.has_structural_features or (self.store.path / PREPARATION).is_dir()):
            self.like = self.like.model_copy(update={"blocks": [self._plain_numbers(table, keys, given)]})
            given |= given_roles(table, {}, replace(self.options, ignore=()), self.like)
        return roles_like(table, keys, given, self.like, self.options)

    def _plain_numbers(self, table: Table, keys: NodeColumns, given: dict[int, str]) -> Numbers:
        """A store that was not imported takes the table's other columns as they are."""
        taken, width = {*given, *vars(keys).values(), *table.added_columns}, self.store.num_features
        titles = [table.title(column) for column in table.used_columns if column not in taken]
        if len(titles) != width:
            raise PGCLError(
                f"{self.store.name} has {width:,} features, and {table.name} has {len(titles):,} columns "
                "beside its id. Give a column for each feature, in their order, or a matrix as --features."
            )
        return Numbers(columns=titles, is_log=[False] * width, shift=[0.0] * width, scale=[1.0] * width)

    def _new_ids(self, inputs: FeatureInputs) -> pa.Table:
        nodes, names = inputs.nodes, ["id", *detail_names(inputs)]
        schema = _text_schema(["id", *self.old_ids.detail_names])
        chunks = (pa.table(columns, names=names) for columns in id_chunks(inputs))
        tables = [schema.empty_table(), *(chunk.cast(_text_schema(names)) for chunk in chunks)]
        ids = pa.concat_tables(tables, promote_options="default").select(schema.names)
        for row in np.flatnonzero(self.old_ids.find(ids["id"]) != UNKNOWN)[:1].tolist():
            where = nodes.home
            if nodes.table is not None:
                where = nodes.table.where(self.database.value("SELECT ordinal FROM nodes WHERE idx = ?", row))
            raise PGCLError(
                f"{where}: the id {shown(ids['id'][row].as_py())} exists already in {self.store.name}. Leave "
                "it out; to change a node, import the whole graph again with --like."
            )
        return ids

    def _with_features(self, inputs: FeatureInputs, ids: pa.Table) -> FeatureInputs:
        like, nodes, file = self.like, inputs.nodes, inputs.file
        if file is None and nodes.table is None and like.blocks:  # nodes that no feature map lists
            file = open_features(self.database, dict.fromkeys(ids["id"].to_pylist()), self.options.encoding)
        check_inputs_fit(like, nodes.table is not None, file)
        if file is not None:
            file.align(nodes, self.options.drop_unknown, self.report.counts, like.blocks[-1])
        return replace(inputs, file=file)

    def _features(self, inputs: FeatureInputs) -> Iterator[Matrix]:
        if not (self.like.blocks and inputs.nodes.count):
            return
        chunks = inputs.chunks(self.like, self.report.counts)
        if (self.store.path / PREPARATION).is_dir():
            meter = RangeMeter(self.like, is_fitted=True)
            yield from meter.watch(chunks)
            self.report.counts["far_numbers"] = meter.warn(inputs.nodes)
        else:
            yield from chunks

    def _list_old(self, edges: Edges) -> None:
        sql = f"SELECT DISTINCT {key_of('id')} FROM ({edges.mentions()}) WHERE id IS NOT NULL"
        keys = pa.chunked_array([batch[0] for batch in edges.table.batches(sql)], pa.string())
        rows = self._find_old(keys.combine_chunks())
        self.database.connection.register("old", pa.table({"key": keys, "idx": rows}).filter(rows != UNKNOWN))

    def _find_old(self, ids: pa.Array) -> np.ndarray:
        # Pairs that we wrote as CSV have an apostrophe before any id that starts like a formula.
        given, unescaped = self.old_ids.find(pa.concat_arrays([ids, unescape(ids)])).reshape(2, -1)
        return np.asarray(np.where(given == UNKNOWN, unescaped, given))


def read_additions(
    store: GraphStore,
    ids: InstanceIds,
    edges: Source,
    nodes: Source,
    features: Source,
    options: ImportOptions,
) -> tuple["GrownGraph", Counter[str]]:
    """The store with these tables laid over it in memory, and what was dropped or filled in on the way."""
    from pgcl_dist.graph.cutout import GrownGraph  # it loads torch

    with open_database() as database:
        job = Appending.to(store, database, options, ids)
        return GrownGraph(job.read(edges, nodes, features), ids), job.report.counts


class _Joined(Nodes):
    """The new nodes as edges see them: after those of the store."""

    def __init__(self, new: Nodes, store: GraphStore) -> None:
        super().__init__(new.database, f"{store.name} or in {new.home}", False, new.table)
        self.ends = (
            f"(SELECT id, NULL::VARCHAR AS graph, key, idx + {store.num_nodes} AS idx, 0 AS instance "
            "FROM nodes UNION ALL SELECT key, NULL, key, idx, 0 FROM old)"
        )


def _as_rows(edges: Source) -> Source:
    """PyG's `edge_index` has a column for each edge. A 2 x 2 array has rows, unless it is a tensor."""
    if edges is None:
        return NO_EDGES
    is_tensor = hasattr(edges, "cpu")
    if (is_tensor or isinstance(edges, np.ndarray)) and edges.ndim == 2 and len(edges) == 2:
        return edges.cpu().numpy().T if is_tensor else edges if edges.shape[1] == 2 else edges.T
    return edges


def _preparation_of(store: GraphStore) -> Preparation:
    if (store.path / PREPARATION).is_dir():
        return load_preparation(store.path)
    blocks = [] if store.has_structural_features else [GivenMatrix(width=store.num_features)]
    return Preparation(columns={}, details=[], is_graph_set=False, is_sparse=store.is_sparse, blocks=blocks)


def _text_schema(names: list[str]) -> pa.Schema:
    return pa.schema([(name, pa.large_string()) for name in names])
