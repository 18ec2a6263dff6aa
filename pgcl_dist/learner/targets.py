"""What a prompt can answer with: one class, several labels, or a number.

A target is one class here. It says how labels are fitted, how scores are written, and how they are judged.
"""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from typing import ClassVar, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import torch
import torch.nn.functional as F
from torch import Tensor

from pgcl_dist.config import PromptSettings
from pgcl_dist.errors import PGCLError
from pgcl_dist.learner.adaptive import fit_ridge
from pgcl_dist.learner.blend import LinearFit, LinearPart, Stack
from pgcl_dist.learner.calibration import cross_validate, fit_classes
from pgcl_dist.learner.head import Head, Shots
from pgcl_dist.learner.quality import (
    MIN_HELD_OUT,
    AccuracyEstimate,
    Estimate,
    HeldOut,
    LabelSetEstimate,
    ValueEstimate,
)

DECIMALS, JOINER = 4, "|"
DIGITS = 4  # a value is written to this many digits of the labels' spread
MIN_NUMBERS = 5
"""The fewest labels from which a number and its interval are predicted."""
Cells = list[pa.Array | np.ndarray]


@dataclass(frozen=True)
class Training:
    """The labels of some tasks. The tasks have other instances, but the same `y`."""

    ids: np.ndarray
    """`[tasks, n]`."""
    y: np.ndarray
    """`[n]` classes, or `[n, outputs]` values."""
    num_outputs: int
    val: np.ndarray
    """`[tasks, classes, shots]`: the validation shots of the paper's protocol. A user's labels have none."""


@dataclass(frozen=True)
class Target(ABC):
    """A kind of answer. Its fields are fitted to the labels, and saved with the prompt."""

    name: ClassVar[str]
    """As `--target` takes it. It also names the reader of its label tables."""
    columns: ClassVar[tuple[pa.Field, ...]]
    """Of its answers, after the id, in a table and from a served model."""
    estimate_needs: ClassVar[str] = f"at least {MIN_HELD_OUT} labels"

    @classmethod
    def check(cls, y: np.ndarray, num_outputs: int, settings: PromptSettings, is_described: bool) -> None:
        """Refuse labels or settings that cannot be fitted."""
        if settings.is_papers:
            raise PGCLError(
                f"--target {cls.name} needs prompt.kind=adaptive. The paper's heads only predict one class."
            )

    @classmethod
    def outliers(cls, y: np.ndarray, settings: PromptSettings) -> np.ndarray:
        """`[n]`: which labels are too far from the rest to be fitted."""
        return np.zeros(len(y), bool)

    @classmethod
    def classes(cls, y: np.ndarray) -> np.ndarray | None:
        """`[n]`: each label's class, if the labels divide into classes whose sizes matter."""
        return None

    @classmethod
    def scaled_to(cls, y: np.ndarray, settings: PromptSettings) -> Self:
        """The target before anything is fitted."""
        return cls()

    def encode(self, y: np.ndarray, settings: PromptSettings) -> Tensor:
        """The labels as `loss` takes them."""
        return torch.tensor(y, dtype=torch.float32)

    @abstractmethod
    def fit_linear(self, head: Head, training: Training) -> list[LinearFit]:
        """Fit and cross-validate the linear part of each task."""

    def tree_labels(self, encoded: Tensor, num_outputs: int) -> Tensor:
        """`[n, outputs]`: what the forest averages."""
        return torch.where(encoded.isnan(), encoded.nanmean(0).nan_to_num(), encoded)

    def labels_per_class(self, y: np.ndarray, num_outputs: int) -> float:
        """What `prompt.trees_from` is compared with."""
        return len(y) / 2

    @abstractmethod
    def leaf_scores(self, means: Tensor) -> Tensor:
        """Turn the forest's `[n, outputs]` mean labels into scores. Saved prompts rely on its numbers."""

    @abstractmethod
    def loss(self, scores: Tensor, y: Tensor) -> Tensor:
        """The negative log-likelihood of all of `y`."""

    def calibrated(self, stack: Stack) -> Self:
        """With its cutoff or interval, if it has one."""
        return self

    @abstractmethod
    def finish(self, scores: Tensor) -> Tensor:
        """Turn `[n, outputs]` scores into probabilities or values."""

    @abstractmethod
    def cells(self, scores: Tensor, given: np.ndarray, names: list[str], min_confidence: float) -> Cells:
        """The `columns` for `[n, outputs]` scores. `given` has the user's labels, and NaN elsewhere."""

    @abstractmethod
    def deciding_signs(self, scores: Tensor) -> Tensor:
        """From `[n, outputs]` scores, a weight for each: positive for the answer, and negative for rivals."""

    @abstractmethod
    def texts(self, y: np.ndarray, names: list[str]) -> list[str]:
        """Labels as a person would write them."""

    def label_counts(self, y: np.ndarray) -> np.ndarray | None:
        """`[outputs]`: how many rows have each label, if that means anything."""
        return None

    def notes(self, settings: PromptSettings, min_confidence: float) -> list[str]:
        """How to read the answers."""
        return []

    @abstractmethod
    def estimate(self, held: HeldOut, features_alone: HeldOut | None) -> Estimate | None:
        """Judge held-out answers. `features_alone` are those of the same learner without the edges."""


@dataclass(frozen=True)
class OneClass(Target):
    name = "class"
    columns = (pa.field("label", pa.string()), pa.field("confidence", pa.float64(), nullable=False))
    estimate_needs = (
        f"at least {MIN_HELD_OUT} labels. A label that is the only one of its class does not count"
    )

    @classmethod
    def check(cls, y: np.ndarray, num_outputs: int, settings: PromptSettings, is_described: bool) -> None:
        if num_outputs < 2:
            raise PGCLError(
                "The labels hold fewer than two classes, so there is nothing to tell apart. Label rows "
                "of another class, or use `pgcl rank` to find more rows like these."
            )
        if not is_described and not np.array_equal(np.unique(y), np.arange(num_outputs)):
            raise PGCLError("Each labelled id needs one of the named classes, and each class a labelled id.")

    @classmethod
    def classes(cls, y: np.ndarray) -> np.ndarray:
        return y

    def encode(self, y: np.ndarray, settings: PromptSettings) -> Tensor:
        return torch.tensor(y, dtype=torch.int64)

    def fit_linear(self, head: Head, training: Training) -> list[LinearFit]:
        settings, count, val = head.settings, training.num_outputs, training.val
        classes, val_classes = self.encode(training.y, settings), torch.arange(count)
        val_classes = val_classes.repeat_interleave(val.shape[2])
        shots = Shots(training.ids, classes, val.reshape(len(val), -1), val_classes, count)
        fit, (positions, held_out) = fit_classes(head, shots), cross_validate(head, shots)
        offsets = (shots.counts + settings.pseudo_count).log()
        return [
            LinearFit(
                LinearPart(fit.weight[task], fit.bias[task], held_out[task], settings.prototype_weight),
                positions,
                offsets,
                fit.view_weights[task],
                fit.losses[task],
                fit.tuned_parameters,
            )
            for task in range(len(training.ids))
        ]

    def tree_labels(self, encoded: Tensor, num_outputs: int) -> Tensor:
        return F.one_hot(encoded, num_outputs).float()

    def labels_per_class(self, y: np.ndarray, num_outputs: int) -> float:
        """Many labels of one class do not make up for few of all the others."""
        sizes = np.sort(np.bincount(y, minlength=num_outputs))
        return float(min(sizes.mean(), 2 * sizes[-2]))

    def leaf_scores(self, means: Tensor) -> Tensor:
        return (means + 0.2 / means.shape[-1]).log()

    def loss(self, scores: Tensor, y: Tensor) -> Tensor:
        return F.cross_entropy(scores, y, reduction="sum")

    def finish(self, scores: Tensor) -> Tensor:
        return scores.softmax(1)

    def cells(self, scores: Tensor, given: np.ndarray, names: list[str], min_confidence: float) -> Cells:
        return self.cells_of(*self.likeliest(scores, given), names, min_confidence)

    def likeliest(self, scores: Tensor, given: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each row's class and confidence."""
        probabilities = with_given(self.finish(scores).numpy(), given)
        return probabilities.argmax(1), rounded(probabilities.max(1))

    def cells_of(
        self, classes: np.ndarray, confidence: np.ndarray, names: list[str], min_confidence: float
    ) -> Cells:
        """The `columns`, from the result of `likeliest`."""
        chosen = pa.array(classes, mask=confidence < min_confidence)
        return [pa.array(names, pa.string()).take(chosen), confidence]

    def deciding_signs(self, scores: Tensor) -> Tensor:
        """The class against the runner-up."""
        signs = torch.tensor([1.0, -1.0]).expand(len(scores), 2)
        return torch.zeros_like(scores).scatter_(1, scores.topk(2).indices, signs)

    def texts(self, y: np.ndarray, names: list[str]) -> list[str]:
        return [names[index] for index in y]

    def estimate(self, held: HeldOut, features_alone: HeldOut | None) -> AccuracyEstimate:
        return AccuracyEstimate.of(held, features_alone)


@dataclass(frozen=True)
class SeveralLabels(Target):
    """Its labels are `[n, labels]`, and hold 1, 0, or NaN where it is not known."""

    name = "multi-label"
    columns = (pa.field("labels", pa.string(), nullable=False),)
    estimate_needs = f"at least {MIN_HELD_OUT} labelled rows, two of which share a label"
    cutoff: float = 0.5
    """The probability from which a label is given."""

    def fit_linear(self, head: Head, training: Training) -> list[LinearFit]:
        known = self.encode(training.y, head.settings)
        shares = (known.nansum(0) + 0.5) / ((~known.isnan()).sum(0) + 1)
        spread = (shares * (1 - shares)).sqrt()
        # Dividing by the variance turns a change in probability into one in the logit.
        return _fit_ridges(head, training, (known - known.nanmean(0)) / spread, 1 / spread, shares.logit())

    def leaf_scores(self, means: Tensor) -> Tensor:
        return ((means + 0.05) / (1.05 - means)).log()

    def loss(self, scores: Tensor, y: Tensor) -> Tensor:
        is_known = ~y.isnan()
        return F.binary_cross_entropy_with_logits(scores[is_known], y[is_known], reduction="sum")

    def calibrated(self, stack: Stack) -> Self:
        """The cutoff is half the best F1, where calibrated probabilities reach it (Lipton et al., 2014)."""
        is_known = ~stack.y.isnan()
        hits = stack.y[is_known][stack.cross_fitted_scores()[is_known].argsort(descending=True)].cumsum(0)
        if not hits.any():
            return self
        half = (hits / (torch.arange(1, len(hits) + 1) + hits[-1])).max().item()
        return replace(self, cutoff=max(float(f"{half:.2g}"), 10**-DECIMALS))

    def finish(self, scores: Tensor) -> Tensor:
        return scores.sigmoid()

    def cells(self, scores: Tensor, given: np.ndarray, names: list[str], min_confidence: float) -> Cells:
        """The likeliest label comes first."""
        probabilities = rounded(with_given(self.finish(scores).numpy(), given))
        order = np.argsort(-probabilities, axis=1, kind="stable")
        is_kept = np.take_along_axis(probabilities, order, 1) >= (min_confidence or self.cutoff)
        kept = pa.array(names, pa.string()).take(order[is_kept])
        return [pc.binary_join(pa.ListArray.from_arrays(np.append(0, is_kept.sum(1).cumsum()), kept), JOINER)]

    def deciding_signs(self, scores: Tensor) -> Tensor:
        return torch.zeros_like(scores).scatter_(1, scores.argmax(1, keepdim=True), 1.0)

    def texts(self, y: np.ndarray, names: list[str]) -> list[str]:
        return [JOINER.join(names[index] for index in np.flatnonzero(row == 1)) for row in y]

    def label_counts(self, y: np.ndarray) -> np.ndarray:
        return (y == 1).sum(0)

    def notes(self, settings: PromptSettings, min_confidence: float) -> list[str]:
        cutoff = min_confidence or self.cutoff
        return [
            f"A row gets each label whose probability is at least {cutoff:g}. Use --min-confidence to change "
            "that."
        ]

    def estimate(self, held: HeldOut, features_alone: HeldOut | None) -> LabelSetEstimate | None:
        is_given = np.vstack([fold.answers >= fold.target.cutoff for fold in held.folds])
        return LabelSetEstimate.of(held, features_alone, is_given)


@dataclass(frozen=True)
class Number(Target):
    """Scores are standardised, so that float32 holds them whatever the values' unit and size."""

    name = "number"
    columns = tuple(pa.field(name, pa.float64(), nullable=False) for name in ("value", "low", "high"))
    mean: float = 0.0
    spread: float = 1.0
    log_unit: float = 0.0
    """Values with a long tail are scored as `log(1 + value / log_unit)`. Zero for all others."""
    is_positive: bool = False
    """No label was below zero, so no answer is."""
    interval_half_width: float = 0.0
    """In standardised scores."""

    @classmethod
    def check(cls, y: np.ndarray, num_outputs: int, settings: PromptSettings, is_described: bool) -> None:
        super().check(y, num_outputs, settings, is_described)
        if len(y) < MIN_NUMBERS:
            raise PGCLError(f"Predicting a number needs {MIN_NUMBERS} labels or more, not {len(y)}.")

    @classmethod
    def outliers(cls, y: np.ndarray, settings: PromptSettings) -> np.ndarray:
        """Where the other values have a long tail, a large one is judged by its logarithm."""
        values = y[:, 0]
        is_far = _fenced(values, settings.outlier_distance) != values
        if unit := _log_unit(values[~is_far], settings):
            logs = np.log1p(values.clip(0) / unit)
            is_far &= (values < 0) | (_fenced(logs, settings.outlier_distance / 5) != logs)
        return is_far

    @classmethod
    def scaled_to(cls, y: np.ndarray, settings: PromptSettings) -> Self:
        plain = cls(log_unit=_log_unit(y[:, 0], settings), is_positive=bool(y.min() >= 0))
        values = plain._winsorised(y, settings)
        return replace(plain, mean=float(values.mean()), spread=float(values.std()) or 1.0)

    def encode(self, y: np.ndarray, settings: PromptSettings) -> Tensor:
        return torch.tensor((self._winsorised(y, settings) - self.mean) / self.spread, dtype=torch.float32)

    def _winsorised(self, y: np.ndarray, settings: PromptSettings) -> np.ndarray:
        return _fenced(self._transformed(y), settings.outlier_distance / 5)

    def _transformed(self, values: np.ndarray) -> np.ndarray:
        return np.log1p(values / self.log_unit) if self.log_unit else values

    def fit_linear(self, head: Head, training: Training) -> list[LinearFit]:
        known = self.encode(training.y, head.settings)
        return _fit_ridges(head, training, known, torch.ones(1), torch.zeros(1))

    def leaf_scores(self, means: Tensor) -> Tensor:
        return means

    def loss(self, scores: Tensor, y: Tensor) -> Tensor:
        return len(y) / 2 * ((scores - y).square().mean() + 1e-6).log()

    def calibrated(self, stack: Stack) -> Self:
        """The interval is conformal: it covers the share `prompt.coverage` of the held-out errors."""
        errors = (stack.cross_fitted_scores() - stack.y).abs().flatten().sort().values
        rank = min(math.ceil(stack.settings.coverage * (len(errors) + 1)), len(errors))
        return replace(self, interval_half_width=errors[rank - 1].item())

    def finish(self, scores: Tensor) -> Tensor:
        values = self.mean + self.spread * scores.double()
        values = self.log_unit * torch.expm1(values) if self.log_unit else values
        return values.clamp_min(0) if self.is_positive else values

    def cells(self, scores: Tensor, given: np.ndarray, names: list[str], min_confidence: float) -> Cells:
        """A given value is its own interval."""
        decimals = DIGITS - int(np.ceil(np.log10(self.log_unit or self.spread)))
        sides = (self.finish(scores + side * self.interval_half_width).numpy() for side in (0, -1, 1))
        return [with_given(values.round(decimals), given)[:, 0] for values in sides]

    def deciding_signs(self, scores: Tensor) -> Tensor:
        """The side of the labels' mean that the value lies on."""
        return scores.sign()

    def texts(self, y: np.ndarray, names: list[str]) -> list[str]:
        return [f"{value:.15g}" for value in y[:, 0]]

    def notes(self, settings: PromptSettings, min_confidence: float) -> list[str]:
        return [f"About {settings.coverage:.0%} of the true values lie between the columns `low` and `high`."]

    def estimate(self, held: HeldOut, features_alone: HeldOut | None) -> ValueEstimate:
        return ValueEstimate.of(held, features_alone, self._transformed, bool(self.log_unit))


TARGETS: dict[str, type[Target]] = {target.name: target for target in (OneClass, SeveralLabels, Number)}


def _fit_ridges(head: Head, training: Training, y: Tensor, scale: Tensor, offsets: Tensor) -> list[LinearFit]:
    """Ridge regression to the standardised `y`, with each output's scores multiplied by its `scale`."""
    fits = []
    for ids in training.ids:
        ridge = fit_ridge(head.bank, ids, y)
        weight, held_out = ridge.weight * scale[:, None], ridge.held_out * scale
        part = LinearPart(weight, torch.zeros(len(scale)), held_out, head.settings.ridge_weight)
        weights = ridge.view_weights
        fits.append(LinearFit(part, np.arange(len(y)), offsets, weights, torch.zeros(0), len(weights) + 1))
    return fits


def _fenced(values: np.ndarray, widths: float) -> np.ndarray:
    """`values` clipped to this many `widths` of their middle 80% on either side of it.

    Each distinct value counts once, so that neither many zeros nor a repeated code such as -9999 sets it.
    """
    distinct = np.unique(values)
    if len(distinct) < MIN_NUMBERS:
        return values
    trimmed = math.ceil((len(distinct) - 1) / 10)
    low, high = distinct[trimmed], distinct[-1 - trimmed]
    return values.clip(low - widths * (high - low), high + widths * (high - low))


def _log_unit(values: np.ndarray, settings: PromptSettings) -> float:
    """The `Number.log_unit` for these `[n]` values."""
    skew = np.mean(((values - values.mean()) / (values.std() or 1)) ** 3)
    is_long_tailed = values.min() >= 0 and skew > settings.long_tail_skew
    return float(np.quantile(values[values > 0], 0.1)) if is_long_tailed else 0.0


def with_given(answers: np.ndarray, given: np.ndarray) -> np.ndarray:
    """`answers` with the cells replaced that are not NaN in `given`."""
    return np.where(np.isnan(given), answers, given).astype(answers.dtype)


def rounded(values: np.ndarray) -> np.ndarray:
    """As written in a table. Abstention compares these, so that it agrees with the table."""
    return values.astype(np.float64).round(DECIMALS)


def log_odds(scores: Tensor) -> Tensor:
    """The `[n]` log odds of the first class. They still differ where its probability rounds to 1."""
    return scores[:, 0] - scores[:, 1:].logsumexp(1)
