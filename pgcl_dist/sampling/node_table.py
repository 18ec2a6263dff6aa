"""A hash table over a list of nodes, sized by the batch: a marker per node would cost O(N)."""

import numpy as np
from numba.extending import register_jitable

EMPTY = -1


@register_jitable
def new_table(num_nodes: int, slack: int) -> np.ndarray:
    """At least `slack` cells per node. Each holds a position in the list, or `EMPTY`."""
    size = 64
    while size < slack * num_nodes:
        size *= 2
    return np.full(size, EMPTY, np.int32)


@register_jitable(forceinline=True, _nrt=False)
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
