"""One round of whole-graph propagation, between arrays that may both live in files."""

import numpy as np
from numba import prange

from pgcl_dist.ops.jit import parallel_kernel


def propagate(
    indptr: np.ndarray,
    indices: np.ndarray,
    h: np.ndarray,
    out: np.ndarray | None = None,
    restart: np.ndarray | None = None,
    restart_weight: float = 0.0,
) -> np.ndarray:
    """`out = (1 - w) Â h + w restart`, where `Â = D^-1/2 (A + I) D^-1/2`. Float32; `out` is not `h`."""
    out = np.empty(h.shape, np.float32) if out is None else out
    weight = np.float32(0 if restart is None else restart_weight)
    _propagate(indptr, indices, _frozen(h), _frozen(h if restart is None else restart), weight, out)
    return out


def _frozen(array: np.ndarray) -> np.ndarray:
    # Numba compiles read-only and writable arguments apart; one signature serves both.
    view = np.ascontiguousarray(array, np.float32).view()
    view.flags.writeable = False
    return view


@parallel_kernel
def _propagate(
    indptr: np.ndarray,
    indices: np.ndarray,
    h: np.ndarray,
    restart: np.ndarray,
    weight: float,
    out: np.ndarray,
) -> None:
    for node in prange(len(indptr) - 1):
        own = np.float32(1 / np.sqrt(indptr[node + 1] - indptr[node] + 1))
        for column in range(h.shape[1]):
            out[node, column] = own * h[node, column]
        for entry in range(indptr[node], indptr[node + 1]):
            neighbor = indices[entry]
            scale = np.float32(1 / np.sqrt(indptr[neighbor + 1] - indptr[neighbor] + 1))
            for column in range(h.shape[1]):
                out[node, column] += scale * h[neighbor, column]
        own *= np.float32(1 - weight)
        for column in range(h.shape[1]):
            out[node, column] = own * out[node, column] + weight * restart[node, column]
