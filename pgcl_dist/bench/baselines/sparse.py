"""A constant sparse matrix in a differentiable product."""

import warnings
from functools import cached_property
from typing import Any

import numpy as np
import scipy.sparse as sp
import torch
from torch import Tensor


class SparseMatrix:
    """Keeps its transpose for the backward pass; torch would sort the entries again at every step."""

    def __init__(self, matrix: sp.csr_array) -> None:
        self.matrix = matrix

    def __matmul__(self, dense: Tensor) -> Tensor:
        return _Product.apply(self, dense)

    @cached_property
    def tensor(self) -> Tensor:
        return _to_torch(self.matrix)

    @cached_property
    def transposed(self) -> Tensor:
        return _to_torch(self.matrix.T.tocsr())


def as_operand(x: np.ndarray | sp.csr_array) -> Tensor | SparseMatrix:
    return SparseMatrix(x) if sp.issparse(x) else torch.from_numpy(x)


def _to_torch(matrix: sp.csr_array) -> Tensor:
    indptr, indices = (torch.from_numpy(part.astype(np.int32)) for part in (matrix.indptr, matrix.indices))
    values = torch.from_numpy(matrix.data.astype(np.float32))
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Sparse CSR tensor support is in beta")
        return torch.sparse_csr_tensor(indptr, indices, values, matrix.shape, check_invariants=False)


def _multiply(sparse: Tensor, dense: Tensor) -> Tensor:
    # `sparse @ dense` would fill its result with zeros and copy it first.
    out = dense.new_empty(sparse.shape[0], dense.shape[1])
    return torch.addmm(out, sparse, dense.contiguous(), beta=0, out=out)


class _Product(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, sparse: SparseMatrix, dense: Tensor) -> Tensor:
        context.sparse = sparse
        return _multiply(sparse.tensor, dense)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[None, Tensor]:
        return None, _multiply(context.sparse.transposed, gradient)
