"""Another view after personalised PageRank."""

from typing import ClassVar

from pgcl_dist.ops.rows import Rows
from pgcl_dist.views.base import LESSER_WEIGHT, View
from pgcl_dist.views.encoder import Contextual, FineContextual, Semantic
from pgcl_dist.views.input import Input


class Diffused(View):
    name, follows_edges = "diffused", True
    settings_read = ("components", "center", "diffusion", "restart")
    sources: ClassVar[tuple[type[View], ...]] = (Contextual,)

    def describe(self) -> Rows:
        return self.diffused(self.other(*self.sources))


class Fine(Diffused):
    name, sources = "fine", (FineContextual,)


class LinkDiffused(Diffused):
    """The contextual view has seen the edges that supervise a link prompt, and would be trusted too much."""

    prefix, sources, weight = "link_", (Semantic,), LESSER_WEIGHT


class LinkSmoothed(Diffused):
    name, prefix, sources = "smoothed", "link_", (Input,)
