"""The views of the encoder's output, as it is and diffused over the graph."""

from functools import partial
from typing import ClassVar

import numpy as np
import torch

from pgcl_dist.config.defaults import channels_by_scale
from pgcl_dist.ops.rows import LazyRows, Rows, mapped
from pgcl_dist.views.base import LOW_WEIGHT, RowFunction, View, unchanged, unit
from pgcl_dist.views.content import Input
from pgcl_dist.views.graph_sets import GraphView


class _Output(View):
    """The encoder's output that has the same name as the view."""

    reads_encoder = True

    def describe(self) -> Rows:
        return getattr(self.embeddings, self.name)


class Semantic(_Output):
    """The principal components of the semantic embedding.

    Pre-training teaches that embedding to predict a node's neighbourhood, so it follows the edges too.
    """

    name, follows_edges, describes = "semantic", True, "content"
    weight_setting = "semantic_weight"
    settings_read = ("components", "center", "fine_share")

    def scales(self, z: Rows) -> list[LazyRows]:
        """The coarse channels and then the fine ones, if the encoder has both."""
        parts = channels_by_scale(z.shape[1], self.settings.fine_share)
        return [mapped(partial(_columns, part), z) for part in parts]

    def describe(self) -> Rows:
        z = self.embeddings.semantic
        if not self.settings.fine_share:
            return z
        parts = channels_by_scale(z.shape[1], self.settings.fine_share)
        return mapped(lambda rows: torch.hstack([unit(rows[:, part]) for part in parts]), z)

    def normalizer(self, z: Rows) -> RowFunction:
        return self.pca(z)


def _columns(channels: slice, rows: torch.Tensor) -> torch.Tensor:
    return rows[:, channels]


class Contextual(Semantic):
    """The principal components of the contextual embedding's coarse channels."""

    name = "contextual"

    def describe(self) -> Rows:
        return self.scales(self.embeddings.contextual)[0]


class FineContextual(Semantic):
    """The principal components of the contextual embedding's fine channels."""

    name = "fine_contextual"

    def describe(self) -> Rows:
        return self.scales(self.embeddings.contextual)[-1]


class LinkSemantic(Semantic):
    """The same rows, at a lower starting weight."""

    weight = LOW_WEIGHT


class GraphSemantic(_Output, GraphView):
    name, weight = "semantic", LOW_WEIGHT


class GraphContextual(_Output, GraphView):
    name = "contextual"


class PaperSemantic(_Output):
    """The semantic embedding as the paper reads it (eq. 10). It is centred only if the settings say so."""

    name, prefix, settings_read = "semantic", "paper_", ("center",)

    def stored_rows(self) -> np.ndarray | None:
        z = self.embeddings.semantic
        return None if self.settings.center else self.adjacency.mapper.collect(z)


class PaperContextual(_Output):
    """The contextual embedding as the paper reads it (eq. 14), or centred and diffused on request."""

    name, prefix, settings_read = "contextual", "paper_", ("center", "diffusion", "restart")

    def stored_rows(self) -> np.ndarray | None:
        return None if self.settings.center or self.settings.diffusion else self.embeddings.contextual

    def describe(self) -> Rows:
        z = self.embeddings.contextual
        return self.diffused(self.centered(z) if self.settings.center else z)

    def normalizer(self, z: Rows) -> RowFunction:
        return self.centering(z, "second_center") if self.settings.center else unchanged


class Diffusion(View):
    """Its one source view after personalised PageRank.

    The source has only its principal components, so a round reads a few channels for each edge.
    """

    follows_edges, describes = True, "community"
    settings_read: ClassVar[tuple[str, ...]] = ("components", "center", "diffusion", "restart")

    def describe(self) -> Rows:
        return self.diffused(self.source_rows(*self.sources))


class Near(Diffusion):
    """What a node's neighbourhood is about."""

    name, sources = "near", (Semantic,)


class Far(View):
    """`near` after more rounds without a restart, which leave little of a node's own noise."""

    name, follows_edges, describes = "far", True, "community"
    sources, settings_read = (Near,), ("center", "far_rounds")

    def describe(self) -> Rows:
        return self.adjacency.diffuse(self.source_rows(Near), self.settings.far_rounds)


class Diffused(Diffusion):
    """Of the contextual embedding's coarse channels. It is no default, but saved prompts read it."""

    name, sources = "diffused", (Contextual,)


class Fine(Diffusion):
    """Of the contextual embedding's fine channels. It is no default, but saved prompts read it."""

    name, sources = "fine", (FineContextual,)


class LinkDiffused(Diffusion):
    """Of the semantic embedding. The contextual one has seen the edges that a link prompt is tuned on."""

    name, prefix, sources, weight = "diffused", "link_", (Semantic,), LOW_WEIGHT


class LinkSmoothed(Diffusion):
    name, prefix, sources = "smoothed", "link_", (Input,)
