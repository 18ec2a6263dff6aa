"""What a trial is scored on. This is all that it receives of the labels and of the held-out edges."""

import math
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import pairwise

import numpy as np

from pgcl_dist.config import Config, PromptConfig
from pgcl_dist.errors import PGCLError
from pgcl_dist.graph.edge_split import EdgeSplit, HeldOutEdges, split_edges
from pgcl_dist.graph.labels import load_labels
from pgcl_dist.graph.store import GraphStore
from pgcl_dist.prompting.classification import evaluate_classification
from pgcl_dist.prompting.evaluation import Evaluation
from pgcl_dist.prompting.links import evaluate_links
from pgcl_dist.prompting.tasks import Tasks, search_tasks
from pgcl_dist.prompting.views import Views

REDUCTION = 3  # each stage brings the tasks seen to this many times what they were
METRICS = {
    "node": ("accuracy", "balanced_accuracy", "macro_f1"),
    "graph": ("balanced_accuracy", "accuracy", "macro_f1"),
    "link": ("auc", "ap"),
}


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
    stages: Sequence[Tasks | HeldOutEdges]
    labels_read: int
    """Distinct labels over all stages; for links, validation edges."""
    notes: list[str]

    @property
    def tasks_seen(self) -> list[int]:
        """After each stage."""
        return np.cumsum([len(stage) if isinstance(stage, Tasks) else 1 for stage in self.stages]).tolist()

    def run(self, views: Views, prompt: PromptConfig) -> Iterator[Progress]:
        """Score one stage after another, each as one batch. Settings that do not work end the trial."""
        per_task: list[dict[str, np.ndarray]] = []
        curve: list[dict[str, float]] = []
        seconds = 0.0
        for stage in self.stages:
            start = time.perf_counter()
            try:
                per_task.append(_evaluate(views, stage, prompt).per_task)
            except PGCLError as error:
                yield Progress(curve, seconds, str(error))
                return
            means = {name: float(np.concatenate([s[name] for s in per_task]).mean()) for name in per_task[0]}
            curve, seconds = [*curve, means], seconds + time.perf_counter() - start
            yield Progress(curve, seconds)


def objective_of(config: Config, store: GraphStore) -> Objective:
    sweep, metrics = config.sweep, METRICS[config.task.kind]
    if sweep.metric not in (None, *metrics):
        raise PGCLError(
            f"A {config.task.kind} task has no {sweep.metric}. sweep.metric takes {', '.join(metrics)}."
        )
    metric = sweep.metric or metrics[0]
    if config.task.kind == "link":
        edges = split_edges(store, config.task.split_seed).val
        return Objective(metric, [edges], edges.positive.shape[1], [])
    tasks = search_tasks(load_labels(store), config.task, range(sweep.num_tasks))
    ends = sorted({math.ceil(len(tasks) / REDUCTION**stage) for stage in range(sweep.stages)})
    return Objective(metric, [tasks[a:b] for a, b in pairwise([0, *ends])], len(tasks.scored), tasks.notes)


def _evaluate(views: Views, stage: Tasks | HeldOutEdges, prompt: PromptConfig) -> Evaluation:
    if isinstance(stage, Tasks):
        return evaluate_classification(views, stage, prompt, references=False)
    no_edges = HeldOutEdges(stage.positive[:, :0], stage.negative[:, :0])
    return evaluate_links(views, EdgeSplit(views.store, stage, no_edges), prompt, on="val", references=False)
