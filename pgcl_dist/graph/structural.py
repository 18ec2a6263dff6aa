"""Features for graphs that have none, from their edges alone."""

from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import scipy.sparse as sp

from pgcl_dist.graph.ids import has_id_codes, id_chunks
from pgcl_dist.graph.store import GraphStore
from pgcl_dist.ops.jit import kernel
from pgcl_dist.ops.mapper import RowMapper
from pgcl_dist.ops.propagation import Adjacency
from pgcl_dist.ops.randomness import mix
from pgcl_dist.ops.rows import Index, LazyRows, Rows
from pgcl_dist.storage.arrays import row_chunks, scratch_array

DEGREE_BOUNDS = np.array([1, 2, 3, 4, 5, 6, 8, 11, 16, 23, 32, 64, 128, 512, 4096])
POSITION_CHANNELS, POSITION_ROUNDS = 96, 4
_CODE_SEED, _CODE_BITS = 0x1D5, 24  # as many bits as a float32 holds exactly


def has_position_codes(store: GraphStore) -> bool:
    return store.has_structural_features and store.num_features > POSITION_CHANNELS


def structural_features(
    indptr: np.ndarray, indices: np.ndarray, with_position: bool, store_folder: Path
) -> Iterator[np.ndarray]:
    """Rows in chunks: a one-hot degree bucket, and the mix of buckets around the node.

    `with_position` adds random codes smoothed over the graph, so that nodes of one community look
    alike. They mean nothing from one graph of a set to the next, so sets go without.
    """
    num_nodes, buckets = len(indptr) - 1, len(DEGREE_BOUNDS) + 1
    adjacency = Adjacency(indptr, indices, RowMapper(store_folder))

    def one_hot(nodes: Index) -> np.ndarray:
        return _degree_buckets(adjacency.degrees(nodes))

    degree = adjacency.mapper.collect(LazyRows(one_hot, num_nodes))
    blocks: list[Rows] = [degree, adjacency.propagate(degree)]
    if with_position:
        codes, start = scratch_array(store_folder, (num_nodes, POSITION_CHANNELS)), 0
        for chunk in (
            _id_codes(id_chunks(store_folder)) if has_id_codes(store_folder) else _row_codes(num_nodes)
        ):
            codes[start : start + len(chunk)] = chunk
            start += len(chunk)
        blocks.append(adjacency.diffuse(codes, POSITION_ROUNDS))
    for rows in row_chunks(num_nodes, 2 * buckets + POSITION_CHANNELS):
        yield np.hstack([_unit(block[rows]) for block in blocks])


def late_features(edges: sp.csr_array, degrees: np.ndarray, old_x: np.ndarray, ids: pa.Array) -> np.ndarray:
    """Rows for nodes that join a stored graph. Their position codes are smoothed from their neighbours'.

    `edges` has a row for each. Its columns, and `degrees`, are for the nodes of `old_x` and then for these.
    """
    new, scale = slice(len(old_x), None), 1 / np.sqrt(degrees + 1)
    weights = (edges + sp.eye_array(*edges.shape, k=len(old_x))) * scale * scale[new, None]
    degree = _degree_buckets(degrees).astype(np.float32)
    own = _id_codes([pc.utf8_normalize(ids, "NFC")] if len(ids) else [])
    codes = np.vstack([old_x[:, -POSITION_CHANNELS:], *map(_unit, own)])
    for _ in range(POSITION_ROUNDS):
        codes[new] = weights @ codes
    return np.hstack([_unit(block) for block in (degree[new], weights @ degree, codes[new])])


def _degree_buckets(degrees: np.ndarray) -> np.ndarray:
    return DEGREE_BOUNDS.searchsorted(degrees, "right")[:, None] == np.arange(len(DEGREE_BOUNDS) + 1)


def _unit(rows: np.ndarray) -> np.ndarray:
    return rows / np.linalg.norm(rows, axis=1, keepdims=True)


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
