"""A batch in which half of the centres are the ends of short random walks from the other half."""

import numpy as np

from pgcl_dist.graph.store import GraphStore
from pgcl_dist.ops.jit import kernel
from pgcl_dist.ops.randomness import below, mix

MAX_STEPS = 4


def with_walk_ends(store: GraphStore, centres: np.ndarray, key: int) -> tuple[np.ndarray, np.ndarray]:
    """As many distinct centres, and the position of each one's partner. One without a partner is its own."""
    starts, spare = np.split(centres, [len(centres) // 2])
    ends = _walk(store.indptr, store.indices, starts, key)
    reached = np.setdiff1d(ends, starts)
    others = np.concatenate([reached, spare[~np.isin(spare, reached)]])[: len(spare)]
    # Walks end at hubs more often, so the two kinds alternate and every worker gets as much work.
    paired = np.empty_like(centres)
    paired[1::2], paired[::2] = starts, others
    order = paired.argsort()
    at_start, at_end = (order[paired.searchsorted(nodes, sorter=order)] for nodes in (starts, ends))
    partners = np.arange(len(paired))
    distinct, first = np.unique(at_end, return_index=True)
    partners[distinct], partners[at_start] = at_start[first], at_end
    return paired, partners


@kernel
def _walk(indptr: np.ndarray, indices: np.ndarray, starts: np.ndarray, key: int) -> np.ndarray:
    ends = starts.copy()
    for position, start in enumerate(starts):
        own_key = mix(key, start)
        for step in range(1 + below(own_key, MAX_STEPS)):
            first, degree = indptr[ends[position]], indptr[ends[position] + 1] - indptr[ends[position]]
            if degree:
                ends[position] = indices[first + below(mix(own_key, step + 1), degree)]
    return ends
