"""Runs the trials of a search on Ray Tune, and stops the weak ones early with ASHA.

The caller proposes the trials and stores their results, so Tune keeps nothing and needs no shared storage.
"""

import io
import signal
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, redirect_stdout
from dataclasses import dataclass
from tempfile import TemporaryDirectory
from types import SimpleNamespace
from typing import Any, NamedTuple, Protocol

import ray
from ray import tune
from ray.tune.schedulers import ASHAScheduler, TrialScheduler

from pgcl_dist.cluster.session import is_private
from pgcl_dist.cluster.workers import Workers, wait_for
from pgcl_dist.config import ClusterConfig
from pgcl_dist.console import say
from pgcl_dist.errors import PGCLError
from pgcl_dist.process import environment, keeping_handler, log_level

CHECK_EVERY_S = 1.0
RESUME_HINT = "Finished trials are kept; repeat the command to resume."
TUNE_SETTINGS = {
    "TUNE_DISABLE_AUTO_CALLBACK_LOGGERS": "1",
    "TUNE_GLOBAL_CHECKPOINT_S": "1000000",
    "TUNE_DISABLE_STRICT_METRIC_CHECKING": "1",  # a failed trial has no score
}


Scorer = Callable[[Any], Iterator[tuple[float | None, Any]]]
"""Runs one trial on a worker. After each stage it yields the score, or None if it failed, and a report."""


class Search(Protocol):
    """The driver's side of a search. A trial is whatever `next_trial` returns."""

    remaining: int
    """At most this many trials are left."""

    def has_more(self) -> bool: ...

    def next_trial(self) -> Any | None: ...

    def arguments(self, trial: Any) -> Any:
        """What the `Scorer` is called with."""

    def may_stop(self, trial: Any) -> bool: ...

    def finish(self, trial: Any, report: Any) -> None:
        """Take the last report of a trial that has ended or was stopped."""


class EarlyStopping(NamedTuple):
    """After each of `num_stages` stages, one trial in `reduction` goes on."""

    num_stages: int
    reduction: int
    earlier: Sequence[Sequence[float]]
    """The scores by stage of the trials that ran before, which new trials compete with."""

    def rung(self, stage: int, score: float) -> dict[str, float]:
        return {"budget": self.reduction ** (stage - 1), "score": score}


def run_trials(
    search: Search,
    make_scorer: Callable[[], Scorer],
    stopping: EarlyStopping,
    concurrency: int,
    cluster: ClusterConfig,
) -> None:
    """Run what is left of `search` on the connected Ray, up to `concurrency` trials at once.

    `make_scorer` is sent to each worker and called there once, so that its trials can share their work.
    """
    worker = wait_for(Workers(concurrency, cluster.cpus_per_worker or 1, 0), cluster.wait_seconds, fewest=1)
    if is_private():  # elsewhere Tune goes on asking for the rest, and uses nodes that come late
        concurrency = worker.count
    inputs = _WorkerInputs(make_scorer, stopping, worker)
    searcher = _Searcher(search, cluster.max_failures)
    with TemporaryDirectory() as scratch, _quiet_tune(), keeping_handler(signal.SIGINT):
        results = tune.Tuner(
            tune.with_resources(tune.with_parameters(_StagedTrial, inputs=inputs), {"cpu": worker.cpus}),
            tune_config=tune.TuneConfig(
                search_alg=searcher,
                scheduler=_ResumableASHA(stopping, searcher),
                num_samples=search.remaining + cluster.max_failures,
                max_concurrent_trials=concurrency,
                reuse_actors=True,
                trial_dirname_creator=lambda trial: trial.trial_id,
            ),
            run_config=tune.RunConfig(
                storage_path=scratch,
                verbose=0,
                callbacks=[_WorkerTimeout(worker.cpus, cluster.wait_seconds)],
                checkpoint_config=tune.CheckpointConfig(checkpoint_at_end=False),
                failure_config=tune.FailureConfig(max_failures=cluster.max_failures),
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
class _WorkerInputs:
    """What each worker gets once."""

    make_scorer: Callable[[], Scorer]
    stopping: EarlyStopping
    worker: Workers


class _StagedTrial(tune.Trainable):
    """One worker, which runs trial after trial. A step is one stage."""

    def setup(self, config: dict[str, Any], inputs: _WorkerInputs) -> None:  # type: ignore[override]
        inputs.worker.enter()
        self._scorer, self._stopping = inputs.make_scorer(), inputs.stopping
        self.reset_config(config)

    def reset_config(self, new_config: dict[str, Any]) -> bool:
        self._stages = enumerate(self._scorer(new_config["arguments"]), 1)
        return True

    def step(self) -> dict[str, Any]:
        stage, (score, report) = next(self._stages)
        if score is None:
            return {"report": report, "done": True}
        is_last = stage == self._stopping.num_stages
        return {"report": report, "done": is_last, **self._stopping.rung(stage, score)}

    def cleanup(self) -> None:
        # Ray sends SIGTERM to a worker that is already leaving, and its handler then prints a traceback.
        signal.signal(signal.SIGTERM, signal.SIG_DFL)


class _Searcher(tune.search.Searcher):
    """Tune's `OptunaSearch` would tell Optuna a stopped trial's mean over a few tasks as if it were final."""

    def __init__(self, search: Search, retries: int) -> None:
        super().__init__("score", "max")
        self._search, self._retries, self.has_crashed = search, retries, False
        self.running: dict[str, Any] = {}
        self.lost: list[Any] = []
        self.error: Exception | None = None

    def suggest(self, trial_id: str) -> dict[str, Any] | str | None:  # type: ignore[override]
        if self.error or self.has_crashed:
            return self.FINISHED
        trial = self.lost.pop() if self.lost else self._search.next_trial()
        if trial is None:
            return None if self.running else self.FINISHED  # a running trial may yet be lost
        self.running[trial_id] = trial
        return {"arguments": self._search.arguments(trial)}

    def may_stop(self, trial_id: str) -> bool:
        return self._search.may_stop(self.running[trial_id])

    def on_trial_complete(
        self, trial_id: str, result: dict[str, Any] | None = None, error: bool = False
    ) -> None:
        if error or not result:
            # Tune retries a running trial, but not one whose reused worker died before it began.
            self.lost.append(self.running.pop(trial_id))
            self._retries -= 1
            self.has_crashed = self._retries < 0
            return
        try:
            self._search.finish(self.running.pop(trial_id), result["report"])
        except (PGCLError, OSError) as failure:  # Tune would blame the trial for a full disk, and go on
            self.error = failure

    def __getstate__(self) -> dict[str, Any]:
        return {}  # Tune pickles its searcher for a restore that never comes, and a search holds open files


class _ResumableASHA(ASHAScheduler):
    """ASHA that knows the trials of earlier runs, and stops only those that the search lets it."""

    def __init__(self, stopping: EarlyStopping, searcher: _Searcher) -> None:
        last = stopping.reduction ** (stopping.num_stages - 1)
        super().__init__("budget", "score", "max", max_t=last, reduction_factor=stopping.reduction)
        self._searcher = searcher
        for number, scores in enumerate(stopping.earlier):
            # ASHA reads a trial's id only, and nothing of the controller.
            earlier: Any = SimpleNamespace(trial_id=f"earlier-{number}")
            self.on_trial_add(earlier, earlier)
            for stage, score in enumerate(scores, 1):
                super().on_trial_result(earlier, earlier, stopping.rung(stage, score))

    def on_trial_result(self, tune_controller: Any, trial: Any, result: dict[str, Any]) -> str:
        decision = super().on_trial_result(tune_controller, trial, result)
        return decision if self._searcher.may_stop(trial.trial_id) else TrialScheduler.CONTINUE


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
