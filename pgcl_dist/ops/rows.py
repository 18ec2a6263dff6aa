"""Work over all rows as a function of a row range, and the plain loop that maps it."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import TypeAlias, TypeVar

import numpy as np
import torch
from torch import Tensor

from pgcl_dist.storage.arrays import create_array, row_chunks, scratch_array

FIT_ROWS = 50_000  # enough to fit a mean or a basis on

T = TypeVar("T")
Index: TypeAlias = slice | np.ndarray


@dataclass(frozen=True)
class LazyRows:
    """A matrix whose rows are computed when they are read."""

    compute: Callable[[Index], Tensor | np.ndarray]
    count: int
    cost: int = 256
    """About how many values of memory one row takes to compute."""

    def __len__(self) -> int:
        return self.count

    def __getitem__(self, index: Index) -> np.ndarray:
        return read(self, index).cpu().numpy()

    @property
    def shape(self) -> tuple[int, int]:
        return self.count, self[:1].shape[1]


Rows: TypeAlias = np.ndarray | LazyRows


def read(source: Rows, index: Index) -> Tensor:
    """Float32, on torch's default device."""
    values = source.compute(index) if isinstance(source, LazyRows) else np.array(source[index])
    return torch.as_tensor(values, dtype=torch.float32)


def mapped(function: Callable[..., Tensor], *sources: Rows) -> LazyRows:
    """`function` of the same rows of each source."""
    cost = max(source.cost if isinstance(source, LazyRows) else source.shape[1] for source in sources)
    return LazyRows(
        lambda index: function(*(read(source, index) for source in sources)), len(sources[0]), max(256, cost)
    )


def as_ids(index: Index, count: int) -> np.ndarray:
    return np.arange(*index.indices(count)) if isinstance(index, slice) else np.asarray(index, np.int64)


def sample_ids(count: int, limit: int = FIT_ROWS) -> np.ndarray:
    """At most `limit` sorted ids: always the same, and chosen without labels."""
    if count <= limit:
        return np.arange(count)
    return np.sort(np.random.default_rng(0).choice(count, limit, replace=False))


def sample_rows(source: Rows) -> np.ndarray:
    return source[sample_ids(len(source))]


@dataclass(frozen=True)
class RowMapper:
    """Maps a function over ranges of rows, one after another. A cluster's mapper divides them up."""

    scratch: Path | None = None
    """The folder that results spill to. Without one they stay in memory."""

    def map(self, function: Callable[[slice], T], ranges: Iterable[slice]) -> Iterator[T]:
        """The results, in order.

        A worker gets one copy of `function`, in which stores and the arrays of `open_array` are its own maps
        of the same files. So it may keep what it loads, but it cannot change anything for the caller.
        """
        return map(function, ranges)

    def collect(self, rows: Rows, path: Path | None = None) -> np.ndarray:
        """All the rows, in the `.npy` file `path` if one is named."""
        if isinstance(rows, np.ndarray) and path is None:
            return rows
        if path is not None:
            out = create_array(path, rows.shape)
        else:
            out = (
                scratch_array(self.scratch, rows.shape) if self.scratch else np.empty(rows.shape, np.float32)
            )
        for part in row_chunks(len(rows), getattr(rows, "cost", 256)):
            out[part] = rows[part]
        return out
