"""A constant SciPy matrix in a differentiable product."""

from functools import cached_property

import numpy as np
import scipy.sparse as sp
import torch
from torch import Tensor

from pgcl_dist.ops.fused import Csr, multiply


class SparseMatrix:
    def __init__(self, matrix: sp.csr_array) -> None:
        self.matrix, self._csr = matrix, _as_csr(matrix)

    def __matmul__(self, dense: Tensor) -> Tensor:
        return multiply(self._csr, dense, self._transpose if dense.requires_grad else None)

    @cached_property
    def by_sign(self) -> list["SparseMatrix"]:
        """The positive entries, and the sizes of the negative ones."""
        return [SparseMatrix((sign * self.matrix).maximum(0)) for sign in (1, -1)]

    @cached_property
    def _transpose(self) -> Csr:
        return _as_csr(self.matrix.T.tocsr())


def as_operand(x: np.ndarray | sp.csr_array) -> Tensor | SparseMatrix:
    return SparseMatrix(x) if sp.issparse(x) else torch.from_numpy(x)


def _as_csr(matrix: sp.csr_array) -> Csr:
    indptr, indices = (torch.as_tensor(part, dtype=torch.long) for part in (matrix.indptr, matrix.indices))
    return Csr(indptr, indices, torch.as_tensor(matrix.data, dtype=torch.float32))


def narrowed(rows: sp.csr_array) -> tuple[np.ndarray, SparseMatrix]:
    """The columns that these rows of an operator read, and the rows with those columns alone."""
    read = np.unique(rows.indices)
    return read, SparseMatrix(rows[:, read])
