"""From edges in any order to sorted, symmetric CSR on disk, with memory for one counter a node."""

from collections.abc import Iterable
from pathlib import Path

import numpy as np

from pgcl_dist.errors import PGCLError
from pgcl_dist.ops.jit import kernel
from pgcl_dist.storage.arrays import ArrayAppender, create_array, open_array, row_chunks, scratch_array


def write_csr(folder: Path, num_nodes: int, chunks: Iterable[np.ndarray]) -> int:
    """Write `indptr.npy` and `indices.npy` from `[2, E]` chunks, and return the number of undirected edges.

    Direction, repeats and self-loops are dropped.
    """
    spool = folder / "spool.npy"
    indptr = create_array(folder / "indptr.npy", (num_nodes + 1,), np.int64)
    with ArrayAppender(spool, np.int32, (2,)) as appender:
        for chunk in chunks:
            check_range(chunk, num_nodes)
            appender.append(chunk[:, chunk[0] != chunk[1]].T)
    _count_degrees(open_array(spool), indptr)
    unsorted = scratch_array(folder, (int(indptr[-1]),), np.int32)
    _fill_rows(open_array(spool), indptr[:-1].copy(), unsorted)
    spool.unlink()
    _sort_and_deduplicate(indptr, unsorted)
    with ArrayAppender(folder / "indices.npy", np.int32) as appender:
        for entries in row_chunks(int(indptr[-1])):
            appender.append(unsorted[entries])
    return int(indptr[-1]) // 2


def check_range(chunk: np.ndarray, num_nodes: int) -> None:
    outside = ((chunk < 0) | (chunk >= num_nodes)).any(axis=0)
    if outside.any():
        source, target = chunk[:, outside.argmax()]
        raise PGCLError(f"Edge ({source}, {target}) is out of range: node ids run from 0 to {num_nodes - 1}.")


@kernel
def _count_degrees(pairs: np.ndarray, indptr: np.ndarray) -> None:
    for edge in range(len(pairs)):
        indptr[pairs[edge, 0] + 1] += 1
        indptr[pairs[edge, 1] + 1] += 1
    for node in range(1, len(indptr)):
        indptr[node] += indptr[node - 1]


@kernel
def _fill_rows(pairs: np.ndarray, cursor: np.ndarray, indices: np.ndarray) -> None:
    for edge in range(len(pairs)):
        for side in range(2):
            node = pairs[edge, side]
            indices[cursor[node]] = pairs[edge, 1 - side]
            cursor[node] += 1


@kernel
def _sort_and_deduplicate(indptr: np.ndarray, indices: np.ndarray) -> None:
    start = written = 0
    for node in range(len(indptr) - 1):
        row = indices[start : indptr[node + 1]]
        start = indptr[node + 1]
        row.sort()
        previous = -1
        for neighbor in row:
            if neighbor != previous:
                indices[written] = previous = neighbor
                written += 1
        indptr[node + 1] = written
