"""Works out from a text file's first lines how it is laid out: separator, title rows and header."""

import re
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise

from pgcl_dist.tables.reading.names import HEADER_WORDS, ID, INTERACTORS, plain
from pgcl_dist.tables.reading.quoting import Row, records
from pgcl_dist.tables.reading.table import OptionError, shown

SEPARATORS = "\t;|,"  # a tie goes to the earlier: a comma may be a decimal one
MAX_TITLE_ROWS = 30
NUMBER = re.compile(r"[+-]?(\d+[.,]?\d*|[.,]\d+)(e[+-]?\d+)?", re.IGNORECASE)
_BRACKETED = re.compile(r"\(.*\)|\[.*\]")


@dataclass(frozen=True)
class Hints:
    """What the caller knows of a table before it is opened."""

    header: bool | None = None
    encoding: str = "utf-8"
    names: tuple[str, ...] = ()
    """Column names that the user has given."""
    holds_id: Callable[[Row], bool] = lambda cells: False
    """Whether any of these cells is an id known from elsewhere, which makes its row data."""
    min_columns: int = 1
    allow_short_rows: bool = False
    separator: str | None = None
    has_vectors: bool = True
    """Whether a Parquet or DataFrame list of numbers is a column for each number. If not, lists are JSON."""


@dataclass(frozen=True)
class Layout:
    separator: str
    width: int
    header: Row | None
    title_rows: int
    """Rows above the table that hold something."""
    rows_above: int
    """All rows above the first of data: titles, blank ones, the header and its units."""
    has_units: bool
    sample: list[Row]


def find_layout(lines: list[str], hints: Hints, name: str) -> Layout:
    words = HEADER_WORDS | {plain(given) for given in hints.names if not NUMBER.fullmatch(given)}
    separator = hints.separator or _find_separator(lines, words, hints.min_columns)
    rows = _split(lines, separator)
    top = next((position for position, row in enumerate(rows) if any(row)), 0)
    has_row_names = hints.header is not False and _has_row_names(
        lines[top], rows[top:], separator, hints, name
    )
    start = top if has_row_names else _find_start(rows, words, hints)
    first, below = rows[start], [row for row in rows[start + 1 :] if any(row)]
    has_header = hints.header
    if has_header is None:
        has_header = has_row_names or _is_header(first, below, words, hints)
    has_units = has_header and len(below) > 1 and _is_units(rows[start + 1], first, below[1:])
    sample = below[has_units:] if has_header else [first, *below]
    header = (["", *first] if _is_one_short(first, below) else first) if has_header else None
    width = len(header) if header else _usual_width(sample)
    title_rows = sum(map(any, rows[:start]))
    return Layout(separator, width, header, title_rows, start + has_header + has_units, has_units, sample)


def _split(lines: list[str], separator: str) -> list[Row]:
    return [[cell.strip() for cell in row] for row in records(["".join(lines)], separator)]


def _usual_width(rows: list[Row]) -> int:
    counts = Counter(len(row) for row in rows if any(row))
    return max(counts, key=lambda width: (counts[width], width), default=1)


def _count_names(row: Row, words: frozenset[str]) -> int:
    return sum(title in words or title.endswith(INTERACTORS) for title in set(map(plain, row)))


def _find_separator(lines: list[str], words: frozenset[str], min_columns: int) -> str:
    def score(separator: str) -> float:
        rows = [row for row in _split(lines, separator) if any(row)]
        if any(len(row) > 1 and _count_names(row, words) > 1 for row in rows[:MAX_TITLE_ROWS]):
            return 2
        width = _usual_width(rows)
        return sum(len(row) == width for row in rows) / len(rows) if width > 1 else 0

    scores = {separator: score(separator) for separator in SEPARATORS if separator in "".join(lines)}
    if any(scores.values()):
        return max(scores, key=scores.__getitem__)
    # Names hold spaces too, so spaces separate only where one column will not do, or between numbers.
    last = _split(lines[-MAX_TITLE_ROWS:], " ")
    has_numbers = all(len(row) > 2 and NUMBER.fullmatch(row[1]) for row in last if any(row))
    return " " if (min_columns > 1 or has_numbers) and score(" ") else ","


def _find_start(rows: list[Row], words: frozenset[str], hints: Hints) -> int:
    """The position of the table's first row, which is its header if it has one."""
    width = _usual_width(rows)
    top = [position for position, row in enumerate(rows) if any(row)][:MAX_TITLE_ROWS]

    def is_full(position: int) -> bool:
        row = rows[position]
        fits = len(row) >= width and not any(row[width:]) and not _is_comment(row)
        return fits and sum(map(bool, row)) >= min(2, width)

    def names_in(position: int) -> int:
        row = rows[position]
        is_set_apart = position == top[0] or position - 1 not in top or not is_full(position - 1)
        count = _count_names(row, words)
        return count if count > 1 or (len(row) >= width and (is_set_apart or position == top[1])) else 0

    named = max(top, key=names_in)
    is_data = [hints.holds_id(rows[position][:1]) for position in top if position < named]
    if hints.header is not False and names_in(named) and not any(is_data):
        return named
    start = next(filter(is_full, top), top[0])
    below = [row for row in rows[start + 1 :] if any(row)]
    if start > 0 and any(rows[start - 1]) and not _is_header(rows[start], below, words, hints):
        # With no header to end a title, a row of the right width is data whose other cells are empty.
        return next(p for p in top if p == start or (len(rows[p]) == width and not _is_comment(rows[p])))
    return start


def _is_one_short(header: Row, below: list[Row]) -> bool:
    """R leaves the column of row names out of its header."""
    last = max((column for column, cell in enumerate(header, 1) if cell), default=len(header))
    return len(below) > 1 and all(len(row) == len(header) + 1 and row[last] for row in below)


def _has_row_names(line: str, rows: list[Row], separator: str, hints: Hints, name: str) -> bool:
    """Whether the first line is a header of R's, and not a title that happens to be one word short."""
    first, below = rows[0], [row for row in rows[1:] if any(row)]
    titles = list(filter(None, first))
    are_names = len(titles) > 1 and all(re.fullmatch(r"[^\W\d][\w.]*", title) for title in titles)
    row_names = [row[0] for row in below]
    if not (are_names and _is_one_short(first, below) and len(set(row_names)) == len(below)):
        return False
    if hints.header or line.startswith('"') or " " not in line.strip() or first[0] == "V1":
        return not any(cell in row for cell in titles for row in below)
    is_counted = row_names == [str(number + 1) for number in range(len(below))]
    if separator == " " and is_counted and not _count_names(first, HEADER_WORDS):
        raise OptionError(
            f"{name}: the row {shown(line.strip())} is ambiguous. It may be a header above row numbers, "
            "as R writes it, or a title.",
            "Pass --edges-header or --nodes-header for a header; delete a title.",
            "Save the table as CSV, without a title.",
        )
    return False


def _is_units(row: Row, header: Row, below: list[Row]) -> bool:
    """Dashes below a header; or a row with no id, and words such as `kg` above columns of numbers."""

    def is_unit(column: int) -> bool:
        cells = [each[column] for each in below if column < len(each) and each[column]]
        is_of_numbers = bool(cells) and all(map(NUMBER.fullmatch, cells)) and plain(header[column]) not in ID
        return is_of_numbers and len(row[column]) <= 12 and not re.match(r"\W*\d", row[column])

    worded = [column for column, cell in enumerate(row) if cell.strip("-")]
    if not worded:
        return sum(map(bool, row)) > 1 or (any(row) and not row[0])
    has_id = worded[0] == 0 and not _BRACKETED.fullmatch(row[0])
    worded = [column for column in worded if column]
    return not has_id and bool(worded) and worded[-1] < len(header) and all(map(is_unit, worded))


def _is_comment(row: Row) -> bool:
    return row[0].startswith(("# ", "% ")) or row[0] == "%"


def _is_header(first: Row, below: list[Row], words: frozenset[str], hints: Hints) -> bool:
    if _count_names(first, words) > 1:
        return True
    columns = [{row[column] for row in below if column < len(row)} for column in range(len(first))]
    starts_like_data = _looks_like(first[0], columns[0])
    if first == [str(number) for number in range(len(first))] and len(first) > 1 and below:
        return len(first) > 3 or not starts_like_data  # as pandas names columns that have no name
    # A class or a node may well be called `target`, so one usual name does not outweigh an id.
    if plain(first[0]) not in ID and hints.holds_id([cell for cell in first[:2] if plain(cell) not in words]):
        return False
    unrepeated = [cell for cell, column in zip(first, columns, strict=True) if cell not in column]
    numbers = [cell for cell in first if NUMBER.fullmatch(cell)]
    is_counting = all(a.isdecimal() and b.isdecimal() and int(b) - int(a) == 1 for a, b in pairwise(numbers))
    if _count_names(unrepeated, words) or (is_counting and len(numbers) > 1):
        return not (starts_like_data or first[0] in numbers)
    span = 3 if len(first) == 3 else 2  # a triple ends in its third
    ends = set().union(*columns[:span]) if hints.min_columns > 1 else set()
    if numbers or any(cell and cell in ends for cell in first[:span]):
        return False
    return not any(map(_looks_like, first, columns))


def _looks_like(cell: str, column: set[str]) -> bool:
    """Whether the column holds this value, one that differs from it in digits only, or codes just as long."""
    shape = re.sub(r"\d+", "0", cell)
    is_code = shape != cell and len(cell) >= 8 and {len(other) for other in column} == {len(cell)}
    return is_code or (bool(cell) and any(re.sub(r"\d+", "0", other) == shape for other in column))
