"""The suite's plain methods, in SciPy and scikit-learn. They read the store's features and undirected edges.

Each takes the rows whose labels are given, and yields `[scored, classes]` scores for each point of its grid.
"""

import warnings
from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.decomposition import PCA
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import normalize, scale

from benchmarks.suite.graphs import Graph

METHODS = ("propagation", "logistic", "sgc", "forest")
COMPONENTS, PROPAGATION_HOPS = 128, 20
Answers = Iterator[tuple[str, np.ndarray]]


class PlainMethods:
    """Shares what the methods compute of one graph without labels."""

    def __init__(self, graph: Graph) -> None:
        self.graph, store = graph, graph.task.store
        ones, shape = np.ones(len(store.indices), np.float32), (store.num_nodes, store.num_nodes)
        self.adjacency = sparse.csr_array((ones, store.indices, store.indptr), shape)
        self.degrees = self.adjacency.sum(1)

    def propagation(self, given: np.ndarray) -> Answers:
        """Label spreading (Zhou et al., 2004), with and without equal mass for each class."""
        step, spread = _symmetric(self.adjacency), self._one_hot(given)
        hops, masses = [], []
        for _ in range(PROPAGATION_HOPS):
            spread = step @ spread
            hops.append(spread[self.graph.scored])
            masses.append(spread.sum(0))
        for alpha in (0.5, 0.9, 0.99):
            weights = alpha ** np.arange(PROPAGATION_HOPS)
            scores = np.tensordot(weights, hops, 1)
            yield f"alpha={alpha}", normalize(scores, "l1")
            yield f"alpha={alpha} equal mass", normalize(scores / (weights @ masses).clip(1e-12), "l1")

    def logistic(self, given: np.ndarray) -> Answers:
        """Logistic regression on principal components of the features."""
        for width in (32, COMPONENTS):
            yield from self._regressions(f"components={width}", self._components[:, :width], given)

    def sgc(self, given: np.ndarray) -> Answers:
        """The same on those components smoothed over the graph (Wu et al., 2019)."""
        for hops, x in self._smoothed.items():
            yield from self._regressions(f"hops={hops}", x, given)

    def forest(self, given: np.ndarray) -> Answers:
        """A random forest on own components, degree, neighbours' means, and labels one and two hops away."""
        mean, labels = normalize(self.adjacency, "l1"), self._one_hot(given)
        near = mean @ labels
        # A walk of two steps may return, and a node must not read its own label.
        far = (mean @ near - mean.multiply(mean.T).sum(1)[:, None] * labels).round(5)
        for width in (8, 32):
            own = self._components[:, :width]
            x = np.column_stack([own, mean @ own, self.degrees, near, far])
            trees = self._fitted(RandomForestClassifier(random_state=0), x[given], given)
            yield f"components={width}", trees.predict_proba(x[self.graph.scored])

    def _regressions(self, name: str, x: np.ndarray, given: np.ndarray) -> Answers:
        known, asked = normalize(x[given]), normalize(x[self.graph.scored])
        for strength in (1, 30):
            model = self._fitted(LogisticRegression(C=strength), known, given)
            yield f"{name} C={strength}", model.predict_proba(asked)

    def _fitted(self, model: Any, x: np.ndarray, given: np.ndarray) -> Any:
        with warnings.catch_warnings(action="ignore"):  # one label a class looks like regression to it
            return model.fit(x, self.graph.y[given])

    def _one_hot(self, given: np.ndarray) -> np.ndarray:
        labels = np.zeros((len(self.degrees), self.graph.num_classes), np.float32)
        labels[given, self.graph.y[given]] = 1
        return labels

    @cached_property
    def _components(self) -> np.ndarray:
        """Fitted on the nodes of the labelled type. Those of other types get zeros."""
        store = self.graph.task.store
        rows = np.flatnonzero(store.is_of(self.graph.task.type))
        x = normalize(store.x[rows]) if store.is_sparse else scale(store.x[rows].astype(float))
        found = PCA(min(COMPONENTS, min(x.shape) - 1), random_state=0).fit_transform(x)
        components = np.zeros((store.num_nodes, found.shape[1]), np.float32)
        components[rows] = found
        return components

    @cached_property
    def _smoothed(self) -> dict[int, np.ndarray]:
        step = _symmetric(self.adjacency + sparse.eye_array(len(self.degrees), dtype=np.float32))
        x, kept = self._components, {}
        for hop in range(1, 7):
            x = step @ x
            if hop in (2, 6):
                kept[hop] = x
        return kept


def _symmetric(adjacency: sparse.csr_array) -> sparse.csr_array:
    roots = sparse.diags_array(adjacency.sum(1).clip(1) ** -0.5)
    return (roots @ adjacency @ roots).tocsr()
