"""Columns of free text."""

import zlib
from collections import Counter
from collections.abc import Iterator
from typing import Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pgcl_dist.tables.features import block
from pgcl_dist.tables.features.block import Cells, ColumnBlock, Fitted, Fitter, Matrix
from pgcl_dist.tables.features.survey import TextSurvey
from pgcl_dist.tables.options import ImportOptions
from pgcl_dist.tables.reading import names
from pgcl_dist.tables.reading.values import as_words

MAX_FITTED_TEXTS = 200_000  # rows, evenly spaced; it bounds the words counted
MIN_MEAN_WORDS = 3


class TextFitter(Fitter):
    def __init__(self, titles: list[str], num_rows: int, options: ImportOptions) -> None:
        super().__init__(titles, num_rows, options)
        self._rows_with: dict[str, Counter[str]] = {title: Counter() for title in titles}
        self._seen = self._counted = 0

    def add(self, cells: Cells) -> None:
        stride = 1 + self.num_rows // MAX_FITTED_TEXTS
        chosen = np.arange(-self._seen % stride, len(cells), stride)
        self._seen, self._counted = self._seen + len(cells), self._counted + len(chosen)
        for title, rows_with in self._rows_with.items():
            rows, words = as_words(cells.columns[title].take(chosen))
            distinct = pa.table({"row": rows, "word": words}).group_by(["row", "word"]).aggregate([])
            counts = pc.value_counts(distinct["word"])
            rows_with.update(dict(zip(*(part.to_pylist() for part in counts.flatten()), strict=True)))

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
        shared = [word for word, count in counts.items() if count > 1] or list(counts)
        words = sorted(sorted(shared, key=lambda word: (-counts[word], word))[:width])
        return words, np.array([counts[word] for word in words])


class Text(ColumnBlock):
    """TF-IDF of words, in rows of length 1. With no `words`, they are hashed into the columns."""

    role, option, fitter, has_idf = "text", "text", TextFitter, True

    kind: Literal["text"] = "text"
    column: str
    words: list[str] | None
    idf: list[float]

    @staticmethod
    def suits(title: str, survey: TextSurvey) -> bool:
        return names.plain(title) in names.TEXT or survey.mean_words >= MIN_MEAN_WORDS

    @property
    def titles(self) -> list[str]:
        return [self.column]

    @property
    def width(self) -> int:
        return len(self.idf)

    def describe(self) -> list[str]:
        return [f", {self.width:,} {'hashed columns' if self.words is None else 'words'}"]

    def transform(self, cells: Cells, counts: Counter[str]) -> Matrix:
        rows, words = as_words(cells.columns[self.column])
        columns = _hashed(words, self.width) if self.words is None else block.look_up(words, self.words)
        x = block.count_matrix(rows, columns, (len(cells), self.width))
        x.data = (1 + np.log(x.data)) * np.array(self.idf)[x.indices]
        return block.unit_rows(x)


def _hashed(words: pa.Array, width: int) -> np.ndarray:
    encoded = words.dictionary_encode()
    buckets = [zlib.crc32(word.encode()) % width for word in encoded.dictionary.to_pylist()]
    return np.array(buckets, np.int64)[encoded.indices.to_numpy()]
