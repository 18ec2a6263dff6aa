"""The 85/5/10 edge split of a link task. It comes first: all later stages get the training graph only."""

import shutil
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from pgcl_dist.errors import PGCLError
from pgcl_dist.graph.ids import has_id_codes
from pgcl_dist.graph.store import PREPARATION, VERSION, GraphStore
from pgcl_dist.graph.writer import write_store
from pgcl_dist.ops.jit import kernel
from pgcl_dist.storage.arrays import open_array, row_chunks
from pgcl_dist.storage.cache import cached_folder
from pgcl_dist.storage.checksums import digest, digest_files

VAL_SHARE, TEST_SHARE = 0.05, 0.10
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


def split_edges(store: GraphStore, seed: int) -> EdgeSplit:
    preparation = digest_files(*sorted(store.path.glob(f"{PREPARATION}/*")))
    key = digest(VERSION, store.name, store.fingerprint, preparation, seed, VAL_SHARE, TEST_SHARE)
    path = cached_folder("splits", key, lambda folder: _write_split(store, seed, folder))
    positive, negative = (np.array(open_array(path / f"{name}.npy")) for name in ("positive", "negative"))
    val, test = slice(int(store.num_edges * VAL_SHARE)), slice(int(store.num_edges * VAL_SHARE), None)
    held_out = (HeldOutEdges(positive[:, part], negative[:, part]) for part in (val, test))
    return EdgeSplit(GraphStore(path / "train"), *held_out)


def _write_split(store: GraphStore, seed: int, folder: Path) -> None:
    if store.num_edges < MIN_EDGES:
        raise PGCLError(f"{store.name} has {store.num_edges} edges; a link task needs at least {MIN_EDGES}.")
    generator = np.random.default_rng([seed, 0x5B117])
    num_held_out = int(store.num_edges * VAL_SHARE) + int(store.num_edges * TEST_SHARE)
    negative = sample_non_edges(store, num_held_out, generator)
    held_out = np.sort(generator.choice(store.num_edges, num_held_out, replace=False))
    positives = []

    def training_edges() -> Iterator[np.ndarray]:
        offset = 0
        for nodes in row_chunks(store.num_nodes, 1 + 2 * store.num_edges // store.num_nodes):
            edges = store.edges(nodes)
            first, last = np.searchsorted(held_out, [offset, offset + edges.shape[1]])
            positives.append(edges[:, held_out[first:last] - offset])
            yield np.delete(edges, held_out[first:last] - offset, axis=1)
            offset += edges.shape[1]

    with write_store(folder / "train", store.name, store.num_nodes) as writer:
        writer.write_edges(training_edges())
        # Structural features would give the held-out edges away, so the writer makes them afresh.
        if not store.has_structural_features:
            writer.share_features(store)
        elif has_id_codes(store.path):
            writer.share_files(store, "ids.*")
        if (store.path / PREPARATION).is_dir():
            shutil.copytree(store.path / PREPARATION, writer.folder / PREPARATION)
    np.save(folder / "positive.npy", generator.permutation(np.hstack(positives), axis=1))
    np.save(folder / "negative.npy", negative)


def sample_non_edges(store: GraphStore, count: int, generator: np.random.Generator) -> np.ndarray:
    """`[2, count]` distinct unlinked pairs, drawn uniformly."""
    n = store.num_nodes
    available = n * (n - 1) // 2 - store.num_edges
    if available < count:
        raise PGCLError(
            f"{store.name} is too dense for link prediction: {count:,} unlinked pairs are needed "
            f"as negatives and it has {available:,}."
        )
    keys = np.empty(0, np.int64)
    while len(keys) < count:
        pairs = np.sort(generator.integers(n, size=(2, 2 * count + 64)), axis=0)
        pairs = pairs[:, (pairs[0] != pairs[1]) & ~has_edges(store, pairs[0], pairs[1])]
        keys = np.union1d(keys, pairs[0] * n + pairs[1])
    return np.stack(np.divmod(generator.choice(keys, count, replace=False), n))


def has_edges(store: GraphStore, source: np.ndarray, target: np.ndarray) -> np.ndarray:
    return _has_edges(store.indptr, store.indices, source.astype(np.int64), target.astype(np.int64))


@kernel
def _has_edges(indptr: np.ndarray, indices: np.ndarray, source: np.ndarray, target: np.ndarray) -> np.ndarray:
    found = np.zeros(len(source), np.bool_)
    for pair in range(len(source)):
        row = indices[indptr[source[pair]] : indptr[source[pair] + 1]]
        position = np.searchsorted(row, target[pair])
        found[pair] = position < len(row) and row[position] == target[pair]
    return found
