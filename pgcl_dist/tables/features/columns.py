"""The features that columns of the node table become: numbers, categories and text.

Each is fitted a batch at a time, so that the table need not fit in memory.
"""

import zlib
from collections import Counter
from collections.abc import Iterator, Mapping
from typing import Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pydantic import Field

from pgcl_dist.console import counted
from pgcl_dist.errors import PGCLError
from pgcl_dist.tables.features.block import (
    LARGEST_FEATURE,
    Cells,
    ColumnBlock,
    Fitted,
    Fitter,
    Matrix,
    count_matrix,
    look_up,
    unit_rows,
)
from pgcl_dist.tables.features.survey import as_items
from pgcl_dist.tables.nodes import Nodes
from pgcl_dist.tables.options import ImportOptions
from pgcl_dist.tables.reading.table import shown
from pgcl_dist.tables.reading.values import as_categories, as_numbers, as_words

HEAVY_TAIL_SKEW = 2.0
"""A non-negative column with more skew than this is read as a logarithm, if that halves its skew."""
SAMPLED_ROWS, SAMPLED_CELLS = 20_000, 10_000_000  # in which outliers are looked for
FENCE = 10  # times the spread of the middle 80%; for normal numbers, 27 standard deviations
SWAMPING = 3  # how many times outliers must widen a column to be clipped
LARGEST_FITTED = 1e99  # sums of cubes must stay finite
MAX_CATEGORIES = 1000
"""A category column gets a feature for at most this many of its commonest values."""
MAX_FITTED_TEXTS = 200_000  # rows, evenly spaced; it bounds the words counted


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
    def __init__(self, titles: list[str], nodes: Nodes, options: ImportOptions) -> None:
        super().__init__(titles, nodes, options)
        self._plain, self._logged = _Moments(len(titles)), _Moments(len(titles))
        self._present, self._non_zero = np.zeros((2, len(titles)))
        self._least, self._greatest = np.full((2, len(titles)), np.nan)
        self._sampled = nodes.sampled_ordinals(min(SAMPLED_ROWS, SAMPLED_CELLS // len(titles)))
        self._sample: list[np.ndarray] = []

    def add(self, cells: Cells) -> None:
        x = _numbers(cells, self.titles)
        _check_size(cells, self.titles, x, LARGEST_FITTED)
        self._plain.add(x)
        self._logged.add(_signed_log(x))
        self._present += (~np.isnan(x)).sum(axis=0)
        self._non_zero += (np.abs(x) > 0).sum(axis=0)
        self._least = np.fmin(self._least, np.fmin.reduce(x))
        self._greatest = np.fmax(self._greatest, np.fmax.reduce(x))
        self._sample.append(x[np.isin(cells.ordinals, self._sampled)])

    def finish(self, share: float) -> Iterator[Fitted]:
        energy = share * len(self.titles)
        plain, logged = self._plain.mean_deviation_skew(), self._logged.mean_deviation_skew()
        # Counts and flags that are mostly zero are not centred, so that they stay sparse.
        keeps_zeros = 2 * self._non_zero < self._present
        is_log = ~keeps_zeros & (self._least >= 0) & (plain[2] > HEAVY_TAIL_SKEW) & (logged[2] < plain[2] / 2)
        mean, deviation, _ = np.where(is_log, logged, plain)
        bounds = self._clip_outliers(is_log, keeps_zeros, mean, deviation)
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
            columns=self.titles,
            is_log=is_log.tolist(),
            shift=shift.tolist(),
            scale=scale.tolist(),
            bounds=bounds,
        )
        yield block, non_zeros.sum() / self.num_rows

    def _clip_outliers(
        self, is_log: np.ndarray, keeps_zeros: np.ndarray, mean: np.ndarray, deviation: np.ndarray
    ) -> dict[int, tuple[float, float]]:
        """Bounds for the columns that a few far values would swamp, as a -9999 for "unknown" does.

        The `mean` and `deviation` of those become the clipped column's.
        """
        sample, bounds = np.vstack(self._sample), {}
        for column in np.flatnonzero(deviation > 0).tolist():
            x, ends = sample[:, column], np.array([self._least[column], self._greatest[column]])
            x, ends = (_signed_log(v) if is_log[column] else v for v in (np.sort(x[~np.isnan(x)]), ends))
            judged = x[x != 0] if keeps_zeros[column] else x
            if len(judged) < 10:
                continue
            low, high = judged[len(judged) // 10], judged[-1 - len(judged) // 10]
            reach = FENCE * (high - low or max(abs(high), 1))
            inliers = x[((low - reach <= x) & (x <= high + reach)) | ((x == 0) & keeps_zeros[column])]
            is_far = (ends - [low, high]) * [-1, 1] > reach
            if is_far.any() and deviation[column] > SWAMPING * inliers.std() > 0:
                # Half the range beyond the others, they can still be told from them.
                near = inliers[[0, -1]] + np.ptp(inliers) * np.array([-0.5, 0.5])
                low, high = bounds[column] = tuple(np.where(is_far, near, [-LARGEST_FITTED, LARGEST_FITTED]))
                mean[column], deviation[column] = x.clip(low, high).mean(), x.clip(low, high).std()
        return bounds


class Numbers(ColumnBlock):
    """`(x - shift) * scale`, with `x` replaced by its logarithm where `is_log`. A missing value is 0."""

    role, fitter = "number", NumberFitter
    shares_length = is_measured = True

    kind: Literal["numbers"] = "numbers"
    columns: list[str]
    is_log: list[bool]
    shift: list[float]
    scale: list[float]
    bounds: dict[int, tuple[float, float]] = Field(default_factory=dict)
    """For a column with outliers, by its place: what `x` is clipped to."""

    @property
    def titles(self) -> list[str]:
        return self.columns

    @property
    def width(self) -> int:
        return len(self.columns)

    def describe(self) -> list[str]:
        return [
            ", log scale" * log + ", outliers clipped" * (c in self.bounds)
            for c, log in enumerate(self.is_log)
        ]

    def transform(self, cells: Cells, counts: Counter[str]) -> Matrix:
        x = _numbers(cells, self.columns)
        is_missing = np.isnan(x)
        counts["missing_values"] += int(is_missing.sum())
        x[:, self.is_log] = _signed_log(x[:, self.is_log])
        for column, (low, high) in self.bounds.items():
            counts["clipped_numbers"] += int(((x[:, column] < low) | (x[:, column] > high)).sum())
            x[:, column] = x[:, column].clip(low, high)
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


class CategoryFitter(Fitter):
    """Keeps the commonest values of each column."""

    def __init__(self, titles: list[str], nodes: Nodes, options: ImportOptions) -> None:
        super().__init__(titles, nodes, options)
        self._counts: dict[str, Counter[str]] = {title: Counter() for title in titles}

    def add(self, cells: Cells) -> None:
        for title, counts in self._counts.items():
            counts.update(_value_counts(self._block(title).items(cells)[1]))

    def finish(self, share: float) -> Iterator[Fitted]:
        for title, counts in self._counts.items():
            fitted = {"names": _commonest(counts, MAX_CATEGORIES), "scale": share**0.5}
            yield self._block(title).model_copy(update=fitted), max(1, counts.total() / self.num_rows)

    def _block(self, title: str) -> "Categories":
        return Categories(column=title, names=[], scale=1)


class TagFitter(CategoryFitter):
    def _block(self, title: str) -> "Categories":
        return Tags(column=title, names=[], scale=1)


def _value_counts(texts: pa.Array) -> dict[str, int]:
    return dict(zip(*(part.to_pylist() for part in pc.value_counts(texts).flatten()), strict=True))


def _commonest(counts: Mapping[str, int], limit: int) -> list[str]:
    """In alphabetical order, which also breaks ties."""
    return sorted(sorted(counts, key=lambda name: (-counts[name], name))[:limit])


class Categories(ColumnBlock):
    """One-hot. A missing, rare or unseen value is all zeros."""

    role, fitter, shares_length = "category", CategoryFitter, True

    kind: Literal["categories"] = "categories"
    column: str
    names: list[str]
    scale: float
    skips_errors: bool = True
    """Whether a cell such as `#REF!` is missing. If not, it may be among the names."""

    @property
    def titles(self) -> list[str]:
        return [self.column]

    @property
    def width(self) -> int:
        return len(self.names)

    def describe(self) -> list[str]:
        return [f", {counted(self.width, 'value')}"]

    def items(self, cells: Cells) -> tuple[np.ndarray, pa.Array]:
        """The row of each value in the column, and those values."""
        found = as_categories(cells.columns[self.column], self.skips_errors)
        return np.flatnonzero(found.is_valid()), found.drop_null()

    def transform(self, cells: Cells, counts: Counter[str]) -> Matrix:
        rows, items = self.items(cells)
        columns = look_up(items, self.names)
        counts["missing_values"] += len(cells) - len(np.unique(rows))
        counts["unseen_categories"] += int((columns < 0).sum())
        return unit_rows(count_matrix(rows, columns, (len(cells), self.width)).sign()) * self.scale


class Tags(Categories):
    """Cells that list several categories, as `Action|War` does. Each has a column; rows are equally long."""

    role, fitter = "tags", TagFitter

    kind: Literal["tags"] = "tags"  # type: ignore[assignment]

    def items(self, cells: Cells) -> tuple[np.ndarray, pa.Array]:
        return as_items(cells.columns[self.column])


class TextFitter(Fitter):
    def __init__(self, titles: list[str], nodes: Nodes, options: ImportOptions) -> None:
        super().__init__(titles, nodes, options)
        self._rows_with: dict[str, Counter[str]] = {title: Counter() for title in titles}
        self._seen = self._counted = 0

    def add(self, cells: Cells) -> None:
        stride = 1 + self.num_rows // MAX_FITTED_TEXTS
        chosen = np.arange(-self._seen % stride, len(cells), stride)
        self._seen, self._counted = self._seen + len(cells), self._counted + len(chosen)
        for title, rows_with in self._rows_with.items():
            rows, words = as_words(cells.columns[title].take(chosen))
            distinct = pa.table({"row": rows, "word": words}).group_by(["row", "word"]).aggregate([])
            rows_with.update(_value_counts(distinct["word"]))

    def finish(self, share: float) -> Iterator[Fitted]:
        for title, counts in self._rows_with.items():
            words, rows_with = self._choose_columns(counts)
            idf = 1 + np.log((1 + self._counted) / (1 + rows_with))
            yield Text(column=title, words=words, idf=idf.round(4).tolist()), rows_with.sum() / self._counted

    def _choose_columns(self, counts: Counter[str]) -> tuple[list[str] | None, np.ndarray]:
        width = self.options.text_features
        if self.options.text_method == "hashing":
            buckets = _hashed(pa.array(list(counts), pa.string()), width)
            return None, np.bincount(buckets, list(counts.values()), width).clip(max=self._counted)
        # A word of one row links it to no other.
        words = _commonest({word: count for word, count in counts.items() if count > 1} or counts, width)
        return words, np.array([counts[word] for word in words])


class Text(ColumnBlock):
    """TF-IDF of words, in rows of length 1. With no `words`, they are hashed into the columns."""

    role, fitter, has_idf = "text", TextFitter, True

    kind: Literal["text"] = "text"
    column: str
    words: list[str] | None
    idf: list[float]
    skips_errors: bool = True
    """Whether a cell such as `#REF!` is missing. If not, it has words."""

    @property
    def titles(self) -> list[str]:
        return [self.column]

    @property
    def width(self) -> int:
        return len(self.idf)

    def describe(self) -> list[str]:
        return [f", {counted(self.width, 'hashed column' if self.words is None else 'word')}"]

    def transform(self, cells: Cells, counts: Counter[str]) -> Matrix:
        rows, words = as_words(cells.columns[self.column], self.skips_errors)
        columns = _hashed(words, self.width) if self.words is None else look_up(words, self.words)
        x = count_matrix(rows, columns, (len(cells), self.width))
        x.data = (1 + np.log(x.data)) * np.array(self.idf)[x.indices]
        return unit_rows(x)


def _hashed(words: pa.Array, width: int) -> np.ndarray:
    encoded = words.dictionary_encode()
    buckets = [zlib.crc32(word.encode()) % width for word in encoded.dictionary.to_pylist()]
    return np.array(buckets, np.int64)[encoded.indices.to_numpy()]
