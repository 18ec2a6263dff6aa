"""The one inducer (eq. 4): from any back end's node sets to edges, and from edges to normalised CSR.

A *slot* is one node of one subgraph. A node that lies in several subgraphs has several slots.
"""

import numpy as np

from pgcl_dist.ops.jit import kernel
from pgcl_dist.ops.randomness import edge_key, mix, survives
from pgcl_dist.ops.simd import prefetch
from pgcl_dist.sampling.node_table import EMPTY, clear, find_cell, grown, new_table

# A row this many times longer than the subgraph is a hub's: it is searched, never scanned.
HUB_RATIO = 4


@kernel
def induce(indptr: np.ndarray, indices: np.ndarray, ptr: np.ndarray, nodes: np.ndarray) -> np.ndarray:
    """`[E, 2]` slots: every edge between two nodes of one set, once."""
    largest = 1
    for subgraph in range(len(ptr) - 1):
        largest = max(largest, ptr[subgraph + 1] - ptr[subgraph])
    # Nearly every look-up misses, and a miss is cheapest in a nearly empty table.
    table = new_table(largest, 64 if largest < 4096 else 4)
    hubs, starts, degrees = (
        np.empty(largest, np.int64),
        np.empty(largest, np.int64),
        np.empty(largest, np.int64),
    )
    pairs, count = np.empty(4 * len(nodes), np.int64), 0
    for subgraph in range(len(ptr) - 1):
        first, members = ptr[subgraph], nodes[ptr[subgraph] : ptr[subgraph + 1]]
        hub_degree, num_hubs = HUB_RATIO * len(members), 0
        for member, node in enumerate(members):
            starts[member], degrees[member] = indptr[node], indptr[node + 1] - indptr[node]
        for member, node in enumerate(members):
            for entry in range(0, min(degrees[member], 64), 16):  # a cache line at a time
                prefetch(indices, starts[member] + entry)
            table[find_cell(table, members, node)] = member
        for member in range(len(members)):
            if count + 2 * len(members) > len(pairs):
                pairs = grown(pairs, count + 2 * len(members))
            row = indices[starts[member] : starts[member] + degrees[member]]
            if len(row) <= hub_degree:
                for entry in range(len(row)):
                    other = table[find_cell(table, members, row[np.uint64(entry)])]
                    if other != EMPTY and (other > member or degrees[other] > hub_degree):
                        pairs[count], pairs[count + 1] = first + member, first + other
                        count += 2
                continue
            # The scans above find a hub's edges to all but other hubs.
            for other in hubs[:num_hubs]:
                shorter, longer = (member, other) if len(row) <= degrees[other] else (other, member)
                if _contains(indices[starts[shorter] : starts[shorter] + degrees[shorter]], members[longer]):
                    pairs[count], pairs[count + 1] = first + member, first + other
                    count += 2
            hubs[num_hubs] = member
            num_hubs += 1
        clear(table, members, 0, len(members))
    return pairs[:count].reshape(-1, 2)


@kernel
def _contains(row: np.ndarray, node: int) -> bool:
    low, length = 0, len(row)
    while length > 1:
        half = length >> 1
        low += half * (row[low + half] <= node)
        length -= half
    return row[low] == node


@kernel
def drop_edges(
    pairs: np.ndarray, nodes: np.ndarray, slot_centre: np.ndarray, key: int, threshold: int
) -> np.ndarray:
    """The edges that survive eq. 13. Each subgraph draws its own, and both directions go together."""
    kept, count = np.empty_like(pairs), 0
    for edge in range(len(pairs)):
        one, other = pairs[edge, 0], pairs[edge, 1]
        smaller, larger = min(nodes[one], nodes[other]), max(nodes[one], nodes[other])
        kept[count, 0], kept[count, 1] = one, other
        count += survives(edge_key(mix(key, slot_centre[one]), smaller, larger), threshold)
    return kept[:count]


@kernel
def normalised_csr(pairs: np.ndarray, num_slots: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """`D^-1/2 (A + I) D^-1/2`, with the diagonal first in each row."""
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
