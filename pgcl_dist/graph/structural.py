"""Features for graphs that have none, from their edges alone."""

from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import numpy as np
import scipy.sparse as sp

from pgcl_dist.graph.ids import has_id_codes, id_chunks, node_keys
from pgcl_dist.graph.node_types import POSITION_CHANNELS, NodeType, stored_as
from pgcl_dist.graph.store import NODE_TYPES, GraphStore
from pgcl_dist.ops.jit import kernel
from pgcl_dist.ops.propagation import Adjacency
from pgcl_dist.ops.randomness import mix
from pgcl_dist.ops.rows import Index, LazyRows, RowMapper, Rows
from pgcl_dist.storage.arrays import open_array, row_chunks, scratch_array

DEGREE_BOUNDS = np.array([1, 2, 3, 4, 5, 6, 8, 11, 16, 23, 32, 64, 128, 512, 4096])
POSITION_ROUNDS = 4
_CODE_BITS = 24  # as many as a float32 holds exactly


def has_codes(kind: NodeType) -> bool:
    return kind.is_structural and kind.width > POSITION_CHANNELS


def has_position_codes(store: GraphStore) -> bool:
    return all(map(has_codes, store.types))


def position_codes(store: GraphStore, nodes: np.ndarray) -> np.ndarray:
    """Of a store that has them. A node's row is zero outside the columns of its type."""
    x = stored_as(False, store.x[nodes])
    return np.sum([x[:, kind.columns][:, -POSITION_CHANNELS:] for kind in store.types], axis=0)


def structural_features(
    indptr: np.ndarray,
    indices: np.ndarray,
    with_position: bool,
    store_folder: Path,
    types: Sequence[NodeType] = (),
) -> Callable[[slice], np.ndarray]:
    """The rows of a range: a one-hot degree bucket, and the mix of buckets around the node.

    `with_position` adds random codes smoothed over the graph, so that nodes of one community look
    alike. They mean nothing from one graph of a set to the next, so sets go without.
    """
    num_nodes = len(indptr) - 1
    adjacency = Adjacency(indptr, indices, RowMapper(store_folder))

    def one_hot(nodes: Index) -> np.ndarray:
        return _degree_buckets(adjacency.degrees(nodes))

    degree = adjacency.mapper.collect(LazyRows(one_hot, num_nodes))
    blocks: list[Rows] = [degree, adjacency.propagate(degree)]
    if with_position:
        codes, start = scratch_array(store_folder, (num_nodes, POSITION_CHANNELS)), 0
        for chunk in _id_codes(store_folder, types) if has_id_codes(store_folder) else _row_codes(num_nodes):
            codes[start : start + len(chunk)] = chunk
            start += len(chunk)
        blocks.append(adjacency.diffuse(codes, POSITION_ROUNDS))
    return lambda rows: np.hstack([_unit(block[rows]) for block in blocks])


def late_features(
    edges: sp.csr_array, degrees: np.ndarray, old_codes: np.ndarray | None, keys: np.ndarray
) -> np.ndarray:
    """Rows for nodes that join a stored graph. Any position codes are smoothed from their neighbours'.

    `edges` has a row for each. Its columns, and `degrees`, are for some old nodes and then for these.
    """
    new, scale = slice(len(degrees) - len(keys), None), 1 / np.sqrt(degrees + 1)
    weights = (edges + sp.eye_array(*edges.shape, k=new.start)) * scale * scale[new, None]
    degree = _degree_buckets(degrees).astype(np.float32)
    blocks = [degree[new], weights @ degree]
    if old_codes is not None:
        codes = np.vstack([old_codes, _unit(_hash_codes(keys))])
        for _ in range(POSITION_ROUNDS):
            codes[new] = weights @ codes
        blocks.append(codes[new])
    return np.hstack([_unit(block) for block in blocks])


def _degree_buckets(degrees: np.ndarray) -> np.ndarray:
    return DEGREE_BOUNDS.searchsorted(degrees, "right")[:, None] == np.arange(len(DEGREE_BOUNDS) + 1)


def _unit(rows: np.ndarray) -> np.ndarray:
    return rows / np.linalg.norm(rows, axis=1, keepdims=True)


def _row_codes(num_nodes: int) -> Iterator[np.ndarray]:
    generator = np.random.default_rng(0)
    for rows in row_chunks(num_nodes, POSITION_CHANNELS):
        yield generator.standard_normal((rows.stop - rows.start, POSITION_CHANNELS), dtype=np.float32)


def _id_codes(store_folder: Path, types: Sequence[NodeType]) -> Iterator[np.ndarray]:
    node_types = open_array(store_folder / NODE_TYPES) if types else None
    keys = node_keys(id_chunks(store_folder), types, node_types)
    return (_hash_codes(keys[part]) for part in row_chunks(len(keys), POSITION_CHANNELS))


@kernel
def _hash_codes(keys: np.ndarray) -> np.ndarray:
    """Uniform about zero. Saved prompts rely on these very numbers."""
    codes = np.empty((len(keys), POSITION_CHANNELS), np.float32)
    for node, key in enumerate(keys):
        for channel in range(POSITION_CHANNELS):
            codes[node, channel] = (mix(key, channel) >> (64 - _CODE_BITS)) / 2 ** (_CODE_BITS - 1)
    return codes
