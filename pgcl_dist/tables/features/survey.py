"""One pass over the node table's columns that finds what each holds."""

from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pgcl_dist.errors import PGCLError
from pgcl_dist.tables.reading import dates, values
from pgcl_dist.tables.reading.table import Table, shown

SAMPLE_VALUES = 20_000
MARKS = (".", ",")


@dataclass
class ColumnSurvey:
    date_notations: tuple[str, ...] = (values.DATE,)
    filled: int = 0
    """Cells that are neither empty nor a usual sign for a missing number."""
    misfits: Counter[str] = field(default_factory=Counter)
    """For each notation, the filled cells that it cannot read."""
    first_misfit: dict[str, tuple[int, str]] = field(default_factory=dict)
    disputed: tuple[int, str] | None = None
    """A cell that is a number under either decimal mark, but not the same one."""

    def add(self, ordinals: np.ndarray, cells: pa.Array) -> None:
        numbers, is_misfit = values.as_numbers(cells, ".")
        filled = int((~np.isnan(numbers) | is_misfit).sum())
        self.filled += filled
        self._count(".", ordinals, cells, is_misfit)
        is_plain = not is_misfit.any()
        is_no_date = ~np.isnan(numbers) | is_misfit
        may_be_dates = not is_plain and dates.may_be_dates(values.as_texts(cells)).any()
        for notation in self.date_notations:
            # Each reads all that the first two read.
            if may_be_dates and (is_no_date.any() or notation == dates.MONTH_FIRST):
                is_no_date = values.as_numbers(cells, notation)[1]
            self._count(notation, ordinals, cells, is_no_date)
        if is_plain and (
            not values.is_text(cells) or not pc.any(pc.match_substring_regex(cells, "[.,]")).as_py()
        ):
            return
        if is_plain and self.misfits[","]:
            self.misfits[","] += filled  # already settled, and the second reading is the slow one
            return
        with_comma, is_comma_misfit = values.as_numbers(cells, ",")
        self._count(",", ordinals, cells, is_comma_misfit)
        differs = np.isfinite(numbers) & np.isfinite(with_comma) & (numbers != with_comma)
        if self.disputed is None and differs.any():
            self.disputed = _first(ordinals, cells, differs)

    def _count(self, notation: str, ordinals: np.ndarray, cells: pa.Array, is_misfit: np.ndarray) -> None:
        if is_misfit.any():
            self.misfits[notation] += int(is_misfit.sum())
            self.first_misfit.setdefault(notation, _first(ordinals, cells, is_misfit))

    @property
    def best_notation(self) -> str:
        return min((*MARKS, *self.date_notations), key=self.misfits.__getitem__)

    @property
    def is_mostly_numbers(self) -> bool:
        return 2 * self.misfits[self.best_notation] < self.filled

    @property
    def shown_order(self) -> str | None:
        """That of day and month, if its dates can be read in one only."""
        is_shown = self.best_notation in dates.ORDERS.values()
        return (
            self.best_notation
            if is_shown and self.misfits[dates.DAY_FIRST] != self.misfits[dates.MONTH_FIRST]
            else None
        )


def _first(ordinals: np.ndarray, cells: pa.Array, mask: np.ndarray) -> tuple[int, str]:
    row = int(mask.argmax())
    return int(ordinals[row]), str(cells[row].as_py()).strip()


def survey_columns(
    table: Table, columns: Sequence[int], dated: Collection[int] = ()
) -> dict[int, ColumnSurvey]:
    """The `dated` columns may hold dates in any spelling, and the others only as `2024-01-31`."""
    surveys = {c: ColumnSurvey(dates.NOTATIONS) if c in dated else ColumnSurvey() for c in columns}
    for ordinals, cells in table.read(columns, "Reading the columns"):
        for column, survey in surveys.items():
            survey.add(ordinals, cells[column])
    return surveys


def settle_notations(
    table: Table, surveys: dict[int, ColumnSurvey], decimal: str | None, remedy: str
) -> dict[int, str]:
    """How each of these columns writes its numbers. A cell that is not a number is an error."""
    # One table has one decimal mark, so a column that shows it speaks for those that do not.
    shown_marks = {
        survey.best_notation
        for survey in surveys.values()
        if bool(survey.misfits["."]) != bool(survey.misfits[","])
    }
    notations = {}
    for column, survey in surveys.items():
        notation = survey.best_notation
        if notation in MARKS and decimal is not None:
            notation = decimal
        elif survey.disputed and not survey.misfits["."] and not survey.misfits[","]:
            notation = _disputed_mark(table, column, survey.disputed, shown_marks)
        if survey.misfits[notation]:
            raise PGCLError(f"{misfit(table, column, survey, notation)} Mend or empty the cell{remedy}.")
        notations[column] = notation
    return notations


def misfit(table: Table, column: int, survey: ColumnSurvey, notation: str) -> str:
    ordinal, cell = survey.first_misfit[notation]
    kind = "a finite number" if notation in MARKS else "a date such as 2024-01-31"
    kind = f"a date with the {notation}" if notation in dates.ORDERS.values() else kind
    return f"{table.where(ordinal)}: {shown(cell)} in {table.listing([column])} is not {kind}."


def _disputed_mark(table: Table, column: int, cell: tuple[int, str], shown_marks: set[str]) -> str:
    if len(shown_marks) == 1:
        return min(shown_marks)
    if not shown_marks and "," not in cell[1]:
        return "."
    if table.separator == ";" and "," in cell[1]:
        return ","
    raise PGCLError(
        f"{table.where(cell[0])}: {shown(cell[1])} in {table.listing([column])} is ambiguous; the mark could "
        "be for decimals or for thousands. Name the decimal mark with --decimal . or --decimal ,"
    )


@dataclass(frozen=True)
class TextSurvey:
    """Of a column's first few thousand values."""

    filled: int
    distinct: int
    mean_words: float
    looks_like_dates: bool


def survey_texts(table: Table, columns: Sequence[int]) -> Iterator[tuple[int, TextSurvey]]:
    samples: dict[int, list[pa.Array]] = {column: [pa.array([], pa.string())] for column in columns}
    for _, cells in table.read(columns, "Reading the text"):
        wanting = [column for column in columns if sum(map(len, samples[column])) < SAMPLE_VALUES]
        if not wanting:
            break
        for column in wanting:
            samples[column].append(values.as_texts(cells[column]).drop_null()[:SAMPLE_VALUES])
    for column, parts in samples.items():
        texts = pa.concat_arrays(parts)
        # An address or a code is one word here, however much punctuation it has.
        words = pc.count_substring_regex(texts, rf"[{values.UNSPACED}]{{1,2}}|[^\s,;|{values.UNSPACED}]+")
        is_date = pc.match_substring_regex(texts, values.OTHER_DATE)
        distinct = len(pc.unique(values.as_categories(texts)))
        yield (
            column,
            TextSurvey(len(texts), distinct, pc.mean(words).as_py() or 0, bool(pc.all(is_date).as_py())),
        )
