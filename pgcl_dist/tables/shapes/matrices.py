"""Adjacency matrices: Matrix Market files, and tables with a row and a column for each node."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa

from pgcl_dist.errors import PGCLError
from pgcl_dist.storage.arrays import row_chunks
from pgcl_dist.tables.features.survey import settle_notations, survey_columns
from pgcl_dist.tables.options import ImportOptions
from pgcl_dist.tables.reading import names, values
from pgcl_dist.tables.reading.database import ScratchDatabase
from pgcl_dist.tables.reading.derived import DerivedTable
from pgcl_dist.tables.reading.layout import NUMBER
from pgcl_dist.tables.reading.matrix_files import read_matrix_market
from pgcl_dist.tables.reading.table import IF_A_TABLE, Table, shown

COLUMNS = ["source", "target", "weight"]
MIN_SAMPLE = 10  # the sample of a wide file has no fewer rows


def matrix_market_edges(database: ScratchDatabase, path: Path) -> tuple[Table, bool]:
    """The edges, and whether rows and columns are the same nodes. Ids count from 1, as in the file."""
    matrix = read_matrix_market(path)
    width = 2 + bool((matrix.data != 1).any())
    chunks = (
        [np.zeros_like(matrix.row[part]), matrix.row[part] + 1, matrix.col[part] + 1, matrix.data[part]]
        for part in row_chunks(matrix.nnz, 4)
    )
    edges = DerivedTable.of_chunks(database, str(path), COLUMNS[:width], (c[: 1 + width] for c in chunks))
    sides = (f"SELECT range::VARCHAR AS id FROM range(1, {side + 1})" for side in matrix.shape)
    edges.listed_ids = dict(enumerate(sides))
    edges.notes = (f"{path}: a Matrix Market file, whose nodes are numbered from 1.",)
    return edges, matrix.shape[0] == matrix.shape[1]


def names_both_sides(table: Table) -> bool:
    """Whether the first row, be it taken for a header or not, names the nodes of the first column."""
    top, *rows = [table.columns, *table.sample] if table.has_header else table.sample
    across = _without_totals([top[column] for column in table.used_columns if column])
    down = _without_totals([row[0] for row in rows])
    if len(across) < 2 or not all(across) or (NUMBER.fullmatch(top[0]) and not table.has_header):
        return False
    if names.is_row_counter(top[0]) and not any(map(NUMBER.fullmatch, across)):
        # Nothing else looks so, and then a row that is missing or a cell that is no number can be named.
        return 2 * len(set(down) & set(across)) > max(len(down), 2)
    # Two edges with pandas' row and column numbers look like a matrix of two nodes.
    is_whole = 2 < len(down) == len(across) or MIN_SAMPLE <= len(down) < len(across)
    is_alike = len(set(down)) == len(down) and set(down) <= set(across)
    return is_whole and is_alike and _numbers(rows, 1, table) is not None


def is_bare_square(table: Table) -> bool:
    """Numbers with no column of ids, which are too regular to be a few edges with their attributes."""
    size, rows = len(table.used_columns), table.sample
    is_whole = len(rows) == size or MIN_SAMPLE <= len(rows) < size
    if size < 3 or not is_whole or table.has_usual_names or (x := _numbers(rows, 0, table)) is None:
        return False
    corner = x[:, : len(rows)]
    return bool(
        not x.diagonal().any() or np.isin(x, (0, 1)).all() or (size > 3 and (corner == corner.T).all())
    )


def _without_totals(ids: list[str]) -> list[str]:
    return ids[:-1] if ids and names.plain(ids[-1]) in names.TOTALS else ids


def _numbers(rows: list[list[str]], first: int, table: Table) -> np.ndarray | None:
    cells = [[row[column] for column in table.used_columns if column >= first] for row in rows]
    blanks = {"", *values.NO_NUMBER}
    if not all(NUMBER.fullmatch(cell) or cell.lower() in blanks for row in cells for cell in row):
        return None
    return np.array(
        [[0 if c.lower() in blanks else float(c.replace(",", ".")) for c in row] for row in cells]
    )


def matrix_edges(table: Table, options: ImportOptions) -> tuple[Table, bool]:
    """The edges, and whether rows and columns are the same nodes. Without names, ids count from 0."""
    has_row_ids = any(table.columns) and (names_both_sides(table) or not is_bare_square(table))
    columns = [column for column in table.used_columns if column or not has_row_ids]
    across = [table.columns[column] if any(table.columns) else str(n) for n, column in enumerate(columns)]
    with table.reading():
        ordinals, down = zip(
            *table.database.run(f"SELECT ordinal, {table.text(0)} FROM {table.numbered_rows}"), strict=True
        )
    if has_row_ids:
        across, rows = _without_totals(across), _without_totals([cell or "" for cell in down])
        columns = columns[: len(across)]
    else:
        rows = across if len(down) == len(across) else list(map(str, range(len(down))))
    _check_ids(table, across, [0] * len(across))
    _check_ids(table, rows, list(ordinals))
    is_square = set(rows) == set(across)
    if not is_square and not (has_row_ids and set(rows).isdisjoint(across)) and any(table.columns):
        odd = min(set(rows) ^ set(across))
        raise PGCLError(
            f"{table.name} is a matrix of {len(rows):,} rows and {len(across):,} columns, and {shown(odd)} "
            "is on one side only. Give each node a row and a column."
        )
    notations = settle_notations(table, survey_columns(table, columns), options)
    chunks = list(_entries(table, dict(zip(columns, across, strict=True)), rows, notations))
    width = 2 + any((chunk[3] != 1).any() for chunk in chunks)
    database = table.database
    edges = DerivedTable.of_chunks(
        database, table.name, COLUMNS[:width], (c[: 1 + width] for c in chunks), table
    )
    for end, ids in enumerate((rows, across)):
        database.connection.register(listed := database.new_name(), pa.table({"id": ids}))
        edges.listed_ids = {**edges.listed_ids, end: f"SELECT id FROM {listed}"}
    edges.has_header = True
    edges.notes = (f"{table.name} was read as an adjacency matrix.{IF_A_TABLE}",)
    return edges, is_square


def _check_ids(table: Table, ids: list[str], ordinals: list[int]) -> None:
    seen = {""}
    for node, ordinal in zip(ids, ordinals, strict=False):
        if node in seen:
            problem = f"the id {shown(node)} is repeated" if node else "an id is empty"
            raise PGCLError(f"{table.where(ordinal)}: {problem} in the adjacency matrix.")
        seen.add(node)


def _entries(
    table: Table, across: dict[int, str], down: list[str], notations: dict[int, str]
) -> Iterator[list[pa.Array | np.ndarray]]:
    sources, targets, start = pa.array(down), pa.array(list(across.values())), 0
    for ordinals, cells in table.read(list(across), "Reading the matrix"):
        x = np.array([values.as_numbers(cells[column], notations[column])[0] for column in across]).T
        rows, columns = np.nonzero(np.nan_to_num(x[: max(len(down) - start, 0)]))
        yield [ordinals[rows], sources.take(start + rows), targets.take(columns), x[rows, columns]]
        start += len(ordinals)
