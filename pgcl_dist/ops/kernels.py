"""The CPU's kernels for a sparse batch, which `ops.fused` calls. They write into their last arguments.

Each output is summed by one thread in a fixed order, so results repeat. `code` is one of `ACTIVATION_CODES`.
"""

from typing import Any

import numpy as np
from numba import prange

from pgcl_dist.ops.jit import parallel_kernel
from pgcl_dist.ops.simd import LANES, add_scaled, at, inline, load, signed, store, where_above, zeros

Matrix = tuple[np.ndarray, np.ndarray, np.ndarray]  # CSR

ACTIVATION_CODES = {"linear": 0, "relu": 1, "tanh": 2, "elu": 3}
_RELU, _TANH, _ELU = 1, 2, 3
_BLOCK = 64  # rows whose bias gradients one thread sums


@inline
def _tanh_fraction(y: Any) -> tuple[Any, Any]:
    """`tanh(y) = p / q` by Lambert's continued fraction, for `y` in the range where float32 can tell."""
    y = where_above(-4.5, y, -4.5, where_above(y, 4.5, 4.5, y))
    s = y * y
    return y * (135135 + s * (17325 + s * (378 + s))), 135135 + s * (62370 + s * (3150 + s * 28))


@inline
def apply_activation(x: Any, code: int) -> Any:
    """Within float32 rounding, in arithmetic that stays in vector registers, as a call to libm would not."""
    if code == _RELU:
        return where_above(0, x, 0, x)
    if code == _TANH:
        p, q = _tanh_fraction(0.5 * x)
        return 2 * p * q / (p * p + q * q)
    if code == _ELU:
        p, q = _tanh_fraction(0.25 * x)
        return where_above(x, 0, x, 4 * p * q / ((q - p) * (q - p)))  # exp(x) - 1
    return x


@inline
def activation_gradient(grad: Any, h: Any, code: int) -> Any:
    """`grad` times the activation's slope, which its output `h` gives."""
    if code == _RELU:
        return grad * where_above(h, 0, 1, 0)
    if code == _TANH:
        return grad * (1 - h * h)
    if code == _ELU:
        return grad * where_above(h, 0, 1, h + 1)
    return grad


@inline
def add_to(out: np.ndarray, row: Any, c: int, lanes: Any) -> None:
    store(out, row, c, load(out, row, c) + lanes)


@inline
def sum_rows(total: Any, matrix: Matrix, row: Any, source: np.ndarray, c: int, shift: int) -> Any:
    """`total + matrix[row] @ source` for the lanes from `c`, where `source` starts at row `shift`."""
    indptr, indices, weights = matrix
    for entry in range(indptr[at(row)], indptr[at(row + 1)]):
        total = add_scaled(total, weights[at(entry)], load(source, indices[at(entry)] - shift, c))
    return total


@inline
def _load_if_any(source: np.ndarray, row: Any, c: int) -> Any:
    return load(source, row, c) if row < len(source) else zeros()


@parallel_kernel
def multiply(
    indptr: np.ndarray, indices: np.ndarray, weights: np.ndarray, h: np.ndarray, out: np.ndarray
) -> None:
    """`out = matrix @ h`."""
    for row in prange(len(out)):
        for c in range(0, out.shape[1], LANES):
            store(out, row, c, sum_rows(zeros(), (indptr, indices, weights), signed(row), h, c, 0))


@parallel_kernel
def multiply_vector(
    indptr: np.ndarray, indices: np.ndarray, weights: np.ndarray, vector: np.ndarray, out: np.ndarray
) -> None:
    """`out = matrix @ vector`."""
    for row in prange(len(out)):
        total, entry = np.float32(0), at(indptr[row])
        while entry < at(indptr[row + 1]):
            total += weights[entry] * vector[at(indices[entry])]
            entry += at(1)
        out[row] = total


@parallel_kernel
def convolve(
    ptr: np.ndarray,
    indptr: np.ndarray,
    z_rows: np.ndarray,
    weights: np.ndarray,
    pool_weights: np.ndarray,
    z: np.ndarray,
    bias: np.ndarray,
    code: int,
    h: np.ndarray,
    pooled: np.ndarray,
) -> None:
    """Propagate, add the bias, activate and pool in registers. If nothing needs the rows, `h` has none."""
    for subgraph in prange(len(pooled)):
        for slot in range(ptr[subgraph], ptr[subgraph + 1]):
            for c in range(0, h.shape[1], LANES):
                lanes = apply_activation(
                    sum_rows(load(bias, 0, c), (indptr, z_rows, weights), slot, z, c, 0), code
                )
                add_to(pooled, subgraph, c, pool_weights[slot] * lanes)
                if len(h):
                    store(h, slot, c, lanes)


@parallel_kernel
def convolve_backward(
    ptr: np.ndarray,
    indptr: np.ndarray,
    indices: np.ndarray,
    weights: np.ndarray,
    pool_weights: np.ndarray,
    h: np.ndarray,
    code: int,
    grad_h: np.ndarray,
    grad_pooled: np.ndarray,
    grad_z: np.ndarray,
    grad_bias: np.ndarray,
) -> None:
    """The matrix is symmetric, so it is its own transpose. `grad_bias` has a row per subgraph."""
    for subgraph in prange(len(grad_pooled)):
        first, last = ptr[subgraph], ptr[subgraph + 1]
        inner = np.empty((last - first, h.shape[1]), np.float32)
        for slot in range(first, last):
            row = at(slot - first)
            for c in range(0, h.shape[1], LANES):
                from_pool = load(grad_pooled, subgraph, c)
                grad = add_scaled(_load_if_any(grad_h, slot, c), pool_weights[slot], from_pool)
                grad = activation_gradient(grad, load(h, slot, c), code)
                store(inner, row, c, grad)
                add_to(grad_bias, subgraph, c, grad)
        for slot in range(first, last):
            for c in range(0, h.shape[1], LANES):
                store(grad_z, slot, c, sum_rows(zeros(), (indptr, indices, weights), slot, inner, c, first))


@parallel_kernel
def activate(z: np.ndarray, bias: np.ndarray, code: int, h: np.ndarray) -> None:
    """`h = activation(z + bias)`."""
    for row in prange(len(z)):
        for c in range(0, z.shape[1], LANES):
            store(h, row, c, apply_activation(load(z, row, c) + load(bias, 0, c), code))


def num_blocks(num_rows: int) -> int:
    return -(-num_rows // _BLOCK)


@parallel_kernel
def activate_backward(
    indptr: np.ndarray,
    subgraphs: np.ndarray,
    pool_weights: np.ndarray,
    h: np.ndarray,
    code: int,
    grad_h: np.ndarray,
    grad_pooled: np.ndarray,
    grad_z: np.ndarray,
    grad_bias: np.ndarray,
) -> None:
    """Each node collects from the subgraphs that pooled it. `grad_bias` has `num_blocks` rows."""
    for block in prange(len(grad_bias)):
        for node in range(signed(block) * _BLOCK, min(signed(block + 1) * _BLOCK, len(h))):
            for c in range(0, h.shape[1], LANES):
                own = _load_if_any(grad_h, node, c)
                grad = sum_rows(own, (indptr, subgraphs, pool_weights), node, grad_pooled, c, 0)
                grad = activation_gradient(grad, load(h, node, c), code)
                store(grad_z, node, c, grad)
                add_to(grad_bias, block, c, grad)


@parallel_kernel
def split_rows(
    indptr: np.ndarray, columns: np.ndarray, values: np.ndarray, kept: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Row `i` becomes two: `2i` holds its `kept` columns, and `2i + 1` the others."""
    bounds = np.zeros(2 * len(indptr) - 1, np.int64)
    new_columns, new_values = np.empty_like(columns), np.empty_like(values)
    for row in prange(len(indptr) - 1):
        front, back = indptr[row], indptr[row + 1] - 1
        for entry in range(indptr[row], indptr[row + 1]):
            column = columns[at(entry)]
            is_kept = signed(kept[at(column)])
            place = at(back + is_kept * (front - back))  # a branch here would miss half the time
            new_columns[place], new_values[place] = column, values[at(entry)]
            front, back = front + is_kept, back + is_kept - 1
        bounds[2 * signed(row) + 1], bounds[2 * signed(row) + 2] = front, indptr[row + 1]
    return bounds, new_columns, new_values


@parallel_kernel
def project(
    bounds: np.ndarray,
    columns: np.ndarray,
    values: np.ndarray,
    weight: np.ndarray,
    clean: np.ndarray,
    masked: np.ndarray,
) -> None:
    """On `split_rows`, the masked product is the clean one half done. It may cover the first rows only."""
    for row in prange(len(clean)):
        for c in range(0, clean.shape[1], LANES):
            total = sum_rows(zeros(), (bounds, columns, values), 2 * signed(row), weight, c, 0)
            if row < len(masked):
                store(masked, row, c, total)
            store(
                clean, row, c, sum_rows(total, (bounds, columns, values), 2 * signed(row) + 1, weight, c, 0)
            )


@inline
def _scatter_row(out: np.ndarray, matrix: Matrix, row: Any, c: int, lanes: Any) -> None:
    indptr, indices, weights = matrix
    for entry in range(indptr[at(row)], indptr[at(row + 1)]):
        target = indices[at(entry)]
        store(out, target, c, add_scaled(load(out, target, c), weights[at(entry)], lanes))


@parallel_kernel
def project_backward(
    bounds: np.ndarray,
    columns: np.ndarray,
    values: np.ndarray,
    grad_clean: np.ndarray,
    grad_masked: np.ndarray,
    grad_weight: np.ndarray,
) -> None:
    """`grad_weight` is `[parts, features, channels]`: each thread sums its own share of the rows."""
    num_parts, num_rows = len(grad_weight), len(grad_clean)
    for part in prange(num_parts):
        out = grad_weight[part]
        for row in range(signed(part) * num_rows // num_parts, signed(part + 1) * num_rows // num_parts):
            for c in range(0, out.shape[1], LANES):
                grad = load(grad_clean, row, c)
                _scatter_row(out, (bounds, columns, values), 2 * row + 1, c, grad)
                grad = grad + _load_if_any(grad_masked, row, c)
                _scatter_row(out, (bounds, columns, values), 2 * row, c, grad)
