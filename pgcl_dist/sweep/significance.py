"""Which trial wins: the default, unless another leads it by more than chance explains."""

import json
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from scipy import stats

from pgcl_dist.errors import PGCLError
from pgcl_dist.sweep.journal import Journal, Trial
from pgcl_dist.sweep.space import Values

FALSE_WINS = 0.1  # at most this share of sweeps crowns a trial when none is better than the default
DEFAULT = "{}"

Trials = Mapping[str, Trial]
"""One dataset's, by their settings as JSON."""


@dataclass(frozen=True)
class Verdict:
    """About the winner; or if the default stands, about the trial that came nearest to winning."""

    settings: Values
    """What the winner changes of the default."""
    lead: float | None = None
    """Over the default, in points. None if there is nothing to compare."""
    error: float | None = None
    """The standard error of `lead`. None if the trials kept no resampled scores."""
    needed: float | None = None
    """The lead that wins, given that error, the number of trials and `sweep.margin`."""
    labels_needed: int | None = None
    """If the default stands only for want of labels: about how many would show that lead to be real."""

    def sentence(self, noun: str) -> str:
        if self.lead is None:
            return (
                "The default failed."
                if self.settings
                else "The default stands: every other trial was stopped or failed."
            )
        if self.lead <= 0:
            return "The default stands: no trial led it."
        spread = "" if self.error is None else f" ± {self.error:.2f}"
        lead = f"by {self.lead:.2f}{spread} points, and a win takes {self.needed:.2f}"
        if self.settings:
            return f"The winner leads the default {lead}."
        more = (
            f" Telling them apart would take at least {self.labels_needed:,} {noun}."
            if self.labels_needed
            else ""
        )
        return f"The default stands: the nearest trial leads {lead}.{more}"


def key_of(settings: Values) -> str:
    return json.dumps(settings, sort_keys=True)


def trials_of(journal: Journal) -> Trials:
    return {key_of(journal.settings_of(trial)): trial for trial in journal.trials}


def judge(datasets: Sequence[Trials], metric: str, margin: float, labels: int) -> Verdict:
    """By the mean over `datasets`, whose searches read `labels` in all."""

    def score(key: str) -> float:
        return float(np.mean([trials[key].scores(metric)[-1] for trials in datasets]))

    in_order = sorted(datasets[0], key=lambda key: datasets[0][key].number)
    complete = [
        key for key in in_order if all(key in own and own[key].state == "complete" for own in datasets)
    ]
    if not complete:
        failure = next(trials[DEFAULT].error for trials in datasets if trials[DEFAULT].error)
        raise PGCLError(f"No trial got to the end. The untuned default failed with: {failure}")
    if DEFAULT not in complete or len(complete) == 1:
        return Verdict(json.loads(max(complete, key=score)))

    # Stopped trials count too: each was a chance for luck to look like a lead.
    errors_needed = stats.t.isf(FALSE_WINS / (len(in_order) - 1), max(labels // 2, 1))
    verdicts = []
    for key in (key for key in complete if key != DEFAULT):
        lead, error = score(key) - score(DEFAULT), _error_of_lead(datasets, key, metric, labels)
        by_chance = float(errors_needed * (error or 0))
        wins = lead > by_chance and lead >= margin
        is_unproven = not wins and lead > 0 and lead >= margin
        wanted = _rounded_up(labels * (by_chance / lead) ** 2) if is_unproven else None
        verdicts.append(Verdict(json.loads(key) if wins else {}, lead, error, max(by_chance, margin), wanted))
    return max(verdicts, key=_rank)


def _rank(verdict: Verdict) -> tuple[bool, float, float]:
    return bool(verdict.settings), -(verdict.labels_needed or math.inf), verdict.lead or 0


def _error_of_lead(datasets: Sequence[Trials], key: str, metric: str, labels: int) -> float | None:
    if not all(trials[key].resampled and trials[DEFAULT].resampled for trials in datasets):
        return None
    variances = [np.var(np.subtract(trials[key].resampled, trials[DEFAULT].resampled)) for trials in datasets]
    leads = [trials[key].scores(metric)[-1] - trials[DEFAULT].scores(metric)[-1] for trials in datasets]
    # The variance is taken about no lead, as a few labels may all agree by chance and so show no spread.
    of_labels = sum(variances) / len(leads) ** 2 + np.mean(leads) ** 2 / labels
    of_datasets = np.var(leads, ddof=1) / len(leads) if len(leads) > 1 else 0
    return float(np.sqrt(max(of_labels, of_datasets)))


def _rounded_up(count: float) -> int:
    """To two digits."""
    unit = 10 ** max(0, int(math.log10(count)) - 1)
    return math.ceil(count / unit) * unit
