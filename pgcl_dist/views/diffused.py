"""Another view after personalised PageRank."""

from pgcl_dist.ops.rows import Rows
from pgcl_dist.views.base import LESSER_WEIGHT, View
from pgcl_dist.views.encoder import Contextual, Semantic
from pgcl_dist.views.input import Input


class Diffused(View):
    name, reads_encoder, follows_edges = "diffused", True, True
    settings_read = ("components", "center", "diffusion", "restart")
    source: type[View] = Contextual

    def describe(self) -> Rows:
        return self.diffused(self.other(self.source))


class LinkDiffused(Diffused):
    """The contextual view has seen the edges that supervise a link prompt, and would be trusted too much."""

    prefix, source, weight = "link_", Semantic, LESSER_WEIGHT


class LinkSmoothed(Diffused):
    name, prefix, source, reads_encoder = "smoothed", "link_", Input, False
