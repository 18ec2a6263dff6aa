"""Writes a table in chunks, whole or not at all, in the format that the file's name asks for.

Text is escaped, so that a spreadsheet which opens our CSV files does not run it as a formula.
"""

import os
from collections.abc import Iterable, Iterator, Mapping
from itertools import chain
from pathlib import Path
from typing import Any, TypeAlias

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet as pq

from pgcl_dist.errors import PGCLError
from pgcl_dist.graph.ids import Texts
from pgcl_dist.storage.files import atomic_file

PARQUET_SUFFIXES = (".parquet", ".pq")
SEPARATORS = {".csv": ",", ".tsv": "\t", ".csv.gz": ",", ".tsv.gz": "\t"}
# Text that already looks escaped gets one more apostrophe, which is what makes this reversible.
FORMULA = r"^('*[=+\-@\t\r])"
NEGATIVE_NUMBER = r"^-[0-9]+(\.[0-9]+)?$"

Chunk: TypeAlias = pa.Table | Mapping[str, Any]


def check_table_path(path: str | os.PathLike[str]) -> Path:
    """Refuses a path that `write_table` could not write. Call it before long work."""
    path = Path(path).expanduser()
    if path.is_dir():
        raise PGCLError(f"{path} is a folder; name a file to write.")
    if not path.name.lower().endswith((*SEPARATORS, *PARQUET_SUFFIXES)):
        raise PGCLError(f"{path} must end in {', '.join(SEPARATORS)} or .parquet, which sets its format.")
    return path


def write_table(path: str | os.PathLike[str], chunks: Chunk | Iterable[Chunk]) -> int:
    """Write one chunk or more, all with the same columns, and return the number of rows."""
    path = check_table_path(path)
    tables = map(pa.table, [chunks] if isinstance(chunks, pa.Table | Mapping) else chunks)
    first = next(tables)
    num_rows = 0

    def counted() -> Iterator[pa.Table]:
        nonlocal num_rows
        for table in chain([first], tables):
            num_rows += table.num_rows
            yield table.cast(first.schema)

    with atomic_file(path) as draft:
        if path.suffix.lower() in PARQUET_SUFFIXES:
            with pq.ParquetWriter(draft, first.schema) as writer:
                for table in counted():
                    writer.write_table(table)
        else:
            _write_text(draft, first.column_names, counted())
    return num_rows


def _write_text(path: Path, names: list[str], tables: Iterable[pa.Table]) -> None:
    name = path.name.lower()
    separator = next(separator for suffix, separator in SEPARATORS.items() if name.endswith(suffix))
    header = pa.table([[name] for name in names], names=names)
    with pa.output_stream(path, compression="gzip" if name.endswith(".gz") else None) as file:
        for table in chain([header], tables):
            columns = [_as_cells(column) for column in table.columns]
            # Arrow quotes all text or none. A spreadsheet may split at any separator that is not quoted.
            quoting = "needed" if any(map(_needs_quotes, columns)) else "none"
            options = pa.csv.WriteOptions(include_header=False, delimiter=separator, quoting_style=quoting)
            pa.csv.write_csv(pa.table(columns, names=names), file, options)


def _as_cells(column: pa.ChunkedArray) -> pa.ChunkedArray:
    if pa.types.is_dictionary(column.type):
        column = column.cast(column.type.value_type)
    return escape(column) if _is_text(column) else column


def _needs_quotes(column: pa.ChunkedArray) -> bool:
    return _is_text(column) and bool(pc.any(pc.match_substring_regex(column, r'[",;|\t\r\n]')).as_py())


def _is_text(column: pa.ChunkedArray) -> bool:
    return column.type in (pa.string(), pa.large_string())


def escape(texts: Texts) -> Texts:
    """An apostrophe before text that starts like a formula. `-1` is only a number, and stays."""
    is_formula = pc.match_substring_regex(texts, FORMULA)
    if not pc.any(is_formula).as_py():
        return texts
    escaped = pc.replace_substring_regex(texts, FORMULA, r"'\1")
    return pc.if_else(pc.match_substring_regex(texts, NEGATIVE_NUMBER), texts, escaped)


def unescape(texts: Texts) -> Texts:
    return pc.replace_substring_regex(texts, "^'" + FORMULA.removeprefix("^"), r"\1")
