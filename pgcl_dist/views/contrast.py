"""What sets a node apart from its neighbours."""

from pgcl_dist.ops.rows import Rows, mapped
from pgcl_dist.views.base import View, unit
from pgcl_dist.views.input import Input

NEIGHBORS_SHARE = 0.5


class Contrast(View):
    name = "contrast"

    def describe(self) -> Rows:
        z = self.other(Input)
        return mapped(
            lambda own, around: own - NEIGHBORS_SHARE * unit(around), z, self.adjacency.neighbor_mean(z)
        )
