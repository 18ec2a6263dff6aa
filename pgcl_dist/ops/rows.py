"""Work over all rows as a function of a row range."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Generic, TypeAlias, TypeVar

import numpy as np
import torch
from torch import Tensor

FIT_ROWS = 50_000  # enough to fit a mean or a basis on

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
    """Float32, on torch's default device, and the caller's to change."""
    if isinstance(source, LazyRows):
        return torch.as_tensor(source.compute(index)).float()
    return torch.as_tensor(source[index].copy() if isinstance(index, slice) else source[index]).float()


def mapped(function: Callable[..., Tensor], *sources: Rows) -> LazyRows:
    """`function` of the same rows of each source. It is as narrow as they all are."""
    costs = (source.cost if isinstance(source, LazyRows) else source.shape[1] for source in sources)
    is_narrow = all(source.dtype == np.float16 for source in sources)
    return LazyRows(
        lambda index: function(*(read(source, index) for source in sources)),
        len(sources[0]),
        max(256, *costs),
        np.dtype(np.float16 if is_narrow else np.float32),
    )


def as_ids(index: Index, count: int) -> np.ndarray:
    return np.arange(*index.indices(count)) if isinstance(index, slice) else np.asarray(index, np.int64)


def sample_ids(count: int, limit: int = FIT_ROWS) -> np.ndarray:
    """At most `limit` sorted ids: always the same, and chosen without labels."""
    if count <= limit:
        return np.arange(count)
    return np.sort(np.random.default_rng(0).choice(count, limit, replace=False))


def sample_rows(source: Rows) -> np.ndarray:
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
