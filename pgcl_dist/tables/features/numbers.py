"""Columns of numbers and dates. `survey.py` finds them, and how they are written."""

from collections import Counter
from collections.abc import Iterator
from typing import Literal

import numpy as np

from pgcl_dist.errors import PGCLError
from pgcl_dist.tables.features.block import (
    LARGEST_FEATURE,
    MIN_SHARERS,
    Cells,
    ColumnBlock,
    Fitted,
    Fitter,
    Matrix,
)
from pgcl_dist.tables.options import ImportOptions
from pgcl_dist.tables.reading.table import shown
from pgcl_dist.tables.reading.values import as_numbers

HEAVY_TAIL_SKEW = 2.0
LARGEST_FITTED = 1e99  # sums of cubes must stay finite


class _Moments:
    """Sums are taken about an early value, or a large offset such as a timestamp would swamp the variance."""

    def __init__(self, width: int) -> None:
        self._origin, self._sums = np.full(width, np.nan), np.zeros((4, width))

    def add(self, x: np.ndarray) -> None:
        is_present = ~np.isnan(x)
        first = x[is_present.argmax(axis=0), np.arange(x.shape[1])]
        self._origin = np.where(np.isnan(self._origin), first, self._origin)
        x = np.where(is_present, x - self._origin, 0)
        squares = x * x
        self._sums += [is_present.sum(axis=0), x.sum(axis=0), squares.sum(axis=0), (squares * x).sum(axis=0)]

    def mean_deviation_skew(self) -> np.ndarray:
        _, first, second, third = self._sums / np.maximum(self._sums[0], 1)
        deviation = np.sqrt(np.maximum(second - first**2, 0))
        skew = (third - 3 * first * second + 2 * first**3) / np.where(deviation > 0, deviation, 1) ** 3
        return np.stack([np.nan_to_num(self._origin) + first, deviation, skew])


class NumberFitter(Fitter):
    def __init__(self, titles: list[str], num_rows: int, options: ImportOptions) -> None:
        super().__init__(titles, num_rows, options)
        self._plain, self._logged = _Moments(len(titles)), _Moments(len(titles))
        self._present, self._non_zero, self._least = np.zeros((3, len(titles)))

    def add(self, cells: Cells) -> None:
        x = _numbers(cells, self.titles)
        _check_size(cells, self.titles, x, LARGEST_FITTED)
        self._plain.add(x)
        self._logged.add(_signed_log(x))
        self._present += (~np.isnan(x)).sum(axis=0)
        self._non_zero += (np.abs(x) > 0).sum(axis=0)
        self._least = np.fmin(self._least, np.fmin.reduce(x))

    def finish(self, share: float) -> Iterator[Fitted]:
        energy = share * len(self.titles)
        plain, logged = self._plain.mean_deviation_skew(), self._logged.mean_deviation_skew()
        # Counts and flags that are mostly zero are not centred, so that they stay sparse.
        keeps_zeros = 2 * self._non_zero < self._present
        is_log = ~keeps_zeros & (self._least >= 0) & (plain[2] > HEAVY_TAIL_SKEW) & (logged[2] < plain[2] / 2)
        mean, deviation, _ = np.where(is_log, logged, plain)
        shift = np.where(keeps_zeros, 0, mean)
        squares = (deviation**2 + (mean - shift) ** 2) * self._present
        non_zeros = np.where(keeps_zeros, self._non_zero, self._present)
        size = np.sqrt(squares / np.maximum(non_zeros, 1))
        if (is_count := keeps_zeros & (size > 0)).any():
            # Those in one unit keep their ratios, which may be the user's own weights.
            usual = np.median(size[is_count])
            size = np.where(keeps_zeros & (size < 10 * usual) & (size > usual / 10), usual, size)
        scale = 1 / np.where(size > 0, size, 1)
        scale *= np.sqrt(energy * self.num_rows / ((squares * scale**2).sum() or self.num_rows))
        block = Numbers(
            columns=self.titles, is_log=is_log.tolist(), shift=shift.tolist(), scale=scale.tolist()
        )
        yield block, non_zeros.sum() / self.num_rows


class Numbers(ColumnBlock):
    """`(x - shift) * scale`, with `x` replaced by its logarithm where `is_log`. A missing value is 0."""

    role, option, fitter = "number", "numbers", NumberFitter
    shares_length = is_measured = True

    kind: Literal["numbers"] = "numbers"
    columns: list[str]
    is_log: list[bool]
    shift: list[float]
    scale: list[float]

    @property
    def titles(self) -> list[str]:
        return self.columns

    @property
    def width(self) -> int:
        return len(self.columns)

    @property
    def usual_reach(self) -> float:
        # Ten standard deviations, if the centred columns had all the length that this block can have.
        num_centred = sum(shift != 0 for shift in self.shift)
        return 10 * (min(self.width / MIN_SHARERS, 1) / max(num_centred, 1)) ** 0.5

    def describe(self) -> list[str]:
        return [", log scale" if is_log else "" for is_log in self.is_log]

    def transform(self, cells: Cells, counts: Counter[str]) -> Matrix:
        x = _numbers(cells, self.columns)
        is_missing = np.isnan(x)
        counts["missing_values"] += int(is_missing.sum())
        x[:, self.is_log] = _signed_log(x[:, self.is_log])
        with np.errstate(over="ignore"):
            x = np.where(is_missing, 0, (x - self.shift) * self.scale)
        _check_size(cells, self.columns, x, LARGEST_FEATURE)
        return x


def _numbers(cells: Cells, titles: list[str]) -> np.ndarray:
    return np.array([as_numbers(cells.columns[title], cells.notations[title])[0] for title in titles]).T


def _check_size(cells: Cells, titles: list[str], x: np.ndarray, limit: float) -> None:
    for row, column in np.argwhere(np.abs(x) > limit)[:1]:
        title = titles[column]
        raise PGCLError(
            f"{cells.where(row)}: {shown(cells.columns[title][row].as_py())} in {shown(title)} is too large "
            "to compute with. If it stands for a missing value, empty the cell."
        )


def _signed_log(x: np.ndarray) -> np.ndarray:
    return np.sign(x) * np.log1p(np.abs(x))
