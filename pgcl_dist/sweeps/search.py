"""Which trial comes next: Optuna's proposals, for prompts and for encoders."""

import random
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import asdict, replace
from itertools import count
from typing import Any

import numpy as np
import optuna
from optuna.importance import FanovaImportanceEvaluator, get_param_importances
from optuna.samplers import BaseSampler, RandomSampler, TPESampler
from optuna.trial import FrozenTrial, TrialState, create_trial

from pgcl_dist.config import Config, PromptConfig, flatten, load_config
from pgcl_dist.evaluation.tasks import Task
from pgcl_dist.process import log_level
from pgcl_dist.sweeps.journal import Journal, Trial
from pgcl_dist.sweeps.scoring import Objective, Progress
from pgcl_dist.sweeps.space import Axis, Space, Values

RANDOM_STARTS = 6
"""TPE proposes settings at random until it has seen this many trials."""
REDRAWS = 300  # with this many repeats in a row, the space counts as used up
ENCODER_STREAM = 1


class Proposer:
    """Asks Optuna for settings: by TPE if it `learns`, and otherwise at random.

    A draw depends on the seed, its number and the scores told so far, so a resumed search draws alike.
    """

    def __init__(
        self, axes: Mapping[str, Axis], others: Mapping[str, Any], seed: Sequence[int], learns: bool = True
    ) -> None:
        """`others` are the config's values, for the conditions that read a setting which is not searched."""
        self._axes, self._others, self._seed, self._learns = axes, others, seed, learns
        self._study = _new_study()
        self._running: dict[int, optuna.Trial] = {}

    def ask(self, number: int, tried: Collection[Values]) -> Values | None:
        """Settings that are not among `tried`, or `None` if none are left."""
        seed = int(np.random.SeedSequence([*self._seed, number]).generate_state(1)[0])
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


class PromptSearch:
    """Hands out one encoder's trials and records their results. It is the `Search` of `cluster.tuning`.

    Trials of earlier encoders inform this one's, and it starts from the best prompt that they found.
    """

    def __init__(
        self,
        task: Task[Any],
        space: Space,
        objective: Objective,
        journal: Journal,
        encoder: int,
    ) -> None:
        """`task` has the config of encoder number `encoder`."""
        self.task, config = task, task.config
        self.config, self.objective, self.earlier = config, objective, list(journal.trials)
        self._space, self._journal, self._encoder = space, journal, encoder
        self.listeners: list[Callable[[Trial], None]] = []
        self._started = [trial for trial in journal.trials if trial.encoder == encoder]
        self._share = len(range(encoder, config.sweep.num_samples, space.num_encoders))
        self.remaining = max(1, self._share - len(self._started))
        """At most this many trials are left, counted at the start."""
        self._proposer = Proposer(space.prompt, flatten(config), [config.seed, journal.state.stream])
        for trial in journal.trials:
            self._tell(trial)
        self._upcoming: Trial | None = None

    def has_more(self) -> bool:
        """False once the budget or the space is used up."""
        self._upcoming = self._upcoming or self._draw()
        return self._upcoming is not None

    def next_trial(self) -> Trial | None:
        """A trial to start, or None if none is left."""
        trial, self._upcoming = self._upcoming or self._draw(), None
        return trial

    def _draw(self) -> Trial | None:
        taken = {trial.number for trial in (*self.earlier, *self._started)}
        number = next(number for number in count() if number not in taken)
        is_anchor = not any(trial.is_anchor for trial in self._started)
        values: Values | None = None
        if is_anchor:
            best = best_complete(self.earlier, self.objective.metric) if self._encoder else None
            values = best.values if best else {}
        elif len(self._started) < self._share:
            tried = [trial.values for trial in self._started]
            tried += [self._prompt_part(trial) for trial in self._started]
            values = self._proposer.ask(number, tried)
        if values is None:
            return None
        searched = self._space.searched(self.task, values)
        self._started.append(Trial(number, self._encoder, values, searched, is_anchor))
        return self._started[-1]

    def arguments(self, trial: Trial) -> PromptConfig:
        """The prompt's settings that a worker scores for `trial`."""
        return load_config(self.config, trial.values).prompt

    def may_stop(self, trial: Trial) -> bool:
        return not trial.is_anchor

    def finish(self, trial: Trial, progress: Progress) -> None:
        """Write an ended trial to the journal, and tell Optuna and the listeners."""
        is_complete = len(progress.curve) == len(self.objective.splits.stages)
        trial = replace(
            trial,
            state="failed" if progress.error else "complete" if is_complete else "stopped",
            **asdict(progress),
        )
        self._journal.add(trial)
        self._tell(trial)
        for listener in self.listeners:
            listener(trial)

    def _tell(self, trial: Trial) -> None:
        scores = trial.scores(self.objective.metric)
        self._proposer.tell(trial.number, trial.searched, scores, trial.state == "complete")

    def _prompt_part(self, trial: Trial) -> Values:
        return {key: value for key, value in trial.searched.items() if key in self._space.prompt}


def best_first(trials: Sequence[Trial], metric: str) -> list[Trial]:
    """The trials, ranked. Scores compare only over the same tasks, so one that went further comes first."""

    def rank(trial: Trial) -> tuple[bool, int, float, int]:
        return trial.state == "failed", -len(trial.curve), -[0.0, *trial.scores(metric)][-1], trial.number

    return sorted(trials, key=rank)


def best_complete(trials: Sequence[Trial], metric: str) -> Trial | None:
    """The best of the trials that met every task, if there is one."""
    return next(iter(best_first([trial for trial in trials if trial.state == "complete"], metric)), None)


def next_encoder(config: Config, space: Space, journal: Journal, metric: str) -> Values | None:
    """The pre-training settings to try next, or None once their space is used up.

    An encoder's score is that of its best prompt. In a shared sweep no score may steer the draw.
    """
    encoders, defaults = [encoder.values for encoder in journal.state.encoders], flatten(config)
    if not encoders:
        return {}
    proposer = Proposer(space.encoder, defaults, [config.seed, ENCODER_STREAM], not config.sweep.is_shared)
    tried = [
        {key: defaults[key] for key, axis in space.encoder.items() if axis.applies(defaults)},
        *encoders[1:],
    ]
    for number, values in enumerate(tried):
        best = best_complete([trial for trial in journal.trials if trial.encoder == number], metric)
        proposer.tell(number, values, best.scores(metric)[-1:] if best else [], best is not None)
    return proposer.ask(len(encoders), tried)
