"""Reads tables of new nodes and edges for a store, whose own preparation makes their features."""

from collections import Counter
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa

from pgcl_dist.console import say
from pgcl_dist.errors import PGCLError
from pgcl_dist.graph.growth import Growth, write_grown
from pgcl_dist.graph.ids import InstanceIds
from pgcl_dist.graph.node_types import NodeType
from pgcl_dist.graph.store import PREPARATION, GraphStore
from pgcl_dist.graph.vectors import TEXT
from pgcl_dist.tables.features.block import LARGEST_FEATURE
from pgcl_dist.tables.features.matrix import GivenMatrix
from pgcl_dist.tables.features.preparation import Preparation, PreparedEdges, load_preparation
from pgcl_dist.tables.importer import Import
from pgcl_dist.tables.new_node_import import NewNodeImport
from pgcl_dist.tables.options import ImportOptions
from pgcl_dist.tables.reading.database import ScratchDatabase, open_database
from pgcl_dist.tables.reading.sources import Source
from pgcl_dist.tables.relation_import import RelationImport
from pgcl_dist.tables.text_import import TextImport
from pgcl_dist.tables.unpacking import Unpacking

if TYPE_CHECKING:
    from pgcl_dist.graph.cutout import GrownGraph

NO_EDGES = pa.table({"source": pa.array([], pa.string()), "target": pa.array([], pa.string())})


@dataclass(kw_only=True)
class Appending(Import):
    store: GraphStore
    old_ids: InstanceIds
    """New nodes that name no type are of theirs."""
    like: Preparation = field()
    _new: list[NewNodeImport] = field(init=False, default_factory=list)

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
        if options.text_model is not None:
            raise PGCLError(
                f"New nodes get the text model of {store.name}, if it has one. To give it another, import "
                "the whole graph with --like and --text-model."
            )
        if (options.directed or options.undirected) and any(
            each.source == each.target and each.is_directed != options.directed
            for each in store.relations.listed
        ):
            raise PGCLError(
                f"New edges are directed only if those of {store.name} are. Leave the direction as it is."
            )
        return cls(
            database, options, like=_preparation_of(store), store=store, old_ids=ids or InstanceIds(store)
        )

    def run(self, folder: Path, name: str, edges: Source, nodes: Source, features: Source) -> None:
        grown = write_grown(self.read(edges, nodes, features), folder, name)
        has_edges = grown.stored_relations.has_edges()[self.store.num_nodes :]
        self.report.count_edges(grown.num_pairs - self.store.num_pairs, has_edges)

    def read(self, edges: Source, nodes: Source, features: Source) -> Growth:
        """Its chunks must be read while the database is open."""
        store, known = self.store, [relation.title for relation in self.store.relations.listed]
        unpacking = Unpacking(self.database, self.options, known, _as_rows)
        tables = unpacking.run(edges, nodes, features, self.old_ids.type_name)
        self._open(replace(tables, edges={key: rows or NO_EDGES for key, rows in tables.edges.items()}))
        ids = pa.concat_tables([kind.new_ids() for kind in self._new])
        prepared = {name: kind.prepare(self.report.counts) for name, kind in self.types.items()}
        chunks = self._edge_chunks(store.num_nodes)
        for each in self.relations:
            for table in each.tables if each.source is not NO_EDGES else []:
                self.report.add_edges(table, each.relation, header_is_guess=False)
        for kind in self._new:
            if kind.nodes.count:
                self.report.add_features(kind.inputs, prepared[kind.name], True, kind.name)
        rows = self._features(store.types, prepared)
        relations = [
            replace(old, is_weighted=old.is_weighted or bool(each.as_known.is_weighted))
            for old, each in zip(store.relations.listed, self.relations, strict=True)
        ]
        texts, model = TextImport(self.types, prepared, None), self.like.text_model
        vectors = {TEXT: texts.rows(model, self.database.folder, self.make_mapper)} if model else {}
        return Growth(store, ids, self._node_types(), relations, chunks, rows, self._labels(), vectors)

    def _node_import(self, name: str, source: Source, features: Source) -> NewNodeImport:
        like, ids = self.like.by_type[name], self.old_ids.of_type(name)
        self._new.append(
            NewNodeImport(self.database, self.options, like, name, source, features, old_ids=ids)
        )
        return self._new[-1]

    def _check_edges(self, each: RelationImport) -> None:
        """A day may bring new nodes and no edges."""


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
        grown = GrownGraph(job.read(edges, nodes, features), ids)
    for note in sorted(job.report.reshapings):
        say(note)
    return grown, job.report.counts


def _as_rows(edges: Source) -> Source:
    """PyG's `edge_index` has a column for each edge. A 2 x 2 array has rows, unless it is a tensor."""
    is_tensor = hasattr(edges, "cpu")
    if (is_tensor or isinstance(edges, np.ndarray)) and edges.ndim == 2 and len(edges) == 2:
        return edges.cpu().numpy().T if is_tensor else edges if edges.shape[1] == 2 else edges.T
    return edges


def _preparation_of(store: GraphStore) -> Preparation:
    if (store.path / PREPARATION).is_dir():
        return load_preparation(store.path)
    relations = {
        each.title: PreparedEdges(is_weighted=bool(each.is_weighted or each.num_negative))
        for each in store.relations.listed
    }
    types = {} if store.node_types is None else {kind.name: _as_it_is(kind) for kind in store.types}
    return _as_it_is(store.types[0]).model_copy(update={"relations": relations, "types": types})


def _as_it_is(kind: NodeType) -> Preparation:
    blocks = [] if kind.is_structural else [GivenMatrix(width=kind.width)]
    ranges = [(-LARGEST_FEATURE, LARGEST_FEATURE)] * kind.width
    return Preparation(
        columns={}, details=[], is_graph_set=False, is_sparse=kind.is_sparse, blocks=blocks, ranges=ranges
    )
