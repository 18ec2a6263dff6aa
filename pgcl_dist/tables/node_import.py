"""The nodes of one type: from their tables and feature files, or from the edges that name them."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field, replace

import pyarrow as pa

from pgcl_dist.errors import PGCLError
from pgcl_dist.graph.ids import detail_name
from pgcl_dist.graph.labels import Labels
from pgcl_dist.graph.node_types import NodeType
from pgcl_dist.tables.edges import Edges
from pgcl_dist.tables.features.inputs import FeatureInputs, check_inputs_fit, open_features
from pgcl_dist.tables.features.preparation import Preparation
from pgcl_dist.tables.features.roles import Roles, find_keys, find_roles, given_roles, roles_like
from pgcl_dist.tables.joining import Ends
from pgcl_dist.tables.named_columns import options_for
from pgcl_dist.tables.nodes import NodeColumns, Nodes, nodes_from_ids, nodes_from_table
from pgcl_dist.tables.number_ids import rounded_ids
from pgcl_dist.tables.options import Columns, ImportOptions, as_list
from pgcl_dist.tables.reading import dates, names
from pgcl_dist.tables.reading.conventions import drop_totals_row
from pgcl_dist.tables.reading.database import ScratchDatabase
from pgcl_dist.tables.reading.derived import stack_alike
from pgcl_dist.tables.reading.sources import Source, each_source, numbered_names, open_table
from pgcl_dist.tables.reading.table import Table


@dataclass
class NodeImport:
    """With `like`, that type's preparation is applied instead of a new one being fitted."""

    database: ScratchDatabase
    options: ImportOptions
    like: Preparation | None
    name: str
    source: Source
    feature_source: Source
    nodes: Nodes = field(init=False)
    roles: Roles = field(init=False, default_factory=Roles)
    labels: Labels | None = field(init=False, default=None)

    def __post_init__(self) -> None:
        self.file = open_features(self.database, self.feature_source, self.options, self.name)

    @property
    def inputs(self) -> FeatureInputs:
        return FeatureInputs(self.nodes, self.roles, self.file)

    def check_inputs(self) -> None:
        if self.like is not None:
            check_inputs_fit(self.like, self.source is not None, self.file, self.name)

    def open(self, edges: Edges) -> None:
        """`edges` are all that name nodes of this type, and name no others."""
        self.nodes = self._nodes_without_table(edges) if self.source is None else self._nodes_of_table(edges)
        if self.source is None and (rounded := self.nodes.first_rounded()):
            row = edges.first_mention(rounded)
            raise rounded_ids(edges.table.where(row) if row else self.nodes.home, rounded)

    def holds(self, cells: list[str]) -> bool:
        return self.nodes.holds(cells)

    def knows(self, cells: list[str]) -> bool:
        """As `holds`, by other word than that of the edges."""
        return self.source is not None and self.nodes.holds(cells)

    def ends(self, edges: Edges, start: int) -> Ends:
        return Ends(self.nodes, self.nodes.ends(start), self.nodes.home, edges.graph is not None)

    def prepare(self, counts: Counter[str]) -> Preparation:
        if self.file is not None:
            self.file.align(
                self.nodes, self.options.drop_unknown, counts, self.like.blocks[-1] if self.like else None
            )
        return self.like or self._fit()

    def node_type(self, preparation: Preparation) -> NodeType:
        has_table = self.source is not None or self.file is not None
        return NodeType(
            self.name,
            self.nodes.count,
            preparation.width,
            preparation.is_sparse,
            has_table=has_table,
            has_labels=self.labels is not None,
        )

    @property
    def detail_names(self) -> list[str]:
        """As the store has them. None may be mistaken for a column that we write beside them."""
        table = self.nodes.table
        titles = [table.title(column) for column in self.roles.details] if table else []
        titles = [f"own {t}" if names.plain(t) in ("id", "label", "confidence") else t for t in titles]
        return [detail_name(self.name, title) for title in titles]

    def id_chunks(self, all_details: list[str]) -> Iterator[list[pa.Array]]:
        """The ids, and then a column for each of `all_details`, which is empty unless it is this type's."""
        table, roles, chunks = self.nodes.table, self.roles, self.nodes.instance_ids()
        if table is not None and roles.details:
            cells = ", ".join(map(table.text, [*roles.columns("id"), *roles.details]))
            chunks = (batch.columns for batch in table.batches(f"SELECT {cells} FROM {table.rows}", 1 << 16))
        for ids, *details in chunks:
            own = dict(zip(self.detail_names, details, strict=True))
            yield [ids, *(own.get(name, pa.nulls(len(ids), pa.string())) for name in all_details)]

    def _nodes_without_table(self, edges: Edges) -> Nodes:
        is_set = edges.graph is not None
        if is_set and self.file is not None:
            raise PGCLError("A set of graphs with --features needs a node table too, to say whose they are.")
        mentions, home = edges.mentions(), edges.table.name
        if self.file is not None:
            mentions, home = self.file.mentions(mentions, home, 0)
        with edges.table.reading():
            return nodes_from_ids(self.database, mentions, home, is_set)

    def _nodes_of_table(self, edges: Edges) -> Nodes:
        options, like, edge_ids = self.options, self.like, edges.sample_ids()
        own_names = names.of_type(self.name)
        hints = options.hints(
            options.nodes_header, options.id_column, options.label_column, options.graph_column, *own_names
        )
        hints = replace(hints, holds_id=lambda cells: any(cell in edge_ids for cell in cells[:1]))
        sources = numbered_names(f"the {self.name or 'node'} table", each_source(self.source))
        table = stack_alike([open_table(self.database, *each, hints, with_index=True) for each in sources])
        options = self.options = options_for(table, options) if self.name else options
        named = {role: self._column(role, table) for role in ("id", "label", "graph")}
        if named["id"] is None and not names.ID.intersection(map(names.plain, table.columns)):
            named["id"] = next((name for name in own_names if table.titled(name) is not None), None)
        ignore = _not_only_of(edges.table.parts, table, options.ignore)
        given = given_roles(table, named, replace(options, ignore=ignore), like)
        keys = find_keys(table, given, edge_ids, not self.name and (like is None or like.is_graph_set))
        if edges.graph is not None and keys.graph is None:
            raise PGCLError(
                f"{edges.table.name} has the graph column {edges.table.listing([edges.graph])} and "
                f"{table.name} has none. Give each node its graph, or leave the column out with --ignore."
            )
        drop_totals_row(table, [keys.id], lambda ids: edges.first_mention(ids[0]) is not None)
        nodes = nodes_from_table(table, keys, edges.graph is not None, as_list(options.keep_label))
        self.labels = None if keys.label is None else nodes.labels(min_classes=2 if like is None else 1)
        self.roles = self._roles(table, keys, given)
        return nodes

    def _column(self, role: str, table: Table) -> str | None:
        """What the options name for this role, or else what it was last time, if the table has that."""
        given, before = getattr(self.options, f"{role}_column"), self.like and self.like.columns.get(role)
        return before if given is None and before and table.titled(before) is not None else given

    def _roles(self, table: Table, keys: NodeColumns, given: dict[int, str]) -> Roles:
        if self.like is None:
            return find_roles(table, keys, given, self.options)
        return roles_like(table, keys, given, self.like, self.options)

    def _fit(self) -> Preparation:
        table, columns, details, dated = self.nodes.table, {}, [], {}
        if table is not None:
            keys = {
                column: role for column, role in self.roles.of.items() if role in ("id", "label", "graph")
            }
            columns = {role: table.title(column) for column, role in keys.items()}
            details = [table.title(column) for column in self.roles.details]
            dated = {table.title(c): own for c, own in self.roles.notations.items() if own in dates.NOTATIONS}
        blocks, is_sparse = self.inputs.fit(self.options)
        return Preparation(
            columns=columns,
            details=details,
            is_graph_set=self.nodes.is_set,
            is_sparse=is_sparse,
            blocks=blocks,
            dates=dated,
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
