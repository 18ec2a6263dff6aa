"""The part of a graph that a few instances' outputs depend on, for many tasks side by side.

It is exact: weights come from the whole graph's operator, and no neighbour is sampled away.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import scipy.sparse as sp
import torch
from torch import Tensor

from pgcl_dist.bench.baselines.sparse import SparseMatrix


@dataclass(frozen=True)
class TaskRows:
    """Each row's task, ascending, and its node or graph."""

    task: np.ndarray
    ids: np.ndarray

    @cached_property
    def sizes(self) -> list[int]:
        return np.bincount(self.task).tolist()

    def spread(self, per_task: Tensor) -> Tensor:
        """Each row's copy of its task's parameter."""
        return per_task[0] if len(per_task) == 1 else per_task.index_select(0, torch.from_numpy(self.task))


@dataclass(frozen=True)
class Hop:
    """One step of aggregation, from the rows `sources` to the rows `targets`."""

    sources: TaskRows
    targets: TaskRows
    operator: SparseMatrix

    @cached_property
    def own(self) -> Tensor:
        """Where each target stands among the sources."""
        width = self.sources.ids.max() + 1
        sources, targets = (rows.task * width + rows.ids for rows in (self.sources, self.targets))
        return torch.from_numpy(np.searchsorted(sources, targets))

    @cached_property
    def edge_index(self) -> Tensor:
        target, source = self.operator.matrix.tocoo().coords
        return torch.from_numpy(np.stack([source, target]).astype(np.int64))


@dataclass(frozen=True)
class ReceptiveField:
    x: Tensor | SparseMatrix
    """The first hop's sources. Sparse rows are shifted to columns of their task's own."""
    hops: list[Hop]
    readout: Hop | None


def receptive_field(
    ids: np.ndarray,
    x: np.ndarray | sp.csr_array,
    operator: sp.csr_array,
    num_layers: int,
    readout: sp.csr_array | None = None,
) -> ReceptiveField:
    """The field of `[tasks, n]` nodes, or of graphs where there is a `[graphs, nodes]` readout."""
    rows = TaskRows(np.repeat(np.arange(len(ids)), ids.shape[1]), ids.ravel())
    pooling = None if readout is None else _hop(rows, readout, keep_targets=False)
    rows = rows if pooling is None else pooling.sources
    hops: list[Hop] = []
    for _ in range(num_layers):
        hops.insert(0, _hop(rows, operator, keep_targets=True))
        rows = hops[0].sources
    features = x[rows.ids]
    if isinstance(features, np.ndarray):
        return ReceptiveField(torch.from_numpy(features), hops, pooling)
    columns = features.indices + np.repeat(rows.task, np.diff(features.indptr)) * x.shape[1]
    shifted = sp.csr_array((features.data, columns, features.indptr), (len(rows.ids), len(ids) * x.shape[1]))
    return ReceptiveField(SparseMatrix(shifted), hops, pooling)


def _hop(targets: TaskRows, operator: sp.csr_array, keep_targets: bool) -> Hop:
    width, part = operator.shape[1], operator[targets.ids]
    read = np.repeat(targets.task, np.diff(part.indptr)) * width + part.indices
    keys = np.union1d(read, targets.task * width + targets.ids) if keep_targets else np.unique(read)
    matrix = sp.csr_array((part.data, np.searchsorted(keys, read), part.indptr), (part.shape[0], len(keys)))
    return Hop(TaskRows(*np.divmod(keys, width)), targets, SparseMatrix(matrix))
