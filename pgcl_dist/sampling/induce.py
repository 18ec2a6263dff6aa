"""Kernels that find the edges among sampled nodes (eq. 4), and turn them into normalised CSR matrices.

A *slot* is one node of one subgraph. Nodes are looked up in a hash table that is sized by the batch, since a
marker for each node of the graph would make a step cost O(N).
"""

import numpy as np
from numba.extending import register_jitable

from pgcl_dist.ops.jit import kernel
from pgcl_dist.ops.randomness import edge_key, mix, survives
from pgcl_dist.ops.simd import at, inline, prefetch

EMPTY = -1  # a cell of the hash table that holds no node
# A row this many times longer than the subgraph is a hub's: it is searched, never scanned.
HUB_RATIO = 4
_AHEAD = 12  # slots between asking for a row and reading it
_CANDIDATES = 512  # possible edges that are checked together


@register_jitable
def new_table(num_nodes: int, slack: int) -> np.ndarray:
    """An empty hash table with at least `slack` cells a node. A cell holds a position in a list of nodes."""
    size = 64
    while size < slack * num_nodes:
        size *= 2
    return np.full(size, EMPTY, np.int32)


@inline
def find_cell(table: np.ndarray, nodes: np.ndarray, node: int) -> int:
    """The cell that holds the position of `node` in `nodes`, or the empty one where it would go."""
    mask = np.uint64(len(table) - 1)
    cell = (np.uint64(node) * np.uint64(0x9E3779B97F4A7C15) >> np.uint64(32)) & mask
    while table[cell] != EMPTY and nodes[np.uint32(table[cell])] != node:
        cell = (cell + np.uint64(1)) & mask
    return cell  # type: ignore[return-value]


@register_jitable
def clear(table: np.ndarray, nodes: np.ndarray, start: int, stop: int) -> None:
    """Remove `nodes[start:stop]`; last in, first out, so that no probe chain is cut before its end."""
    for position in range(stop - 1, start - 1, -1):
        table[find_cell(table, nodes, nodes[position])] = EMPTY


@register_jitable
def grown(array: np.ndarray, length: int) -> np.ndarray:
    """The array with room for `length` entries."""
    if length <= len(array):
        return array
    larger = np.empty(2 * length, array.dtype)
    for position in range(len(array)):
        larger[position] = array[position]
    return larger


@kernel
def induce(indptr: np.ndarray, indices: np.ndarray, ptr: np.ndarray, nodes: np.ndarray) -> np.ndarray:
    """Returns `[edges, 2]` slots: every edge between two nodes of one subgraph, once.

    `indptr` and `indices` are the graph's sorted CSR, and subgraph `i` has `nodes[ptr[i]:ptr[i + 1]]`. A
    Bloom filter with one hash spares most neighbours the look-up in the table.
    """
    largest = 1
    for subgraph in range(len(ptr) - 1):
        largest = max(largest, ptr[subgraph + 1] - ptr[subgraph])
    starts, degrees = np.empty_like(nodes), np.empty_like(nodes)
    for slot in range(len(nodes)):  # a loop of its own, so that the cache misses overlap
        starts[slot], degrees[slot] = indptr[at(nodes[slot])], indptr[at(nodes[slot] + 1)]
        degrees[slot] -= starts[slot]
    table = new_table(largest, 16 if largest < 4096 else 4)
    bloom = np.zeros(8 * len(table), np.uint8)
    hubs, found = np.empty(largest, np.int64), np.empty(HUB_RATIO * largest + _CANDIDATES, np.int64)
    pairs, count = np.empty(4 * len(nodes), np.int64), 0
    for subgraph in range(len(ptr) - 1):
        first, last = ptr[subgraph], ptr[subgraph + 1]
        hub_degree, num_hubs, num_found = HUB_RATIO * (last - first), 0, 0
        for slot in range(first, last):
            table[find_cell(table, nodes, nodes[slot])] = slot
            bloom[nodes[slot] & (len(bloom) - 1)] = 1
        for slot in range(first, last):
            ahead = min(slot + _AHEAD, len(nodes) - 1)
            for entry in range(0, degrees[ahead] if degrees[ahead] <= hub_degree else 0, 16):
                prefetch(indices, starts[ahead] + entry)
            if degrees[slot] > hub_degree:
                hubs[num_hubs] = slot
                num_hubs += 1
            else:
                num_found = _filter_neighbors(
                    indices, starts[slot], degrees[slot], bloom, slot, found, num_found
                )
            if num_found < _CANDIDATES and slot < last - 1:
                continue
            if count + 2 * num_found > len(pairs):
                pairs = grown(pairs, count + 2 * num_found)
            for candidate in range(num_found):
                one, node = found[candidate] >> 32, found[candidate] & 0xFFFFFFFF
                other = table[find_cell(table, nodes, node)]
                if other != EMPTY:
                    pairs[at(count)], pairs[at(count + 1)] = one, other
                    count += 2 * ((other > one) | (degrees[at(other)] > hub_degree))
            num_found = 0
        # The scans above find a hub's edges to all but other hubs.
        done = 1
        while done < num_hubs:
            stop = min(num_hubs, done + 1 + _CANDIDATES // num_hubs)
            if count + 2 * stop * (stop - done) > len(pairs):
                pairs = grown(pairs, count + 2 * stop * (stop - done))
            count, done = _join_hubs(indices, nodes, starts, degrees, hubs[:stop], done, pairs, count), stop
        clear(table, nodes, first, last)
        for slot in range(first, last):
            bloom[nodes[slot] & (len(bloom) - 1)] = 0
    return pairs[:count].reshape(-1, 2)


@inline
def _filter_neighbors(
    indices: np.ndarray, start: int, degree: int, bloom: np.ndarray, slot: int, found: np.ndarray, count: int
) -> int:
    """Append the neighbours that may be in the set, each with `slot`. Few are, so there is no branch."""
    for entry in range(start, start + degree):
        node = np.int64(indices[at(entry)])
        found[at(count)] = slot << 32 | node
        count += bloom[at(node & (len(bloom) - 1))]
    return count


@kernel
def _join_hubs(
    indices: np.ndarray,
    nodes: np.ndarray,
    starts: np.ndarray,
    degrees: np.ndarray,
    hubs: np.ndarray,
    done: int,
    pairs: np.ndarray,
    count: int,
) -> int:
    """Append the edges from `hubs[done:]` to earlier ones. Searches go in step, so their misses overlap."""
    searches, size, longest = np.empty((len(hubs) * (len(hubs) - done), 5), np.int64), 0, 0
    for position in range(done, len(hubs)):
        for earlier in range(position):
            one, other = hubs[position], hubs[earlier]
            shorter = one if degrees[one] <= degrees[other] else other
            searches[size] = starts[shorter], degrees[shorter], nodes[one + other - shorter], one, other
            size, longest = size + 1, max(longest, degrees[shorter])
    while longest > 1:
        for search in range(size):
            half = searches[search, 1] >> 1
            searches[search, 0] += half * (indices[at(searches[search, 0] + half)] <= searches[search, 2])
            searches[search, 1] -= half
            prefetch(indices, searches[search, 0] + (searches[search, 1] >> 1))
        longest -= longest >> 1
    for search in range(size):
        pairs[count], pairs[count + 1] = searches[search, 3], searches[search, 4]
        count += 2 * (indices[searches[search, 0]] == searches[search, 2])
    return count


@kernel
def drop_edges(
    pairs: np.ndarray, nodes: np.ndarray, slot_centre: np.ndarray, key: int, threshold: int
) -> np.ndarray:
    """The rows of `pairs` that survive eq. 13. Each subgraph draws its own."""
    kept, count = np.empty_like(pairs), 0
    for edge in range(len(pairs)):
        one, other = pairs[edge, 0], pairs[edge, 1]
        smaller, larger = min(nodes[one], nodes[other]), max(nodes[one], nodes[other])
        kept[count, 0], kept[count, 1] = one, other
        count += survives(edge_key(mix(key, slot_centre[one]), smaller, larger), threshold)
    return kept[:count]


@kernel
def normalised_csr(pairs: np.ndarray, num_slots: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """`D^-1/2 (A + I) D^-1/2` of the edges `pairs`, as indptr, indices and weights, diagonal first."""
    indptr = np.zeros(num_slots + 1, np.int64)
    for edge in range(len(pairs)):
        indptr[pairs[edge, 0] + 1] += 1
        indptr[pairs[edge, 1] + 1] += 1
    size = num_slots + 2 * len(pairs)
    indices, weights = np.empty(size, np.int64), np.empty(size, np.float32)
    scale, cursor = np.empty(num_slots, np.float32), np.empty(num_slots, np.int64)
    for slot in range(num_slots):
        scale[slot] = 1 / np.sqrt(np.float32(indptr[slot + 1] + 1))
        indptr[slot + 1] += indptr[slot] + 1
        indices[indptr[slot]], weights[indptr[slot]] = slot, scale[slot] * scale[slot]
        cursor[slot] = indptr[slot] + 1
    for edge in range(len(pairs)):
        for side in range(2):
            one, other = pairs[edge, side], pairs[edge, 1 - side]
            indices[cursor[one]], weights[cursor[one]] = other, scale[one] * scale[other]
            cursor[one] += 1
    return indptr, indices, weights


@kernel
def distinct_nodes(ptr: np.ndarray, nodes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """`n_id`, which starts with the centres, and each slot's position in it. Centres are distinct."""
    table, n_id, slot_node = new_table(len(nodes), 2), np.empty_like(nodes), np.empty_like(nodes)
    count = len(ptr) - 1
    for subgraph in range(count):
        table[find_cell(table, n_id, nodes[ptr[subgraph]])] = subgraph
        n_id[subgraph] = nodes[ptr[subgraph]]
    for slot, node in enumerate(nodes):
        cell = find_cell(table, n_id, node)
        if table[cell] == EMPTY:
            table[cell], n_id[count] = count, node
            count += 1
        slot_node[slot] = table[cell]
    return n_id[:count], slot_node


@kernel
def slots_by_node(slot_node: np.ndarray, num_nodes: int) -> tuple[np.ndarray, np.ndarray]:
    """The inverse of `slot_node` as CSR, so that gradients are summed per node in a fixed order."""
    indptr, slots = np.zeros(num_nodes + 2, np.int64), np.empty_like(slot_node)
    for node in slot_node:
        indptr[node + 2] += 1
    for node in range(num_nodes):
        indptr[node + 2] += indptr[node + 1]
    for slot, node in enumerate(slot_node):
        slots[indptr[node + 1]] = slot
        indptr[node + 1] += 1
    return indptr[:-1], slots
