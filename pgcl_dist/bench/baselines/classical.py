"""Baselines with no neural network: raw features, PCA, label propagation and logistic regression.

Each function yields its variants, and the search chooses among them.
"""

import warnings
from collections.abc import Callable, Iterator
from functools import partial
from itertools import product
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from scipy.sparse.linalg import aslinearoperator
from sklearn.decomposition import TruncatedSVD
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import normalize, scale
from torch import Tensor

from pgcl_dist.bench.baselines.whole_graph import SparseMatrix, WholeGraph, gcn_normalized, row_mean
from pgcl_dist.ops.pca import centered, leading_axes
from pgcl_dist.ops.propagation import Adjacency

Variants = Iterator[tuple[dict[str, Any], Tensor]]
"""Embeddings of all instances, each with the settings that made it."""
Predict = Callable[[np.ndarray, np.ndarray, np.ndarray], np.ndarray]
"""From `[tasks, classes, shots]` training and validation shots, and `n` ids, to `[tasks, n]` classes."""
Classifiers = Iterator[tuple[dict[str, Any], Predict]]
RESTART, POWER_ITERATIONS = 0.1, 6


def raw_features(graph: WholeGraph) -> Variants:
    """The features as given, and scaled."""
    for scaling, x in {"none": graph.store.x[:], "scaled": graph.tfidf}.items():
        dense = torch.tensor(x if isinstance(x, np.ndarray) else x.toarray())
        yield from _pooled(graph, {"scaling": scaling}, dense)


def graph_size(graph: WholeGraph) -> Variants:
    """The log of each graph's number of nodes, and nothing else."""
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


def label_propagation(graph: WholeGraph, rounds: int, restart: list[float]) -> Classifiers:
    """Label spreading (Zhou et al. 2004), with and without equal masses for the classes."""
    adjacency = Adjacency(graph.store.indptr, graph.store.indices)

    def predict(share: float, evens: bool, train: np.ndarray, _: np.ndarray, ids: np.ndarray) -> np.ndarray:
        answers = []
        for shots in train:
            labels = np.zeros((graph.num_nodes, len(shots)), np.float32)
            labels[shots, np.arange(len(shots))[:, None]] = 1
            spread = adjacency.diffuse(labels, rounds, share)[:]
            answers.append((spread[ids] / (spread.sum(0) if evens else 1)).argmax(1))
        return np.stack(answers)

    for share in restart:
        for evens in (False, True):
            yield {"restart": share, "equal masses": evens}, partial(predict, share, evens)


def neighbor_means(graph: WholeGraph, components: int) -> np.ndarray:
    """The SVD of the features, its mean over one and two hops, the SVD of the edges, and the log degree."""

    def reduced(x: Any) -> np.ndarray:
        if min(x.shape) > components:
            return TruncatedSVD(components, random_state=0).fit_transform(x)
        return x if isinstance(x, np.ndarray) else x.toarray()

    x, mean = reduced(graph.tfidf), row_mean(graph.adjacency)
    blocks = x, mean @ x, mean @ (mean @ x), reduced(normalize(graph.adjacency))
    degrees = scale(np.log1p(graph.adjacency.sum(axis=1), dtype=np.float64))[:, None] / 2
    return np.hstack([*(normalize(block - block.mean(0)) for block in blocks), degrees], dtype=np.float32)


def logistic_regression(graph: WholeGraph, components: int, c: list[float]) -> Classifiers:
    """scikit-learn's, on `neighbor_means`, for each inverse penalty in `c`."""
    x = neighbor_means(graph, components)

    def predict(inverse_penalty: float, train: np.ndarray, _: np.ndarray, ids: np.ndarray) -> np.ndarray:
        y, asked = np.repeat(np.arange(train.shape[1]), train.shape[2]), x[ids]
        model = LogisticRegression(C=inverse_penalty, max_iter=300)
        with warnings.catch_warnings(action="ignore", category=UserWarning):  # of classes with one label
            return np.stack([model.fit(x[shots.ravel()], y).predict(asked) for shots in train])

    return (({"c": value}, partial(predict, value)) for value in c)
