"""Reads a graph's tables and settles their schema, for every kind of import.

`GraphReader` reads them against an `ImportContext`, and gives an `Imported`, as `molecules` does for its
table. `import_job` makes a store of that, and `read_additions` lays it over a store in memory.
"""

import os
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Self

import numpy as np
import pyarrow as pa

from pgcl_dist.console import say
from pgcl_dist.errors import PGCLError
from pgcl_dist.graph.events import ALWAYS, EventContent, EventRows, Stated, TimeUnit
from pgcl_dist.graph.feature_files import TEXT
from pgcl_dist.graph.ids import InstanceIds
from pgcl_dist.graph.labels import Labels, join_labels
from pgcl_dist.graph.node_types import NodeType, in_store_columns, laid_out
from pgcl_dist.graph.relations import Relation
from pgcl_dist.graph.store import GraphStore
from pgcl_dist.tables.arguments import GraphTables
from pgcl_dist.tables.edge_tables import EdgeTables
from pgcl_dist.tables.edges import Edges, check_one_kind, stack_edges
from pgcl_dist.tables.features.block import LARGEST_FEATURE, Matrix
from pgcl_dist.tables.features.files import GivenMatrix
from pgcl_dist.tables.features.preparation import (
    FittedFeatures,
    Preparation,
    load_preparation,
)
from pgcl_dist.tables.joining import Join, relation_rows
from pgcl_dist.tables.named_columns import check_exist, check_named
from pgcl_dist.tables.node_tables import NodeTables
from pgcl_dist.tables.options import KIND_OPTIONS, MAX_FEATURES, ImportOptions
from pgcl_dist.tables.raw_columns import one_unit
from pgcl_dist.tables.reading import names
from pgcl_dist.tables.reading.database import ScratchDatabase, open_database
from pgcl_dist.tables.reading.sources import Source
from pgcl_dist.tables.reading.table import IF_A_TABLE, OptionError
from pgcl_dist.tables.relation_grouping import RelationGrouper
from pgcl_dist.tables.report import Report
from pgcl_dist.tables.schema import EdgeSchema, Schema, load_schema, preparation_folder, stored_classes
from pgcl_dist.tables.text_model import TextModel, Texts, embedded
from pgcl_dist.tables.times import YYMMDD

if TYPE_CHECKING:  # these load torch, which waits until the tables are known to be right
    from pgcl_dist.graph.growth import GrownGraph
    from pgcl_dist.graph.writer import GraphContent
    from pgcl_dist.ops.rows import RowMapper

NO_EDGES = pa.table({"source": pa.array([], pa.string()), "target": pa.array([], pa.string())})


@dataclass(frozen=True)
class ImportContext:
    """What tables are read against. A first import has nothing, or only a schema from the user."""

    schema: Schema | None = None
    preparation: Preparation | None = None
    """Of an earlier import, whose features are made again."""
    old_ids: InstanceIds | None = None
    """Of the store to which the tables add. New nodes that name no type are of theirs."""
    classes: Sequence[str] = ()
    """Of the earlier store. New labels are judged together with them."""

    @classmethod
    def like(cls, folder: Path) -> Self:
        """For another graph with the features of this store or encoder."""
        preparation = load_preparation(folder)
        return cls(load_schema(folder), preparation, classes=stored_classes(folder))

    @classmethod
    def growing(cls, ids: InstanceIds) -> Self:
        """For new nodes and edges. A store that was not imported takes their numbers as they are."""
        store = ids.store
        if store.is_graph_set:
            raise PGCLError(
                f"New nodes and edges extend a single graph, and {store.name} is a set of graphs. Import new "
                "graphs with --like, and name that store in data.name."
            )
        if preparation_folder(store.path):
            return replace(cls.like(store.path), old_ids=ids)
        edges = [_as_stored(store, number) for number in range(len(store.relations.listed))]
        by_type = {
            kind.name: FittedFeatures(
                blocks=[] if kind.is_structural else [GivenMatrix(width=kind.width)],
                is_sparse=kind.is_sparse,
                ranges=[(-LARGEST_FEATURE, LARGEST_FEATURE)] * kind.width,
            )
            for kind in store.types
        }
        return cls(Schema(edges=edges), Preparation(by_type=by_type), ids, stored_classes(store.path))


@dataclass(frozen=True)
class Imported:
    """What some tables hold. The content's chunks must be read while the database is open."""

    content: "GraphContent"
    schema: Schema
    preparation: Preparation
    report: Report


@dataclass
class GraphReader:
    """Reads the edge tables of a graph, and any node tables and feature files."""

    database: ScratchDatabase
    options: ImportOptions
    context: ImportContext
    make_mapper: Callable[[], "RowMapper"] | None = None
    """Says where a text model runs. Without it, that is here, on the CPU."""
    report: Report = field(init=False, default_factory=Report)
    types: dict[str, NodeTables] = field(init=False)
    relations: list[EdgeTables] = field(init=False)

    def read(self, edges: Source, nodes: Source, features: Source) -> Imported:
        return self.read_tables(self._by_relation(edges, nodes, features))

    def read_tables(self, tables: GraphTables) -> Imported:
        self._open(tables)
        unit = None if self._is_set else self._settle_times()
        rows, types = self._edge_rows(), self.types.values()
        by_type = {kind.name: kind.prepare(self.report.counts) for kind in types}
        preparation = Preparation(by_type=by_type, text_model=self._text_model(by_type))
        schema = self._schema()
        has_events = (
            schema.has_events if (old := self.context.old_ids) is None else old.store.events is not None
        )
        content = self._content(rows, preparation)
        if has_events:
            content = replace(content, edges=(), events=self._events(rows, unit, preparation))
        self._describe(preparation)
        return Imported(content, schema, preparation, self.report)

    @property
    def _is_set(self) -> bool:
        return any(kind.nodes.is_set for kind in self.types.values())

    def _by_relation(self, edges: Source, nodes: Source, features: Source) -> GraphTables:
        """The tables by their relation or type, with one edge a row."""
        schema, old_ids = self.context.schema or Schema(), self.context.old_ids
        if schema.is_of_molecules:
            raise PGCLError("The schema is of molecules. Give their table with --molecules.")
        known = [each.relation for each in schema.edges]
        titles = tuple(each.relation_column for each in schema.edges if each.relation_column)
        grouper = RelationGrouper(self.database, replace(self.options, usual_relation_columns=titles), known)
        if old_ids is not None:
            tables = replace(grouper, as_rows=_as_rows).run(edges, nodes, features, old_ids.type_name)
            return replace(tables, edges={key: rows or NO_EDGES for key, rows in tables.edges.items()})
        tables = grouper.run(edges, nodes, features)
        for lacking in (relation.title for relation, source in tables.edges.items() if source is None):
            raise PGCLError(f"The schema has the relation {lacking}. Give it with --edges {lacking}=FILE.")
        for unknown in (each.type for each in schema.nodes if each.type not in tables.types):
            raise PGCLError(f"The schema lists nodes of the type '{unknown}', which no relation has.")
        return tables

    def _open(self, tables: GraphTables) -> None:
        """Finds what each column is for. The edges name the nodes, which in turn may explain the edges."""
        self._check_options(tables)
        database, options = self.database, self.options
        schema, preparation, old_ids = self.context.schema, self.context.preparation, self.context.old_ids
        may_be_set = not tables.is_typed and (schema is None or schema.is_graph_set)
        self.types = {
            name: NodeTables(
                *(database, options, name, tables.nodes.get(name), tables.features.get(name)),
                schema=schema.of_type(name) if schema else None,
                fitted=preparation.by_type[name] if preparation else None,
                old_ids=None if old_ids is None else old_ids.of_type(name),
                may_be_set=may_be_set,
                classes=self.context.classes,
                other_ids=schema.other_ids(name) if schema and preparation else {},
            )
            for name in tables.types
        }
        self.relations = [
            EdgeTables(
                *(database, options, relation, source),
                schema=schema.of_relation(relation.title) if schema and schema.edges else None,
                is_fitted=preparation is not None,
                has_node_table=bool(tables.nodes),
                may_be_set=may_be_set,
            )
            for relation, source in tables.edges.items()
        ]
        for kind in self.types.values():
            kind.open(self._naming(kind.name))
        changed = [each.relation for each in self.relations if self._reopen(each)]
        for name in {name for relation in changed for name in (relation.source, relation.target)}:
            if self.types[name].source is None:
                self.types[name].open(self._naming(name))
        for parts in () if schema else self._without_types():
            has_table = any(name in tables.nodes for name in ("", names.USUAL_TYPE))
            check_one_kind(parts, is_vouched_for=bool(has_table or options.source_column))
        edge_tables = [edges.table for each in self.relations for edges in each.tables]
        node_tables = [table for kind in self.types.values() if (table := kind.nodes.table)]
        if tables.is_typed:
            check_named(options, edge_tables, node_tables)
        check_exist(
            options, ["time_column", *(() if node_tables else KIND_OPTIONS)], edge_tables + node_tables
        )
        if self._is_set and options.time_column:
            raise PGCLError("A set of graphs keeps no times. Leave out --time-column.")
        if schema and schema.is_graph_set and not self._is_set:
            raise PGCLError("The schema is of a set of graphs. Name the graph column with --graph-column.")
        for each in self.relations:
            if old_ids is None:  # a day may bring new nodes and no edges
                each.check_have_rows()
            each.settle_weights(self._is_set)

    def _settle_times(self) -> TimeUnit | None:
        """Finds the times of all tables, and the further columns of the edges. Returns the times' unit."""
        kinds, old = self.types.values(), self.context.old_ids
        events = None if old is None else old.store.events
        if old is not None and self.options.time_column and not (events and events.unit):
            raise PGCLError(f"{old.store.name} has no times. Import the whole graph with --time-column.")
        for kind in kinds:
            kind.settle_time()
        for each in self.relations:
            each.settle_columns(is_addition=old is not None)
        raws = [kind.raw for kind in kinds] + [raw for each in self.relations for raw in each.raw]
        problems = [problem for each in self.relations for problem in each.time_problems]
        times = [raw.time for raw in raws if raw.time]
        # A node table has warned of its own already.
        problems += [kind.time_problem for kind in kinds if kind.time_problem and times]
        unit = one_unit(times, problems, events.unit if events else None)
        last = events.span[1] if events and events.span else ALWAYS
        # The new rows of a prediction are of now, unless they say otherwise.
        now = ALWAYS if self.options.is_import else last
        if any(time.has_empty_cells() for time in times):
            last = max(last, *(time.last() for time in times))
        formats = {time.format for time in times} | (self.context.schema or Schema()).time_formats
        settled = partial(replace, unit=unit, has_yymmdd=YYMMDD in formats, no_time=now, last_time=last)
        for kind in kinds:
            kind.raw = settled(kind.raw)
            if unit:
                kind.guard_the_past()
        for each in self.relations:
            each.raw = list(map(settled, each.raw))
            if unit:
                each.guard_the_past()
        return unit

    def _schema(self) -> Schema:
        given, edges = self.context.schema or Schema(), [each.to_schema() for each in self.relations]
        nodes = [kind.to_schema() for kind in self.types.values()]
        schema = Schema(
            tables=given.tables, nodes=nodes, edges=edges, events=given.events and not self._is_set
        )
        if schema.has_events:
            return schema
        if given.has_events and self.context.preparation:  # an encoder of that graph reads them
            return schema.model_copy(update={"events": True})
        return schema.model_copy(update={"edges": [own.model_copy(update={"columns": {}}) for own in edges]})

    def _events(
        self, rows: list[Iterator[EventRows]], unit: TimeUnit | None, preparation: Preparation
    ) -> EventContent:
        kinds, no_nodes = self.types.values(), np.zeros(0, np.int32)
        layouts = (EventRows(no_nodes, no_nodes, np.zeros(0), each.layout()) for each in self.relations)
        tables = (
            kind.kept_tables(number, preparation.by_type[kind.name]) for number, kind in enumerate(kinds)
        )
        return EventContent(
            unit=unit,
            relations=[chain([layout], own) for layout, own in zip(layouts, rows, strict=True)],
            node_times=np.concatenate([kind.times(self.report.counts) for kind in kinds]),
            node_columns=[kind.raw.chunks(kind.nodes.count) for kind in kinds],
            dated_by_edges=[kind.is_dated_by_edges for kind in kinds],
            stated=[Stated(each.as_known.is_directed, each.as_known.is_weighted) for each in self.relations],
            tables={name: batches for own in tables for name, batches in own.items()},
        )

    def _without_types(self) -> list[list[Edges]]:
        """Each edge table whose ends have no named types, in the parts that its relation column made."""
        by_table: dict[str, list[Edges]] = {}
        for edges in (edges for each in self.relations if not any(each.named_types) for edges in each.tables):
            by_table.setdefault(edges.table.name, []).append(edges)
        return list(by_table.values())

    def _check_options(self, tables: GraphTables) -> None:
        options = self.options
        if not tables.nodes and (option := options.first_given("id_column", "label_column", "show")):
            raise PGCLError(
                f"{option} names a column of the node table. Give one with {options.flag('nodes')}."
            )
        if self.context.preparation and (option := options.first_given(*KIND_OPTIONS)):
            raise PGCLError(
                f"{option} cannot be given with --like or --append, which keep the features as they were."
            )
        if tables.is_typed and options.graph_column is not None:
            raise PGCLError("A set of graphs has no types of node. Leave out --graph-column, or the types.")
        if self.context.old_ids is None:
            return
        store = self.context.old_ids.store
        if options.graph_column is not None:
            raise PGCLError(f"{store.name} is a single graph, so --graph-column does not apply.")
        if options.text_model is not None:
            raise PGCLError(
                f"New nodes get the text model of {store.name}, if it has one. To give it another, import "
                "the whole graph with --like and --text-model."
            )
        directions = {each.is_directed for each in store.relations.listed if each.source == each.target}
        if (options.directed or options.undirected) and directions - {options.directed}:
            raise PGCLError(
                f"New edges are directed only if those of {store.name} are. "
                "Leave out --directed and --undirected."
            )

    def _reopen(self, each: EdgeTables) -> bool:
        """With the nodes known, a header may prove to be an edge, and a cell to list several ids."""
        source, target = self.types[each.relation.source], self.types[each.relation.target]
        is_changed = each.reopen(lambda cells: source.holds(cells) or target.holds(cells))
        return each.split_lists(source.knows, target.knows) or is_changed

    def _naming(self, name: str) -> Edges:
        """The ends of all edges that are of this type."""
        ends = [
            (each, (each.relation.source == name, each.relation.target == name)) for each in self.relations
        ]
        return stack_edges([edges.keeping(*own) for each, own in ends if any(own) for edges in each.tables])

    def _starts(self) -> dict[str, int]:
        """The nodes are numbered type by type."""
        counts = [kind.nodes.count for kind in self.types.values()]
        return dict(zip(self.types, np.cumsum([0, *counts]).tolist(), strict=False))

    def _edge_rows(self) -> list[Iterator[EventRows]]:
        """For each relation."""
        starts, first = self._starts(), len(self.context.old_ids or ())
        ends = {
            name: kind.ends(self._naming(name), first + starts[name]) for name, kind in self.types.items()
        }
        options, rows = self.options, []
        for each in self.relations:
            sides = ends[each.relation.source], ends[each.relation.target]
            joins = [
                Join(edges, *sides, options.is_import, raw, each.weight_title)
                for edges, raw in zip(each.tables, each.raw, strict=True)
            ]
            for join in () if options.drop_unknown else joins:
                join.check_first_rows()
            rows.append(relation_rows(joins, options.drop_unknown, self.report.counts))
        return rows

    def _text_model(self, by_type: dict[str, FittedFeatures]) -> TextModel | None:
        earlier = self.context.preparation.text_model if self.context.preparation else None
        if self.options.text_model is None:
            return earlier
        if self._is_set:
            raise PGCLError(
                "--text-model works only on a single graph, and these tables make a set of graphs."
            )
        if not any(own.text_titles for own in by_type.values()):
            raise PGCLError(
                "--text-model embeds text columns, and no column was taken for text. Name one with --text."
            )
        return TextModel.named(os.fspath(self.options.text_model), earlier)

    def _content(self, rows: list[Iterator[EventRows]], preparation: Preparation) -> "GraphContent":
        kinds, by_type, model = self.types.values(), preparation.by_type, preparation.text_model
        is_typed, counts = "" not in self.types, [kind.nodes.count for kind in kinds]
        types = [kind.node_type(by_type[kind.name]) for kind in kinds]
        types = laid_out(types) if is_typed else types
        relations = [Relation()] if self._is_set else [each.as_known for each in self.relations]
        details = [name for kind in kinds for name in kind.detail_names]
        if (old := self.context.old_ids) is not None:
            types, details = old.store.types, old.stored_details
            pairs = zip(old.store.relations.listed, self.relations, strict=True)
            relations = [replace(own, is_weighted=own.is_weighted or new.has_weights) for own, new in pairs]
        if (width := types[-1].columns.stop) > MAX_FEATURES and old is None:
            raise PGCLError(f"The types have {width:,} features together; the limit is {MAX_FEATURES:,}.")
        has_features = any(own.blocks for own in by_type.values())
        from pgcl_dist.graph.writer import GraphContent

        return GraphContent(
            num_nodes=sum(counts),
            relations=relations,
            edges=(chunk.as_edges(number) for number, own in enumerate(rows) for chunk in own),
            features=self._features(types, by_type) if has_features or old is not None else None,
            ids=chain.from_iterable(kind.id_chunks(details) for kind in kinds),
            details=details,
            id_codes=not (has_features or self._is_set),
            labels=self._labels(),
            types=types,
            node_types=np.repeat(np.arange(len(counts), dtype=np.uint8), counts) if is_typed else None,
            graph_ptr=self.types[""].nodes.graph_ptr() if self._is_set else None,
            vectors={TEXT: (model.origin, self._embeddings(model, by_type))} if model else {},
        )

    def _labels(self) -> Labels | None:
        starts, kinds = self._starts(), self.types.values()
        parts = [(slice(starts[k.name], starts[k.name] + k.nodes.count), k.labels) for k in kinds if k.labels]
        if not parts:
            return None
        return (
            parts[0][1] if "" in self.types else join_labels(parts, sum(kind.nodes.count for kind in kinds))
        )

    def _features(self, types: Sequence[NodeType], by_type: dict[str, FittedFeatures]) -> Iterator[Matrix]:
        for kind in types:
            own, fitted = self.types[kind.name], by_type[kind.name]
            if own.nodes.count:
                chunks = own.inputs.chunks(fitted, self.report.counts, is_first=own.fitted is None)
                yield from in_store_columns(chunks if fitted.blocks else None, own.nodes.count, kind, types)

    def _embeddings(self, model: TextModel, by_type: dict[str, FittedFeatures]) -> Iterator[np.ndarray]:
        from pgcl_dist.ops.rows import RowMapper

        chunks = (
            chunk for name, kind in self.types.items() for chunk in kind.texts(by_type[name].text_titles)
        )
        texts, mapper = Texts.written(self.database.folder, chunks), (self.make_mapper or RowMapper)()
        yield from embedded(model, texts, mapper, may_download=self.options.text_model is not None)

    def _describe(self, preparation: Preparation) -> None:
        report, is_first = self.report, self.context.schema is None
        has_node_table = any(kind.nodes.table is not None for kind in self.types.values())
        is_guess = self.options.edges_header is None and not has_node_table and self.context.old_ids is None
        for each in (each for each in self.relations if each.source is not NO_EDGES):
            for edges, raw in zip(each.tables, each.raw, strict=True):
                report.add_edges(edges, each.relation, raw, is_guess and not each.relation.title)
                if is_first and not (self._is_set or self.options.no_weights):
                    report.note_unread_weights(edges, raw)
        for kind in (kind for kind in self.types.values() if kind.nodes.count):
            report.add_nodes(
                kind.name, kind.roles, kind.raw.time, kind.file, preparation.by_type[kind.name], is_first
            )
            report.note_totals_row(kind.nodes, self._naming(kind.name))
        if preparation.text_model:
            report.notes.append(f"The text columns were also embedded, by {preparation.text_model.name}.")


def read_additions(
    ids: InstanceIds, edges: Source, nodes: Source, features: Source, options: ImportOptions
) -> tuple["GrownGraph", Counter[str]]:
    """The store of `ids` with these tables laid over it in memory, and what was dropped or filled in."""
    from pgcl_dist.graph.growth import GrownGraph

    with open_database() as database:
        try:
            imported = GraphReader(database, options, ImportContext.growing(ids)).read(edges, nodes, features)
            grown = GrownGraph(ids, imported.content)
        except OptionError as error:
            raise error.without_options() from error
    for note in sorted(imported.report.reshapings):
        say(note.removesuffix(IF_A_TABLE))
    return grown, imported.report.counts


def _as_rows(edges: Source) -> Source:
    """PyG's `edge_index` has a column for each edge. A 2 x 2 array has rows, unless it is a tensor."""
    is_tensor = hasattr(edges, "cpu")
    if (is_tensor or isinstance(edges, np.ndarray)) and edges.ndim == 2 and len(edges) == 2:
        return edges.cpu().numpy().T if is_tensor else edges if edges.shape[1] == 2 else edges.T
    return edges


def _as_stored(store: GraphStore, number: int) -> EdgeSchema:
    """Of a relation that came from no table. Weights that are mostly 1 only count a few repeats."""
    relation = store.relations.listed[number]
    if not (relation.is_weighted or relation.num_negative):
        return EdgeSchema(relation=relation.title, count_repeats=False)
    chunks = (chunk.weights for chunk in store.relations.edge_chunks(number))
    weights = next(own for own in chunks if own is not None and len(own))
    are_repeats = not relation.num_negative and np.median(weights) == 1 and not (weights % 1).any()
    return EdgeSchema(relation=relation.title, weight=None if are_repeats else "weight")
