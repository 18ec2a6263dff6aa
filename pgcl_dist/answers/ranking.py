"""The unlabelled instances that are likeliest to have one class, the best first."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pyarrow as pa
import torch
from torch import Tensor

from pgcl_dist.answers.predictions import Answers
from pgcl_dist.console import progress
from pgcl_dist.errors import PGCLError, did_you_mean
from pgcl_dist.evaluation.estimates import MIN_EACH_SIDE, estimate_ranking
from pgcl_dist.graph.ids import InstanceIds
from pgcl_dist.learner.described import Described
from pgcl_dist.learner.fitting import fit_prompt, unlabelled_sample
from pgcl_dist.learner.prompt import FittedPrompt, Scorer
from pgcl_dist.learner.targets import OneClass, log_odds
from pgcl_dist.storage.arrays import row_chunks
from pgcl_dist.tables.label_tables import LabelRows
from pgcl_dist.tables.reading.table import shown
from pgcl_dist.views.bank import Bank

ENOUGH_NEGATIVES = 20
STAND_INS_EACH, LEAST_STAND_INS, MOST_STAND_INS = 10, 300, 2000
SCORE_DECIMALS = 6


class Ranking(Answers):
    """`rows` are in the order of their rank, and the prompt's first class is the one looked for."""

    columns, noun = ("id", "score", "rank"), "ranked rows"
    estimate_needs = (
        f"{MIN_EACH_SIDE} positives and as many negatives, which `pgcl suggest --check 50` helps to find"
    )

    def cells(self, positions: slice | np.ndarray, min_confidence: float) -> list[pa.Array | np.ndarray]:
        scores = self.probabilities(positions)[:, 0].astype(np.float64).round(SCORE_DECIMALS)
        return [scores, np.arange(1, len(self) + 1)[positions]]

    def table(self, positions: slice | np.ndarray, min_confidence: float | None = None) -> pa.Table:
        details = self.ids.details(self.rows[positions]).columns[1:]
        return pa.table([*super().table(positions).columns, *details], names=ranking_columns(self.ids))

    def notes(self) -> list[str]:
        relative = "Without more negatives from outside the top, a score is not a probability."
        if not self.labels:
            return ["Without labels there is no estimate."]
        counts = np.bincount(self.labels.y, minlength=len(self.labels.class_names))
        first, *others = (
            f"{count:,} {shown(name)}" for name, count in zip(self.labels.class_names, counts, strict=True)
        )
        negatives = ", ".join(others[:8]) + ", and more" * (len(others) > 8)
        given = f"Positives: {first}. Negatives: {negatives or 'none'}."
        return [given, *super().notes(), *[relative] * lacks_negatives(self.labels)]

    def at_issue(self, scores: Tensor) -> Tensor:
        """The class against its strongest rival."""
        return torch.hstack([torch.ones(len(scores), 1), -scores[:, 1:].softmax(1)])


def ranking_columns(ids: InstanceIds) -> list[str]:
    return [
        *Ranking.columns,
        *(f"{name} (yours)" if name in Ranking.columns else name for name in ids.detail_names),
    ]


def with_class_first(labels: LabelRows, name: str) -> LabelRows:
    """As classes, of which `name` is the first. Of several labels an id, it is that one against the rest."""
    is_flags = labels.y.ndim == 2
    if name not in labels.class_names or (is_flags and 1 not in labels.y[:, labels.class_names.index(name)]):
        known = ", ".join(map(shown, labels.class_names[:8])) or "none"
        raise PGCLError(
            f"No row has the label {shown(name)}.{did_you_mean(name, labels.class_names)} "
            f"The labels are {known}. A plain list of positives has one column."
        )
    index = labels.class_names.index(name)
    if not is_flags:
        names = [name, *labels.class_names[:index], *labels.class_names[index + 1 :]]
        return replace(
            labels, y=np.where(labels.y == index, 0, labels.y + (labels.y < index)), class_names=names
        )
    is_known = ~np.isnan(labels.y[:, index])
    marks = None if labels.marks is None else labels.marks[is_known]
    y = 1 - labels.y[is_known, index].astype(np.int64)
    return LabelRows(
        labels.rows[is_known],
        y,
        [name, f"not {name}"][: 1 + y.any()],
        labels.blank_rows,
        labels.num_dropped,
        marks=marks,
    )


def saved_with_class_first(prompt: FittedPrompt, name: str | None) -> FittedPrompt:
    names, forest = prompt.class_names, prompt.forest
    if prompt.target.name != OneClass.name:
        raise PGCLError(
            f"This prompt was tuned with --target {prompt.target.name}, and `rank` takes one for classes."
        )
    if name is None or name not in names:
        raise PGCLError(
            f"Say with --class which of the prompt's to look for: {', '.join(map(shown, names[:8]))}."
        )
    order = np.argsort(np.array(names) != name, kind="stable")
    forest = forest and replace(
        forest, leaves=forest.leaves.take(order, 1), label_mean=forest.label_mean[order]
    )
    return replace(
        prompt,
        class_names=[names[i] for i in order],
        weight=prompt.weight[order],
        bias=prompt.bias[order],
        forest=forest,
    )


def lacks_negatives(labels: LabelRows) -> bool:
    """Those from the top of a list say nothing of what lies far down."""
    return bool(
        ((labels.y != 0) & ~labels.is_picked).sum() < np.clip((labels.y == 0).sum(), 1, ENOUGH_NEGATIVES)
    )


@dataclass(frozen=True)
class _WithStandIns(Scorer):
    """It was fitted on these rows as negatives, which would hide the positives among them."""

    stand_ins: np.ndarray
    held_out_scores: Tensor

    def __call__(self, ids: np.ndarray) -> Tensor:
        scores = super().__call__(ids)
        _, asked, own = np.intersect1d(ids, self.stand_ins, return_indices=True)
        scores[asked] = self.held_out_scores[own]
        return scores


def fit_positive_unlabelled(bank: Bank, labels: LabelRows, described: Described | None = None) -> Scorer:
    """Where ordinary negatives are few, unlabelled instances stand in for them, as one more class.

    The positives among those lower all scores alike (Elkan and Noto, 2008), which leaves the order.
    `described` is the text of the first class, which then needs no positives.
    """
    positives, names, others = int((labels.y == 0).sum()), labels.class_names, labels.rows[:0]
    if positives and lacks_negatives(labels):
        count = np.clip(STAND_INS_EACH * positives, LEAST_STAND_INS, MOST_STAND_INS)
        others = np.random.default_rng(0).permutation(unlabelled_sample(bank, labels.rows, len(names)))[
            :count
        ]
    rows, y = np.append(labels.rows, others), np.append(labels.y, np.full(len(others), len(names)))
    names = [*names, ""] if len(others) or not positives else names
    # Discounting suits as many labels as it sees. Stand-ins would make it trust a few positives too far.
    shrinkage = bank.settings.shrinkage * max(len(rows), 1) / max(len(labels.rows), 1)
    # Refinement would pull a rare class's prototype toward the crowd.
    bank = replace(bank, settings=replace(bank.settings, shrinkage=shrinkage, refinement=0))
    described = described and described.against_the_usual(len(names))
    prompt = fit_prompt(bank, rows, y, names, described=described, weighs_classes_alike=True)
    assert prompt.calibration is not None
    positions, scores = prompt.calibration.held_out_positions, prompt.calibration.held_out_scores
    (own,) = np.nonzero(positions >= len(labels.rows))
    return _WithStandIns(prompt, bank, prompt.scorer(bank).columns, rows[positions[own]], scores[own])


def best_first(scorer: Scorer, candidates: np.ndarray) -> np.ndarray:
    """By the log odds of the first class. Ties go by id."""
    candidates, odds = np.sort(candidates), [np.zeros(0, np.float32)]
    parts = row_chunks(len(candidates), max(64, len(scorer.prompt.bias)))
    with progress("Ranking", len(candidates)) as advance:
        for scored in scorer.bank.source.mapper.map(partial(_odds, scorer, candidates), list(parts)):
            odds.append(scored)
            advance(len(scored))
    return candidates[np.argsort(-np.concatenate(odds), kind="stable")]


def rank_rows(
    scorer: Scorer, ids: InstanceIds, candidates: np.ndarray, labels: LabelRows | None, top: int | None
) -> Ranking:
    estimate = estimate_ranking(scorer.prompt, labels, top) if labels else None
    return Ranking(scorer, ids, best_first(scorer, candidates)[:top], labels, estimate=estimate)


def _odds(scorer: Scorer, rows: np.ndarray, part: slice) -> np.ndarray:
    return log_odds(scorer(rows[part])).numpy()
