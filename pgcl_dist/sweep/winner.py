"""What follows a dataset's trials: the winner is scored once on fresh tasks, and written out."""

from typing import Any

import pyarrow as pa

from pgcl_dist.api.evaluation import score
from pgcl_dist.config import Config, flatten, load_config
from pgcl_dist.encoder.frozen import load_encoder
from pgcl_dist.errors import PGCLError
from pgcl_dist.evaluation.tasks import task_of
from pgcl_dist.runs.records import log_config, log_graph, register
from pgcl_dist.runs.saved_encoder import ENCODER, find_encoder
from pgcl_dist.storage.files import atomic_file
from pgcl_dist.storage.remote import child, without_secrets
from pgcl_dist.sweep.importance_plot import importance_plot
from pgcl_dist.sweep.journal import Trial
from pgcl_dist.sweep.results import (
    IMPORTANCE,
    LEADERBOARD,
    RECIPE,
    DatasetSweep,
    description,
    leaderboard,
    prompt_recipe,
    recipe,
    words,
)
from pgcl_dist.sweep.search import best_first, importances
from pgcl_dist.sweep.significance import DEFAULT, Verdict, key_of, trials_of
from pgcl_dist.sweep.trials import DatasetSearch
from pgcl_dist.tables.output import write_table
from pgcl_dist.tracking import Run
from pgcl_dist.tracking.run import DESCRIPTION

SCORES_RECEIPT = "uploaded.scores"


def conclude(search: DatasetSearch, verdict: Verdict) -> DatasetSweep:
    plan, by_settings, metric = search.plan, trials_of(search.journal), search.plan.objective.metric
    trials, default, notes = (
        best_first(search.journal.trials, metric),
        by_settings[DEFAULT],
        list(search.notes),
    )
    winner = by_settings.get(key_of(verdict.settings))
    if winner is None or winner.state != "complete":
        notes.append(f"The other datasets chose {words(verdict.settings)}, which failed on this one.")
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
    """The default is scored too, for the report alone: the winner is settled by now."""
    state, store, run, config = (
        search.journal.state,
        search.plan.store,
        search.run,
        _config_of(search, winner),
    )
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


def publish_text(search: DatasetSearch, name: str, text: str) -> None:
    with atomic_file(search.folder.path / name) as draft:
        draft.write_text(text, encoding="utf-8")
    search.folder.publish(name)
    search.run.log_text(text, name)


def _publish(search: DatasetSearch, result: DatasetSweep, config: Config) -> None:
    folder, run, rows = search.folder, search.run, leaderboard(result.trials, search.plan.objective)
    write = prompt_recipe if search.plan.encoder else recipe
    publish_text(search, RECIPE, write(config, len(rows), result.labels_read))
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
    run.set_tags({DESCRIPTION: description(result)})
