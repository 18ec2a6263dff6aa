"""Tells the shape of a table of edges from its first rows."""

import re
from typing import Any

from pgcl_dist.errors import PGCLError
from pgcl_dist.tables.reading.table import Table, shown
from pgcl_dist.tables.reading.text_files import TextTable
from pgcl_dist.tables.shapes import adjacency_list, matrices

# Their lines would pass for edges, or for adjacency lists.
_FIRST_LINES = {
    "Pajek": r"\*(?i:vertices|network)\b",
    "DIMACS": r"p (edge|col|sp) \d+ \d+\s*$",
    "UCINET": r"(?i:dl\W+n ?=)",
}
_LISTS_OF_OTHERS = {".graph": "METIS", ".metis": "METIS", ".sif": "SIF"}


def tell_shape(table: Table, suffix: str, header: bool | None) -> str | None:
    """One of `EDGES_FORMATS`, or None for an edge a row."""
    first = table.parts[0]
    if isinstance(first, TextTable):
        _check_is_no_other_format(first)
    if not table.sample:
        return None
    # Three rows in memory are far more often three weighted edges.
    is_square = (table.separator or len(table.columns) > 3) and matrices.is_bare_square(table)
    if is_square or (header is not False and matrices.names_both_sides(table)):
        return "adjacency-matrix"
    if header or not (isinstance(first, TextTable) and adjacency_list.is_adjacency_list(first)):
        return None
    if suffix in _LISTS_OF_OTHERS:
        raise PGCLError(
            f"{table.name} may be a {_LISTS_OF_OTHERS[suffix]} file, which is not read. Save it as an edge "
            "table. If each line is a node and then its neighbours, pass --edges-format adjacency-list."
        )
    return "adjacency-list"


def is_square_frame(source: Any) -> bool:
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
