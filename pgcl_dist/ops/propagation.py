"""Products with a whole graph's normalised adjacency, `Â = D^-1/2 (A + I) D^-1/2`, by rows."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from numba import prange

from pgcl_dist.console import progress
from pgcl_dist.ops.jit import parallel_kernel
from pgcl_dist.ops.rows import Index, LazyRows, RowMapper, Rows, as_ids, mapped


@dataclass(frozen=True)
class Adjacency:
    """Symmetric CSR without self-loops. What a product reads is collected first; its result is lazy."""

    indptr: np.ndarray
    indices: np.ndarray
    mapper: RowMapper = field(default_factory=RowMapper)

    @cached_property
    def scale(self) -> np.ndarray:
        """`D^-1/2`."""
        return (1 / np.sqrt(np.diff(self.indptr) + 1)).astype(np.float32)

    def degrees(self, nodes: Index) -> np.ndarray:
        return self.indptr[1:][nodes] - self.indptr[:-1][nodes]

    def propagate(self, h: Rows) -> LazyRows:
        """`Â h`."""
        return self._product(h, with_self=True)

    def neighbor_mean(self, h: Rows) -> LazyRows:
        """The mean over a node's neighbours, weighted as in `Â`, without the node. Zero if it has none."""
        return self._product(h, with_self=False)

    def diffuse(self, z: Rows, rounds: int, restart: float = 0.0) -> Rows:
        """`rounds` times `h = (1 - restart) Â h + restart z`."""
        h = z = self.mapper.collect(z) if rounds else z
        with progress("Diffusing", rounds, show=self.mapper.scratch is not None) as advance:
            for _ in range(rounds):
                h = self.propagate(h)
                if restart:
                    h = mapped(lambda spread, own: spread.lerp_(own, restart), h, z)
                advance(1)
        return h

    def _product(self, h: Rows, with_self: bool) -> LazyRows:
        h = self.mapper.collect(h)

        def compute(index: Index) -> np.ndarray:
            nodes = as_ids(index, len(h))
            out = np.empty((len(nodes), h.shape[1]), np.float32)
            _weighted_sums(self.indptr, self.indices, self.scale, _read_only(h), nodes, with_self, out)
            return out

        return LazyRows(compute, len(h), max(256, h.shape[1]))


def _read_only(array: np.ndarray) -> np.ndarray:
    # Numba compiles read-only and writable arguments apart; one signature serves both.
    view = np.ascontiguousarray(array, np.float32).view()
    view.flags.writeable = False
    return view


@parallel_kernel
def _weighted_sums(
    indptr: np.ndarray,
    indices: np.ndarray,
    scale: np.ndarray,
    h: np.ndarray,
    nodes: np.ndarray,
    with_self: bool,
    out: np.ndarray,
) -> None:
    for row in prange(len(nodes)):
        node, total = nodes[row], np.float32(0)
        own = scale[node] if with_self else np.float32(0)
        for column in range(h.shape[1]):
            out[row, column] = own * h[node, column]
        for entry in range(indptr[node], indptr[node + 1]):
            neighbor = indices[entry]
            weight = scale[neighbor]
            total += weight
            for column in range(h.shape[1]):
                out[row, column] += weight * h[neighbor, column]
        factor = own if with_self else np.float32(1) / max(total, np.float32(1e-30))
        for column in range(h.shape[1]):
            out[row, column] *= factor
