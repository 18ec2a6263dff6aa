"""What a trial is scored on. This is all that it receives of the labels and of the held-out edges."""

import math
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from pgcl_dist.errors import PGCLError
from pgcl_dist.tasks.base import SearchSplits, Task
from pgcl_dist.tasks.evaluation import Evaluation

REDUCTION = 3  # each stage brings the tasks seen to this many times what they were


@dataclass(frozen=True)
class Progress:
    """How far a trial has come."""

    curve: list[dict[str, float]] = field(default_factory=list)
    """After each stage, every metric's mean over the tasks so far."""
    seconds: float = 0.0
    error: str | None = None


@dataclass(frozen=True)
class Objective:
    metric: str
    splits: SearchSplits[Any]

    def run(self, evaluate: Callable[[Any], Evaluation]) -> Iterator[Progress]:
        """Score one stage after another, each as one batch. Settings that do not work end the trial."""
        per_task: list[dict[str, np.ndarray]] = []
        curve: list[dict[str, float]] = []
        seconds = 0.0
        for stage in self.splits.stages:
            start = time.perf_counter()
            try:
                per_task.append(evaluate(stage).per_task)
            except PGCLError as error:
                yield Progress(curve, seconds, str(error))
                return
            means = {name: float(np.concatenate([s[name] for s in per_task]).mean()) for name in per_task[0]}
            curve, seconds = [*curve, means], seconds + time.perf_counter() - start
            yield Progress(curve, seconds)


def objective_of(task: Task[Any]) -> Objective:
    sweep, kind = task.config.sweep, task.config.task.kind
    if sweep.metric not in (None, *task.metrics):
        raise PGCLError(f"A {kind} task has no {sweep.metric}. sweep.metric takes {', '.join(task.metrics)}.")
    ends = sorted({math.ceil(sweep.num_tasks / REDUCTION**stage) for stage in range(sweep.stages)})
    return Objective(sweep.metric or task.metrics[0], task.search_splits(ends))
