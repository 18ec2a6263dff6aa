"""A sweep's trials as runs nested under its own: the searched settings, the scores, and nothing else."""

from functools import cached_property

from pgcl_dist.tracking.library import MlflowClient, entities
from pgcl_dist.tracking.run import DATASET, PARENT, SOURCE_TAGS, TrialRecord
from pgcl_dist.tracking.store import log_dataset

NUMBER, WINNER, WINNER_NOTE = "trial.number", "trial.winner", " (winner)"


class TrialRuns:
    """Four requests a trial. One that an earlier process sent is not sent again."""

    def __init__(self, store: MlflowClient, parent: str) -> None:
        self._store, self._parent = store, parent

    def send(self, trial: TrialRecord, ended_ms: int) -> None:
        """A trial that was sent is sent again to say that it has won."""
        if trial.number not in self._sent:
            tags = {
                **trial.tags,
                **SOURCE_TAGS,
                PARENT: self._parent,
                "stage": "trial",
                NUMBER: str(trial.number),
            }
            began_ms = ended_ms - int(1000 * trial.seconds)
            run = self._store.create_run(self._experiment, began_ms, tags, _name(trial))
            self._sent[trial.number] = run.info.run_id, False
        run_id, is_ended = self._sent[trial.number]
        if trial.is_winner:
            self._mark_winner(run_id, _name(trial))
        if is_ended:
            return
        metrics = [entities.Metric(name, value, ended_ms, 0) for name, value in trial.metrics.items()]
        self._store.log_batch(run_id, metrics, [entities.Param(*param) for param in trial.params.items()])
        log_dataset(self._store, run_id, trial.tags)
        status = "FAILED" if trial.has_failed else "KILLED" if trial.was_stopped else "FINISHED"
        self._store.set_terminated(run_id, status, ended_ms)
        self._sent[trial.number] = run_id, True

    def _mark_winner(self, run_id: str, name: str) -> None:
        """A sweep that was given more trials may have had another winner."""
        query = f"tags.`{PARENT}` = '{self._parent}' and tags.`{WINNER}` = 'true'"
        for earlier in self._store.search_runs([self._experiment], query):
            self._store.delete_tag(earlier.info.run_id, WINNER)
            self._store.update_run(earlier.info.run_id, name=earlier.info.run_name.removesuffix(WINNER_NOTE))
        self._store.set_tag(run_id, WINNER, "true")
        self._store.update_run(run_id, name=name + WINNER_NOTE)

    @cached_property
    def _experiment(self) -> str:
        return self._store.get_run(self._parent).info.experiment_id

    @cached_property
    def _sent(self) -> dict[int, tuple[str, bool]]:
        """Each trial's run, and whether that was ended."""
        query = f"tags.`{PARENT}` = '{self._parent}' and tags.stage = 'trial'"
        runs = self._store.search_runs([self._experiment], query, max_results=50_000)
        return {int(run.data.tags[NUMBER]): (run.info.run_id, run.info.status != "RUNNING") for run in runs}


def _name(trial: TrialRecord) -> str:
    note = " (default)" if trial.number == 0 else " (stopped early)" if trial.was_stopped else ""
    return f"{trial.tags[DATASET]} trial {trial.number}{note}"
