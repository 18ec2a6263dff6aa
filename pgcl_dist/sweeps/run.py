"""Runs a sweep: on each dataset alone, or shared by all. Then it settles and reports the winners."""

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import replace

import numpy as np
from scipy import stats

from pgcl_dist.config import load_config
from pgcl_dist.storage.checksums import digest
from pgcl_dist.storage.remote import child, without_secrets
from pgcl_dist.sweeps.dataset import (
    ALL_LABELS,
    POOL,
    first_stage_importances,
    log_columns,
    open_dataset,
    report_winner,
    trial_record,
)
from pgcl_dist.sweeps.journal import Trial
from pgcl_dist.sweeps.plan import SweepPlan
from pgcl_dist.sweeps.results import (
    SHARED_LEADERBOARD,
    SHARED_RECIPE,
    DatasetSweep,
    SharedSweep,
    SweepResult,
    format_settings,
    leaderboard,
    shared_recipe,
)
from pgcl_dist.sweeps.scoring import settings_key, significance_test, trials_by_settings
from pgcl_dist.sweeps.search import best_first
from pgcl_dist.sweeps.shared import SharedSearch, finished_search
from pgcl_dist.tracking import start_run
from pgcl_dist.tracking.run import DATASET, DESCRIPTION


def run_sweeps(plans: Sequence[SweepPlan]) -> SweepResult:
    """Run or resume each plan's trials, settle the winners, and write them to the plans' folders."""
    # Ray is started once there are trials left to run.
    with ExitStack() as ray_session, ExitStack() as folders:
        if plans[0].config.sweep.is_shared:
            datasets = [folders.enter_context(open_dataset(plan)) for plan in plans]
            return _report_shared(finished_search(datasets, ray_session))
        return SweepResult([_sweep_alone(plan, ray_session) for plan in plans])


def _sweep_alone(plan: SweepPlan, ray_session: ExitStack) -> DatasetSweep:
    with open_dataset(plan) as search:
        search.run_trials(ray_session)
        objective, trials = plan.objective, trials_by_settings(search.journal)
        verdict = significance_test(
            [trials], objective.metric, plan.config.sweep.margin, objective.splits.labels_read
        )
        shares = first_stage_importances(best_first(search.journal.trials, objective.metric), plan)
        search.log_trial(trials[settings_key(verdict.settings)], is_winner=True)
        return report_winner(search, verdict, shares)


def _report_shared(search: SharedSearch) -> SweepResult:
    """Each dataset is scored under the setting that the other families chose, as a new graph would be."""
    datasets, plan, means = search.datasets, search.datasets[0].plan, search.mean_trials()
    trials, verdict = best_first(list(means.values()), plan.objective.metric), search.verdict()
    shares = first_stage_importances(trials, plan)
    results = [report_winner(dataset, search.verdict(dataset.plan.family), shares) for dataset in datasets]
    recipe = shared_recipe(load_config(plan.asked, verdict.settings), [result.dataset for result in results])
    rows, files = leaderboard(trials, plan.objective), {SHARED_RECIPE: recipe}
    for dataset in datasets:
        dataset.publish_text(SHARED_RECIPE, recipe)
        files[SHARED_LEADERBOARD] = dataset.publish_table(SHARED_LEADERBOARD, rows)
    families = {
        family: [dataset.plan.name for dataset in datasets if dataset.plan.family == family]
        for family in plan.config.sweep.families
    }
    address = without_secrets(child(datasets[0].folder.address, SHARED_RECIPE))
    shared = SharedSweep(verdict, address, None, families, _left_out_leads(results) if families else {})
    run_id = _log_shared(search, shared, trials, means[settings_key(verdict.settings)], files)
    return SweepResult(results, replace(shared, run_id=run_id))


def _left_out_leads(results: Sequence[DatasetSweep]) -> dict[str, tuple[float, float]]:
    pairs = [(result.metrics, result.default_metrics) for result in results if result.default_metrics]
    leads = {name: [own[name] - usual[name] for own, usual in pairs] for name in results[0].metrics}
    return {name: (float(np.mean(own)), float(stats.sem(own))) for name, own in leads.items() if len(own) > 1}


def _log_shared(
    search: SharedSearch, shared: SharedSweep, trials: Sequence[Trial], winner: Trial, files: dict[str, str]
) -> str | None:
    """One MLflow run for all the datasets, with the trials' mean scores under it. Returns its id."""
    journal, plan = search.datasets[0].journal, search.datasets[0].plan
    sweep, members = plan.config.sweep, [(each.plan.name, each.plan.family) for each in search.datasets]
    # With other datasets or another budget a trial has other scores, which a run that has ended cannot take.
    key = digest(members, sweep.num_samples, sweep.reduction)
    tags = {DATASET: f"{len(members)} datasets", "scored_on": ALL_LABELS if sweep.families else POOL}
    name, earlier = f"{len(members)} datasets, shared sweep", journal.state.shared_runs.get(key)
    with start_run(plan.config.tracking, name, resume=earlier, tags={"stage": "sweep", **tags}) as run:
        if run.id:
            journal.state.shared_runs[key] = run.id
            journal.save()
        for trial in sorted(trials, key=lambda trial: trial.number):
            run.log_trial(trial_record(trial, plan, tags, trial is winner))
        log_columns(run, plan.objective, winner)
        run.log_metrics({f"left_out_lead.{name}": lead for name, (lead, _) in shared.left_out.items()})
        for name, text in files.items():
            run.log_text(text, name)
        found = format_settings(shared.verdict.settings) or "the default settings"
        summary = (
            f"Trial {winner.number} won, of {len(trials)}: `{found}`. {shared.verdict.sentence('labels')}"
        )
        run.set_tags({"sweep.winner": winner.number, DESCRIPTION: summary})
        return run.id
