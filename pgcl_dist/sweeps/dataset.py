"""One dataset of a sweep: its encoders and trials, in its folder and under its MLflow run, and its winner."""

import math
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import partial
from typing import Any

import pyarrow as pa

from pgcl_dist.config import Config, flatten, load_config
from pgcl_dist.console import counted, progress, say
from pgcl_dist.encoder.embedding import embed, embeddings_folder
from pgcl_dist.encoder.frozen import FrozenEncoder, load_encoder
from pgcl_dist.errors import PGCLError
from pgcl_dist.evaluation.metrics import TRANSDUCTIVE
from pgcl_dist.evaluation.tasks import task_of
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
    DatasetSweep,
    format_settings,
    format_value,
    importance_plot,
    leaderboard,
    prompt_recipe,
    recipe,
    run_description,
)
from pgcl_dist.sweeps.scoring import (
    DEFAULT,
    Objective,
    Setup,
    SignificanceTest,
    settings_key,
    trial_scorer,
    trials_by_settings,
)
from pgcl_dist.sweeps.search import PromptSearch, best_first, importances, next_encoder
from pgcl_dist.tables.output import write_table
from pgcl_dist.tracking import Run, TrialRecord, start_run
from pgcl_dist.tracking.run import COLUMNS, DESCRIPTION
from pgcl_dist.workflows.evaluation import score

HELD_OUT, ALL_LABELS, POOL = "held-out labels", "all labels", "search pool"
MIN_ROUNDS = 8  # trials that start together learn nothing from each other
SCORES_RECEIPT = "uploaded.scores"


@contextmanager
def open_dataset(plan: SweepPlan) -> Iterator["DatasetSearch"]:
    """Begin or resume the sweep of `plan`. Its folder and its MLflow run stay open in the block."""
    with staged_folder(plan.out) as folder:
        sweep = plan.config.sweep  # another dataset may always bring a shared sweep more trials
        journal = Journal(folder, plan.fresh_state(), math.inf if sweep.is_shared else sweep.num_samples)
        scored_on = HELD_OUT if plan.encoder else ALL_LABELS if sweep.families else "fresh tasks"
        tags = {"stage": "sweep", "scored_on": scored_on, **graph_tags(plan.store)}
        name = f"{plan.name} {plan.config.task.kind} sweep"
        with start_run(plan.config.tracking, name, resume=journal.state.run_id, tags=tags) as run:
            journal.state.run_id = run.id or journal.state.run_id
            journal.save()
            if not plan.encoder:
                plan = replace(plan, config=keep_graph(folder, plan.config, plan.store))
            yield DatasetSearch(plan, folder, journal, run)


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
        say(f"{plan.name}: {counted(plan.config.sweep.num_samples, 'trial')}{kept}.")
        for trial in self.journal.trials:
            self.log_trial(trial)  # the store may have been away when it ended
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
                self.pretrain(number)  # trains nothing, but sends what the store lacks

    def _search_prompts(self, search: PromptSearch, number: int, ray_session: ExitStack) -> None:
        from pgcl_dist.cluster.session import connect

        ray_session.enter_context(connect(search.config.cluster))
        if (setup := self.prepare(number)) is None:
            return
        objective = search.objective
        earlier = [trial.scores(objective.metric) for trial in search.earlier]
        with progress(f"Searching {self.plan.name}", search.remaining) as advance:
            search.listeners += [self.log_trial, lambda _: advance(1)]
            run_on_ray(
                search, partial(trial_scorer, setup), setup.config, len(objective.splits.stages), earlier
            )

    def prepare(self, number: int) -> Setup | None:
        """Pre-train an encoder and embed the graph, with Ray connected. None if its settings do not work."""
        from pgcl_dist.cluster.sharing import SharedFolder
        from pgcl_dist.cluster.workers import plan_workers

        config = self.config(number)
        task = task_of(config, self.plan.store)
        try:
            frozen, graph = self.pretrain(number), task.training_graph
            embed(frozen, graph, pipeline_of(frozen, task, graph).mapper)  # here once, for all trials
        except PGCLError as error:
            # An encoder is skipped for its own settings only, not because the cluster has lost nodes.
            if number == 0 or plan_workers(config).capacity() < config.workers:
                raise
            values = self.journal.state.encoders[number].values
            self.notes.append(f"No trial ran on {format_settings(values)}: {error}")
            return None
        folders = SharedFolder(graph.path), SharedFolder(embeddings_folder(frozen, graph))
        return Setup(self.plan.objective, frozen, config, *(folder.local for folder in folders))

    def pretrain(self, number: int) -> FrozenEncoder:
        if given := self.plan.encoder:
            self.journal.state.encoders[number].tags = encoder_tags(given.frozen, given.run_id)
            return given.frozen
        unregistered = {"tracking.register_as": None}  # that is for the winner's encoder
        config = load_config(self.config(number), unregistered, out=self.encoder_out(number))
        with pretraining(config, self.plan.store, self.run.id, f"pretrain {number}") as trained:
            self.journal.state.encoders[number].tags = encoder_tags(trained.frozen, trained.run.id)
        self.journal.save()
        return trained.frozen

    def log_trial(self, trial: Trial, is_winner: bool = False) -> None:
        tags = {"scored_on": HELD_OUT if self.plan.encoder else POOL, **graph_tags(self.plan.store)}
        tags |= self.journal.state.encoders[trial.encoder].tags
        self.run.log_trial(trial_record(trial, self.plan, tags, is_winner))

    def publish_text(self, name: str, text: str) -> None:
        """Write a file to the sweep's folder and to its MLflow run."""
        with atomic_file(self.folder.path / name) as draft:
            draft.write_text(text, encoding="utf-8")
        self.folder.publish(name)
        self.run.log_text(text, name)

    def publish_table(self, name: str, rows: list[dict[str, Any]]) -> str:
        """The same for a table. Returns its text."""
        write_table(self.folder.path / name, pa.Table.from_pylist(rows))
        self.folder.publish(name)
        self.run.log_text(text := (self.folder.path / name).read_text(encoding="utf-8"), name)
        return text

    def config(self, encoder: int) -> Config:
        """The settings of the encoder with this number."""
        return load_config(self.plan.config, self.journal.state.encoders[encoder].values)

    def encoder_out(self, encoder: int) -> str:
        """The run folder of the encoder with this number."""
        return child(self.folder.address, f"pretrain-{encoder}")


def trial_record(trial: Trial, plan: SweepPlan, tags: dict[str, str], is_winner: bool) -> TrialRecord:
    """A trial for MLflow. Its charts drop a run that lacks a parameter, so all trials have the same."""
    axes = plan.space.axes
    params = {key: "unused" for key, axis in axes.items() if axis.when.keys() & axes.keys()}
    params |= {key: format_value(value) for key, value in trial.searched.items()}
    tags = tags | {"trial.state": trial.state} | ({"trial.error": trial.error} if trial.error else {})
    metrics, was_stopped = plan.objective.columns(trial.curve), trial.state == "stopped"
    return TrialRecord(
        trial.number, params, metrics, tags, trial.seconds, bool(trial.error), was_stopped, is_winner
    )


def run_on_ray(
    search: Any, make_scorer: Callable[[], Any], config: Config, stages: int, earlier: list[list[float]]
) -> None:
    """Run what is left of `search` on the connected Ray. The arguments are those of `cluster.tuning`."""
    from pgcl_dist.cluster.tuning import EarlyStopping, run_trials

    stopping = EarlyStopping(stages, config.sweep.reduction, earlier)
    concurrency = min(config.sweep.concurrency or search.remaining // MIN_ROUNDS, search.remaining) or 1
    run_trials(search, make_scorer, stopping, concurrency, config.cluster)


def first_stage_importances(trials: list[Trial], plan: SweepPlan) -> dict[str, float]:
    """Only the first stage's tasks were seen by every trial."""
    scores = [(trial.searched, trial.scores(plan.objective.metric)[0]) for trial in trials if trial.curve]
    return importances(plan.space.axes, scores)


def report_winner(search: DatasetSearch, verdict: SignificanceTest, shares: dict[str, float]) -> DatasetSweep:
    """Score the trial that `verdict` chose, and write the files. `shares` are the settings' importances."""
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
        raise PGCLError(f"{plan.name}: {notes[-1]} The default settings failed too: {winner.error}")
    if failed := [trial for trial in trials if trial.error]:
        notes.append(
            f"{len(failed)} of the trials failed, such as trial {failed[0].number}: {failed[0].error}"
        )
    has_families = bool(plan.config.sweep.families)
    if verdict.lead is not None and verdict.error is None and not (verdict.is_early or has_families):
        notes.append("The trials saved no bootstrap scores, so the lead was not tested for significance.")
    final: dict[str, Any]
    encoder = plan.encoder.address if plan.encoder else _encoder_of(search, winner)
    if is_fresh := not (plan.encoder or has_families):
        final = _score_once(search, winner, default)
    else:  # no labels are left; or the dataset had no say in its winner, and its scores are fair as they are
        final = {"metrics": winner.curve[-1], "notes": []}
        final["default_metrics"] = default.curve[-1] if has_families and not default.error else None
        search.run.set_tags(
            {**search.journal.state.encoders[winner.encoder].tags, "sweep.winner": winner.number}
        )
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
        importances=shares,
        trials=trials,
        verdict=verdict,
        default_metrics=final.get("default_metrics"),
        is_fresh=is_fresh,
    )
    log_columns(search.run, plan.objective, winner)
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
        notes = evaluation.notes + [TRANSDUCTIVE] * evaluation.transductive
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


def log_columns(run: Run, objective: Objective, winner: Trial) -> None:
    """Give a sweep's run its winner's scores in the trials' own columns, which `pgcl ui` then shows."""
    columns = objective.columns(winner.curve)
    run.log_metrics(columns)
    run.set_tags({COLUMNS: ",".join(name for name in columns if not name.startswith("other."))})


def _publish(search: DatasetSearch, result: DatasetSweep, config: Config) -> None:
    folder, run, rows = search.folder, search.run, leaderboard(result.trials, search.plan.objective)
    write = prompt_recipe if search.plan.encoder else recipe
    search.publish_text(RECIPE, write(config, len(rows), result.labels_read))
    search.publish_table(LEADERBOARD, rows)
    if result.importances:
        figure = importance_plot(result.importances, len(rows))
        with atomic_file(folder.path / IMPORTANCE) as draft:
            figure.savefig(draft)
        folder.publish(IMPORTANCE)
        run.log_figure(figure, IMPORTANCE)
    facts = {"metric": result.metric, "num_samples": len(rows), "labels_read": result.labels_read}
    run.log_params(flatten(facts, "sweep."))
    run.set_tags({DESCRIPTION: run_description(result)})
