"""The cumulative histogram of a graph's degrees, in which near degrees count as alike."""

import numpy as np

from pgcl_dist.ops.rows import LazyRows, Rows
from pgcl_dist.views.graph_sets import GraphView

BOUNDS = np.array([1, 2, 3, 4, 5, 6, 8, 11, 16, 23, 32, 64, 128, np.inf])


class Degrees(GraphView):
    name, standardizes = "degrees", False

    def describe(self) -> Rows:
        degrees = self.adjacency.degrees
        return self.graph_means(
            LazyRows(lambda nodes: degrees(nodes)[:, None] < BOUNDS, self.store.num_nodes)
        )
