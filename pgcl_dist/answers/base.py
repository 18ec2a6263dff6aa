"""What the answers for every target share."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import asdict
from functools import cached_property
from typing import Any, ClassVar

import numpy as np
import pyarrow as pa
from torch import Tensor

from pgcl_dist.answers import explanation
from pgcl_dist.answers.estimates import MIN_HELD_OUT
from pgcl_dist.answers.explanation import Explainer
from pgcl_dist.graph.ids import InstanceIds
from pgcl_dist.heads.fitted import Scorer
from pgcl_dist.storage.arrays import row_chunks
from pgcl_dist.tables.label_tables import LabelRows

PROBABILITY_PREFIX, DECIMALS = "p_", 4
SCORE_TITLES = ["Recall", "Precision"]


class Answers(ABC):
    """For the instances `rows`, in that order. One that is in `labels` keeps its label."""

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
    def at_issue(self, scores: Tensor) -> Tensor:
        """`[n, outputs]`: what each answer rests on, as 1 for a score that speaks for it and -1 against."""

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
                columns += self._explainer.cells(self.rows[part], self.at_issue)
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
