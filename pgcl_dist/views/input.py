"""An instance's own features."""

from typing import Self

import numpy as np
import torch

from pgcl_dist.ops.rows import Rows, mapped
from pgcl_dist.views.base import TINY, View
from pgcl_dist.views.features import Features
from pgcl_dist.views.graph_sets import GraphView

NOISE_WEIGHT = 0.5


class Input(View):
    """The principal components. One of standardised features is shortened by its share of noise."""

    name = "input"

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
        return axes * (NOISE_WEIGHT + (1 - NOISE_WEIGHT) * shares / max(shares.max(), TINY))


class GraphInput(GraphView):
    """The mean and the spread of each feature over a graph's nodes."""

    name = "input"

    def describe(self) -> Rows:
        def moments(means: torch.Tensor, squares: torch.Tensor) -> torch.Tensor:
            return torch.hstack([means, (squares - means * means - 1e-5 * squares).clamp_min(0).sqrt()])

        z = self.node_features()
        return mapped(moments, self.graph_means(z), self.graph_means(mapped(torch.square, z)))
