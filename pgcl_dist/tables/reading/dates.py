"""Dates in the usual spellings, as days since 1970, or with their time of day as seconds."""

from contextlib import suppress

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pgcl_dist.graph.events import DAY

ISO, SPELLED, DAY_FIRST, MONTH_FIRST = "ISO date", "spelled date", "day first", "month first"
LOOSE_ISO = "date"
"""For columns that nothing says are dates, as in preparations that record none. The year may be short."""
NOTATIONS = (ISO, SPELLED, DAY_FIRST, MONTH_FIRST)
"""`SPELLED` reads all that leaves no doubt of the order. The last two read `01/02/2024` as well."""
ORDERS = {"dmy": DAY_FIRST, "mdy": MONTH_FIRST}

_MONTHS = "january february march april may june july august september october november december".split()  # noqa: SIM905
_MONTH_NUMBERS = {
    spelling: number
    for number, name in enumerate(_MONTHS, 1)
    for spelling in (name, name[:3], str(number), f"{number:02}")
} | {"sept": 9}
_WEEKDAY, _TIME = r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? )?", r"(?:(?:t|:|,? (?:at )?)\d\d?:\d\d.*)?"
_DAY, _NAME, _YEAR = r"(?P<d>\d\d?)(?:st|nd|rd|th)?", r"(?P<m>[a-z]{3,9})\.?", r"(?P<y>\d{4}|\d\d)"
_SURE = (
    r"(?P<y>\d{4})[-/.年] ?(?P<m>\d\d?|[a-z]{3})[-/.月] ?(?P<d>\d\d?)[.日]?",
    rf"{_DAY}(?:\.? |[-/]| of )?{_NAME}(?:,? |[-/])?{_YEAR}",
    rf"{_NAME} +{_DAY} \d\d:\d\d:\d\d (?:\S+ )?(?P<y>\d{{4}})",
    rf"{_NAME}[ /-]{_DAY}(?:, ?|[ /-]){_YEAR}",
)
_EITHER_ORDER = (
    r"(?P<d>\d\d?)[-/.] ?(?P<m>\d\d?)[-/.] ?(?P<y>\d{4})",
    r"(?P<d>\d\d?)/(?P<m>\d\d?)/(?P<y>\d\d)",
    r"(?P<d>\d\d)[-.](?P<m>\d\d)[-.](?P<y>\d\d)",  # 1.2.10 is a version
)
_MAY_BE_DATE = "(?i)^" + _WEEKDAY + r"(?:\d{1,4}[^\d]{1,12}|[a-z]{3,9}\.?[ /-]+)\d"
_CLOCK = (
    r"(?:^|[t ]|\d{4}:)(?P<h>\d\d?):(?P<m>\d\d)(?::(?P<s>\d\d(?:[.,]\d+)?))? ?(?P<half>[ap]\.?m\.?)? ?"
    r"(?:z|utc|gmt)? ?(?:(?P<sign>[+-])(?P<zh>\d\d?):?(?P<zm>\d\d)?)?(?: \d{4})?$"
)


def iso_moments(texts: pa.Array) -> np.ndarray | None:
    """The quick way, where every text is in ISO 8601 and all have an offset or none has."""
    for zone in (None, "UTC"):
        with suppress(pa.ArrowInvalid):
            texts[:8].cast(pa.timestamp("us", zone))  # a cast that fails is slow, so a few cells go first
            micros = texts.cast(pa.timestamp("us", zone)).cast(pa.int64())
            return micros.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False) / 1e6
    return None


def parse_moments(texts: pa.Array, notation: str) -> np.ndarray:
    """Seconds since 1970, NaN where a text is no date. Without an offset such as +02:00, it is in UTC."""
    if (moments := iso_moments(texts)) is not None:
        return moments
    clock = pc.extract_regex(pc.utf8_lower(texts), _CLOCK)

    def part(name: str) -> np.ndarray:
        digits = pc.replace_substring(pc.struct_field(clock, name).fill_null(""), ",", ".")
        return pc.utf8_lpad(digits, 1, "0").cast(pa.float64()).to_numpy()

    half, is_west = pc.struct_field(clock, "half"), _matches(pc.struct_field(clock, "sign"), "-")
    hours = np.where(_matches(half, "m"), part("h") % 12 + 12 * _matches(half, "p"), part("h"))
    minutes = 60 * hours + part("m") - np.where(is_west, -1, 1) * (60 * part("zh") + part("zm"))
    micros = (parse_dates(texts, notation) * DAY + 60 * minutes) * 1e6 + np.round(part("s") * 1e6)
    is_unread = _matches(texts, r"\d:\d") & ~clock.is_valid().to_numpy(zero_copy_only=False)
    return np.where(is_unread | (hours > 24) | (part("m") > 59), np.nan, micros / 1e6)


def parse_dates(texts: pa.Array, notation: str) -> np.ndarray:
    """NaN where a text is no date."""
    iso = pc.replace_substring_regex(texts, r"^(\d{4})[-/](\d\d?)[-/](\d\d?)([T ]\d\d:\d\d.*)?$", r"\1-\2-\3")
    times = pc.strptime(iso, "%Y-%m-%d", "s", error_is_null=True)
    days = times.cast(pa.int64()).cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False) / 86_400
    # Arrow reads 31 February as a day in March.
    is_early = pc.less(pc.day(times), 4).fill_null(False).to_numpy(zero_copy_only=False)
    days[is_early & _matches(iso, r"-(29|3\d)$")] = np.nan
    if notation == LOOSE_ISO:
        return days
    days[~_matches(texts, r"^\d{4}")] = np.nan
    if notation == ISO:
        return days
    rows = np.flatnonzero(np.isnan(days) & may_be_dates(texts))
    for pattern in (*_SURE, *_EITHER_ORDER):
        if not len(rows):
            break
        found = pc.extract_regex(pc.utf8_lower(texts.take(rows)), f"^{_WEEKDAY}{pattern}{_TIME}$")
        is_found = found.is_valid().to_numpy(zero_copy_only=False)
        order = DAY_FIRST if pattern in _SURE else notation
        days[rows[is_found]] = _days(found.drop_null(), order)
        rows = rows[~is_found]
    return days


def may_be_dates(texts: pa.Array) -> np.ndarray:
    """A quick test that passes every date, and little else."""
    return _matches(texts, _MAY_BE_DATE)


def _matches(texts: pa.Array, pattern: str) -> np.ndarray:
    return pc.match_substring_regex(texts, pattern).fill_null(False).to_numpy(zero_copy_only=False)


def _days(parts: pa.StructArray, order: str) -> np.ndarray:
    of_day, of_month = "md" if order == MONTH_FIRST else "dm"
    year, day = (parts.field(name).cast(pa.int64()).to_numpy() for name in ("y", of_day))
    spelling = pc.index_in(parts.field(of_month), pa.array(list(_MONTH_NUMBERS)))
    month = np.array([*_MONTH_NUMBERS.values(), 0])[spelling.fill_null(-1).to_numpy()]
    return np.where((order != SPELLED) | (day == month), days_of(with_century(year), month, day), np.nan)


def with_century(year: np.ndarray) -> np.ndarray:
    """A year of two digits is from 1969 to 2068, as POSIX has it."""
    return year + np.where(year < 69, 2000, np.where(year < 100, 1900, 0))


def days_of(year: np.ndarray, month: np.ndarray, day: np.ndarray) -> np.ndarray:
    """Since 1970, and NaN where there is no such date."""
    months = (12 * (year - 1970) + month - 1).astype("datetime64[M]")
    dates = months.astype("datetime64[D]") + (day - 1)
    is_date = (month > 0) & (month <= 12) & (dates.astype("datetime64[M]") == months)
    return np.where(is_date, dates.astype(np.int64), np.nan)
