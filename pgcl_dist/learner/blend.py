"""Stacking: a prompt is a weighted sum of linear parts and, given enough labels, a random forest.

The weights are fitted on scores that each part gave to labels which it had not seen.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from pgcl_dist.learner.calibration import Calibration
from pgcl_dist.learner.forest import Forest, grow_forest, tree_columns
from pgcl_dist.learner.optimizers import LBFGS
from pgcl_dist.learner.prompt import FittedPrompt, landmarks_of
from pgcl_dist.learner.targets import Target
from pgcl_dist.ops.pca import leading_axes
from pgcl_dist.views.bank import Bank
from pgcl_dist.views.base import View
from pgcl_dist.views.columns import built_columns

MIN_FOR_TREES, MAX_TREE_OUTPUTS = 20, 200
# The forest also reads this many principal axes of the bank, fitted on this many rows.
SKETCH_ROWS, SKETCH_AXES = 2048, 12
SCALE_PRIOR_STD, OFFSET_PRIOR_STD = 0.8, 0.5  # of the Gaussian priors in stacking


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
class TreePart:
    forest: Forest
    held_out_means: Tensor
    """`[labels, outputs]`: the out-of-bag predictions."""
    statistics: dict[str, np.ndarray]


@dataclass(frozen=True)
class HeldOutLabels:
    """The labels for which every part has held-out scores, and their positions among all labels."""

    positions: np.ndarray
    y: Tensor
    is_used_for_stacking: Tensor
    """Which of them the parts' weights are fitted on."""

    @classmethod
    def all(cls, y: Tensor) -> "HeldOutLabels":
        return cls(np.arange(len(y)), y, torch.ones(len(y), dtype=torch.bool))


def fit_trees(bank: Bank, ids: np.ndarray, y: np.ndarray, views: Sequence[type[View]]) -> TreePart | None:
    """Grow a forest on the columns `views` for `[n, outputs]` labels.

    Returns None with too few labels, and for the paper's heads.
    """
    if len(y) < MIN_FOR_TREES or y.shape[1] > MAX_TREE_OUTPUTS or bank.settings.is_papers:
        return None
    built, sample = built_columns(bank, views), bank.weighted_rows(bank.sample(SKETCH_ROWS))
    lengths = np.repeat(np.sqrt(bank.prior), bank.widths).astype(np.float32)
    sketch = lengths[:, None] * leading_axes(sample - sample.mean(0), SKETCH_AXES, iterations=4)
    x = tree_columns([view.rows for view in built], sketch, ids, bank.rows(ids))
    grown = grow_forest(x, y.astype(np.float32), [view.name for view in views], sketch)
    return TreePart(*grown, {key: value for view in built for key, value in view.statistics.items()})


def stack_parts(
    bank: Bank,
    target: Target,
    names: Sequence[str],
    view_weights: Tensor,
    linear: Sequence[LinearPart],
    trees: TreePart | None,
    held: HeldOutLabels,
    prior_offsets: Tensor,
) -> FittedPrompt:
    """Weight the parts by their held-out scores, and fold them into one prompt."""
    part_scores, priors = [part.held_out for part in linear], [part.prior_scale for part in linear]
    if trees:
        base_score = target.leaf_scores(torch.tensor(trees.forest.label_mean))
        part_scores.append(target.leaf_scores(trees.held_out_means[held.positions]) - base_score)
        priors.append(target.prior_scales[1])
    stacked = torch.stack(part_scores, 2)
    scales, offsets = fit_stacking_weights(
        stacked[held.is_used_for_stacking],
        held.y[held.is_used_for_stacking],
        target,
        torch.tensor(priors),
        prior_offsets,
    )
    own = scales[: len(linear)]
    return FittedPrompt(
        settings=bank.settings,
        class_names=list(names),
        view_weights=dict(zip(bank.settings.views, view_weights.tolist(), strict=True)),
        num_features=bank.store.num_features,
        embedding_channels=bank.source.embeddings.semantic.shape[1],
        weight=(torch.stack([part.weight for part in linear], 2) @ own).contiguous().numpy(),
        bias=(torch.stack([part.bias for part in linear], 1) @ own + offsets).numpy(),
        statistics=bank.statistics | (trees.statistics if trees else {}),
        landmarks=landmarks_of(bank.store, bank.settings.type),
        calibration=Calibration(held.positions, stacked @ scales + offsets),
        target=target,
        forest=replace(trees.forest, scale=scales[-1].item()) if trees else None,
    )


def fit_stacking_weights(
    part_scores: Tensor, y: Tensor, target: Target, prior_scales: Tensor, prior_offsets: Tensor
) -> tuple[Tensor, Tensor]:
    """The maximum a posteriori `[parts]` scales and `[outputs]` offsets, under the target's likelihood.

    `part_scores` is `[n, outputs, parts]`, held out for the labels `y`. Without labels the priors are
    returned.
    """
    log_ratios = torch.zeros(len(prior_scales), requires_grad=True)
    shift = torch.zeros(len(prior_offsets), requires_grad=True)
    optimizer = LBFGS([log_ratios, shift], max_iter=50, line_search_fn="strong_wolfe")

    def objective() -> Tensor:
        optimizer.zero_grad()
        scores = part_scores @ (prior_scales * log_ratios.exp()) + prior_offsets + shift
        # The penalty on a falling scale levels off, so that a useless part can drop to zero.
        change = 0.9 * F.elu(log_ratios) + 0.1 * log_ratios
        penalty = (change / SCALE_PRIOR_STD).square().sum() + (shift / OFFSET_PRIOR_STD).square().sum()
        loss = (target.loss(scores, y) + penalty / 2) / len(y)
        loss.backward()
        return loss

    if len(y):
        optimizer.step(objective)
    return prior_scales * log_ratios.detach().exp(), prior_offsets + shift.detach()
