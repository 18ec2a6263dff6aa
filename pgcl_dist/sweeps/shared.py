"""A shared sweep: one trial is one setting on all the datasets, and each is scored under the others' choice.

Each dataset's journal keeps its own scores. They are all the state there is: a resumed sweep runs its
searches from the start, and scores only what the journals lack.
"""

import json
from collections.abc import Callable, Generator, Iterator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import Any

import numpy as np

from pgcl_dist.config import PromptConfig, flatten, load_config
from pgcl_dist.console import counted, progress, say
from pgcl_dist.errors import PGCLError
from pgcl_dist.evaluation.tasks import task_of
from pgcl_dist.ops.rows import RowMapper
from pgcl_dist.pipeline import Pipeline
from pgcl_dist.storage.cache import cache_dir
from pgcl_dist.sweeps.dataset import DatasetSearch, run_on_ray
from pgcl_dist.sweeps.halving import NUM_COMBINED, Job, Neighbourhood, successive_halving
from pgcl_dist.sweeps.journal import SearchedEncoder, Trial
from pgcl_dist.sweeps.scoring import (
    DEFAULT,
    Progress,
    Setup,
    SignificanceTest,
    significance_test,
    trials_by_settings,
)
from pgcl_dist.sweeps.search import next_encoder
from pgcl_dist.sweeps.space import PROMPT, Values

Report = list[tuple[int, Progress]]
"""A job's progress on each dataset. It is no mapping, since Tune would flatten one."""


@dataclass(frozen=True)
class Work:
    """What a worker gets of a job."""

    encoder: int
    prompt: PromptConfig
    curves: dict[int, list[dict[str, float]]]
    """The trial's so far, on each dataset that lacks the stage."""


def shared_scorer(
    setups: Mapping[int, Sequence[Setup]],
) -> Callable[[Work], Iterator[tuple[float, Report]]]:
    """A worker's function from a job to each dataset's progress. `setups` are by encoder and dataset."""

    @cache
    def pipeline(encoder: int, dataset: int) -> Pipeline:
        # The views are mapped from the cache, so all workers of a node share one copy of every graph's.
        return setups[encoder][dataset].pipeline(RowMapper(cache_dir("views")))

    def score(work: Work) -> Iterator[tuple[float, Report]]:
        found = []
        for dataset, curve in work.curves.items():
            evaluate = partial(pipeline(work.encoder, dataset).evaluate, prompt=work.prompt, references=False)
            found.append((dataset, setups[work.encoder][dataset].objective.next_stage(evaluate, curve)))
        yield 0.0, found  # Tune stops nothing here, so it needs no score

    return score


class SharedSearch:
    """Runs a search without each family, and one with all, in step. It is the `Search` of `cluster.tuning`.

    A job that any search asks for is scored on all datasets. A search sees only the jobs that it asked for.
    """

    def __init__(self, datasets: Sequence[DatasetSearch], encoders: Sequence[int]) -> None:
        """`encoders` are the numbers of those that work on every dataset."""
        self.datasets, self._plan = datasets, (plan := datasets[0].plan)
        self._trials = [dict(trials_by_settings(dataset.journal)) for dataset in datasets]
        self._encoders = [encoder.values for encoder in datasets[0].journal.state.encoders]
        self._task, sweep = task_of(plan.config, plan.store), plan.config.sweep
        self._num_stages = len(plan.objective.splits.stages)
        spelled_out, axes = plan.space.searched(self._task, {}), plan.space.prompt
        # A default among choices may follow the graph, so only those of ranges are spelled out.
        ranges = {key: value for key, value in spelled_out.items() if key in axes and not axes[key].choices}
        near = Neighbourhood(
            axes, flatten(plan.config) | ranges, [self._encoders[number] for number in encoders]
        )
        self.drawn = near.draw(sweep.num_samples, plan.config.seed)
        # On small pools a combined trial would fit their noise, which the test of its lead cannot allow for.
        combine = near.combine if sweep.families else None
        self._searches: dict[str | None, Generator[list[Job], None, list[str]]] = {
            family: successive_halving(
                self.drawn, partial(self._score, family), self._num_stages, sweep.reduction, combine
            )
            for family in (None, *(dataset.plan.family for dataset in datasets))
        }
        self._finalists: dict[str | None, list[str]] = {}
        self._waiting: list[Job] = []
        self._running: set[Job] = set()
        self.remaining = self._num_stages * (len(self.drawn) + NUM_COMBINED * len(self._searches))
        self.listeners: list[Callable[[Job], None]] = []

    def has_more(self) -> bool:
        """Begins the next wave once the last one has ended."""
        while self._searches and not (self._waiting or self._running):
            jobs: list[Job] = []
            for family, search in list(self._searches.items()):
                try:
                    jobs += next(search)
                except StopIteration as end:
                    self._finalists[family] = end.value
                    del self._searches[family]
            self._waiting = [job for job in dict.fromkeys(jobs) if self._lacking(job)]
        return bool(self._waiting)

    def next_trial(self) -> Job | None:
        if not self.has_more():
            return None
        self._running.add(job := self._waiting.pop(0))
        return job

    def arguments(self, job: Job) -> Work:
        encoder, values = self._split(job[0])
        return Work(encoder, load_config(self._plan.config, values).prompt, self._lacking(job))

    def may_stop(self, job: Job) -> bool:
        return False

    def finish(self, job: Job, found: Report) -> None:
        """Write a job's scores to the datasets' journals."""
        key, (encoder, values) = job[0], self._split(job[0])
        searched = self._plan.space.searched(self._task, json.loads(key))
        for dataset, done in found:
            trials = self._trials[dataset]
            number = 0 if key == DEFAULT else 1 + max((trial.number for trial in trials.values()), default=0)
            before = trials.get(key) or Trial(number, encoder, values, searched, key == DEFAULT)
            is_complete = len(done.curve) == self._num_stages
            trials[key] = replace(
                before,
                state="failed" if done.error else "complete" if is_complete else "stopped",
                curve=done.curve,
                seconds=before.seconds + done.seconds,
                error=done.error,
                resampled=done.resampled,
            )
            self.datasets[dataset].journal.add(trials[key])
        self._running.remove(job)
        for listener in self.listeners:
            listener(job)

    def verdict(self, without: str | None = None) -> SignificanceTest:
        """What all families choose, or all but the one named. The search must have ended."""
        plan, voters = self._plan, self._voters(without)
        trials = [{key: self._trials[dataset][key] for key in self._finalists[without]} for dataset in voters]
        labels = sum(self.datasets[dataset].plan.objective.splits.labels_read for dataset in voters)
        return significance_test(trials, plan.objective.metric, plan.config.sweep.margin, labels)

    def mean_trials(self) -> dict[str, Trial]:
        """The trials that all datasets met, by their keys, with their mean scores."""
        means = {}
        for key, first in self._trials[0].items():
            if all(key in trials for trials in self._trials):
                own = [trials[key] for trials in self._trials]
                curve = [
                    {name: float(np.mean([point[name] for point in points])) for name in points[0]}
                    for points in zip(*(trial.curve for trial in own), strict=False)
                ]
                shortest, seconds = (
                    min(own, key=lambda trial: (len(trial.curve), not trial.error)),
                    sum(trial.seconds for trial in own),
                )
                means[key] = replace(
                    first, state=shortest.state, error=shortest.error, curve=curve, seconds=seconds
                )
        return means

    def _voters(self, without: str | None) -> list[int]:
        return [number for number, dataset in enumerate(self.datasets) if dataset.plan.family != without]

    def _score(self, without: str | None, key: str, stage: int) -> float | None:
        curves = [self._trials[dataset][key].curve for dataset in self._voters(without)]
        if any(len(curve) <= stage for curve in curves):
            return None
        return float(np.mean([self._plan.objective.stage_score(curve, stage) for curve in curves]))

    def _lacking(self, job: Job) -> dict[int, list[dict[str, float]]]:
        key, stage = job
        found = {dataset: trials.get(key) for dataset, trials in enumerate(self._trials)}
        return {
            dataset: trial.curve if trial else []
            for dataset, trial in found.items()
            if trial is None or (len(trial.curve) == stage and not trial.error)
        }

    def _split(self, key: str) -> tuple[int, Values]:
        """A trial's encoder, and what it changes of the prompt."""
        settings: dict[str, Any] = json.loads(key)
        values = {name: settings.pop(name) for name in list(settings) if name.startswith(PROMPT)}
        return self._encoders.index(settings), values


def finished_search(datasets: Sequence[DatasetSearch], ray_session: ExitStack) -> SharedSearch:
    """Pre-train the encoders, and score what the journals lack in one Tune run. Ray joins `ray_session`."""
    config, numbers = datasets[0].plan.config, range(_draw_encoders(datasets))
    search = SharedSearch(datasets, numbers)
    say(f"Searching {len(datasets)} datasets together: {counted(len(search.drawn), 'trial')}.")
    if not search.has_more():
        return search
    from pgcl_dist.cluster.session import connect

    ray_session.enter_context(connect(config.cluster))
    setups = {}
    for number in numbers:
        prepared = [setup for dataset in datasets if (setup := dataset.prepare(number))]
        if len(prepared) == len(datasets):
            setups[number] = prepared
    search = SharedSearch(datasets, list(setups))
    if search.has_more():
        with progress("Searching, first stage", len(search.drawn)) as advance:
            search.listeners.append(lambda job: advance(job[1] == 0))
            run_on_ray(search, partial(shared_scorer, setups), config, 1, [])
    return search


def _draw_encoders(datasets: Sequence[DatasetSearch]) -> int:
    """Give every journal the same encoders, and return their number."""
    first = max(datasets, key=lambda dataset: len(dataset.journal.state.encoders))
    plan, encoders = first.plan, first.journal.state.encoders
    while len(encoders) < plan.space.num_encoders:
        if (values := next_encoder(plan.config, plan.space, first.journal, plan.objective.metric)) is None:
            break
        encoders.append(SearchedEncoder(values))
    for dataset in datasets:
        own = dataset.journal.state.encoders
        if any(mine.values != other.values for mine, other in zip(own, encoders, strict=False)):
            raise PGCLError(
                f"{dataset.plan.name} was begun with other encoders than {plan.name}. "
                "Set out= to a new folder."
            )
        own += [SearchedEncoder(encoder.values) for encoder in encoders[len(own) :]]
        dataset.journal.save()
    return len(encoders)
