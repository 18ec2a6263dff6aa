"""What a prompt can answer with: one class, several labels, or a number. Each reads scores in its own way."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar

import torch
import torch.nn.functional as F
from torch import Tensor


@dataclass(frozen=True)
class Target(ABC):
    """A kind of answer: how scores become probabilities or values. Its fields are saved with the prompt."""

    name: ClassVar[str]
    prior_scales: ClassVar[tuple[float, float]]
    """The weights of the linear part and of the forest in stacking, before any label is read."""

    @abstractmethod
    def leaf_scores(self, means: Tensor) -> Tensor:
        """Turn the forest's `[n, outputs]` mean labels into scores, such as logits."""

    @abstractmethod
    def loss(self, scores: Tensor, y: Tensor) -> Tensor:
        """The negative log-likelihood of all of `y`."""

    @abstractmethod
    def finish(self, scores: Tensor) -> Tensor:
        """Turn `[n, outputs]` scores into probabilities or values."""


@dataclass(frozen=True)
class OneClass(Target):
    name, prior_scales = "class", (4.0, 0.5)

    def leaf_scores(self, means: Tensor) -> Tensor:
        return (means + 0.2 / means.shape[-1]).log()

    def loss(self, scores: Tensor, y: Tensor) -> Tensor:
        return F.cross_entropy(scores, y, reduction="sum")

    def finish(self, scores: Tensor) -> Tensor:
        return scores.softmax(1)


@dataclass(frozen=True)
class SeveralLabels(Target):
    name, prior_scales = "multi-label", (0.7, 0.3)
    cutoff: float = 0.5
    """The probability from which a label is given."""

    def leaf_scores(self, means: Tensor) -> Tensor:
        return ((means + 0.05) / (1.05 - means)).log()

    def loss(self, scores: Tensor, y: Tensor) -> Tensor:
        is_known = ~y.isnan()
        return F.binary_cross_entropy_with_logits(scores[is_known], y[is_known], reduction="sum")

    def finish(self, scores: Tensor) -> Tensor:
        return scores.sigmoid()


@dataclass(frozen=True)
class Number(Target):
    """Scores are standardised, so that float32 holds them whatever the values' unit and size."""

    name, prior_scales = "number", (0.7, 0.5)
    mean: float = 0.0
    spread: float = 1.0
    log_unit: float = 0.0
    """Values with a long tail are scored as `log(1 + value / log_unit)`. Zero for all others."""
    is_positive: bool = False
    """No label was below zero, so no answer is."""
    interval_half_width: float = 0.0
    """In standardised scores."""

    def leaf_scores(self, means: Tensor) -> Tensor:
        return means

    def loss(self, scores: Tensor, y: Tensor) -> Tensor:
        return len(y) / 2 * ((scores - y).square().mean() + 1e-6).log()

    def scores_of(self, values: Tensor) -> Tensor:
        values = (values / self.log_unit).log1p() if self.log_unit else values
        return ((values - self.mean) / self.spread).float()

    def finish(self, scores: Tensor) -> Tensor:
        values = self.mean + self.spread * scores.double()
        values = self.log_unit * torch.expm1(values) if self.log_unit else values
        return values.clamp_min(0) if self.is_positive else values


def log_odds(scores: Tensor) -> Tensor:
    """The `[n]` log odds of the first class. They still differ where its probability rounds to 1."""
    return scores[:, 0] - scores[:, 1:].logsumexp(1)


TARGETS: dict[str, type[Target]] = {target.name: target for target in (OneClass, SeveralLabels, Number)}
