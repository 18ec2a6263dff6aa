"""Rewrites the quoting of delimited text as RFC 4180 has it, so that DuckDB and `csv` read the same cells.

Spark writes a quote inside a cell as `\\"`, people put spaces around quoted cells, and most programs write
tab-separated text with no quoting at all, so that a cell may begin with a quote that nothing closes.
"""

import csv
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import chain

import pyarrow as pa
import pyarrow.compute as pc

MAX_ROW_LENGTH = 2_000_000
MIN_SWALLOWED_ROWS = 10  # fewer lines with one comma each may well be an address or a poem
_DOUBLED, _ESCAPED = r'"((?:[^"]++|"")*+)"', r'"((?:[^"\\]++|\\[\s\S])*+)"'

Row = list[str]


class StrayQuoteError(Exception):
    """It is in the row after the last that was given."""


class Quoting:
    """For one pass over one file. Unless `is_strict`, a stray quote is left as it is."""

    def __init__(self, separator: str, is_strict: bool) -> None:
        self.separator, self.is_strict = separator, is_strict
        self.has_quotes = self.has_line_breaks = self._has_backslashes = False
        ends, padding = f"{separator}\n", "" if separator == " " else " *+"
        line = '(?:[^"\n]|"")*'
        cells = [line] if separator == "\t" else [line, f"{line}(?:\n{line}){{0,{MIN_SWALLOWED_ROWS - 2}}}"]
        self._standard = [f'^(?:(?:"{cell}"|[^"{ends}]*)[{ends}])*$' for cell in cells]
        self._opening = re.compile(f'(?<![^{ends}]){padding}"')
        self._cells = [re.compile(f"{cell}{padding}(?=[{ends}])") for cell in (_DOUBLED, _ESCAPED)]
        self._bare_cell = re.compile(f"[^{ends}]*")
        self._backslash = re.compile(rf'\\"[^" {ends}]')  # no standard file has this

    def standardise(self, blocks: Iterable[str]) -> Iterator[str]:
        """From blocks of whole lines to blocks of whole rows."""
        rest = ""
        for block in chain(blocks, [""]):
            text = rest + block + "\n" * (block[-1:] not in "\n")
            self.has_quotes |= (has_quotes := '"' in text)
            if has_quotes and not self._is_standard(text):
                text, rest, is_stray = self._rewrite(text, may_go_on=bool(block))
                yield text
                if is_stray:
                    raise StrayQuoteError
            else:
                rest = ""
                yield text

    def _is_standard(self, text: str) -> bool:
        """The quick test, which most files pass: each cell is bare, or properly quoted and of few lines."""
        for has_line_breaks, pattern in enumerate(self._standard):
            if pc.match_substring_regex(pa.scalar(text), pattern).as_py():
                self.has_line_breaks |= bool(has_line_breaks)
                return True
        return False

    def _rewrite(self, text: str, may_go_on: bool) -> tuple[str, str, bool]:
        """The rows that could be rewritten, the text after them, and whether a stray quote stopped it."""
        self._has_backslashes |= bool(self._backslash.search(text))
        parts: list[str] = []
        done = row_start = parts_before_row = 0
        while opening := self._opening.search(text, done):
            if (line_start := text.rfind("\n", done, opening.start()) + 1) > 0:
                parts.append(text[done:line_start])
                done, row_start, parts_before_row = line_start, line_start, len(parts)
            start = opening.end() - 1
            cell, end = self._quoted_cell(text, start)
            if cell is None:
                is_cut = may_go_on and len(text) - start < MAX_ROW_LENGTH and self._is_open(text, start)
                if is_cut or (self.is_strict and self.separator != "\t"):
                    return "".join(parts[:parts_before_row]), text[row_start:], not is_cut
                cell = self._bare_cell.findall(text, start, text.index("\n", start))[0]
                end = start + len(cell)
                cell = _quoted(cell) if self.separator == "\t" else cell
            self.has_line_breaks |= "\n" in cell
            parts += text[done : opening.start()], cell
            done = end
        return "".join(parts) + text[done:], "", False

    def _quoted_cell(self, text: str, start: int) -> tuple[str | None, int]:
        """The cell that opens at `start` and where it ends; or None if that quote opens no cell."""
        doubled, escaped = self._cells
        for pattern in (escaped, doubled) if self._has_backslashes else (doubled, escaped):
            found = pattern.match(text, start)
            if found and not ("\n" in found[1] and self._spans_rows(text, *found.span())):
                body = found[1]
                cell = f'"{body}"' if pattern is doubled else _quoted(re.sub(r'\\(["\\])', r"\1", body))
                return cell, found.end()
        return None, start

    def _is_open(self, text: str, start: int) -> bool:
        patterns = (_DOUBLED, _ESCAPED) if self._has_backslashes else (_DOUBLED,)
        return not all(re.compile(pattern).match(text, start) for pattern in patterns)

    def _spans_rows(self, text: str, start: int, end: int) -> bool:
        """Whether the lines between two quotes are rows of the table, and so both quotes are stray."""
        lines = text[text.rfind("\n", 0, start) + 1 : text.index("\n", end)].split("\n")
        widths = Counter(line.count(self.separator) for line in lines if line)
        width, alike = widths.most_common(1)[0]
        if self.separator == "\t":
            return width > 0 and alike >= 0.8 * widths.total()
        return width > 0 and alike == widths.total() >= MIN_SWALLOWED_ROWS


def records(blocks: Iterable[str], separator: str, is_strict: bool = False) -> Iterator[Row]:
    """The rows of blocks of whole lines. An empty line is a row of no cells."""
    texts = Quoting(separator, is_strict).standardise(blocks)
    lines = (f"{line}\n" for text in texts for line in text.split("\n")[:-1])
    return csv.reader(lines, delimiter=separator, skipinitialspace=True)


def _quoted(text: str) -> str:
    return '"' + text.replace('"', '""') + '"'
