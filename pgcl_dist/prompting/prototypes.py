"""Class prototypes (eq. 6-7), and what all heads do with them. The first axis is always the task."""

from dataclasses import dataclass

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from pgcl_dist.prompting.settings import PromptSettings
from pgcl_dist.prompting.tasks import Tasks

REFINEMENT_ROWS = 4096
SHARPNESS, LOCALITY = 20.0, 2.0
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
    def of_tasks(cls, tasks: Tasks) -> "Shots":
        classes = torch.arange(tasks.num_classes)
        return cls(
            tasks.train.reshape(len(tasks), -1),
            classes.repeat_interleave(tasks.train.shape[2]),
            tasks.val.reshape(len(tasks), -1),
            classes.repeat_interleave(tasks.val.shape[2]),
            tasks.num_classes,
        )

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
    def counts(self) -> Tensor:
        return self.train_classes.bincount(minlength=self.num_classes)

    def class_means(self, z: Tensor) -> Tensor:
        """Eq. 6: from the training shots' `[tasks, n, d]` to `[tasks, classes, d]`."""
        sums = z.new_zeros(len(z), self.num_classes, z.shape[2]).index_add_(1, self.train_classes, z)
        return sums / self.counts[:, None]


@dataclass(frozen=True)
class Head:
    """A tuned prompt and its prototypes, folded into one linear classifier a task.

    The length of an instance's prompted row is the same for every class, so the argmax of eq. 7 does not
    need it. All tasks then score a chunk of instances in one matrix product.
    """

    weight: Tensor
    """`[tasks, classes, channels]`."""
    bias: Tensor
    """`[tasks, classes]`."""
    view_weights: Tensor
    """`[tasks, views]`: each view's share of the similarity."""
    losses: Tensor
    """`[tasks, epochs]`: eq. 20 before each step."""
    tuned_parameters: int

    @classmethod
    def join(cls, heads: list["Head"]) -> "Head":
        names = ("weight", "bias", "view_weights", "losses")
        tensors = {name: torch.cat([getattr(head, name) for head in heads]) for name in names}
        return cls(**tensors, tuned_parameters=heads[0].tuned_parameters)

    def logits(self, rows: Tensor) -> Tensor:
        """From `[n, channels]` to `[tasks, classes, n]`."""
        flat = torch.addmm(self.bias.reshape(-1, 1), self.weight.flatten(0, 1), rows.T)
        return flat.view(*self.bias.shape, len(rows))

    def predict(self, rows: Tensor) -> np.ndarray:
        """`[tasks, n]` classes."""
        flat = torch.addmm(self.bias.flatten(), rows, self.weight.flatten(0, 1).T)
        return flat.view(len(rows), *self.bias.shape).numpy().argmax(2).T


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
    if not settings.refinement:
        return start
    nearness = (LOCALITY * start * metric @ unlabelled.mT).exp()
    kept = (counts / (counts + settings.refinement_weight))[:, None]
    for _ in range(settings.refinement):
        shares = (SHARPNESS * prototypes * metric @ unlabelled.mT).softmax(1).mul_(nearness)
        prototypes = unit(kept * start + (1 - kept) * unit(shares @ unlabelled))
    return prototypes


def classification_loss(similarities: Tensor, classes: Tensor, temperature: float) -> Tensor:
    """Eq. 20 for each task, as a mean over its shots, from `[tasks, classes, n]` similarities."""
    targets = classes.expand(len(similarities), -1)
    return F.cross_entropy(similarities / temperature, targets, reduction="none").mean(1)
