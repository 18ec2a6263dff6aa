"""What the views of whole graphs share: means over a graph's nodes, and a Gaussian kernel."""

from collections.abc import Callable
from typing import ClassVar

import numpy as np

from pgcl_dist.ops.rows import Index, LazyRows, Rows, mapped
from pgcl_dist.storage.arrays import row_chunks
from pgcl_dist.views.base import RowFunction, View
from pgcl_dist.views.features import Features
from pgcl_dist.views.kernel import kernel_map

LANDMARKS = 256


class GraphView(View):
    """A cosine ignores length, which is where a sum readout keeps a graph's size. A distance does not."""

    prefix = "graph_"
    settings_read: ClassVar[tuple[str, ...]] = ("components", "center", "bandwidth")
    standardizes = True

    def normalizer(self, z: Rows) -> RowFunction:
        kernel = kernel_map(
            self, z, LANDMARKS, self.settings.components, self.settings.bandwidth, self.standardizes
        )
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
