"""The default back end: numba on the memory-mapped store. A draw costs its fan-out, whatever the degree."""

import numpy as np

from pgcl_dist.ops.jit import kernel
from pgcl_dist.ops.randomness import below, mix
from pgcl_dist.sampling.backends import Graph
from pgcl_dist.sampling.node_table import EMPTY, clear, find_cell, grown, new_table

_SLACK = 4


class Sampler:
    def __init__(self, graph: Graph, num_neighbors: list[int]) -> None:
        self.graph, self.fan_outs = graph, np.array(num_neighbors, np.int64)

    def __call__(self, centres: np.ndarray, key: int) -> tuple[np.ndarray, np.ndarray]:
        return _sample(self.graph.indptr, self.graph.indices, centres, self.fan_outs, key)


@kernel
def _sample(
    indptr: np.ndarray, indices: np.ndarray, centres: np.ndarray, fan_outs: np.ndarray, key: int
) -> tuple[np.ndarray, np.ndarray]:
    ptr = np.zeros(len(centres) + 1, np.int64)
    nodes, picks = np.empty(32 * len(centres) + 1, np.int64), np.empty(64, np.int64)
    table = new_table(256, _SLACK)
    count = 0
    for subgraph, centre in enumerate(centres):
        first = frontier = count
        nodes = grown(nodes, count + 1)
        table[find_cell(table, nodes, centre)] = count
        nodes[count] = centre
        count += 1
        centre_key = mix(key, centre)
        for fan_out in fan_outs:
            frontier_end = count
            for slot in range(frontier, frontier_end):
                start, degree = indptr[nodes[slot]], indptr[nodes[slot] + 1] - indptr[nodes[slot]]
                wanted = degree if fan_out < 0 else min(fan_out, degree)
                if count + wanted > len(nodes) or wanted > len(picks):
                    nodes, picks = grown(nodes, count + wanted), grown(picks, wanted)
                if _SLACK * (count + wanted - first) > len(table):
                    table = new_table(count + wanted - first, 2 * _SLACK)
                    for member in range(first, count):
                        table[find_cell(table, nodes, nodes[member])] = member
                _choose(picks, wanted, degree, mix(centre_key, nodes[slot]))
                for pick in range(wanted):  # a loop of its own, so that the cache misses overlap
                    picks[pick] = indices[start + picks[pick]]
                for pick in range(wanted):
                    cell = find_cell(table, nodes, picks[pick])
                    if table[cell] == EMPTY:
                        table[cell], nodes[count] = count, picks[pick]
                        count += 1
            frontier = frontier_end
        clear(table, nodes, first, count)
        ptr[subgraph + 1] = count
    return ptr, nodes[:count]


@kernel
def _choose(picks: np.ndarray, wanted: int, degree: int, key: int) -> None:
    """`wanted` of `degree` positions, uniformly and without replacement, by Floyd's algorithm."""
    for draw in range(wanted):
        last = degree - wanted + draw
        picks[draw] = last
        if wanted < degree:
            pick, is_new = below(mix(key, draw), last + 1), True
            for earlier in range(draw):
                is_new &= picks[earlier] != pick
            if is_new:
                picks[draw] = pick
