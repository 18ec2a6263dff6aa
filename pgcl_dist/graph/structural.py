"""Features for graphs that have none, from their edges alone."""

from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa

from pgcl_dist.graph.ids import has_id_codes, id_chunks
from pgcl_dist.ops.jit import kernel
from pgcl_dist.ops.propagation import propagate
from pgcl_dist.ops.randomness import mix
from pgcl_dist.storage.arrays import create_array, row_chunks
from pgcl_dist.storage.files import scratch_folder

DEGREE_BOUNDS = np.array([1, 2, 3, 4, 5, 6, 8, 11, 16, 23, 32, 64, 128, 512, 4096])
POSITION_CHANNELS, POSITION_ROUNDS = 96, 4
_CODE_SEED, _CODE_BITS = 0x1D5, 24  # as many bits as a float32 holds exactly


def structural_features(
    indptr: np.ndarray, indices: np.ndarray, with_position: bool, store_folder: Path
) -> Iterator[np.ndarray]:
    """Rows in chunks: a one-hot degree bucket, and the mix of buckets around the node.

    `with_position` adds random codes smoothed over the graph, so that nodes of one community look
    alike. They mean nothing from one graph of a set to the next, so sets go without.
    """
    num_nodes, buckets = len(indptr) - 1, len(DEGREE_BOUNDS) + 1
    with scratch_folder(store_folder) as folder:
        degree, around = (create_array(folder / f"degree{i}.npy", (num_nodes, buckets)) for i in range(2))
        for rows in row_chunks(num_nodes, buckets):
            bucket = np.searchsorted(DEGREE_BOUNDS, indptr[1:][rows] - indptr[:-1][rows], side="right")
            degree[rows] = bucket[:, None] == np.arange(buckets)
        blocks = [degree, propagate(indptr, indices, degree, around)]
        if with_position:
            codes = (
                _id_codes(id_chunks(store_folder)) if has_id_codes(store_folder) else _row_codes(num_nodes)
            )
            blocks.append(_smoothed(indptr, indices, codes, folder))
        for rows in row_chunks(num_nodes, sum(block.shape[1] for block in blocks)):
            yield np.hstack([b[rows] / np.linalg.norm(b[rows], axis=1, keepdims=True) for b in blocks])


def _smoothed(
    indptr: np.ndarray, indices: np.ndarray, chunks: Iterable[np.ndarray], folder: Path
) -> np.ndarray:
    shape, start = (len(indptr) - 1, POSITION_CHANNELS), 0
    codes, spare = (create_array(folder / f"position{i}.npy", shape) for i in range(2))
    for chunk in chunks:
        codes[start : start + len(chunk)] = chunk
        start += len(chunk)
    for _ in range(POSITION_ROUNDS):
        codes, spare = propagate(indptr, indices, codes, spare), codes
    return codes


def _row_codes(num_nodes: int) -> Iterator[np.ndarray]:
    generator = np.random.default_rng(0)
    for rows in row_chunks(num_nodes, POSITION_CHANNELS):
        yield generator.standard_normal((rows.stop - rows.start, POSITION_CHANNELS), dtype=np.float32)


def _id_codes(chunks: Iterable[pa.LargeStringArray]) -> Iterator[np.ndarray]:
    for ids in chunks:
        _, offsets, text = ids.buffers()
        bounds = np.frombuffer(offsets, np.int64)[ids.offset :][: len(ids) + 1]
        yield _hash_codes(bounds, np.frombuffer(text, np.uint8))


@kernel
def _hash_codes(bounds: np.ndarray, text: np.ndarray) -> np.ndarray:
    """Uniform about zero, from each id's UTF-8 bytes. Saved prompts rely on these very numbers."""
    codes = np.empty((len(bounds) - 1, POSITION_CHANNELS), np.float32)
    for node in range(len(codes)):
        key = mix(_CODE_SEED, bounds[node + 1] - bounds[node])
        for byte in text[bounds[node] : bounds[node + 1]]:
            key = mix(key, np.int64(byte))
        for channel in range(POSITION_CHANNELS):
            codes[node, channel] = (mix(key, channel) >> (64 - _CODE_BITS)) / 2 ** (_CODE_BITS - 1)
    return codes
