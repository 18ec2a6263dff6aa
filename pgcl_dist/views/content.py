"""The views of an instance's own features, and of the features around a node."""

from typing import Self

import numpy as np
import torch

from pgcl_dist.errors import PGCLError
from pgcl_dist.ops.pca import OVERSAMPLING, orthonormal, principal_axes
from pgcl_dist.ops.rows import Rows, mapped
from pgcl_dist.storage.arrays import row_chunks
from pgcl_dist.views.base import LOW_WEIGHT, TINY, RowFunction, View, unchanged, unit
from pgcl_dist.views.features import Features
from pgcl_dist.views.graph_sets import GraphView
from pgcl_dist.views.paths import mean_along, name_of, path_named

MIN_COMPONENT_WEIGHT = 0.5
"""The weight of a principal component of dense features that is all noise. The least noisy one has 1."""
NEIGHBORS_SHARE = 0.5
SMOOTHING_ROUNDS, POWER_ITERATIONS = 2, 2


class Input(View):
    """The principal components of a node's features. Those of dense features count for less if noisy."""

    name, describes = "input", "content"

    @classmethod
    def of(cls, argument: str) -> type[Self]:
        """The features of another type than the task's."""
        return cls.variant(argument, own_type=argument) if argument else cls

    def describe(self) -> Rows:
        features = Features(self)
        return features.times(self.fitted("axes", lambda: self._denoised_axes(features)))

    def _denoised_axes(self, features: Features) -> np.ndarray:
        axes = features.axes(self.settings.components)
        if features.is_text:
            return axes
        signal, variances = features.signal_variances(axes)
        shares = signal / np.maximum(variances, TINY)
        return axes * (MIN_COMPONENT_WEIGHT + (1 - MIN_COMPONENT_WEIGHT) * shares / max(shares.max(), TINY))


class GraphInput(GraphView):
    """The mean and the spread of each feature over a graph's nodes."""

    name = "input"

    def describe(self) -> Rows:
        def moments(means: torch.Tensor, squares: torch.Tensor) -> torch.Tensor:
            return torch.hstack([means, (squares - means * means - 1e-5 * squares).clamp_min(0).sqrt()])

        z = self.node_features()
        return mapped(moments, self.graph_means(z), self.graph_means(mapped(torch.square, z)))


class Neighbors(View):
    """The mean of the neighbours' `input`, at length 1. It is only a source for other views."""

    name, sources = "neighbors", (Input,)

    def describe(self) -> Rows:
        return self.adjacency.neighbor_mean(self.source_rows(Input))

    def normalizer(self, z: Rows) -> RowFunction:
        return unit


class Contrast(View):
    """What sets a node apart from its neighbours: its `input`, less a share of their mean."""

    name, sources = "contrast", (Input, Neighbors)

    def describe(self) -> Rows:
        return mapped(
            lambda own, around: own - NEIGHBORS_SHARE * around,
            self.source_rows(Input),
            self.source_rows(Neighbors),
        )


class TwoHop(View):
    """The features of the neighbours' neighbours, which can be alike where neighbours are not."""

    name, follows_edges, sources = "two_hop", True, (Neighbors,)

    def describe(self) -> Rows:
        return self.adjacency.neighbor_mean(self.source_rows(Neighbors))


class SmoothedComponents(View):
    """The principal components of `Â² X`: those in which neighbourhoods differ, not single nodes."""

    name, settings_read = "smoothed_components", ("components",)

    def describe(self) -> Rows:
        features = Features(self)
        return self.adjacency.diffuse(
            features.times(self.fitted("axes", lambda: self._axes(features))), SMOOTHING_ROUNDS
        )

    def normalizer(self, z: Rows) -> RowFunction:
        return unchanged

    def _axes(self, features: Features) -> np.ndarray:
        count = self.settings.components
        is_narrow = features.width <= max(128, count + OVERSAMPLING)
        basis = np.eye(features.width, dtype=np.float32) if is_narrow else features.axes(count + OVERSAMPLING)
        for _ in range(0 if is_narrow else POWER_ITERATIONS):
            y, basis = (
                self.adjacency.diffuse(features.times(basis), 2 * SMOOTHING_ROUNDS),
                np.zeros_like(basis),
            )
            for part in row_chunks(len(y), features.row_cost):
                basis += features.rows(part).T @ y[part]
            basis = orthonormal(basis)
        return basis @ principal_axes(
            self.sample(self.adjacency.diffuse(features.times(basis), SMOOTHING_ROUNDS)), count
        )


class Smoothed(View):
    """The features after two rounds of propagation, and then personalised PageRank."""

    name, follows_edges, weight = "smoothed", True, LOW_WEIGHT
    settings_read = ("components", "center", "diffusion", "restart")
    sources = (SmoothedComponents,)

    def describe(self) -> Rows:
        return self.diffused(self.centered(self.source_rows(SmoothedComponents)))

    def normalizer(self, z: Rows) -> RowFunction:
        return self.centering(z, "second_center")


class Walks(View):
    """`walks:PATH`: the mean `input` of the nodes at the end of a path, taken one step at a time."""

    name, follows_edges, weight_setting = "walks", True, "walks_weight"

    @classmethod
    def of(cls, argument: str) -> type[Self]:
        first, *rest = path_named(argument)
        source = cls.of(name_of(*rest)) if rest else Input.of(first.end)
        return cls.variant(argument, own_type=first.start, sources=(source,))

    def describe(self) -> Rows:
        if not self.argument:
            raise PGCLError("The view 'walks' needs a path, as in walks:out.")
        return mean_along(self.store, path_named(self.argument)[0], self.source_rows(*self.sources))

    def normalizer(self, z: Rows) -> RowFunction:
        return self.centering_nonzero(z)
