"""Runs a prompt search's trials on Ray Tune, under ASHA.

The search's own journal is what a sweep resumes from, so Tune keeps nothing and needs no shared storage.
"""

import io
import signal
import time
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from dataclasses import dataclass
from functools import partial
from tempfile import TemporaryDirectory
from types import SimpleNamespace
from typing import Any

import ray
from ray import tune
from ray.tune.schedulers import ASHAScheduler, TrialScheduler

from pgcl_dist.cluster.session import is_private
from pgcl_dist.cluster.sharing import SharedFolder
from pgcl_dist.cluster.workers import Workers, wait_for
from pgcl_dist.config import Config
from pgcl_dist.console import say
from pgcl_dist.encoder.embedding import embeddings_folder, open_embeddings
from pgcl_dist.encoder.frozen import FrozenEncoder
from pgcl_dist.errors import PGCLError
from pgcl_dist.evaluation.tasks import task_of
from pgcl_dist.graph.store import GraphStore
from pgcl_dist.pipeline import Pipeline
from pgcl_dist.process import environment, keeping_handler, log_level
from pgcl_dist.sweep.journal import Trial
from pgcl_dist.sweep.objective import REDUCTION, Objective, Progress
from pgcl_dist.sweep.search import PromptSearch

MIN_ROUNDS = 8  # trials that start together learn nothing from each other
CHECK_EVERY_S = 1.0
RESUME_HINT = "Finished trials are kept; repeat the command to resume."
TUNE_SETTINGS = {
    "TUNE_DISABLE_AUTO_CALLBACK_LOGGERS": "1",
    "TUNE_GLOBAL_CHECKPOINT_S": "1000000",
    "TUNE_DISABLE_STRICT_METRIC_CHECKING": "1",  # a failed trial has no score
}


def run_trials(search: PromptSearch, frozen: FrozenEncoder, store: GraphStore) -> None:
    """Run what is left of `search` on the connected Ray. The embeddings of `store` are in the cache."""
    config = search.config
    concurrency = min(config.sweep.concurrency or search.remaining // MIN_ROUNDS, search.remaining) or 1
    wanted = Workers(concurrency, config.cluster.cpus_per_worker or 1, 0)
    worker = wait_for(wanted, config.cluster.wait_seconds, fewest=1)
    if is_private():  # elsewhere Tune goes on asking for the rest, and uses nodes that come late
        concurrency = worker.count
    inputs = _TrialInputs(
        frozen,
        SharedFolder(store.path),
        SharedFolder(embeddings_folder(frozen, store)),
        config,
        search.objective,
        worker,
    )
    searcher = _Searcher(search)
    with TemporaryDirectory() as scratch, _quiet_tune(), keeping_handler(signal.SIGINT):
        results = tune.Tuner(
            tune.with_resources(tune.with_parameters(_PromptTrial, inputs=inputs), {"cpu": worker.cpus}),
            tune_config=tune.TuneConfig(
                search_alg=searcher,
                scheduler=_ResumableASHA(search, searcher),
                num_samples=search.remaining + config.cluster.max_failures,
                max_concurrent_trials=concurrency,
                reuse_actors=True,
                trial_dirname_creator=lambda trial: trial.trial_id,
            ),
            run_config=tune.RunConfig(
                storage_path=scratch,
                verbose=0,
                callbacks=[_WorkerTimeout(worker.cpus, config.cluster.wait_seconds)],
                checkpoint_config=tune.CheckpointConfig(checkpoint_at_end=False),
                failure_config=tune.FailureConfig(max_failures=config.cluster.max_failures),
            ),
        ).fit()
    if searcher.error:
        raise searcher.error
    if searcher.has_crashed:
        cause = getattr(results.errors[-1], "cause", None) or results.errors[-1]
        raise PGCLError(f"A trial kept crashing: {cause!r}. {RESUME_HINT}")
    if searcher.running or searcher.lost or search.has_more():
        say(RESUME_HINT)
        raise KeyboardInterrupt  # Tune caught it, in order to free its workers


@dataclass(frozen=True)
class _TrialInputs:
    """What each worker gets once. The graph and the embeddings are mapped, not copied."""

    frozen: FrozenEncoder
    graph: SharedFolder
    embeddings: SharedFolder
    config: Config
    objective: Objective
    worker: Workers


class _PromptTrial(tune.Trainable):
    """One worker runs trial after trial, and keeps the views that they share."""

    def setup(self, config: dict[str, Any], inputs: _TrialInputs) -> None:  # type: ignore[override]
        inputs.worker.enter()
        store, embeddings = GraphStore(inputs.graph.local()), open_embeddings(inputs.embeddings.local())
        self._pipeline = Pipeline(inputs.frozen, task_of(inputs.config, store), store, embeddings=embeddings)
        self._objective = inputs.objective
        self.reset_config(config)

    def reset_config(self, new_config: dict[str, Any]) -> bool:
        self._stages = self._objective.run(
            partial(self._pipeline.evaluate, prompt=new_config["prompt"], references=False)
        )
        return True

    def step(self) -> dict[str, Any]:
        progress = next(self._stages)
        if progress.error:
            return {"progress": progress, "done": True}
        score = progress.curve[-1][self._objective.metric]
        is_last = len(progress.curve) == len(self._objective.splits.stages)
        return {"progress": progress, "done": is_last, **_rung(len(progress.curve), score)}

    def cleanup(self) -> None:
        # Ray sends SIGTERM to a worker that is already leaving, and its handler then prints a traceback.
        signal.signal(signal.SIGTERM, signal.SIG_DFL)


def _rung(stage: int, score: float) -> dict[str, float]:
    return {"budget": REDUCTION ** (stage - 1), "score": score}


class _Searcher(tune.search.Searcher):
    """Tune's `OptunaSearch` would tell Optuna a stopped trial's mean over a few tasks as if it were final."""

    def __init__(self, search: PromptSearch) -> None:
        super().__init__("score", "max")
        self._search, self._retries, self.has_crashed = search, search.config.cluster.max_failures, False
        self.running: dict[str, Trial] = {}
        self.lost: list[Trial] = []
        self.error: Exception | None = None

    def suggest(self, trial_id: str) -> dict[str, Any] | str | None:  # type: ignore[override]
        if self.error or self.has_crashed:
            return self.FINISHED
        trial = self.lost.pop() if self.lost else self._search.next_trial()
        if trial is None:
            return None if self.running else self.FINISHED  # a running trial may yet be lost
        self.running[trial_id] = trial
        return {"prompt": self._search.prompt(trial)}

    def on_trial_complete(
        self, trial_id: str, result: dict[str, Any] | None = None, error: bool = False
    ) -> None:
        if error or not result:
            # Tune retries a running trial, but not one whose reused worker died before it began.
            self.lost.append(self.running.pop(trial_id))
            self._retries -= 1
            self.has_crashed = self._retries < 0
            return
        progress: Progress = result["progress"]
        try:
            self._search.finish(self.running.pop(trial_id), progress)
        except (PGCLError, OSError) as failure:  # Tune would blame the trial for a full disk, and go on
            self.error = failure

    def __getstate__(self) -> dict[str, Any]:
        return {}  # Tune pickles its searcher for a restore that never comes, and a search holds open files


class _ResumableASHA(ASHAScheduler):
    """ASHA that knows the trials of earlier runs, and never stops an anchor."""

    def __init__(self, search: PromptSearch, searcher: _Searcher) -> None:
        last = REDUCTION ** (len(search.objective.splits.stages) - 1)
        super().__init__("budget", "score", "max", max_t=last, reduction_factor=REDUCTION)
        self._running = searcher.running
        for trial in search.earlier:
            # ASHA reads a trial's id only, and nothing of the controller.
            stand_in: Any = SimpleNamespace(trial_id=f"earlier-{trial.number}")
            self.on_trial_add(stand_in, stand_in)
            for stage, score in enumerate(trial.scores(search.objective.metric), 1):
                super().on_trial_result(stand_in, stand_in, _rung(stage, score))

    def on_trial_result(self, tune_controller: Any, trial: Any, result: dict[str, Any]) -> str:
        decision = super().on_trial_result(tune_controller, trial, result)
        return TrialScheduler.CONTINUE if self._running[trial.trial_id].is_anchor else decision


class _WorkerTimeout(tune.Callback):
    """Ends a sweep that has had no room on any node for `seconds`. Tune itself would wait for ever."""

    def __init__(self, cpus: float, seconds: float) -> None:
        self._cpus, self._seconds, self._other_groups = cpus, seconds, _placed_groups()
        self._next_check = 0.0
        self._deadline: float | None = None

    def on_step_begin(self, iteration: int, trials: list[Any], **info: Any) -> None:
        if (now := time.monotonic()) < self._next_check:
            return
        self._next_check = now + CHECK_EVERY_S
        # Not the trials' states: one that is still fetching a large graph is pending too.
        if _placed_groups() - self._other_groups:
            self._deadline = None
        elif self._deadline is None:
            self._deadline = now + self._seconds
            if ray.available_resources().get("CPU", 0) < self._cpus:  # else Tune is only about to ask
                say(f"No node has room for a trial. Waiting up to {self._seconds:g} s.")
        elif now > self._deadline:
            raise PGCLError(
                f"No node has had room for a trial for {self._seconds:g} s (cluster.wait_seconds): "
                f"the cluster's workers are lost or busy. {RESUME_HINT}"
            )


def _placed_groups() -> set[str]:
    """This job's placement groups that hold resources. A group's id ends in its job's."""
    job, groups = ray.get_runtime_context().get_job_id(), ray.util.placement_group_table()
    return {id for id, group in groups.items() if group["state"] == "CREATED" and id.endswith(job)}


@contextmanager
def _quiet_tune() -> Iterator[None]:
    """Tune's messages advise `Tuner.restore`."""
    # It prints tables even at verbose=0.
    with environment(TUNE_SETTINGS), log_level("ray.tune", "CRITICAL"), redirect_stdout(io.StringIO()):
        yield
