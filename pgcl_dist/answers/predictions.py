"""A class and a confidence for each instance."""

from functools import cached_property, partial
from typing import Any

import numpy as np
import pyarrow as pa
import torch
from torch import Tensor

from pgcl_dist.answers.base import SCORE_TITLES, Answers, rounded
from pgcl_dist.answers.estimates import MIN_HELD_OUT
from pgcl_dist.console import progress
from pgcl_dist.heads.fitted import Scorer


class Predictions(Answers):
    """A given label has confidence 1."""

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

    def at_issue(self, scores: Tensor) -> Tensor:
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
