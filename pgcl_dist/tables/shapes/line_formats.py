"""Edge files whose lines are not rows of one width: adjacency lists, SIF, and NetworkX's edge lists."""

import re
from collections.abc import Iterable, Iterator
from itertools import islice

import pyarrow as pa
import pyarrow.compute as pc

from pgcl_dist.errors import PGCLError
from pgcl_dist.tables.reading import names
from pgcl_dist.tables.reading.derived import DerivedTable
from pgcl_dist.tables.reading.layout import SEPARATORS
from pgcl_dist.tables.reading.quoting import Row, records
from pgcl_dist.tables.reading.table import IF_A_TABLE, SPACES, OptionError, Table, shown
from pgcl_dist.tables.reading.text_files import TextTable

CHUNK_LINES = 1 << 14
_HEAD = re.compile(r"^\s*([^\s,;|\"]+?)(?::| +->)(?:\s+|$)")  # as in `a: b c`
_NO_ID = re.compile(r"|[+-]?\d*[.,]\d+(e[+-]?\d+)?|[{\[].*|.*[}\]]|\d{4}-\d\d-\d\d.*", re.IGNORECASE)
_WITH_DICT = r"^\s*(?P<source>.+?){0}(?P<target>.+?){0}(?P<attributes>\{{(?:'.*)?\}})\s*$"
_VALUE = r"(?:np\.\w+\()?['\"]?(?P<value>[^'\",)}]*)"  # NumPy writes a number as np.float64(0.5)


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
        raise OptionError(
            f"{table.name}: only some lines have a third number, which may be a weight or another neighbour.",
            "Give every line a weight, or pass --edges-format adjacency-list.",
            "Give every line a weight, or every edge a line.",
        )
    return is_likely


def adjacency_list_edges(table: TextTable) -> Table:
    """Each line has a node, and then its neighbours."""
    with table.opened() as lines:
        edges = _listed_edges(table, _rows(lines, _separator(table)), ["source", "target"])
    edges.notes = (f"{table.name} was read as adjacency lists.{IF_A_TABLE}",)
    return edges


def sif_edges(table: TextTable) -> Table:
    """Cytoscape's SIF: a node, a relation, and its targets. In a file with tabs, names may hold spaces."""
    with table.opened() as lines:
        separator = "\t" if any("\t" in line.strip() for line in lines) else None

    def rows(lines: Iterable[str]) -> Iterator[tuple[int, Row]]:
        for number, line in enumerate(lines, 1):
            row = [cell for cell in map(str.strip, line.split(separator)) if cell]
            if len(row) == 2:
                raise OptionError(
                    f"{table.name}, row {number}: {shown(line.strip())} lacks a relation or a target.",
                    "If the file is not SIF, pass --edges-format table.",
                    "If the file is not SIF, give it another suffix.",
                )
            if row:
                yield number, row

    with table.opened() as lines:
        return _listed_edges(table, rows(lines), ["source", "relation", "target"])


def _listed_edges(table: TextTable, rows: Iterator[tuple[int, Row]], columns: list[str]) -> Table:
    """A row begins with all of `columns` but the last, and goes on with any number of targets."""
    database, last = table.database, len(columns) - 1
    listed = DerivedTable.of_chunks(database, table.name, columns, _chunks(table.name, rows, last))
    # A node without neighbours, and an empty cell, give a row with no target.
    edges = DerivedTable(database, table.name, columns, f"(FROM {listed.scan} WHERE c{last} NOT NULL)")
    edges.listed_ids = {0: f"SELECT c0 AS id FROM {listed.scan} WHERE c{last} IS NULL"}
    return edges


def has_attribute_dicts(table: TextTable) -> bool:
    """Whether the lines are like `1 2 {'weight': 3}`, as `networkx.write_edgelist` writes them.

    With only `{}` they are a plain table, which is quicker to read.
    """
    lines = list(filter(_is_data, table.first_lines))
    return any("{'" in line for line in lines) and all(
        re.match(_WITH_DICT.format("[ \t,;|]"), line) for line in lines
    )


def attribute_dict_edges(table: TextTable) -> Table:
    """With a column for each attribute that the first lines have."""
    first = list(filter(_is_data, table.first_lines))
    pattern = _WITH_DICT.format(f"[{first[0].partition('{')[0][-1:] or ' '}]")
    keys = re.findall(r"[{ ]'(\w+)': ", "".join(first))
    keys = [key for key in dict.fromkeys(["weight", *keys]) if key not in ("source", "target")]

    def chunks(lines: Iterator[tuple[int, str]]) -> Iterator[list[pa.Array]]:
        while chunk := list(islice(lines, CHUNK_LINES)):
            found = pc.extract_regex(pa.array([line for _, line in chunk]), pattern)
            if found.null_count:
                number, line = chunk[pc.index(found.is_null(), True).as_py()]
                raise PGCLError(
                    f"{table.name}, row {number}: {shown(line.strip())} is not two ids and a dict, "
                    "as the rows above it are."
                )
            source, target, attributes = found.flatten()
            cells = (pc.extract_regex(attributes, f"[{{ ]'{key}': {_VALUE}").flatten()[0] for key in keys)
            yield [pa.array([number for number, _ in chunk]), source, target, *cells]

    with table.opened() as file:
        lines = ((number, line) for number, line in enumerate(file, 1) if _is_data(line))
        return DerivedTable.of_chunks(table.database, table.name, ["source", "target", *keys], chunks(lines))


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
        cells = next(records([line[head.end() :] if head else line], separator), [])
        row = [cell.strip(SPACES) for cell in ([head[1], *cells] if head else cells)]
        while row and not row[-1]:
            row.pop()
        if row and not (is_first and len(row) == 2 and names.plain(row[1]) in names.NEIGHBOURS):
            yield number, row
        is_first = False


def _chunks(name: str, rows: Iterator[tuple[int, Row]], num_leading: int) -> Iterator[list[pa.Array]]:
    while chunk := list(islice(rows, CHUNK_LINES)):
        for number, row in (each for each in chunk if not each[1][0]):
            raise PGCLError(f"{name}, row {number}: the id before {shown(row[-1])} is empty.")
        targets = [[cell or None for cell in row[num_leading:] or [""]] for _, row in chunk]
        lists = pa.array(targets, pa.list_(pa.string()))
        leading = ([row[c] if c < len(row) else None for _, row in chunk] for c in range(num_leading))
        lines = pc.list_parent_indices(lists)
        columns = [number for number, _ in chunk], *leading
        yield [*(pa.array(column).take(lines) for column in columns), lists.flatten()]
