"""The direction of the neighbours' features. No bank lists it; the views that read it share it."""

from pgcl_dist.ops.rows import Rows
from pgcl_dist.views.base import RowFunction, View, unit
from pgcl_dist.views.input import Input


class Neighbors(View):
    name, sources = "neighbors", (Input,)

    def describe(self) -> Rows:
        return self.adjacency.neighbor_mean(self.other(Input))

    def normalizer(self, z: Rows) -> RowFunction:
        return unit
