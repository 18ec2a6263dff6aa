"""Opens whatever a user gives as a table: a file of any format, a folder of parts, or a Python object."""

import glob
import os
from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from pgcl_dist.console import counted
from pgcl_dist.errors import PGCLError
from pgcl_dist.tables.output import PARQUET_SUFFIXES
from pgcl_dist.tables.reading.conventions import apoc_tables, is_apoc_export, stated_columns
from pgcl_dist.tables.reading.database import ScratchDatabase
from pgcl_dist.tables.reading.derived import PART_SPAN, StackedTable, columns_like
from pgcl_dist.tables.reading.graph_files import GRAPH_SUFFIXES, graph_file_tables
from pgcl_dist.tables.reading.layout import Hints
from pgcl_dist.tables.reading.names import plain
from pgcl_dist.tables.reading.table import Table
from pgcl_dist.tables.reading.text_files import EmptyFileError, TextTable
from pgcl_dist.tables.reading.typed import frame_table, parquet_table
from pgcl_dist.tables.reading.workbook import WORKBOOK_SUFFIXES, SheetTable, split_sheet

MAX_PARTS = 1000
LOGGED_TABLES = {"_delta_log": "Delta", ".hoodie": "Hudi"}
UNREAD_FORMATS = {
    "a kind of workbook that is not read. Save it as .xlsx or CSV": ".xls .xlsb .ods .numbers",
    "in a format that is not read. Export it as GraphML, GEXF or CSV": ".gml .gdf .dot .gv .cyjs .xgmml .xml",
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
    """`what` names a table in messages when it is not a file, as in "the label table".

    `with_index` is for a table with a row a node, whose ids may be the nameless index of a DataFrame.
    """
    if isinstance(source, Table):
        return source
    table = _open_format(database, source, what, hints, with_index)
    if with_index and is_apoc_export(table):
        return apoc_tables(table)[1]
    table.stated = {**stated_columns(table, has_ends=hints.min_columns > 1), **table.stated}
    return table


def _open_format(
    database: ScratchDatabase, source: Source, what: str, hints: Hints, with_index: bool
) -> Table:
    if not is_path(source):
        return frame_table(database, source, what, with_index, hints.has_vectors)
    path, sheet = split_sheet(Path(source).expanduser())
    if parts := find_parts(path):
        _check_has_no_log(path, parts[0])
        return stack_parts(
            path, parts, hints, lambda part, own: _open_format(database, part, what, own, with_index)
        )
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
        return parquet_table(database, path, with_index, hints.has_vectors)
    return TextTable(database, path, hints)


def find_parts(path: Path) -> list[Path]:
    """Empty unless `path` is a folder or a glob with files. A folder's markers and checksums are no parts."""
    if os.path.isfile(path):  # noqa: PTH113 (false, not an error, if too long)
        return []
    matches = [path] if os.path.isdir(path) else map(Path, glob.glob(str(path), recursive=True))  # noqa: PTH112, PTH207
    found = {
        file
        for match in matches
        for file in (match.rglob("*") if match.is_dir() else [match])
        if file.is_file()
        and not any(name[0] in "._" for name in file.relative_to(match).parts or [file.name])
    }
    if len(found) > MAX_PARTS:
        raise PGCLError(f"{path} has {len(found):,} files; the limit is {MAX_PARTS:,}. Join some first.")
    return sorted(found, key=lambda file: (len(str(file)), file))  # part-10 comes after part-9


def _check_has_no_log(path: Path, part: Path) -> None:
    for log, kind in LOGGED_TABLES.items():
        if any((folder / log).is_dir() for folder in part.resolve().parents):
            raise PGCLError(
                f"{path} is a {kind} table, whose files also hold the rows that were changed or deleted. "
                "Export its current version as Parquet or CSV."
            )


def stack_parts(
    path: Path, files: list[Path], hints: Hints, open_part: Callable[[Path, Hints], Table]
) -> Table:
    """Some parts may be empty, and the header may be a file of its own."""
    for other in (file for file in files if file.suffix.lower() != files[0].suffix.lower()):
        if not other.suffix[1:].isdigit():
            raise PGCLError(
                f"{path} holds files of several kinds, such as {files[0].name} and {other.name}. "
                "Name the parts of one table with a glob in quotes, such as 'FOLDER/*.csv'."
            )
    tables = {}
    for file in files:
        try:
            tables[file] = open_part(file, hints)
        except EmptyFileError:
            continue
    if not tables:
        raise PGCLError(f"{path} is empty: it has {counted(len(files), 'file')}, with nothing to read.")
    first = _leading(list(tables.values()))
    # One row is too little to tell a header by, so the parts go by the one that leads.
    own = replace(hints, header=False, separator=first.separator)
    for file, table in tables.items() if hints.header is None else ():
        is_alike = set(map(plain, first.columns)) & set(map(plain, table.columns)) - {""}
        if table.has_header and not is_alike and not (first.has_header and first.sample):
            tables[file] = open_part(file, own)
        elif not table.has_header and first.has_header and table.sample[0] == first.columns:
            tables[file] = open_part(file, replace(own, header=True))
    filled = [table for table in tables.values() if table.sample] or [first]
    parts = [(table, columns_like(first, table)) for table in filled]
    stacked = StackedTable(parts, first.columns, PART_SPAN // MAX_PARTS)
    stacked.name, stacked.has_header, stacked.added_columns = str(path), first.has_header, first.added_columns
    for folder in [name for name in files[0].parent.parts[len(path.parts) :] if "=" in name][:1]:
        stacked.notes += (f"{path}: folder names such as {folder} were not read as a column.",)
    return stacked


def _leading(tables: list[Table]) -> Table:
    """The first whose header is sure, by its usual names or as others repeat it; or else one without."""
    headed = [table for table in tables if table.has_header]
    for table in headed:
        if table.has_usual_names or sum(other.columns == table.columns for other in headed) > 1:
            return table
    return next((table for table in tables if not table.has_header), tables[0])
