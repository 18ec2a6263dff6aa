"""The part of the graph that a node lies in: the ties of the nodes around it."""

from pgcl_dist.ops.rows import Rows
from pgcl_dist.views.base import RowFunction
from pgcl_dist.views.diffused import Diffused
from pgcl_dist.views.ties import Ties


class Communities(Diffused):
    name, is_structure, sources, weight = "communities", True, (Ties,), 1.5

    def normalizer(self, z: Rows) -> RowFunction:
        return self.centering_known(z)
