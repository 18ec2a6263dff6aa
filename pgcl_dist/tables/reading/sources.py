"""Opens whatever a user gives as a table."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from pgcl_dist.errors import PGCLError
from pgcl_dist.tables.output import PARQUET_SUFFIXES
from pgcl_dist.tables.reading.database import Workspace
from pgcl_dist.tables.reading.layout import Hints
from pgcl_dist.tables.reading.table import Table
from pgcl_dist.tables.reading.text_files import TextTable
from pgcl_dist.tables.reading.typed import as_text, memory_table, parquet_table

WORKBOOK_SUFFIXES = (".xlsx", ".xlsm", ".xls", ".ods", ".numbers")

Source = Any
"""A path, a DataFrame, an Arrow table, a Series or dict from id to value, or a sequence of values or rows."""


def is_path(source: Source) -> bool:
    return isinstance(source, str | os.PathLike)


def existing_file(source: str | os.PathLike[str]) -> Path:
    path = Path(source).expanduser()
    if not path.is_file():
        raise PGCLError(f"{path} is not a file." if path.exists() else f"There is no file {path}.")
    return path


def open_table(
    workspace: Workspace, source: Source, what: str, hints: Hints, with_index: bool = False
) -> Table:
    """`what` names a table in messages when it is not a file, as in "the label table".

    A DataFrame's index is a column if it has a name; `with_index` adds it even if it has none.
    """
    if not is_path(source):
        titles, columns = _columns_of(source, what)
        adds_index = with_index and hasattr(source, "iloc") and source.ndim == 2 and source.index.name is None
        if not adds_index:
            return memory_table(workspace, what, titles, columns)
        table = memory_table(workspace, what, [*titles, ""], [*columns, source.index])
        table.added_columns = (len(table.columns) - 1,)
        return table
    path = existing_file(source)
    if path.suffix.lower() in WORKBOOK_SUFFIXES:
        raise PGCLError(f"{path} is a workbook. Save the sheet as CSV (UTF-8) and give that.")
    if path.suffix.lower() in PARQUET_SUFFIXES:
        return parquet_table(workspace, path)
    return TextTable(workspace, path, hints)


def _columns_of(source: Source, what: str) -> tuple[list[str], list[Any]]:
    if isinstance(source, pa.Table):
        return source.column_names, source.columns
    if hasattr(source, "iloc") and source.ndim == 2:
        titles = [str(title) for title in source.columns]
        columns = [source.iloc[:, column] for column in range(len(titles))]
        if source.index.name is not None and str(source.index.name) not in titles:
            return [str(source.index.name), *titles], [source.index, *columns]
        return titles, columns
    if hasattr(source, "iloc"):
        return ["id", "label"], [source.index, source]
    if isinstance(source, Mapping):
        return ["id", "label"], [[as_text(key) for key in source], list(source.values())]
    if hasattr(source, "__arrow_c_stream__") and hasattr(source, "columns"):
        return _columns_of(pa.table(source), what)
    try:
        rows = np.asarray(source) if hasattr(source, "__array__") else list(source)
    except TypeError as error:
        raise PGCLError(f"Expected a path or a DataFrame as {what}, not {type(source).__name__}.") from error
    if isinstance(rows, np.ndarray) and rows.ndim == 2:
        columns = list(rows.T)
    elif len(rows) and all(isinstance(row, tuple | list) and len(row) == len(rows[0]) for row in rows):
        columns = [list(column) for column in zip(*rows, strict=True)]
    else:
        columns = [rows]
    return [""] * len(columns), columns
