"""The encoder's two outputs, as each head and task reads them."""

import numpy as np

from pgcl_dist.ops.rows import Rows
from pgcl_dist.views.base import LESSER_WEIGHT, RowFunction, View, unchanged
from pgcl_dist.views.graph_sets import GraphView


class _Output(View):
    reads_encoder = True

    def describe(self) -> Rows:
        return getattr(self.embeddings, self.name)


class Semantic(_Output):
    """Pre-training teaches it to predict a neighbourhood, so it follows the edges too."""

    name, follows_edges, weight = "semantic", True, LESSER_WEIGHT

    def normalizer(self, z: Rows) -> RowFunction:
        return self.reduction(z)


class Contextual(Semantic):
    name = "contextual"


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
