"""Features for graphs that have none, from their edges alone."""

import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from pgcl_dist.ops.propagation import propagate
from pgcl_dist.storage.arrays import create_array, row_chunks

DEGREE_BOUNDS = np.array([1, 2, 3, 4, 5, 6, 8, 11, 16, 23, 32, 64, 128, 512, 4096])
POSITION_CHANNELS, POSITION_ROUNDS = 96, 4


def structural_features(
    indptr: np.ndarray, indices: np.ndarray, with_position: bool, scratch: Path
) -> Iterator[np.ndarray]:
    """Rows in chunks: a one-hot degree bucket, and the mix of buckets around the node.

    `with_position` adds random codes smoothed over the graph, so that nodes of one community look
    alike. They mean nothing from one graph of a set to the next, so sets go without.
    """
    num_nodes, buckets = len(indptr) - 1, len(DEGREE_BOUNDS) + 1
    with tempfile.TemporaryDirectory(dir=scratch) as folder:
        degree, around = (
            create_array(Path(folder, f"degree{i}.npy"), (num_nodes, buckets)) for i in range(2)
        )
        for rows in row_chunks(num_nodes, buckets):
            bucket = np.searchsorted(DEGREE_BOUNDS, indptr[1:][rows] - indptr[:-1][rows], side="right")
            degree[rows] = bucket[:, None] == np.arange(buckets)
        blocks = [degree, propagate(indptr, indices, degree, around)]
        if with_position:
            blocks.append(_positions(indptr, indices, Path(folder)))
        for rows in row_chunks(num_nodes, sum(block.shape[1] for block in blocks)):
            yield np.hstack([b[rows] / np.linalg.norm(b[rows], axis=1, keepdims=True) for b in blocks])


def _positions(indptr: np.ndarray, indices: np.ndarray, folder: Path) -> np.ndarray:
    shape = len(indptr) - 1, POSITION_CHANNELS
    codes, spare = (create_array(folder / f"position{i}.npy", shape) for i in range(2))
    generator = np.random.default_rng(0)
    for rows in row_chunks(*shape):
        codes[rows] = generator.standard_normal(codes[rows].shape, dtype=np.float32)
    for _ in range(POSITION_ROUNDS):
        codes, spare = propagate(indptr, indices, codes, spare), codes
    return codes
