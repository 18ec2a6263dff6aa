"""Principal components of a store's own features, dense or sparse, without ever densifying them."""

from typing import Any

import numpy as np
import scipy.sparse as sp
from sklearn.preprocessing import normalize

from pgcl_dist.graph.arrays import row_chunks
from pgcl_dist.graph.store import SparseFeatures
from pgcl_dist.prompting.transforms import inverse_spread, neighbor_mean, principal_axes, smooth
from pgcl_dist.prompting.workspace import FIT_ROWS, Workspace, sample_ids, sample_rows

OVERSAMPLING, POWER_ITERATIONS = 16, 4
SMOOTHING_ROUNDS = 2
FIT_VALUES = 1 << 25


class InputFeatures:
    """`X`, scaled and centred, as an operator: TF-IDF for a graph's sparse features, else standardised."""

    def __init__(self, work: Workspace) -> None:
        self.work, self.x = work, work.store.x
        self.num_nodes, self.width = self.x.shape
        self.is_text = work.store.is_sparse and not work.store.is_graph_set
        stored = len(self.x.values) // self.num_nodes if isinstance(self.x, SparseFeatures) else self.width
        self.row_cost = max(256, stored)
        self.sample_ids = sample_ids(self.num_nodes, min(FIT_ROWS, FIT_VALUES // self.row_cost))
        self.scale = work.fitted("feature_scale", self._fit_scale)
        self.mean = work.fitted("feature_mean", lambda: self.scaled(self.sample_ids).astype(float).mean(0))

    def _fit_scale(self) -> np.ndarray:
        sample = self.x[self.sample_ids].astype(np.float64)
        if self.is_text:
            return 1 + np.log((1 + sample.shape[0]) / (1 + (sample != 0).sum(0)))
        mean = sample.mean(0)
        return inverse_spread(np.sqrt(np.maximum((sample * sample).mean(0) - mean**2, 0)), mean)

    def scaled(self, rows: slice | np.ndarray) -> Any:
        x = self.x[rows]
        if not isinstance(x, sp.csr_array):
            return x * self.scale
        x.data *= self.scale[x.indices]
        return sp.csr_array(normalize(x, copy=False)) if self.is_text else x

    def times(self, basis: np.ndarray) -> np.ndarray:
        """`X @ basis`."""
        offset = self.mean @ basis
        return self.work.collect(
            lambda rows: self.scaled(rows) @ basis - offset, self.num_nodes, self.row_cost
        )

    def transposed_times(self, y: np.ndarray) -> np.ndarray:
        """`X.T @ y`."""
        parts = row_chunks(self.num_nodes, self.row_cost)
        product = sum(self.scaled(rows).T @ y[rows] for rows in parts)
        return product - np.outer(self.mean, y.sum(0, dtype=np.float64)).astype(np.float32)

    def axes(self, count: int) -> np.ndarray:
        """`[features, count]`: the leading principal axes, by subspace iteration on a sample."""
        x = self.scaled(self.sample_ids)
        shape = self.width, min(self.width, count + OVERSAMPLING)
        basis = np.random.default_rng(0).standard_normal(shape, np.float32)
        for _ in range(POWER_ITERATIONS):
            y = x @ basis - self.mean @ basis
            basis = _orthonormal(x.T @ y - np.outer(self.mean, y.sum(0)))
        return basis @ principal_axes(x @ basis - self.mean @ basis, count)

    def smoothed_axes(self, count: int) -> np.ndarray:
        """The leading axes of `Â² X`: those along which neighbourhoods differ, not single nodes."""
        is_narrow = self.width <= max(128, count + OVERSAMPLING)
        basis = np.eye(self.width, dtype=np.float32) if is_narrow else self.axes(count + OVERSAMPLING)
        for _ in range(0 if is_narrow else POWER_ITERATIONS // 2):
            basis = _orthonormal(
                self.transposed_times(smooth(self.work, self.times(basis), 2 * SMOOTHING_ROUNDS))
            )
        smoothed = smooth(self.work, self.times(basis), SMOOTHING_ROUNDS)
        return basis @ principal_axes(sample_rows(smoothed), count)

    def homophily(self) -> np.ndarray:
        """How much of the features' common variation neighbours share: about 0 for none, 1 for all.

        It is the covariance of a node with its neighbours along the leading axes, over the variance along
        them. The part of that variance that single columns bring is noise, which no neighbour could share;
        left in, it would make a graph with short texts look heterophilous.
        """
        axes = self.axes(min(8, max(1, self.width // 2)))
        z, x = self.times(axes), self.scaled(self.sample_ids)
        linked = self.sample_ids[self.work.degrees[self.sample_ids, 0] > 0]
        variance = np.square(z[self.sample_ids]).sum(1).mean()
        if not len(linked) or variance < 1e-9:
            return np.zeros(1)
        noise = (((x * x).mean(0) - self.mean**2) @ axes**2).sum()
        shared = (z[linked] * neighbor_mean(self.work, z)[linked]).sum(1).mean()
        return shared / max(variance - noise, 0.2 * variance)


def _orthonormal(columns: np.ndarray) -> np.ndarray:
    return np.ascontiguousarray(np.linalg.qr(columns)[0])
