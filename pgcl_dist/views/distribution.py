"""The kernel mean of a graph's nodes: which kinds of node it has, and in what shares."""

from pgcl_dist.ops.rows import Rows, mapped
from pgcl_dist.views.base import RowFunction
from pgcl_dist.views.graph_sets import LANDMARKS, GraphView
from pgcl_dist.views.kernel import kernel_map

NODE_BANDWIDTH = 0.25  # a wide kernel would see little more than the mean


class Distribution(GraphView):
    name = "distribution"

    def describe(self) -> Rows:
        z = self.node_features()
        kernel = kernel_map(
            self,
            z,
            LANDMARKS,
            self.settings.components,
            NODE_BANDWIDTH * self.settings.bandwidth,
            standardize=False,
        )
        return self.graph_means(mapped(kernel, z))

    def normalizer(self, z: Rows) -> RowFunction:
        return self.centering(z)
