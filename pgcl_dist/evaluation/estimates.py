"""How good a user's answers are, estimated from the labels that were held out."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

import numpy as np
import torch

from pgcl_dist.learner.fitting import unlabelled_sample
from pgcl_dist.learner.prompt import FittedPrompt, Scorer
from pgcl_dist.learner.targets import Number, SeveralLabels, log_odds
from pgcl_dist.tables.label_tables import PICKED, RANDOM, UNMARKED, LabelRows
from pgcl_dist.tables.reading.table import shown

MIN_HELD_OUT, MIN_EACH_SIDE, DEFAULT_TOP = 10, 3, 100
MIN_GAIN_RATIO = 1.1  # labels help only if they beat a random order by this factor
NO_HELP_FROM_LABELS = "These labels do not help yet"
NO_HELP_FROM_EDGES = "The edges do not help here: the features alone do as well."
Z_95, DOMINANT_PERCENT = 1.96, 67
MIN_GAIN_POINTS = 2  # or the largest class by this many points of accuracy


class Estimate(Protocol):
    """The estimated quality of some answers: as sentences for a person, and as metrics for tracking."""

    def sentences(self) -> list[str]: ...

    def metrics(self) -> dict[str, float]: ...


@dataclass(frozen=True)
class ClassScore:
    """In percent. None where no label or no answer bears on it."""

    name: str
    recall: float | None
    precision: float | None


@dataclass(frozen=True)
class HeldOut:
    """The labels that an estimate is based on, and the `[n, outputs]` scores that they got while held out."""

    y: np.ndarray
    scores: torch.Tensor
    is_random: bool
    is_counted: np.ndarray
    """For every label, whether it is in the group that `of` chose, even if it was not held out."""

    @classmethod
    def of(
        cls, prompt: FittedPrompt, labels: LabelRows, suffices: Callable[[np.ndarray], bool] = lambda y: True
    ) -> "HeldOut":
        """Choose a random sample if there is one, else the labels that `suggest` did not pick, else all.

        A group is chosen only if it has `MIN_HELD_OUT` labels and they pass `suffices`.
        """
        assert prompt.calibration is not None
        positions, scores = prompt.calibration.held_out_positions, prompt.calibration.held_out_scores
        is_label = positions < len(labels.y)  # the rest are pseudo-negatives
        positions, scores = positions[is_label], scores[torch.from_numpy(is_label)]
        marks = np.full(len(labels.y), UNMARKED) if labels.marks is None else labels.marks
        for is_random, is_counted in ((True, marks == RANDOM), (False, marks != PICKED)):
            y = labels.y[positions[is_counted[positions]]]
            if len(y) >= MIN_HELD_OUT and suffices(y):
                return cls(y, scores[is_counted[positions]], is_random, is_counted)
        return cls(labels.y[positions], scores, False, np.ones(len(marks), bool))


def source_of(count: int, is_random: bool) -> str:
    return f"{count:,} rows drawn at random" if is_random else f"{count:,} held-out labels"


def percent(part: float, whole: float) -> float | None:
    return 100 * float(np.clip(part / whole, 0, 1)) if whole > 0 else None


@dataclass(frozen=True)
class AccuracyEstimate:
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
        alone = "" if self.features_alone is None else f", and the features alone {self.features_alone:.0f}%"
        found = [
            f"Estimated accuracy: {self}.",
            f"Always answering {shown(self.largest_class)} would score {self.largest_share:.0f}%{alone}.",
        ]
        if self.accuracy < self.largest_share + MIN_GAIN_POINTS:
            advice = " To find a rare class, use `pgcl rank`." * (self.largest_share > DOMINANT_PERCENT)
            found.append(f"{NO_HELP_FROM_LABELS}: that one answer does as well.{advice}")
        elif self.accuracy < (self.features_alone or 0) + MIN_GAIN_POINTS / 2:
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


def estimate_accuracy(
    scorer: Scorer, labels: LabelRows, features_only: Scorer | None
) -> AccuracyEstimate | None:
    """Estimate how often the predicted class is right on the unlabelled instances.

    `features_only` is the same head fitted without the edges, to compare with. Returns None with too few
    labels, or where most are the only one of their class and so cannot be held out.
    """
    prompt, held = scorer.prompt, HeldOut.of(scorer.prompt, labels)
    is_singleton = np.bincount(labels.y, minlength=len(prompt.class_names))[labels.y] == 1
    if len(held.y) < MIN_HELD_OUT or (is_singleton.mean() > 0.5 and not held.is_random):
        return None
    assert prompt.calibration is not None
    is_singleton[prompt.calibration.held_out_positions] = (
        False  # a described class is answered without a label
    )
    # Good-Turing: classes without a label are as common as those with just one (Good, 1953).
    seen = 1 - is_singleton[held.is_counted].mean()
    right, real, answered = _class_shares(scorer, labels)
    share, count, largest = float(seen * right.sum()), len(held.y), int(real.argmax())
    # Wilson's interval. SciPy's takes a whole number of successes, and this share is not a count.
    correction = Z_95**2 / count
    middle, half_width = (
        share + correction / 2,
        math.sqrt(correction * (share * max(1 - share, 0) + correction / 4)),
    )
    low, high = ((middle + sign * half_width) / (1 + correction) for sign in (-1, 1))
    by_class = zip(
        prompt.class_names, right, real, answered, np.bincount(held.y, minlength=len(real)), strict=True
    )
    alone = 100 * float(seen * _class_shares(features_only, labels)[0].sum()) if features_only else None
    return AccuracyEstimate(
        accuracy=100 * min(share, 1),
        low=100 * max(low, 0),
        high=100 * min(high, 1),
        num_held_out=count,
        largest_class=prompt.class_names[largest],
        largest_share=100 * float(min(seen * real[largest], 1)),
        features_alone=alone,
        classes=[
            ClassScore(name, percent(hits, size * bool(tested)), percent(seen * hits, given * bool(tested)))
            for name, hits, size, given, tested in by_class
        ],
        is_random=held.is_random,
        is_even=_class_weights(prompt) is not None,
    )


def _class_shares(scorer: Scorer, labels: LabelRows) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Three `[classes]` shares of instances: rightly predicted as the class, in it, and predicted as it.

    A random sample is simply counted. Rows that `suggest` picked are harder or easier than the rest, but
    calibrated probabilities hold for both. So the shares come from the probabilities of unlabelled instances,
    and are corrected, for each predicted class, by the gap between confidence and accuracy in
    cross-validation.
    """
    prompt, held = scorer.prompt, HeldOut.of(scorer.prompt, labels)
    count, probabilities = len(prompt.class_names), held.scores.softmax(1).double().numpy()
    answers, others = probabilities.argmax(1), unlabelled_sample(scorer.bank, labels.rows, count)

    def totals(classes: np.ndarray, weights: np.ndarray | None = None) -> np.ndarray:
        return np.bincount(classes, weights, count)

    if held.is_random or not len(others):
        counts = totals(held.y[held.y == answers]), totals(held.y), totals(answers)
        return counts[0] / len(answers), counts[1] / len(answers), counts[2] / len(answers)
    expected = scorer(others).softmax(1).double().numpy()
    answered = totals(expected.argmax(1)) / len(others)
    weights = np.ones(len(answers)) if (known := _class_weights(prompt)) is None else known[held.y]
    weights = weights * (answered / (totals(answers, weights) + 1))[answers]
    residuals = weights[:, None] * ((held.y[:, None] == np.arange(count)) - probabilities)
    right = totals(expected.argmax(1), expected.max(1)) / len(others)
    right = (right + totals(answers, residuals[np.arange(len(answers)), answers])).clip(0, answered)
    return right, np.maximum(expected.mean(0) + residuals.sum(0), right), answered


def _class_weights(prompt: FittedPrompt) -> np.ndarray | None:
    return prompt.calibration.class_weights if prompt.calibration else None


def average_precision(is_positive: np.ndarray, scores: np.ndarray) -> float:
    """In percent, from `[n]` flags and scores. Among ties the negatives come first.

    scikit-learn's is more lenient with ties, and importing it would add 1.5 s of CPU time to `rank`.
    """
    hits = is_positive[np.lexsort((is_positive, -scores))]
    return 100 * float((hits.cumsum() / np.arange(1, len(hits) + 1))[hits].mean())


def chance_precision(positives: int, count: int) -> float:
    """The mean average precision of a random order, which with few positives is above their share."""
    harmonic = (1 / np.arange(1, count + 1)).sum()
    return 100 * float(harmonic + (positives - 1) * (count - harmonic) / (count - 1)) / count


@dataclass(frozen=True)
class RankEstimate:
    """In percent, among the held-out labels."""

    average_precision: float
    precision_at_k: float
    k: int
    base_rate: float
    chance: float
    num_held_out: int
    is_random: bool
    hit_rate: float | None
    """Where the negatives come from the top of a list: the share of positives among such rows."""

    def sentences(self) -> list[str]:
        found = (
            f"Among {source_of(self.num_held_out, self.is_random)}: average precision "
            f"{self.average_precision:.0f}%, and precision {self.precision_at_k:.0f}% in the top {self.k:,}, "
            f"at a base rate of {self.base_rate:.0f}%."
        )
        if self.hit_rate is not None:
            return [
                f"Of the likely rows that you checked, {self.hit_rate:.0f}% had the class.",
                found,
                "That understates the order, since your negatives are the hardest ones. For a fair figure, "
                "label rows from `pgcl suggest --check 100`.",
            ]
        caveat = (
            "The list's own precision is lower if the class is rarer in the graph than among your labels."
        )
        useless = f"{NO_HELP_FROM_LABELS}: a random order does about as well."
        return [
            found,
            *[caveat] * (not self.is_random),
            *[useless] * (self.average_precision < MIN_GAIN_RATIO * self.chance),
        ]

    def metrics(self) -> dict[str, float]:
        return {name: getattr(self, name) for name in ("average_precision", "precision_at_k", "base_rate")}


def estimate_ranking(prompt: FittedPrompt, labels: LabelRows, top: int | None) -> RankEstimate | None:
    """Estimate the ranking by the first class. None with too few positives or negatives.

    `k` is at most the number of positives, since a longer list could not be all right.
    """

    def has_both(y: np.ndarray) -> bool:
        return bool(min((y == 0).sum(), (y != 0).sum()) >= MIN_EACH_SIDE)

    if not has_both((held := HeldOut.of(prompt, labels, has_both)).y):
        return None
    is_positive, odds = held.y == 0, log_odds(held.scores).numpy()
    positives, count = int(is_positive.sum()), len(odds)
    k = min(top or DEFAULT_TOP, positives)
    at_k = 100 * float(is_positive[np.lexsort((is_positive, -odds))[:k]].mean())
    base_rate, chance = 100 * positives / count, chance_precision(positives, count)
    is_hard = labels.is_picked[held.is_counted & (labels.y != 0)].mean() > 0.5
    hit_rate = 100 * float((labels.y[labels.is_picked] == 0).mean()) if is_hard else None
    return RankEstimate(
        average_precision(is_positive, odds), at_k, k, base_rate, chance, count, held.is_random, hit_rate
    )


@dataclass(frozen=True)
class LabelSetEstimate:
    average_precision: float
    """In percent, as a mean over the labels; so are the next two."""
    chance: float
    features_alone: float | None
    classes: list[ClassScore]
    num_held_out: int
    is_random: bool

    def sentences(self) -> list[str]:
        alone = "" if self.features_alone is None else f", and the features alone {self.features_alone:.0f}%"
        found = [
            f"Estimated average precision, as a mean over the labels: {self.average_precision:.0f}%, from "
            f"{source_of(self.num_held_out, self.is_random)}.",
            f"A random order would score {self.chance:.0f}%{alone}.",
        ]
        if self.average_precision < MIN_GAIN_RATIO * self.chance:
            return [*found, f"{NO_HELP_FROM_LABELS}: a random order does about as well."]
        return found + [NO_HELP_FROM_EDGES] * (self.average_precision < (self.features_alone or 0) + 1)

    def metrics(self) -> dict[str, float]:
        alone = {} if self.features_alone is None else {"features_alone": self.features_alone}
        return {"average_precision": self.average_precision, "chance": self.chance, **alone}


def estimate_label_sets(
    scorer: Scorer, labels: LabelRows, features_only: Scorer | None
) -> LabelSetEstimate | None:
    """Estimate the mean average precision of several labels. None if too few are held out."""
    prompt = scorer.prompt
    assert isinstance(prompt.target, SeveralLabels)
    held = HeldOut.of(prompt, labels)
    has, is_known = held.y == 1, ~np.isnan(held.y)
    scored = np.flatnonzero((has.sum(0) > 1) & (has.sum(0) < is_known.sum(0)))
    if len(held.y) < MIN_HELD_OUT or not len(scored):
        return None

    def mean_precision(scores: torch.Tensor) -> float:
        return float(
            np.mean(
                [average_precision(has[is_known[:, i], i], scores.numpy()[is_known[:, i], i]) for i in scored]
            )
        )

    is_given = (held.scores.sigmoid().numpy() >= prompt.target.cutoff) & is_known
    counts = zip(prompt.class_names, (is_given & has).sum(0), has.sum(0), is_given.sum(0), strict=True)
    return LabelSetEstimate(
        mean_precision(held.scores),
        float(np.mean([chance_precision(has[:, i].sum(), is_known[:, i].sum()) for i in scored])),
        mean_precision(HeldOut.of(features_only.prompt, labels).scores) if features_only else None,
        [ClassScore(name, percent(hits, real), percent(hits, given)) for name, hits, real, given in counts],
        len(held.y),
        held.is_random,
    )


@dataclass(frozen=True)
class ValueEstimate:
    error: float
    """The mean absolute one, in the labels' unit; so are the next two."""
    median_alone: float
    features_alone: float | None
    num_held_out: int
    is_random: bool
    is_relative: bool
    """For a long tail, which few labels miss, the errors are those of logarithms, and are said as factors."""

    def sentences(self) -> list[str]:
        alone = (
            ""
            if self.features_alone is None
            else f", and the features alone by {self._format_error(self.features_alone)}"
        )
        found = [
            f"Estimated error: {self._format_error(self.error)} on average, "
            f"from {source_of(self.num_held_out, self.is_random)}.",
            f"Always answering the median would be off by {self._format_error(self.median_alone)}{alone}.",
        ]
        if self.error > 0.97 * self.median_alone:
            return [*found, f"{NO_HELP_FROM_LABELS}: the median does about as well."]
        return found + [NO_HELP_FROM_EDGES] * (self.error > 0.99 * (self.features_alone or np.inf))

    def metrics(self) -> dict[str, float]:
        alone = {} if self.features_alone is None else {"features_alone": self.features_alone}
        return {"estimated_error": self.error, "median_alone": self.median_alone, **alone}

    def _format_error(self, error: float) -> str:
        if self.is_relative:
            return f"a factor of {np.exp(error):.2f}"
        return f"{error:,.0f}" if error >= 1000 else f"{error:.3g}"


def estimate_values(scorer: Scorer, labels: LabelRows, features_only: Scorer | None) -> ValueEstimate | None:
    """Estimate the mean absolute error of a number. None if too few labels are held out."""
    held, target = HeldOut.of(scorer.prompt, labels), scorer.prompt.target
    assert isinstance(target, Number)
    if len(held.y) < MIN_HELD_OUT:
        return None
    truth = target.scores_of(torch.tensor(held.y))
    median = target.scores_of(torch.tensor(np.median(labels.y)))

    def error_of(scores: torch.Tensor) -> float:
        return target.spread * (scores - truth).abs().mean().item()

    alone = error_of(HeldOut.of(features_only.prompt, labels).scores) if features_only else None
    return ValueEstimate(
        error_of(held.scores), error_of(median), alone, len(held.y), held.is_random, bool(target.log_unit)
    )
