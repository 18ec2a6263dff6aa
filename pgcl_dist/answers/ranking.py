"""The unlabelled instances that are likeliest to have one class, the best first."""

from dataclasses import replace
from functools import partial

import numpy as np
import pyarrow as pa
import torch
from torch import Tensor

from pgcl_dist.answers import explanation
from pgcl_dist.answers.predictions import Answers
from pgcl_dist.console import progress
from pgcl_dist.errors import PGCLError, did_you_mean
from pgcl_dist.evaluation.estimates import MIN_EACH_SIDE, RankEstimate
from pgcl_dist.graph.event_paths import last_time
from pgcl_dist.graph.ids import InstanceIds
from pgcl_dist.learner.prompt import FittedPrompt, Scorer
from pgcl_dist.learner.ranking import lacks_negatives
from pgcl_dist.learner.targets import OneClass, log_odds
from pgcl_dist.storage.arrays import row_chunks
from pgcl_dist.tables.id_columns import TYPE
from pgcl_dist.tables.label_tables import LabelRows
from pgcl_dist.tables.reading.names import plain
from pgcl_dist.tables.reading.table import shown
from pgcl_dist.tables.timed_rows import MAY_MEAN_TIME

COLUMNS, SCORE_DECIMALS = ("id", "score", "rank"), 6
SCORE = pa.field("score", pa.float64(), nullable=False)


class Ranking(Answers):
    """`rows` are in the order of their rank, and the prompt's first class is the one looked for."""

    columns, noun = COLUMNS, "ranked row"
    estimate_needs = (
        f"at least {MIN_EACH_SIDE} positives and {MIN_EACH_SIDE} negatives. `pgcl suggest --check 50` draws "
        "random rows to label"
    )

    def cells(self, positions: slice | np.ndarray, min_confidence: float) -> list[pa.Array | np.ndarray]:
        scores = self.probabilities(positions)[:, 0].astype(np.float64).round(SCORE_DECIMALS)
        return [scores, np.arange(1, len(self) + 1)[positions]]

    def table(self, positions: slice | np.ndarray, min_confidence: float | None = None) -> pa.Table:
        return with_details(super().table(positions), self.ids, self.rows[positions])

    def notes(self) -> list[str]:
        relative = (
            "A score only gives an order, and is not a probability. For probabilities, label more negatives "
            "from outside the top of the list."
        )
        if not self.labels:
            return ["Without labels there is no estimate."]
        counts = np.bincount(self.labels.y, minlength=len(self.labels.class_names))
        first, *others = (
            f"{count:,} {shown(name)}" for name, count in zip(self.labels.class_names, counts, strict=True)
        )
        negatives = ", ".join(others[:8]) + ", and more" * (len(others) > 8)
        given = f"Positives: {first}. Negatives: {negatives or 'none'}."
        is_relative = lacks_negatives(self.labels, self.prompt.settings.enough_negatives)
        return [given, *super().notes(), *[relative] * is_relative]

    def deciding_signs(self, scores: Tensor) -> Tensor:
        """The class against its strongest rival."""
        return torch.hstack([torch.ones(len(scores), 1), -scores[:, 1:].softmax(1)])


def with_details(table: pa.Table, ids: InstanceIds, rows: np.ndarray) -> pa.Table:
    """`table`, which is about `rows`, with their identifying columns, for a person to check or to label.

    On a graph with several types it also states the type, since the ids alone may fit another one too.
    """
    stated = {TYPE: pa.array([ids.type_name] * len(rows), pa.string())} if len(ids.store.types) > 1 else {}
    # Nor may a node's own date pass for its row's time, once the table is filled in and read back.
    reserved = {*stated, *(() if last_time(ids.store) is None else MAY_MEAN_TIME)}
    titles = [
        f"{name} (yours)"
        if name in (*table.column_names, *explanation.COLUMNS) or plain(name) in reserved
        else name
        for name in ids.detail_names
    ]
    columns = [*table.columns, *ids.details(rows).columns[1:], *stated.values()]
    return pa.table(columns, names=[*table.column_names, *titles, *stated])


def with_class_first(labels: LabelRows, name: str) -> LabelRows:
    """`labels` as classes, of which `name` is the first. Several labels become that one against the rest."""
    is_flags = labels.y.ndim == 2
    if name not in labels.class_names or (is_flags and 1 not in labels.y[:, labels.class_names.index(name)]):
        known = ", ".join(map(shown, labels.class_names[:8])) or "none"
        raise PGCLError(
            f"No row has the label {shown(name)}.{did_you_mean(name, labels.class_names)} "
            f"The labels are {known}. If you meant a plain list of positives, give it only one column."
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
    """`prompt` as one that looks for the class `name`, which becomes its first."""
    names, forest = prompt.class_names, prompt.forest
    if prompt.target.name != OneClass.name:
        raise PGCLError(
            f"This prompt was tuned with --target {prompt.target.name}, and `rank` needs one that was tuned "
            "on classes. Use `pgcl predict --prompt`, or give --labels."
        )
    if prompt.is_ranking:
        if name not in (None, names[0]):
            raise PGCLError(f"This prompt was tuned to look for {shown(names[0])}, not {shown(name)}.")
        return prompt
    if name is None or name not in names:
        raise PGCLError(
            f"Say with --class which of the prompt's classes to look for: {', '.join(map(shown, names[:8]))}."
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
        is_ranking=True,
    )


def best_first(scorer: Scorer, candidates: np.ndarray) -> np.ndarray:
    """`candidates` sorted by falling log odds of the first class. Ties go by id."""
    candidates, odds = np.sort(candidates), [np.zeros(0, np.float32)]
    parts = row_chunks(len(candidates), max(64, len(scorer.prompt.bias)))
    with progress("Ranking", len(candidates)) as advance:
        for scored in scorer.bank.source.mapper.map(partial(_odds, scorer, candidates), list(parts)):
            odds.append(scored)
            advance(len(scored))
    return candidates[np.argsort(-np.concatenate(odds), kind="stable")]


def rank_rows(
    scorer: Scorer,
    ids: InstanceIds,
    candidates: np.ndarray,
    labels: LabelRows | None,
    top: int | None,
    estimate: RankEstimate | None = None,
) -> Ranking:
    """The `top` best `candidates`."""
    return Ranking(scorer, ids, best_first(scorer, candidates)[:top], labels, estimate=estimate)


def _odds(scorer: Scorer, rows: np.ndarray, part: slice) -> np.ndarray:
    return log_odds(scorer(rows[part])).numpy()
