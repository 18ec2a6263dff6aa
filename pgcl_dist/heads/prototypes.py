"""Class prototypes (eq. 6-7), and what all heads do with them. The first axis is always the task."""

from dataclasses import dataclass

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from pgcl_dist.config import PromptSettings

SHARPNESS, LOCALITY = 20.0, 2.0
# Mean cosines of prototypes with their nearest rivals: where refinement begins to fade, and where it is gone.
APART, CROWDED = 0.15, 0.5
# More classes get fewer rounds, in proportion: each wins so few sampled instances that rounds add noise.
FULLY_REFINED_CLASSES = 256
BATCH_VALUES = 1 << 24


@dataclass(frozen=True)
class Shots:
    """All that a head may know of the labels. Classes may have unequal counts, the same in every task."""

    train: np.ndarray
    """`[tasks, n]` instance ids."""
    train_classes: Tensor
    """`[n]`; each class is there at least once."""
    val: np.ndarray
    val_classes: Tensor
    num_classes: int

    @classmethod
    def of_labels(cls, ids: np.ndarray, y: np.ndarray, num_classes: int) -> "Shots":
        """One task with no validation shots."""
        classes = torch.tensor(y, dtype=torch.int64)
        return cls(ids[None], classes, ids[None, :0], classes[:0], num_classes)

    def batches(self, values_per_task: int) -> list["Shots"]:
        """The tasks in as few groups as fit in memory."""
        step = max(1, BATCH_VALUES // values_per_task)
        parts = (slice(start, start + step) for start in range(0, len(self.train), step))
        return [
            Shots(self.train[part], self.train_classes, self.val[part], self.val_classes, self.num_classes)
            for part in parts
        ]

    @property
    def count(self) -> int:
        """Training and validation shots of one task."""
        return self.train.shape[1] + self.val.shape[1]

    @property
    def counts(self) -> Tensor:
        return self.train_classes.bincount(minlength=self.num_classes)

    def class_means(self, z: Tensor) -> Tensor:
        """Eq. 6: from the training shots' `[tasks, n, d]` to `[tasks, classes, d]`."""
        sums = z.new_zeros(len(z), self.num_classes, z.shape[2]).index_add_(1, self.train_classes, z)
        return sums / self.counts[:, None]


def refine(
    prototypes: Tensor,
    unlabelled: Tensor,
    counts: Tensor,
    settings: PromptSettings,
    metric: Tensor | float = 1.0,
) -> Tensor:
    """Move each prototype toward the soft mean of the instances that it wins, and return it at length 1.

    `unlabelled` holds unit rows, `[n, d]` or `[tasks, n, d]`; `metric` weights the channels of every dot
    product. Instances near the shots count for more, which keeps a prototype from drifting to another class.
    """

    def unit(rows: Tensor) -> Tensor:
        return rows * (rows.square() * metric).sum(-1, keepdim=True).clamp_min(1e-12).rsqrt()

    start = prototypes = unit(prototypes)
    rounds = settings.refinement * FULLY_REFINED_CLASSES // max(len(counts), FULLY_REFINED_CLASSES)
    if not rounds:
        return start
    nearness = (LOCALITY * start * metric @ unlabelled.mT).exp()
    kept = (counts / (counts + settings.refinement_weight))[:, None]
    for _ in range(rounds):
        shares = (SHARPNESS * prototypes * metric @ unlabelled.mT).softmax(1).mul_(nearness)
        prototypes = unit(kept * start + (1 - kept) * unit(shares @ unlabelled))
    if not settings.center:  # without centring, all cosines are high
        return prototypes
    # Prototypes that end close together have split one large class among them, and lost their own.
    nearest = (prototypes * metric @ prototypes.mT - 2 * torch.eye(len(counts))).amax(2, keepdim=True)
    trust = (CROWDED - nearest.mean(1, keepdim=True)) / (CROWDED - APART)
    return unit(start.lerp(prototypes, trust.clamp(0, 1)))


def classification_loss(
    similarities: Tensor, classes: Tensor, temperature: float, weighs_classes_alike: bool = False
) -> Tensor:
    """Eq. 20 for each task, as a mean over its shots, from `[tasks, classes, n]` similarities."""
    targets = classes.expand(len(similarities), -1)
    losses = F.cross_entropy(similarities / temperature, targets, reduction="none")
    return (
        losses @ F.normalize(1 / classes.bincount()[classes], p=1, dim=0)
        if weighs_classes_alike
        else losses.mean(1)
    )
