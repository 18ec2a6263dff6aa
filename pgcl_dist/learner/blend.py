"""A prompt as a sum of parts: linear ones and, with labels enough, a forest. Held-out labels weight them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from pgcl_dist.learner.calibration import Calibration, most_probable
from pgcl_dist.learner.forest import Forest, grow_forest, tree_columns
from pgcl_dist.learner.prompt import FittedPrompt, landmarks_of
from pgcl_dist.learner.targets import Target
from pgcl_dist.ops.pca import leading_axes
from pgcl_dist.views.bank import Bank
from pgcl_dist.views.base import View
from pgcl_dist.views.columns import built_columns

MIN_FOR_TREES, MAX_TREE_OUTPUTS = 20, 200
SKETCH_ROWS, SKETCH_AXES = 2048, 12


@dataclass(frozen=True)
class Linear:
    weight: Tensor
    bias: Tensor
    held_out: Tensor
    """`[held out, outputs]`."""
    usual_scale: float


@dataclass(frozen=True)
class Trees:
    forest: Forest
    held_out_means: Tensor
    """For every label."""
    statistics: dict[str, np.ndarray]


@dataclass(frozen=True)
class HeldOutLabels:
    """Those for which every part has held-out scores."""

    positions: np.ndarray
    y: Tensor
    teaches: Tensor
    """Which of them set the parts' weights."""

    @classmethod
    def all(cls, y: Tensor) -> "HeldOutLabels":
        return cls(np.arange(len(y)), y, torch.ones(len(y), dtype=torch.bool))


def trees_for(bank: Bank, ids: np.ndarray, y: np.ndarray, views: Sequence[type[View]]) -> Trees | None:
    """For `[n, outputs]` labels. None if they are too few, and for the paper's heads."""
    if len(y) < MIN_FOR_TREES or y.shape[1] > MAX_TREE_OUTPUTS or bank.settings.is_papers:
        return None
    built, sample = built_columns(bank, views), bank.weighted_rows(bank.sample(SKETCH_ROWS))
    lengths = np.repeat(np.sqrt(bank.prior), bank.widths).astype(np.float32)
    sketch = lengths[:, None] * leading_axes(sample - sample.mean(0), SKETCH_AXES, iterations=4)
    x = tree_columns([view.rows for view in built], sketch, ids, bank.rows(ids))
    grown = grow_forest(x, y.astype(np.float32), [view.name for view in views], sketch)
    return Trees(*grown, {key: value for view in built for key, value in view.statistics.items()})


def blended(
    bank: Bank,
    target: Target,
    names: Sequence[str],
    view_weights: Tensor,
    linear: Sequence[Linear],
    trees: Trees | None,
    held: HeldOutLabels,
    usual_offsets: Tensor,
) -> FittedPrompt:
    evidence, usual = [part.held_out for part in linear], [part.usual_scale for part in linear]
    if trees:
        level = target.from_shares(torch.tensor(trees.forest.label_mean))
        evidence.append(target.from_shares(trees.held_out_means[held.positions]) - level)
        usual.append(target.usual_scales[1])
    stacked = torch.stack(evidence, 2)
    scales, offsets = most_probable(
        stacked[held.teaches], held.y[held.teaches], target, torch.tensor(usual), usual_offsets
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
