"""The views of a store's vectors: embedded texts, and molecules' fingerprints and descriptors."""

from functools import cache
from typing import ClassVar

import numpy as np
import torch

from pgcl_dist.errors import PGCLError
from pgcl_dist.graph.store import GraphStore
from pgcl_dist.graph.vectors import DESCRIPTORS, FINGERPRINT, TEXT, Vectors
from pgcl_dist.ops.pca import principal_axes
from pgcl_dist.ops.rows import FIT_ROWS, Rows, mapped, sample_rows
from pgcl_dist.tables.features.preparation import load_preparation
from pgcl_dist.views.base import RowFunction, View, unit
from pgcl_dist.views.graph_sets import GraphView

# What the views of a store's `vectors` share.


class VectorView(View):
    """It is in the default bank of every store that it `suits`."""

    vectors: ClassVar[str]
    option: ClassVar[str]
    """That of `pgcl import` which gives a store these vectors."""

    @classmethod
    def suits(cls, store: GraphStore, node_type: str) -> bool:
        return cls.vectors in store.vectors

    def stored(self) -> Vectors:
        if (own := self.store.vectors.get(self.vectors)) is None:
            raise PGCLError(
                f"The view '{self.name}' needs a store that was imported with {self.option}, "
                f"and {self.store.name} was not."
            )
        return own

    def given(self) -> np.ndarray:
        """The store's rows, unless they are of another origin than those that a saved prompt learnt."""
        own = self.stored()
        origin = self.fitted("origin", lambda: np.frombuffer(own.origin.encode(), np.uint8), np.uint8)
        if (learnt := origin.tobytes().decode()) != own.origin:
            raise PGCLError(
                f"This prompt learnt the view '{self.name}' from {learnt}, and {self.store.name} has it from "
                f"{own.origin}. Import it with the same {self.option}, or fit the prompt again with --labels."
            )
        return own.rows


# A text model's embedding of a node's text, as the import stored it: plain, and smoothed over the edges.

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


# A molecule's Morgan fingerprint and its descriptors, as the import stored them.

FITTED_FINGERPRINTS = 8192  # they are wide
WEIGHT = 4.0  # these two know chemistry, and together outweigh the views of any set of graphs


class Fingerprint(VectorView):
    """The principal components of the log counts."""

    name, vectors, option, weight = "fingerprint", FINGERPRINT, "--molecules", WEIGHT

    def describe(self) -> Rows:
        return mapped(torch.log1p, self.given())

    def normalizer(self, z: Rows) -> RowFunction:
        return self.reduction(z)

    def sample(self, z: Rows, limit: int = FIT_ROWS) -> np.ndarray:
        return super().sample(z, min(limit, FITTED_FINGERPRINTS))


class Descriptors(VectorView, GraphView):
    """On a log scale, so that a few huge molecules do not set the spread."""

    name, vectors, option, weight = "descriptors", DESCRIPTORS, "--molecules", WEIGHT

    def describe(self) -> Rows:
        return mapped(torch.log1p, self.given())
