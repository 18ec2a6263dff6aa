"""Which pairs of nodes can be links, and the 85/5/10 split of a link task's edges.

The split comes first: all later stages get the training graph only.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

from pgcl_dist.console import counted
from pgcl_dist.errors import PGCLError
from pgcl_dist.graph.edge_files import joined_rows
from pgcl_dist.graph.ids import has_id_codes
from pgcl_dist.graph.store import PREPARATION, VERSION, GraphStore
from pgcl_dist.graph.writer import write_store
from pgcl_dist.ops.jit import kernel
from pgcl_dist.storage.arrays import open_array, row_chunks
from pgcl_dist.storage.cache import cached_folder
from pgcl_dist.storage.checksums import digest, digest_files


@dataclass(frozen=True)
class LinkEnds:
    """Sources and targets of these `types`, as in `user:movie`, that no edge of either sign joins."""

    store: GraphStore
    types: str = ""

    @cached_property
    def sources(self) -> np.ndarray:
        return np.flatnonzero(self.store.is_of(self.types.partition(":")[0]))

    @cached_property
    def targets(self) -> np.ndarray:
        return np.flatnonzero(self.store.is_of(self.types.partition(":")[2])) if self.types else self.sources

    @property
    def is_within_type(self) -> bool:
        return len(set(self.types.split(":"))) == 1

    @cached_property
    def joined(self) -> tuple[np.ndarray, np.ndarray]:
        """Sorted, symmetric CSR."""
        store = self.store
        if store.num_pairs == store.num_edges:
            return store.indptr, store.indices
        if len(store.relations.listed) == 1:
            return store.stored_relations.indptr, store.stored_relations.indices
        degrees, neighbors = zip(*joined_rows(store.relations, (1, -1)), strict=True)
        return np.append(0, np.concatenate(degrees).cumsum()), np.concatenate(neighbors).astype(np.int32)

    def are_joined(self, pairs: np.ndarray) -> np.ndarray:
        return _are_joined(*self.joined, *pairs.astype(np.int64))

    def __getstate__(self) -> dict[str, object]:
        return {"store": self.store, "types": self.types}  # a worker lists them for itself


def has_edges(store: GraphStore, source: np.ndarray, target: np.ndarray) -> np.ndarray:
    """Positive ones."""
    return _are_joined(store.indptr, store.indices, source.astype(np.int64), target.astype(np.int64))


@kernel
def _are_joined(
    indptr: np.ndarray, indices: np.ndarray, source: np.ndarray, target: np.ndarray
) -> np.ndarray:
    found = np.zeros(len(source), np.bool_)
    for pair in range(len(source)):
        row = indices[indptr[source[pair]] : indptr[source[pair] + 1]]
        position = np.searchsorted(row, target[pair])
        found[pair] = position < len(row) and row[position] == target[pair]
    return found


VAL_SHARE = 0.05
"""The share of the edges that a link task holds out for validation."""
TEST_SHARE = 0.10
"""The share of the edges that a link task holds out for testing."""
MIN_EDGES = 20  # so that 5% is at least one


@dataclass(frozen=True)
class HeldOutEdges:
    """`[2, n]` edges, and as many pairs that are not edges of the whole graph."""

    positive: np.ndarray
    negative: np.ndarray


@dataclass(frozen=True)
class EdgeSplit:
    train: GraphStore
    val: HeldOutEdges
    test: HeldOutEdges


def split_edges(store: GraphStore, seed: int, types: str = "") -> EdgeSplit:
    """With `types`, as in `user:movie`, only edges between those are held out, and in that order."""
    preparation = digest_files(*sorted(store.path.glob(f"{PREPARATION}/*")))
    key = digest(VERSION, store.name, store.content_key, preparation, seed, VAL_SHARE, TEST_SHARE, types)
    path = cached_folder("splits", key, lambda folder: _write_split(store, seed, types, folder))
    positive, negative = (np.array(open_array(path / f"{name}.npy")) for name in ("positive", "negative"))
    num_val = int(count_edges(store, types) * VAL_SHARE)
    parts = slice(num_val), slice(num_val, None)
    return EdgeSplit(
        GraphStore(path / "train"), *(HeldOutEdges(positive[:, p], negative[:, p]) for p in parts)
    )


def edges_between(store: GraphStore, types: str) -> Iterator[np.ndarray]:
    """`[2, E]` chunks with each edge once."""
    source, _, target = types.partition(":")
    for nodes in row_chunks(store.num_nodes, 1 + 2 * store.num_edges // store.num_nodes):
        edges = store.edges(nodes)
        edges = np.where(store.is_of(source, edges[0]), edges, edges[::-1])
        yield edges[:, store.is_of(source, edges[0]) & store.is_of(target, edges[1])]


def count_edges(store: GraphStore, types: str) -> int:
    return sum(edges.shape[1] for edges in edges_between(store, types)) if types else store.num_edges


def _write_split(store: GraphStore, seed: int, types: str, folder: Path) -> None:
    if (count := count_edges(store, types)) < MIN_EDGES:
        kind = f"{types} edge".strip()
        raise PGCLError(f"{store.name} has {counted(count, kind)}; a link task needs at least {MIN_EDGES}.")
    generator = np.random.default_rng([seed, 0x5B117])
    num_held_out = int(count * VAL_SHARE) + int(count * TEST_SHARE)
    negative = sample_non_edges(store, num_held_out, generator, types)
    held_out, positives, offset = np.sort(generator.choice(count, num_held_out, replace=False)), [], 0
    for edges in edges_between(store, types):
        first, last = np.searchsorted(held_out, [offset, offset + edges.shape[1]])
        positives.append(edges[:, held_out[first:last] - offset])
        offset += edges.shape[1]
    positive = np.hstack(positives)
    held_keys = np.sort(_pair_keys(store, positive))

    def without_held_out(pairs: np.ndarray) -> np.ndarray:
        keys = _pair_keys(store, pairs)
        return np.where(held_keys[held_keys.searchsorted(keys) % len(held_keys)] == keys, 0, pairs)

    with write_store(folder / "train", store.name, store.num_nodes) as writer:
        if store.node_types is not None:
            writer.write_types(store.types, store.node_types)
        writer.copy_edges(store, without_held_out)
        # Structural features would give the held-out edges away, so the writer makes them afresh.
        if not store.has_structural_features:
            writer.share_features(store)
        if has_id_codes(store.path) or store.node_types is not None:
            writer.share_files(store, "ids.*")
        writer.copy_preparation(store)
    np.save(folder / "positive.npy", generator.permutation(positive, axis=1))
    np.save(folder / "negative.npy", negative)


def _pair_keys(store: GraphStore, pairs: np.ndarray) -> np.ndarray:
    return pairs.min(0).astype(np.int64) * store.num_nodes + pairs.max(0)


def sample_non_edges(
    store: GraphStore, count: int, generator: np.random.Generator, types: str = ""
) -> np.ndarray:
    """`[2, count]` distinct unlinked pairs, drawn uniformly."""
    ends = LinkEnds(store, types)
    sources, targets, n, is_within = ends.sources, ends.targets, store.num_nodes, ends.is_within_type
    available = len(sources) * (len(sources) - 1) // 2 if is_within else len(sources) * len(targets)
    if (available := available - count_edges(store, types)) < count:
        raise PGCLError(
            f"{store.name} is too dense for link prediction: {count:,} unlinked pairs are needed "
            f"as negatives and it has {available:,}."
        )
    keys = np.empty(0, np.int64)
    while len(keys) < count:
        pairs = np.stack(
            [nodes[generator.integers(len(nodes), size=2 * count + 64)] for nodes in (sources, targets)]
        )
        pairs = np.sort(pairs, axis=0) if is_within else pairs
        pairs = pairs[:, (pairs[0] != pairs[1]) & ~has_edges(store, pairs[0], pairs[1])]
        keys = np.union1d(keys, pairs[0] * n + pairs[1])
    return np.stack(np.divmod(generator.choice(keys, count, replace=False), n))
