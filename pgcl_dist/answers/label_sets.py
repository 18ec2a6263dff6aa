"""Several labels for each instance."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import torch
from torch import Tensor

from pgcl_dist.answers.base import SCORE_TITLES, Answers, rounded
from pgcl_dist.answers.estimates import MIN_HELD_OUT
from pgcl_dist.heads.targets import SeveralLabels

JOINER = "|"


class LabelSets(Answers):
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

    def at_issue(self, scores: Tensor) -> Tensor:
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
