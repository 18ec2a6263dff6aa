"""Embeddings that need no training. Each function yields its variants for the search to choose from."""

from collections.abc import Iterator
from itertools import product
from typing import Any

import numpy as np
import scipy.sparse as sp
import torch
import torch.nn.functional as F
from scipy.sparse.linalg import LinearOperator, aslinearoperator
from torch import Tensor

from pgcl_dist.bench.baselines.sparse import SparseMatrix
from pgcl_dist.bench.baselines.whole_graph import WholeGraph, gcn_normalized

Variants = Iterator[tuple[dict[str, Any], Tensor]]
RESTART = 0.1
POWER_ITERATIONS, OVERSAMPLING = 6, 16


def raw_features(graph: WholeGraph) -> Variants:
    for scaling, x in {"none": graph.raw, "scaled": graph.tfidf}.items():
        dense = torch.from_numpy(x if isinstance(x, np.ndarray) else x.toarray()).float()
        yield from _pooled(graph, {"scaling": scaling}, dense)


def graph_size(graph: WholeGraph) -> Variants:
    yield {}, torch.from_numpy(np.log(np.diff(graph.membership.indptr))).float()[:, None]


def smoothed_pca(graph: WholeGraph, smoothing: int, components: list[int]) -> Variants:
    """Principal components of `Â^smoothing X`, optionally half-whitened and diffused."""
    adjacency = gcn_normalized(graph.adjacency)
    directions, spread = principal_components(graph.tfidf, adjacency, smoothing, max(components))
    counts = sorted({min(count, len(spread)) for count in components})
    operator = SparseMatrix(adjacency)
    for count, whitening, diffusion in product(counts, (0.0, 0.5), (0, 10)):
        z = directions[:, :count] * spread[:count] ** (1 - whitening)
        z = start = F.normalize(z) if diffusion else z
        for _ in range(diffusion):
            z = (operator @ z).lerp(start, RESTART)
        yield from _pooled(graph, {"components": count, "whitening": whitening, "diffusion": diffusion}, z)


def principal_components(
    x: np.ndarray | sp.csr_array, adjacency: sp.csr_array, smoothing: int, count: int
) -> tuple[Tensor, Tensor]:
    """Left singular vectors and values of the smoothed, centred features, which are never made dense."""
    mean = aslinearoperator(np.ones((x.shape[0], 1), np.float32)) @ aslinearoperator(x.mean(0)[None])
    matrix: LinearOperator = aslinearoperator(adjacency) ** smoothing @ (aslinearoperator(x) - mean)
    basis = torch.randn(x.shape[1], min(count + OVERSAMPLING, *x.shape)).numpy()
    for _ in range(POWER_ITERATIONS):
        basis = np.linalg.qr(matrix.T @ (matrix @ basis)).Q
    directions, spread, _ = torch.linalg.svd(torch.from_numpy(matrix @ basis).float(), full_matrices=False)
    return directions[:, :count], spread[:count]


def _pooled(graph: WholeGraph, variant: dict[str, Any], z: Tensor) -> Variants:
    if not graph.is_graph_set:
        yield variant, z
        return
    for readout in ("sum", "mean"):
        yield {**variant, "readout": readout}, SparseMatrix(graph.readout(readout)) @ z
