"""Kernels that find the edges among sampled nodes (eq. 4), and turn them into normalised CSR matrices.

A *slot* is one node of one subgraph. Nodes are looked up in a hash table that is sized by the batch, since a
marker for each node of the graph would make a step cost O(N). The kernels allocate nothing, which would take
numba longer to compile than all their loops.
"""

import numpy as np

from pgcl_dist.ops.jit import kernel
from pgcl_dist.ops.randomness import edge_key, mix, survives
from pgcl_dist.ops.simd import at, inline, lesser, prefetch

EMPTY = -1  # a cell of the hash table that holds no node
# A row this many times longer than the subgraph is a hub's: it is searched, never scanned.
HUB_RATIO = 4
_AHEAD = 12  # slots between asking for a row and reading it
_CANDIDATES = 512  # possible edges that are checked together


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


@inline
def clear(table: np.ndarray, nodes: np.ndarray, start: int, stop: int) -> None:
    """Remove `nodes[start:stop]`; last in, first out, so that no probe chain is cut before its end."""
    for position in range(stop - 1, start - 1, -1):
        table[find_cell(table, nodes, nodes[position])] = EMPTY


def induce(indptr: np.ndarray, indices: np.ndarray, ptr: np.ndarray, nodes: np.ndarray) -> np.ndarray:
    """Returns `[edges, 2]` slots: every edge between two nodes of one subgraph, once.

    `indptr` and `indices` are the graph's sorted CSR, and subgraph `i` has `nodes[ptr[i]:ptr[i + 1]]`.
    """
    largest, starts = int(np.diff(ptr).max(initial=1)), indptr.take(nodes).astype(np.int64, copy=False)
    degrees = indptr[1:].take(nodes) - starts
    hubs, found = np.empty(largest, np.int64), np.empty(HUB_RATIO * largest + _CANDIDATES, np.int64)
    searches = np.empty((largest + _CANDIDATES, 5), np.int64)
    pieces, done, room = [np.empty(0, np.int64)], 0, 4 * len(nodes) + 4 * _CANDIDATES
    while done < len(ptr) - 1:
        table, pairs = new_table(largest, 16 if largest < 4096 else 4), np.empty(room, np.int64)
        scratch = table, np.zeros(8 * len(table), np.uint8), hubs, found, searches
        done, count = _induce(indices, ptr, nodes, starts, degrees, *scratch, done, pairs)
        pieces.append(pairs[:count])
        room *= 2
    return (pieces[1] if len(pieces) == 2 else np.concatenate(pieces)).reshape(-1, 2)


@kernel
def _induce(
    indices: np.ndarray,
    ptr: np.ndarray,
    nodes: np.ndarray,
    starts: np.ndarray,
    degrees: np.ndarray,
    table: np.ndarray,
    bloom: np.ndarray,
    hubs: np.ndarray,
    found: np.ndarray,
    searches: np.ndarray,
    start: int,
    pairs: np.ndarray,
) -> tuple[int, int]:
    """Takes the subgraphs from `start` on while `pairs` has room. Returns where it stopped, in each of them.

    A Bloom filter with one hash spares most neighbours the look-up in the table.
    """
    count = 0
    for subgraph in range(start, len(ptr) - 1):
        first, last, before = ptr[subgraph], ptr[subgraph + 1], count
        hub_degree, num_hubs, num_found = HUB_RATIO * (last - first), 0, 0
        for slot in range(first, last):
            table[find_cell(table, nodes, nodes[slot])] = slot
            bloom[nodes[slot] & (len(bloom) - 1)] = 1
        for slot in range(first, last):
            ahead = lesser(slot + _AHEAD, len(nodes) - 1)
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
                return subgraph, before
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
            stop = lesser(num_hubs, done + 1 + _CANDIDATES // num_hubs)
            if count + 2 * stop * (stop - done) > len(pairs):
                return subgraph, before
            count = _join_hubs(indices, nodes, starts, degrees, hubs[:stop], done, searches, pairs, count)
            done = stop
        clear(table, nodes, first, last)
        for slot in range(first, last):
            bloom[nodes[slot] & (len(bloom) - 1)] = 0
    return len(ptr) - 1, count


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


@inline
def _join_hubs(
    indices: np.ndarray,
    nodes: np.ndarray,
    starts: np.ndarray,
    degrees: np.ndarray,
    hubs: np.ndarray,
    done: int,
    searches: np.ndarray,
    pairs: np.ndarray,
    count: int,
) -> int:
    """Append the edges from `hubs[done:]` to earlier ones. Searches go in step, so their misses overlap."""
    size, longest = 0, 0
    for position in range(done, len(hubs)):
        for earlier in range(position):
            one, other = hubs[position], hubs[earlier]
            shorter = one if degrees[one] <= degrees[other] else other
            searches[size, 0], searches[size, 1] = starts[shorter], degrees[shorter]
            searches[size, 2], searches[size, 3], searches[size, 4] = nodes[one + other - shorter], one, other
            size, longest = size + 1, degrees[shorter] if degrees[shorter] > longest else longest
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


def drop_edges(
    pairs: np.ndarray, nodes: np.ndarray, slot_centre: np.ndarray, key: int, threshold: int
) -> np.ndarray:
    """The rows of `pairs` that survive eq. 13. Each subgraph draws its own."""
    kept = np.empty_like(pairs)
    return kept[: _keep_edges(pairs, nodes, slot_centre, key, threshold, kept)]


@kernel
def _keep_edges(
    pairs: np.ndarray, nodes: np.ndarray, slot_centre: np.ndarray, key: int, threshold: int, kept: np.ndarray
) -> int:
    count = 0
    for edge in range(len(pairs)):
        one, other = at(pairs[edge, 0]), at(pairs[edge, 1])
        smaller = lesser(nodes[one], nodes[other])
        larger = nodes[one] + nodes[other] - smaller
        kept[at(count), 0], kept[at(count), 1] = one, other
        count += survives(edge_key(mix(key, slot_centre[one]), smaller, larger), threshold)
    return count


def normalised_csr(pairs: np.ndarray, num_slots: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """`D^-1/2 (A + I) D^-1/2` of the edges `pairs`, as indptr, indices and weights, diagonal first."""
    size = num_slots + pairs.size
    matrix = np.zeros(num_slots + 1, np.int64), np.empty(size, np.int64), np.empty(size, np.float32)
    _normalise(pairs.reshape(-1), np.empty(num_slots, np.float32), *matrix)
    return matrix


@kernel
def _normalise(
    ends: np.ndarray, scale: np.ndarray, indptr: np.ndarray, indices: np.ndarray, weights: np.ndarray
) -> None:
    """`indptr[slot + 1]` first counts the slot's edges, and then moves along its row as that is filled."""
    for slot in ends:
        indptr[at(slot + 1)] += 1
    start = 0
    for slot in range(len(scale)):
        length = indptr[slot + 1] + 1
        scale[slot] = 1 / np.sqrt(np.float32(length))
        indices[at(start)], weights[at(start)] = slot, scale[slot] * scale[slot]
        indptr[slot + 1], start = start + 1, start + length
    for end in range(len(ends)):
        one, other = ends[end], ends[at(end ^ 1)]
        entry = at(indptr[at(one + 1)])
        indices[entry], weights[entry] = other, scale[at(one)] * scale[at(other)]
        indptr[at(one + 1)] += 1


def distinct_nodes(ptr: np.ndarray, nodes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """`n_id`, and each slot's position in it. It starts with the centres, and only those can repeat."""
    n_id, slot_node = np.empty_like(nodes), np.empty_like(nodes)
    return n_id[: _number_nodes(ptr, nodes, new_table(len(nodes), 2), n_id, slot_node)], slot_node


@kernel
def _number_nodes(
    ptr: np.ndarray, nodes: np.ndarray, table: np.ndarray, n_id: np.ndarray, slot_node: np.ndarray
) -> int:
    count = len(ptr) - 1
    for subgraph in range(count):
        table[find_cell(table, n_id, nodes[ptr[subgraph]])] = subgraph
        n_id[subgraph] = nodes[ptr[subgraph]]
    for slot in range(len(nodes)):
        cell = find_cell(table, n_id, nodes[slot])
        if table[cell] == EMPTY:
            table[cell], n_id[count] = count, nodes[slot]
            count += 1
        slot_node[slot] = table[cell]
    return count


def slots_by_node(slot_node: np.ndarray, num_nodes: int) -> tuple[np.ndarray, np.ndarray]:
    """The inverse of `slot_node` as CSR, so that gradients are summed per node in a fixed order."""
    indptr, slots = np.zeros(num_nodes + 2, np.int64), np.empty_like(slot_node)
    np.cumsum(np.bincount(slot_node, minlength=num_nodes), out=indptr[2:])
    _place_slots(slot_node, indptr[1:], slots)
    return indptr[:-1], slots


@kernel
def _place_slots(slot_node: np.ndarray, cursors: np.ndarray, slots: np.ndarray) -> None:
    for slot in range(len(slot_node)):
        node = at(slot_node[slot])
        slots[at(cursors[node])] = slot
        cursors[node] += 1
