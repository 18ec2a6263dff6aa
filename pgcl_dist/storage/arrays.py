"""`.npy` files that are written in chunks and read through a memory map."""

from collections.abc import Iterator
from pathlib import Path
from typing import Self

import numpy as np
from numpy.typing import DTypeLike

from pgcl_dist.errors import PGCLError

CHUNK_VALUES = 1 << 22


def row_chunks(num_rows: int, width: int = 1) -> Iterator[slice]:
    """Slices of rows that hold a few million values each."""
    step = max(1, CHUNK_VALUES // max(1, width))
    return (slice(start, min(start + step, num_rows)) for start in range(0, num_rows, step))


def open_array(path: Path) -> np.ndarray:
    """Read-only, and shared with every process that maps the same file."""
    try:
        return np.asarray(np.load(path, mmap_mode="r", allow_pickle=False))
    except (OSError, ValueError, EOFError) as error:
        raise PGCLError(f"{path} is missing, truncated or damaged: {error}") from error


def create_array(path: Path, shape: tuple[int, ...], dtype: DTypeLike = np.float32) -> np.ndarray:
    """A writable array of zeros that lives in a file."""
    return np.asarray(np.lib.format.open_memmap(path, mode="w+", dtype=dtype, shape=shape))


class ArrayAppender:
    """Writes an array whose number of rows is known only at the end."""

    def __init__(self, path: Path, dtype: DTypeLike, row_shape: tuple[int, ...] = ()) -> None:
        self.num_rows = 0
        self._dtype, self._row_shape = np.dtype(dtype), row_shape
        self._file = path.open("wb")
        self._write_header()

    def append(self, rows: np.ndarray) -> None:
        self._file.write(np.ascontiguousarray(rows, dtype=self._dtype).data)
        self.num_rows += len(rows)

    def _write_header(self) -> None:
        # NumPy pads the header so that the first axis can grow in place.
        header = {
            "descr": self._dtype.str,
            "fortran_order": False,
            "shape": (self.num_rows, *self._row_shape),
        }
        self._file.seek(0)
        np.lib.format.write_array_header_1_0(self._file, header)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        with self._file:
            self._write_header()
