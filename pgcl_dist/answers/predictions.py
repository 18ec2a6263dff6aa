"""The rows that `predict` gives: a class, several labels or a number for each instance."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import asdict, replace
from functools import cached_property, partial
from typing import Any, ClassVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import torch
from torch import Tensor

from pgcl_dist.answers import explanation
from pgcl_dist.answers.explanation import Explainer
from pgcl_dist.console import progress
from pgcl_dist.evaluation.estimates import (
    MIN_HELD_OUT,
    Estimate,
    estimate_accuracy,
    estimate_label_sets,
    estimate_values,
)
from pgcl_dist.graph.ids import InstanceIds
from pgcl_dist.learner.fitting import COVERAGE, FITS
from pgcl_dist.learner.prompt import FittedPrompt, Scorer
from pgcl_dist.learner.targets import Number, SeveralLabels
from pgcl_dist.storage.arrays import row_chunks
from pgcl_dist.tables.label_tables import LabelRows
from pgcl_dist.views.bank import Bank
from pgcl_dist.views.columns import EDGE_FREE, default_columns

PROBABILITY_PREFIX, DECIMALS = "p_", 4
SCORE_TITLES = ["Recall", "Precision"]
JOINER = "|"
DIGITS = 4  # a value is written to this many digits of the labels' spread
ESTIMATES: dict[str, Callable[[Scorer, LabelRows, Scorer | None], Estimate | None]] = {
    "class": estimate_accuracy,
    "multi-label": estimate_label_sets,
    "number": estimate_values,
}
OWN_FEATURES = ("input", "text")


class Answers(ABC):
    """The answers for the instances `rows`, in that order. An instance in `labels` keeps its label."""

    columns: ClassVar[tuple[str, ...]]
    noun: ClassVar[str] = "predictions"
    estimate_needs: ClassVar[str] = f"{MIN_HELD_OUT} labels"

    def __init__(
        self,
        scorer: Scorer,
        ids: InstanceIds,
        rows: np.ndarray,
        labels: LabelRows | None = None,
        min_confidence: float = 0.0,
        estimate: Any = None,
    ) -> None:
        self.scorer, self.prompt, self.bank, self.ids, self.rows = (
            scorer,
            scorer.prompt,
            scorer.bank,
            ids,
            rows,
        )
        self.labels, self.min_confidence, self.estimate = labels, min_confidence, estimate
        self.class_names = self.prompt.class_names
        self.is_given = np.isin(rows, labels.rows if labels else rows[:0])

    def __len__(self) -> int:
        return len(self.rows)

    @abstractmethod
    def cells(self, positions: slice | np.ndarray, min_confidence: float) -> list[pa.Array | np.ndarray]:
        """The `columns` after the id, for some of `rows`."""

    @abstractmethod
    def deciding_signs(self, scores: Tensor) -> Tensor:
        """From `[n, outputs]` scores, a weight for each: positive for the answer, and negative for rivals."""

    def overview(self) -> list[list[str]]:
        """A header and a row for each class, if there are classes."""
        return []

    def notes(self) -> list[str]:
        """What a person should know before using the answers."""
        if self.estimate:
            return self.estimate.sentences()
        return [f"No estimate: it needs {self.estimate_needs}."] if self.labels else []

    def facts(self) -> dict[str, Any]:
        """For `--json`."""
        return {
            "num_labels": len(self.labels.rows) if self.labels else 0,
            "estimate": self.estimate and asdict(self.estimate),
            "notes": self.notes(),
            "view_weights": self.prompt.view_weights,
            "tree_weight": self.prompt.forest.scale if self.prompt.forest else 0.0,
        }

    def class_scores(self, index: int) -> list[str]:
        """Recall and precision, if there is an estimate."""
        if not self.estimate:
            return []
        scores = self.estimate.classes[index]
        return ["-" if value is None else f"{value:.0f}%" for value in (scores.recall, scores.precision)]

    def probabilities(self, positions: slice | np.ndarray) -> np.ndarray:
        """`[n, outputs]` for some of `rows`. They are computed anew, as all together can be large."""
        answers = self.prompt.target.finish(self.scorer(self.rows[positions])).numpy()
        is_given, given = self.given(positions)
        answers[is_given] = np.where(np.isnan(given), answers[is_given], given)
        return answers

    def given(self, positions: slice | np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Which of some `rows` are labelled, and their labels as `[labelled, outputs]`."""
        is_given = self.is_given[positions]
        if not self.labels:
            return is_given, np.zeros((0, len(self.class_names)))
        y = self.labels.y[np.searchsorted(self.labels.rows, self.rows[positions][is_given])]
        return is_given, y if y.ndim == 2 else (y[:, None] == np.arange(len(self.class_names))).astype(
            np.float32
        )

    def table(self, positions: slice | np.ndarray, min_confidence: float | None = None) -> pa.Table:
        cells = self.cells(positions, self.min_confidence if min_confidence is None else min_confidence)
        return pa.table([self.ids.take(self.rows[positions]), *cells], names=list(self.columns))

    def tables(self, with_probabilities: bool = False, with_reasons: bool = False) -> Iterator[pa.Table]:
        for part in self.parts():
            table = self.table(part)
            columns, names = table.columns, table.column_names
            if with_probabilities:
                columns += list(rounded(self.probabilities(part)).T)
                names += [PROBABILITY_PREFIX + name for name in self.class_names]
            if with_reasons:
                columns += self._explainer.cells(self.rows[part], self.deciding_signs)
                names += explanation.COLUMNS
            yield pa.table(columns, names=names)

    def parts(self) -> list[slice]:
        return list(row_chunks(len(self), max(64, len(self.class_names))))

    @cached_property
    def _explainer(self) -> Explainer:
        return Explainer(self.scorer, self.ids, self.labels)


def rounded(values: np.ndarray) -> np.ndarray:
    """As written in a table. Abstention compares these, so that it agrees with the table."""
    return values.astype(np.float64).round(DECIMALS)


class Predictions(Answers):
    """A class and a confidence for each instance. A given label has confidence 1."""

    columns = ("id", "label", "confidence")
    estimate_needs = f"{MIN_HELD_OUT} labels, and half of all, in classes that have two or more"

    @property
    def classes(self) -> np.ndarray:
        return self._likeliest[0]

    @property
    def confidence(self) -> np.ndarray:
        return self._likeliest[1]

    @property
    def is_abstained(self) -> np.ndarray:
        return self.confidence < self.min_confidence

    @property
    def class_sizes(self) -> np.ndarray:
        return np.bincount(self.classes[~self.is_abstained], minlength=len(self.class_names))

    @property
    def label_counts(self) -> np.ndarray:
        given = self.labels.y if self.labels else self.classes[:0]
        return np.bincount(given, minlength=len(self.class_names))

    def cells(self, positions: slice | np.ndarray, min_confidence: float) -> list[pa.Array | np.ndarray]:
        confidence, names = self.confidence[positions], pa.array(self.class_names, pa.string())
        return [names.take(pa.array(self.classes[positions], mask=confidence < min_confidence)), confidence]

    def deciding_signs(self, scores: Tensor) -> Tensor:
        """The class against the runner-up."""
        signs = torch.tensor([1.0, -1.0]).expand(len(scores), 2)
        return torch.zeros_like(scores).scatter_(1, scores.topk(2).indices, signs)

    def overview(self) -> list[list[str]]:
        sizes, counts = self.class_sizes, self.label_counts
        rows = [
            [
                self.class_names[i],
                f"{counts[i]:,}" if self.labels else "-",
                f"{sizes[i]:,}",
                *self.class_scores(i),
            ]
            for i in np.argsort(-sizes, kind="stable")
        ]
        return [["Class", "Labels", "Predicted", *SCORE_TITLES * bool(self.estimate)], *rows]

    def notes(self) -> list[str]:
        blank = int(self.is_abstained.sum())
        left = f"Left {blank:,} labels blank, with a confidence below {self.min_confidence}."
        return super().notes() + [left] * bool(blank)

    def facts(self) -> dict[str, Any]:
        sizes = dict(zip(self.class_names, self.class_sizes.tolist(), strict=True))
        return super().facts() | {"num_abstained": int(self.is_abstained.sum()), "class_sizes": sizes}

    @cached_property
    def _likeliest(self) -> tuple[np.ndarray, np.ndarray]:
        classes, confidence, parts = np.empty(len(self), np.int32), np.empty(len(self)), self.parts()
        with progress("Predicting", len(self)) as advance:
            scored = self.bank.source.mapper.map(partial(_likeliest, self.scorer, self.rows), parts)
            for part, found in zip(parts, scored, strict=True):
                classes[part], confidence[part] = found
                advance(len(found[0]))
        if self.labels:
            given = self.labels.y[np.searchsorted(self.labels.rows, self.rows[self.is_given])]
            classes[self.is_given], confidence[self.is_given] = given, 1
        return classes, confidence


def _likeliest(scorer: Scorer, rows: np.ndarray, part: slice) -> tuple[np.ndarray, np.ndarray]:
    probabilities = scorer(rows[part]).softmax(1).numpy()
    return probabilities.argmax(1), rounded(probabilities.max(1))


class LabelSets(Answers):
    """Several labels for each instance."""

    columns = ("id", "labels")
    estimate_needs = f"{MIN_HELD_OUT} labelled rows, and a label that two of them have"

    def cutoff(self, min_confidence: float) -> float:
        assert isinstance(self.prompt.target, SeveralLabels)
        return min_confidence or self.prompt.target.cutoff

    def cells(self, positions: slice | np.ndarray, min_confidence: float) -> list[pa.Array | np.ndarray]:
        """The likeliest label comes first."""
        probabilities = rounded(self.probabilities(positions))
        order = np.argsort(-probabilities, axis=1, kind="stable")
        is_kept = np.take_along_axis(probabilities, order, 1) >= self.cutoff(min_confidence)
        names = pa.array(self.class_names, pa.string()).take(order[is_kept])
        lists = pa.ListArray.from_arrays(np.append(0, is_kept.sum(1).cumsum()), names)
        return [pc.binary_join(lists, JOINER)]

    def deciding_signs(self, scores: Tensor) -> Tensor:
        return torch.zeros_like(scores).scatter_(1, scores.argmax(1, keepdim=True), 1.0)

    def overview(self) -> list[list[str]]:
        if not self.labels:
            return []
        counts = (self.labels.y == 1).sum(0)
        order = np.argsort(-counts, kind="stable")
        rows = [[self.class_names[i], f"{counts[i]:,}", *self.class_scores(i)] for i in order]
        return [["Label", "Given to", *SCORE_TITLES * bool(self.estimate)], *rows]

    def notes(self) -> list[str]:
        cutoff = self.cutoff(self.min_confidence)
        return [
            *super().notes(),
            f"A label is given from a probability of {cutoff:g}; --min-confidence moves that.",
        ]


class Values(Answers):
    """A number and its interval for each instance. A given value is its own interval."""

    columns = ("id", "value", "low", "high")

    def cells(self, positions: slice | np.ndarray, min_confidence: float) -> list[pa.Array | np.ndarray]:
        target, scores = self.prompt.target, self.scorer(self.rows[positions])
        assert isinstance(target, Number)
        decimals = DIGITS - int(np.ceil(np.log10(target.log_unit or target.spread)))
        is_given, given = self.given(positions)
        cells = []
        for side in (0, -1, 1):
            cells.append(
                target.finish(scores + side * target.interval_half_width).numpy()[:, 0].round(decimals)
            )
            cells[-1][is_given] = given[:, 0]
        return list(cells)

    def deciding_signs(self, scores: Tensor) -> Tensor:
        """The side of the labels' mean that the value lies on."""
        return scores.sign()

    def notes(self) -> list[str]:
        return [*super().notes(), f"About {COVERAGE:.0%} of the true values lie between low and high."]


ANSWERS: dict[str, type[Answers]] = {"class": Predictions, "multi-label": LabelSets, "number": Values}


def estimate_of(
    prompt: FittedPrompt, bank: Bank, labels: LabelRows, is_described: bool = False
) -> Estimate | None:
    """Estimate the quality of `prompt`, which was fitted on `bank` and `labels`. None with too few labels.

    Described classes are compared with smoothed text, so they get no figure for the features alone.
    """
    if len(labels.rows) < MIN_HELD_OUT:
        return None
    return ESTIMATES[labels.target](
        prompt.scorer(bank), labels, None if is_described else _on_features_alone(bank, labels)
    )


def _on_features_alone(bank: Bank, labels: LabelRows) -> Scorer | None:
    """The same head fitted without the edges. None if the instances have no features of their own."""
    views = tuple(name for name in bank.settings.views if name in OWN_FEATURES)
    if not views or bank.store.type_named(bank.settings.type).is_structural:
        return None
    own = bank.source.bank(replace(bank.settings, views=views))
    columns = [view for view in default_columns(bank.store, bank.settings) if view in EDGE_FREE]
    return FITS[labels.target](own, labels.rows, labels.y, labels.class_names, columns).scorer(own)
