"""One dataset's trials: in its folder, on Ray Tune, and under its MLflow run."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace

from pgcl_dist.config import Config, load_config
from pgcl_dist.console import progress, say
from pgcl_dist.encoder.frozen import FrozenEncoder
from pgcl_dist.errors import PGCLError
from pgcl_dist.evaluation.tasks import task_of
from pgcl_dist.runs.devices import pipeline_of
from pgcl_dist.runs.folder import keep_graph
from pgcl_dist.runs.pretraining import pretraining
from pgcl_dist.runs.records import encoder_tags, graph_tags
from pgcl_dist.storage.remote import child
from pgcl_dist.storage.staging import StagedFolder, staged_folder
from pgcl_dist.sweep.journal import Journal, SearchedEncoder, Trial
from pgcl_dist.sweep.plan import SweepPlan
from pgcl_dist.sweep.results import shown, words
from pgcl_dist.sweep.search import PromptSearch, next_encoder
from pgcl_dist.tracking import Run, TrialRecord, start_run

HELD_OUT = "held-out labels"


@contextmanager
def searched(plan: SweepPlan, ray_session: ExitStack) -> Iterator["DatasetSearch"]:
    """Runs the trials that are left. The folder and the run stay open."""
    with staged_folder(plan.out) as folder:
        journal = Journal(folder, plan.fresh_state(), plan.config.sweep.num_samples)
        scored_on = HELD_OUT if plan.encoder else "fresh tasks"
        tags = {"stage": "sweep", "scored_on": scored_on, **graph_tags(plan.store)}
        name = f"{plan.name} {plan.config.task.kind} sweep"
        with start_run(plan.config.tracking, name, resume=journal.state.run_id, tags=tags) as run:
            journal.state.run_id = run.id or journal.state.run_id
            journal.save()
            if not plan.encoder:
                plan = replace(plan, config=keep_graph(folder, plan.config, plan.store))
            search = DatasetSearch(plan, folder, journal, run)
            search.run_trials(ray_session)
            yield search


class DatasetSearch:
    """Each encoder in turn is pre-trained and its prompts searched."""

    def __init__(self, plan: SweepPlan, folder: StagedFolder, journal: Journal, run: Run) -> None:
        self.plan, self.folder, self.journal, self.run = plan, folder, journal, run
        self.resumed = len(journal.trials)
        self.notes = [*plan.space.notes, *plan.objective.splits.notes]

    def run_trials(self, ray_session: ExitStack) -> None:
        plan, encoders = self.plan, self.journal.state.encoders
        kept = f", {self.resumed} of them already done" if self.resumed else ""
        say(f"{plan.name}: {plan.config.sweep.num_samples} trials{kept}.")
        for trial in self.journal.trials:
            self._log_trial(trial)  # the store may have been away when it ended
        for number in range(plan.space.num_encoders):
            if number == len(encoders):
                if (
                    values := next_encoder(plan.config, plan.space, self.journal, plan.objective.metric)
                ) is None:
                    break
                encoders.append(SearchedEncoder(values))
                self.journal.save()
            task = task_of(self.config(number), plan.store)
            search = PromptSearch(task, plan.space, plan.objective, self.journal, number)
            if search.has_more():
                self._search_prompts(search, number, ray_session)
            elif self.run.id:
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
            values = self.journal.state.encoders[number].values
            self.notes.append(f"No trial ran on {words(values)}: {error}")
            return
        with progress(f"Searching {self.plan.name}", search.remaining) as advance:
            search.listeners += [self._log_trial, lambda _: advance(1)]
            run_trials(search, pipeline.frozen, pipeline.graph)

    def _pretrain(self, number: int) -> FrozenEncoder:
        if given := self.plan.encoder:
            self.journal.state.encoders[number].tags = encoder_tags(given.frozen, given.run_id)
            return given.frozen
        unregistered = {"tracking.register_as": None}  # that is for the winner's encoder
        config = load_config(self.config(number), unregistered, out=self.encoder_out(number))
        with pretraining(config, self.plan.store, self.run.id, f"pretrain {number}") as trained:
            self.journal.state.encoders[number].tags = encoder_tags(trained.frozen, trained.run.id)
        self.journal.save()
        return trained.frozen

    def _log_trial(self, trial: Trial) -> None:
        scored_on = HELD_OUT if self.plan.encoder else "search pool"
        tags = {"scored_on": scored_on, "trial.state": trial.state, **graph_tags(self.plan.store)}
        tags |= self.journal.state.encoders[trial.encoder].tags
        if trial.error:
            tags["trial.error"] = trial.error
        params = {key: shown(value) for key, value in trial.searched.items()}
        metrics = dict(zip(self.plan.objective.splits.tasks_seen, trial.curve, strict=False))
        has_failed, was_stopped = bool(trial.error), trial.state == "stopped"
        self.run.log_trial(
            TrialRecord(trial.number, params, metrics, tags, trial.seconds, has_failed, was_stopped)
        )

    def config(self, encoder: int) -> Config:
        return load_config(self.plan.config, self.journal.state.encoders[encoder].values)

    def encoder_out(self, encoder: int) -> str:
        return child(self.folder.address, f"pretrain-{encoder}")
