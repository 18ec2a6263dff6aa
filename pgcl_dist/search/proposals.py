"""Optuna: which settings to try next, and which of them mattered."""

import warnings
from collections.abc import Collection, Mapping, Sequence
from typing import Any

import numpy as np
import optuna
from optuna.importance import PedAnovaImportanceEvaluator, get_param_importances
from optuna.samplers import BaseSampler, RandomSampler, TPESampler
from optuna.trial import FrozenTrial, TrialState, create_trial

from pgcl_dist.search.space import Axis, Values

RANDOM_STARTS = 6
REDRAWS = 300  # with this many repeats in a row, the space counts as used up

optuna.logging.set_verbosity(optuna.logging.WARNING)


class Proposer:
    """A draw depends on the seed, its number and the scores told so far; so a resumed search draws alike."""

    def __init__(self, axes: Mapping[str, Axis], others: Mapping[str, Any], seed: Sequence[int]) -> None:
        """`others` are the config's values, for the conditions that read a setting which is not searched."""
        self._axes, self._others, self._seed = axes, others, seed
        self._study = _new_study()
        self._running: dict[int, optuna.Trial] = {}

    def ask(self, number: int, tried: Collection[Values]) -> Values | None:
        """Settings that are not among `tried`, or `None` if there are none left."""
        seed = int(np.random.SeedSequence([*self._seed, number]).generate_state(1)[0])
        self._study.sampler = TPESampler(n_startup_trials=RANDOM_STARTS, seed=seed)
        trial = self._study.ask()
        if (values := self._draw(trial)) not in tried:
            self._running[number] = trial  # while it runs, Optuna steers other trials away from it
            return values
        self._study.tell(trial, state=TrialState.FAIL)
        scratch = _new_study(RandomSampler(seed))
        draws = (self._draw(scratch.ask()) for _ in range(REDRAWS))
        return next((values for values in draws if values not in tried), None)

    def tell(self, number: int, values: Values, scores: Sequence[float], is_complete: bool) -> None:
        """`scores` has one entry for each stage that was reached."""
        if running := self._running.pop(number, None):
            self._study.tell(running, state=TrialState.FAIL)  # the record below replaces it
        self._study.add_trial(_record(self._axes, values, scores, is_complete))

    def _draw(self, trial: optuna.Trial) -> Values:
        values: Values = {}
        for key, axis in self._axes.items():
            if axis.applies({**self._others, **values}):
                values[key] = axis.decode(_suggest(trial, key, axis))
        return values


def importances(axes: Mapping[str, Axis], best_first: Sequence[Values]) -> dict[str, float]:
    """Each setting's share in what sets the best fifth of the trials apart, by PED-ANOVA."""
    study = _new_study()
    # By rank, because trials that were stopped early were scored on fewer tasks.
    study.add_trials(_record(axes, values, [-rank], True) for rank, values in enumerate(best_first))
    if len(best_first) < 2 or not any(trial.params for trial in study.trials):
        return {}
    with warnings.catch_warnings(action="ignore"):  # of settings that few trials used
        return get_param_importances(study, evaluator=PedAnovaImportanceEvaluator(target_quantile=0.2))


def _new_study(sampler: BaseSampler | None = None) -> optuna.Study:
    return optuna.create_study(direction="maximize", sampler=sampler)


def _suggest(trial: optuna.Trial, key: str, axis: Axis) -> Any:
    match axis.distribution:
        case optuna.distributions.FloatDistribution(low=low, high=high, log=log):
            return trial.suggest_float(key, low, high, log=log)
        case optuna.distributions.IntDistribution(low=first, high=last, log=log):
            return trial.suggest_int(key, first, last, log=log)
    return trial.suggest_categorical(key, range(len(axis.choices or ())))


def _record(
    axes: Mapping[str, Axis], values: Values, scores: Sequence[float], is_complete: bool
) -> FrozenTrial:
    encoded = {key: axes[key].encode(value) for key, value in values.items() if key in axes}
    params = {key: value for key, value in encoded.items() if value is not None}
    # A stopped trial ranks below every one that went further, whatever its mean over fewer tasks was.
    return create_trial(
        state=TrialState.COMPLETE if is_complete else TrialState.PRUNED,
        value=scores[-1] if is_complete else None,
        intermediate_values=dict(enumerate(scores)),
        params=params,
        distributions={key: axes[key].distribution for key in params},
    )
