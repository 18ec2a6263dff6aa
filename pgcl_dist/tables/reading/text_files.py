"""CSV and TSV files, plain or gzipped."""

import codecs
import csv
import gzip
import re
import zlib
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import IO, NamedTuple

from pgcl_dist.console import counted
from pgcl_dist.errors import PGCLError
from pgcl_dist.tables.reading.database import ScratchDatabase
from pgcl_dist.tables.reading.layout import SEPARATORS, Hints, find_layout
from pgcl_dist.tables.reading.quoting import (
    MAX_ROW_LENGTH,
    MIN_SWALLOWED_ROWS,
    Quoting,
    Row,
    StrayQuoteError,
    records,
)
from pgcl_dist.tables.reading.table import SAMPLE_ROWS, SPACES, Table, shown, trimmed

SAMPLE_CHARACTERS = 300_000
MARKS = ";|, [.+"  # of lists and of floats


class EmptyFileError(PGCLError):
    pass


class _Copy(NamedTuple):
    """The rows of data as a file of their own."""

    path: Path
    quoting: Quoting
    num_lines: int
    marks: set[str]
    """Those of `MARKS` that it holds."""
    last_line: str


@contextmanager
def open_text(path: Path, encoding: str, errors: str = "strict") -> Iterator[IO[str]]:
    try:
        codec = "utf-8-sig" if codecs.lookup(encoding).name == "utf-8" else encoding
    except LookupError as error:
        raise PGCLError(f"Unknown encoding {shown(encoding)}. Common ones are cp1252 and utf-16.") from error
    opener = gzip.open if path.suffix.lower() == ".gz" else open
    try:
        with opener(path, "rt", encoding=codec, errors=errors) as file:
            yield file
    except UnicodeDecodeError as error:
        with open_text(path, encoding, "replace") as file:
            row, line = next(((n, line) for n, line in enumerate(file, 1) if "\ufffd" in line), (1, ""))
        raise _wrong_encoding(path, encoding, row, line[max(0, line.find("\ufffd") - 30) :]) from error
    except UnicodeError as error:
        raise PGCLError(f"{path} is not {encoding} text: {error}.") from error
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise PGCLError(f"{path} is truncated, damaged or not gzip: {error}") from error


def _wrong_encoding(path: Path, encoding: str, row: int, text: str) -> PGCLError:
    return PGCLError(
        f"{path}, row {row}: {shown(text.strip())} is not {encoding.upper()} text. Name the file's encoding "
        "with --encoding (such as cp1252 or utf-16), or save it as UTF-8."
    )


def _first_lines(path: Path, encoding: str, name: str) -> list[str]:
    """Enough lines to see the layout. Blank ones before the first text do not count."""
    lines: list[str] = []
    filled = size = quotes = 0
    with open_text(path, encoding) as file:
        while line := file.readline(MAX_ROW_LENGTH):
            if len(line) == MAX_ROW_LENGTH:
                raise PGCLError(
                    f"{name}, row {len(lines) + 1} is longer than the limit of {MAX_ROW_LENGTH:,} characters."
                )
            if not lines and line.count("\0") > len(line) // 3:
                raise _wrong_encoding(path, encoding, 1, line)
            lines.append(line)
            filled, size = filled + bool(line.strip(' \t\n,;|"')), size + len(line)
            quotes += line.count('"')
            patience = 1 + 4 * (quotes % 2)  # the sample should not end inside a quoted cell
            if filled > patience * SAMPLE_ROWS or (size > patience * SAMPLE_CHARACTERS and filled > 10):
                break
    if not filled:
        raise EmptyFileError(f"{name} is empty.")
    return lines


def _blocks(file: IO[str]) -> Iterator[str]:
    """Of whole lines. They are read quicker if they do not end inside a quoted cell."""
    while block := file.read(1 << 20) + file.readline():
        lines, quotes = [block], '"' in block and block.count('"')
        while quotes % 2 and len(lines) < MIN_SWALLOWED_ROWS:
            lines.append(file.readline())
            quotes += lines[-1].count('"')
        yield "".join(lines)


class TextTable(Table):
    def __init__(self, database: ScratchDatabase, path: Path, hints: Hints, name: str = "") -> None:
        csv.field_size_limit(max(csv.field_size_limit(), 16 * MAX_ROW_LENGTH))
        self._path, self._hints = path, hints
        self.first_lines = _first_lines(path, hints.encoding, name := name or str(path))
        self._layout = layout = find_layout(self.first_lines, hints, name)
        super().__init__(database, name, layout.header or [""] * layout.width)
        self.has_header, self.title_rows = layout.header is not None, layout.title_rows
        self.separator, self.given_separator = layout.separator, hints.separator
        if layout.has_units:
            self.notes = (f"{name}: row {layout.rows_above} holds units or dashes, and was left out.",)
        # Spare columns take trailing separators; a value in one is an error.
        self._num_cells = max([layout.width, *map(len, layout.sample)]) + 1

    @cached_property
    def sample(self) -> list[Row]:
        return [row + [""] * (len(self.columns) - len(row)) for row in self._layout.sample]

    def opened(self) -> AbstractContextManager[IO[str]]:
        return open_text(self._path, self._hints.encoding)

    def last_row(self) -> list[str]:
        row = next(records([self._copy.last_line], self._layout.separator), [])
        return [cell.strip(SPACES) for cell in row + [""] * len(self.columns)][: len(self.columns)]

    def may_hold(self, column: int, marks: str) -> bool:
        copy = self._copy
        absent = set(MARKS) - copy.marks | (set() if copy.quoting.has_quotes else {self._layout.separator})
        return not absent.issuperset(marks)

    @cached_property
    def _copy(self) -> _Copy:
        layout, converted = self._layout, self.database.converted
        key = (self._path, self._hints.encoding, layout.separator, layout.rows_above)
        if key not in converted:
            try:
                converted[key] = self._write_copy(self.database.folder / f"{self.database.new_name()}.csv")
            except StrayQuoteError as error:
                raise self.explain(error) from error
        return converted[key]

    def _write_copy(self, path: Path) -> _Copy:
        """What DuckDB reads: UTF-8, with one kind of line end, standard quotes and no title."""
        quoting = Quoting(self._layout.separator, is_strict=True)
        num_lines, marks, last_line = 0, set[str](), ""
        with self._below_header() as blocks, path.open("wb") as out:
            for block in quoting.standardise(blocks):
                num_lines += block.count("\n")
                marks.update(mark for mark in MARKS if mark in block)
                last_line = block.rstrip(SPACES + SEPARATORS).rpartition("\n")[2] or last_line
                out.write(
                    (re.sub(r"(?m)^ +| +(?= )", "", block) if self.separator == " " else block).encode()
                )
        return _Copy(path, quoting, num_lines, marks, last_line)

    @contextmanager
    def _below_header(self) -> Iterator[Iterator[str]]:
        above = islice(records(["".join(self.first_lines)], self._layout.separator), self._layout.rows_above)
        num_lines = sum(1 + "".join(row).count("\n") for row in above)
        with self.opened() as file:
            list(islice(file, num_lines))
            yield _blocks(file)

    def estimate_rows(self) -> int:
        return self._copy.num_lines

    @cached_property
    def scan(self) -> str:
        layout, copy, quoting = self._layout, self._copy.path, self._copy.quoting
        columns = ", ".join(f"c{column}: 'VARCHAR'" for column in range(self._num_cells))
        quote, parallel = '"' if quoting.has_quotes else "", not quoting.has_line_breaks
        # No cell is a lone carriage return any more, so NULL means that a row was too short.
        return (
            f"read_csv({self.database.file_name(copy)}, auto_detect = false, header = false, "
            f"columns = {{{columns}}}, delim = '{layout.separator}', quote = '{quote}', escape = '{quote}', "
            f"null_padding = true, nullstr = chr(13), parallel = {parallel}, hive_partitioning = false)"
        )

    @cached_property
    def is_filled(self) -> str:
        width = len(self.columns)
        cells = [f"c{column}" for column in range(self._num_cells)]
        everything, spare = (f"concat({', '.join(part)})" for part in (cells, cells[width:]))
        last = 0 if self._hints.allow_short_rows else max(self.used_columns)
        return (
            f"CASE WHEN c{width} IS NOT NULL AND {trimmed(spare)} IS NOT NULL THEN error('long row') "
            f"WHEN ascii(c0) NOT BETWEEN 33 AND 126 AND {trimmed(everything)} IS NULL THEN false "
            f"WHEN c{last} IS NULL THEN error('short row') ELSE true END"
        )

    def text(self, column: int) -> str:
        if self.columns[column].endswith(":LABEL"):  # Neo4j's labels are a set
            items = f"list_filter(string_split(trim(c{column}), ';'), lambda item: item <> '')"
            return trimmed(f"array_to_string(list_sort(list_distinct({items})), ';')")
        return trimmed(f"c{column}")

    def row_number(self, ordinal: int) -> int:
        """The row as a spreadsheet numbers it. DuckDB passes over empty lines, so they are counted here."""
        if ordinal == 0:
            return max(1, self._layout.rows_above)
        with self._data_rows() as rows:
            return next(islice((number for number, row in rows if row), ordinal - 1, None), ordinal)

    def explain(self, error: Exception) -> PGCLError:
        width, needed = len(self.columns), 1 if self._hints.allow_short_rows else max(self.used_columns) + 1
        number = self._layout.rows_above
        with self._data_rows() as rows:
            try:
                for number, row in rows:
                    is_long = len(row) > self._num_cells or "".join(row[width:]).strip()
                    if is_long or (len(row) < needed and "".join(row).strip()):
                        return PGCLError(
                            f"{self.name}, row {number}: {shown(self._layout.separator.join(row))} has "
                            f"{counted(len(row), 'cell')}, not {width}. Quote any value that holds a "
                            "separator."
                        )
            except StrayQuoteError:
                return PGCLError(
                    f"{self.name}, row {number + 1}: a quote is left open, or has text after it. "
                    'Put quotes around the whole value, and write a quote inside it as "".'
                )
        return super().explain(error)

    @contextmanager
    def _data_rows(self) -> Iterator[Iterator[tuple[int, Row]]]:
        with self._below_header() as blocks:
            yield enumerate(
                records(blocks, self._layout.separator, is_strict=True), self._layout.rows_above + 1
            )
