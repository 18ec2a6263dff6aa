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
from pgcl_dist.tables.reading.database import ScratchDatabase
from pgcl_dist.tables.reading.derived import DerivedTable
from pgcl_dist.tables.reading.graph_files import GRAPH_SUFFIXES, graph_file_tables
from pgcl_dist.tables.reading.matrix_files import BANNER
from pgcl_dist.tables.reading.sources import (
    Source,
    each_source,
    existing_file,
    find_parts,
    format_of,
    is_path,
    names_files,
    numbered_names,
    open_table,
)
from pgcl_dist.tables.reading.table import Table
from pgcl_dist.tables.reading.text_files import TextTable
from pgcl_dist.tables.shapes import adjacency_list, matrices, triples
from pgcl_dist.tables.shapes.detect_format import is_square_frame, tell_shape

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
        pieces = [piece for key, own in edges_by_name(edges).items() for piece in self._pieces(key, own)]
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
        tables = GraphTables.of(named, nodes, features, self.known, usual_type)
        return self._with_own_nodes(tables, pieces)

    def _pieces(self, key: object, sources: Source) -> Iterator[Piece]:
        given = Relation() if key == "" else Relation.named(key)
        what = " ".join(filter(None, ("the", given.title, "edge table")))
        listed = [own for source in each_source(sources, text_is_path=True) for own in _whole_graphs(source)]
        for source, name in numbered_names(what, listed):
            piece = self._open(given, self.as_rows(source), name)
            yield self._with_relations(piece, source)

    def _open(self, given: Relation, source: Source, what: str) -> Piece:
        options, suffix = self.options, format_of(Path(source)) if is_path(source) else ""
        if suffix in GRAPH_SUFFIXES:
            if given.source != given.target:
                raise PGCLError(f"{source} has nodes of one type, so it cannot be {given.title}.")
            edges, nodes = graph_file_tables(self.database, existing_file(source), suffix)
            return Piece(given, edges, nodes=nodes if len(nodes.columns) > 1 else None)
        if suffix == ".mtx":
            return _of_matrix(given, *matrices.matrix_market_edges(self.database, existing_file(source)))
        shape = options.edges_format or ("adjacency-list" if suffix in adjacency_list.SUFFIXES else None)
        if hasattr(source, "iloc") and (shape == "adjacency-matrix" or is_square_frame(source)):
            source = source.reset_index()
        hints = options.edge_hints(given)
        table = open_table(self.database, source, what, hints)
        if isinstance(table, TextTable) and BANNER in table.first_lines[0][: len(BANNER) + 1]:
            return _of_matrix(given, *matrices.matrix_market_edges(self.database, existing_file(source)))
        if shape is None and not options.names_edge_columns:
            shape = tell_shape(table, suffix, options.edges_header)
        if shape == "adjacency-list":
            return Piece(given, self._adjacency_lists(table))
        if shape == "adjacency-matrix":
            table.check_has_rows()
            if not table.has_header and (matrices.names_both_sides(table) or not table.sample[0][0]):
                table = open_table(self.database, source, what, replace(hints, header=True))
            return _of_matrix(given, *matrices.matrix_edges(table, options.decimal))
        return Piece(given, table, _id_spaces(table))

    def _adjacency_lists(self, table: Table) -> Table:
        parts = [part for part in table.parts if isinstance(part, TextTable)]
        if parts != [table]:
            raise PGCLError(
                f"{table.name} is not one text file. Give each file of adjacency lists on its own."
            )
        return adjacency_list.adjacency_list_edges(parts[0])

    def _with_relations(self, piece: Piece, source: Source) -> Piece:
        table, options = piece.source, self.options
        if isinstance(table, DerivedTable):
            return piece
        is_other_table = (
            options.relation_column and piece.given.title and table.titled(options.relation_column) is None
        )
        if table.sample and not is_other_table:
            table.relation_column = triples.find_relation_column(table, options)
        if table.relation_column is None:
            # Opened again once the nodes are known, which may show that its header is an edge.
            return replace(piece, source=source) if is_path(source) and table.is_directed is None else piece
        is_set = options.graph_column is not None or names.GRAPH.intersection(map(names.plain, table.columns))
        if is_set or piece.given.name or piece.given.title in self.known:
            return piece
        if (found := triples.relation_names(table)) is None:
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
        tables = (
            triples.split_by_relation(piece.source, piece.relations)
            if piece.relations
            else {"": piece.source}
        )
        for name, table in tables.items():
            yield Relation(source, name, target).title, table

    def _by_id_space(self, nodes: Source) -> Source:
        """Neo4j's node files say which type they are of, as in `id:ID(Movie)`."""
        by_type: dict[str, list[Path]] = {}
        for source in each_source(nodes, text_is_path=True):
            if not (is_path(source) and names_files(source)):
                return nodes
            table = open_table(self.database, source, "the node table", self.options.hints(True))
            if not (space := _id_space(table, "ID")):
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
                    f"Warning: the node attributes of {piece.nodes.name} were left out, for those of --nodes."
                )
            elif piece.nodes is not None:
                own.setdefault(name, []).append(piece.nodes)
        for relation, sources in tables.edges.items():
            (table, *others), ends = each_source(sources, True), (relation.source, relation.target)
            if isinstance(table, DerivedTable) and len(table.listed_ids) == 2 and not others:
                for end in (end for end, name in enumerate(ends) if name in tables.features):
                    own.setdefault(ends[end], [_listed_nodes(table, end)])
        return replace(tables, nodes=own | tables.nodes)


def _whole_graphs(source: Source) -> list[Source]:
    """The files of a folder or a glob, if each is a graph and not a part of a table."""
    parts = find_parts(Path(source).expanduser()) if is_path(source) else []
    suffixes = {*GRAPH_SUFFIXES, *adjacency_list.SUFFIXES, ".mtx"}
    return list(parts) if parts and suffixes.issuperset(map(format_of, parts)) else [source]


def _of_matrix(given: Relation, edges: Table, is_square: bool) -> Piece:
    edges.check_has_rows()
    if not is_square and given.title and given.source == given.target:
        raise PGCLError(f"The rows and the columns of {edges.name} differ, so it cannot be {given.title}.")
    return Piece(given, edges, ("", "") if is_square else ("row", "column"))


def _listed_nodes(edges: Table, end: int) -> Table:
    rows = f"(SELECT row_number() OVER () AS ordinal, 0 AS origin, id AS c0 FROM ({edges.listed_ids[end]}))"
    return DerivedTable(edges.database, edges.name, ["id"], rows)


def _id_space(table: Table, field: str) -> str:
    fields = (names.NEO4J_FIELD.fullmatch(title) for title in table.columns)
    return next((found["space"] or "" for found in fields if found and found["field"] == field), "")


def _id_spaces(table: Table) -> tuple[str, str]:
    return _id_space(table, "START_ID"), _id_space(table, "END_ID")


def _warn_of_too_many(tables: list[Table]) -> None:
    say(
        f"Warning: {' + '.join(table.name for table in tables)} names more than {MAX_RELATIONS} relations, "
        "the limit, so its edges are all of one. Group the rare relations to keep them apart."
    )
