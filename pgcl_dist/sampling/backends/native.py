"""The default back end: numba on the memory-mapped store. A draw costs its fan-out, whatever the degree."""

import numpy as np

from pgcl_dist.ops.jit import kernel
from pgcl_dist.ops.randomness import below, mix
from pgcl_dist.sampling.backends import Graph, rows_by_relation
from pgcl_dist.sampling.induce import EMPTY, clear, find_cell, grown, new_table

_SLACK = 4


class Sampler:
    def __init__(self, graph: Graph, num_neighbors: list[int]) -> None:
        self.graph, self.fan_outs = graph, np.array(num_neighbors, np.int64)
        self._rows = rows_by_relation(graph)

    def __call__(self, centres: np.ndarray, key: int) -> tuple[np.ndarray, np.ndarray]:
        return _sample(*self._rows, centres, self.fan_outs, key)

    def __reduce__(self) -> tuple[type, tuple[Graph, list[int]]]:
        return Sampler, (self.graph, self.fan_outs.tolist())  # a store is mapped again, not copied


@kernel
def _sample(
    indptr: np.ndarray,
    indices: np.ndarray,
    relations: int,
    centres: np.ndarray,
    fan_outs: np.ndarray,
    key: int,
) -> tuple[np.ndarray, np.ndarray]:
    ptr = np.zeros(len(centres) + 1, np.int64)
    nodes, picks = np.empty(32 * len(centres) + 1, np.int64), np.empty(64, np.int64)
    table, quotas = new_table(256, _SLACK), np.empty(relations, np.int64)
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
                row, node_key = nodes[slot] * relations, mix(centre_key, nodes[slot])
                degree = indptr[row + relations] - indptr[row]
                wanted = degree if fan_out < 0 else min(fan_out, degree)
                if count + wanted > len(nodes) or wanted > len(picks):
                    nodes, picks = grown(nodes, count + wanted), grown(picks, wanted)
                if _SLACK * (count + wanted - first) > len(table):
                    table = new_table(count + wanted - first, 2 * _SLACK)
                    for member in range(first, count):
                        table[find_cell(table, nodes, nodes[member])] = member
                if relations == 1:
                    _choose(picks, 0, wanted, indptr[row], degree, node_key)
                else:
                    _choose_by_relation(picks, quotas, wanted, indptr[row : row + relations + 1], node_key)
                for pick in range(wanted):  # a loop of its own, so that the cache misses overlap
                    picks[pick] = indices[picks[pick]]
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
def _choose(picks: np.ndarray, first: int, wanted: int, start: int, degree: int, key: int) -> None:
    """`picks[first:]` get `wanted` of `degree` positions from `start`, uniformly, by Floyd's algorithm."""
    for draw in range(first, first + wanted):
        last = degree - wanted + draw - first
        picks[draw] = start + last
        if wanted < degree:
            pick, is_new = start + below(mix(key, draw), last + 1), True
            for earlier in range(first, draw):
                is_new &= picks[earlier] != pick
            if is_new:
                picks[draw] = pick


@kernel
def _choose_by_relation(
    picks: np.ndarray, quotas: np.ndarray, wanted: int, bounds: np.ndarray, key: int
) -> None:
    """Draws are dealt out in rounds. A last round that does not reach all begins at a random relation."""
    quotas[:], left = 0, wanted
    while left:
        waiting = 0
        for relation in range(len(quotas)):
            waiting += quotas[relation] < bounds[relation + 1] - bounds[relation]
        turn = below(mix(key, -1), waiting)
        for relation in range(len(quotas)):
            if quotas[relation] < bounds[relation + 1] - bounds[relation]:
                quotas[relation] += turn % waiting < left
                turn += 1
        left -= min(left, waiting)
    first = 0
    for relation, quota in enumerate(quotas):
        _choose(picks, first, quota, bounds[relation], bounds[relation + 1] - bounds[relation], key)
        first += quota
