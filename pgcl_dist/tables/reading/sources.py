"""Opens whatever a user gives as a table."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from pgcl_dist.errors import PGCLError
from pgcl_dist.tables.output import PARQUET_SUFFIXES
from pgcl_dist.tables.reading.database import ScratchDatabase
from pgcl_dist.tables.reading.frames import frame_table
from pgcl_dist.tables.reading.layout import Hints
from pgcl_dist.tables.reading.parquet import parquet_table
from pgcl_dist.tables.reading.table import Table
from pgcl_dist.tables.reading.text_files import TextTable

WORKBOOK_SUFFIXES = (".xlsx", ".xlsm", ".xls", ".ods", ".numbers")

Source = Any
"""A path, a DataFrame, an Arrow table, a Series or dict from id to value, or a sequence of values or rows."""


def is_path(source: Source) -> bool:
    return isinstance(source, str | os.PathLike)


def each_source(source: Source, text_is_path: bool = False) -> list[Source]:
    """The items of a list of files or DataFrames, or else the one source. Plain strings may be ids."""

    def is_whole(item: object) -> bool:
        is_frame = hasattr(item, "columns") or hasattr(item, "iloc") or getattr(item, "ndim", 0) == 2
        return is_frame or isinstance(item, os.PathLike | Mapping) or (text_is_path and isinstance(item, str))

    is_several = isinstance(source, list | tuple) and source and all(map(is_whole, source))
    return list(source) if is_several else [source]


def numbered_names(what: str, sources: list[Source]) -> list[tuple[Source, str]]:
    """Each source with what messages call it if it is not a file."""
    return [(source, f"{what} {i}" if len(sources) > 1 else what) for i, source in enumerate(sources, 1)]


def existing_file(source: str | os.PathLike[str]) -> Path:
    path = Path(source).expanduser()
    if not path.is_file():
        raise PGCLError(f"{path} is not a file." if path.exists() else f"There is no file {path}.")
    return path


def open_table(
    database: ScratchDatabase, source: Source, what: str, hints: Hints, with_index: bool = False
) -> Table:
    """`what` names a table in messages when it is not a file, as in "the label table"."""
    if not is_path(source):
        return frame_table(database, source, what, with_index)
    path = existing_file(source)
    if path.suffix.lower() in WORKBOOK_SUFFIXES:
        raise PGCLError(f"{path} is a workbook. Save the sheet as CSV (UTF-8) and give that.")
    if path.suffix.lower() in PARQUET_SUFFIXES:
        return parquet_table(database, path)
    return TextTable(database, path, hints)
