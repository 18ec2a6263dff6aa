"""From edge tables, and perhaps node tables and feature files, to a graph store."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from pgcl_dist.console import say
from pgcl_dist.errors import PGCLError
from pgcl_dist.graph.ids import save_ids
from pgcl_dist.graph.labels import Labels, join_labels, save_labels
from pgcl_dist.graph.node_types import NodeType, in_store_columns, laid_out
from pgcl_dist.graph.relations import EdgeChunk, Relation
from pgcl_dist.graph.store import GraphStore
from pgcl_dist.graph.vectors import TEXT
from pgcl_dist.tables.arguments import GraphTables
from pgcl_dist.tables.edges import Edges, stack_edges
from pgcl_dist.tables.ends import advice_on_types
from pgcl_dist.tables.features.block import Matrix
from pgcl_dist.tables.features.kinds import COLUMN_KINDS
from pgcl_dist.tables.features.preparation import Preparation, save_preparation
from pgcl_dist.tables.features.ranges import RangeMeter
from pgcl_dist.tables.joining import Join, edge_chunks
from pgcl_dist.tables.named_columns import check_named
from pgcl_dist.tables.node_import import NodeImport
from pgcl_dist.tables.options import MAX_FEATURES, ImportOptions
from pgcl_dist.tables.reading.database import ScratchDatabase
from pgcl_dist.tables.reading.sources import Source, is_path
from pgcl_dist.tables.relation_import import RelationImport
from pgcl_dist.tables.report import Report
from pgcl_dist.tables.text_import import TextImport
from pgcl_dist.tables.unpacking import Unpacking

if TYPE_CHECKING:
    from pgcl_dist.graph.writer import StoreWriter
    from pgcl_dist.ops.rows import RowMapper


@dataclass
class Import:
    """One import. With `like`, its preparation is applied instead of a new one being fitted."""

    database: ScratchDatabase
    options: ImportOptions
    like: Preparation | None = None
    report: Report = field(default_factory=Report)
    make_mapper: Callable[[], "RowMapper"] | None = None
    """Says where a text model runs. Without it, that is here, on the CPU."""
    types: dict[str, NodeImport] = field(init=False, default_factory=dict)
    relations: list[RelationImport] = field(init=False, default_factory=list)

    def run(self, folder: Path, name: str, edges: Source, nodes: Source, features: Source) -> None:
        known = list(self.like.relations) if self.like else []
        tables = Unpacking(self.database, self.options, known).run(edges, nodes, features)
        for lacking in (relation.title for relation, source in tables.edges.items() if source is None):
            raise PGCLError(
                f"The preparation has the relation {lacking}. Give it with --edges {lacking}=FILE."
            )
        self._open(tables)
        chunks = self._edge_chunks(0)
        prepared = {name: kind.prepare(self.report.counts) for name, kind in self.types.items()}
        types = [kind.node_type(prepared[name]) for name, kind in self.types.items()]
        types = laid_out(types) if tables.is_typed else types
        if types[-1].columns.stop > MAX_FEATURES:
            raise PGCLError(
                f"The types have {types[-1].columns.stop:,} features together; the limit is {MAX_FEATURES:,}."
            )
        if self.like and self.like.is_graph_set and not self._is_set:
            raise PGCLError(
                "The preparation is of a set of graphs. Name the graph column with --graph-column."
            )
        texts = TextImport(self.types, prepared, self.options.text_model)
        model = texts.model(self.like)

        # Only now, as it loads torch: a mistake in the tables is answered at once.
        from pgcl_dist.graph.writer import write_store

        with write_store(folder, name, sum(kind.num_nodes for kind in types)) as writer:
            self._write_nodes(writer, types, prepared)
            if self._is_set:
                writer.write_edges(chunk.pairs for chunk in chunks)
                writer.write_graph_ptr(self.types[""].nodes.graph_ptr())
            else:
                writer.write_relations([each.as_known for each in self.relations], chunks)
            if model is not None:  # last, since it takes longest
                rows = texts.rows(model, self.database.folder, self.make_mapper)
                writer.write_vectors(TEXT, model.origin, rows)
                self.report.notes.append(f"The text columns were also embedded, by {model.name}.")
            preparation = self.like or self._preparation(prepared, writer.relations)
            save_preparation(preparation.model_copy(update={"text_model": model}), writer.folder)
        store = GraphStore(folder)
        self.report.reasons, has_edges = writer.reasons, store.stored_relations.has_edges()
        self.report.count_edges(store.num_pairs, has_edges)
        self._describe(prepared)
        for kind, end in zip(self.types.values(), np.cumsum([kind.num_nodes for kind in types]), strict=True):
            if not has_edges[end - 1]:
                self.report.note_totals_row(kind.nodes)

    @property
    def _is_set(self) -> bool:
        return any(kind.nodes.is_set for kind in self.types.values())

    def _open(self, tables: GraphTables) -> None:
        self._check_options(tables)
        self.types = {
            name: self._node_import(name, tables.nodes.get(name), tables.features.get(name))
            for name in tables.types
        }
        self.relations = [
            RelationImport(self.database, self.options, self.like, relation, source, bool(tables.nodes))
            for relation, source in tables.edges.items()
        ]
        for edges in self.relations[0].tables[:1] if not tables.is_typed and self.like is None else ():
            if advice := advice_on_types(edges.table, edges.source, edges.target):
                say(f"Warning: in {edges.table.name}, {advice}")
        for kind in self.types.values():
            kind.open(self._naming(kind.name))
        changed = [each.relation for each in self.relations if self._reopen(each)]
        for name in {name for relation in changed for name in (relation.source, relation.target)}:
            if self.types[name].source is None:
                self.types[name].open(self._naming(name))
        if tables.is_typed:
            edge_tables = [edges.table for each in self.relations for edges in each.tables]
            check_named(
                self.options, edge_tables, [t for kind in self.types.values() if (t := kind.nodes.table)]
            )
        for each in self.relations:
            self._check_edges(each)
            each.settle_weights(self._is_set)

    def _node_import(self, name: str, source: Source, features: Source) -> NodeImport:
        kind = NodeImport(
            self.database, self.options, self.like and self.like.by_type[name], name, source, features
        )
        kind.check_inputs()
        return kind

    def _reopen(self, each: RelationImport) -> bool:
        """With the nodes known, a header may prove to be an edge, and a cell to list several ids."""
        source, target = self.types[each.relation.source], self.types[each.relation.target]
        is_changed = each.reopen(lambda cells: source.holds(cells) or target.holds(cells))
        return each.split_lists(source.knows, target.knows) or is_changed

    def _check_edges(self, each: RelationImport) -> None:
        for (source, _), edges in zip(each.sources, each.tables, strict=True):
            if is_path(source):
                edges.table.check_has_rows()

    def _check_options(self, tables: GraphTables) -> None:
        def first_given(*option_names: str) -> str | None:
            given = (name for name in option_names if getattr(self.options, name) not in (None, (), []))
            return next((f"--{name.replace('_', '-')}" for name in given), None)

        kinds = [kind.option for kind in COLUMN_KINDS if kind.option]
        if not tables.nodes and (option := first_given("id_column", "label_column", "show", *kinds)):
            raise PGCLError(f"{option} names a column of the node table. Give one with --nodes.")
        if self.like is not None and (option := first_given(*kinds)):
            raise PGCLError(
                f"{option} cannot be given with --like or --append, whose preparation sets the features."
            )
        if tables.is_typed and self.options.graph_column is not None:
            raise PGCLError("A set of graphs has no types of node. Leave out --graph-column, or the types.")

    def _naming(self, name: str) -> Edges:
        """The ends of all edges that are of this type."""
        ends = [
            (each, (each.relation.source == name, each.relation.target == name)) for each in self.relations
        ]
        return stack_edges([edges.keeping(*own) for each, own in ends if any(own) for edges in each.tables])

    def _starts(self) -> dict[str, int]:
        counts = [kind.nodes.count for kind in self.types.values()]
        return dict(zip(self.types, np.cumsum([0, *counts]).tolist(), strict=False))

    def _edge_chunks(self, first: int) -> Iterator[EdgeChunk]:
        """The nodes are numbered type by type, from `first`."""
        starts = self._starts()
        ends = {
            name: kind.ends(self._naming(name), first + starts[name]) for name, kind in self.types.items()
        }
        joins = [
            Join(edges, ends[each.relation.source], ends[each.relation.target], number)
            for number, each in enumerate(self.relations)
            for edges in each.tables
        ]
        for join in () if self.options.drop_unknown else joins:
            join.check_first_rows()
        return edge_chunks(joins, self.options.drop_unknown, self.report.counts)

    def _labels(self) -> Labels | None:
        starts, kinds = self._starts(), self.types.values()
        parts = [(slice(starts[k.name], starts[k.name] + k.nodes.count), k.labels) for k in kinds if k.labels]
        if "" in self.types or not parts:
            return parts[0][1] if parts else None
        return join_labels(parts, sum(kind.nodes.count for kind in kinds))

    def _node_types(self) -> np.ndarray:
        counts = [kind.nodes.count for kind in self.types.values()]
        return np.repeat(np.arange(len(counts), dtype=np.uint8), counts)

    def _features(self, types: Sequence[NodeType], prepared: dict[str, Preparation]) -> Iterator[Matrix]:
        """A preparation that is new gets the ranges of its numbers."""
        for kind in types:
            own, preparation = self.types[kind.name], prepared[kind.name]
            if not own.nodes.count:
                continue
            meter = RangeMeter(preparation, is_fitted=self.like is not None)
            chunks = (
                meter.watch(own.inputs.chunks(preparation, self.report.counts))
                if preparation.blocks
                else None
            )
            yield from in_store_columns(chunks, own.nodes.count, kind, types)
            self.report.counts["far_numbers"] += meter.warn(own.nodes)
            if self.like is None:
                preparation.ranges = meter.ranges()

    def _write_nodes(
        self, writer: "StoreWriter", types: list[NodeType], prepared: dict[str, Preparation]
    ) -> None:
        has_features = any(preparation.blocks for preparation in prepared.values())
        if "" not in self.types:
            writer.write_types(types, self._node_types())
        if has_features:
            writer.write_features(self._features(types, prepared))
        if (labels := self._labels()) is not None:
            save_labels(writer.folder, labels.y, labels.class_names)
        details = [name for kind in self.types.values() for name in kind.detail_names]
        chunks = chain.from_iterable(kind.id_chunks(details) for kind in self.types.values())
        save_ids(writer.folder, details, chunks, id_codes=not (has_features or self._is_set))

    def _preparation(self, prepared: dict[str, Preparation], written: list[Relation]) -> Preparation:
        pairs = zip(self.relations, written or [Relation()], strict=True)
        relations = {each.relation.title: each.prepared(relation) for each, relation in pairs}
        if "" in prepared:
            columns = relations[""].columns | prepared[""].columns
            return prepared[""].model_copy(update={"columns": columns, "relations": relations})
        is_sparse = any(own.is_sparse for own in prepared.values())
        return Preparation(
            columns={},
            details=[],
            is_graph_set=False,
            is_sparse=is_sparse,
            blocks=[],
            relations=relations,
            types=prepared,
        )

    def _describe(self, prepared: dict[str, Preparation]) -> None:
        is_new = self.like is None
        has_node_table = any(kind.nodes.table is not None for kind in self.types.values())
        for each in self.relations:
            for edges in each.tables:
                is_guess = self.options.edges_header is None and not (has_node_table or each.relation.title)
                self.report.add_edges(edges, each.relation, header_is_guess=is_guess)
                if is_new and not (self._is_set or self.options.no_weights):
                    self.report.note_unread_weights(edges)
        for name, kind in self.types.items():
            self.report.add_features(kind.inputs, prepared[name], not is_new, name)
