"""The views for links between two types of node."""

from functools import partial
from typing import Self

import numpy as np
import scipy.sparse as sp

from pgcl_dist.errors import PGCLError
from pgcl_dist.graph.relations import DirectedRelation
from pgcl_dist.graph.store import GraphStore
from pgcl_dist.ops.pca import OVERSAMPLING
from pgcl_dist.ops.propagation import sparse_product
from pgcl_dist.ops.randomness import mix
from pgcl_dist.ops.rows import Rows, mapped
from pgcl_dist.storage.arrays import row_chunks
from pgcl_dist.views.base import LOW_WEIGHT, RowFunction, View, unchanged, unit
from pgcl_dist.views.content import Input
from pgcl_dist.views.paths import mean_along, rows_from_edges, sqrt_weighted_rows

POWER_ITERATIONS, DEGREE_POWER, MAX_COMPONENTS = 4, 0.25, 64


class Factors(View):
    """Both ends of the edges between two types in one space, by a truncated SVD of the edges' weights.

    A source's row times a target's approximates the weight of their edge. The SVD reads the edges by ranges
    of rows, as they may not fit in memory. It keeps no statistics, so a graph without some edges gets factors
    that have not seen them.
    """

    name, settings_read = "factors", ("components",)

    def describe(self) -> Rows:
        store, collect = self.store, self.adjacency.mapper.collect
        directions, targets = directions_between(store, self.node_type), self.node_type.partition(":")[2]
        count = min(self.settings.components, MAX_COMPONENTS)

        def edges(nodes: np.ndarray) -> sp.csr_array:
            return sum(
                (sqrt_weighted_rows(store, direction, nodes) for direction in directions[1:]),
                sqrt_weighted_rows(store, directions[0], nodes),
            )

        by_rows = partial(rows_from_edges, store)
        totals = collect(by_rows(lambda nodes: edges(nodes).sum(axis=1)[:, None]))
        unit = np.float32(totals.sum(dtype=np.float64) / max(np.count_nonzero(totals), 1))

        def damping(nodes: np.ndarray) -> np.ndarray:
            """Without it the leading factors would serve the busiest nodes alone."""
            return np.maximum(totals[nodes] / unit, 1e-6) ** DEGREE_POWER

        def times(h: np.ndarray, basis: np.ndarray) -> np.ndarray:
            def compute(nodes: np.ndarray) -> np.ndarray:
                rows = edges(nodes)
                rows.data /= damping(rows.indices)[:, 0]
                return sparse_product(rows, h) @ basis / damping(nodes)

            return collect(by_rows(compute))

        def start(nodes: np.ndarray) -> np.ndarray:
            signs = np.sign(mix(mix(1, nodes)[:, None], np.arange(count + OVERSAMPLING)))
            return signs * store.is_of(targets, nodes)[:, None]

        right = collect(by_rows(start))
        for _ in range(POWER_ITERATIONS):
            left = times(right, _whitening(right)[0])
            right = times(left, _whitening(left)[0])
        white = _whitening(right)[0]
        left = times(right, white)
        turn, values = (part[..., :count] for part in _whitening(left))
        # Both sides get the root of the singular values, and a typical edge a product of about 1.
        scale = np.sqrt(values / max(np.square(values).sum(), 1e-30) * unit * np.count_nonzero(totals) / 2)
        for_left, for_right = turn * scale, white @ (turn * values) * scale
        return by_rows(lambda nodes: (left[nodes] @ for_left + right[nodes] @ for_right) * damping(nodes))

    def normalizer(self, z: Rows) -> RowFunction:
        return unchanged


class Profiles(View):
    """`profiles:TYPE`: that type's features, and for the other type their mean over a node's neighbours.

    It can score a target that has no edges yet.
    """

    name, weight = "profiles", LOW_WEIGHT

    @classmethod
    def of(cls, argument: str) -> type[Self]:
        return cls.variant(argument, sources=(Input.of(argument),))

    def describe(self) -> Rows:
        if not self.argument:
            raise PGCLError("The view 'profiles' needs the type that has the features, as in profiles:movie.")
        own = self.source_rows(*self.sources)
        directions = [
            direction
            for direction in directions_between(self.store, self.node_type)
            if direction.end == self.argument
        ]
        return mapped(
            lambda *parts: sum(parts[1:], parts[0]),
            own,
            *(mean_along(self.store, direction, own) for direction in directions),
        )

    def normalizer(self, z: Rows) -> RowFunction:
        return unit


def directions_between(store: GraphStore, types: str) -> list[DirectedRelation]:
    """The directions of positive edges between the two types of `source:target`, from either end."""
    source, _, target = types.partition(":")
    if source == target or not target:
        raise PGCLError("The views 'factors' and 'profiles' are for links between two types of node.")
    directions = [
        direction
        for direction in store.relations.directions
        if direction.sign > 0 and {direction.start, direction.end} == {source, target}
    ]
    if not directions:
        raise PGCLError(f"Links are learnt from positive edges, and {store.name} has none of {types}.")
    return directions


def _whitening(h: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For `[n, d]` rows: the `[d, d]` map to their left singular vectors, and the singular values."""
    gram = sum(h[part].astype(np.float64).T @ h[part] for part in row_chunks(*h.shape))
    squares, vectors = (part[..., ::-1] for part in np.linalg.eigh(gram))
    values = np.sqrt(np.maximum(squares, 0)) * (squares > 1e-10 * squares[0])
    return (vectors / np.where(values > 0, values, np.inf)).astype(np.float32), values.astype(np.float32)
