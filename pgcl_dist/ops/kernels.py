"""The CPU's kernels for a sparse batch, which `ops.fused` calls. They write into their last arguments.

Each output is summed by one thread in a fixed order, so results repeat. `code` is one of `ACTIVATION_CODES`.
"""

from typing import Any

import numpy as np

from pgcl_dist.ops.simd import LANES, add_scaled, at, inline, load, signed, store, where_above, zeros
from pgcl_dist.ops.threads import own_range, threaded_kernel

Matrix = tuple[np.ndarray, np.ndarray, np.ndarray]  # CSR

ACTIVATION_CODES = {"linear": 0, "relu": 1, "tanh": 2, "elu": 3}
_RELU, _TANH, _ELU = 1, 2, 3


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


@threaded_kernel
def multiply(
    part: int,
    parts: int,
    indptr: np.ndarray,
    indices: np.ndarray,
    weights: np.ndarray,
    h: np.ndarray,
    out: np.ndarray,
) -> None:
    """`out = matrix @ h`."""
    for row in own_range(part, parts, len(out)):
        for c in range(0, out.shape[1], LANES):
            store(out, row, c, sum_rows(zeros(), (indptr, indices, weights), row, h, c, 0))


@threaded_kernel
def multiply_vector(
    part: int,
    parts: int,
    indptr: np.ndarray,
    indices: np.ndarray,
    weights: np.ndarray,
    vector: np.ndarray,
    out: np.ndarray,
) -> None:
    """`out = matrix @ vector`."""
    for row in own_range(part, parts, len(out)):
        total, entry = np.float32(0), at(indptr[row])
        while entry < at(indptr[row + 1]):
            total += weights[entry] * vector[at(indices[entry])]
            entry += at(1)
        out[row] = total


@threaded_kernel
def convolve(
    part: int,
    parts: int,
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
    for subgraph in own_range(part, parts, len(pooled)):
        for slot in range(ptr[subgraph], ptr[subgraph + 1]):
            for c in range(0, h.shape[1], LANES):
                lanes = apply_activation(
                    sum_rows(load(bias, 0, c), (indptr, z_rows, weights), slot, z, c, 0), code
                )
                add_to(pooled, subgraph, c, pool_weights[slot] * lanes)
                if len(h):
                    store(h, slot, c, lanes)


@threaded_kernel
def convolve_backward(
    part: int,
    parts: int,
    ptr: np.ndarray,
    indptr: np.ndarray,
    indices: np.ndarray,
    weights: np.ndarray,
    pool_weights: np.ndarray,
    h: np.ndarray,
    code: int,
    grad_h: np.ndarray,
    grad_pooled: np.ndarray,
    scratch: np.ndarray,
    grad_z: np.ndarray,
    grad_bias: np.ndarray,
) -> None:
    """The matrix is symmetric, so it is its own transpose. `grad_bias` has a row per subgraph.

    `scratch` holds the rows of one subgraph for each part.
    """
    inner = scratch[part]
    for subgraph in own_range(part, parts, len(grad_pooled)):
        first, last = ptr[subgraph], ptr[subgraph + 1]
        for slot in range(first, last):
            row = slot - first
            for c in range(0, h.shape[1], LANES):
                from_pool = load(grad_pooled, subgraph, c)
                grad = add_scaled(_load_if_any(grad_h, slot, c), pool_weights[slot], from_pool)
                grad = activation_gradient(grad, load(h, slot, c), code)
                store(inner, row, c, grad)
                add_to(grad_bias, subgraph, c, grad)
        for slot in range(first, last):
            for c in range(0, h.shape[1], LANES):
                store(grad_z, slot, c, sum_rows(zeros(), (indptr, indices, weights), slot, inner, c, first))


@threaded_kernel
def activate(part: int, parts: int, z: np.ndarray, bias: np.ndarray, code: int, h: np.ndarray) -> None:
    """`h = activation(z + bias)`."""
    for row in own_range(part, parts, len(z)):
        for c in range(0, z.shape[1], LANES):
            store(h, row, c, apply_activation(load(z, row, c) + load(bias, 0, c), code))


@threaded_kernel
def activate_backward(
    part: int,
    parts: int,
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
    """Each node collects from the subgraphs that pooled it. `grad_bias` has a row for each part."""
    for node in own_range(part, parts, len(h)):
        for c in range(0, h.shape[1], LANES):
            own = _load_if_any(grad_h, node, c)
            grad = sum_rows(own, (indptr, subgraphs, pool_weights), node, grad_pooled, c, 0)
            grad = activation_gradient(grad, load(h, node, c), code)
            store(grad_z, node, c, grad)
            add_to(grad_bias, part, c, grad)


@threaded_kernel
def split_rows(
    part: int,
    parts: int,
    indptr: np.ndarray,
    columns: np.ndarray,
    values: np.ndarray,
    kept: np.ndarray,
    split: Matrix,
) -> None:
    """Row `i` becomes two of `split`: `2i` holds its `kept` columns, and `2i + 1` the others."""
    bounds, new_columns, new_values = split
    for row in own_range(part, parts, len(indptr) - 1):
        front, back = indptr[row], indptr[row + 1] - 1
        for entry in range(indptr[row], indptr[row + 1]):
            column = columns[at(entry)]
            is_kept = signed(kept[at(column)])
            place = at(back + is_kept * (front - back))  # a branch here would miss half the time
            new_columns[place], new_values[place] = column, values[at(entry)]
            front, back = front + is_kept, back + is_kept - 1
        bounds[2 * row + 1], bounds[2 * row + 2] = front, indptr[row + 1]


@threaded_kernel
def project(
    part: int,
    parts: int,
    bounds: np.ndarray,
    columns: np.ndarray,
    values: np.ndarray,
    weight: np.ndarray,
    clean: np.ndarray,
    masked: np.ndarray,
) -> None:
    """On `split_rows`, the masked product is the clean one half done. It may cover the first rows only."""
    for row in own_range(part, parts, len(clean)):
        for c in range(0, clean.shape[1], LANES):
            total = sum_rows(zeros(), (bounds, columns, values), 2 * row, weight, c, 0)
            if row < len(masked):
                store(masked, row, c, total)
            store(clean, row, c, sum_rows(total, (bounds, columns, values), 2 * row + 1, weight, c, 0))


@inline
def _scatter_row(out: np.ndarray, matrix: Matrix, row: Any, c: int, lanes: Any) -> None:
    indptr, indices, weights = matrix
    for entry in range(indptr[at(row)], indptr[at(row + 1)]):
        target = indices[at(entry)]
        store(out, target, c, add_scaled(load(out, target, c), weights[at(entry)], lanes))


@threaded_kernel
def project_backward(
    part: int,
    parts: int,
    bounds: np.ndarray,
    columns: np.ndarray,
    values: np.ndarray,
    grad_clean: np.ndarray,
    grad_masked: np.ndarray,
    grad_weight: np.ndarray,
) -> None:
    """`grad_weight` is `[copies, features, channels]`: so many parts each sum their own share of the rows."""
    if part >= len(grad_weight):
        return
    out = grad_weight[part]
    for row in own_range(part, len(grad_weight), len(grad_clean)):
        for c in range(0, out.shape[1], LANES):
            grad = load(grad_clean, row, c)
            _scatter_row(out, (bounds, columns, values), 2 * row + 1, c, grad)
            grad = grad + _load_if_any(grad_masked, row, c)
            _scatter_row(out, (bounds, columns, values), 2 * row, c, grad)
