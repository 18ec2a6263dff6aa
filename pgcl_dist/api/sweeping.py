"""`sweep`: search the settings on each dataset, then score the winner once on fresh tasks."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import pyarrow as pa

from pgcl_dist.api.devices import embeddings_of
from pgcl_dist.api.encoders import find_encoder
from pgcl_dist.api.evaluation import score, set_exam
from pgcl_dist.api.own_graph import keep_graph
from pgcl_dist.api.pretraining import pretraining, register
from pgcl_dist.api.run_folder import ENCODER
from pgcl_dist.api.sources import Source, split_sources, training_graph
from pgcl_dist.api.sweep_plan import SweepPlan, plan_sweeps
from pgcl_dist.config import Config, flatten, load_config
from pgcl_dist.console import progress, say
from pgcl_dist.embedding.cache import embeddings_folder
from pgcl_dist.errors import PGCLError
from pgcl_dist.graph.store import GraphStore
from pgcl_dist.model.frozen import load_encoder
from pgcl_dist.search.importance_plot import importance_plot
from pgcl_dist.search.journal import Candidate, Journal, Trial
from pgcl_dist.search.prompt_search import PromptSearch, best_first, choose_winner, next_encoder
from pgcl_dist.search.proposals import importances
from pgcl_dist.search.results import (
    IMPORTANCE,
    LEADERBOARD,
    RECIPE,
    DatasetSweep,
    SweepResult,
    leaderboard,
    recipe,
    words,
)
from pgcl_dist.storage.files import atomic_file
from pgcl_dist.storage.remote import StagedFolder, child, staged_folder, without_secrets
from pgcl_dist.tables.output import write_table
from pgcl_dist.tracking import Run, start_run
from pgcl_dist.tracking.records import encoder_tags, log_config


def sweep(*sources: Source, **settings: Any) -> SweepResult:
    """Search `sweep.space` on each of `sweep.datasets`, or resume doing so. With no arguments, on the demo.

    Takes what `load_config` takes, and a PyG `Data`, a dataset or a `GraphStore` by position or as `data=`.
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
            sweeper = _Sweeper(plan, folder, journal, run)
            sweeper.search(ray_session)
            return sweeper.conclude()


class _Sweeper:
    def __init__(self, plan: SweepPlan, folder: StagedFolder, journal: Journal, run: Run) -> None:
        self._plan, self._folder, self._journal, self._run = plan, folder, journal, run
        self._metric, self._resumed = plan.objective.metric, len(journal.trials)
        self._notes = [*plan.space.notes, *plan.objective.notes]

    def search(self, ray_session: ExitStack) -> None:
        plan, encoders = self._plan, self._journal.state.encoders
        kept = f", {self._resumed} of them already done" if self._resumed else ""
        say(f"{plan.store.name}: {plan.config.sweep.num_samples} trials{kept}.")
        with self._trial_log() as log_trial:
            for trial in self._journal.trials:
                log_trial(trial)  # the store may have been away when it ended
            for number in range(plan.space.num_encoders):
                if number == len(encoders):
                    if (values := next_encoder(plan.config, plan.space, self._journal, self._metric)) is None:
                        break
                    encoders.append(Candidate(values))
                    self._journal.save()
                config, size = self._config(number), plan.store.num_instances
                search = PromptSearch(config, plan.space, plan.objective, self._journal, number, size)
                if search.has_more():
                    self._search_prompts(search, number, ray_session, log_trial)

    def _search_prompts(
        self, search: PromptSearch, number: int, ray_session: ExitStack, log_trial: Callable[[Trial], None]
    ) -> None:
        from pgcl_dist.cluster.session import connect
        from pgcl_dist.cluster.tuning import run_trials

        ray_session.enter_context(connect(search.config.cluster))
        graph = training_graph(search.config, self._plan.store)
        try:
            embeddings = self._pretrain_and_embed(number, graph)
        except PGCLError as error:
            if number == 0:
                raise
            self._notes.append(
                f"No trial ran on {words(self._journal.state.encoders[number].values)}: {error}"
            )
            return
        with progress(f"Searching {self._plan.store.name}", search.remaining) as advance:
            search.listeners += [log_trial, lambda _: advance(1)]
            run_trials(search, graph, embeddings)

    def _pretrain_and_embed(self, number: int, graph: GraphStore) -> Path:
        unregistered = {"tracking.register_as": None}  # that is for the winner's encoder
        config = load_config(self._config(number), unregistered, out=self._encoder_out(number))
        with pretraining(config, self._plan.store, parent=self._run.id) as trained:
            self._journal.state.encoders[number].tags = encoder_tags(trained.frozen, trained.run.id)
        self._journal.save()
        embeddings_of(trained.frozen, graph, config)
        return embeddings_folder(trained.frozen, graph)

    def conclude(self) -> DatasetSweep:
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
            labels_read=plan.objective.labels_read,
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
        is_logged = not self._run.id or self._run.has_tag("sweep.winner", str(winner.number))
        if state.final.get("trial") != winner.number or not is_logged:
            log_config(self._run, config, store)
            evaluation = score(frozen, set_exam(config, store), store, config, self._run)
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
        if self._run.id:
            from pgcl_dist.tracking.trials import describe_sweep

            facts = {"metric": result.metric, "num_samples": len(rows), "labels_read": result.labels_read}
            self._run.log_params(flatten(facts, "sweep."))
            describe_sweep(self._run, result)

    def _config(self, encoder: int) -> Config:
        return load_config(self._plan.config, self._journal.state.encoders[encoder].values)

    def _encoder_out(self, encoder: int) -> str:
        return child(self._folder.address, f"pretrain-{encoder}")

    @contextmanager
    def _trial_log(self) -> Iterator[Callable[[Trial], None]]:
        plan, encoders = self._plan, self._journal.state.encoders
        if not self._run.id:
            yield lambda _: None
            return
        from pgcl_dist.tracking.trials import TrialLog

        tags = {"dataset": plan.store.name, "scored_on": "search pool"}
        log = TrialLog(plan.config.tracking, self._run.id, plan.objective.tasks_seen)
        with closing(log):
            yield lambda trial: log.add(trial, tags | encoders[trial.encoder].tags)
