"""One pass over a table's columns that finds what each holds, and how it writes numbers and dates."""

import re
from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pgcl_dist.errors import PGCLError
from pgcl_dist.tables.options import ImportOptions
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
        distinct, places = _distinct(cells)

        def read(notation: str) -> list[np.ndarray]:
            return [part[places] for part in values.as_numbers(distinct, notation)]

        numbers, is_misfit = read(".")
        filled = int((~np.isnan(numbers) | is_misfit).sum())
        self.filled += filled
        self._count(".", ordinals, cells, is_misfit)
        is_plain = not is_misfit.any()
        is_no_date = ~np.isnan(numbers) | is_misfit
        may_be_dates = not is_plain and dates.may_be_dates(values.as_texts(distinct)).any()
        for notation in self.date_notations:
            # Each reads all that the first two read.
            if may_be_dates and (is_no_date.any() or notation == dates.MONTH_FIRST):
                is_no_date = read(notation)[1]
            self._count(notation, ordinals, cells, is_no_date)
        if is_plain and (
            not values.is_text(cells) or not pc.any(pc.match_substring_regex(cells, "[.,]")).as_py()
        ):
            return
        if is_plain and self.misfits[","]:
            self.misfits[","] += filled  # already settled, and the second reading is the slow one
            return
        with_comma, is_comma_misfit = read(",")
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
    def shows_mark(self) -> bool:
        """Whether its numbers can be read under one decimal mark only."""
        return bool(self.misfits["."]) != bool(self.misfits[","])

    @property
    def shown_order(self) -> str | None:
        """That of day and month, if its dates can be read in one only."""
        is_shown = self.best_notation in dates.ORDERS.values()
        return (
            self.best_notation
            if is_shown and self.misfits[dates.DAY_FIRST] != self.misfits[dates.MONTH_FIRST]
            else None
        )


def _distinct(cells: pa.Array) -> tuple[pa.Array, np.ndarray | slice]:
    """Values, and each cell's place among them. Text that repeats is then parsed only once."""
    if not values.is_text(cells) or 4 * len(pc.unique(cells[:1000])) > len(cells[:1000]):
        return cells, slice(None)
    encoded = cells.dictionary_encode(null_encoding="encode")
    return encoded.dictionary, encoded.indices.to_numpy()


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
    table: Table,
    surveys: dict[int, ColumnSurvey],
    options: ImportOptions,
    in_schema: str | None = None,
    is_later: bool = False,
    remedy: str = "",
) -> dict[int, str]:
    """How each of these columns writes its numbers. A cell that is not a number is an error.

    The mark `in_schema` is taken at its word, except for a table that `is_later` and shows its own.
    """
    named = options.decimal or (in_schema if in_schema in MARKS and not is_later else None)
    notations = {}
    for column, survey in surveys.items():
        notation = survey.best_notation
        if notation in MARKS:
            notation = named or decimal_mark(table, column, surveys, in_schema, options.is_import)
        if survey.misfits[notation]:
            problem = misfit(table, column, survey, notation)
            if named and not survey.misfits[other := "," if named == "." else "."]:
                origin, change = (
                    ("given", "--decimal") if options.decimal else ("schema's", "`decimal` there")
                )
                raise PGCLError(
                    f"{problem} The {origin} decimal mark is '{named}', and this column has '{other}'. "
                    f"Change {change}, or the table."
                )
            raise PGCLError(f"{problem} Mend or empty the cell{remedy}.")
        notations[column] = notation
    return notations


def decimal_mark(
    table: Table,
    column: int,
    surveys: dict[int, ColumnSurvey],
    in_schema: str | None,
    has_option: bool = True,
) -> str:
    """That under which more of a column's cells are numbers. A cell such as `5.821` is one under both.

    Then the table's other columns decide, or else the schema, or else the habit of such files: a semicolon
    between cells goes with a decimal comma, and a dot may there group thousands.
    """
    survey = surveys[column]
    if survey.disputed is None or survey.misfits["."] != survey.misfits[","]:
        return min(MARKS, key=survey.misfits.__getitem__)
    shown_marks = {own.best_notation for own in surveys.values() if own.shows_mark}
    if len(shown_marks) == 1:
        return shown_marks.pop()
    ordinal, cell = survey.disputed
    own = "," if "," in cell else "."
    if table.separator in ((";",) if own == "," else (None, ",")) and (own == "," or not shown_marks):
        return own
    if not shown_marks and in_schema in MARKS:
        return str(in_schema)
    if not shown_marks and own == "." and (in_schema or table.separator != ";"):
        return own
    remedy = f"Write it as {shown(cell.replace(own, ''))}, or with one more decimal."
    raise PGCLError(
        f"{table.where(ordinal)}: {shown(cell)} in {table.listing([column])} is ambiguous; the mark could "
        "be for decimals or for thousands. "
        + ("Name the decimal mark with --decimal . or --decimal ," if has_option else remedy)
    )


def decimal_of(surveys: dict[int, ColumnSurvey], notations: dict[int, str]) -> str | None:
    """The table's decimal mark, if the columns that have one agree."""
    marks = {notations[c] for c, survey in surveys.items() if survey.shows_mark or survey.disputed}
    return marks.pop() if len(marks) == 1 and marks <= set(MARKS) else None


def misfit(table: Table, column: int, survey: ColumnSurvey, notation: str) -> str:
    ordinal, cell = survey.first_misfit[notation]
    kind = "a finite number" if notation in MARKS else "a date such as 2024-01-31"
    kind = f"a date with the {notation}" if notation in dates.ORDERS.values() else kind
    return f"{table.where(ordinal)}: {shown(cell)} in {table.listing([column])} is not {kind}."


@dataclass(frozen=True)
class TextSurvey:
    """Of a column's first few thousand values."""

    filled: int
    distinct: int
    mean_words: float
    looks_like_dates: bool
    looks_like_lists: bool
    """Whether cells list several short items, as `a|b` and `["a", "b"]` do."""
    items: int
    distinct_items: int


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
        rows, items = as_items(texts)
        yield (
            column,
            TextSurvey(
                filled=len(texts),
                distinct=distinct,
                mean_words=pc.mean(words).as_py() or 0,
                looks_like_dates=bool(pc.all(is_date).as_py()),
                looks_like_lists=_are_lists(texts, rows, items),
                items=len(items),
                distinct_items=len(pc.unique(items)),
            ),
        )


def as_items(cells: pa.Array) -> tuple[np.ndarray, pa.Array]:
    """Every item of the lists in these cells, spelled as a category, and the row that it is in."""
    bare = pc.replace_substring_regex(values.as_texts(cells), r"(?s)^[\[{](.*)[\]}]$", r"\1")
    lists = pc.split_pattern_regex(bare, r"""[|;,]|['"]\s+['"]""")
    items = values.as_categories(pc.utf8_trim(lists.flatten(), " '\""))
    return pc.list_parent_indices(lists).filter(items.is_valid()).to_numpy(), items.drop_null()


def _are_lists(texts: pa.Array, rows: np.ndarray, items: pa.Array) -> bool:
    """Names have commas too, as in `Paris, France`. In a list, an item is first here and later there."""
    is_first = np.diff(rows, prepend=-1) > 0
    if 10 * (~is_first).sum() <= len(texts) or pc.mean(pc.count_substring(items, " ")).as_py() > 1:
        return False
    is_marked = pc.any(pc.match_substring_regex(texts, r"[|;]|^[\[{]")).as_py()
    return is_marked or pc.mean(pc.is_in(items.filter(~is_first), items.filter(is_first))).as_py() > 0.5


def settle_dates(
    table: Table,
    surveys: dict[int, ColumnSurvey],
    options: ImportOptions,
    before: Mapping[int, str],
    is_stated: bool,
) -> tuple[dict[int, str], dict[int, str]]:
    """The notation of each such column that can be read, and for each of the others what is in the way.

    `before` are the notations in a schema. They overrule the values if the user has stated them.
    """
    own = {c: s for c, s in surveys.items() if s.is_mostly_numbers and s.best_notation in dates.NOTATIONS[1:]}
    # One table has one order, so a column that shows it speaks for those that do not.
    shown_orders = {survey.shown_order for survey in own.values() if _is_telling(survey)} - {None}
    usual = next(iter(shown_orders)) if len(shown_orders) == 1 else None
    notations, problems = {}, {}
    for column, survey in own.items():
        notation = dates.SPELLED
        if survey.best_notation != dates.SPELLED:
            stated = before.get(column) if is_stated and before.get(column) != dates.SPELLED else None
            notation = (
                dates.ORDERS.get(options.date_order or "")
                or stated
                or _order(survey, usual, before.get(column))
            )
        if notation and not survey.misfits[notation]:
            notations[column] = notation
        elif notation or survey.misfits[survey.best_notation]:
            problem = misfit(table, column, survey, notation or survey.best_notation)
            problems[column] = f"{problem} Mend or empty the cell."
        else:
            ordinal, cell = survey.first_misfit[dates.SPELLED]
            advice = "Say which with --date-order dmy or --date-order mdy, or write"
            problems[column] = (
                f"{table.where(ordinal)}: {shown(cell)} in {table.listing([column])} is ambiguous, in its "
                f"order of day and month. {advice if options.is_import else 'Write'} the dates as 2024-01-31."
            )
    return notations, problems


def order_shown_by(cells: pa.Array) -> str | None:
    """One of `dates.ORDERS`, if these dates tell it as those of a table's only column would."""
    survey = ColumnSurvey(dates.NOTATIONS)
    survey.add(np.arange(len(cells)), cells)
    orders = {notation: order for order, notation in dates.ORDERS.items()}
    return orders.get(_order(survey, None, None)) if survey.best_notation in orders else None


def _is_telling(survey: ColumnSurvey) -> bool:
    return bool(survey.shown_order) and not (
        survey.misfits[survey.best_notation] or _may_begin_with_year(survey)
    )


def _may_begin_with_year(survey: ColumnSurvey) -> bool:
    return bool(re.match(r"\d\d-\d\d-\d\d\b", survey.first_misfit[dates.SPELLED][1]))


def _order(survey: ColumnSurvey, usual: str | None, before: str | None) -> str:
    """Empty if nothing tells."""
    cell = survey.first_misfit[dates.SPELLED][1]
    by_dots = dates.DAY_FIRST if "." in cell[:3] else None  # nobody writes month.day.year
    signs = (before,) if _may_begin_with_year(survey) else (survey.shown_order, usual, by_dots, before)
    return next((sign for sign in signs if sign in (dates.DAY_FIRST, dates.MONTH_FIRST) and sign), "")
