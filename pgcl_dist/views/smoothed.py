"""The features after two rounds of propagation, diffused."""

import numpy as np

from pgcl_dist.ops.pca import OVERSAMPLING, orthonormal, principal_axes
from pgcl_dist.ops.rows import Rows
from pgcl_dist.storage.arrays import row_chunks
from pgcl_dist.views.base import LESSER_WEIGHT, RowFunction, View, unchanged
from pgcl_dist.views.features import Features

ROUNDS, POWER_ITERATIONS = 2, 2


class SmoothedComponents(View):
    """The principal components of `Â² X`: those in which neighbourhoods differ, not single nodes."""

    name, settings_read = "smoothed_components", ("components",)

    def describe(self) -> Rows:
        features = Features(self)
        return self.adjacency.diffuse(
            features.times(self.fitted("axes", lambda: self._axes(features))), ROUNDS
        )

    def normalizer(self, z: Rows) -> RowFunction:
        return unchanged

    def _axes(self, features: Features) -> np.ndarray:
        count = self.settings.components
        is_narrow = features.width <= max(128, count + OVERSAMPLING)
        basis = np.eye(features.width, dtype=np.float32) if is_narrow else features.axes(count + OVERSAMPLING)
        for _ in range(0 if is_narrow else POWER_ITERATIONS):
            y, basis = self.adjacency.diffuse(features.times(basis), 2 * ROUNDS), np.zeros_like(basis)
            for part in row_chunks(len(y), features.row_cost):
                basis += features.rows(part).T @ y[part]
            basis = orthonormal(basis)
        return basis @ principal_axes(
            self.sample(self.adjacency.diffuse(features.times(basis), ROUNDS)), count
        )


class Smoothed(View):
    name, follows_edges, weight = "smoothed", True, LESSER_WEIGHT
    settings_read = ("components", "center", "diffusion", "restart")
    sources = (SmoothedComponents,)

    def describe(self) -> Rows:
        return self.diffused(self.centered(self.other(SmoothedComponents)))

    def normalizer(self, z: Rows) -> RowFunction:
        return self.centering(z, "second_center")
