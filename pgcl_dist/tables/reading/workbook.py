"""A sheet of an Excel workbook. It is written out as text once, so titles and headers are found as in CSV."""

import csv
import datetime
import re
import warnings
import zipfile
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import Any

from pgcl_dist.errors import PGCLError, did_you_mean
from pgcl_dist.tables.reading.database import ScratchDatabase
from pgcl_dist.tables.reading.layout import Hints
from pgcl_dist.tables.reading.names import plain
from pgcl_dist.tables.reading.table import SAMPLE_ROWS, naming_damage, shown
from pgcl_dist.tables.reading.text_files import TextTable
from pgcl_dist.tables.reading.typed import as_text

WORKBOOK_SUFFIXES = (".xlsx", ".xlsm")
MAX_CELLS = 50_000_000
LARGEST_EXACT = 1e15  # a spreadsheet keeps 15 digits


def split_sheet(path: Path) -> tuple[Path, str | None]:
    """`book.xlsx#People` names a sheet."""
    found = re.fullmatch(r"(.+\.xls[xm])#(.+)", path.name, re.IGNORECASE)
    return (path.with_name(found[1]), found[2]) if found and not path.exists() else (path, None)


class SheetTable(TextTable):
    """Of several sheets, the one that is named like a word of `what`, as in "the edge table"."""

    def __init__(
        self, database: ScratchDatabase, path: Path, sheet: str | None, what: str, hints: Hints
    ) -> None:
        key = (path, sheet, what)
        if key not in database.converted:
            text = database.folder / f"{database.new_name()}.csv"
            database.converted[key] = (text, *_write_sheet(path, sheet, what, text))
        text, title, others = database.converted[key]
        name = f"{path}#{title}" if others else str(path)
        super().__init__(database, text, replace(hints, encoding="utf-8", separator=","), name)

    def row_number(self, ordinal: int) -> int:
        """No line of the text is empty. It may be gone by now."""
        return max(1, ordinal + self._layout.rows_above)


def _write_sheet(path: Path, wanted: str | None, what: str, out: Path) -> tuple[str, bool]:
    """Returns the sheet's name, and whether there are others."""
    import openpyxl  # it takes a while

    damage = naming_damage(
        f"{path} is damaged, has a password, or is not an Excel workbook", zipfile.BadZipFile
    )
    with damage, warnings.catch_warnings(), path.open("rb") as file:
        warnings.simplefilter("ignore")  # of styles and extensions, which we do not read
        sheets = openpyxl.load_workbook(file, read_only=True, data_only=True).worksheets
        for sheet in sheets:
            sheet.reset_dimensions()  # some programs state them wrongly, which would cut the table short
        sheet = _choose(path, sheets, wanted, what)
        rows = _rows(path, sheet)
    width = max([1, *map(len, rows)])
    with out.open("w", encoding="utf-8", newline="") as text:
        csv.writer(text).writerows(row + [""] * (width - len(row)) for row in rows)
    return sheet.title, len(sheets) > 1


def _choose(path: Path, sheets: list[Any], wanted: str | None, what: str) -> Any:
    titles = [sheet.title for sheet in sheets]
    if wanted is not None:
        for sheet in sheets:
            if sheet.title.casefold() == wanted.casefold():
                return sheet
        raise PGCLError(
            f"{path} has no sheet {shown(wanted)}.{did_you_mean(wanted, titles)} "
            f"Its sheets are {', '.join(map(shown, titles))}."
        )
    filled = [sheet for sheet in sheets if sheet.sheet_state == "visible" and any(map(any, sheet.values))]
    words = {plain(word) + ending for word in what.split()[1:] if word != "table" for ending in ("", "s")}
    named = [sheet for sheet in filled if plain(sheet.title) in words]
    fitting = named or list(filter(_has_columns, filled)) or filled or sheets[:1]
    if len(fitting) > 1:
        raise PGCLError(
            f"{path} has the sheets {', '.join(shown(sheet.title) for sheet in filled)}. "
            f"Say which is {what}, as in '{path}#{fitting[0].title}'."
        )
    return fitting[0]


def _has_columns(sheet: Any) -> bool:
    """A sheet of notes has one."""
    return any(sum(value is not None for value in row) > 1 for row in islice(sheet.values, SAMPLE_ROWS))


def _rows(path: Path, sheet: Any) -> list[list[str]]:
    rows, width = [], 0
    for values in sheet.values:
        rows.append(row := list(map(_as_cell, values)))
        while row and not row[-1]:
            row.pop()
        width = max(width, len(row))
        if len(rows) * width > MAX_CELLS:
            raise PGCLError(f"{path} has more than {MAX_CELLS:,} cells, the limit. Save the sheet as CSV.")
    return rows


def _as_cell(value: object) -> str:
    if isinstance(value, datetime.datetime):
        return value.isoformat(" ").removesuffix(" 00:00:00")
    if isinstance(value, int | float) and abs(value) >= LARGEST_EXACT:
        return f"{value:.14E}"  # still a number, and refused as an id
    return "" if value is None else as_text(value)
