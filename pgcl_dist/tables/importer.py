"""From an edge table, and perhaps a node table and a feature file, to a graph store."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
import pyarrow as pa

from pgcl_dist.errors import PGCLError
from pgcl_dist.graph.ids import save_ids
from pgcl_dist.graph.labels import Labels, save_labels
from pgcl_dist.storage.arrays import open_array
from pgcl_dist.tables.edges import Edges, edge_chunks, prepare_join
from pgcl_dist.tables.ends import find_ends
from pgcl_dist.tables.features.applying import (
    check_inputs_fit,
    feature_chunks,
    fit_blocks,
    prepared_columns,
    prepared_roles,
    roles_like,
)
from pgcl_dist.tables.features.blocks import Categories, Numbers, Text
from pgcl_dist.tables.features.feature_files import Features, MapFeatures, MatrixFeatures, open_features
from pgcl_dist.tables.features.preparation import Preparation, save_preparation
from pgcl_dist.tables.features.roles import Roles, find_keys, find_roles, given_roles
from pgcl_dist.tables.nodes import Nodes, nodes_from_ids, nodes_from_table
from pgcl_dist.tables.options import Columns, ImportOptions, as_list
from pgcl_dist.tables.reading import names, values
from pgcl_dist.tables.reading.database import Workspace
from pgcl_dist.tables.reading.sources import Source, is_path, open_table
from pgcl_dist.tables.reading.table import Table, shown
from pgcl_dist.tables.report import Report

TOTALS = frozenset({"total", "totals", "grandtotal", "sum"})


@dataclass
class Import:
    """One import. With `like`, its preparation is applied instead of a new one being fitted."""

    workspace: Workspace
    options: ImportOptions
    like: Preparation | None = None
    report: Report = field(default_factory=Report)

    def run(
        self, folder: Path, name: str, edge_source: Source, node_source: Source, feature_source: Source
    ) -> None:
        options, report = self.options, self.report
        self._check_options(node_source is not None)
        edges = self._open_edges(edge_source, node_source is not None)
        features = None
        if feature_source is not None:
            features = open_features(self.workspace, feature_source, options.encoding)
        if self.like is not None:
            check_inputs_fit(self.like, node_source is not None, features)
        if node_source is None:
            nodes, roles, labels = self._nodes_without_table(edges, features), Roles(), None
        else:
            nodes, roles, labels = self._nodes_of_table(node_source, edges)
        if edges.table.separator:
            # Now that the ids are known, they tell a header from an edge.
            reopened = self._open_edges(edge_source, node_source is not None, nodes)
            if reopened.table.sample != edges.table.sample:
                edges = reopened
                nodes = self._nodes_without_table(edges, features) if node_source is None else nodes
        if is_path(edge_source) and not edges.table.sample:
            raise PGCLError(f"{edges.table.name} is empty: it has no rows of data.")
        prepare_join(edges, nodes, options.drop_unknown)
        if features is not None:
            features.align(nodes, options.drop_unknown, report)
        preparation = self.like or self._fit(edges, nodes, roles, features)
        if preparation.is_graph_set and not nodes.is_set:
            raise PGCLError(
                "The preparation is of a set of graphs. Name the graph column with --graph-column."
            )

        # Only now, as it loads torch: a mistake in the tables is answered at once.
        from pgcl_dist.graph.writer import write_store

        with write_store(folder, name, nodes.count) as writer:
            num_edges = writer.write_edges(edge_chunks(edges, nodes, options.drop_unknown, report))
            if nodes.is_set:
                writer.write_graph_ptr(nodes.graph_ptr())
            if preparation.blocks:
                writer.write_features(feature_chunks(preparation, nodes, roles, features, report))
            if labels is not None:
                save_labels(writer.folder, labels.y, labels.class_names)
            id_codes = not (preparation.blocks or nodes.is_set)
            save_ids(writer.folder, _detail_names(nodes.table, roles), _id_chunks(nodes, roles), id_codes)
            save_preparation(preparation, writer.folder)
        self._count_edges(nodes, num_edges, open_array(folder / "indptr.npy"))
        self._describe(preparation, edges, nodes, roles, features)

    def _check_options(self, has_node_table: bool) -> None:
        def first_given(*option_names: str) -> str | None:
            given = (name for name in option_names if getattr(self.options, name) not in (None, (), []))
            return next((f"--{name.replace('_', '-')}" for name in given), None)

        kinds = "numbers", "categories", "text"
        if not has_node_table and (option := first_given("id_column", "label_column", "show", *kinds)):
            raise PGCLError(f"{option} names a column of the node table. Give one with --nodes.")
        if self.like is not None and (option := first_given(*kinds)):
            raise PGCLError(f"{option} cannot be given with --like, whose preparation sets the features.")

    def _column(self, role: str, table: Table) -> str | None:
        """What the options name for this role, or else what it was last time, if the table has that."""
        given, before = getattr(self.options, f"{role}_column"), self._titles_before.get(role)
        return before if given is None and before and table.titled(before) is not None else given

    @property
    def _titles_before(self) -> dict[str, str]:
        return {} if self.like is None else self.like.columns

    @property
    def _may_be_set(self) -> bool:
        return self.like is None or self.like.is_graph_set

    def _open_edges(self, source: Source, has_node_table: bool, nodes: Nodes | None = None) -> Edges:
        options = self.options
        hints = options.hints(options.edges_header, options.source_column, options.target_column)
        hints = replace(
            hints, min_columns=2, allow_short_rows=True, holds_id=nodes.holds if nodes else hints.holds_id
        )
        table = open_table(self.workspace, source, "the edge table", hints)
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

    def _nodes_without_table(self, edges: Edges, features: Features | None) -> Nodes:
        is_set = edges.graph is not None
        if is_set and features is not None:
            raise PGCLError("A set of graphs with --features needs a node table too, to say whose they are.")
        mentions, home = edges.mentions(), edges.table.name
        if isinstance(features, MatrixFeatures):
            mentions = f"SELECT range::VARCHAR AS id, NULL::VARCHAR AS graph FROM range({features.num_rows})"
            home = f"the rows 0 to {features.num_rows - 1} of {features.name} (other ids need --nodes)"
        elif isinstance(features, MapFeatures):
            mentions += f" UNION ALL {features.mentions()}"
        with edges.table.reading():
            return nodes_from_ids(self.workspace, mentions, home, is_set)

    def _nodes_of_table(self, source: Source, edges: Edges) -> tuple[Nodes, Roles, Labels | None]:
        options, edge_ids = self.options, edges.sample_ids()
        hints = options.hints(
            options.nodes_header, options.id_column, options.label_column, options.graph_column
        )
        hints = replace(hints, holds_id=lambda cells: any(cell in edge_ids for cell in cells[:1]))
        table = open_table(self.workspace, source, "the node table", hints, with_index=True)
        named = {f"{role}_column": self._column(role, table) for role in ("id", "label", "graph")}
        ignore = _not_only_of(edges.table, table, options.ignore)
        given = given_roles(table, replace(options, ignore=ignore, **named))  # type: ignore[arg-type]
        if self.like is not None:
            prepared = prepared_roles(table, self.like)
            if clash := sorted(prepared.keys() & given.keys()):
                raise PGCLError(
                    f"{table.name}: {table.listing(clash[:1])} is a feature of the preparation, so it can "
                    "have no other use. Import without --like, and pre-train again."
                )
            given |= prepared
        keys = find_keys(table, given, edge_ids, self._may_be_set)
        if edges.graph is not None and keys.graph is None:
            raise PGCLError(
                f"{edges.table.name} has the graph column {edges.table.listing([edges.graph])} and "
                f"{table.name} has none. Give each node its graph, or leave the column out with --ignore."
            )
        nodes = nodes_from_table(table, keys, ids_within_graph=edges.graph is not None)
        labels = None if keys.label is None else nodes.labels(min_classes=2 if self.like is None else 1)
        if self.like is None:
            return nodes, find_roles(table, keys, given, options), labels
        return nodes, roles_like(table, keys, self.like, options), labels

    def _fit(self, edges: Edges, nodes: Nodes, roles: Roles, features: Features | None) -> Preparation:
        columns = {role: edges.table.title(column) for column, role in edges.roles().items()}
        details = []
        if nodes.table is not None:
            keys = {column: role for column, role in roles.of.items() if role in ("id", "label", "graph")}
            columns |= {role: nodes.table.title(column) for column, role in keys.items()}
            details = [nodes.table.title(column) for column in roles.details]
        blocks, is_sparse = fit_blocks(nodes, roles, features, self.options)
        return Preparation(
            columns=columns, details=details, is_graph_set=nodes.is_set, is_sparse=is_sparse, blocks=blocks
        )

    def _count_edges(self, nodes: Nodes, num_edges: int, indptr: np.ndarray) -> None:
        counts = self.report.counts
        counts["repeated_edges"] = (
            counts["edge_rows"] - counts["unknown_edges"] - counts["self_loops"] - num_edges
        )
        counts["isolated_nodes"] = int((indptr[1:] == indptr[:-1]).sum())
        last = self.workspace.value("SELECT id FROM nodes WHERE idx = ?", nodes.count - 1)
        if nodes.table is not None and indptr[-1] == indptr[-2] and names.plain(last) in TOTALS:
            self.report.notes.append(
                f"{nodes.table.name}: the last row, {shown(last)}, became a node. "
                "If it is a totals row, delete it."
            )

    def _describe(
        self, preparation: Preparation, edges: Edges, nodes: Nodes, roles: Roles, features: Features | None
    ) -> None:
        report = self.report
        report.add_table(edges.table, dict.fromkeys(edges.table.used_columns, "left out") | edges.roles())
        ends = [edges.table.columns[end] for end in (edges.source, edges.target)]
        is_guess = edges.table.separator and self.options.edges_header is None and nodes.table is None
        if is_guess and any(ends) and not names.HEADER_WORDS.intersection(map(names.plain, ends)):
            report.notes.append(
                f"{edges.table.where(0)} was taken for a header. If it is an edge, pass --no-edges-header."
            )
        if (table := nodes.table) is not None:
            words = {
                column: role
                for column, role in roles.of.items()
                if column not in table.added_columns or role == "id"
            }
            for block in preparation.blocks:
                for title, role in _column_words(block):
                    column = table.titled(title)
                    assert column is not None
                    notation = {",": ", decimal comma", values.DATE: ", from a date"}.get(
                        roles.notations.get(column, ""), ""
                    )
                    words[column] = role + notation
            report.add_table(table, words)
            if self.like is None and not roles.columns("label") and prepared_columns(preparation):
                report.notes.append(
                    "No column was taken for a label. "
                    "If one is, keep it out of the features with --label-column."
                )
        if features is not None:
            report.add_column(
                features.name, f"{preparation.blocks[-1].width:,} features", features.description
            )
        if not preparation.blocks:
            report.notes.append(
                "There are no features, so the nodes get structural ones, made from the edges."
            )


def _not_only_of(edge_table: Table, node_table: Table, ignored: Columns) -> list[str]:
    """`--ignore` may name a column of either table."""
    items = as_list(ignored)
    parts = (part for item in items for part in ([item] if item in node_table.columns else item.split(",")))
    return [p for p in parts if edge_table.titled(p) is None or node_table.titled(p) is not None]


def _column_words(block: object) -> list[tuple[str, str]]:
    if isinstance(block, Numbers):
        return [
            (t, "number, log scale" if is_log else "number")
            for t, is_log in zip(block.columns, block.is_log, strict=True)
        ]
    if isinstance(block, Categories):
        return [(block.column, f"category, {block.width:,} values")]
    if isinstance(block, Text):
        return [
            (block.column, f"text, {block.width:,} {'hashed columns' if block.words is None else 'words'}")
        ]
    return []


def _detail_names(table: Table | None, roles: Roles) -> list[str]:
    """None may be mistaken for a column that we write beside them."""
    titles = [table.title(column) for column in roles.details] if table else []
    return [f"own {t}" if names.plain(t) in ("id", "label", "confidence") else t for t in titles]


def _id_chunks(nodes: Nodes, roles: Roles) -> Iterator[list[pa.Array]]:
    if nodes.table is None or not roles.details:
        return nodes.instance_ids()
    cells = ", ".join(map(nodes.table.text, [*roles.columns("id"), *roles.details]))
    return (
        batch.columns for batch in nodes.table.batches(f"SELECT {cells} FROM {nodes.table.rows}", 1 << 16)
    )
