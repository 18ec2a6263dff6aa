"""Runs a sweep: each dataset's trials, in its folder and under its MLflow run, and then its winner."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import partial
from typing import Any

import pyarrow as pa

from pgcl_dist.config import Config, flatten, load_config
from pgcl_dist.console import progress, say
from pgcl_dist.encoder.embedding import embeddings_folder
from pgcl_dist.encoder.frozen import FrozenEncoder, load_encoder
from pgcl_dist.errors import PGCLError
from pgcl_dist.evaluation.tasks import task_of
from pgcl_dist.graph.store import GraphStore
from pgcl_dist.runs.devices import pipeline_of
from pgcl_dist.runs.folder import keep_graph
from pgcl_dist.runs.pretraining import pretraining
from pgcl_dist.runs.records import encoder_tags, graph_tags, log_config, log_graph, register
from pgcl_dist.runs.saved_encoder import ENCODER, find_encoder
from pgcl_dist.storage.files import atomic_file
from pgcl_dist.storage.remote import child, without_secrets
from pgcl_dist.storage.staging import StagedFolder, staged_folder
from pgcl_dist.sweeps.journal import Journal, SearchedEncoder, Trial
from pgcl_dist.sweeps.plan import SweepPlan
from pgcl_dist.sweeps.results import (
    IMPORTANCE,
    LEADERBOARD,
    RECIPE,
    SHARED_RECIPE,
    DatasetSweep,
    SharedSweep,
    SweepResult,
    format_settings,
    format_value,
    importance_plot,
    leaderboard,
    prompt_recipe,
    recipe,
    run_description,
    shared_recipe,
)
from pgcl_dist.sweeps.scoring import (
    DEFAULT,
    REDUCTION,
    SignificanceTest,
    settings_key,
    significance_test,
    trial_scorer,
    trials_by_settings,
)
from pgcl_dist.sweeps.search import PromptSearch, best_first, importances, next_encoder
from pgcl_dist.tables.output import write_table
from pgcl_dist.tracking import Run, TrialRecord, start_run
from pgcl_dist.tracking.run import DESCRIPTION
from pgcl_dist.workflows.evaluation import score

HELD_OUT = "held-out labels"
MIN_ROUNDS = 8  # trials that start together learn nothing from each other
SCORES_RECEIPT = "uploaded.scores"


def run_sweeps(plans: Sequence[SweepPlan]) -> SweepResult:
    """Run or resume each plan's trials, settle the winners, and write them to the plans' folders."""
    # Ray is started by the first dataset that has trials left.
    with ExitStack() as ray_session, ExitStack() as folders:
        if plans[0].config.sweep.shared:
            return _report_shared_winner(
                [folders.enter_context(_finished_search(plan, ray_session)) for plan in plans]
            )
        return SweepResult([_sweep_alone(plan, ray_session) for plan in plans])


def _sweep_alone(plan: SweepPlan, ray_session: ExitStack) -> DatasetSweep:
    with _finished_search(plan, ray_session) as search:
        return _report_winner(search, _test_leads([search]))


def _report_shared_winner(searches: list["DatasetSearch"]) -> SweepResult:
    """Each dataset is scored under the setting that the others chose, as a graph never seen would be."""
    results = [
        _report_winner(search, _test_leads([other for other in searches if other is not search]))
        for search in searches
    ]
    verdict = _test_leads(searches)
    text = shared_recipe(
        load_config(searches[0].plan.asked, verdict.settings), [result.dataset for result in results]
    )
    for search in searches:
        _publish_text(search, SHARED_RECIPE, text)
    address = without_secrets(child(searches[0].folder.address, SHARED_RECIPE))
    return SweepResult(results, SharedSweep(verdict, address))


def _test_leads(searches: Sequence["DatasetSearch"]) -> SignificanceTest:
    plan, labels = searches[0].plan, sum(search.plan.objective.splits.labels_read for search in searches)
    trials = [trials_by_settings(search.journal) for search in searches]
    return significance_test(trials, plan.objective.metric, plan.config.sweep.margin, labels)


@contextmanager
def _finished_search(plan: SweepPlan, ray_session: ExitStack) -> Iterator["DatasetSearch"]:
    """Run the trials that are left of `plan`. Its folder and its MLflow run stay open in the block."""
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
    """One dataset's sweep while it runs. Each encoder in turn is pre-trained, and its prompts searched."""

    def __init__(self, plan: SweepPlan, folder: StagedFolder, journal: Journal, run: Run) -> None:
        self.plan, self.folder, self.journal, self.run = plan, folder, journal, run
        self.resumed = len(journal.trials)
        self.notes = [*plan.space.notes, *plan.objective.splits.notes]

    def run_trials(self, ray_session: ExitStack) -> None:
        """Run the trials that the journal lacks. If there are any, Ray joins `ray_session`."""
        plan, encoders = self.plan, self.journal.state.encoders
        kept = f", {self.resumed} of them already done" if self.resumed else ""
        say(f"{plan.name}: {plan.config.sweep.num_samples} trials{kept}.")
        for trial in self.journal.trials:
            self._log_trial(trial)  # the store may have been away when it ended
        for number in range(plan.space.num_encoders):
            if number == len(encoders):
                values = next_encoder(plan.config, plan.space, self.journal, plan.objective.metric)
                if values is None:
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
            self.notes.append(f"No trial ran on {format_settings(values)}: {error}")
            return
        with progress(f"Searching {self.plan.name}", search.remaining) as advance:
            search.listeners += [self._log_trial, lambda _: advance(1)]
            _run_on_ray(search, pipeline.frozen, pipeline.graph)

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
        params = {key: format_value(value) for key, value in trial.searched.items()}
        metrics = dict(zip(self.plan.objective.splits.tasks_seen, trial.curve, strict=False))
        has_failed, was_stopped = bool(trial.error), trial.state == "stopped"
        self.run.log_trial(
            TrialRecord(trial.number, params, metrics, tags, trial.seconds, has_failed, was_stopped)
        )

    def config(self, encoder: int) -> Config:
        """The settings of the encoder with this number."""
        return load_config(self.plan.config, self.journal.state.encoders[encoder].values)

    def encoder_out(self, encoder: int) -> str:
        """The run folder of the encoder with this number."""
        return child(self.folder.address, f"pretrain-{encoder}")


def _run_on_ray(search: PromptSearch, frozen: FrozenEncoder, store: GraphStore) -> None:
    """Run what is left of `search` on the connected Ray. The embeddings of `store` are in the cache."""
    from pgcl_dist.cluster.sharing import SharedFolder
    from pgcl_dist.cluster.tuning import EarlyStopping, run_trials

    config, objective = search.config, search.objective
    graph, embeddings = SharedFolder(store.path), SharedFolder(embeddings_folder(frozen, store))
    make_scorer = partial(trial_scorer, objective, frozen, config, graph.local, embeddings.local)
    earlier = [trial.scores(objective.metric) for trial in search.earlier]
    stopping = EarlyStopping(len(objective.splits.stages), REDUCTION, earlier)
    concurrency = min(config.sweep.concurrency or search.remaining // MIN_ROUNDS, search.remaining) or 1
    run_trials(search, make_scorer, stopping, concurrency, config.cluster)


def _report_winner(search: DatasetSearch, verdict: SignificanceTest) -> DatasetSweep:
    """Score the trial that `verdict` chose on fresh tasks, and write its config and the leaderboard."""
    plan, metric = search.plan, search.plan.objective.metric
    trials, by_settings = best_first(search.journal.trials, metric), trials_by_settings(search.journal)
    default, notes = by_settings[DEFAULT], list(search.notes)
    winner = by_settings.get(settings_key(verdict.settings))
    if winner is None or winner.state != "complete":
        notes.append(
            f"The other datasets chose {format_settings(verdict.settings)}, which failed on this one."
        )
        winner = default
    if winner.error:
        raise PGCLError(f"{plan.name}: {notes[-1]} So did the untuned default: {winner.error}")
    if failed := [trial for trial in trials if trial.error]:
        notes.append(f"{len(failed)} of the trials failed, such as {failed[0].number}: {failed[0].error}")
    if verdict.lead is not None and verdict.error is None:
        notes.append("The trials kept no resampled scores, so the lead was not tested against chance.")
    final: dict[str, Any]
    if plan.encoder:
        encoder, final = plan.encoder.address, {"metrics": winner.curve[-1], "notes": []}
        search.run.log_metrics(winner.curve[-1])
        search.run.set_tags({**search.journal.state.encoders[0].tags, "sweep.winner": winner.number})
    else:
        encoder, final = _encoder_of(search, winner), _score_once(search, winner, default)
    # Only the first stage's tasks were seen by every trial.
    first_scores = [(trial.searched, trial.scores(metric)[0]) for trial in trials if trial.curve]
    result = DatasetSweep(
        dataset=plan.name,
        metric=metric,
        metrics=final["metrics"],
        winner=winner.number,
        settings=search.journal.settings_of(winner),
        search_score=winner.scores(metric)[-1],
        default_search_score=None if default.error else default.scores(metric)[-1],
        labels_read=plan.objective.splits.labels_read,
        is_link=plan.config.task.kind == "link",
        config=without_secrets(child(search.folder.address, RECIPE)),
        encoder=without_secrets(encoder),
        run_id=search.run.id,
        resumed_trials=search.resumed,
        notes=[*notes, *final["notes"]],
        importances=importances(plan.space.axes, first_scores),
        trials=trials,
        verdict=verdict,
        default_metrics=final.get("default_metrics"),
        is_fresh=not plan.encoder,
    )
    _publish(search, result, _config_of(search, winner))
    return result


def _config_of(search: DatasetSearch, trial: Trial) -> Config:
    return load_config(search.plan.config, search.journal.settings_of(trial))


def _encoder_of(search: DatasetSearch, trial: Trial) -> str:
    return child(search.encoder_out(trial.encoder), ENCODER)


def _score_once(search: DatasetSearch, winner: Trial, default: Trial) -> dict[str, Any]:
    """The winner's metrics and notes on fresh tasks, which the journal keeps so that it is scored once.

    The default is scored too, for the report alone: the winner is settled by now.
    """
    state, store, run = search.journal.state, search.plan.store, search.run
    config = _config_of(search, winner)
    folder = find_encoder(_encoder_of(search, winner), config.tracking)
    frozen = load_encoder(folder)
    # A store that was away, or is a new one, gets the same scores again.
    is_logged = not run.id or run.has_tag(SCORES_RECEIPT, str(winner.number))
    if state.final.get("trial") != winner.number or not is_logged:
        with run.receipt(SCORES_RECEIPT, str(winner.number)):
            log_config(run, config)
            evaluation = score(frozen, task_of(config, store), run)
        run.set_tags({**state.encoders[winner.encoder].tags, "sweep.winner": winner.number})
        transductive = ["Transductive: prototypes were refined on the unlabelled instances."]
        notes = evaluation.notes + transductive * evaluation.transductive
        final = {"trial": winner.number, "metrics": evaluation.metrics, "notes": notes}
        if winner is not default and not default.error:
            untuned = load_encoder(find_encoder(_encoder_of(search, default), config.tracking))
            evaluation = score(untuned, task_of(search.plan.config, store), Run())
        state.final = final | {"default_metrics": None if default.error else evaluation.metrics}
        search.journal.save()
    if config.tracking.register_as:
        log_graph(run, config, store)
        register(frozen, folder, run, config)
    return state.final


def _publish_text(search: DatasetSearch, name: str, text: str) -> None:
    """Write a file to the sweep's folder and to its MLflow run."""
    with atomic_file(search.folder.path / name) as draft:
        draft.write_text(text, encoding="utf-8")
    search.folder.publish(name)
    search.run.log_text(text, name)


def _publish(search: DatasetSearch, result: DatasetSweep, config: Config) -> None:
    folder, run, rows = search.folder, search.run, leaderboard(result.trials, search.plan.objective)
    write = prompt_recipe if search.plan.encoder else recipe
    _publish_text(search, RECIPE, write(config, len(rows), result.labels_read))
    write_table(folder.path / LEADERBOARD, pa.Table.from_pylist(rows))
    folder.publish(LEADERBOARD)
    run.log_text((folder.path / LEADERBOARD).read_text(encoding="utf-8"), LEADERBOARD)
    if result.importances:
        figure = importance_plot(result.importances, len(rows))
        with atomic_file(folder.path / IMPORTANCE) as draft:
            figure.savefig(draft)
        folder.publish(IMPORTANCE)
        run.log_figure(figure, IMPORTANCE)
    facts = {"metric": result.metric, "num_samples": len(rows), "labels_read": result.labels_read}
    run.log_params(flatten(facts, "sweep."))
    run.set_tags({DESCRIPTION: run_description(result)})
