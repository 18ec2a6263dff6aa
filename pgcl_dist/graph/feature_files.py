"""A store's features on disk, dense or CSR, and its vectors: further rows that only views read."""

from collections.abc import Iterable
from dataclasses import dataclass
from itertools import chain
from pathlib import Path

import numpy as np
import scipy.sparse as sp

from pgcl_dist.errors import PGCLError
from pgcl_dist.storage.arrays import ArrayAppender, SparseFeatures, open_array

PATTERN = "x*.npy"


def open_features(folder: Path, is_sparse: bool, shape: tuple[int, int]) -> np.ndarray | SparseFeatures:
    if not is_sparse:
        return open_array(folder / "x.npy", shape, np.float32)
    indptr = open_array(folder / "x_indptr.npy", (shape[0] + 1,), np.int64)
    indices = open_array(folder / "x_indices.npy", (int(indptr[-1]),), np.int32)
    return SparseFeatures(indptr, indices, open_array(folder / "x_values.npy", indices.shape), shape)


def write_features(
    folder: Path, name: str, chunks: Iterable[np.ndarray | sp.sparray]
) -> tuple[bool, tuple[int, int]]:
    """All NumPy or all SciPy. Returns whether they are sparse, and their shape."""
    chunks = iter(chunks)
    first = next(chunks)
    write = _write_sparse if sp.issparse(first) else _write_dense
    return sp.issparse(first), (write(folder, name, chain([first], chunks), first.shape[1]), first.shape[1])


def _write_dense(folder: Path, name: str, chunks: Iterable[np.ndarray], width: int) -> int:
    with ArrayAppender(folder / "x.npy", np.float32, (width,)) as x:
        for chunk in chunks:
            with np.errstate(over="ignore"):
                rows = np.asarray(chunk, np.float32)
            if not np.isfinite(rows).all():
                row, column = np.argwhere(~np.isfinite(rows))[0]
                raise _not_finite(name, x.num_rows + row, column, chunk[row, column])
            x.append(rows)
    return x.num_rows


def _write_sparse(folder: Path, name: str, chunks: Iterable[sp.sparray], width: int) -> int:
    with (
        ArrayAppender(folder / "x_indptr.npy", np.int64) as indptr,
        ArrayAppender(folder / "x_indices.npy", np.int32) as indices,
        ArrayAppender(folder / "x_values.npy", np.float32) as values,
    ):
        indptr.append(np.zeros(1))
        for chunk in chunks:
            rows = sp.csr_array(chunk, dtype=np.float32, copy=True)
            rows.sum_duplicates()
            rows.eliminate_zeros()
            if not np.isfinite(rows.data).all():
                entry = np.isfinite(rows.data).argmin()
                node = indptr.num_rows - 1 + int(rows.tocoo().row[entry])
                raise _not_finite(name, node, rows.indices[entry], rows.data[entry])
            indptr.append(rows.indptr[1:].astype(np.int64) + values.num_rows)
            indices.append(rows.indices)
            values.append(rows.data)
    return indptr.num_rows - 1


def _not_finite(name: str, node: int, column: int, value: float) -> PGCLError:
    return PGCLError(
        f"Feature {column} of node {node} in {name} is {value}. "
        "Features must be finite float32 numbers: fill in or drop NaN and infinite values."
    )


VECTOR_PATTERN = "vectors_*.npy"
TEXT, FINGERPRINT, DESCRIPTORS = "text", "fingerprint", "descriptors"


@dataclass(frozen=True)
class Vectors:
    origin: str
    """What made them, such as a text model's revision. Only rows of one origin can be compared."""
    rows: np.ndarray


def vectors_file(folder: Path, name: str) -> Path:
    return folder / VECTOR_PATTERN.replace("*", name)


def open_vectors(folder: Path, name: str, origin: str, num_instances: int) -> Vectors:
    rows = open_array(path := vectors_file(folder, name))
    if rows.ndim != 2 or len(rows) != num_instances:
        raise PGCLError(f"{path} is damaged: it does not hold {num_instances:,} rows.")
    return Vectors(origin, rows)


def write_vectors(folder: Path, name: str, chunks: Iterable[np.ndarray]) -> None:
    """They keep the type of the first chunk."""
    first = next(chunks := iter(chunks))
    with ArrayAppender(vectors_file(folder, name), first.dtype, first.shape[1:]) as file:
        for chunk in chain([first], chunks):
            file.append(chunk)
