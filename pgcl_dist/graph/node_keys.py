"""A number for each node that follows its type and id, and not its row. Saved prompts rely on these."""

from collections.abc import Iterable, Sequence

import numpy as np
import pyarrow as pa

from pgcl_dist.graph.ids import InstanceIds, Texts, composed
from pgcl_dist.graph.node_types import NodeType
from pgcl_dist.ops.jit import kernel
from pgcl_dist.ops.randomness import mix

_SEED = 0x1D5


def node_keys(
    chunks: Iterable[Texts], types: Sequence[NodeType], node_types: np.ndarray | None
) -> np.ndarray:
    keys = _keys(chunks)
    if node_types is None:
        return keys
    return mix(keys, _keys([pa.array([kind.name for kind in types])])[node_types])


def keys_of(ids: InstanceIds) -> np.ndarray:
    return node_keys([ids.take()], ids.store.types, ids.node_types)


def find_keys(keys: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    """For each of `keys`, its place in `wanted`, which are distinct; or -1."""
    if not len(wanted):
        return np.full(len(keys), -1)
    order = wanted.argsort()
    places = order[wanted.searchsorted(keys, sorter=order) % len(wanted)]
    return np.where(wanted[places] == keys, places, -1)


def _keys(chunks: Iterable[Texts]) -> np.ndarray:
    keys = [np.zeros(0, np.int64)]
    for ids in (part for chunk in chunks if len(chunk) for part in pa.chunked_array(composed(chunk)).chunks):
        if len(ids):
            _, offsets, text = ids.buffers()
            bounds = np.frombuffer(offsets, np.int64)[ids.offset :][: len(ids) + 1]
            keys.append(_hash(bounds, np.frombuffer(text, np.uint8)))
    return np.concatenate(keys)


@kernel
def _hash(bounds: np.ndarray, text: np.ndarray) -> np.ndarray:
    keys = np.empty(len(bounds) - 1, np.int64)
    for node in range(len(keys)):
        key = mix(_SEED, bounds[node + 1] - bounds[node])
        for byte in text[bounds[node] : bounds[node + 1]]:
            key = mix(key, np.int64(byte))
        keys[node] = key
    return keys
