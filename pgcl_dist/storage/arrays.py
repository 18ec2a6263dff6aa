"""`.npy` files that are written in chunks and read through a memory map."""

import math
import mmap
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from tokenize import TokenError
from typing import IO, Self

import numpy as np
import scipy.sparse as sp
from numpy.typing import DTypeLike

from pgcl_dist.errors import PGCLError
from pgcl_dist.storage.files import explain_full_disk, reserve

CHUNK_VALUES = 1 << 22


def row_chunks(num_rows: int, width: int = 1) -> Iterator[slice]:
    """Slices of rows that hold a few million values each."""
    step = max(1, CHUNK_VALUES // max(1, width))
    return (slice(start, min(start + step, num_rows)) for start in range(0, num_rows, step))


def open_array(path: Path, shape: tuple[int, ...] | None = None, dtype: DTypeLike = np.float32) -> np.ndarray:
    """Read-only, and shared with every process that maps the same file. With `shape`, it must fit both."""
    try:
        array = np.asarray(np.load(path, mmap_mode="r", allow_pickle=False))
    # NumPy parses the header as Python, which damage can make fail in many ways.
    except (OSError, ValueError, EOFError, SyntaxError, TokenError, TypeError, OverflowError) as error:
        raise PGCLError(f"{path} is missing, truncated or damaged: {error}") from error
    if shape is not None and (array.shape, array.dtype) != (shape, dtype):
        raise PGCLError(
            f"{path} is damaged: it holds {array.dtype} {array.shape}, not {np.dtype(dtype)} {shape}."
        )
    return array


def create_array(path: Path, shape: tuple[int, ...], dtype: DTypeLike = np.float32) -> np.ndarray:
    """A writable array of zeros that lives in a file, whose space is reserved."""
    with explain_full_disk(path), path.open("wb+") as file:
        _write_header(file, shape, dtype)
        return _map_zeros(file, shape, dtype)


def scratch_array(folder: Path | None, shape: tuple[int, ...], dtype: DTypeLike = np.float32) -> np.ndarray:
    """Like `create_array`, in a file without a name, which is gone with the array or the process."""
    with explain_full_disk(folder or tempfile.gettempdir()), tempfile.TemporaryFile(dir=folder) as file:
        return _map_zeros(file, shape, dtype)


def _map_zeros(file: IO[bytes], shape: tuple[int, ...], dtype: DTypeLike) -> np.ndarray:
    file.flush()
    offset = file.tell()
    size = max(1, offset + math.prod(map(int, shape)) * np.dtype(dtype).itemsize)
    reserve(file, size)
    return np.ndarray(shape, dtype, mmap.mmap(file.fileno(), size), offset)


def _write_header(file: IO[bytes], shape: tuple[int, ...], dtype: DTypeLike) -> None:
    # NumPy pads the header so that the first axis can grow in place.
    header = {"descr": np.dtype(dtype).str, "fortran_order": False, "shape": tuple(map(int, shape))}
    file.seek(0)
    np.lib.format.write_array_header_1_0(file, header)


@dataclass(frozen=True)
class SparseFeatures:
    """CSR rows. SciPy's own class would copy the mapped arrays to unify their index types."""

    indptr: np.ndarray
    indices: np.ndarray
    values: np.ndarray
    shape: tuple[int, int]

    @property
    def size(self) -> int:
        return len(self.values)

    def __getitem__(self, rows: slice | np.ndarray) -> sp.csr_array:
        starts, ends = self.indptr[:-1][rows], self.indptr[1:][rows]
        indptr = np.concatenate([[0], np.cumsum(ends - starts)])
        entries = np.repeat(starts - indptr[:-1], ends - starts) + np.arange(indptr[-1])
        return sp.csr_array(
            (self.values[entries], self.indices[entries], indptr), (len(starts), self.shape[1])
        )


class ArrayAppender:
    """Writes an array whose number of rows is known only at the end."""

    def __init__(self, path: Path, dtype: DTypeLike, row_shape: tuple[int, ...] = ()) -> None:
        self.num_rows = 0
        self._dtype, self._row_shape = np.dtype(dtype), row_shape
        self._file = path.open("wb")
        _write_header(self._file, (self.num_rows, *self._row_shape), self._dtype)

    def append(self, rows: np.ndarray) -> None:
        self._file.write(np.ascontiguousarray(rows, dtype=self._dtype).data)
        self.num_rows += len(rows)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        with self._file:
            _write_header(self._file, (self.num_rows, *self._row_shape), self._dtype)
