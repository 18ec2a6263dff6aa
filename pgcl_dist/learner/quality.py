"""The figures that say how good answers are, from labels that were held out, and their sentences.

`evaluation.estimates` holds the labels out. Each target names its figures here.
"""

import math
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
from torch import Tensor

from pgcl_dist.tables.reading.table import shown

Z_95 = 1.96
MIN_HELD_OUT = 10
"""The fewest labels for an estimate. A random sample of this size is counted in place of all other labels."""
# `benchmarks/estimates.py` measures the intervals' coverage.
DESIGN_EFFECT = 1.4
"""In an interval, this many held-out labels count as one, because the folds' errors are correlated."""
# These choose the sentences, and change no answer or figure.
MIN_GAIN_RATIO = 1.1  # labels help only if they beat a random order by this factor
MIN_GAIN_POINTS = 2  # or the largest class by this many points of accuracy
DOMINANT_PERCENT = 67
NO_HELP_FROM_LABELS = "These labels do not help yet"
NO_HELP_FROM_EDGES = "The edges do not help here: the features alone do as well."


class Estimate(Protocol):
    """The estimated quality of some answers: as sentences for a person, and as metrics for tracking."""

    def sentences(self) -> list[str]: ...

    def metrics(self) -> dict[str, float]: ...


@dataclass(frozen=True)
class ColumnAnswers:
    """What the best single column answered for a fold."""

    names: list[str]
    """The column; with several labels, that of each."""
    answers: np.ndarray
    """`[n]` classes, `[n, 1]` values, or `[n, labels]` scores to sort by."""


@dataclass(frozen=True)
class BestColumn:
    """The score of a rule on one column, in the estimate's own measure and on its labels."""

    name: str
    """The column that the folds chose most often."""
    score: float
    is_unanimous: bool

    def sentence(self, scored: str, does_as_well: bool) -> str:
        name = ("" if self.is_unanimous else "most often ") + shown(self.name)
        remark = " On these labels, it does at least as well as the model." * bool(does_as_well)
        return f"The best single column ({name}) would {scored}.{remark}"


def other_metrics(features_alone: float | None, column: BestColumn | None) -> dict[str, float]:
    """Those of the plain alternatives that an estimate has."""
    found = {"features_alone": features_alone, "best_column": column.score if column else None}
    return {name: value for name, value in found.items() if value is not None}


@dataclass(frozen=True)
class Fold:
    """What a prompt answered for the labels that it was fitted without."""

    target: Any
    """The prompt's own, with its own cutoff or scale."""
    scores: Tensor
    """`[n, outputs]`."""
    unlabelled: Tensor
    """The scores of a sample of the unlabelled instances."""
    class_ratios: np.ndarray
    column: ColumnAnswers | None = None

    @property
    def answers(self) -> np.ndarray:
        return self.target.finish(self.scores).double().numpy()


@dataclass(frozen=True)
class HeldOut:
    """The labels that an estimate is based on, in the order of their folds."""

    y: np.ndarray
    folds: list[Fold]
    names: list[str]
    is_random: bool
    """Whether they are the sample of `suggest --check` alone."""
    evenness: float
    """Near 1 if the classes have about equally many labels, which then say nothing of their sizes."""

    @property
    def answers(self) -> np.ndarray:
        """`[n, outputs]` probabilities or values."""
        return np.vstack([fold.answers for fold in self.folds])

    def best_column(self, score: Callable[[np.ndarray], float]) -> BestColumn | None:
        """`score` judges the answers that the folds' single columns gave for `y`."""
        if not (found := [fold.column for fold in self.folds if fold.column]):
            return None
        names = Counter(name for each in found for name in each.names)
        answers = np.concatenate([each.answers for each in found])
        return BestColumn(names.most_common(1)[0][0], float(score(answers)), len(names) == 1)

    def centred(self, score: Callable[[Tensor], Tensor] = lambda scores: scores) -> np.ndarray:
        """Scores less their fold's mean over the unlabelled, so that all folds can be put in one order."""
        parts = [score(fold.scores) - score(fold.unlabelled).mean(0).nan_to_num() for fold in self.folds]
        return np.concatenate([part.numpy() for part in parts])


@dataclass(frozen=True)
class ClassScore:
    """In percent, each with its 95% interval. None where no label or no answer bears on it."""

    name: str
    recall: float | None
    recall_interval: tuple[float, float] | None
    precision: float | None
    precision_interval: tuple[float, float] | None

    @classmethod
    def of(cls, name: str, has: np.ndarray, is_given: np.ndarray, weights: np.ndarray) -> "ClassScore":
        """From `[n]` flags: which labels have the class, and which were given it."""
        return cls(name, *_share(is_given[has], weights[has]), *_share(has[is_given], weights[is_given]))

    def texts(self) -> list[str]:
        pairs = (self.recall, self.recall_interval), (self.precision, self.precision_interval)
        return [f"{value:.0f}% ({ends[0]:.0f} to {ends[1]:.0f})" if ends else "-" for value, ends in pairs]


def _share(flags: np.ndarray, weights: np.ndarray) -> tuple[float | None, tuple[float, float] | None]:
    if not len(flags):
        return None, None
    share = float(np.average(flags, weights=weights))
    return 100 * share, wilson_interval(share, weights)


def wilson_interval(share: float, weights: np.ndarray) -> tuple[float, float]:
    """The 95% interval, in percent, of a weighted share of cross-validated labels.

    SciPy's takes whole numbers of successes and trials. Here the count is Kish's effective one.
    """
    correction = Z_95**2 * DESIGN_EFFECT * float(np.square(weights).sum() / weights.sum() ** 2)
    middle = share + correction / 2
    half_width = math.sqrt(correction * (share * (1 - share) + correction / 4))
    low, high = ((middle + sign * half_width) / (1 + correction) for sign in (-1, 1))
    return 100 * max(low, 0), 100 * min(high, 1)


def _without_edges(would: str, figure: str) -> str:
    return f" The features alone, without the edges, would {would} {figure}."


def source_of(count: int, is_random: bool) -> str:
    return f"{count:,} rows drawn at random" if is_random else f"{count:,} held-out labels"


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
    """Whether the classes have about equally many labels, so that their sizes had to be inferred."""
    confusion: list[tuple[int, int, int]]
    """A true class, an answer, and how many held-out labels had both."""
    best_column: BestColumn | None

    @classmethod
    def of(cls, held: HeldOut, features_alone: HeldOut | None) -> "AccuracyEstimate":
        share, sizes, weights = _expected_accuracy(held, held.evenness)
        # The interval also allows for the counts of labels saying nothing of the classes' sizes.
        other, _, other_weights = _expected_accuracy(held, 1.0)
        ends = *wilson_interval(share, weights), *wilson_interval(other, other_weights)
        answers, largest = held.answers.argmax(1), int(sizes.argmax())
        alone = 100 * _expected_accuracy(features_alone, held.evenness)[0] if features_alone else None
        pairs, counts = np.unique(np.stack([held.y, answers], 1), axis=0, return_counts=True)
        return cls(
            accuracy=100 * share,
            low=min(ends),
            high=max(ends),
            num_held_out=len(held.y),
            largest_class=held.names[largest],
            largest_share=100 * min(float(sizes[largest]), 1),
            features_alone=alone,
            classes=[
                ClassScore.of(name, held.y == index, answers == index, weights)
                for index, name in enumerate(held.names)
            ],
            is_random=held.is_random,
            is_even=held.evenness > 0.5,
            confusion=[(*pair, count) for pair, count in zip(pairs.tolist(), counts.tolist(), strict=True)],
            best_column=held.best_column(lambda own: 100 * np.average(own == held.y, weights=weights)),
        )

    def __str__(self) -> str:
        interval = f"95% interval {self.low:.0f} to {self.high:.0f}"
        return f"{self.accuracy:.0f}% ({interval}), from {source_of(self.num_held_out, self.is_random)}"

    def sentences(self) -> list[str]:
        alone = "" if self.features_alone is None else _without_edges("score", f"{self.features_alone:.0f}%")
        found = [
            f"Estimated accuracy: {self}.",
            f"Always answering {shown(self.largest_class)} would score {self.largest_share:.0f}%.{alone}",
        ]
        if self.accuracy < self.largest_share + MIN_GAIN_POINTS:
            advice = " To find a rare class, use `pgcl rank`." * (self.largest_share > DOMINANT_PERCENT)
            found.append(f"{NO_HELP_FROM_LABELS}: always giving the same answer does as well.{advice}")
        elif self.accuracy < (self.features_alone or 0) + MIN_GAIN_POINTS / 2:
            found.append(NO_HELP_FROM_EDGES)
        if column := self.best_column:
            found.append(column.sentence(f"score {column.score:.0f}%", column.score >= self.accuracy))
        if self.is_even and not self.is_random:
            found.append(
                "The classes have about equally many labels, so these figures rest on a guess at how common "
                "each class really is. For an unbiased estimate, label the random rows that "
                "`pgcl suggest --check 50` draws."
            )
        return found

    def metrics(self) -> dict[str, float]:
        found = {
            "estimated_accuracy": self.accuracy,
            "estimated_accuracy_low": self.low,
            "estimated_accuracy_high": self.high,
            "largest_class": self.largest_share,
        }
        return found | other_metrics(self.features_alone, self.best_column)


def _expected_accuracy(held: HeldOut, trust: float) -> tuple[float, np.ndarray, np.ndarray]:
    """The accuracy on the unlabelled instances, the `[classes]` shares of those, and the labels' weights.

    A random sample is simply counted. Other labels may be harder or easier than the rest. So the figures are
    the probabilities of unlabelled instances, corrected by the held-out gap between probability and truth.
    A label counts by its class's inferred ratio, to the power of `trust`.
    """
    probabilities, count = held.answers, len(held.y)
    is_right, is_class = probabilities.argmax(1) == held.y, held.y[:, None] == np.arange(len(held.names))
    if held.is_random or not len(held.folds[0].unlabelled):
        return float(is_right.mean()), is_class.mean(0), np.ones(count)
    sizes = [len(fold.scores) for fold in held.folds]
    fold_of = np.repeat(np.arange(len(sizes)), sizes)
    weights = np.stack([fold.class_ratios for fold in held.folds])[fold_of, held.y].astype(float) ** trust
    weights /= weights.sum()
    expected = [fold.unlabelled.softmax(1).numpy() for fold in held.folds]
    confidence = np.array([each.max(1).mean() for each in expected])[fold_of]
    shares = np.stack([each.mean(0) for each in expected])[fold_of]
    accuracy = weights @ (confidence + is_right - probabilities.max(1))
    return float(np.clip(accuracy, 0, 1)), weights @ (shares + is_class - probabilities), weights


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
class LabelSetEstimate:
    average_precision: float
    """In percent, as a mean over the labels; so are the next two."""
    chance: float
    features_alone: float | None
    classes: list[ClassScore]
    num_held_out: int
    is_random: bool
    best_column: BestColumn | None
    """Each label has its own."""

    @classmethod
    def of(
        cls, held: HeldOut, features_alone: HeldOut | None, is_given: np.ndarray
    ) -> "LabelSetEstimate | None":
        """`is_given`, `[n, labels]`, is where a probability reached its fold's cutoff."""
        has, is_known = held.y == 1, ~np.isnan(held.y)
        scored = np.flatnonzero((has.sum(0) > 1) & (has.sum(0) < is_known.sum(0)))
        if not len(scored):
            return None

        def mean_precision(scores: np.ndarray) -> float:
            columns = ((has[is_known[:, i], i], scores[is_known[:, i], i]) for i in scored)
            return float(np.mean([average_precision(*column) for column in columns]))

        by_label = zip(held.names, has.T, (is_given & is_known).T, strict=True)
        return cls(
            mean_precision(held.centred()),
            float(np.mean([chance_precision(has[:, i].sum(), is_known[:, i].sum()) for i in scored])),
            mean_precision(features_alone.centred()) if features_alone else None,
            [ClassScore.of(*label, np.ones(len(has))) for label in by_label],
            len(held.y),
            held.is_random,
            held.best_column(mean_precision),
        )

    def sentences(self) -> list[str]:
        alone = "" if self.features_alone is None else _without_edges("score", f"{self.features_alone:.0f}%")
        found = [
            f"Estimated average precision, as a mean over the labels: {self.average_precision:.0f}%, from "
            f"{source_of(self.num_held_out, self.is_random)}.",
            f"A random order would score {self.chance:.0f}%.{alone}",
        ]
        if column := self.best_column:
            scored = f"score {column.score:.0f}%, if each label takes its own best column"
            found.append(column.sentence(scored, column.score >= self.average_precision))
        if self.average_precision < MIN_GAIN_RATIO * self.chance:
            return [*found, f"{NO_HELP_FROM_LABELS}: a random order does about as well."]
        return found + [NO_HELP_FROM_EDGES] * (self.average_precision < (self.features_alone or 0) + 1)

    def metrics(self) -> dict[str, float]:
        others = other_metrics(self.features_alone, self.best_column)
        return {"average_precision": self.average_precision, "chance": self.chance, **others}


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
    best_column: BestColumn | None

    @classmethod
    def of(
        cls,
        held: HeldOut,
        features_alone: HeldOut | None,
        transform: Callable[[np.ndarray], np.ndarray],
        is_relative: bool,
    ) -> "ValueEstimate":
        """Errors are measured after `transform`."""

        def error_of(values: np.ndarray) -> float:
            return float(np.abs(transform(values) - transform(held.y)).mean())

        errors = error_of(held.answers), error_of(np.median(held.y, 0))
        alone = error_of(features_alone.answers) if features_alone else None
        return cls(*errors, alone, len(held.y), held.is_random, is_relative, held.best_column(error_of))

    def sentences(self) -> list[str]:
        alone = (
            ""
            if self.features_alone is None
            else _without_edges("be off by", self._format_error(self.features_alone))
        )
        found = [
            f"Estimated error: {self._format_error(self.error)} on average, "
            f"from {source_of(self.num_held_out, self.is_random)}.",
            f"Always answering the median would be off by {self._format_error(self.median_alone)}.{alone}",
        ]
        if column := self.best_column:
            scored = f"be off by {self._format_error(column.score)}"
            found.append(column.sentence(scored, column.score <= self.error))
        if self.error > 0.97 * self.median_alone:
            return [*found, f"{NO_HELP_FROM_LABELS}: the median does about as well."]
        return found + [NO_HELP_FROM_EDGES] * (self.error > 0.99 * (self.features_alone or np.inf))

    def metrics(self) -> dict[str, float]:
        others = other_metrics(self.features_alone, self.best_column)
        return {"estimated_error": self.error, "median_alone": self.median_alone, **others}

    def _format_error(self, error: float) -> str:
        if self.is_relative:
            return f"a factor of {np.exp(error):.2f}"
        return f"{error:,.0f}" if error >= 1000 else f"{error:.3g}"
