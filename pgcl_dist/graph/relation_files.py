"""From edges in any order to the files of `StoredRelations`, with memory for a few counters a node."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from pgcl_dist.errors import PGCLError
from pgcl_dist.graph.csr import check_range
from pgcl_dist.graph.relations import (
    MAX_RELATIONS,
    EdgeChunk,
    Relation,
    Relations,
    StoredRelations,
    undirected_weights,
)
from pgcl_dist.ops.jit import kernel
from pgcl_dist.storage.arrays import ArrayAppender, create_array, open_array, row_chunks, scratch_array

FILES = ("relation_indptr.npy", "relation_indices.npy", "relation_weights.npy")
CANCELLED = 1e-6  # of the sizes of its terms; a sum below this is zero but for rounding


def write_relation_files(
    folder: Path, num_nodes: int, listed: Sequence[Relation], chunks: Iterable[EdgeChunk]
) -> StoredRelations:
    """Repeats add up. Self-loops, and edges that weigh nothing, are dropped."""
    if len(listed) > MAX_RELATIONS:
        raise PGCLError(f"There are {len(listed):,} relations; the limit is {MAX_RELATIONS}.")
    spool, paths = folder / "spool.npy", [folder / name for name in FILES]
    with ArrayAppender(spool, np.int32, (4,)) as appender:
        for pairs, weights, relation in chunks:
            check_range(pairs, num_nodes)
            edges = np.empty((pairs.shape[1], 4), np.int32)
            edges[:, :2], edges[:, 2] = pairs.T, relation
            edges[:, 3] = np.asarray(1 if weights is None else weights, np.float32).view(np.int32)
            appender.append(edges[pairs[0] != pairs[1]])
    indptr = create_array(paths[0], (num_nodes * len(listed) + 1,), np.int64)
    keys = scratch_array(folder, (2 * appender.num_rows,), np.int64)
    _fill_rows(open_array(spool), len(listed), indptr, keys)
    spool.unlink()
    with ArrayAppender(paths[1], np.int32) as indices, ArrayAppender(paths[2], np.complex64) as sums:
        start = 0
        for rows in row_chunks(len(indptr) - 1, 1 + len(keys) // len(indptr)):
            ends = indptr[rows.start + 1 : rows.stop + 1]
            start, (neighbors, totals) = int(ends[-1]), _merge_rows(keys, start, ends, indices.num_rows)
            indices.append(neighbors)
            sums.append(totals)
    return StoredRelations(listed, *map(open_array, paths))


def measured(relations: Relations, number: int) -> Relation:
    """With its edges counted. Weights of 1 are none; nor, unless given, are those of equal repeats."""
    relation, counts, ranges = relations.listed[number], np.zeros(2, np.int64), [set[float](), set[float]()]
    for nodes in relations.node_chunks():
        entries = relations.entries(number, nodes).data
        weights = entries.real if relation.is_directed else undirected_weights(entries)
        for sign, sizes in enumerate((weights[weights > 0], weights[weights < 0])):
            counts[sign] += len(sizes)
            ranges[sign] |= {sizes.min(), sizes.max()} if len(sizes) else set()
    positive, negative = (counts if relation.is_directed else counts // 2).tolist()
    vary, are_ones = max(map(len, ranges)) > 1, ranges[0] | ranges[1] <= {1}
    is_weighted = vary if relation.is_weighted is None else relation.is_weighted and not are_ones
    return replace(relation, is_weighted=is_weighted, num_positive=positive, num_negative=negative)


def joined_rows(relations: Relations, signs: tuple[int, ...]) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Chunks of the symmetric adjacency over all edges with these signs: degrees, and sorted neighbours."""
    directions = [direction for direction in relations.directions if direction.sign in signs]
    for nodes in relations.node_chunks():
        parts = [relations.rows(direction, nodes) for direction in directions]
        if not parts:
            yield np.zeros(len(nodes), np.int64), np.zeros(0, np.int32)
            continue
        rows = sum(parts[1:], parts[0])
        yield np.diff(rows.indptr), rows.indices


@kernel
def _fill_rows(edges: np.ndarray, num_relations: int, indptr: np.ndarray, keys: np.ndarray) -> None:
    """A key is the neighbour, the side and the weight's bits. Sorted, they add up in one order always."""
    for edge in range(len(edges)):
        for side in range(2):
            indptr[np.int64(edges[edge, side]) * num_relations + edges[edge, 2] + 1] += 1
    total = 0
    for row in range(1, len(indptr)):  # each end starts at its row's start, and grows as the row is filled
        indptr[row], total = total, total + indptr[row]
    for edge in range(len(edges)):
        for side in range(2):
            end = np.int64(edges[edge, side]) * num_relations + edges[edge, 2] + 1
            bits = np.int64(edges[edge, 3]) & 0xFFFFFFFF
            keys[indptr[end]] = (np.int64(edges[edge, 1 - side]) << 33) | (side << 32) | bits
            indptr[end] += 1


@kernel
def _merge_rows(keys: np.ndarray, start: int, ends: np.ndarray, before: int) -> tuple[np.ndarray, np.ndarray]:
    """One entry for each neighbour. `ends` become those of the merged rows, after `before` entries."""
    neighbors, totals = np.empty(ends[-1] - start, np.int32), np.empty(ends[-1] - start, np.complex64)
    count, sums, sizes = 0, np.zeros(2), np.zeros(2)
    for row in range(len(ends)):
        own = keys[start : ends[row]].view(np.uint64)
        own.sort()
        for place in range(len(own)):
            key = np.int64(own[place])
            neighbor, side, weight = (key >> 33) & 0x7FFFFFFF, (key >> 32) & 1, np.int32(key).view(np.float32)
            sums[side] += weight
            sizes[side] += abs(weight)
            if place + 1 == len(own) or (np.int64(own[place + 1]) >> 33) & 0x7FFFFFFF != neighbor:
                for end in range(2):
                    sums[end] *= abs(sums[end]) > CANCELLED * sizes[end]
                if sums[0] or sums[1]:
                    neighbors[count], totals[count] = neighbor, complex(sums[0], sums[1])
                    count += 1
                sums[:], sizes[:] = 0, 0
        start, ends[row] = ends[row], before + count
    return neighbors[:count], totals[:count]
