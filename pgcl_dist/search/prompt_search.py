"""The inner level: hands out one encoder's trials, and takes their results back."""

import json
from collections.abc import Callable, Sequence
from dataclasses import asdict, replace
from itertools import count
from typing import Any

from pgcl_dist.config import Config, PromptConfig, flatten, load_config
from pgcl_dist.search.journal import Journal, Trial
from pgcl_dist.search.objective import Objective, Progress
from pgcl_dist.search.proposals import Proposer
from pgcl_dist.search.space import PROMPT, Space, Values
from pgcl_dist.tasks.base import Task

PROMPT_STREAM, ENCODER_STREAM = 0, 1


class PromptSearch:
    """Trials of earlier encoders inform this one's, and it starts from the best prompt that they found."""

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
        # The datasets of a shared sweep must all meet the same trials, and none may steer them.
        self._learns = not config.sweep.shared
        self._proposer = Proposer(space.prompt, flatten(config), [config.seed, PROMPT_STREAM], self._learns)
        for trial in journal.trials:
            self._tell(trial)
        self._upcoming: Trial | None = None

    def has_more(self) -> bool:
        """False once the budget or the space is used up."""
        self._upcoming = self._upcoming or self._draw()
        return self._upcoming is not None

    def next_trial(self) -> Trial | None:
        trial, self._upcoming = self._upcoming or self._draw(), None
        return trial

    def _draw(self) -> Trial | None:
        taken = {trial.number for trial in (*self.earlier, *self._started)}
        number = next(number for number in count() if number not in taken)
        is_anchor = not any(trial.is_anchor for trial in self._started)
        values: Values | None = None
        if is_anchor:
            best = (
                best_complete(self.earlier, self.objective.metric) if self._encoder and self._learns else None
            )
            values = best.values if best else {}
        elif len(self._started) < self._share:
            tried = [trial.values for trial in self._started]
            tried += [self._prompt_part(trial) for trial in self._started if self._learns]
            values = self._proposer.ask(
                number, tried, None if self._learns else (self._encoder, len(self._started))
            )
        if values is None:
            return None
        self._started.append(Trial(number, self._encoder, values, self._searched(values), is_anchor))
        return self._started[-1]

    def prompt(self, trial: Trial) -> PromptConfig:
        return load_config(self.config, trial.values).prompt

    def finish(self, trial: Trial, progress: Progress) -> None:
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

    def _searched(self, values: Values) -> Values:
        """With the defaults' values spelled out, the untuned trial is a point in the space like any other."""
        config = load_config(self.config, values)
        settings = flatten(config)
        if not values:
            settings |= flatten(json.loads(json.dumps(asdict(self.task.settings()))), PROMPT)
        return {key: settings[key] for key, axis in self._space.axes.items() if axis.applies(settings)}


def best_first(trials: Sequence[Trial], metric: str) -> list[Trial]:
    """Scores compare only over the same tasks, so a trial that went further comes first."""

    def rank(trial: Trial) -> tuple[bool, int, float, int]:
        return trial.state == "failed", -len(trial.curve), -[0.0, *trial.scores(metric)][-1], trial.number

    return sorted(trials, key=rank)


def best_complete(trials: Sequence[Trial], metric: str) -> Trial | None:
    return next(iter(best_first([trial for trial in trials if trial.state == "complete"], metric)), None)


def next_encoder(config: Config, space: Space, journal: Journal, metric: str) -> Values | None:
    """The outer level. An encoder's score is that of its best prompt. `None` once the space is used up."""
    encoders, defaults = [encoder.values for encoder in journal.state.encoders], flatten(config)
    if not encoders:
        return {}
    proposer = Proposer(space.encoder, defaults, [config.seed, ENCODER_STREAM], not config.sweep.shared)
    tried = [
        {key: defaults[key] for key, axis in space.encoder.items() if axis.applies(defaults)},
        *encoders[1:],
    ]
    for number, values in enumerate(tried):
        best = best_complete([trial for trial in journal.trials if trial.encoder == number], metric)
        proposer.tell(number, values, best.scores(metric)[-1:] if best else [], best is not None)
    return proposer.ask(len(encoders), tried)
