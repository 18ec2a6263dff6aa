"""A graph's number of nodes and its mean degree, on a log scale."""

import numpy as np

from pgcl_dist.ops.rows import Rows
from pgcl_dist.views.graph_sets import GraphView


class Size(GraphView):
    name = "size"

    def describe(self) -> Rows:
        nodes, entries = np.diff(self.graph_ptr), np.diff(self.store.indptr[self.graph_ptr])
        return np.log1p(np.stack([nodes, entries / nodes], 1)).astype(np.float32)
