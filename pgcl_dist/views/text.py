"""A text model's embedding of a node's text, as the import stored it: plain, and smoothed over the edges."""

from functools import cache

import numpy as np
import torch

from pgcl_dist.graph.store import GraphStore
from pgcl_dist.graph.vectors import TEXT
from pgcl_dist.ops.pca import principal_axes
from pgcl_dist.ops.rows import Rows, sample_rows
from pgcl_dist.tables.features.preparation import load_preparation
from pgcl_dist.views.base import RowFunction, unit
from pgcl_dist.views.vectors import VectorView

PLAIN_WEIGHT, SMOOTHED_WEIGHT = 4.0, 16.0  # each is one view against the several that TF-IDF has


class TextComponents(VectorView):
    """The principal components of the texts of all types. A node without text has zeros."""

    name, vectors, option, own_type = "text_components", TEXT, "--text-model", ""

    def describe(self) -> Rows:
        return self.given()

    def normalizer(self, z: Rows) -> RowFunction:
        @cache
        def known() -> np.ndarray:
            rows = sample_rows(z)
            return rows[rows.any(1)]

        def mean_of_known() -> np.ndarray:
            return known().sum(0, dtype=np.float64) / max(len(known()), 1) * self.settings.center

        mean = self.fitted("mean", mean_of_known)
        axes = self.fitted("axes", lambda: principal_axes(known() - mean, self.settings.components))
        return lambda rows: (
            unit((rows - torch.as_tensor(mean)) @ torch.as_tensor(axes)) * rows.any(1, keepdim=True)
        )


class _OfComponents(VectorView):
    vectors, sources = TEXT, (TextComponents,)

    def normalizer(self, z: Rows) -> RowFunction:
        """The components are centred already, but over all types."""
        return self.centering_known(z) if self.node_type else unit


class Text(_OfComponents):
    name, weight, gives_way = "text", PLAIN_WEIGHT, True

    @classmethod
    def suits(cls, store: GraphStore, node_type: str) -> bool:
        return super().suits(store, node_type) and (
            not node_type or bool(load_preparation(store.path).by_type[node_type].text_titles)
        )

    def describe(self) -> Rows:
        return self.other(TextComponents)


class SmoothedText(_OfComponents):
    """A type without text has it too, from its neighbours."""

    name, follows_edges, weight = "smoothed_text", True, SMOOTHED_WEIGHT
    settings_read = ("components", "center", "diffusion", "restart")

    def describe(self) -> Rows:
        return self.diffused(self.other(TextComponents))
