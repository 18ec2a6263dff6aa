"""Embeddings that need no training. Each function yields its variants for the search to choose from."""

from collections.abc import Iterator
from itertools import product
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from scipy.sparse.linalg import aslinearoperator
from torch import Tensor

from pgcl_dist.bench.baselines.sparse import SparseMatrix
from pgcl_dist.bench.baselines.whole_graph import WholeGraph, gcn_normalized
from pgcl_dist.ops.pca import centered, leading_axes
from pgcl_dist.ops.propagation import Adjacency

Variants = Iterator[tuple[dict[str, Any], Tensor]]
RESTART, POWER_ITERATIONS = 0.1, 6


def raw_features(graph: WholeGraph) -> Variants:
    for scaling, x in {"none": graph.store.x[:], "scaled": graph.tfidf}.items():
        dense = torch.tensor(x if isinstance(x, np.ndarray) else x.toarray())
        yield from _pooled(graph, {"scaling": scaling}, dense)


def graph_size(graph: WholeGraph) -> Variants:
    yield {}, torch.from_numpy(np.log(np.diff(graph.membership.indptr))).float()[:, None]


def smoothed_pca(graph: WholeGraph, smoothing: int, components: list[int]) -> Variants:
    """Principal components of `Â^smoothing X`, optionally half-whitened and diffused."""
    x, adjacency = graph.tfidf, Adjacency(graph.store.indptr, graph.store.indices)
    smoothed = aslinearoperator(gcn_normalized(graph.adjacency)) ** smoothing @ centered(x, x.mean(0))
    counts = sorted({min(count, *x.shape) for count in components})
    scores = torch.from_numpy(smoothed @ leading_axes(smoothed, counts[-1], POWER_ITERATIONS)).float()
    spread = scores.norm(dim=0).clamp(min=1e-12)
    for count, whitening, diffusion in product(counts, (0.0, 0.5), (0, 10)):
        z = (scores / spread**whitening)[:, :count]
        if diffusion:
            z = torch.from_numpy(adjacency.diffuse(F.normalize(z).numpy(), diffusion, RESTART)[:])
        yield from _pooled(graph, {"components": count, "whitening": whitening, "diffusion": diffusion}, z)


def _pooled(graph: WholeGraph, variant: dict[str, Any], z: Tensor) -> Variants:
    if not graph.store.is_graph_set:
        yield variant, z
        return
    for readout in ("sum", "mean"):
        yield {**variant, "readout": readout}, SparseMatrix(graph.readout(readout)) @ z
