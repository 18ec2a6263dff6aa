"""For links between two types: the features of one, and their mean over the neighbours of the other."""

from typing import Self

from pgcl_dist.errors import PGCLError
from pgcl_dist.ops.rows import Rows, mapped
from pgcl_dist.views.base import LESSER_WEIGHT, RowFunction, View, unit
from pgcl_dist.views.factors import ways_between
from pgcl_dist.views.input import Input
from pgcl_dist.views.paths import mean_along


class Profiles(View):
    """It scores a target that has no edges yet."""

    name, weight = "profiles", LESSER_WEIGHT

    @classmethod
    def of(cls, argument: str) -> type[Self]:
        return cls.variant(argument, sources=(Input.of(argument),))

    def describe(self) -> Rows:
        if not self.argument:
            raise PGCLError("The view 'profiles' needs the type that has the features, as in profiles:movie.")
        own = self.other(*self.sources)
        ways = [way for way in ways_between(self.store, self.node_type) if way.end == self.argument]
        return mapped(
            lambda *parts: sum(parts[1:], parts[0]), own, *(mean_along(self.store, way, own) for way in ways)
        )

    def normalizer(self, z: Rows) -> RowFunction:
        return unit
