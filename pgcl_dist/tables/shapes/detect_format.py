"""Opens one source of edges, in whatever format or shape, as a table with an edge a row."""

import re
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from pgcl_dist.errors import PGCLError
from pgcl_dist.tables.options import ImportOptions
from pgcl_dist.tables.reading import conventions
from pgcl_dist.tables.reading.database import ScratchDatabase
from pgcl_dist.tables.reading.graph_files import GRAPH_SUFFIXES, graph_file_tables
from pgcl_dist.tables.reading.layout import Hints
from pgcl_dist.tables.reading.matrix_files import BANNER
from pgcl_dist.tables.reading.sources import Source, existing_file, find_parts, format_of, is_path, open_table
from pgcl_dist.tables.reading.table import OptionError, Table, shown
from pgcl_dist.tables.reading.text_files import TextTable
from pgcl_dist.tables.shapes import line_formats, matrices

_LINE_SUFFIXES = {".adjlist": "adjacency-list", ".adj": "adjacency-list", ".sif": "sif"}
_LINE_READERS = {
    "adjacency-list": line_formats.adjacency_list_edges,
    "sif": line_formats.sif_edges,
    "edge-list": line_formats.attribute_dict_edges,
}
# Their lines would pass for edges, or for adjacency lists.
_FIRST_LINES = {
    "Pajek": r"\*(?i:vertices|network)\b",
    "DIMACS": r"p (edge|col|sp) \d+ \d+\s*$",
    "GDF": r"(?i:nodedef>)",
    "UCINET": r"(?i:dl\W+n ?=)",
}


@dataclass(frozen=True)
class OpenedEdges:
    table: Table
    types: tuple[str, str] = ("", "")
    """Those of the two ends, if the file gives each its own ids."""
    nodes: Table | None = None
    """The node table, if the file holds one too."""


def whole_graphs(source: Source) -> list[Source]:
    """The files of a folder or a glob, if each is a graph and not a part of a table; or else the source."""
    parts = find_parts(Path(source).expanduser()) if is_path(source) else []
    suffixes = {*GRAPH_SUFFIXES, *_LINE_SUFFIXES, ".mtx"}
    return list(parts) if parts and suffixes.issuperset(map(format_of, parts)) else [source]


def open_edges(
    database: ScratchDatabase, source: Source, what: str, hints: Hints, options: ImportOptions
) -> OpenedEdges:
    """`--edges-format` decides, then the file's name, and then its first rows."""
    suffix = format_of(Path(source)) if is_path(source) else ""
    if suffix in GRAPH_SUFFIXES:
        edges, nodes = graph_file_tables(database, existing_file(source), suffix)
        return OpenedEdges(edges, nodes=nodes if len(nodes.columns) > 1 else None)
    shape = options.edges_format or _LINE_SUFFIXES.get(suffix)
    if hasattr(source, "iloc") and (shape == "adjacency-matrix" or _is_square_frame(source)):
        source = source.reset_index()
    table = None if suffix == ".mtx" else open_table(database, source, what, hints)
    if table is None or (isinstance(table, TextTable) and BANNER in table.first_lines[0][: len(BANNER) + 1]):
        return _of_matrix(*matrices.matrix_market_edges(database, existing_file(source)))
    if conventions.is_apoc_export(table):
        edges, nodes = conventions.apoc_tables(table)
        return OpenedEdges(edges, nodes=nodes if nodes.sample else None)
    if shape is None and isinstance(table, TextTable) and line_formats.has_attribute_dicts(table):
        shape = "edge-list"
    if shape is None and not options.names_edge_columns:
        shape = _detect_shape(table, suffix, options.edges_header)
    if shape in _LINE_READERS:
        if not isinstance(table, TextTable):
            raise PGCLError(
                f"{table.name} is not one text file. Give each file of adjacency lists on its own."
            )
        return OpenedEdges(_LINE_READERS[shape](table))
    if shape == "adjacency-matrix":
        table.check_has_rows()
        if not table.has_header and (matrices.names_both_sides(table) or not table.sample[0][0]):
            table = open_table(database, source, what, replace(hints, header=True))
        return _of_matrix(*matrices.matrix_edges(table, options))
    if table.is_directed is None:
        table.is_directed = conventions.stated_direction(table)
    return OpenedEdges(table, conventions.stated_types(table))


def _of_matrix(edges: Table, is_square: bool) -> OpenedEdges:
    edges.check_has_rows()
    return OpenedEdges(edges, ("", "") if is_square else conventions.TWO_SIDES)


def _detect_shape(table: Table, suffix: str, header: bool | None) -> str | None:
    """One of `EDGES_FORMATS`, or None for an edge a row."""
    first = table.parts[0]
    if isinstance(first, TextTable):
        _check_is_no_other_format(first)
    if not table.sample or conventions.konect_header(table):
        return None
    # Three rows in memory are far more often three weighted edges.
    is_square = (table.separator or len(table.columns) > 3) and matrices.is_bare_square(table)
    if is_square or (header is not False and matrices.names_both_sides(table)):
        return "adjacency-matrix"
    has_row_names = table.has_header and not table.columns[0]
    if (
        header
        or has_row_names
        or not (isinstance(first, TextTable) and line_formats.is_adjacency_list(first))
    ):
        return None
    if suffix in (".graph", ".metis"):
        raise OptionError(
            f"{table.name} may be a METIS file, which is not read. Save it as an edge table.",
            "If each line is a node and then its neighbours, pass --edges-format adjacency-list.",
            "If each line is a node and then its neighbours, give the file another suffix.",
        )
    return "adjacency-list"


def _is_square_frame(source: Any) -> bool:
    """Whether a DataFrame's index names its columns. With three numbered ones, that may be chance."""
    if not hasattr(source, "iloc") or source.ndim != 2 or source.shape[0] != source.shape[1]:
        return False
    is_named = len(source) > 3 or all(isinstance(title, str) for title in source.columns)
    return is_named and set(source.index) == set(source.columns)


def _check_is_no_other_format(table: TextTable) -> None:
    for number, line in enumerate(table.first_lines, 1):
        for name in (name for name, pattern in _FIRST_LINES.items() if re.match(pattern, line)):
            raise PGCLError(
                f"{table.name}, row {number}: {shown(line.strip())} begins a {name} file, which is not read. "
                "Export it as GraphML, GEXF or CSV."
            )
