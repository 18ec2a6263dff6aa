"""From edges in any format or shape to tables with one a row, each under the name of its relation."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from pgcl_dist.console import say
from pgcl_dist.errors import PGCLError
from pgcl_dist.graph.relations import MAX_RELATIONS, Relation
from pgcl_dist.tables.arguments import GraphTables, edges_by_name
from pgcl_dist.tables.options import ImportOptions
from pgcl_dist.tables.reading import names
from pgcl_dist.tables.reading.conventions import TWO_SIDES, id_space
from pgcl_dist.tables.reading.database import ScratchDatabase
from pgcl_dist.tables.reading.derived import DerivedTable
from pgcl_dist.tables.reading.sources import (
    Source,
    each_source,
    is_path,
    names_files,
    numbered_names,
    open_table,
)
from pgcl_dist.tables.reading.table import Table
from pgcl_dist.tables.shapes.detect_format import open_edges, whole_graphs
from pgcl_dist.tables.shapes.relation_column import find_relation_column, relation_names, split_by_relation


@dataclass(frozen=True)
class EdgeInput:
    """One source of edges, and what it says of itself."""

    given: Relation
    """As the user named it."""
    source: Source
    types: tuple[str, str] = ("", "")
    relations: dict[str | None, str] = field(default_factory=dict)
    """The name for each value of its relation column."""
    nodes: Table | None = None


@dataclass
class RelationGrouper:
    """`known` are the titles of the only relations that there may be, if a store or a preparation says so."""

    database: ScratchDatabase
    options: ImportOptions
    known: Sequence[str] = ()
    as_rows: Callable[[Source], Source] = lambda source: source

    def run(self, edges: Source, nodes: Source, features: Source, usual_type: str = "") -> GraphTables:
        inputs = [
            each
            for key, own in edges_by_name(edges, self.options.flag("edges")).items()
            for each in self._inputs(key, own)
        ]
        inputs = self._within_limit(inputs)
        kinds = {name for each in inputs for name in each.types if name}
        relations = {name for each in inputs for name in each.relations.values()}
        is_typed = len(kinds) > 1 or len(relations) > 1
        if self.known:  # its only relation takes every edge, unless it has a name that a row may contradict
            is_typed = len(self.known) > 1 or self.known[0].count(":") > 1
        named: dict[str, list[Source]] = {}
        for each in inputs:
            for title, source in self._titled(each, kinds) if is_typed else [(each.given.title, each.source)]:
                named.setdefault(title, []).append(source)
        if len(kinds) > 1 and is_typed and not any(each.given.title for each in inputs):
            nodes = self._by_id_space(nodes)
        tables = GraphTables.of(named, nodes, features, self.known, usual_type, self.options.flag)
        return self._with_own_nodes(tables, inputs)

    def _inputs(self, key: object, sources: Source) -> Iterator[EdgeInput]:
        given = Relation() if key == "" else Relation.named(key)
        what = " ".join(filter(None, ("the", given.title, "edge table")))
        listed = [own for source in each_source(sources, text_is_path=True) for own in whole_graphs(source)]
        for source, name in numbered_names(what, listed):
            opened = open_edges(
                self.database, self.as_rows(source), name, self.options.edge_hints(given), self.options
            )
            table = opened.table
            if given.source != given.target and opened.nodes is not None:
                raise PGCLError(f"{table.name} has nodes of one type, so it cannot be {given.title}.")
            if given.title and given.source == given.target and opened.types == TWO_SIDES:
                raise PGCLError(
                    f"The rows and the columns of {table.name} differ, so it cannot be {given.title}."
                )
            yield self._with_relations(EdgeInput(given, table, opened.types, nodes=opened.nodes), source)

    def _with_relations(self, each: EdgeInput, source: Source) -> EdgeInput:
        table, options = each.source, self.options
        is_other_table = (
            options.relation_column
            and (each.given.title or isinstance(table, DerivedTable))
            and table.titled(options.relation_column) is None
        )
        if table.sample and not is_other_table:
            table.relation_column = find_relation_column(table, options)
        if table.relation_column is None:
            # Opened again once the nodes are known, which may show that its header is an edge.
            is_as_given = (
                is_path(source) and table.is_directed is None and not isinstance(table, DerivedTable)
            )
            return replace(each, source=source) if is_as_given else each
        is_set = options.graph_column is not None or names.GRAPH.intersection(map(names.plain, table.columns))
        if is_set or each.given.name or each.given.title in self.known:
            return each
        return replace(each, relations=relation_names(table))

    def _within_limit(self, inputs: list[EdgeInput]) -> list[EdgeInput]:
        """With too many relations in all, no table is split by its relation column."""
        titles = {(p.given, p.types, name) for p in inputs for name in p.relations.values() or [""]}
        if len(titles) <= MAX_RELATIONS or not any(each.relations for each in inputs):
            return inputs
        tables = " + ".join(each.source.name for each in inputs if each.relations)
        say(
            f"Warning: {tables} names more than {MAX_RELATIONS} relations, the limit, "
            "so its edges are all read as one relation. Group the rare relations to keep them apart."
        )
        return [replace(each, relations={}) for each in inputs]

    def _titled(self, each: EdgeInput, kinds: set[str]) -> Iterator[tuple[str, Source]]:
        given = each.given
        if not (each.relations or (not given.title and (any(each.types) or not self.known))):
            yield given.title, each.source
            return
        known = {name for title in self.known for name in (title.split(":")[0], title.split(":")[-1])}
        usual = min(known or kinds) if len(known or kinds) == 1 else names.USUAL_TYPE
        source, target = (given.source, given.target) if given.title else (n or usual for n in each.types)
        tables = split_by_relation(each.source, each.relations) if each.relations else {"": each.source}
        for name, table in tables.items():
            yield Relation(source, name, target).title, table

    def _by_id_space(self, nodes: Source) -> Source:
        """Neo4j's node files say which type they are of, as in `id:ID(Movie)`."""
        by_type: dict[str, list[Path]] = {}
        for source in each_source(nodes, text_is_path=True):
            if not (is_path(source) and names_files(source)):
                return nodes
            table = open_table(self.database, source, "the node table", self.options.hints(True))
            if not (space := id_space(table, "ID")):
                return nodes
            by_type.setdefault(space, []).append(Path(source))
        return by_type

    def _with_own_nodes(self, tables: GraphTables, inputs: list[EdgeInput]) -> GraphTables:
        """The node attributes of graph files; or a matrix's order of nodes, for the rows of `--features`."""
        own: dict[str, list[Table]] = {}
        for each in inputs:
            name = each.given.source or tables.types[0]
            if each.nodes is not None and name in tables.nodes:
                say(
                    f"Warning: the node attributes of {each.nodes.name} were left out, because "
                    f"{self.options.flag('nodes')} gives the nodes' columns."
                )
            elif each.nodes is not None:
                own.setdefault(name, []).append(each.nodes)
        for relation, sources in tables.edges.items():
            (table, *others), ends = each_source(sources, True), (relation.source, relation.target)
            if isinstance(table, DerivedTable) and len(table.listed_ids) == 2 and not others:
                for end in (end for end, name in enumerate(ends) if name in tables.features):
                    own.setdefault(ends[end], [_listed_nodes(table, end)])
        return replace(tables, nodes=own | tables.nodes)


def _listed_nodes(edges: Table, end: int) -> Table:
    rows = f"(SELECT row_number() OVER () AS ordinal, 0 AS origin, id AS c0 FROM ({edges.listed_ids[end]}))"
    return DerivedTable(edges.database, edges.name, ["id"], rows)
