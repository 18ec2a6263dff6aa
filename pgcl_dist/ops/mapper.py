"""The plain loop over ranges of rows. `cluster/mapper.py` divides the same ranges over Ray's workers."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import TypeVar

import numpy as np
import torch

from pgcl_dist.ops.rows import LazyRows, Rows
from pgcl_dist.storage.arrays import create_array, row_chunks, scratch_array
from pgcl_dist.storage.cache import cache_dir

T = TypeVar("T")

ON_DISK_FROM = 50_000  # nodes


class RowMapper:
    def __init__(self, scratch: Path | None = None, device: torch.device | str = "cpu") -> None:
        """Results spill to the folder `scratch`. Without one they stay in memory."""
        self.scratch, self.device = scratch, torch.device(device)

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
            out = scratch_array(self.scratch, rows.shape, rows.dtype)
        else:
            out = np.empty(rows.shape, rows.dtype)
        for part in ranges_of(rows):
            torch.from_numpy(out[part]).copy_(torch.from_numpy(call_on(self.device, rows.__getitem__, part)))
        return out


def is_large(num_nodes: int) -> bool:
    return num_nodes >= ON_DISK_FROM


def local_mapper(num_nodes: int, device: torch.device | str = "cpu") -> RowMapper:
    """A large graph's arrays live in files, so that private memory does not follow its size."""
    return RowMapper(cache_dir("views") if is_large(num_nodes) else None, device)


def ranges_of(rows: LazyRows) -> list[slice]:
    return list(row_chunks(len(rows), rows.cost))


def call_on(device: torch.device | None, function: Callable[[slice], T], part: slice) -> T:
    with nullcontext() if device is None or device.type == "cpu" else device:
        return function(part)
