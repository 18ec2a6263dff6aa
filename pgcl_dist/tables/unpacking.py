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

USUAL_TYPE = "node"


@dataclass(frozen=True)
class Piece:
    """One source of edges, and what it says of itself."""

    given: Relation
    """As the user named it."""
    source: Source
    types: tuple[str, str] = ("", "")
    relations: dict[str | None, str] = field(default_factory=dict)
    """The name for each value of its relation column."""
    nodes: Table | None = None


@dataclass
class Unpacking:
    """`known` are the titles of the only relations that there may be, if a store or a preparation says so."""

    database: ScratchDatabase
    options: ImportOptions
    known: Sequence[str] = ()
    as_rows: Callable[[Source], Source] = lambda source: source

    def run(self, edges: Source, nodes: Source, features: Source, usual_type: str = "") -> GraphTables:
        pieces = [
            piece
            for key, own in edges_by_name(edges, self.options.flag("edges")).items()
            for piece in self._pieces(key, own)
        ]
        pieces = self._within_limit(pieces)
        kinds = {name for piece in pieces for name in piece.types if name}
        relations = {name for piece in pieces for name in piece.relations.values()}
        is_typed = len(kinds) > 1 or len(relations) > 1
        if self.known:  # its only relation takes every edge, unless it has a name that a row may contradict
            is_typed = len(self.known) > 1 or self.known[0].count(":") > 1
        named: dict[str, list[Source]] = {}
        for piece in pieces:
            for title, source in (
                self._titled(piece, kinds) if is_typed else [(piece.given.title, piece.source)]
            ):
                named.setdefault(title, []).append(source)
        if len(kinds) > 1 and is_typed and not any(piece.given.title for piece in pieces):
            nodes = self._by_id_space(nodes)
        tables = GraphTables.of(named, nodes, features, self.known, usual_type, self.options.flag)
        return self._with_own_nodes(tables, pieces)

    def _pieces(self, key: object, sources: Source) -> Iterator[Piece]:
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
            yield self._with_relations(Piece(given, table, opened.types, nodes=opened.nodes), source)

    def _with_relations(self, piece: Piece, source: Source) -> Piece:
        table, options = piece.source, self.options
        is_other_table = (
            options.relation_column
            and (piece.given.title or isinstance(table, DerivedTable))
            and table.titled(options.relation_column) is None
        )
        if table.sample and not is_other_table:
            table.relation_column = find_relation_column(table, options)
        if table.relation_column is None:
            # Opened again once the nodes are known, which may show that its header is an edge.
            is_as_given = (
                is_path(source) and table.is_directed is None and not isinstance(table, DerivedTable)
            )
            return replace(piece, source=source) if is_as_given else piece
        is_set = options.graph_column is not None or names.GRAPH.intersection(map(names.plain, table.columns))
        if is_set or piece.given.name or piece.given.title in self.known:
            return piece
        if (found := relation_names(table)) is None:
            _warn_of_too_many([table])
        return replace(piece, relations=found or {})

    def _within_limit(self, pieces: list[Piece]) -> list[Piece]:
        titles = {(p.given, p.types, name) for p in pieces for name in p.relations.values() or [""]}
        if len(titles) <= MAX_RELATIONS or not any(piece.relations for piece in pieces):
            return pieces
        _warn_of_too_many([piece.source for piece in pieces if piece.relations])
        return [replace(piece, relations={}) for piece in pieces]

    def _titled(self, piece: Piece, kinds: set[str]) -> Iterator[tuple[str, Source]]:
        given = piece.given
        if not (piece.relations or (not given.title and (any(piece.types) or not self.known))):
            yield given.title, piece.source
            return
        known = {name for title in self.known for name in (title.split(":")[0], title.split(":")[-1])}
        usual = min(known or kinds) if len(known or kinds) == 1 else USUAL_TYPE
        source, target = (given.source, given.target) if given.title else (n or usual for n in piece.types)
        tables = split_by_relation(piece.source, piece.relations) if piece.relations else {"": piece.source}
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

    def _with_own_nodes(self, tables: GraphTables, pieces: list[Piece]) -> GraphTables:
        """The node attributes of graph files; or a matrix's order of nodes, for the rows of `--features`."""
        own: dict[str, list[Table]] = {}
        for piece in pieces:
            name = piece.given.source or tables.types[0]
            if piece.nodes is not None and name in tables.nodes:
                say(
                    f"Warning: the node attributes of {piece.nodes.name} were left out, "
                    f"for those of {self.options.flag('nodes')}."
                )
            elif piece.nodes is not None:
                own.setdefault(name, []).append(piece.nodes)
        for relation, sources in tables.edges.items():
            (table, *others), ends = each_source(sources, True), (relation.source, relation.target)
            if isinstance(table, DerivedTable) and len(table.listed_ids) == 2 and not others:
                for end in (end for end, name in enumerate(ends) if name in tables.features):
                    own.setdefault(ends[end], [_listed_nodes(table, end)])
        return replace(tables, nodes=own | tables.nodes)


def _listed_nodes(edges: Table, end: int) -> Table:
    rows = f"(SELECT row_number() OVER () AS ordinal, 0 AS origin, id AS c0 FROM ({edges.listed_ids[end]}))"
    return DerivedTable(edges.database, edges.name, ["id"], rows)


def _warn_of_too_many(tables: list[Table]) -> None:
    say(
        f"Warning: {' + '.join(table.name for table in tables)} names more than {MAX_RELATIONS} relations, "
        "the limit, so its edges are all of one. Group the rare relations to keep them apart."
    )
