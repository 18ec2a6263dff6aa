"""Principal component analysis of arrays and of matrices that are never formed."""

import numpy as np
import scipy.linalg
import scipy.sparse as sp
from scipy.sparse.linalg import LinearOperator, aslinearoperator

# Not scikit-learn's: that takes a second to import, and cannot read a matrix that is only an operator, such
# as smoothed features. SciPy's `svds` can, but it runs to convergence, so its axes would change the answers.

OVERSAMPLING = 16  # axes that are iterated beyond those asked for


def principal_axes(rows: np.ndarray, count: int) -> np.ndarray:
    """The first `count` axes of `rows`, `[n, channels]`, as `[channels, count]`. It does not centre them."""
    return np.linalg.eigh((rows.T @ rows).astype(np.float64))[1][:, ::-1][:, :count].astype(np.float32)


def leading_axes(
    x: LinearOperator, count: int, iterations: int, start: np.ndarray | None = None
) -> np.ndarray:
    """`principal_axes` of a wide or implicit matrix, by `iterations` rounds of randomised subspace iteration.

    `start` is the basis to begin with, `[channels, count + OVERSAMPLING]`; by default a fixed random one.
    """
    shape = x.shape[1], min(x.shape[1], count + OVERSAMPLING)
    basis = np.random.default_rng(0).standard_normal(shape, np.float32) if start is None else start
    for _ in range(iterations):
        basis = orthonormal(x.T @ (x @ basis))
    return basis @ principal_axes(x @ basis, count)


def centered(x: np.ndarray | sp.csr_array, mean: np.ndarray) -> LinearOperator:
    """`x - mean`, without filling a sparse `x`."""
    ones = np.ones((x.shape[0], 1), np.float32)
    return aslinearoperator(x) + aslinearoperator(ones) @ aslinearoperator(-mean[None])


def orthonormal(columns: np.ndarray) -> np.ndarray:
    """An orthonormal basis of the span of `columns`, of the same shape."""
    return np.ascontiguousarray(scipy.linalg.qr(columns, mode="economic", check_finite=False)[0])


def plane(rows: np.ndarray) -> np.ndarray:
    """`[n, 2]`: the first two principal components, for a plot."""
    rows = np.pad(rows - rows.mean(0), ((0, 0), (0, 1)))  # a single channel still gives two axes
    return rows @ principal_axes(rows, 2)
