"""Optuna: which settings to try next, and which of them mattered."""

import random
from collections.abc import Collection, Mapping, Sequence
from typing import Any

import numpy as np
import optuna
from optuna.importance import FanovaImportanceEvaluator, get_param_importances
from optuna.samplers import BaseSampler, RandomSampler, TPESampler
from optuna.trial import FrozenTrial, TrialState, create_trial

from pgcl_dist.process import log_level
from pgcl_dist.search.space import Axis, Values

RANDOM_STARTS = 6
REDRAWS = 300  # with this many repeats in a row, the space counts as used up


class Proposer:
    """A draw depends on the seed, its number and the scores told so far; so a resumed search draws alike."""

    def __init__(
        self, axes: Mapping[str, Axis], others: Mapping[str, Any], seed: Sequence[int], learns: bool = True
    ) -> None:
        """`others` are the config's values, for the conditions that read a setting which is not searched."""
        self._axes, self._others, self._seed, self._learns = axes, others, seed, learns
        self._study = _new_study()
        self._running: dict[int, optuna.Trial] = {}

    def ask(
        self, number: int, tried: Collection[Values], place: Sequence[int] | None = None
    ) -> Values | None:
        """Settings that are not among `tried`, or `None` if none are left. `place` or `number` seeds it."""
        seed = int(np.random.SeedSequence([*self._seed, *(place or [number])]).generate_state(1)[0])
        self._study.sampler = (
            TPESampler(n_startup_trials=RANDOM_STARTS, seed=seed) if self._learns else RandomSampler(seed)
        )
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


def importances(axes: Mapping[str, Axis], scored: Sequence[tuple[Values, float]]) -> dict[str, float]:
    """Each setting's share of the variance in the scores, by fANOVA. Empty if there is none to explain."""
    used = {
        key: [v[key] for v, _ in scored if key in v and axes[key].encode(v[key]) is not None] for key in axes
    }
    used = {key: values for key, values in used.items() if len({str(value) for value in values}) > 1}
    if not used or len({score for _, score in scored}) < 2:
        return {}
    study, generator = _new_study(), random.Random(0)
    for values, score in scored:
        # fANOVA wants every setting in every trial. One that had no effect there might have had any value.
        filled = {
            key: values[key] if key in values and values[key] in seen else generator.choice(seen)
            for key, seen in used.items()
        }
        study.add_trial(_record(axes, filled, [score], True))
    try:
        return get_param_importances(
            study, evaluator=FanovaImportanceEvaluator(n_trees=16, max_depth=8, seed=0)
        )
    except RuntimeError:  # of very few trials, every tree may draw only equal ones
        return {}


def _new_study(sampler: BaseSampler | None = None) -> optuna.Study:
    with log_level("optuna", "WARNING"):  # it announces every study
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
