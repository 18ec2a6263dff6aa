"""Products with a whole graph's normalised adjacency, `Â = D^-1/2 (A + I) D^-1/2`, by rows."""

from functools import cached_property, partial
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from numba import prange, types
from numba.extending import overload
from torch import Tensor

from pgcl_dist.console import progress
from pgcl_dist.ops.jit import parallel_kernel
from pgcl_dist.ops.mapper import RowMapper
from pgcl_dist.ops.rows import Index, LazyRows, PerDevice, Rows, as_ids, mapped
from pgcl_dist.ops.simd import prefetch
from pgcl_dist.storage.arrays import row_chunks

MEMORY_SHARE = 0.5  # of a GPU's free memory, for the matrix that a product reads
_AHEAD, _BLOCK = 12, 64  # neighbours whose rows are on their way to the cache; rows that a thread takes


class Adjacency:
    """Symmetric CSR without self-loops. What a product reads is collected first; its result is lazy."""

    def __init__(self, indptr: np.ndarray, indices: np.ndarray, mapper: RowMapper | None = None) -> None:
        self.indptr, self.indices, self.mapper = indptr, indices, mapper or RowMapper()

    @cached_property
    def scale(self) -> np.ndarray:
        """`D^-1/2`."""
        return (1 / np.sqrt(np.diff(self.indptr) + 1)).astype(np.float32)

    def degrees(self, nodes: Index) -> np.ndarray:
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
        """The weights as a column, and `h` times them."""
        if not multiplies_on(device, 4 * h.size):
            return None
        scale = torch.tensor(self.scale if is_weighted else np.ones_like(self.scale), device=device)[:, None]
        scaled = torch.empty(h.shape, device=device)
        for part in row_chunks(*h.shape):
            scaled[part] = torch.tensor(h[part], device=device) * scale[part]
        return scale, scaled

    def _on_device(self, scale: Tensor, scaled: Tensor, nodes: slice, with_self: bool) -> Tensor:
        bounds = self.indptr[nodes.start : nodes.stop + 1]
        neighbors, offsets = (
            torch.tensor(self.indices[bounds[0] : bounds[-1]]).long(),
            torch.tensor(bounds - bounds[0]),
        )
        sums = partial(F.embedding_bag, neighbors, offsets=offsets, mode="sum", include_last_offset=True)
        if with_self:
            return scale[nodes] * (sums(scaled) + scaled[nodes])
        return sums(scaled) / sums(scale).clamp_min(1e-30)

    def __reduce__(self) -> tuple[Any, ...]:
        return Adjacency, (self.indptr, self.indices)


def multiplies_on(device: torch.device, num_bytes: int) -> bool:
    """Whether a product is tensor code on `device`. If not, it is the CPU's kernel."""
    return device.type == "cuda" and num_bytes <= MEMORY_SHARE * torch.cuda.mem_get_info(device)[0]


def _for_kernel(h: np.ndarray) -> np.ndarray:
    # Numba has no float16, and compiles read-only and writable arguments apart.
    view = np.ascontiguousarray(h).view(np.uint16 if h.dtype == np.float16 else np.float32)
    view.flags.writeable = False
    return view


def _as_float(value: Any) -> Any:
    """In a kernel: a float32 as it is, or the finite float16 with these bits."""


@overload(_as_float, inline="always", strict=False)
def _as_float_for(value: Any) -> Any:
    def from_bits(value: Any) -> Any:
        bits = np.uint32(value)
        moved = np.uint32(
            (bits & np.uint32(0x7FFF)) << np.uint32(13) | (bits & np.uint32(0x8000)) << np.uint32(16)
        )
        return moved.view(np.float32) * np.float32(2.0**112)  # the two exponents' biases differ by 112

    return from_bits if value == types.uint16 else lambda value: value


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
    for block in prange(-(-len(nodes) // _BLOCK)):
        for row in range(np.int64(block) * _BLOCK, min(np.int64(block + 1) * _BLOCK, len(nodes))):
            node, total, sums = nodes[row], np.float32(0), out[row]
            own = scale[node] if with_self else np.float32(0)
            for column in range(width):
                sums[column] = own * _as_float(h[node, column])
            for entry in range(indptr[node], indptr[node + 1]):
                later = np.int64(indices[min(entry + _AHEAD, len(indices) - 1)])
                for column in range(0, width, per_line):
                    prefetch(values, later * width + column)
                neighbor = np.uint64(indices[entry])
                weight = scale[neighbor] if len(scale) else np.float32(1)
                total += weight
                for column in range(width):
                    sums[column] += weight * _as_float(h[neighbor, column])
            factor = own if with_self else np.float32(1) / max(total, np.float32(1e-30))
            for column in range(width):
                sums[column] *= factor
