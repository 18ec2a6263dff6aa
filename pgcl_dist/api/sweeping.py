"""`sweep`: search the settings on each dataset, then score the winner once on fresh tasks."""

from contextlib import ExitStack
from dataclasses import replace
from typing import Any

import pyarrow as pa

from pgcl_dist.api.addresses import ENCODER, find_encoder
from pgcl_dist.api.devices import pipeline_of
from pgcl_dist.api.evaluation import score
from pgcl_dist.api.own_graph import keep_graph
from pgcl_dist.api.pretraining import pretraining
from pgcl_dist.api.records import encoder_tags, log_config
from pgcl_dist.api.run_encoders import register
from pgcl_dist.api.sources import Source, split_sources
from pgcl_dist.api.sweep_plan import SweepPlan, plan_sweeps
from pgcl_dist.config import Config, flatten, load_config
from pgcl_dist.console import progress, say
from pgcl_dist.errors import PGCLError
from pgcl_dist.model.frozen import FrozenEncoder, load_encoder
from pgcl_dist.search.importance_plot import importance_plot
from pgcl_dist.search.journal import Journal, SearchedEncoder, Trial
from pgcl_dist.search.prompt_search import PromptSearch, best_first, choose_winner, next_encoder
from pgcl_dist.search.proposals import importances
from pgcl_dist.search.results import (
    IMPORTANCE,
    LEADERBOARD,
    RECIPE,
    DatasetSweep,
    SweepResult,
    description,
    leaderboard,
    recipe,
    shown,
    words,
)
from pgcl_dist.storage.files import atomic_file
from pgcl_dist.storage.remote import child, without_secrets
from pgcl_dist.storage.staging import StagedFolder, staged_folder
from pgcl_dist.tables.output import write_table
from pgcl_dist.tasks.registry import task_of
from pgcl_dist.tracking import Run, TrialRecord, start_run
from pgcl_dist.tracking.run import DESCRIPTION

SCORES_RECEIPT = "uploaded.scores"


def sweep(*sources: Source, **settings: Any) -> SweepResult:
    """Search `sweep.space` on each of `sweep.datasets`, or resume doing so. With no arguments, on the demo.

    Args:
        *sources, **settings: As for `run`.

    Example:
        >>> (cora,) = sweep("data.name=Cora", "sweep.num_samples=20").datasets
        >>> cora.settings, cora.metrics["accuracy"], cora.encoder
    """
    plans = plan_sweeps(*split_sources(sources, settings))
    with ExitStack() as ray_session:  # opened by the first dataset that has trials left
        return SweepResult([_sweep_dataset(plan, ray_session) for plan in plans])


def _sweep_dataset(plan: SweepPlan, ray_session: ExitStack) -> DatasetSweep:
    with staged_folder(plan.out) as folder:
        journal = Journal(folder, plan.identity)
        tags = {"stage": "sweep", "dataset": plan.store.name, "scored_on": "fresh tasks"}
        name = f"{plan.store.name} {plan.config.task.kind} sweep"
        with start_run(plan.config.tracking, name, resume=journal.state.run_id, tags=tags) as run:
            journal.state.run_id = run.id or journal.state.run_id
            journal.save()
            plan = replace(plan, config=keep_graph(folder, plan.config))
            search = _DatasetSearch(plan, folder, journal, run)
            search.run_trials(ray_session)
            return search.result()


class _DatasetSearch:
    """Each encoder in turn is pre-trained and its prompts searched. Then the winner is scored."""

    def __init__(self, plan: SweepPlan, folder: StagedFolder, journal: Journal, run: Run) -> None:
        self._plan, self._folder, self._journal, self._run = plan, folder, journal, run
        self._metric, self._resumed = plan.objective.metric, len(journal.trials)
        self._notes = [*plan.space.notes, *plan.objective.splits.notes]

    def run_trials(self, ray_session: ExitStack) -> None:
        plan, encoders = self._plan, self._journal.state.encoders
        kept = f", {self._resumed} of them already done" if self._resumed else ""
        say(f"{plan.store.name}: {plan.config.sweep.num_samples} trials{kept}.")
        for trial in self._journal.trials:
            self._log_trial(trial)  # the store may have been away when it ended
        for number in range(plan.space.num_encoders):
            if number == len(encoders):
                if (values := next_encoder(plan.config, plan.space, self._journal, self._metric)) is None:
                    break
                encoders.append(SearchedEncoder(values))
                self._journal.save()
            task = task_of(self._config(number), plan.store)
            search = PromptSearch(task, plan.space, plan.objective, self._journal, number)
            if search.has_more():
                self._search_prompts(search, number, ray_session)
            elif self._run.id:
                self._pretrain(number)  # trains nothing, but sends what the store lacks

    def _search_prompts(self, search: PromptSearch, number: int, ray_session: ExitStack) -> None:
        from pgcl_dist.cluster.session import connect
        from pgcl_dist.cluster.tuning import run_trials
        from pgcl_dist.cluster.workers import plan_workers

        config = search.config
        ray_session.enter_context(connect(config.cluster))
        try:
            pipeline = pipeline_of(self._pretrain(number), search.task, search.task.training_graph)
            pipeline.embeddings  # noqa: B018 (computed here once, for all trials)
        except PGCLError as error:
            # An encoder is skipped for its own settings only, not because the cluster has lost nodes.
            if number == 0 or plan_workers(config).capacity() < config.workers:
                raise
            values = self._journal.state.encoders[number].values
            self._notes.append(f"No trial ran on {words(values)}: {error}")
            return
        with progress(f"Searching {self._plan.store.name}", search.remaining) as advance:
            search.listeners += [self._log_trial, lambda _: advance(1)]
            run_trials(search, pipeline.frozen, pipeline.graph)

    def _pretrain(self, number: int) -> FrozenEncoder:
        unregistered = {"tracking.register_as": None}  # that is for the winner's encoder
        config = load_config(self._config(number), unregistered, out=self._encoder_out(number))
        with pretraining(config, self._plan.store, parent=self._run.id) as trained:
            self._journal.state.encoders[number].tags = encoder_tags(trained.frozen, trained.run.id)
        self._journal.save()
        return trained.frozen

    def _log_trial(self, trial: Trial) -> None:
        tags = {"dataset": self._plan.store.name, "scored_on": "search pool", "trial.state": trial.state}
        tags |= self._journal.state.encoders[trial.encoder].tags
        if trial.error:
            tags["trial.error"] = trial.error
        params = {key: shown(value) for key, value in trial.searched.items()}
        metrics = dict(zip(self._plan.objective.splits.tasks_seen, trial.curve, strict=False))
        record = TrialRecord(trial.number, params, metrics, tags, trial.seconds, bool(trial.error))
        self._run.log_trial(record)

    def result(self) -> DatasetSweep:
        plan, trials = self._plan, best_first(self._journal.trials, self._metric)
        winner = choose_winner(trials, self._metric, plan.config.sweep.margin)
        settings = self._journal.state.encoders[winner.encoder].values | winner.values
        config = load_config(plan.config, settings)
        encoder = child(self._encoder_out(winner.encoder), ENCODER)
        final = self._score_once(winner, config, encoder)
        default = next(trial for trial in trials if trial.number == 0)
        if failed := [trial for trial in trials if trial.error]:
            self._notes.append(
                f"{len(failed)} of the trials failed, such as {failed[0].number}: {failed[0].error}"
            )
        # Only the first stage's tasks were seen by every trial.
        first_scores = [(trial.searched, trial.scores(self._metric)[0]) for trial in trials if trial.curve]
        result = DatasetSweep(
            dataset=plan.store.name,
            metric=self._metric,
            metrics=final["metrics"],
            winner=winner.number,
            settings=settings,
            search_score=winner.scores(self._metric)[-1],
            default_search_score=None if default.error else default.scores(self._metric)[-1],
            labels_read=plan.objective.splits.labels_read,
            is_link=config.task.kind == "link",
            config=without_secrets(child(self._folder.address, RECIPE)),
            encoder=without_secrets(encoder),
            run_id=self._run.id,
            resumed_trials=self._resumed,
            notes=[*self._notes, *final["notes"]],
            importances=importances(plan.space.axes, first_scores),
            trials=trials,
        )
        self._publish(result, config)
        return result

    def _score_once(self, winner: Trial, config: Config, encoder: str) -> dict[str, Any]:
        state, store = self._journal.state, self._plan.store
        folder = find_encoder(encoder, config.tracking)
        frozen = load_encoder(folder)
        # A store that was away, or is a new one, gets the same scores again.
        is_logged = not self._run.id or self._run.has_tag(SCORES_RECEIPT, str(winner.number))
        if state.final.get("trial") != winner.number or not is_logged:
            with self._run.receipt(SCORES_RECEIPT, str(winner.number)):
                log_config(self._run, config, store)
                evaluation = score(frozen, task_of(config, store), self._run)
            self._run.set_tags({**state.encoders[winner.encoder].tags, "sweep.winner": winner.number})
            transductive = ["Transductive: prototypes were refined on the unlabelled instances."]
            notes = evaluation.notes + transductive * evaluation.transductive
            state.final = {"trial": winner.number, "metrics": evaluation.metrics, "notes": notes}
            self._journal.save()
        register(frozen, folder, self._run, config)
        return state.final

    def _publish(self, result: DatasetSweep, config: Config) -> None:
        path, rows = self._folder.path, leaderboard(result.trials, self._plan.objective)
        with atomic_file(path / RECIPE) as draft:
            draft.write_text(recipe(config, len(rows), result.labels_read), encoding="utf-8")
        write_table(path / LEADERBOARD, pa.Table.from_pylist(rows))
        for name in (RECIPE, LEADERBOARD):
            self._folder.publish(name)
            self._run.log_text((path / name).read_text(encoding="utf-8"), name)
        if result.importances:
            figure = importance_plot(result.importances, len(rows))
            with atomic_file(path / IMPORTANCE) as draft:
                figure.savefig(draft)
            self._folder.publish(IMPORTANCE)
            self._run.log_figure(figure, IMPORTANCE)
        facts = {"metric": result.metric, "num_samples": len(rows), "labels_read": result.labels_read}
        self._run.log_params(flatten(facts, "sweep."))
        self._run.set_tags({DESCRIPTION: description(result)})

    def _config(self, encoder: int) -> Config:
        return load_config(self._plan.config, self._journal.state.encoders[encoder].values)

    def _encoder_out(self, encoder: int) -> str:
        return child(self._folder.address, f"pretrain-{encoder}")
