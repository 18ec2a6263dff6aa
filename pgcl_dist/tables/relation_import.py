"""The edge tables of one relation: their ends, their weights, and what is known of their direction."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace

from pgcl_dist.errors import PGCLError
from pgcl_dist.graph.relations import Relation
from pgcl_dist.tables.edges import Edges
from pgcl_dist.tables.ends import find_ends
from pgcl_dist.tables.features.preparation import Preparation, PreparedEdges
from pgcl_dist.tables.features.survey import settle_notations, survey_columns
from pgcl_dist.tables.named_columns import options_for
from pgcl_dist.tables.options import ImportOptions, as_list
from pgcl_dist.tables.reading import names, values
from pgcl_dist.tables.reading.conventions import drop_totals_row
from pgcl_dist.tables.reading.database import ScratchDatabase
from pgcl_dist.tables.reading.sources import Source, each_source, numbered_names, open_table
from pgcl_dist.tables.reading.table import Table
from pgcl_dist.tables.shapes.id_lists import IdLists

KnowsIds = Callable[[list[str]], bool]
"""Whether any of these is the id of a node."""


@dataclass
class RelationImport:
    database: ScratchDatabase
    options: ImportOptions
    like: Preparation | None
    relation: Relation
    source: Source
    has_node_table: bool
    tables: list[Edges] = field(init=False)

    def __post_init__(self) -> None:
        what = " ".join(filter(None, ("the", self.relation.title, "edge table")))
        self.sources = numbered_names(what, each_source(self.source, text_is_path=True))
        self.tables = [_without_totals(self._open(*each)) for each in self.sources]

    def reopen(self, holds_id: KnowsIds) -> bool:
        """Known ids tell a header from an edge. Returns whether that changed any table."""
        before = [edges.table.sample for edges in self.tables]
        for position, each in enumerate(self.sources):
            if self.tables[position].table.separator:
                reopened = self._open(*each, holds_id)
                if reopened.table.sample != before[position]:
                    self.tables[position] = _without_totals(reopened)
        return before != [edges.table.sample for edges in self.tables]

    def split_lists(self, knows_source: KnowsIds, knows_target: KnowsIds) -> bool:
        """Gives each id of a cell that lists several its own row. Returns whether that changed any table."""
        before, is_one_type = list(self.tables), self.relation.source == self.relation.target
        separator = " " if self.options.list_separator == "space" else self.options.list_separator
        for position, edges in enumerate(before):
            edges = IdLists(edges, edges.target, edges.source, is_one_type, knows_target).split(separator)
            edges = IdLists(edges, edges.source, edges.target, is_one_type, knows_source).split(separator)
            self.tables[position] = edges
        return before != self.tables

    def settle_weights(self, is_set: bool) -> None:
        """A column that is only named like weights, and holds no numbers, is left out."""
        if is_set and (self.options.weight_column is not None or self.options.directed):
            raise PGCLError("A set of graphs keeps neither direction nor weights. Leave the option out.")
        for position, edges in enumerate(self.tables):
            if edges.weight is None:
                continue
            survey = survey_columns(edges.table, [edges.weight])[edges.weight]
            is_numbers = survey.is_mostly_numbers and survey.best_notation != values.DATE
            if is_set or not (is_numbers or self._options_for(edges.table).weight_column is not None):
                self.tables[position] = replace(edges, weight=None)
                continue
            notations = settle_notations(
                edges.table, {edges.weight: survey}, self.options.decimal, ", or pass --no-weights"
            )
            self.tables[position] = replace(edges, notation=notations[edges.weight])

    @property
    def as_known(self) -> Relation:
        """With what the options say of its direction and weights, or else the preparation, or the files."""
        options, before = self.options, self._before
        stated = {edges.table.is_directed for edges in self.tables}
        is_directed = (
            options.directed
            if options.directed or options.undirected
            else (before.is_directed if before else stated.pop() if len(stated) == 1 else None)
        )
        is_weighted = False if options.no_weights or (before and not before.is_weighted) else None
        has_weights = any(edges.weight is not None for edges in self.tables)
        return replace(self.relation, is_directed=is_directed, is_weighted=has_weights or is_weighted)

    def prepared(self, written: Relation) -> PreparedEdges:
        columns = {
            role: e.table.title(column) for e in self.tables[::-1] for column, role in e.roles().items()
        }
        return PreparedEdges(
            columns=columns, is_directed=bool(written.is_directed), is_weighted=bool(written.is_weighted)
        )

    @property
    def _before(self) -> PreparedEdges | None:
        return self.like.relations[self.relation.title] if self.like else None

    def _options_for(self, table: Table) -> ImportOptions:
        return options_for(table, self.options) if self.relation.title else self.options

    def _open(self, source: Source, what: str, holds_id: KnowsIds | None = None) -> Edges:
        options, types = self.options, (self.relation.source, self.relation.target)
        hints = options.edge_hints(self.relation)
        table = open_table(self.database, source, what, replace(hints, holds_id=holds_id or hints.holds_id))
        ignored = [table.titled(name) for item in as_list(options.ignore) for name in item.split(",")]
        graph, weight = self._graph(table, ignored), self._weight(table, ignored)
        taken = graph, weight, table.relation_column
        ends = find_ends(table, self._column("source", table), self._column("target", table), taken, types)
        for end in (
            ends if self.relation.title and options.source_column is options.target_column is None else ()
        ):
            if names.plain(table.columns[end]) in names.WEIGHT - set(types):
                raise PGCLError(
                    f"{table.name} has only {table.listing()}, and needs both ends of {self.relation.title}."
                )
        before = self._before
        had_none = before is not None and not before.is_weighted and "weight" not in before.columns
        is_left_out = options.no_weights or weight in ends or (had_none and options.weight_column is None)
        return Edges(table, *ends, graph, None if is_left_out else weight)

    def _column(self, role: str, table: Table) -> str | None:
        """What the options name for this role, or else what it was last time, if the table has that."""
        given = getattr(self._options_for(table), f"{role}_column")
        before = (self.like.columns | self._before.columns).get(role) if self.like and self._before else None
        is_there = before and table.titled(before) not in (None, table.relation_column)
        return before if given is None and is_there else given

    def _graph(self, table: Table, ignored: list[int | None]) -> int | None:
        given = self._column("graph", table)
        if given is not None and not self.has_node_table:
            return table.named(given, "--graph-column")
        if len(table.used_columns) < 3 or self.relation.title:
            return None
        # With a node table, the option names its column; the edges may have one of the same name.
        if given is not None and table.has_header and (column := table.titled(str(given))) is not None:
            return column
        usual = names.GRAPH if self.like is None or self.like.is_graph_set else ()
        return table.usual(usual, "graph", "Name it with --graph-column.", ignored)

    def _weight(self, table: Table, ignored: list[int | None]) -> int | None:
        if (given := self._column("weight", table)) is not None:
            return table.named(given, "--weight-column")
        if len(table.used_columns) < 3:
            return None
        return table.usual(names.WEIGHT, "weight", "Name it with --weight-column.", ignored)


def _without_totals(edges: Edges) -> Edges:
    """A row with both ends is an edge, unless all other ids are numbers, which it has added up."""

    def is_edge(ids: list[str]) -> bool:
        return all(ids) and not all(node.isdecimal() or node in ids for node in edges.sample_ids())

    drop_totals_row(edges.table, [edges.source, edges.target], is_edge)
    return edges
