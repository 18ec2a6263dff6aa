"""How far the edges can be trusted, measured without labels."""

import numpy as np
from scipy.special import expit

from pgcl_dist.ops.rows import Rows
from pgcl_dist.views.base import RowFunction, View, unchanged
from pgcl_dist.views.features import Features

NUM_AXES, DOUBT, STEEPNESS = 8, 3.0, 8


class Homophily(View):
    """One number from 0 to 1, which is built and cached as a view is.

    It follows the covariance of a node with its neighbours along the features' leading axes, over the
    variance along them. The part of that variance that single columns bring is noise, which no neighbour
    could share; left in, it would make a graph with short texts look heterophilous.
    """

    name, settings_read = "homophily", ()

    def describe(self) -> Rows:
        return expit(STEEPNESS * (np.full((1, 1), self._shared_variance(Features(self)), np.float32) - 0.5))

    def normalizer(self, z: Rows) -> RowFunction:
        return unchanged

    def _shared_variance(self, features: Features) -> float:
        axes, ids = features.axes(min(NUM_AXES, max(1, features.width // 2))), features.sample_ids
        z, x = features.sample @ axes, features.scaled_sample
        is_linked, variance = self.adjacency.degrees(ids) > 0, np.square(z).sum(1).mean()
        if not is_linked.any() or variance < 1e-9:
            return 0.0
        noise = (((x * x).mean(0) - features.mean**2) @ axes**2).sum()
        around = self.adjacency.neighbor_mean(features.times(axes))[ids[is_linked]]
        share = (z[is_linked] * around).sum(1).mean() / max(variance - noise, 0.2 * variance)
        if features.is_text:
            return share
        # Axes that chance could have made say nothing of the edges, for or against.
        signal = features.signal_variances(axes)[0].sum()
        return 0.5 + (share - 0.5) * signal / (signal + DOUBT * (features.width / len(ids)) ** 0.5)
