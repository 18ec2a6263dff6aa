"""Opens whatever a user gives as a table."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from pgcl_dist.errors import PGCLError
from pgcl_dist.tables.output import PARQUET_SUFFIXES
from pgcl_dist.tables.reading.database import ScratchDatabase
from pgcl_dist.tables.reading.frames import frame_table
from pgcl_dist.tables.reading.graph_files import GRAPH_SUFFIXES, graph_file_tables
from pgcl_dist.tables.reading.layout import Hints
from pgcl_dist.tables.reading.parquet import parquet_table
from pgcl_dist.tables.reading.parts import find_parts, stack_parts
from pgcl_dist.tables.reading.table import Table
from pgcl_dist.tables.reading.text_files import TextTable
from pgcl_dist.tables.reading.workbook import WORKBOOK_SUFFIXES, SheetTable, split_sheet

UNREAD_FORMATS = {
    "a kind of workbook that is not read. Save it as .xlsx or CSV": ".xls .xlsb .ods .numbers",
    "in a format that is not read. Export it as GraphML, GEXF or CSV": ".gml .dot .gv .cyjs .xgmml .xml",
    "RDF. Export it as a table of subject, relation and object": ".nt .nq .ttl .rdf .owl",
    "JSON, and not a table. Export it as CSV or Parquet": ".json .jsonl .ndjson",
    "an archive. Unpack it first": ".zip .tar .tgz .7z .bz2 .xz .zst",
    "a matrix, and not a table": ".mtx .npy .npz",
}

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


def names_files(source: str | os.PathLike[str]) -> bool:
    """Whether it is a file, a sheet of one, or a folder or a glob that has some."""
    path = Path(source).expanduser()
    return os.path.isfile(split_sheet(path)[0]) or bool(find_parts(path))  # noqa: PTH113


def first_file(source: str | os.PathLike[str]) -> Path:
    path = split_sheet(Path(source).expanduser())[0]
    return existing_file(next(iter(find_parts(path)), path))


def format_of(path: Path) -> str:
    """The ending of a file's name, be it gzipped or not."""
    return Path(path.name.lower().removesuffix(".gz")).suffix


def open_table(
    database: ScratchDatabase, source: Source, what: str, hints: Hints, with_index: bool = False
) -> Table:
    """`what` names a table in messages when it is not a file, as in "the label table"."""
    if isinstance(source, Table):
        return source
    if not is_path(source):
        return frame_table(database, source, what, with_index)
    path, sheet = split_sheet(Path(source).expanduser())
    if parts := find_parts(path):
        return stack_parts(path, parts, hints, lambda part, own: open_table(database, part, what, own))
    if path.is_dir():
        raise PGCLError(f"{path} is a folder with no files to read.")
    path, suffix = existing_file(path), format_of(path)
    for problem in (problem for problem, suffixes in UNREAD_FORMATS.items() if suffix in suffixes.split()):
        raise PGCLError(f"{path} is {problem}.")
    if suffix in WORKBOOK_SUFFIXES:
        return SheetTable(database, path, sheet, what, hints)
    if suffix in GRAPH_SUFFIXES:
        return graph_file_tables(database, path, suffix)[1]
    if path.suffix.lower() in PARQUET_SUFFIXES:
        return parquet_table(database, path)
    return TextTable(database, path, hints)
