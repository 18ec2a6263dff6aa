"""The features of the neighbours' neighbours, who can be alike where neighbours are not."""

from pgcl_dist.ops.rows import Rows
from pgcl_dist.views.base import View
from pgcl_dist.views.neighbors import Neighbors


class TwoHop(View):
    name, follows_edges, sources = "two_hop", True, (Neighbors,)

    def describe(self) -> Rows:
        return self.adjacency.neighbor_mean(self.other(Neighbors))
