"""How a trial is scored, and whether its lead over the default is more than chance explains.

The `Objective` is all that a trial receives of the labels and of the held-out edges.
"""

import hashlib
import json
import math
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import accumulate
from pathlib import Path
from typing import Any

import numpy as np
from scipy import stats

from pgcl_dist.config import Config, PromptConfig
from pgcl_dist.encoder.embedding import open_embeddings
from pgcl_dist.encoder.frozen import FrozenEncoder
from pgcl_dist.errors import PGCLError
from pgcl_dist.evaluation.draws import draws_of
from pgcl_dist.evaluation.episodes import folds_of
from pgcl_dist.evaluation.metrics import Evaluation, task_noise
from pgcl_dist.evaluation.tasks import SearchSplits, Task, in_stages, task_of
from pgcl_dist.graph.store import GraphStore
from pgcl_dist.ops.rows import RowMapper
from pgcl_dist.pipeline import Pipeline
from pgcl_dist.storage.checksums import digest
from pgcl_dist.sweeps.journal import Journal, Trial
from pgcl_dist.sweeps.space import Values
from pgcl_dist.tables.label_tables import LabelRows

SIGNIFICANCE_LEVEL = 0.1
"""When no trial is truly better than the default, at most this share of sweeps picks one all the same."""
DEFAULT = "{}"

Trials = Mapping[str, Trial]
"""One dataset's trials, by their `settings_key`."""


@dataclass(frozen=True)
class Progress:
    """How far a trial has come."""

    curve: list[dict[str, float]] = field(default_factory=list)
    """After each stage, every metric's mean over the tasks so far."""
    seconds: float = 0.0
    error: str | None = None
    resampled: list[float] = field(default_factory=list)
    """After the last stage: the score under each bootstrap reweighting of the labels."""


@dataclass(frozen=True)
class Objective:
    """The metric that a sweep maximises, and the tasks that it is measured on, in stages."""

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

    def next_stage(self, evaluate: Callable[[Any], Evaluation], curve: list[dict[str, float]]) -> Progress:
        """Score the stage after those in `curve`. A shared sweep in search pools has only one."""
        (progress,) = self.run(evaluate)
        return progress

    def stage_score(self, curve: list[dict[str, float]], stage: int) -> float:
        """A trial's score in one stage of a shared sweep."""
        return curve[stage][self.metric]

    def columns(self, curve: list[dict[str, float]]) -> dict[str, float]:
        """A trial's scores, named for what they were taken on, so that a column compares like with like.

        MLflow's charts open on the first name in the alphabet: the first stage's, which all trials have.
        """
        seen = self.splits.tasks_seen
        return {
            f"{'' if name == self.metric else 'other.'}{name}_{tasks:0{len(str(seen[-1]))}}_tasks": score
            for tasks, point in zip(seen, curve, strict=False)
            for name, score in point.items()
        }

    def _resampled(self, stages: list[Evaluation]) -> list[float]:
        sizes = [len(stage.per_task[self.metric]) for stage in stages]
        of_labels = np.average([stage.resampled[self.metric] for stage in stages], axis=0, weights=sizes)
        return (of_labels + task_noise(_per_task(stages, self.metric), self.splits.overlap)).round(3).tolist()


@dataclass(frozen=True)
class AllLabelsObjective(Objective):
    """That of a sweep across families. Each stage has more shots, and the stages count alike.

    A point of a trial's curve has each stage's score so far, and their mean as `score`.
    """

    scored: str
    """The metric that stands for this dataset's score."""
    names: list[str]
    """Of each stage's score."""

    def next_stage(self, evaluate: Callable[[Any], Evaluation], curve: list[dict[str, float]]) -> Progress:
        start = time.perf_counter()
        try:
            per_task = evaluate(self.splits.stages[len(curve)]).per_task[self.scored]
        except PGCLError as error:
            return Progress(curve, error=str(error))
        scores = [*(curve[-1][name] for name in self.names[: len(curve)]), float(per_task.mean())]
        point = {self.metric: float(np.mean(scores)), **dict(zip(self.names, scores, strict=False))}
        return Progress([*curve, point], time.perf_counter() - start)

    def stage_score(self, curve: list[dict[str, float]], stage: int) -> float:
        return curve[stage][self.names[stage]]

    def columns(self, curve: list[dict[str, float]]) -> dict[str, float]:
        own = {name: curve[-1][name] for name in self.names[: len(curve)]}
        return own | ({"score_mean": curve[-1][self.metric]} if len(curve) == len(self.names) else {})


def _on_all_labels(task: Task[Any]) -> AllLabelsObjective:
    if task.config.task.kind == "link":
        raise PGCLError("sweep.families needs class labels. For a link task, use sweep.shared.")
    shots, labels = dict(sorted(task.config.sweep.shots.items())), task.labels
    stages = [draws_of(labels, count, tasks, task.config.task.seed) for count, tasks in shots.items()]
    read = np.unique(np.concatenate([stages[0].scored, *(stage.train.ravel() for stage in stages)]))
    fingerprint = hashlib.sha256(np.ascontiguousarray(labels.y).data).hexdigest()[:16]
    splits = SearchSplits(stages, list(accumulate(shots.values())), len(read), fingerprint, stages[0].notes)
    # With two classes, accuracy would reward a setting that always answers with the larger.
    usual = "balanced_accuracy" if stages[0].num_classes == 2 else task.metrics[0]
    names = [f"score_{count:0{len(str(max(shots)))}}_shots" for count in shots]
    return AllLabelsObjective("score", splits, task.config.sweep.metric or usual, names)


def _per_task(stages: list[Evaluation], metric: str) -> np.ndarray:
    return np.concatenate([stage.per_task[metric] for stage in stages])


@dataclass(frozen=True)
class Setup:
    """What a worker needs to score prompts on one dataset with one encoder."""

    objective: Objective
    frozen: FrozenEncoder
    config: Config
    graph: Callable[[], Path]
    embeddings: Callable[[], Path]
    """Both give a folder on the worker's node."""

    def pipeline(self, mapper: RowMapper | None = None) -> Pipeline:
        store = GraphStore(self.graph())
        return Pipeline(
            self.frozen, task_of(self.config, store), store, mapper, open_embeddings(self.embeddings())
        )


def trial_scorer(setup: Setup) -> Callable[[PromptConfig], Iterator[tuple[float | None, Progress]]]:
    """A worker's function from a prompt's settings to its score and progress after each stage.

    Its trials share the views that they build.
    """
    objective, pipeline = setup.objective, setup.pipeline()

    def stages(prompt: PromptConfig) -> Iterator[tuple[float | None, Progress]]:
        for progress in objective.run(partial(pipeline.evaluate, prompt=prompt, references=False)):
            yield None if progress.error else progress.curve[-1][objective.metric], progress

    return stages


def objective_of(task: Task[Any], labels: LabelRows | None = None) -> Objective:
    """The objective on folds of a user's `labels`, on all labels of a family, or on the search pool."""
    sweep, kind = task.config.sweep, task.config.task.kind
    if sweep.metric not in (None, *task.metrics):
        raise PGCLError(f"A {kind} task has no {sweep.metric}. sweep.metric takes {', '.join(task.metrics)}.")
    if sweep.families:
        return _on_all_labels(task)
    # A few labels say too little to stop a trial for other datasets too, and so do a few folds.
    has_one_stage = sweep.shared or (labels is not None and "stages" not in sweep.model_fields_set)
    stages = 1 if has_one_stage else sweep.stages
    ends = sorted({math.ceil(sweep.num_tasks / sweep.reduction**stage) for stage in range(stages)})
    if labels is None:
        return Objective(sweep.metric or task.metrics[0], task.search_splits(ends))
    folds = folds_of(labels, ends[-1], task.config.task.seed)
    fingerprint = digest(labels.rows.tolist(), labels.y.tolist())[:16]
    return Objective(sweep.metric or task.metrics[0], in_stages(folds, ends, fingerprint))


@dataclass(frozen=True)
class SignificanceTest:
    """A trial's lead over the default, and whether that wins. A result has it as `verdict`.

    It is the winner's; or if the default stands, that of the trial which came nearest to winning.
    """

    settings: Values
    """What the winner changes of the default."""
    lead: float | None = None
    """Over the default, in points. None if there is nothing to compare."""
    error: float | None = None
    """The standard error of `lead`. None if the trials kept no resampled scores."""
    needed: float | None = None
    """The lead that wins, given that error, the number of trials and `sweep.margin`."""
    labels_needed: int | None = None
    """If the default stands only for want of labels: about how many would show that lead to be real."""
    is_early: bool = False
    """Whether all other trials were stopped. `lead` is then over the tasks that the furthest one met."""

    def sentence(self, noun: str) -> str:
        """The outcome in words. `noun` is what the search read, such as `labels`."""
        kept = "The default settings are kept:"
        if self.lead is None:
            return "The default failed." if self.settings else f"{kept} no other trial has a score."
        spread = "" if self.error is None else f" ± {self.error:.2f}"
        if self.is_early:
            return f"{kept} every other trial was stopped early, the best at {self.lead:+.2f} points."
        if self.lead <= 0:
            return f"{kept} the closest trial scored lower by {abs(self.lead):.2f}{spread} points."
        if self.settings:
            bar = f" (it needed {self.needed:.2f})" if self.needed else ""
            return (
                f"In the search, the winner led the default settings by {self.lead:.2f}{spread} points{bar}."
            )
        more = (
            f" To tell such a lead from chance would take at least {self.labels_needed:,} {noun}."
            if self.labels_needed
            else ""
        )
        lead = f"by {self.lead:.2f}{spread} points, but needed {self.needed:.2f} to win"
        return f"{kept} the closest trial scored higher {lead}.{more}"


def settings_key(settings: Values) -> str:
    """A trial's settings as JSON, by which the same trial is found on another dataset."""
    return json.dumps(settings, sort_keys=True)


def trials_by_settings(journal: Journal) -> Trials:
    return {settings_key(journal.settings_of(trial)): trial for trial in journal.trials}


def significance_test(
    datasets: Sequence[Trials], metric: str, margin: float, labels: int
) -> SignificanceTest:
    """Test each complete trial's mean lead over the default, and return the winner's test or the nearest.

    It is a one-sided t-test, with a Bonferroni correction for the number of trials.

    Args:
        datasets: The trials of each dataset that has a say.
        margin: The least lead that wins, in points of `metric`.
        labels: How many labels the searches read in all.
    """

    def score(key: str) -> float:
        return float(np.mean([trials[key].scores(metric)[-1] for trials in datasets]))

    in_order = sorted(datasets[0], key=lambda key: datasets[0][key].number)
    complete = [
        key for key in in_order if all(key in own and own[key].state == "complete" for own in datasets)
    ]
    if not complete:
        failure = next(trials[DEFAULT].error for trials in datasets if trials[DEFAULT].error)
        raise PGCLError(f"No trial finished. The one with the default settings failed with: {failure}")
    if DEFAULT not in complete:
        return SignificanceTest(json.loads(max(complete, key=score)))
    if len(complete) == 1:
        return _lead_when_stopped(datasets, metric)

    # Stopped trials count too: each was a chance for luck to look like a lead.
    errors_needed = stats.t.isf(SIGNIFICANCE_LEVEL / (len(in_order) - 1), max(labels // 2, 1))
    tests = []
    for key in (key for key in complete if key != DEFAULT):
        lead, error = score(key) - score(DEFAULT), _standard_error(datasets, key, metric, labels)
        by_chance = float(errors_needed * (error or 0))
        wins = lead > by_chance and lead >= margin
        is_unproven = not wins and lead > 0 and lead >= margin
        wanted = _rounded_up(labels * (by_chance / lead) ** 2) if is_unproven else None
        needed = max(by_chance, margin)
        tests.append(SignificanceTest(json.loads(key) if wins else {}, lead, error, needed, wanted))
    return max(tests, key=_rank)


def _lead_when_stopped(datasets: Sequence[Trials], metric: str) -> SignificanceTest:
    """The best lead among the trials that went furthest, on the tasks that they met."""
    leads = []
    for key in datasets[0].keys() - {DEFAULT}:
        if reached := min(len(trials[key].curve) if key in trials else 0 for trials in datasets):
            pairs = [
                (trials[key].curve[reached - 1], trials[DEFAULT].curve[reached - 1]) for trials in datasets
            ]
            leads.append((reached, float(np.mean([own[metric] - usual[metric] for own, usual in pairs]))))
    return SignificanceTest({}, max(leads)[1], is_early=True) if leads else SignificanceTest({})


def _rank(test: SignificanceTest) -> tuple[bool, float, float]:
    return bool(test.settings), -(test.labels_needed or math.inf), test.lead or 0


def _standard_error(datasets: Sequence[Trials], key: str, metric: str, labels: int) -> float | None:
    """That of a trial's mean lead, from the labels or the datasets' disagreement, whichever is larger."""
    if not all(trials[key].resampled and trials[DEFAULT].resampled for trials in datasets):
        return None
    variances = [np.var(np.subtract(trials[key].resampled, trials[DEFAULT].resampled)) for trials in datasets]
    leads = [trials[key].scores(metric)[-1] - trials[DEFAULT].scores(metric)[-1] for trials in datasets]
    # The variance is taken about no lead, as a few labels may all agree by chance and so show no spread.
    of_labels = sum(variances) / len(leads) ** 2 + np.mean(leads) ** 2 / labels
    of_datasets = np.var(leads, ddof=1) / len(leads) if len(leads) > 1 else 0
    return float(np.sqrt(max(of_labels, of_datasets)))


def _rounded_up(count: float) -> int:
    """To two digits."""
    unit = 10 ** max(0, int(math.log10(count)) - 1)
    return math.ceil(count / unit) * unit
