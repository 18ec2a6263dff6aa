"""The views of a store's vectors: embedded texts, and molecules' fingerprints and descriptors."""

from functools import cache
from typing import ClassVar

import numpy as np
import torch

from pgcl_dist.errors import PGCLError
from pgcl_dist.graph.feature_files import DESCRIPTORS, FINGERPRINT, TEXT, Vectors
from pgcl_dist.graph.store import GraphStore
from pgcl_dist.ops.pca import principal_axes
from pgcl_dist.ops.rows import FIT_ROWS, Rows, mapped, sample_rows
from pgcl_dist.tables.features.preparation import load_preparation
from pgcl_dist.views.base import RowFunction, View, unit
from pgcl_dist.views.graph_sets import GraphView

TEXT_WEIGHT = 4.0
"""The starting weight of the view `text`, which falls as homophily rises. An ordinary view has 1."""
SMOOTHED_TEXT_WEIGHT = 16.0
"""The starting weight of the view `smoothed_text`, which stands against the several views of TF-IDF."""
FITTED_FINGERPRINTS = 8192  # they are wide
MOLECULE_WEIGHT = 4.0
"""The starting weight of `fingerprint` and of `descriptors`. Together they outweigh the general views."""


class VectorView(View):
    """A view of vectors that the import stored. It is in the default bank of every store that it `suits`."""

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

    def checked_rows(self) -> np.ndarray:
        """The stored `[instances, d]` vectors. Raises if a saved prompt was fitted on another model's."""
        own = self.stored()
        origin = self.fitted("origin", lambda: np.frombuffer(own.origin.encode(), np.uint8), np.uint8)
        if (learnt := origin.tobytes().decode()) != own.origin:
            raise PGCLError(
                f"This prompt learnt the view '{self.name}' from {learnt}, and {self.store.name} has it from "
                f"{own.origin}. Import it with the same {self.option}, or fit the prompt again with --labels."
            )
        return own.rows


class TextComponents(VectorView):
    """The principal components of the texts of all types. A node without text has zeros."""

    name, vectors, option, own_type = "text_components", TEXT, "--text-model", ""

    def describe(self) -> Rows:
        return self.checked_rows()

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


class _TextView(VectorView):
    vectors, sources = TEXT, (TextComponents,)

    def normalizer(self, z: Rows) -> RowFunction:
        """The components are centred already, but over all types."""
        return self.centering_nonzero(z) if self.node_type else unit


class Text(_TextView):
    """A text model's embedding of the node's own text."""

    name, weight, downweight_if_homophilous = "text", TEXT_WEIGHT, True
    describes = "content"

    @classmethod
    def suits(cls, store: GraphStore, node_type: str) -> bool:
        return super().suits(store, node_type) and (
            not node_type or bool(load_preparation(store.path).by_type[node_type].text_titles)
        )

    def describe(self) -> Rows:
        return self.source_rows(TextComponents)


class SmoothedText(_TextView):
    """The text embedding after personalised PageRank. A type without text gets it from its neighbours."""

    name, follows_edges, weight = "smoothed_text", True, SMOOTHED_TEXT_WEIGHT
    settings_read = ("components", "center", "diffusion", "restart")

    def describe(self) -> Rows:
        return self.diffused(self.source_rows(TextComponents))


class Fingerprint(VectorView):
    """The principal components of the log counts of a molecule's Morgan fingerprint."""

    name, vectors, option, weight = "fingerprint", FINGERPRINT, "--molecules", MOLECULE_WEIGHT

    def describe(self) -> Rows:
        return mapped(torch.log1p, self.checked_rows())

    def normalizer(self, z: Rows) -> RowFunction:
        return self.pca(z)

    def sample(self, z: Rows, limit: int = FIT_ROWS) -> np.ndarray:
        return super().sample(z, min(limit, FITTED_FINGERPRINTS))


class Descriptors(VectorView, GraphView):
    """A molecule's descriptors, on a log scale so that a few huge molecules do not set the spread."""

    name, vectors, option, weight = "descriptors", DESCRIPTORS, "--molecules", MOLECULE_WEIGHT

    def describe(self) -> Rows:
        return mapped(torch.log1p, self.checked_rows())
