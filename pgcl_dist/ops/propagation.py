"""Products with a whole graph's normalised adjacency, `Â = D^-1/2 (A + I) D^-1/2`, by rows."""

from functools import cached_property, partial
from typing import Any

import numpy as np
import scipy.sparse as sp
import torch
from numba import prange
from scipy.sparse.linalg import LinearOperator
from torch import Tensor

from pgcl_dist.console import progress
from pgcl_dist.ops.devices import free_bytes
from pgcl_dist.ops.fused import Csr, multiply
from pgcl_dist.ops.jit import parallel_kernel
from pgcl_dist.ops.rows import Index, LazyRows, PerDevice, RowMapper, Rows, as_ids, mapped
from pgcl_dist.ops.simd import add_row, at, prefetch
from pgcl_dist.storage.arrays import row_chunks

MEMORY_SHARE = 0.5  # of a GPU's free memory, for the matrix that a product reads
_LINES_AHEAD = 128  # cache lines on their way from memory; with 16, a product takes twice as long
_BLOCK = 64  # rows that a thread takes


class Adjacency:
    """A graph's symmetric CSR without self-loops, and its products with `h`, `[nodes, channels]`.

    A product first has `mapper` compute all of `h`. Its result has the shape and type of `h`, and its rows
    are computed when they are read.
    """

    def __init__(self, indptr: np.ndarray, indices: np.ndarray, mapper: RowMapper | None = None) -> None:
        self.indptr, self.indices, self.mapper = indptr, indices, mapper or RowMapper()

    @cached_property
    def scale(self) -> np.ndarray:
        """`D^-1/2`."""
        return (1 / np.sqrt(np.diff(self.indptr) + 1)).astype(np.float32)

    def degrees(self, nodes: Index) -> np.ndarray:
        """How many neighbours each of `nodes` has."""
        return self.indptr[1:][nodes] - self.indptr[:-1][nodes]

    def propagate(self, h: Rows) -> LazyRows:
        """`Â h`."""
        return self._product(h, with_self=True, is_weighted=True)

    def neighbor_mean(self, h: Rows, is_weighted: bool = True) -> LazyRows:
        """The mean over a node's neighbours, weighted as in `Â` or evenly. Zero if it has none."""
        return self._product(h, with_self=False, is_weighted=is_weighted)

    def diffuse(self, z: Rows, rounds: int, restart: float = 0.0) -> Rows:
        """`rounds` times `h = (1 - restart) Â h + restart z`."""
        h = z = self.mapper.collect(z) if rounds and restart else z
        with progress("Diffusing", rounds, show=self.mapper.scratch is not None) as advance:
            for _ in range(rounds):
                h = self.propagate(h)
                if restart:
                    h = mapped(lambda spread, own: spread.lerp_(own, restart), h, z)
                advance(1)
        return h

    def _product(self, h: Rows, with_self: bool, is_weighted: bool) -> LazyRows:
        h = self.mapper.collect(h)
        uploaded = PerDevice(partial(self._upload, h, is_weighted))

        def compute(index: Index) -> Tensor | np.ndarray:
            nodes = as_ids(index, len(h))
            if isinstance(index, slice) and (tensors := uploaded()):
                return self._on_device(*tensors, slice(nodes[0], nodes[-1] + 1), with_self)
            return self._on_host(h, nodes, with_self, is_weighted)

        return LazyRows(compute, len(h), max(256, h.shape[1]), h.dtype)

    def _on_host(self, h: np.ndarray, nodes: np.ndarray, with_self: bool, is_weighted: bool) -> np.ndarray:
        out = np.empty((len(nodes), h.shape[1]), np.float32)
        scale = self.scale if is_weighted else self.scale[:0]
        _weighted_sums(self.indptr, self.indices, scale, _for_kernel(h), nodes, with_self, out)
        return out

    def _upload(self, h: np.ndarray, is_weighted: bool, device: torch.device) -> tuple[Tensor, Tensor] | None:
        """Each node's weight, and `h`. None if the product is left to the CPU."""
        if not multiplies_on(device, 4 * h.size):
            return None
        uploaded = torch.empty(h.shape, device=device)
        for part in row_chunks(*h.shape):
            uploaded[part] = torch.tensor(h[part], device=device)
        return torch.tensor(self.scale if is_weighted else np.ones_like(self.scale), device=device), uploaded

    def _on_device(self, scale: Tensor, h: Tensor, nodes: slice, with_self: bool) -> Tensor:
        bounds = self.indptr[nodes.start : nodes.stop + 1]
        neighbors = torch.tensor(self.indices[bounds[0] : bounds[-1]]).long()
        rows, own = Csr(torch.tensor(bounds - bounds[0]), neighbors, scale[neighbors]), scale[nodes, None]
        if with_self:
            return own * (multiply(rows, h) + own * h[nodes])
        return multiply(rows, h) / multiply(rows, h.new_ones(len(h), 1)).clamp_min(1e-30)

    def __reduce__(self) -> tuple[Any, ...]:
        return Adjacency, (self.indptr, self.indices)


def sparse_product(rows: sp.csr_array, h: np.ndarray) -> np.ndarray:
    """`rows @ h` on the CPU, in float32. `h` may be float16, and is read in place."""
    out = np.zeros((rows.shape[0], h.shape[1]), np.float32)
    places = (np.ascontiguousarray(part, np.int64) for part in (rows.indptr, rows.indices))
    _add_rows(*places, np.require(rows.data, np.float32, ["C", "W"]), _for_kernel(h), out)
    return out


def sparse_operator(x: sp.csr_array) -> LinearOperator:
    """`x`, with `sparse_product` for its products with matrices: SciPy's own use one core and no vectors."""
    forward, backward = (partial(sparse_product, rows) for rows in (x, x.T.tocsr()))
    return LinearOperator(x.shape, x.dot, x.T.dot, forward, np.float32, backward)


def multiplies_on(device: torch.device, num_bytes: int) -> bool:
    """Whether a product is tensor code on `device`. If not, it is the CPU's kernel."""
    return device.type == "cuda" and num_bytes <= MEMORY_SHARE * free_bytes(device)


def _for_kernel(h: np.ndarray) -> np.ndarray:
    # Numba has no float16, and compiles read-only and writable arguments apart.
    view = np.ascontiguousarray(h).view(np.uint16 if h.dtype == np.float16 else np.float32)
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
    """With an empty `scale`, every neighbour weighs the same."""
    width, values, per_line = h.shape[1], h.reshape(-1), 64 // h.itemsize
    ahead, last = max(8, _LINES_AHEAD * per_line // max(width, per_line)), len(indices) - 1
    for block in prange(-(-len(nodes) // _BLOCK)):
        first: Any = np.int64(block) * _BLOCK
        for row in range(first, min(first + _BLOCK, len(nodes))):
            node, total, sums = nodes[row], np.float32(0), out[row]
            own = scale[node] if with_self else np.float32(0)
            sums[:] = 0
            add_row(sums, values, node, own)
            for entry in range(indptr[node], indptr[node + 1]):
                later = np.int64(indices[at(min(entry + ahead, last))])
                prefetch(scale, later)
                prefetch(values, later * width)
                if width > per_line:
                    for column in range(per_line, width, per_line):
                        prefetch(values, later * width + column)
                neighbor = np.int64(indices[at(entry)])
                weight = scale[at(neighbor)] if len(scale) else np.float32(1)
                total += weight
                add_row(sums, values, neighbor, weight)
            factor = own if with_self else np.float32(1) / max(total, np.float32(1e-30))
            for column in range(width):
                sums[column] *= factor


@parallel_kernel
def _add_rows(
    indptr: np.ndarray, indices: np.ndarray, weights: np.ndarray, h: np.ndarray, out: np.ndarray
) -> None:
    values = h.reshape(-1)
    for row in prange(len(out)):
        sums = out[row]
        for entry in range(indptr[row], indptr[row + 1]):
            add_row(sums, values, indices[at(entry)], weights[at(entry)])
