"""What a few lines of SciPy and scikit-learn give. Like every row, they are fitted on the training shots."""

import warnings
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
from sklearn.decomposition import TruncatedSVD
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import normalize, scale

from pgcl_dist.bench.baselines.whole_graph import WholeGraph, row_mean
from pgcl_dist.ops.propagation import Adjacency

Predict = Callable[[np.ndarray, np.ndarray, np.ndarray], np.ndarray]
"""From `[tasks, classes, shots]` training and validation shots, and `n` ids, to `[tasks, n]` classes."""
Classifiers = Iterator[tuple[dict[str, Any], Predict]]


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
    x = neighbor_means(graph, components)

    def predict(inverse_penalty: float, train: np.ndarray, _: np.ndarray, ids: np.ndarray) -> np.ndarray:
        y, asked = np.repeat(np.arange(train.shape[1]), train.shape[2]), x[ids]
        model = LogisticRegression(C=inverse_penalty, max_iter=300)
        with warnings.catch_warnings(action="ignore", category=UserWarning):  # of classes with one label
            return np.stack([model.fit(x[shots.ravel()], y).predict(asked) for shots in train])

    return (({"c": value}, partial(predict, value)) for value in c)
