"""Paths along directed relations, as views name them: `out`, or `author:paper.out/paper:venue.out`."""

from collections.abc import Callable
from itertools import pairwise

import numpy as np
import scipy.sparse as sp

from pgcl_dist.errors import PGCLError
from pgcl_dist.graph.relations import DirectedRelation, Relation, StoredRelations
from pgcl_dist.graph.store import GraphStore
from pgcl_dist.ops.propagation import sparse_product
from pgcl_dist.ops.rows import Index, LazyRows, as_ids


def path_named(name: str) -> list[DirectedRelation]:
    """The steps of a path. Each must start at the type where the one before it ends."""
    path = [DirectedRelation.named(step) for step in name.split("/")]
    for before, after in pairwise(path):
        if before.end != after.start:
            raise PGCLError(
                f"'{name}' is not a path: {before.name} leads to {before.end}, not {after.start}."
            )
    return path


def name_of(*path: DirectedRelation) -> str:
    return "/".join(direction.name for direction in path)


def sqrt_weighted_rows(
    store: GraphStore, direction: DirectedRelation | None, nodes: np.ndarray
) -> sp.csr_array:
    """`[nodes, all nodes]`: the square roots of the edges' weights, so that no heavy edge hides the rest.

    Without a `direction`, every positive edge has the weight 1.
    """
    if direction is None:
        return StoredRelations([Relation()], store.indptr, store.indices).rows(
            DirectedRelation("", "both"), nodes
        )
    return store.relations.rows(direction, nodes).sqrt()


def rows_from_edges(store: GraphStore, compute: Callable[[np.ndarray], np.ndarray]) -> LazyRows:
    """Lazy rows from `compute(nodes)`, which is given no more nodes than their edges fit in memory."""

    def in_pieces(index: Index) -> np.ndarray:
        return np.vstack([compute(nodes) for nodes in store.relations.pieces(as_ids(index, store.num_nodes))])

    return LazyRows(in_pieces, store.num_nodes)


def mean_along(store: GraphStore, direction: DirectedRelation, h: np.ndarray) -> LazyRows:
    """The weighted mean of `h` over the nodes that `direction` leads to. Zero if there are none."""

    def compute(nodes: np.ndarray) -> np.ndarray:
        rows = sqrt_weighted_rows(store, direction, nodes)
        return sparse_product(rows, h) / np.maximum(rows.sum(axis=1), 1e-30)[:, None]

    return rows_from_edges(store, compute)
