"""Adjacency lists: each line has a node, and then its neighbours."""

import re
from collections.abc import Iterable, Iterator
from itertools import islice

import pyarrow as pa
import pyarrow.compute as pc

from pgcl_dist.errors import PGCLError
from pgcl_dist.tables.reading import names
from pgcl_dist.tables.reading.derived import DerivedTable
from pgcl_dist.tables.reading.layout import SEPARATORS, Row, records
from pgcl_dist.tables.reading.table import SPACES, Table, shown
from pgcl_dist.tables.reading.text_files import TextTable

SUFFIXES = (".adjlist", ".adj")
CHUNK_LINES = 1 << 14
_HEAD = re.compile(r"^\s*([^\s,;|\"]+?)(?::| +->)(?:\s+|$)")  # as in `a: b c`
_NO_ID = re.compile(r"|[+-]?\d*[.,]\d+(e[+-]?\d+)?|[{\[].*|.*[}\]]|\d{4}-\d\d-\d\d.*", re.IGNORECASE)


def is_adjacency_list(table: TextTable) -> bool:
    """No node starts two lines, and the lines differ in length by what look like more ids."""
    lines = [line for line in table.first_lines if _is_data(line)]
    if len(lines) > 1 and all(map(_HEAD.match, lines)):
        return True
    # A line of one cell may be a title, so it shows nothing.
    rows = [row for _, row in _rows(lines, _separator(table)) if len(row) > 1]
    widths, first = set(map(len, rows)), [row[0] for row in rows]
    if len(widths) < 2 or len(set(first)) < len(first):
        return False
    ends, further = {cell for row in rows for cell in row[:2]}, [cell for row in rows for cell in row[2:]]
    cells = ends.union(further)
    if any(map(_NO_ID.fullmatch, cells)) or len(set(map(str.isdecimal, cells))) > 1:
        return False
    if any(len(names.HEADER_WORDS.intersection(map(names.plain, row))) > 1 for row in rows):
        return False
    is_likely = len(widths) > 2 or 2 * sum(cell in ends for cell in further) >= len(further)
    if is_likely and widths == {2, 3} and all(map(str.isdecimal, further)):
        raise PGCLError(
            f"{table.name}: only some lines have a third number, which may be a weight or another neighbour. "
            "Give every line a weight, or pass --edges-format adjacency-list."
        )
    return is_likely


def adjacency_list_edges(table: TextTable) -> Table:
    with table.opened() as lines:
        chunks = _chunks(table.name, _rows(lines, _separator(table)))
        listed = DerivedTable.of_chunks(table.database, table.name, ["source", "target"], chunks)
    # A node without neighbours, and an empty cell, give a row with no target.
    edges = DerivedTable(
        table.database, table.name, listed.columns, f"(FROM {listed.scan} WHERE c1 NOT NULL)"
    )
    edges.listed_ids = {0: f"SELECT c0 AS id FROM {listed.scan} WHERE c1 IS NULL"}
    edges.notes = (f"{table.name} was read as adjacency lists. If it is not, pass --edges-format table.",)
    return edges


def _is_data(line: str) -> bool:
    return bool(line.strip(SPACES + SEPARATORS)) and not line.startswith(("#", "%"))


def _separator(table: TextTable) -> str:
    """The one that the most lines have."""
    lines = [_HEAD.sub("", line, 1).strip() for line in table.first_lines if _is_data(line)]
    return table.given_separator or max(
        SEPARATORS + " ", key=lambda mark: sum(mark in line for line in lines)
    )


def _rows(lines: Iterable[str], separator: str) -> Iterator[tuple[int, Row]]:
    """With their numbers. Only a header such as `node,neighbours` is known for one."""
    is_first = True
    for number, line in enumerate(lines, 1):
        if not _is_data(line):
            continue
        head = _HEAD.match(line)
        cells = next(records([line[head.end() :] if head else line], separator, is_quoted=True), [])
        row = [cell.strip(SPACES) for cell in ([head[1], *cells] if head else cells)]
        while row and not row[-1]:
            row.pop()
        if row and not (is_first and len(row) == 2 and names.plain(row[1]) in names.NEIGHBOURS):
            yield number, row
        is_first = False


def _chunks(name: str, rows: Iterator[tuple[int, Row]]) -> Iterator[list[pa.Array]]:
    while chunk := list(islice(rows, CHUNK_LINES)):
        for number, row in (each for each in chunk if not each[1][0]):
            raise PGCLError(f"{name}, row {number}: the id before {shown(row[-1])} is empty.")
        lists = pa.array(
            [[cell or None for cell in row[1:] or [""]] for _, row in chunk], pa.list_(pa.string())
        )
        lines = pc.list_parent_indices(lists)
        numbers, nodes = pa.array([number for number, _ in chunk]), pa.array([row[0] for _, row in chunk])
        yield [numbers.take(lines), nodes.take(lines), lists.flatten()]
