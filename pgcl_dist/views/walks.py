"""The features of the nodes at the end of a path."""

from typing import Self

from pgcl_dist.errors import PGCLError
from pgcl_dist.ops.rows import Rows
from pgcl_dist.views.base import RowFunction, View
from pgcl_dist.views.input import Input
from pgcl_dist.views.paths import mean_along, name_of, path_named


class Walks(View):
    """Each step is a mean over the view of the rest of the path."""

    name, follows_edges, weight = "walks", True, 0.5

    @classmethod
    def of(cls, argument: str) -> type[Self]:
        first, *rest = path_named(argument)
        source = cls.of(name_of(*rest)) if rest else Input.of(first.end)
        return cls.variant(argument, own_type=first.start, sources=(source,))

    def describe(self) -> Rows:
        if not self.argument:
            raise PGCLError("The view 'walks' needs a path, as in walks:out.")
        return mean_along(self.store, path_named(self.argument)[0], self.other(*self.sources))

    def normalizer(self, z: Rows) -> RowFunction:
        return self.centering_known(z)
