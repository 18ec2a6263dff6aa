"""A folder or a glob of part files, as Spark, Dask and database exports write one table."""

import glob
import os
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from pgcl_dist.errors import PGCLError
from pgcl_dist.tables.reading.layout import Hints
from pgcl_dist.tables.reading.names import plain
from pgcl_dist.tables.reading.stacked import PART_SPAN, StackedTable, columns_like
from pgcl_dist.tables.reading.table import Table
from pgcl_dist.tables.reading.text_files import EmptyFileError

MAX_PARTS = 1000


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
        raise PGCLError(f"{path} is empty: none of its {len(files):,} file(s) holds anything.")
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
    stacked.name, stacked.has_header = str(path), first.has_header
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
