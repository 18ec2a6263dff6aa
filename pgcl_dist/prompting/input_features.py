"""Principal components of a store's own features, dense or sparse, without ever densifying them."""

from functools import cache
from typing import Any

import numpy as np

from pgcl_dist.graph.features import FeatureScaler
from pgcl_dist.graph.store import SparseFeatures
from pgcl_dist.prompting.transforms import TINY, neighbor_mean, principal_axes, smooth
from pgcl_dist.prompting.workspace import FIT_ROWS, Workspace, sample_ids, sample_rows
from pgcl_dist.storage.arrays import row_chunks

OVERSAMPLING, POWER_ITERATIONS = 16, 4
SMOOTHING_ROUNDS = 2
FIT_VALUES = 1 << 25
NOISE_WEIGHT, DOUBT = 0.5, 3.0


class InputFeatures:
    """`X`, scaled and centred, as an operator: TF-IDF for a graph's sparse features, else standardised."""

    def __init__(self, work: Workspace) -> None:
        self.work, store = work, work.store
        self.num_nodes, self.width = store.x.shape
        stored = len(store.x.values) // self.num_nodes if isinstance(store.x, SparseFeatures) else self.width
        self.row_cost = max(256, stored)
        self.sample_ids = sample_ids(self.num_nodes, min(FIT_ROWS, FIT_VALUES // self.row_cost))
        self.is_text = is_text = store.is_sparse and not store.is_graph_set
        fit = cache(lambda: FeatureScaler.fit(store, "tfidf" if is_text else "standard"))
        shift, scale = (
            work.fitted("shift", lambda: fit().shift),
            work.fitted("feature_scale", lambda: fit().scale),
        )
        self.scaler = FeatureScaler(shift, scale, unit_rows=is_text)
        self.mean = work.fitted("feature_mean", lambda: self.scaled(self.sample_ids).astype(float).mean(0))

    def scaled(self, rows: slice | np.ndarray) -> Any:
        n_id = np.arange(*rows.indices(self.num_nodes)) if isinstance(rows, slice) else rows
        return self.scaler.rows(self.work.store, n_id)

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

    def denoised_axes(self, count: int) -> np.ndarray:
        """`axes`, each of standardised features shortened by the share of its variance that is noise."""
        axes = self.axes(count)
        if self.is_text:
            return axes
        variances = self._variances(axes)
        shares = self._signal(variances) / np.maximum(variances, TINY)
        return axes * (NOISE_WEIGHT + (1 - NOISE_WEIGHT) * shares / max(shares.max(), TINY))

    def _variances(self, axes: np.ndarray) -> np.ndarray:
        return np.square(self.scaled(self.sample_ids) @ axes - self.mean @ axes).mean(0)

    def _signal(self, variances: np.ndarray) -> np.ndarray:
        return signal_variances(variances, self.width / len(self.sample_ids))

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
        share = shared / max(variance - noise, 0.2 * variance)
        if self.is_text:
            return share
        # Axes that chance could have made say nothing of the edges, for or against.
        signal = self._signal(self._variances(axes)).sum()
        return 0.5 + (share - 0.5) * signal / (signal + DOUBT * (self.width / len(self.sample_ids)) ** 0.5)


def signal_variances(variances: np.ndarray, columns_per_row: float) -> np.ndarray:
    """The part of each principal variance that unit noise does not explain, in the spiked covariance model.

    It is zero up to the Marchenko-Pastur edge, `(1 + sqrt(columns_per_row)) ** 2`.
    """
    edge = 2 * columns_per_row**0.5
    excess = np.maximum(variances - 1 - columns_per_row, edge)
    root = np.sqrt((excess - edge) * (excess + edge))
    spikes = (excess + root) / 2
    return spikes * root / (spikes + columns_per_row)


def _orthonormal(columns: np.ndarray) -> np.ndarray:
    return np.ascontiguousarray(np.linalg.qr(columns)[0])
