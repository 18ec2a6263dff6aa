"""What sets a node apart from its neighbours."""

from pgcl_dist.ops.rows import Rows, mapped
from pgcl_dist.views.base import View
from pgcl_dist.views.input import Input
from pgcl_dist.views.neighbors import Neighbors

NEIGHBORS_SHARE = 0.5


class Contrast(View):
    name, sources = "contrast", (Input, Neighbors)

    def describe(self) -> Rows:
        return mapped(
            lambda own, around: own - NEIGHBORS_SHARE * around, self.other(Input), self.other(Neighbors)
        )
