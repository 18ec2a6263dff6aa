"""Which pairs of nodes may be proposed as links."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from pgcl_dist.graph.edge_files import joined_rows
from pgcl_dist.graph.store import GraphStore
from pgcl_dist.ops.jit import kernel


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

    def are_joined(self, source: np.ndarray, target: np.ndarray) -> np.ndarray:
        return _are_joined(*self.joined, source.astype(np.int64), target.astype(np.int64))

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
