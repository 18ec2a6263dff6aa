"""What a trial is scored on. This is all that it receives of the labels and of the held-out edges."""

import math
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from pgcl_dist.errors import PGCLError
from pgcl_dist.evaluation.episodes import folds_of
from pgcl_dist.evaluation.metrics import Evaluation, task_noise
from pgcl_dist.evaluation.tasks import SearchSplits, Task, in_stages
from pgcl_dist.storage.checksums import digest
from pgcl_dist.tables.label_tables import LabelRows

REDUCTION = 3  # each stage brings the tasks seen to this many times what they were


@dataclass(frozen=True)
class Progress:
    """How far a trial has come."""

    curve: list[dict[str, float]] = field(default_factory=list)
    """After each stage, every metric's mean over the tasks so far."""
    seconds: float = 0.0
    error: str | None = None
    resampled: list[float] = field(default_factory=list)
    """After the last stage: the score, had the labels been others (`tasks/resampling.py`)."""


@dataclass(frozen=True)
class Objective:
    metric: str
    splits: SearchSplits[Any]

    def run(self, evaluate: Callable[[Any], Evaluation]) -> Iterator[Progress]:
        """Score one stage after another, each as one batch. Settings that do not work end the trial."""
        stages: list[Evaluation] = []
        curve: list[dict[str, float]] = []
        seconds = 0.0
        for stage in self.splits.stages:
            start = time.perf_counter()
            try:
                stages.append(evaluate(stage))
            except PGCLError as error:
                yield Progress(curve, seconds, str(error))
                return
            means = {name: float(_per_task(stages, name).mean()) for name in stages[0].per_task}
            curve, seconds = [*curve, means], seconds + time.perf_counter() - start
            is_last = len(stages) == len(self.splits.stages)
            yield Progress(curve, seconds, resampled=self._resampled(stages) if is_last else [])

    def _resampled(self, stages: list[Evaluation]) -> list[float]:
        sizes = [len(stage.per_task[self.metric]) for stage in stages]
        of_labels = np.average([stage.resampled[self.metric] for stage in stages], axis=0, weights=sizes)
        return (of_labels + task_noise(_per_task(stages, self.metric), self.splits.overlap)).round(3).tolist()


def _per_task(stages: list[Evaluation], metric: str) -> np.ndarray:
    return np.concatenate([stage.per_task[metric] for stage in stages])


def objective_of(task: Task[Any], labels: LabelRows | None = None) -> Objective:
    """On a user's `labels`, or else on the search pool of the graph's own."""
    sweep, kind = task.config.sweep, task.config.task.kind
    if sweep.metric not in (None, *task.metrics):
        raise PGCLError(f"A {kind} task has no {sweep.metric}. sweep.metric takes {', '.join(task.metrics)}.")
    # No dataset's scores may decide which trials the others see, and a few folds say too little.
    has_one_stage = sweep.shared or (labels is not None and "stages" not in sweep.model_fields_set)
    stages = 1 if has_one_stage else sweep.stages
    ends = sorted({math.ceil(sweep.num_tasks / REDUCTION**stage) for stage in range(stages)})
    if labels is None:
        return Objective(sweep.metric or task.metrics[0], task.search_splits(ends))
    folds = folds_of(labels, ends[-1], task.config.task.seed)
    fingerprint = digest(labels.rows.tolist(), labels.y.tolist())[:16]
    return Objective(sweep.metric or task.metrics[0], in_stages(folds, ends, fingerprint))
