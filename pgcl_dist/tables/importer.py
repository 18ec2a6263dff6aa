"""From edge tables, and perhaps node tables and feature files, to a graph store."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa

from pgcl_dist.errors import PGCLError
from pgcl_dist.graph.ids import save_ids
from pgcl_dist.graph.labels import Labels, save_labels
from pgcl_dist.storage.arrays import open_array
from pgcl_dist.tables.edges import Edges, edge_chunks, prepare_join, stack_edges
from pgcl_dist.tables.ends import find_ends
from pgcl_dist.tables.features.block import FeatureFile
from pgcl_dist.tables.features.inputs import FeatureInputs, check_inputs_fit, open_features
from pgcl_dist.tables.features.kinds import COLUMN_KINDS
from pgcl_dist.tables.features.preparation import Preparation, save_preparation
from pgcl_dist.tables.features.ranges import RangeMeter
from pgcl_dist.tables.features.roles import Roles, find_keys, find_roles, given_roles, roles_like
from pgcl_dist.tables.nodes import NodeColumns, Nodes, nodes_from_ids, nodes_from_table
from pgcl_dist.tables.options import Columns, ImportOptions, as_list
from pgcl_dist.tables.reading import names
from pgcl_dist.tables.reading.database import ScratchDatabase
from pgcl_dist.tables.reading.sources import Source, each_source, is_path, numbered_names, open_table
from pgcl_dist.tables.reading.stacked import stack_alike
from pgcl_dist.tables.reading.table import Table, shown
from pgcl_dist.tables.report import Report

TOTALS = frozenset({"total", "totals", "grandtotal", "sum"})


@dataclass
class Import:
    """One import. With `like`, its preparation is applied instead of a new one being fitted."""

    database: ScratchDatabase
    options: ImportOptions
    like: Preparation | None = None
    report: Report = field(default_factory=Report)

    def run(
        self, folder: Path, name: str, edge_source: Source, node_source: Source, feature_source: Source
    ) -> None:
        options, counts, like = self.options, self.report.counts, self.like
        self._check_options(node_source is not None)
        file = open_features(self.database, feature_source, options.encoding)
        if like is not None:
            check_inputs_fit(like, node_source is not None, file)
        edge_tables, inputs, labels = self._open_tables(edge_source, node_source, file)
        edges, nodes = stack_edges(edge_tables), inputs.nodes
        prepare_join(edges, nodes, options.drop_unknown)
        if file is not None:
            file.align(nodes, options.drop_unknown, counts, like.blocks[-1] if like else None)
        preparation = like or self._fit(edge_tables[0], inputs)
        if preparation.is_graph_set and not nodes.is_set:
            raise PGCLError(
                "The preparation is of a set of graphs. Name the graph column with --graph-column."
            )

        # Only now, as it loads torch: a mistake in the tables is answered at once.
        from pgcl_dist.graph.writer import write_store

        meter = RangeMeter(preparation, is_fitted=like is not None)
        with write_store(folder, name, nodes.count) as writer:
            num_edges = writer.write_edges(edge_chunks(edges, nodes, options.drop_unknown, counts))
            if nodes.is_set:
                writer.write_graph_ptr(nodes.graph_ptr())
            if preparation.blocks:
                writer.write_features(meter.watch(inputs.chunks(preparation, counts)))
            if labels is not None:
                save_labels(writer.folder, labels.y, labels.class_names)
            id_codes = not (preparation.blocks or nodes.is_set)
            save_ids(writer.folder, detail_names(inputs), id_chunks(inputs), id_codes)
            save_preparation(like or preparation.model_copy(update={"ranges": meter.ranges()}), writer.folder)
        indptr = open_array(folder / "indptr.npy")
        self._count_edges(num_edges, indptr)
        self._note_totals_row(nodes, indptr)
        counts["far_numbers"] = meter.warn(nodes)
        for table in edge_tables:
            self.report.add_edges(table, header_is_guess=options.edges_header is None and nodes.table is None)
        self.report.add_features(inputs, preparation, is_like=like is not None)

    def _open_tables(
        self, edge_source: Source, node_source: Source, file: FeatureFile | None
    ) -> tuple[list[Edges], FeatureInputs, Labels | None]:
        has_node_table = node_source is not None
        sources = numbered_names("the edge table", each_source(edge_source, text_is_path=True))
        edge_tables = [self._open_edges(*source, has_node_table) for source in sources]
        if has_node_table:
            nodes, roles, labels = self._nodes_of_table(node_source, edge_tables, file is not None)
        else:
            nodes, roles, labels = self._nodes_without_table(edge_tables, file), Roles(), None
        first_samples = [edges.table.sample for edges in edge_tables]
        for position, (source, what) in enumerate(sources):
            if edge_tables[position].table.separator:
                # Now that the ids are known, they tell a header from an edge.
                reopened = self._open_edges(source, what, has_node_table, nodes)
                if reopened.table.sample != first_samples[position]:
                    edge_tables[position] = reopened
            if is_path(source):
                self._check_edges(edge_tables[position].table)
        if not has_node_table and first_samples != [edges.table.sample for edges in edge_tables]:
            nodes = self._nodes_without_table(edge_tables, file)
        return edge_tables, FeatureInputs(nodes, roles, file), labels

    def _holds_id(self, nodes: Nodes, cells: list[str]) -> bool:
        return nodes.holds(cells)

    def _check_edges(self, table: Table) -> None:
        table.check_has_rows()

    def _check_options(self, has_node_table: bool) -> None:
        def first_given(*option_names: str) -> str | None:
            given = (name for name in option_names if getattr(self.options, name) not in (None, (), []))
            return next((f"--{name.replace('_', '-')}" for name in given), None)

        kinds = [kind.option for kind in COLUMN_KINDS if kind.option]
        if not has_node_table and (option := first_given("id_column", "label_column", "show", *kinds)):
            raise PGCLError(f"{option} names a column of the node table. Give one with --nodes.")
        if self.like is not None and (option := first_given(*kinds)):
            raise PGCLError(
                f"{option} cannot be given with --like or --append, whose preparation sets the features."
            )

    def _column(self, role: str, table: Table) -> str | None:
        """What the options name for this role, or else what it was last time, if the table has that."""
        given, before = getattr(self.options, f"{role}_column"), self.like and self.like.columns.get(role)
        return before if given is None and before and table.titled(before) is not None else given

    @property
    def _may_be_set(self) -> bool:
        return self.like is None or self.like.is_graph_set

    def _open_edges(
        self, source: Source, what: str, has_node_table: bool, nodes: Nodes | None = None
    ) -> Edges:
        options = self.options
        hints = options.hints(options.edges_header, options.source_column, options.target_column)
        holds_id = partial(self._holds_id, nodes) if nodes else hints.holds_id
        hints = replace(hints, min_columns=2, allow_short_rows=True, holds_id=holds_id)
        table = open_table(self.database, source, what, hints)
        graph = self._graph_of_edges(table, has_node_table)
        ends = find_ends(table, self._column("source", table), self._column("target", table), graph)
        return Edges(table, *ends, graph)

    def _graph_of_edges(self, table: Table, has_node_table: bool) -> int | None:
        given = self._column("graph", table)
        if given is not None and not has_node_table:
            return table.named(given, "--graph-column")
        if len(table.used_columns) < 3:
            return None
        # With a node table, the option names its column; the edges may have one of the same name.
        if given is not None and table.has_header and (column := table.titled(str(given))) is not None:
            return column
        ignored = [table.titled(name) for item in as_list(self.options.ignore) for name in item.split(",")]
        usual = names.GRAPH if self._may_be_set else ()
        return table.usual(usual, "graph", "Name it with --graph-column.", ignored)

    def _nodes_without_table(self, edge_tables: list[Edges], file: FeatureFile | None) -> Nodes:
        edges = stack_edges(edge_tables)
        is_set = edges.graph is not None
        if is_set and file is not None:
            raise PGCLError("A set of graphs with --features needs a node table too, to say whose they are.")
        mentions, home = edges.mentions(), edges.table.name
        if file is not None:
            mentions, home = file.mentions(mentions, home, 0)
        with edges.table.reading():
            return nodes_from_ids(self.database, mentions, home, is_set)

    def _nodes_of_table(
        self, source: Source, edge_tables: list[Edges], has_file: bool
    ) -> tuple[Nodes, Roles, Labels | None]:
        options, edges = self.options, stack_edges(edge_tables)
        edge_ids = edges.sample_ids()
        hints = options.hints(
            options.nodes_header, options.id_column, options.label_column, options.graph_column
        )
        hints = replace(hints, holds_id=lambda cells: any(cell in edge_ids for cell in cells[:1]))
        sources = numbered_names("the node table", each_source(source))
        table = stack_alike([open_table(self.database, *each, hints, with_index=True) for each in sources])
        named = {role: self._column(role, table) for role in ("id", "label", "graph")}
        ignore = _not_only_of(edges.table.parts, table, options.ignore)
        given = given_roles(table, named, replace(options, ignore=ignore), self.like)
        keys = find_keys(table, given, edge_ids, self._may_be_set)
        if edges.graph is not None and keys.graph is None:
            raise PGCLError(
                f"{edges.table.name} has the graph column {edges.table.listing([edges.graph])} and "
                f"{table.name} has none. Give each node its graph, or leave the column out with --ignore."
            )
        nodes = nodes_from_table(table, keys, edges.graph is not None, as_list(options.keep_label))
        labels = None if keys.label is None else nodes.labels(min_classes=2 if self.like is None else 1)
        return nodes, self._roles(table, keys, given, has_file), labels

    def _roles(self, table: Table, keys: NodeColumns, given: dict[int, str], has_file: bool) -> Roles:
        if self.like is None:
            return find_roles(table, keys, given, self.options)
        return roles_like(table, keys, given, self.like, self.options)

    def _fit(self, edges: Edges, inputs: FeatureInputs) -> Preparation:
        nodes, roles = inputs.nodes, inputs.roles
        columns = {role: edges.table.title(column) for column, role in edges.roles().items()}
        details = []
        if nodes.table is not None:
            keys = {column: role for column, role in roles.of.items() if role in ("id", "label", "graph")}
            columns |= {role: nodes.table.title(column) for column, role in keys.items()}
            details = [nodes.table.title(column) for column in roles.details]
        blocks, is_sparse = inputs.fit(self.options)
        return Preparation(
            columns=columns, details=details, is_graph_set=nodes.is_set, is_sparse=is_sparse, blocks=blocks
        )

    def _count_edges(self, num_edges: int, indptr: np.ndarray) -> None:
        counts = self.report.counts
        counts["repeated_edges"] = (
            counts["edge_rows"] - counts["unknown_edges"] - counts["self_loops"] - num_edges
        )
        counts["isolated_nodes"] = int((indptr[1:] == indptr[:-1]).sum())

    def _note_totals_row(self, nodes: Nodes, indptr: np.ndarray) -> None:
        last = nodes.id_at(nodes.count - 1)
        if nodes.table is not None and indptr[-1] == indptr[-2] and names.plain(last) in TOTALS:
            self.report.notes.append(
                f"{nodes.table.name}: the last row, {shown(last)}, became a node. "
                "If it is a totals row, delete it."
            )


def _not_only_of(edge_tables: list[Table], node_table: Table, ignored: Columns) -> list[str]:
    """`--ignore` may name a column of any table."""
    items = as_list(ignored)
    parts = (part for item in items for part in ([item] if item in node_table.columns else item.split(",")))
    return [
        part
        for part in parts
        if node_table.titled(part) is not None or all(table.titled(part) is None for table in edge_tables)
    ]


def detail_names(inputs: FeatureInputs) -> list[str]:
    """None may be mistaken for a column that we write beside them."""
    table = inputs.nodes.table
    titles = [table.title(column) for column in inputs.roles.details] if table else []
    return [f"own {t}" if names.plain(t) in ("id", "label", "confidence") else t for t in titles]


def id_chunks(inputs: FeatureInputs) -> Iterator[list[pa.Array]]:
    table, roles = inputs.nodes.table, inputs.roles
    if table is None or not roles.details:
        return inputs.nodes.instance_ids()
    cells = ", ".join(map(table.text, [*roles.columns("id"), *roles.details]))
    return (batch.columns for batch in table.batches(f"SELECT {cells} FROM {table.rows}", 1 << 16))
