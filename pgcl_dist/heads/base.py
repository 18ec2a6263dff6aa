"""What every head is, and what it gives back. The first axis of a tensor is always the task."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Protocol

import numpy as np
import torch
from torch import Tensor

from pgcl_dist.console import track
from pgcl_dist.errors import PGCLError
from pgcl_dist.graph.edge_split import HeldOutEdges, count_edges
from pgcl_dist.heads.prototypes import Shots
from pgcl_dist.views.bank import Bank

REFINEMENT_ROWS = 4096
DIVERGED = "The prompt turned non-finite. Lower prompt.learning_rate or raise prompt.temperature."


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
    """A subclass says how to `tune` a batch of tasks, and perhaps how to `tune_links`."""

    def __init__(self, bank: Bank, weighs_classes_alike: bool = False) -> None:
        """`weighs_classes_alike` suits a search for a rare class, whose few labels then count as much."""
        self.bank, self.settings, self.weighs_classes_alike = bank, bank.settings, weighs_classes_alike
        self.unlabelled = bank.rows(bank.sample(REFINEMENT_ROWS if bank.settings.refinement else 0))

    @abstractmethod
    def tune(self, shots: Shots) -> Classifier: ...

    def values_per_task(self, shots: Shots) -> int:
        """About how much memory `tune` needs, which sets the size of a batch."""
        return shots.count * max(sum(self.bank.widths), shots.num_classes)

    def tune_links(self, val: HeldOutEdges | None) -> LinkScorer:
        raise PGCLError(f"prompt.kind={self.settings.kind} does not score links.")

    def fit(self, shots: Shots) -> Classifier:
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
