"""What the views of whole graphs share: means over a graph's nodes, and a Gaussian kernel."""

from collections.abc import Callable
from functools import cache
from typing import ClassVar

import numpy as np
import torch
from scipy.spatial.distance import cdist

from pgcl_dist.ops.rows import Index, LazyRows, Rows, mapped, sample_ids, sample_rows
from pgcl_dist.ops.scaling import inverse_spread
from pgcl_dist.storage.arrays import row_chunks
from pgcl_dist.views.base import TINY, RowFunction, View
from pgcl_dist.views.features import Features

LANDMARKS = 256


class GraphView(View):
    """A cosine ignores length, which is where a sum readout keeps a graph's size. A distance does not."""

    prefix = "graph_"
    settings_read: ClassVar[tuple[str, ...]] = ("components", "center", "bandwidth")
    standardizes = True

    def normalizer(self, z: Rows) -> RowFunction:
        kernel = self.kernel_map(z, self.settings.bandwidth, self.standardizes)
        center = self.centering(mapped(kernel, z))
        return lambda rows: center(kernel(rows))

    @property
    def graph_ptr(self) -> np.ndarray:
        assert self.store.graph_ptr is not None
        return self.store.graph_ptr

    def by_ranges(self, compute: Callable[[slice], np.ndarray], cost: int) -> np.ndarray:
        """Every graph's row, from a function that reads neighbouring graphs together."""

        def of_range(graphs: Index) -> np.ndarray:
            assert isinstance(graphs, slice)
            return compute(slice(*graphs.indices(count)))

        count = self.store.num_instances
        return self.adjacency.mapper.collect(LazyRows(of_range, count, cost))

    def graph_means(self, z: Rows) -> np.ndarray:
        """The mean of `z` over each graph's nodes."""
        graph_ptr, width = self.graph_ptr, z.shape[1]

        def means(graphs: slice) -> np.ndarray:
            bounds = graph_ptr[graphs.start : graphs.stop + 1]
            sums = np.zeros((len(bounds) - 1, width))
            for part in row_chunks(bounds[-1] - bounds[0], max(256, width)):  # one graph may be huge
                nodes = np.arange(part.start, part.stop) + bounds[0]
                owners, starts = np.unique(bounds.searchsorted(nodes, "right") - 1, return_index=True)
                sums[owners] += np.add.reduceat(z[nodes], starts, dtype=np.float64)
            return sums / np.diff(bounds)[:, None]

        return self.by_ranges(means, max(256, width))

    def node_features(self) -> LazyRows:
        """Standardised, and cut to their principal components if they are wide."""
        features, count = Features(self), self.settings.components
        if features.width <= count:
            return features.times(np.eye(features.width, dtype=np.float32))
        return features.times(self.fitted("axes", lambda: features.axes(count)))

    def kernel_map(self, z: Rows, bandwidth: float, standardize: bool) -> RowFunction:
        """The Nyström map, fitted on `z`: dot products of its outputs approximate a Gaussian kernel."""
        scale = self.fitted("scale", lambda: inverse_spread(sample_rows(z)) if standardize else np.ones(1))
        landmarks = self.fitted("landmarks", lambda: z[sample_ids(len(z), LANDMARKS)] * scale)
        distances = cache(lambda: cdist(landmarks, landmarks, "sqeuclidean"))

        def typical_distance() -> np.ndarray:
            apart = distances()[distances() > TINY]
            return np.median(apart) if len(apart) else np.ones(1)

        def whitening() -> np.ndarray:
            values, vectors = np.linalg.eigh(np.exp(-distances() / width))
            kept = np.flatnonzero(values > 1e-4 * values[-1])[::-1][: self.settings.components]
            return vectors[:, kept] / np.sqrt(values[kept])

        def features(rows: torch.Tensor) -> torch.Tensor:
            points, centres = (rows * torch.as_tensor(scale)).double(), torch.as_tensor(landmarks).double()
            kernel = (-torch.cdist(points, centres).square() / width).exp()
            return (kernel @ torch.as_tensor(basis).double()).float()

        width = (bandwidth * self.fitted("width", typical_distance)).item()
        basis = self.fitted("basis", whitening)
        return features
