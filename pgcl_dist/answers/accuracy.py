"""How often the predicted class is right on the unlabelled instances, however the labelled were picked."""

import math
from dataclasses import dataclass

import numpy as np

from pgcl_dist.answers.estimates import (
    MIN_HELD_OUT,
    NO_HELP_FROM_EDGES,
    NO_HELP_FROM_LABELS,
    ClassScore,
    HeldOut,
    percent,
    source_of,
)
from pgcl_dist.heads.fitted import FittedPrompt, Scorer
from pgcl_dist.heads.fitting import unlabelled_sample
from pgcl_dist.tables.label_tables import LabelRows
from pgcl_dist.tables.reading.table import shown

Z_95, DOMINANT = 1.96, 67
CLEAR_POINTS = 2  # a smaller lead is no help to speak of


@dataclass(frozen=True)
class Estimate:
    """Accuracy and its 95% Wilson interval. All figures are in percent."""

    accuracy: float
    low: float
    high: float
    num_held_out: int
    largest_class: str
    largest_share: float
    """The accuracy of always answering it."""
    features_alone: float | None
    classes: list[ClassScore]
    is_random: bool
    """Whether it comes from the sample of `suggest --check` alone."""
    is_even: bool
    """Whether every class has equally many labels, so that their sizes had to be inferred."""

    def __str__(self) -> str:
        interval = f"95% interval {self.low:.0f} to {self.high:.0f}"
        return f"{self.accuracy:.0f}% ({interval}), from {source_of(self.num_held_out, self.is_random)}"

    def sentences(self) -> list[str]:
        plain = "" if self.features_alone is None else f", and the features alone {self.features_alone:.0f}%"
        found = [
            f"Estimated accuracy: {self}.",
            f"Always answering {shown(self.largest_class)} would score {self.largest_share:.0f}%{plain}.",
        ]
        if self.accuracy < self.largest_share + CLEAR_POINTS:
            advice = " To find a rare class, use `pgcl rank`." * (self.largest_share > DOMINANT)
            found.append(f"{NO_HELP_FROM_LABELS}: that one answer does as well.{advice}")
        elif self.accuracy < (self.features_alone or 0) + CLEAR_POINTS / 2:
            found.append(NO_HELP_FROM_EDGES)
        if self.is_even and not self.is_random:
            found.append(
                "Every class has equally many labels, so these figures rest on a guess at their sizes. "
                "`pgcl suggest --check 50` draws rows for an unbiased one."
            )
        return found

    def metrics(self) -> dict[str, float]:
        found = {
            "estimated_accuracy": self.accuracy,
            "estimated_accuracy_low": self.low,
            "estimated_accuracy_high": self.high,
            "largest_class": self.largest_share,
        }
        return found | ({} if self.features_alone is None else {"features_alone": self.features_alone})


def estimate_accuracy(scorer: Scorer, labels: LabelRows, plain: Scorer | None) -> Estimate | None:
    """None with too few labels, or where most are the only one of their class and so cannot be held out."""
    prompt, held = scorer.prompt, HeldOut.of(scorer.prompt, labels)
    lone = np.bincount(labels.y, minlength=len(prompt.class_names))[labels.y] == 1
    if len(held.y) < MIN_HELD_OUT or (lone.mean() > 0.5 and not held.is_random):
        return None
    assert prompt.calibration is not None
    lone[prompt.calibration.held_out_positions] = False  # a described class is answered without a label
    # As large a share as the lone labels make up is in classes that have none (Good, 1953).
    seen = 1 - lone[held.is_counted].mean()
    right, real, answered = _shares(scorer, labels)
    share, count, largest = float(seen * right.sum()), len(held.y), int(real.argmax())
    pull = Z_95**2 / count
    middle, reach = share + pull / 2, math.sqrt(pull * (share * max(1 - share, 0) + pull / 4))
    low, high = ((middle + sign * reach) / (1 + pull) for sign in (-1, 1))
    by_class = zip(
        prompt.class_names, right, real, answered, np.bincount(held.y, minlength=len(real)), strict=True
    )
    return Estimate(
        accuracy=100 * min(share, 1),
        low=100 * max(low, 0),
        high=100 * min(high, 1),
        num_held_out=count,
        largest_class=prompt.class_names[largest],
        largest_share=100 * float(min(seen * real[largest], 1)),
        features_alone=100 * float(seen * _shares(plain, labels)[0].sum()) if plain else None,
        classes=[
            ClassScore(name, percent(hits, size * bool(tested)), percent(seen * hits, given * bool(tested)))
            for name, hits, size, given, tested in by_class
        ],
        is_random=held.is_random,
        is_even=_class_weights(prompt) is not None,
    )


def _shares(scorer: Scorer, labels: LabelRows) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For each class, the share of all instances that rightly get it, that have it, and that get it.

    `suggest` picks by what the prompt sees, so its rows are harder or easier than the rest, but calibrated
    probabilities hold for both. So the shares are what those promise for the unlabelled instances, corrected
    by how the held-out ones of the same answer kept their promise. A random sample is simply counted.
    """
    prompt, held = scorer.prompt, HeldOut.of(scorer.prompt, labels)
    count, promised = len(prompt.class_names), held.scores.softmax(1).double().numpy()
    answers, others = promised.argmax(1), unlabelled_sample(scorer.bank, labels.rows, count)

    def totals(classes: np.ndarray, weights: np.ndarray | None = None) -> np.ndarray:
        return np.bincount(classes, weights, count)

    if held.is_random or not len(others):
        counts = totals(held.y[held.y == answers]), totals(held.y), totals(answers)
        return counts[0] / len(answers), counts[1] / len(answers), counts[2] / len(answers)
    expected = scorer(others).softmax(1).double().numpy()
    answered = totals(expected.argmax(1)) / len(others)
    weights = np.ones(len(answers)) if (known := _class_weights(prompt)) is None else known[held.y]
    weights = weights * (answered / (totals(answers, weights) + 1))[answers]
    surprise = weights[:, None] * ((held.y[:, None] == np.arange(count)) - promised)
    right = totals(expected.argmax(1), expected.max(1)) / len(others)
    right = (right + totals(answers, surprise[np.arange(len(answers)), answers])).clip(0, answered)
    return right, np.maximum(expected.mean(0) + surprise.sum(0), right), answered


def _class_weights(prompt: FittedPrompt) -> np.ndarray | None:
    return prompt.calibration.class_weights if prompt.calibration else None
