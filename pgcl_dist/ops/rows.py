"""Work over all rows as a function of a row range, and the plain loop over those ranges.

`cluster/mapper.py` divides the same ranges over Ray's workers.
"""

import math
import weakref
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Generic, TypeAlias, TypeVar

import numpy as np
import torch
from torch import Tensor

from pgcl_dist.storage.arrays import create_array, row_chunks, scratch_array
from pgcl_dist.storage.cache import cache_dir

FIT_ROWS = 50_000
"""A view's means and bases are fitted on a sample of at most this many rows."""
ON_DISK_FROM = 50_000
"""From this many nodes a graph counts as large, and its views are kept in files."""


T = TypeVar("T")
Index: TypeAlias = slice | np.ndarray


@dataclass(frozen=True)
class LazyRows:
    """A matrix whose rows are computed when they are read, on torch's default device."""

    compute: Callable[[Index], Tensor | np.ndarray]
    count: int
    cost: int = 256
    """About how many values of memory one row takes to compute."""
    dtype: np.dtype = np.dtype(np.float32)  # noqa: RUF009
    """As they are stored. They are computed in float32."""

    def __len__(self) -> int:
        return self.count

    def __getitem__(self, index: Index) -> np.ndarray:
        return read(self, index).to(getattr(torch, self.dtype.name)).cpu().numpy()

    @property
    def shape(self) -> tuple[int, int]:
        return self.count, self[:1].shape[1]


Rows: TypeAlias = np.ndarray | LazyRows


def read(source: Rows, index: Index) -> Tensor:
    """The rows `index` of `source` as float32 on torch's default device. The caller may change them."""
    if isinstance(source, LazyRows):
        return torch.as_tensor(source.compute(index)).float()
    return torch.as_tensor(source[index].copy() if isinstance(index, slice) else source[index]).float()


def mapped(function: Callable[..., Tensor], *sources: Rows) -> LazyRows:
    """Lazy rows that are `function` of the same rows of each source: float16 if all sources are."""
    costs = (source.cost if isinstance(source, LazyRows) else source.shape[1] for source in sources)
    is_narrow = all(source.dtype == np.float16 for source in sources)
    return LazyRows(
        lambda index: function(*(read(source, index) for source in sources)),
        len(sources[0]),
        max(256, *costs),
        np.dtype(np.float16 if is_narrow else np.float32),
    )


def as_ids(index: Index, count: int) -> np.ndarray:
    """A slice of `count` rows, or an array of ids, as an int64 array."""
    return np.arange(*index.indices(count)) if isinstance(index, slice) else np.asarray(index, np.int64)


def sample_ids(count: int, limit: int = FIT_ROWS) -> np.ndarray:
    """At most `limit` sorted ids: always the same, and chosen without labels."""
    if count <= limit:
        return np.arange(count)
    return np.sort(np.random.default_rng(0).choice(count, limit, replace=False))


def sample_rows(source: Rows) -> np.ndarray:
    """The rows of `sample_ids`, as float32: enough to fit a statistic on."""
    return read(source, sample_ids(len(source))).numpy()


class PerDevice(Generic[T]):
    """What `make` gives for torch's default device: made once, and never sent to another process."""

    def __init__(self, make: Callable[[torch.device], T]) -> None:
        self._make, self._made = make, dict[torch.device, T]()

    def __call__(self) -> T:
        device = torch.empty(0).device  # before torch 2.8, `get_default_device` misses a `with` block
        if device not in self._made:
            with torch.device("cpu"):
                self._made[device] = self._make(device)
        return self._made[device]

    def __reduce__(self) -> tuple[Any, ...]:
        return PerDevice, (self._make,)


class RowMapper:
    """Runs a function over ranges of rows, one after another in this process."""

    def __init__(self, scratch: Path | None = None, device: torch.device | str = "cpu") -> None:
        """Results spill to the folder `scratch`. Without one they stay in memory."""
        self.scratch, self.device = scratch, torch.device(device)
        self._spare: deque[Any] = deque(maxlen=2)

    def session(self) -> AbstractContextManager[object]:
        """Any workers that are started within this block stay until it ends."""
        return nullcontext()

    def map(
        self, function: Callable[[slice], T], ranges: Iterable[slice], on_device: bool = False
    ) -> Iterator[T]:
        """The results, in order. With `on_device`, a GPU is torch's default device if there is one.

        A worker gets one copy of `function`, in which stores and the arrays of `open_array` are its own maps
        of the same files. So it may keep what it loads, but it cannot change anything for the caller.
        """
        return (call_on(self.device if on_device else None, function, part) for part in ranges)

    def collect(self, rows: Rows, path: Path | None = None) -> np.ndarray:
        """All the rows; lazy ones in the `.npy` file `path` if one is named."""
        if isinstance(rows, np.ndarray):
            return rows
        if path is not None:
            out = create_array(path, rows.shape, rows.dtype)
        elif self.scratch is not None:
            out = self._scratch_array(rows.shape, rows.dtype)
        else:
            out = np.empty(rows.shape, rows.dtype)
        for part in ranges_of(rows):
            torch.from_numpy(out[part]).copy_(torch.from_numpy(call_on(self.device, rows.__getitem__, part)))
        return out

    def _scratch_array(self, shape: tuple[int, int], dtype: np.dtype) -> np.ndarray:
        """It takes over the file of one that is gone: faulting in new pages costs as much as a product."""
        size = math.prod(shape) * dtype.itemsize
        spare = self._spare.pop() if self._spare else b""
        out = (
            np.ndarray(shape, dtype, spare)
            if len(spare) == size > 0
            else scratch_array(self.scratch, shape, dtype)
        )
        weakref.finalize(out, self._spare.append, out.base)
        return out


def is_large(num_nodes: int) -> bool:
    """Whether arrays with a row for each node belong in files."""
    return num_nodes >= ON_DISK_FROM


def local_mapper(num_nodes: int, device: torch.device | str = "cpu") -> RowMapper:
    """The mapper for a graph of this size. A large graph's arrays live in files, and not in memory."""
    return RowMapper(cache_dir("views") if is_large(num_nodes) else None, device)


def ranges_of(rows: LazyRows) -> list[slice]:
    """Consecutive ranges that cover `rows`, each small enough to compute at once."""
    return list(row_chunks(len(rows), rows.cost))


def call_on(device: torch.device | None, function: Callable[[slice], T], part: slice) -> T:
    """`function(part)`, with `device` as torch's default device if it is a GPU."""
    with nullcontext() if device is None or device.type == "cpu" else device:
        return function(part)
