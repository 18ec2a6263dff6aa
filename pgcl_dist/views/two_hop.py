"""The features of the neighbours' neighbours, who can be alike where neighbours are not."""

from pgcl_dist.ops.rows import Rows, mapped
from pgcl_dist.views.base import View, unit
from pgcl_dist.views.input import Input


class TwoHop(View):
    name, follows_edges = "two_hop", True

    def describe(self) -> Rows:
        around = self.adjacency.neighbor_mean(self.other(Input))
        return self.adjacency.neighbor_mean(mapped(unit, around))
