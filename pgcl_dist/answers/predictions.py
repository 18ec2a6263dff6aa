"""The rows that `predict` gives: a class, several labels or a number for each instance."""

from collections.abc import Iterator
from dataclasses import asdict
from functools import cached_property, partial
from typing import Any, ClassVar

import numpy as np
import pyarrow as pa
from torch import Tensor

from pgcl_dist.answers import explanation
from pgcl_dist.answers.explanation import Explainer, Reasons
from pgcl_dist.console import counted, progress
from pgcl_dist.graph.ids import InstanceIds
from pgcl_dist.learner.prompt import Scorer
from pgcl_dist.learner.targets import Cells, OneClass, rounded, with_given
from pgcl_dist.storage.arrays import row_chunks
from pgcl_dist.tables.label_tables import LabelRows
from pgcl_dist.tables.timed_rows import with_times

PROBABILITY_PREFIX = "p_"
SCORE_TITLES = ["Recall", "Precision"]


class Answers:
    """The answers for the instances `rows`, in that order, in the columns of the prompt's target.

    An instance in `labels` keeps its label.
    """

    noun: ClassVar[str] = "prediction"
    """What one row is called."""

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

    @property
    def columns(self) -> tuple[str, ...]:
        return "id", *(column.name for column in self.prompt.target.columns)

    @property
    def estimate_needs(self) -> str:
        return self.prompt.target.estimate_needs

    def cells(self, positions: slice | np.ndarray, min_confidence: float) -> Cells:
        """The `columns` after the id, for some of `rows`."""
        scores, given = self._scores_and_labels(positions)
        return self.prompt.target.cells(scores, given, self.class_names, min_confidence)

    def deciding_signs(self, scores: Tensor) -> Tensor:
        return self.prompt.target.deciding_signs(scores)

    def overview(self) -> list[list[str]]:
        """A header and a row for each label, if the target has labels to count."""
        if not self.labels or (counts := self.prompt.target.label_counts(self.labels.y)) is None:
            return []
        order = np.argsort(-counts, kind="stable")
        rows = [[self.class_names[i], f"{counts[i]:,}", *self.class_scores(i)] for i in order]
        return [["Label", "Given to", *SCORE_TITLES * bool(self.estimate)], *rows]

    def notes(self) -> list[str]:
        """What a person should know before using the answers."""
        missing = [f"No estimate: it needs {self.estimate_needs}."] if self.labels else []
        settings = self.prompt.settings
        if missing and settings.has_times:
            missing.append(
                "Only the later labels count for that, as they are tested by the earlier ones. Check that "
                "each label's time is when you would have asked, and not when you learned the answer."
            )
        elif missing and settings.task == "node" and not (settings.follows or settings.is_papers):
            missing.append(
                "A few labels may not show whether the classes depend on a node's own features, its "
                "community or its role in the graph. If you know, pass prompt.follows=content, community or "
                "role."
            )
        quality = self.estimate.sentences() if self.estimate else missing
        return quality + self.prompt.target.notes(self.prompt.settings, self.min_confidence)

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
        """Recall and precision with their intervals, if there is an estimate."""
        return self.estimate.classes[index].texts() if self.estimate else []

    def probabilities(self, positions: slice | np.ndarray) -> np.ndarray:
        """`[n, outputs]` for some of `rows`. They are computed anew, as all together can be large."""
        scores, given = self._scores_and_labels(positions)
        return with_given(self.prompt.target.finish(scores).numpy(), given)

    def _scores_and_labels(self, positions: slice | np.ndarray) -> tuple[Tensor, np.ndarray]:
        rows = self.rows[positions]
        return self.scorer(rows), _given(self.labels, rows, len(self.class_names))

    def table(self, positions: slice | np.ndarray, min_confidence: float | None = None) -> pa.Table:
        cells = self.cells(positions, self.min_confidence if min_confidence is None else min_confidence)
        return pa.table([self.ids.take(self.rows[positions]), *cells], names=list(self.columns))

    def full_table(
        self,
        positions: slice | np.ndarray,
        with_probabilities: bool,
        with_reasons: bool,
        min_confidence: float | None = None,
    ) -> pa.Table:
        """`table`, with the columns of `--probabilities` and `--explain` if they are wanted."""
        table = self.table(positions, min_confidence)
        table = with_times(table, self.ids, self.rows[positions])
        columns, names = table.columns, table.column_names
        if with_probabilities:
            columns += list(rounded(self.probabilities(positions)).T)
            names += [PROBABILITY_PREFIX + name for name in self.class_names]
        if with_reasons:
            columns += self._explainer.cells(self.rows[positions], self.deciding_signs)
            columns += self.reasons(positions, min_confidence)
            names += explanation.COLUMNS
        return pa.table(columns, names=names)

    def tables(self, with_probabilities: bool = False, with_reasons: bool = False) -> Iterator[pa.Table]:
        return (self.full_table(part, with_probabilities, with_reasons) for part in self.parts())

    def reasons(self, positions: slice | np.ndarray, min_confidence: float | None = None) -> list[pa.Array]:
        """For some of `rows`: the columns and words that decided, and the neighbours."""
        least = self.min_confidence if min_confidence is None else min_confidence
        return self._reasons.cells(self.rows[positions], self.deciding_signs, least)

    def parts(self) -> list[slice]:
        return list(row_chunks(len(self), max(64, len(self.class_names))))

    @cached_property
    def _reasons(self) -> Reasons:
        return Reasons(self.scorer, self.ids, self.labels)

    @cached_property
    def _explainer(self) -> Explainer:
        return Explainer(self.scorer, self.ids, self.labels)


def _given(labels: LabelRows | None, rows: np.ndarray, num_outputs: int) -> np.ndarray:
    """`[n, outputs]`: the labels of `rows`, and NaN where there is none."""
    given = np.full((len(rows), num_outputs), np.nan)
    if labels:
        is_given = np.isin(rows, labels.rows)
        y = labels.y[np.searchsorted(labels.rows, rows[is_given])]
        given[is_given] = y if y.ndim == 2 else y[:, None] == np.arange(num_outputs)
    return given


class Predictions(Answers):
    """Answers that are one class each. They are small, so all are computed once, kept and counted."""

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

    def cells(self, positions: slice | np.ndarray, min_confidence: float) -> Cells:
        classes, confidence = self.classes[positions], self.confidence[positions]
        return OneClass().cells_of(classes, confidence, self.class_names, min_confidence)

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
        left = f"Left {counted(blank, 'label')} blank, where the confidence is below {self.min_confidence}."
        return super().notes() + [left] * bool(blank)

    def facts(self) -> dict[str, Any]:
        sizes = dict(zip(self.class_names, self.class_sizes.tolist(), strict=True))
        return super().facts() | {"num_abstained": int(self.is_abstained.sum()), "class_sizes": sizes}

    @cached_property
    def _likeliest(self) -> tuple[np.ndarray, np.ndarray]:
        classes, confidence, parts = np.empty(len(self), np.int32), np.empty(len(self)), self.parts()
        with progress("Predicting", len(self)) as advance:
            scored = self.bank.source.mapper.map(
                partial(_likeliest, self.scorer, self.rows, self.labels), parts
            )
            for part, found in zip(parts, scored, strict=True):
                classes[part], confidence[part] = found
                advance(len(found[0]))
        return classes, confidence


def _likeliest(
    scorer: Scorer, rows: np.ndarray, labels: LabelRows | None, part: slice
) -> tuple[np.ndarray, np.ndarray]:
    return OneClass().likeliest(scorer(rows[part]), _given(labels, rows[part], len(scorer.prompt.bias)))
