"""A sweep's trials as runs nested under its own: the searched settings, the scores, and nothing else."""

import time
from collections.abc import Mapping, Sequence
from functools import cached_property, partial

from mlflow.entities import Metric, Param
from mlflow.utils.mlflow_tags import MLFLOW_PARENT_RUN_ID, MLFLOW_RUN_NOTE, MLFLOW_SOURCE_NAME

from pgcl_dist.config import TrackingConfig
from pgcl_dist.search.journal import Trial
from pgcl_dist.search.results import DatasetSweep, shown, words
from pgcl_dist.storage.remote import without_secrets
from pgcl_dist.tracking.outbox import Outbox
from pgcl_dist.tracking.run import Run
from pgcl_dist.tracking.store import client, tracking_uri

NUMBER = "trial.number"


class TrialLog:
    """Sends from a thread, three requests a trial. One that an earlier process sent is not sent again."""

    def __init__(self, config: TrackingConfig, parent: str, tasks_seen: Sequence[int]) -> None:
        self._store, self._parent, self._tasks_seen = client(config), parent, tasks_seen
        self._outbox = Outbox(
            f"MLflow at {without_secrets(tracking_uri(config))}", probe=partial(self._store.get_run, parent)
        )

    def add(self, trial: Trial, tags: Mapping[str, str]) -> None:
        self._outbox.put(partial(self._send, trial, tags, time.time()))

    def close(self) -> None:
        self._outbox.close()

    @cached_property
    def _experiment(self) -> str:
        return self._store.get_run(self._parent).info.experiment_id

    @cached_property
    def _sent(self) -> dict[int, tuple[str, bool]]:
        """Each trial's run, and whether that was ended."""
        query = f"tags.`{MLFLOW_PARENT_RUN_ID}` = '{self._parent}' and tags.stage = 'trial'"
        runs = self._store.search_runs([self._experiment], query, max_results=50_000)
        return {int(run.data.tags[NUMBER]): (run.info.run_id, run.info.status != "RUNNING") for run in runs}

    def _send(self, trial: Trial, tags: Mapping[str, str], ended: float) -> None:
        if trial.number not in self._sent:
            started, name = (
                int(1000 * (ended - trial.seconds)),
                f"trial {trial.number}" if trial.number else "default",
            )
            run = self._store.create_run(self._experiment, started, {**tags, **self._tags(trial)}, name)
            self._sent[trial.number] = run.info.run_id, False
        run_id, is_ended = self._sent[trial.number]
        if is_ended:
            return
        params = [Param(key, shown(value)) for key, value in trial.searched.items()]
        points = zip(self._tasks_seen, trial.curve, strict=False)
        metrics = [
            Metric(name, value, int(1000 * ended), step) for step, p in points for name, value in p.items()
        ]
        self._store.log_batch(run_id, metrics, params)
        self._store.set_terminated(run_id, "FAILED" if trial.error else "FINISHED", int(1000 * ended))

    def _tags(self, trial: Trial) -> dict[str, str]:
        return {
            MLFLOW_PARENT_RUN_ID: self._parent,
            MLFLOW_SOURCE_NAME: "pgcl",
            "stage": "trial",
            NUMBER: str(trial.number),
            "trial.state": trial.state,
            **({"trial.error": trial.error} if trial.error else {}),
        }


def describe_sweep(run: Run, result: DatasetSweep) -> None:
    """The top of the leaderboard as the run's description. A table there would not wrap."""
    read = f"{result.labels_read:,} {'validation edges' if result.is_link else 'labels'}"
    summary = (
        f"Trial {result.winner} won, of {len(result.trials)}. This run has its scores on fresh tasks. "
        f"The best trials by `{result.metric}` on the {read} that the search read:"
    )
    leaders = [
        f"{rank}. **{trial.scores(result.metric)[-1]:.1f}** trial {trial.number}: `{words(trial.searched)}`"
        for rank, trial in enumerate(result.leaders, 1)
    ]
    run.set_tags({MLFLOW_RUN_NOTE: "\n".join([summary, "", *leaders])})
