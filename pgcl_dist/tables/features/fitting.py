"""Fits the blocks of the node table's features in one pass. No label is in reach."""

from collections import Counter
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pgcl_dist.errors import PGCLError
from pgcl_dist.tables.features.blocks import Block, Categories, Numbers, Text, hashed, signed_log
from pgcl_dist.tables.features.roles import CATEGORY, NUMBER, TEXT, Roles
from pgcl_dist.tables.options import ImportOptions
from pgcl_dist.tables.reading import values
from pgcl_dist.tables.reading.table import Table, shown

MAX_CATEGORIES = 1000
MAX_FITTED_TEXTS = 200_000  # rows, evenly spaced; it bounds the words counted
MIN_SHARERS = 10  # so that two or three plain columns do not weigh as much as a whole text
HEAVY_TAIL_SKEW = 2.0


@dataclass(frozen=True)
class Fitted:
    block: Block
    non_zeros: float
    """In the mean row."""


def number_matrix(cells: dict[int, pa.Array], notations: dict[int, str], columns: list[int]) -> np.ndarray:
    return np.array([values.as_numbers(cells[column], notations[column])[0] for column in columns]).T


def fit_columns(table: Table, roles: Roles, num_nodes: int, options: ImportOptions) -> list[Fitted]:
    number_columns = roles.columns(NUMBER)
    numbers = _NumberFitter(len(number_columns))
    categories: dict[int, set[str]] = {column: set() for column in roles.columns(CATEGORY)}
    texts = {column: _TextFitter(options) for column in roles.columns(TEXT)}
    columns = [*number_columns, *categories, *texts]
    for ordinals, cells in table.read(columns, "Fitting features") if columns else ():
        if number_columns:
            numbers.add(number_matrix(cells, roles.notations, number_columns))
        for column, seen in categories.items():
            _add_categories(table, column, ordinals, values.as_categories(cells[column]), seen)
        for column, fitter in texts.items():
            fitter.add(cells[column], 1 + num_nodes // MAX_FITTED_TEXTS)

    share = 1 / max(len(number_columns) + len(categories), MIN_SHARERS)
    fitted = []
    if number_columns:
        titles = [table.title(column) for column in number_columns]
        fitted.append(numbers.finish(titles, share * len(titles), num_nodes))
    for column, seen in categories.items():
        fitted.append(Fitted(Categories(column=table.title(column), names=sorted(seen), scale=share**0.5), 1))
    fitted += [fitter.finish(table.title(column)) for column, fitter in texts.items()]
    return [item for item in fitted if item.block.width]


def _add_categories(table: Table, column: int, ordinals: np.ndarray, found: pa.Array, seen: set[str]) -> None:
    for name in pc.unique(found).drop_null().to_pylist():
        seen.add(name)
        if len(seen) > MAX_CATEGORIES:
            raise PGCLError(
                f"{table.where(int(ordinals[found.index(name).as_py()]))}: with {shown(name)}, "
                f"{table.listing([column])} has more than {MAX_CATEGORIES:,} categories, the limit. "
                "Name the column with --text or --ignore."
            )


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


class _NumberFitter:
    def __init__(self, width: int) -> None:
        self._plain, self._logged = _Moments(width), _Moments(width)
        self._present, self._non_zero, self._least = np.zeros((3, width))

    def add(self, x: np.ndarray) -> None:
        self._plain.add(x)
        self._logged.add(signed_log(x))
        self._present += (~np.isnan(x)).sum(axis=0)
        self._non_zero += (np.abs(x) > 0).sum(axis=0)
        self._least = np.fmin(self._least, np.fmin.reduce(x))

    def finish(self, titles: list[str], energy: float, num_rows: int) -> Fitted:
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
        scale *= np.sqrt(energy * num_rows / ((squares * scale**2).sum() or num_rows))
        block = Numbers(columns=titles, is_log=is_log.tolist(), shift=shift.tolist(), scale=scale.tolist())
        return Fitted(block, non_zeros.sum() / num_rows)


class _TextFitter:
    def __init__(self, options: ImportOptions) -> None:
        self._width, self._is_hashed = options.text_features, options.text_method == "hashing"
        self._rows_with: Counter[str] = Counter()
        self._seen = self._counted = 0

    def add(self, cells: pa.Array, stride: int) -> None:
        chosen = np.arange(-self._seen % stride, len(cells), stride)
        self._seen, self._counted = self._seen + len(cells), self._counted + len(chosen)
        rows, words = values.as_words(cells.take(chosen))
        distinct = pa.table({"row": rows, "word": words}).group_by(["row", "word"]).aggregate([])
        counts = pc.value_counts(distinct["word"])
        self._rows_with.update(dict(zip(*(part.to_pylist() for part in counts.flatten()), strict=True)))

    def finish(self, title: str) -> Fitted:
        words: list[str] | None = None
        if self._is_hashed:
            buckets = hashed(pa.array(list(self._rows_with), pa.string()), self._width)
            rows_with = np.bincount(buckets, list(self._rows_with.values()), self._width).clip(
                max=self._counted
            )
        else:
            # A word of one row links it to no other.
            shared = [word for word, count in self._rows_with.items() if count > 1] or list(self._rows_with)
            words = sorted(sorted(shared, key=lambda word: (-self._rows_with[word], word))[: self._width])
            rows_with = np.array([self._rows_with[word] for word in words])
        idf = 1 + np.log((1 + self._counted) / (1 + rows_with))
        return Fitted(
            Text(column=title, words=words, idf=idf.round(4).tolist()), rows_with.sum() / self._counted
        )
