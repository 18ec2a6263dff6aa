"""A class and a confidence for each instance, and how far to trust them."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np
import pyarrow as pa

from pgcl_dist.console import progress
from pgcl_dist.graph.ids import InstanceIds
from pgcl_dist.heads.fitted import FittedPrompt
from pgcl_dist.storage.arrays import row_chunks
from pgcl_dist.tables.lists import LabelRows
from pgcl_dist.views.bank import Bank

COLUMNS, PROBABILITY_PREFIX = ["id", "label", "confidence"], "p_"
DECIMALS = 4
MIN_HELD_OUT = 10
Z_95 = 1.96


@dataclass(frozen=True)
class Estimate:
    """Cross-validated accuracy and its 95% Wilson interval, in percent."""

    accuracy: float
    low: float
    high: float
    num_held_out: int

    def __str__(self) -> str:
        return (
            f"{self.accuracy:.0f}% (95% interval {self.low:.0f} to {self.high:.0f}), "
            f"cross-validated on {self.num_held_out:,} labels"
        )


def estimate_accuracy(prompt: FittedPrompt, labels: LabelRows) -> Estimate | None:
    """None with too few labels, or where most are the only one of their class and so cannot be held out."""
    assert prompt.calibration is not None
    positions, predicted = prompt.calibration.held_out_positions, prompt.calibration.held_out_predictions
    count = len(positions)
    if count < max(MIN_HELD_OUT, len(labels.y) / 2):
        return None
    share = float(np.mean(predicted == labels.y[positions]))
    pull = Z_95**2 / count
    middle, reach = share + pull / 2, math.sqrt(pull * (share * (1 - share) + pull / 4))
    low, high = ((middle + sign * reach) / (1 + pull) for sign in (-1, 1))
    return Estimate(100 * share, 100 * max(low, 0), 100 * min(high, 1), count)


class Predictions:
    """For the instances `rows`, in that order. One that is in `labels` keeps its label, with confidence 1."""

    def __init__(
        self,
        prompt: FittedPrompt,
        bank: Bank,
        ids: InstanceIds,
        rows: np.ndarray,
        labels: LabelRows | None = None,
        min_confidence: float = 0.0,
    ) -> None:
        self.prompt, self.bank, self.ids, self.rows = prompt, bank, ids, rows
        self.labels, self.min_confidence = labels, min_confidence
        self.class_names = prompt.class_names
        self.estimate = estimate_accuracy(prompt, labels) if labels else None
        self.is_given = np.isin(rows, labels.rows if labels else rows[:0])
        self.classes, self.confidence = np.empty(len(rows), np.int32), np.empty(len(rows))
        parts = list(self._parts())
        with progress("Predicting", len(rows)) as advance:
            scored = bank.source.mapper.map(partial(_likeliest, prompt, bank, rows), parts)
            for part, (classes, confidence) in zip(parts, scored, strict=True):
                self.classes[part], self.confidence[part] = classes, confidence
                advance(len(classes))
        if labels:
            self.classes[self.is_given], self.confidence[self.is_given] = (
                self._given_classes(rows[self.is_given]),
                1,
            )
        self.is_abstained = self.confidence < min_confidence

    def __len__(self) -> int:
        return len(self.rows)

    def probabilities(self, positions: slice | np.ndarray) -> np.ndarray:
        """`[n, classes]` for some of `rows`. They are computed anew, as all together can be large."""
        rows, is_given = self.rows[positions], self.is_given[positions]
        if not len(rows):
            return np.zeros((0, len(self.class_names)), np.float32)
        probabilities = np.concatenate(list(self.prompt.predict_proba(self.bank, rows)))
        if self.labels:
            probabilities[is_given] = 0
            probabilities[is_given, self._given_classes(rows[is_given])] = 1
        return probabilities

    @property
    def class_sizes(self) -> np.ndarray:
        return np.bincount(self.classes[~self.is_abstained], minlength=len(self.class_names))

    @property
    def label_counts(self) -> np.ndarray:
        given = self.labels.y if self.labels else self.classes[:0]
        return np.bincount(given, minlength=len(self.class_names))

    def tables(self, with_probabilities: bool = False) -> Iterator[pa.Table]:
        names = pa.array(self.class_names, pa.string())
        for part in self._parts():
            labels = names.take(pa.array(self.classes[part], mask=self.is_abstained[part]))
            table = pa.table([self.ids.take(self.rows[part]), labels, self.confidence[part]], names=COLUMNS)
            if with_probabilities:
                columns = [*table.columns, *rounded(self.probabilities(part)).T]
                table = pa.table(columns, names=COLUMNS + [PROBABILITY_PREFIX + n for n in self.class_names])
            yield table

    def _given_classes(self, rows: np.ndarray) -> np.ndarray:
        assert self.labels is not None
        return self.labels.y[np.searchsorted(self.labels.rows, rows)]

    def _parts(self) -> Iterator[slice]:
        return row_chunks(len(self), max(64, len(self.class_names)))


def _likeliest(
    prompt: FittedPrompt, bank: Bank, rows: np.ndarray, part: slice
) -> tuple[np.ndarray, np.ndarray]:
    probabilities = np.concatenate(list(prompt.predict_proba(bank, rows[part])))
    return probabilities.argmax(1), rounded(probabilities.max(1))


def rounded(values: np.ndarray) -> np.ndarray:
    """As written in a table. Abstention compares these, so that it agrees with the table."""
    return values.astype(np.float64).round(DECIMALS)
