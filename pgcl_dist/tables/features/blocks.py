"""Fitted blocks of features. Each turns some of a batch's cells into some of its columns.

Sparse stores are later scaled by row, not by column, so no block may drown the others. Text, feature ids
and a matrix each get rows of mean squared length 1; number and category columns share that much.
"""

import zlib
from collections import Counter
from typing import Annotated, Literal, TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import scipy.sparse as sp
from pydantic import BaseModel, Field

from pgcl_dist.tables.reading import values

Matrix: TypeAlias = np.ndarray | sp.csr_array


class Numbers(BaseModel):
    """`(x - shift) * scale`, with `x` replaced by its logarithm where `is_log`. A missing value is 0."""

    kind: Literal["numbers"] = "numbers"
    columns: list[str]
    is_log: list[bool]
    shift: list[float]
    scale: list[float]

    @property
    def width(self) -> int:
        return len(self.columns)

    def transform(self, x: np.ndarray, counts: Counter[str]) -> Matrix:
        is_missing = np.isnan(x)
        counts["missing_values"] += int(is_missing.sum())
        x[:, self.is_log] = signed_log(x[:, self.is_log])
        return np.where(is_missing, 0, (x - self.shift) * self.scale)


class Categories(BaseModel):
    """One-hot. A missing or unseen value is all zeros."""

    kind: Literal["categories"] = "categories"
    column: str
    names: list[str]
    scale: float

    @property
    def width(self) -> int:
        return len(self.names)

    def transform(self, cells: pa.Array, counts: Counter[str]) -> Matrix:
        found = values.as_categories(cells)
        columns = _look_up(found, self.names)
        counts["missing_values"] += found.null_count
        counts["unseen_categories"] += int((columns < 0).sum()) - found.null_count
        return _count_matrix(np.arange(len(cells)), columns, (len(cells), self.width)) * self.scale


class Text(BaseModel):
    """TF-IDF of words, in rows of length 1. With no `words`, they are hashed into the columns."""

    kind: Literal["text"] = "text"
    column: str
    words: list[str] | None
    idf: list[float]

    @property
    def width(self) -> int:
        return len(self.idf)

    def transform(self, cells: pa.Array, counts: Counter[str]) -> Matrix:
        rows, words = values.as_words(cells)
        columns = hashed(words, self.width) if self.words is None else _look_up(words, self.words)
        x = _count_matrix(rows, columns, (len(cells), self.width))
        x.data = (1 + np.log(x.data)) * np.array(self.idf)[x.indices]
        return _unit_rows(x)


class FeatureIds(BaseModel):
    """Whether a node has each feature id, in rows of length 1."""

    kind: Literal["feature ids"] = "feature ids"
    names: list[str]

    @property
    def width(self) -> int:
        return len(self.names)

    def transform(self, lists: pa.Array, counts: Counter[str]) -> Matrix:
        columns = _look_up(lists.flatten(), self.names)
        counts["unseen_feature_ids"] += int((columns < 0).sum())
        x = _count_matrix(pc.list_parent_indices(lists).to_numpy(), columns, (len(lists), self.width))
        return _unit_rows(x.sign())


class GivenMatrix(BaseModel):
    """The user's own numbers, times one factor."""

    kind: Literal["matrix"] = "matrix"
    width: int
    scale: float = 1.0

    def transform(self, x: Matrix, counts: Counter[str]) -> Matrix:
        return x * self.scale


Block = Annotated[Numbers | Categories | Text | FeatureIds | GivenMatrix, Field(discriminator="kind")]


def signed_log(x: np.ndarray) -> np.ndarray:
    return np.sign(x) * np.log1p(np.abs(x))


def hashed(words: pa.Array, width: int) -> np.ndarray:
    encoded = words.dictionary_encode()
    buckets = [zlib.crc32(word.encode()) % width for word in encoded.dictionary.to_pylist()]
    return np.array(buckets, np.int64)[encoded.indices.to_numpy()]


def _look_up(texts: pa.Array, known: list[str]) -> np.ndarray:
    return pc.index_in(texts, pa.array(known, texts.type)).fill_null(-1).to_numpy()


def _count_matrix(rows: np.ndarray, columns: np.ndarray, shape: tuple[int, int]) -> sp.csr_array:
    is_known = columns >= 0
    return sp.csr_array((np.ones(is_known.sum()), (rows[is_known], columns[is_known])), shape)


def _unit_rows(x: sp.csr_array) -> sp.csr_array:
    x.data /= np.repeat(np.sqrt((x * x).sum(axis=1)), np.diff(x.indptr))
    return x
