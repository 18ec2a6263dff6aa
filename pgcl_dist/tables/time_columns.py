"""Which column of a table holds its rows' times, and how they are written."""

import re
from collections.abc import Collection
from contextlib import closing
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from pgcl_dist.errors import PGCLError, did_you_mean
from pgcl_dist.graph.events import ALWAYS, TimeUnit, format_time
from pgcl_dist.tables import time_names
from pgcl_dist.tables.features.survey import MARKS, settle_dates, settle_notations, survey_columns
from pgcl_dist.tables.options import Columns, ImportOptions, as_list
from pgcl_dist.tables.reading import dates, names, values
from pgcl_dist.tables.reading.table import SAMPLE_ROWS, Table, shown
from pgcl_dist.tables.schema import DATE_KINDS, EdgeSchema, NodeSchema
from pgcl_dist.tables.times import NUMBER_FORMATS, YYMMDD, fits, from_numbers

_NOTATIONS = {kind: notation for notation, kind in DATE_KINDS.items()}
_FORMAT_WORDS = {
    "date": "dates",
    "date dmy": "dates with the day first",
    "date mdy": "dates with the month first",
    "yyyymmdd": "dates written YYYYMMDD",
    YYMMDD: "dates written YYMMDD",
    "unix s": "Unix times in seconds",
    "unix ms": "Unix times in milliseconds",
    "unix us": "Unix times in microseconds",
    "unix ns": "Unix times in nanoseconds",
    "number": "plain numbers",
}
YEARS_1_TO_9999 = -62_135_596_800, 253_402_300_800
MIN_YYMMDD_DATES, MIN_DAYS_OF_MONTH = 5, 20
YEARS_OF_EITHER_CENTURY = range(40, 69)


class TimeError(PGCLError):
    """A column that mostly holds times, and that cannot be read."""

    column: int | None = None


@dataclass(frozen=True)
class TimeColumn:
    table: Table
    column: int
    notation: str
    """A decimal mark, or one of `dates.NOTATIONS`."""
    format: str
    """As a schema has it."""

    @property
    def unit(self) -> TimeUnit:
        return "number" if self.format == "number" else "date"

    @property
    def in_words(self) -> str:
        return f"the row's time ({_FORMAT_WORDS[self.format]})"

    def read(self, cells: pa.Array) -> np.ndarray:
        """NaN where a cell is empty."""
        if self.notation in MARKS:
            numbers = values.as_numbers(cells, self.notation)[0]
            times, is_filled = from_numbers(numbers, self.format), ~np.isnan(numbers)
        else:
            texts = values.without_missing(cells)
            times = dates.parse_moments(texts, self.notation)
            is_filled = texts.is_valid().to_numpy(zero_copy_only=False)
        low, high = YEARS_1_TO_9999 if self.unit == "date" else (-np.inf, np.inf)
        for row in np.flatnonzero(is_filled & ~((low <= times) & (times < high)))[:1]:
            table, cell = self.table, cells[row].as_py()
            sql = f"SELECT min(ordinal) FROM {table.numbered_rows} WHERE c{self.column} = ?"
            raise PGCLError(
                f"{table.where(table.database.value(sql, cell) or 0)}: {shown(cell)} in "
                f"{table.listing([self.column])} cannot be read as a time. The column's times are "
                f"{_FORMAT_WORDS[self.format]}. Mend or empty the cell."
            )
        return times

    def has_empty_cells(self) -> bool:
        """Every time has a digit, and no word for a missing one has."""
        table = self.table
        is_empty = f"NOT regexp_matches(coalesce({table.text(self.column)}, ''), '[0-9]')"
        with table.reading():
            return bool(table.database.run(f"SELECT 1 FROM {table.rows} WHERE {is_empty} LIMIT 1"))

    def last(self) -> float:
        batches = self.table.read([self.column], "Reading the times")
        lasts = (np.fmax.reduce(self.read(cells[self.column]), initial=ALWAYS) for _, cells in batches)
        return float(max(lasts, default=ALWAYS))


def find_time(
    table: Table,
    options: ImportOptions,
    schema: NodeSchema | EdgeSchema | None,
    is_later: bool,
    type_name: str | None,
    taken: Collection[int | None],
) -> TimeColumn | None:
    """By the option, the schema, the file, or else the usual names. `type_name` is None for edges.

    `taken` columns have another use. A table that `is_later` than its schema may lack the column.
    """
    column = named_time(table, options, by_position=type_name is None)
    if column is not None and column in taken:
        raise PGCLError(f"{table.name}: {table.listing([column])} has another use, so it cannot be the time.")
    ignored = named_by_title(table, options.ignore)
    if column is None and schema and schema.time and table.titled(schema.time) not in ignored:
        column = table.titled(schema.time)
    if column is None:
        column = next((own for own, role in table.stated.items() if role == "time"), None)
    if column is not None:
        # A later table may be too short to show YYMMDD by itself, so that holds under any title.
        is_listed = (
            schema
            and schema.time
            and (table.titled(schema.time) == column or (is_later and schema.time_format == YYMMDD))
        )
        try:
            return settle_time(table, column, options, schema if is_listed else None, is_later)
        except TimeError as error:
            raise PGCLError(str(error)) from error
    if schema is not None or table.states_time:
        return None
    kinds = options.numbers, options.categories, options.text, options.ignore
    said = [own for given in kinds for own in named_by_title(table, given)]
    return guess_time(table, options, type_name, [*taken, *said, *table.stated])


def check_may_lack_time(tables: list[Table], title: str, options: ImportOptions, may_lack: bool) -> None:
    """Of tables without the time that their schema names. Their rows would count as always there."""
    for table in tables:
        if table.sample and not may_lack and table.titled(title) not in named_by_title(table, options.ignore):
            raise PGCLError(
                f"{table.name} has no column {shown(title)}, which holds the times of its rows."
                f"{did_you_mean(title, table.columns)} Add it, or name another with --time-column."
            )


def named_by_title(table: Table, given: Columns) -> list[int]:
    """Those of an option's columns that this table has."""
    items = as_list(given)
    parts = (part for item in items for part in ([item] if item in table.columns else item.split(",")))
    return [column for part in parts if (column := table.titled(part.strip())) is not None]


def named_time(table: Table, options: ImportOptions, by_position: bool) -> int | None:
    if by_position and options.time_position:
        return table.named(options.time_position, "--time-column")
    return next(iter(named_by_title(table, options.time_column)), None)


def guess_time(
    table: Table, options: ImportOptions, type_name: str | None, taken: Collection[int | None] = ()
) -> TimeColumn | None:
    """The column with a usual name whose values are times. Dates go before plain numbers.

    An edge table's only column of times may have any name such as `order_date` or `sent_time`.
    """
    free = {c: names.plain(table.columns[c]) for c in table.used_columns if c not in taken}
    usual = [*names.TIME, *(names.of_node_time(type_name) if type_name is not None else ())]
    columns = sorted((c for c in free if free[c] in usual), key=lambda column: usual.index(free[column]))
    formats = {column: own for column in columns if (own := sampled_format(table, column))}
    if not formats and type_name is None:
        titles = {c: table.columns[c] for c in free if not time_names.is_birth(table.columns[c])}
        named = [column for column, title in titles.items() if time_names.suggests_times(title)]
        formats = {column: own for column in named if (own := held_format(table, column))}
        formats = {
            c: own for c, own in formats.items() if not time_names.is_overwritten(titles[c])
        } or formats
        if len(formats) > 1:
            listed, formats = table.listing(list(formats)), {}
            table.notes += (f"{table.name}: any of {listed} may be the time. Name it with --time-column.",)
    for column in sorted(formats, key=lambda column: formats[column] == "number")[:1]:
        try:
            return settle_time(table, column, options)
        except TimeError as error:
            error.column = column
            raise
    for column in columns[:1]:
        if any(row[column] for row in table.sample):
            table.notes += (f"{_no_time(table, column)} It was not taken for the time.",)
    return None


def held_format(table: Table, column: int) -> str | None:
    """That of a column's times, if it holds any. Dates need no name, and the plainer a number, the more."""
    found, title = sampled_format(table, column), table.columns[column]
    is_named = time_names.says_times if found == "number" else time_names.suggests_times
    return found if found == "date" or is_named(title) else None


def first_cells(table: Table, column: int) -> pa.Array:
    """Those that are not empty, however far down they start."""
    cells = values.without_missing(pa.array([row[column] for row in table.sample], pa.string())).drop_null()
    if len(cells) or len(table.sample) < SAMPLE_ROWS:
        return cells
    cell = table.text(column)
    sql = f"SELECT {cell} FROM {table.rows} WHERE regexp_matches({cell}, '[0-9]') LIMIT {SAMPLE_ROWS}"
    with table.reading():
        return pa.array([text for (text,) in table.database.run(sql)], pa.string())


def sampled_format(table: Table, column: int) -> str | None:
    """That of most of the first cells, if they can be read as times."""
    cells = first_cells(table, column)
    numbers = np.fmin(*(values.as_numbers(cells, own)[0] for own in MARKS))
    are_dates = np.fmin(*(dates.parse_dates(cells, order) for order in dates.ORDERS.values()))
    found = {"date": np.isfinite(are_dates)} | {name: fits(numbers, name) for name in NUMBER_FORMATS}
    found["number"] = np.isfinite(numbers)
    return next((name for name, mask in found.items() if 2 * mask.sum() > len(cells)), None)


def settle_time(
    table: Table,
    column: int,
    options: ImportOptions,
    schema: NodeSchema | EdgeSchema | None = None,
    is_later: bool = False,
) -> TimeColumn:
    """Reads the whole column. A later table may write its times otherwise, if they are in the same unit."""
    stated, decimal = (schema.time_format, schema.decimal) if schema else (None, None)
    batches = (values.as_texts(cells[column]) for _, cells in table.read([column], "Reading the times"))
    if sampled_format(table, column) == "date" and all(dates.iso_moments(own) is not None for own in batches):
        return TimeColumn(table, column, dates.ISO, "date")  # which spares the slow survey of every spelling
    batches.close()
    surveys = survey_columns(table, [column], [column])
    if not surveys[column].filled:
        if not is_later:
            raise TimeError(f"{table.name}: {table.listing([column])} is empty, so it cannot be the time.")
        return TimeColumn(table, column, ".", stated or "date")
    if not surveys[column].is_mostly_numbers:
        raise TimeError(_no_time(table, column))
    before = {column: _NOTATIONS[stated]} if stated in _NOTATIONS else {}
    dated, unread = settle_dates(table, surveys, options, before, not is_later)
    if unread:
        raise TimeError(unread[column])
    try:
        notation = (dated or settle_notations(table, surveys, options, decimal, is_later))[column]
    except PGCLError as error:
        raise TimeError(str(error)) from error
    if notation not in MARKS:
        return TimeColumn(table, column, notation, DATE_KINDS.get(notation, "date"))
    found = sampled_format(table, column) or "number"
    if found == "number" and stated is None and not is_later:
        found = _yymmdd_or_number(table, column, notation)
    is_dated = stated in (*NUMBER_FORMATS, YYMMDD)
    is_kept = stated == "number" or (is_dated and (found == "number" or not is_later))
    return TimeColumn(table, column, notation, stated if stated and is_kept else found)


def _yymmdd_or_number(table: Table, column: int, notation: str) -> str:
    """The format of a column of plain numbers. If all of them could be dates, a note says how it was read."""
    distinct = np.empty(0, np.int64)
    with closing(table.read([column], "Reading the times")) as batches:
        for _, cells in batches:
            numbers = values.as_numbers(cells[column], notation)[0]
            if np.isnan(from_numbers(numbers := numbers[~np.isnan(numbers)], YYMMDD)).any():
                return "number"
            distinct = np.union1d(distinct, numbers.astype(np.int64))
    if distinct.max(initial=0) < 10_000:  # nothing stands for a year
        return "number"
    subject, example = f"{table.name}: {table.listing([column])}", f"{distinct[-1]:06}"
    day = format_time(from_numbers(distinct[-1:], YYMMDD)[0], "date")
    if _are_surely_yymmdd(distinct):
        table.notes += (
            f"{subject} was read as dates, so {example} is {day}. If it holds plain numbers, "
            "set time_format: number in a file for --schema.",
        )
        return YYMMDD
    table.notes += (
        f"{subject} was read as plain numbers, but may hold dates. If {example} is {day}, set time_format: "
        "yymmdd in a file for --schema. If it is another date, write the dates as 2024-01-31.",
    )
    return "number"


def _are_surely_yymmdd(distinct: np.ndarray) -> bool:
    """Of valid dates. One number in 27 is one by chance, and a counter is for at most a month."""
    years, days = np.unique(distinct // 10_000), np.unique(distinct % 100)
    if len(distinct) < MIN_YYMMDD_DATES or len(np.unique(distinct // 100)) < 2:
        return False
    if np.isin(years, YEARS_OF_EITHER_CENTURY).any():
        return False
    # 201011 may as well be 20 October 2011, or November 2010. Days vary more, and fill the month.
    has_rival = years.min() >= 1 and years.max() <= 31
    return not has_rival or (len(days) >= max(MIN_DAYS_OF_MONTH, 2 * len(years)) and days.max() >= 28)


def _no_time(table: Table, column: int) -> str:
    cell = next((row[column] for row in table.sample if row[column] not in ("", values.NULL)), "")
    is_duration = re.match(r"\+?\d+:\d\d", cell)
    cause = (
        "a duration or a time of day, with no date" if is_duration else "not a date, a Unix time or a number"
    )
    return f"{table.name}: {table.listing([column])} holds values such as {shown(cell)}, which is {cause}."
