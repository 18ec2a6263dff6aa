"""What every head shares: the shots that it is tuned on, class prototypes (eq. 6-7), and its result.

A head tunes many few-shot tasks at once, so the first axis of a tensor is always the task.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Protocol

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from pgcl_dist.config import PromptSettings
from pgcl_dist.console import track
from pgcl_dist.errors import PGCLError
from pgcl_dist.graph.edge_split import HeldOutEdges, count_edges
from pgcl_dist.views.bank import Bank

FADE_START = 0.3  # as a share of `refinement_fade`, the cosine at which refinement begins to be undone
FULLY_REFINED_CLASSES = 256
"""With more classes than this, refinement takes fewer rounds in proportion, as rounds then add noise."""
BATCH_VALUES = 1 << 24
REFINEMENT_ROWS = 4096
DIVERGED = "The prompt turned non-finite. Lower prompt.learning_rate or raise prompt.temperature."


@dataclass(frozen=True)
class Shots:
    """The labelled instances of some tasks. Classes may have unequal counts, the same in every task."""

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


@dataclass(frozen=True)
class Classifier:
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
    def join(cls, parts: list["Classifier"]) -> "Classifier":
        names = ("weight", "bias", "view_weights", "losses")
        tensors = {name: torch.cat([getattr(part, name) for part in parts]) for name in names}
        return cls(**tensors, tuned_parameters=parts[0].tuned_parameters)

    def logits(self, rows: Tensor) -> Tensor:
        """From `[n, channels]` to `[n, tasks, classes]`."""
        flat = torch.addmm(self.bias.flatten(), rows, self.weight.flatten(0, 1).T)
        return flat.view(len(rows), *self.bias.shape)

    def predict(self, rows: Tensor) -> np.ndarray:
        """`[tasks, n]` classes."""
        return self.logits(rows).numpy().argmax(2).T


class LinkScorer(Protocol):
    """The score of a pair is `sources(u) · targets(v)`. It is symmetric, and fits an inner-product index."""

    bank: Bank
    losses: list[float]
    tuned_parameters: int
    view_weights: list[float]

    def sources(self, ids: np.ndarray) -> np.ndarray: ...

    def targets(self, ids: np.ndarray) -> np.ndarray: ...

    def state_dict(self) -> dict[str, Tensor]: ...

    def load_state_dict(self, state_dict: dict[str, Tensor]) -> object: ...


class Head(ABC):
    """Tunes a prompt on a bank. A subclass implements `tune`, and `tune_links` if it scores links."""

    def __init__(
        self, bank: Bank, weighs_classes_alike: bool = False, num_unlabelled: int = REFINEMENT_ROWS
    ) -> None:
        """`weighs_classes_alike` suits a search for a rare class, whose few labels then count as much."""
        self.bank, self.settings, self.weighs_classes_alike = bank, bank.settings, weighs_classes_alike
        self.unlabelled = bank.rows(bank.sample(num_unlabelled if bank.settings.refinement else 0))

    @abstractmethod
    def tune(self, shots: Shots) -> Classifier:
        """Tune one batch of tasks that fits in memory."""

    def values_per_task(self, shots: Shots) -> int:
        """About how much memory `tune` needs, which sets the size of a batch."""
        return shots.count * max(sum(self.bank.widths), shots.num_classes)

    def tune_links(self, val: HeldOutEdges | None) -> LinkScorer:
        raise PGCLError(f"prompt.kind={self.settings.kind} does not score links.")

    def fit(self, shots: Shots) -> Classifier:
        """Tune all the tasks of `shots`, in batches."""
        batches = shots.batches(self.values_per_task(shots))
        classifier = Classifier.join([self.tune(batch) for batch in track(batches, "Tuning", len(batches))])
        if not classifier.weight.isfinite().all():
            raise PGCLError(DIVERGED)
        return classifier

    def fit_links(self, val: HeldOutEdges | None = None) -> LinkScorer:
        """Tune on the edges of the bank's graph. A head may choose its epoch on `val`."""
        if not count_edges(self.bank.store, self.settings.type):
            raise PGCLError(f"Link prediction learns from edges, and {self.bank.store.name} has no edges.")
        scorer = self.tune_links(val)
        if not np.isfinite([*scorer.losses, *scorer.sources(np.arange(1))[0]]).all():
            raise PGCLError(DIVERGED)
        return scorer


def refine(
    prototypes: Tensor,
    unlabelled: Tensor,
    counts: Tensor,
    settings: PromptSettings,
    metric: Tensor | float = 1.0,
) -> Tensor:
    """Move `[tasks, classes, d]` prototypes toward the unlabelled instances nearest to each, by soft k-means.

    `unlabelled` holds rows of length 1, `[n, d]` or `[tasks, n, d]`. `counts` is each class's number of
    shots, and `metric` weights the channels of every dot product. Instances near the shots count for more,
    which keeps a prototype from drifting to another class. The result has length 1.
    """

    def unit(rows: Tensor) -> Tensor:
        return rows * (rows.square() * metric).sum(-1, keepdim=True).clamp_min(1e-12).rsqrt()

    start = prototypes = unit(prototypes)
    rounds = settings.refinement * FULLY_REFINED_CLASSES // max(len(counts), FULLY_REFINED_CLASSES)
    if not rounds:
        return start
    closeness_to_shots = (settings.refinement_locality * start * metric @ unlabelled.mT).exp()
    kept = (counts / (counts + settings.refinement_weight))[:, None]
    for _ in range(rounds):
        shares = (
            (settings.refinement_sharpness * prototypes * metric @ unlabelled.mT)
            .softmax(1)
            .mul_(closeness_to_shots)
        )
        prototypes = unit(kept * start + (1 - kept) * unit(shares @ unlabelled))
    if not settings.center:  # without centring, all cosines are high
        return prototypes
    # Prototypes that end close together have split one large class among them, and lost their own.
    nearest = (prototypes * metric @ prototypes.mT - 2 * torch.eye(len(counts))).amax(2, keepdim=True)
    trust = (1 - nearest.mean(1, keepdim=True) / settings.refinement_fade) / (1 - FADE_START)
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
