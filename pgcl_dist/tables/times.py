"""The one reader of times: in a graph's tables, in label tables, and in options such as `--as-of`."""

from collections.abc import Callable

import numpy as np
import pyarrow as pa

from pgcl_dist.errors import PGCLError
from pgcl_dist.graph.events import DAY, TimeUnit, format_time
from pgcl_dist.graph.store import GraphStore
from pgcl_dist.tables.features.survey import order_shown_by
from pgcl_dist.tables.reading import dates, values
from pgcl_dist.tables.reading.table import shown
from pgcl_dist.tables.schema import load_schema

UNIX = {"unix s": 1.0, "unix ms": 1e3, "unix us": 1e6, "unix ns": 1e9}  # steps in a second
NUMBER_FORMATS = (*UNIX, "yyyymmdd")
YYMMDD, YEAR_FIRST = "yymmdd", "ymd"
"""One number does not show this format, so only a graph that has it reads `930101` as a date."""
UNIX_SECONDS = 1e8, 1e10  # 1973 to 2286; numbers outside these are not taken for Unix times


def date_order(store: GraphStore) -> str | None:
    """Whether the store's tables wrote `01/02/2024` as "dmy" or "mdy". None if they show neither, or both.

    It is `YEAR_FIRST` if they wrote `240201`.
    """
    formats = load_schema(store.path).time_formats
    orders = [order for order in dates.ORDERS if f"date {order}" in formats]
    orders = orders or [YEAR_FIRST] * (YYMMDD in formats)
    return orders[0] if len(orders) == 1 else None


def time_in(store: GraphStore, value: object, option: str = "--as-of") -> float:
    """As `parse_time`, also in the spelling of the store's own tables."""
    return parse_time(value, store.events.unit if store.events else None, option, date_order(store))


def parse_time(
    value: object, unit: TimeUnit | None, option: str = "--as-of", order: str | None = None
) -> float:
    """One time in a store's `unit`, from text, a number or a `datetime`. `option` names it in messages."""
    if unit is None:
        raise PGCLError(
            f"{option} needs a graph with times, and this one has none. Import it with --time-column."
        )
    (time,) = parse_times(pa.array([str(value)]), unit, lambda _: option, order)
    if np.isnan(time):
        raise PGCLError(f"{option}: {shown(value)} is not a time.")
    return float(time)


def parse_times(
    cells: pa.Array, unit: TimeUnit, where: Callable[[int], str], order: str | None = None
) -> np.ndarray:
    """Times in a store's `unit`, NaN where a cell is empty. `where` names a cell's place in messages.

    A date may also be a Unix time, a year or `20240131`. `240131` needs the `order` `YEAR_FIRST`.
    `01/02/2024` is read in the `order` "dmy" or "mdy" or, without one, in the order that the cells show.
    """
    times, is_other = read_times(cells, unit, order)
    if is_other.any() and order not in dates.ORDERS:
        texts = cells.filter(values.as_numbers(cells, ".")[1])
        times, is_other = read_times(cells, unit, order_shown_by(texts) or order)
    for row in np.flatnonzero(is_other)[:1].tolist():
        raise PGCLError(f"{where(row)}: {_why_unread(cells[row : row + 1], unit)}")
    return times


def _why_unread(cell: pa.Array, unit: TimeUnit) -> str:
    text = shown(cell[0].as_py())
    readings = [
        f"{format_time(time, unit)} ({notation})"
        for order, notation in dates.ORDERS.items()
        if not np.isnan(time := read_times(cell, unit, order)[0][0])
    ]
    if readings:
        return (
            f"the order of day and month is in doubt. {text} may be {' or '.join(readings)}. "
            "Write dates as 2024-01-31."
        )
    wanted = "dates, such as 2024-01-31 or 2024-01-31 09:30" if unit == "date" else "plain numbers"
    return f"{text} cannot be read as a time. The graph's times are {wanted}."


def read_times(cells: pa.Array, unit: TimeUnit, order: str | None) -> tuple[np.ndarray, np.ndarray]:
    """As `parse_times`, with a mask of the cells that cannot be read in place of an error."""
    times, is_other = values.as_numbers(cells, ".")
    if unit == "date":
        numbers, times = times, seconds_of(times, order == YEAR_FIRST)
        is_year = np.isnan(times) & (numbers >= 1000) & (numbers <= 9999) & (numbers % 1 == 0)
        times[is_year] = from_numbers(numbers[is_year] * 10_000 + 101, "yyyymmdd")
        texts = values.as_texts(cells.filter(is_other))
        times[is_other] = dates.parse_moments(texts, dates.ORDERS.get(order or "", dates.SPELLED))
        is_other = np.isnan(times) & (is_other | ~np.isnan(numbers))
    return times, is_other


def seconds_of(numbers: np.ndarray, has_yymmdd: bool) -> np.ndarray:
    """Of those that are dates in one of the `NUMBER_FORMATS`, which their size tells. Others give NaN."""
    found = [fits(numbers, name) for name in NUMBER_FORMATS]
    others = from_numbers(numbers, YYMMDD) if has_yymmdd else np.nan
    return np.select(found, [from_numbers(numbers, name) for name in NUMBER_FORMATS], others)


def fits(numbers: np.ndarray, time_format: str) -> np.ndarray:
    if time_format in UNIX:
        seconds = numbers / UNIX[time_format]
        return (seconds >= UNIX_SECONDS[0]) & (seconds < UNIX_SECONDS[1])
    return (numbers >= 1800_00_00) & (numbers < 2200_00_00) & ~np.isnan(from_numbers(numbers, time_format))


def from_numbers(numbers: np.ndarray, time_format: str) -> np.ndarray:
    """Times in the store's unit, from numbers in a schema's `time_format`."""
    if time_format == YYMMDD:
        short = np.where((numbers > 0) & (numbers < 1e6), numbers, 0)
        return from_numbers(dates.with_century(short // 10_000) * 10_000 + short % 10_000, "yyyymmdd")
    if time_format != "yyyymmdd":
        return numbers / UNIX.get(time_format, 1)
    whole = np.where((numbers % 1 == 0) & (np.abs(numbers) < 1e8), numbers, 0).astype(np.int64)
    return DAY * dates.days_of(whole // 10_000, whole // 100 % 100, whole % 100)
