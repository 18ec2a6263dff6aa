"""Works out from a text file's first lines how it is laid out: separator, title rows and header."""

import csv
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import pairwise
from typing import Literal

from pgcl_dist.tables.reading.names import HEADER_WORDS, ID, plain

SEPARATORS = "\t;|,"  # a tie goes to the earlier: a comma may be a decimal one
MAX_TITLE_ROWS = 30
_NUMBER = re.compile(r"[+-]?(\d+[.,]?\d*|[.,]\d+)(e[+-]?\d+)?", re.IGNORECASE)

Row = list[str]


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


@dataclass(frozen=True)
class Layout:
    separator: str
    is_quoted: bool
    width: int
    header: Row | None
    title_rows: int
    """Rows above the table that hold something."""
    rows_above: int
    """All rows above the first of data: titles, blank ones and the header."""
    sample: list[Row]


def records(lines: Iterable[str], separator: str, is_quoted: bool, strict: bool = False) -> Iterator[Row]:
    quoting: Literal[0, 3] = csv.QUOTE_MINIMAL if is_quoted else csv.QUOTE_NONE
    return csv.reader(lines, delimiter=separator, quoting=quoting, skipinitialspace=True, strict=strict)


def find_layout(lines: list[str], hints: Hints) -> Layout:
    words = HEADER_WORDS | {plain(name) for name in hints.names if not _NUMBER.fullmatch(name)}
    separator = hints.separator or _find_separator(lines, words, hints.min_columns)
    is_quoted = separator != "\t" or not _has_stray_quotes(lines)
    rows = _split(lines, separator, is_quoted)
    start = _find_start(rows, words, hints)
    first, below = rows[start], [row for row in rows[start + 1 :] if any(row)]
    has_header = _is_header(first, below, words, hints) if hints.header is None else hints.header
    has_rule = has_header and len(below) > 1 and _is_rule(rows[start + 1])
    sample = below[has_rule:] if has_header else [first, *below]
    # R leaves the row names' column out of its header.
    is_one_short = has_header and bool(below) and all(len(r) == len(first) + 1 and r[-1] for r in below)
    header = (["", *first] if is_one_short and len(below) > 1 else first) if has_header else None
    width = len(header) if header else _usual_width(sample)
    title_rows = sum(map(any, rows[:start]))
    return Layout(separator, is_quoted, width, header, title_rows, start + has_header + has_rule, sample)


def _split(lines: list[str], separator: str, is_quoted: bool = True) -> list[Row]:
    return [[cell.strip() for cell in row] for row in records(lines, separator, is_quoted)]


def _has_stray_quotes(lines: list[str]) -> bool:
    """Many programs write tab-separated text without quoting, and then a quote is just a character."""
    return any(re.search(r'(^|\t)"[^"\t]*" *[^"\t\n ]', line) for line in lines)


def _usual_width(rows: list[Row]) -> int:
    counts = Counter(len(row) for row in rows if any(row))
    return max(counts, key=lambda width: (counts[width], width), default=1)


def _count_names(row: Row, words: frozenset[str]) -> int:
    return len(words.intersection(map(plain, row)))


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
    has_numbers = all(len(row) > 2 and _NUMBER.fullmatch(row[1]) for row in last if any(row))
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


def _is_rule(row: Row) -> bool:
    """Dashes below a header, as a line or for no units."""
    filled = [cell for cell in row if cell]
    return len(filled) > 1 and set(filled) == {"-" * len(filled[0])}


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
    numbers = [cell for cell in first if _NUMBER.fullmatch(cell)]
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
