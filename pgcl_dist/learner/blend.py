"""Stacking: a prompt is a weighted sum of linear parts and, given enough labels, a random forest.

The weights are fitted on scores that each part gave to labels which it had not seen.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from pgcl_dist.config import PromptSettings
from pgcl_dist.ops.optimizers import LBFGS


@dataclass(frozen=True)
class LinearPart:
    """Scores `rows @ weight.T + bias`, with `weight` of `[outputs, channels]`."""

    weight: Tensor
    bias: Tensor
    held_out: Tensor
    """`[held out, outputs]`."""
    prior_scale: float
    """Its weight in the sum before any label is read."""


@dataclass(frozen=True)
class LinearFit:
    """A target's own linear part for one task, and what else stacking starts from."""

    part: LinearPart
    positions: np.ndarray
    """The labels that `part.held_out` is for."""
    prior_offsets: Tensor
    view_weights: Tensor
    losses: Tensor
    tuned_parameters: int


@dataclass(frozen=True)
class Stack:
    """The held-out scores of a prompt's parts, with the priors on their weights and on the offsets."""

    part_scores: Tensor
    """`[n, outputs, parts]`."""
    y: Tensor
    loss: Callable[[Tensor, Tensor], Tensor]
    """The target's negative log-likelihood."""
    prior_scales: Tensor
    prior_offsets: Tensor
    settings: PromptSettings

    def fit(self, rows: Tensor | slice = slice(None)) -> tuple[Tensor, Tensor]:
        """The maximum a posteriori `[parts]` scales and `[outputs]` offsets; without labels, the priors."""
        part_scores, y, settings = self.part_scores[rows], self.y[rows], self.settings
        if not len(y):
            return self.prior_scales, self.prior_offsets
        log_ratios = torch.zeros(len(self.prior_scales), requires_grad=True)
        shift = torch.zeros(len(self.prior_offsets), requires_grad=True)
        optimizer = LBFGS(
            [log_ratios, shift], max_iter=50, tolerance_change=1e-6, line_search_fn="strong_wolfe"
        )

        def objective() -> Tensor:
            optimizer.zero_grad()
            scores = part_scores @ (self.prior_scales * log_ratios.exp()) + self.prior_offsets + shift
            # The penalty on a falling scale levels off, so that a useless part can drop to zero.
            change = 0.9 * F.elu(log_ratios) + 0.1 * log_ratios
            distances = torch.cat([change / settings.weight_spread, shift / settings.offset_spread])
            loss = (self.loss(scores, y) + distances.square().sum() / 2) / len(y)
            loss.backward()
            return loss

        optimizer.step(objective)
        return self.prior_scales * log_ratios.detach().exp(), self.prior_offsets + shift.detach()

    def cross_fitted_scores(self) -> Tensor:
        """`[n, outputs]`: each label's scores under scales and offsets that were fitted without it."""
        folds = torch.arange(len(self.y)) % self.settings.folds
        scores = torch.zeros(self.part_scores.shape[:2])
        for fold in folds.unique():
            scales, offsets = self.fit(folds != fold)
            scores[folds == fold] = self.part_scores[folds == fold] @ scales + offsets
        return scores
