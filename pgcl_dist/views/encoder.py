"""The views of the encoder's output, as it is and diffused over the graph."""

from functools import partial
from typing import ClassVar

import numpy as np
import torch

from pgcl_dist.config.defaults import channels_by_scale
from pgcl_dist.ops.rows import LazyRows, Rows, mapped
from pgcl_dist.views.base import LESSER_WEIGHT, RowFunction, View, unchanged, unit
from pgcl_dist.views.content import Input
from pgcl_dist.views.graph_sets import GraphView

# The encoder's two outputs, as each head and task reads them.


class _Output(View):
    reads_encoder = True

    def describe(self) -> Rows:
        return getattr(self.embeddings, self.name)


class Semantic(_Output):
    """Pre-training teaches it to predict a neighbourhood, so it follows the edges too."""

    name, follows_edges, weight = "semantic", True, LESSER_WEIGHT
    settings_read = ("components", "center", "fine_share")

    def scales(self, z: np.ndarray) -> list[LazyRows]:
        """The coarse channels and then the fine ones, if the encoder has both."""
        parts = channels_by_scale(z.shape[1], self.settings.fine_share)
        return [mapped(partial(_columns, part), z) for part in parts]

    def describe(self) -> Rows:
        z = self.embeddings.semantic
        if not self.settings.fine_share:
            return z
        return mapped(lambda *parts: torch.hstack([unit(part) for part in parts]), *self.scales(z))

    def normalizer(self, z: Rows) -> RowFunction:
        return self.reduction(z)


def _columns(channels: slice, rows: torch.Tensor) -> torch.Tensor:
    return rows[:, channels]


class Contextual(Semantic):
    name = "contextual"

    def describe(self) -> Rows:
        return self.scales(self.embeddings.contextual)[0]


class FineContextual(Semantic):
    name = "fine_contextual"

    def describe(self) -> Rows:
        return self.scales(self.embeddings.contextual)[-1]


class GraphSemantic(_Output, GraphView):
    name, weight = "semantic", LESSER_WEIGHT


class GraphContextual(_Output, GraphView):
    name = "contextual"


class PaperSemantic(_Output):
    """As it is (eq. 10), unless the settings ask for more."""

    name, prefix, settings_read = "semantic", "paper_", ("center",)

    def stored_rows(self) -> np.ndarray | None:
        return None if self.settings.center else self.embeddings.semantic


class PaperContextual(_Output):
    """As it is (eq. 14), unless the settings ask for more."""

    name, prefix, settings_read = "contextual", "paper_", ("center", "diffusion", "restart")

    def stored_rows(self) -> np.ndarray | None:
        return None if self.settings.center or self.settings.diffusion else self.embeddings.contextual

    def describe(self) -> Rows:
        z = self.embeddings.contextual
        return self.diffused(self.centered(z) if self.settings.center else z)

    def normalizer(self, z: Rows) -> RowFunction:
        return self.centering(z, "second_center") if self.settings.center else unchanged


# Another view after personalised PageRank.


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
