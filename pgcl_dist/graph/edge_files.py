"""From edges in any order to a store's sorted files, and whether those edges are directed.

Sorting takes memory for a few counters a node. Direction needs evidence, as an undirected edge is often
listed only once.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

import numpy as np
import scipy.sparse as sp

from pgcl_dist.errors import PGCLError
from pgcl_dist.graph.relations import (
    MAX_RELATIONS,
    RELATION_FILES,
    EdgeChunk,
    Relation,
    Relations,
    StoredRelations,
    undirected_weights,
    without_cancelling,
)
from pgcl_dist.ops.jit import kernel
from pgcl_dist.ops.randomness import mix
from pgcl_dist.storage.arrays import ArrayAppender, create_array, open_array, row_chunks, scratch_array

STANDARD_ERRORS, STRAY_SHARE = 4.0, 0.005
FLOW_ROUNDS, FLOW_MARGIN, MAX_FLOW_EDGES = 30, 1.15, 2_000_000


def tell_direction(
    relations: Relations, relation: int, id_ranks: Callable[[], Iterable[np.ndarray]]
) -> tuple[bool, str]:
    """With the reason in words. `id_ranks` gives each node's place under each usual order of ids."""
    ins, outs = np.zeros((2, relations.num_nodes), np.int32)
    count, unequal, has_reply = 0, 0, False
    for nodes in relations.node_chunks():
        rows = relations.entries(relation, nodes)
        is_out, is_in = rows.data.real != 0, rows.data.imag != 0
        count, unequal = count + rows.nnz, unequal + int((rows.data.real != rows.data.imag).sum())
        has_reply |= bool((is_out & is_in).any())
        for counts, is_counted in ((outs, is_out), (ins, is_in)):
            counts[nodes] = np.diff(np.append(0, is_counted.cumsum())[rows.indptr])
    if unequal <= STRAY_SHARE * count:
        return False, f"{'nearly ' * bool(unequal)}every edge is listed in both directions"
    if has_reply:
        return True, "some edges have a reverse edge, and others have none or one of another weight"

    def edges() -> Iterator[np.ndarray]:
        return (chunk.pairs for chunk in relations.edge_chunks(relation))

    ranks = list(id_ranks())
    if not (_is_unbalanced(ins, outs) or (outs.sum() <= MAX_FLOW_EDGES and _has_flow(edges(), ranks[0]))):
        return False, "no pair is listed both ways, and the order of the ends looks random"
    if not _is_two_sided(ins, outs) and any(_follows(rank, edges()) for rank in ranks):
        return False, "no pair is listed both ways, and the ends are sorted by id"
    return True, "no pair is listed both ways, and the order of the ends is not random"


def _is_two_sided(ins: np.ndarray, outs: np.ndarray) -> bool:
    """Senders and receivers, whose ids may well be numbered one group after the other."""
    return not ((ins > 0) & (outs > 0)).any()


def _follows(rank: np.ndarray, edges: Iterable[np.ndarray]) -> bool:
    return len({bool(up) for pairs in edges for up in np.unique(rank[pairs[0]] < rank[pairs[1]])}) == 1


def _is_unbalanced(ins: np.ndarray, outs: np.ndarray) -> bool:
    """Whether in- and out-degrees differ by more than a coin toss for each edge would make them."""
    degrees, excess = (values[ins + outs > 1].astype(np.float64) for values in (ins + outs, ins - outs))
    surplus, variance = (excess**2 / degrees - 1).sum(), (2 - 2 / degrees).sum()
    return bool(surplus > STANDARD_ERRORS * np.sqrt(variance))


def _has_flow(edges: Iterable[np.ndarray], rank: np.ndarray) -> bool:
    """Whether edges run round between groups, which leaves degrees balanced but shows in the spectrum."""
    source, target = rank[np.hstack(list(edges))]
    count, scale = len(rank), np.bincount(np.append(source, target), minlength=len(rank)) + 1.0
    weights = (scale[source] * scale[target]) ** -0.5
    tossed = np.where(mix(mix(1, source), target) & 1, weights, -weights)

    def largest_singular_value(values: np.ndarray) -> float:
        matrix = sp.csr_array((values, (source, target)), (count, count))
        skew, vector = matrix - matrix.T, np.random.default_rng(0).standard_normal(count)
        for _ in range(FLOW_ROUNDS):
            vector = skew @ (vector / (np.linalg.norm(vector) + 1e-30))
        return float(np.linalg.norm(vector))

    return largest_singular_value(weights) > FLOW_MARGIN * largest_singular_value(tossed)


ADJACENCY_FILES = ("indptr.npy", "indices.npy")
CANCELLED = 1e-6  # of the sizes of its terms; a sum below this is zero but for rounding


def write_edge_files(
    folder: Path, num_nodes: int, listed: Sequence[Relation], chunks: Iterable[EdgeChunk]
) -> StoredRelations:
    """Writes each edge under both of its ends, and drops self-loops.

    A graph whose only relation is plain gets the `ADJACENCY_FILES`. Any other gets the `RELATION_FILES`,
    where the weights of repeats add up. Weights that cancel leave the sum of the positive ones.
    """
    if len(listed) > MAX_RELATIONS:
        raise PGCLError(f"There are {len(listed):,} relations; the limit is {MAX_RELATIONS}.")
    first = listed[0]
    is_plain = not (first.title or first.num_negative) and first.is_directed is first.is_weighted is False
    spool = folder / "spool.npy"
    paths = [folder / name for name in (ADJACENCY_FILES if is_plain else RELATION_FILES)]
    num_edges = _write_spool(spool, num_nodes, chunks, is_plain)
    indptr = create_array(paths[0], (num_nodes * len(listed) + 1,), np.int64)
    keys = scratch_array(folder, (2 * num_edges,), np.uint32 if is_plain else np.uint64)
    _fill_rows(open_array(spool), len(listed), indptr, keys)
    spool.unlink()
    with ExitStack() as stack:
        dtypes = zip(paths[1:], (np.int32, np.complex64), strict=False)
        files, start = [stack.enter_context(ArrayAppender(path, dtype)) for path, dtype in dtypes], 0
        for rows in row_chunks(len(indptr) - 1, 1 + len(keys) // len(indptr)):
            ends = indptr[rows.start + 1 : rows.stop + 1]
            start, merged = int(ends[-1]), _merge_rows(keys, start, ends, files[0].num_rows)
            for file, values in zip(files, merged, strict=False):
                file.append(values)
    return StoredRelations(listed, *map(open_array, paths))


def _write_spool(path: Path, num_nodes: int, chunks: Iterable[EdgeChunk], is_plain: bool) -> int:
    """A row for each edge: its ends and, unless `is_plain`, its relation and the bits of its weight."""
    width = 2 if is_plain else 4
    with ArrayAppender(path, np.int32, (width,)) as spool:
        for pairs, weights, relation in chunks:
            check_range(pairs, num_nodes)
            edges = np.empty((pairs.shape[1], width), np.int32)
            edges[:, :2] = pairs.T
            if not is_plain:
                edges[:, 2] = relation
                edges[:, 3] = np.asarray(1 if weights is None else weights, np.float32).view(np.int32)
            spool.append(edges.compress(pairs[0] != pairs[1], axis=0))
    return spool.num_rows


def check_range(pairs: np.ndarray, num_nodes: int) -> None:
    outside = ((pairs < 0) | (pairs >= num_nodes)).any(axis=0)
    if outside.any():
        source, target = pairs[:, outside.argmax()]
        raise PGCLError(f"Edge ({source}, {target}) is out of range: node ids run from 0 to {num_nodes - 1}.")


def write_adjacency(folder: Path, relations: Relations) -> int:
    """Writes the `ADJACENCY_FILES` of the positive edges of all relations, and returns their number."""
    paths = [folder / name for name in ADJACENCY_FILES]
    with ArrayAppender(paths[0], np.int64) as indptr, ArrayAppender(paths[1], np.int32) as indices:
        indptr.append(np.zeros(1))
        for degrees, neighbors in joined_rows(relations, (1,)):
            indptr.append(degrees.cumsum() + indices.num_rows)
            indices.append(neighbors)
    return indices.num_rows // 2


def keep_cancelling_edges(folder: Path, relations: StoredRelations, number: int) -> None:
    """Apply `without_cancelling` to the stored weights of one relation, once it is known to be undirected."""
    weights = np.load(folder / RELATION_FILES[2], mmap_mode="r+")
    for part in row_chunks(len(weights)):
        places = part.start + np.flatnonzero(weights[part].real == -weights[part].imag)
        rows = relations.indptr.searchsorted(places, "right") - 1
        places = places[rows % len(relations.listed) == number]
        weights[places] = without_cancelling(weights[places])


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
    """A key is the neighbour, then any side and weight's bits. Sorted, weights add up in one order always."""
    is_plain = keys.itemsize == 4
    for edge in range(len(edges)):
        relation = 0 if is_plain else edges[edge, 2]
        for side in range(2):
            indptr[np.int64(edges[edge, side]) * num_relations + relation + 1] += 1
    total = 0
    for row in range(1, len(indptr)):  # each end starts at its row's start, and grows as the row is filled
        indptr[row], total = total, total + indptr[row]
    for edge in range(len(edges)):
        relation = 0 if is_plain else edges[edge, 2]
        for side in range(2):
            end = np.int64(edges[edge, side]) * num_relations + relation + 1
            key = np.int64(edges[edge, 1 - side])
            if not is_plain:
                key = (key << 33) | (side << 32) | (np.int64(edges[edge, 3]) & 0xFFFFFFFF)
            keys[indptr[end]] = key
            indptr[end] += 1


@kernel
def _merge_rows(keys: np.ndarray, start: int, ends: np.ndarray, before: int) -> tuple[np.ndarray, np.ndarray]:
    """One entry for each neighbour. `ends` become those of the merged rows, after `before` entries."""
    is_plain, size = keys.itemsize == 4, ends[-1] - start
    neighbors, totals = np.empty(size, np.int32), np.empty(0 if is_plain else size, np.complex64)
    count, shift, sums, sizes = 0, 0 if is_plain else 33, np.zeros(2), np.zeros(2)
    for row in range(len(ends)):
        own = keys[start : ends[row]]
        own.sort()
        for place in range(len(own)):
            key = np.int64(own[place])
            neighbors[count] = neighbor = (key >> shift) & 0x7FFFFFFF
            is_last = place + 1 == len(own) or (np.int64(own[place + 1]) >> shift) & 0x7FFFFFFF != neighbor
            if is_plain:
                count += is_last
                continue
            side, weight = (key >> 32) & 1, np.int32(key).view(np.float32)
            sums[side] += weight
            sizes[side] += abs(weight)
            if is_last:
                for end in range(2):
                    if abs(sums[end]) <= CANCELLED * sizes[end]:
                        sums[end] = sizes[end] / 2
                totals[count] = complex(sums[0], sums[1])
                count += sums[0] != 0 or sums[1] != 0
                sums[:], sizes[:] = 0, 0
        start, ends[row] = ends[row], before + count
    return neighbors[:count], totals[:count]
