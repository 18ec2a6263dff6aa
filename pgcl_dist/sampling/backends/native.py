"""The default back end: numba on the memory-mapped store. A draw costs its fan-out, whatever the degree."""

import numpy as np

from pgcl_dist.ops.jit import kernel
from pgcl_dist.ops.randomness import below, mix
from pgcl_dist.ops.simd import at, inline, lesser, prefetch, signed
from pgcl_dist.sampling.backends import Graph, rows_by_relation
from pgcl_dist.sampling.induce import EMPTY, clear, find_cell, new_table

_SLACK, _FIRST_ROOM = 8, 128  # cells of the hash table for each node, and nodes of a subgraph


class Sampler:
    def __init__(self, graph: Graph, num_neighbors: list[int]) -> None:
        self.graph, self.fan_outs = graph, np.array(num_neighbors, np.int64)
        self._rows = rows_by_relation(graph)

    def __call__(self, centres: np.ndarray, key: int) -> tuple[np.ndarray, np.ndarray]:
        ptr, nodes = np.zeros(len(centres) + 1, np.int64), np.empty(0, np.int64)
        done, room, quotas = 0, _FIRST_ROOM, np.empty(self._rows[2], np.int64)
        while done < len(centres):
            spare = np.empty(ptr[done] + room + _FIRST_ROOM * (len(centres) - done), np.int64)
            nodes = np.concatenate([nodes[: ptr[done]], spare]) if done else spare
            scratch = new_table(room, _SLACK), np.empty(room, np.int64), quotas
            done = _sample(*self._rows, centres, self.fan_outs, key, *scratch, done, ptr, nodes)
            room *= 2
        return ptr, nodes[: ptr[-1]]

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
    table: np.ndarray,
    picks: np.ndarray,
    quotas: np.ndarray,
    done: int,
    ptr: np.ndarray,
    nodes: np.ndarray,
) -> int:
    """Fills in the subgraphs from `done` on. Returns where it stopped for want of room, or the end."""
    for subgraph in range(done, len(centres)):
        centre, first = centres[subgraph], ptr[subgraph]
        if first + len(picks) > len(nodes):
            return subgraph
        table[find_cell(table, nodes, centre)], nodes[first] = first, centre
        frontier, count, centre_key = first, first + 1, mix(key, centre)
        prefetch(indptr, centres[lesser(subgraph + 1, len(centres) - 1)] * relations)
        for fan_out in fan_outs:
            num_picks = 0
            # All of a hop's draws come first, so that their cache misses overlap.
            for slot in range(frontier, count):
                row, node_key = nodes[slot] * relations, mix(centre_key, nodes[slot])
                degree = indptr[row + relations] - indptr[row]
                wanted = degree if fan_out < 0 else lesser(fan_out, degree)
                if count - first + num_picks + wanted > len(picks):
                    return subgraph
                quotas[0] = wanted
                if relations > 1:
                    _deal(quotas, wanted, indptr, row, node_key)
                draw = 0
                for relation in range(relations):
                    start, stop = indptr[row + relation], indptr[row + relation + 1]
                    _choose(picks[num_picks:], draw, quotas[relation], start, stop - start, node_key)
                    draw += quotas[relation]
                for pick in range(num_picks, num_picks + wanted):
                    prefetch(indices, picks[at(pick)])
                num_picks += wanted
            frontier = count
            for pick in range(num_picks):
                node = signed(indices[at(picks[pick])])
                prefetch(indptr, node * relations)
                cell = find_cell(table, nodes, node)
                if table[cell] == EMPTY:
                    table[cell], nodes[at(count)] = count, node
                    count += 1
        clear(table, nodes, first, count)
        ptr[subgraph + 1] = count
    return len(centres)


@inline
def _choose(picks: np.ndarray, first: int, wanted: int, start: int, degree: int, key: int) -> None:
    """`picks[first:]` get `wanted` of `degree` positions from `start`, uniformly, by Floyd's algorithm."""
    for draw in range(first, first + wanted):
        last = degree - wanted + draw - first
        picks[at(draw)] = start + last
        if wanted < degree:
            pick, is_new = start + below(mix(key, draw), last + 1), True
            for earlier in range(first, draw):
                is_new &= picks[at(earlier)] != pick
            if is_new:
                picks[at(draw)] = pick


@inline
def _deal(quotas: np.ndarray, wanted: int, indptr: np.ndarray, row: int, key: int) -> None:
    """Deals draws out to relations in rounds. A last round that does not reach all begins at a random one."""
    for relation in range(len(quotas)):
        quotas[relation] = 0
    left = wanted
    while left:
        waiting = 0
        for relation in range(len(quotas)):
            waiting += quotas[relation] < indptr[row + relation + 1] - indptr[row + relation]
        turn = below(mix(key, -1), waiting)
        for relation in range(len(quotas)):
            if quotas[relation] < indptr[row + relation + 1] - indptr[row + relation]:
                quotas[relation] += turn % waiting < left
                turn += 1
        left -= lesser(left, waiting)
