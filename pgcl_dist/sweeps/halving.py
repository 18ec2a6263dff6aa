"""How a shared sweep chooses its trials: successive halving near the default, then the best changes combined.

A search here is a pure function of the scores that it is shown. A shared sweep runs one for each family and
shows it only the other families' scores, so a family has no say in what is drawn, stopped or chosen for it.
"""

import json
import math
from collections.abc import Callable, Generator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.linear_model import RidgeCV

from pgcl_dist.sweeps.scoring import DEFAULT, settings_key
from pgcl_dist.sweeps.search import REDRAWS
from pgcl_dist.sweeps.space import PROMPT, Axis, Values

CHANGED_SHARE = 0.4  # a trial that changed every setting would nearly always spoil one
GRID_POINTS, MIN_TRIALS_TO_FIT, NUM_COMBINED = 7, 10, 2

Job = tuple[str, int]
"""A trial, by its `settings_key`, and the stage to score it on."""
Scores = Callable[[str, int], float | None]
"""A job's mean score over the datasets that have a say. None if it failed on one."""


@dataclass(frozen=True)
class Neighbourhood:
    """The settings near the default. A trial's settings are what it changes of that."""

    axes: Mapping[str, Axis]
    """The prompt's."""
    defaults: Values
    encoders: Sequence[Values]
    """The first is the default."""

    def draw(self, count: int, seed: int) -> list[str]:
        """The keys of up to `count` trials: each encoder with the default prompt, and then random changes."""
        generator, repeats = np.random.default_rng(seed), 0
        keys = dict.fromkeys(map(settings_key, self.encoders))
        while len(keys) < count and repeats < REDRAWS:
            encoder = self.encoders[int(generator.integers(len(self.encoders)))]
            drawn = {key: axis.at(generator.random()) for key, axis in self.axes.items()}
            changes = {key: value for key, value in drawn.items() if generator.random() < CHANGED_SHARE}
            key = self._key(encoder | changes)
            repeats = repeats + 1 if key in keys else 0
            keys[key] = None
        return list(keys)

    def combine(self, leads: Sequence[Mapping[str, float]]) -> list[str]:
        """Two trials: every change that seems to pay, and the half of them that pay most.

        `leads` has the trials' leads over the default at each stage. Ridge regression takes them for a sum of
        one effect a setting, so every trial tells about each setting that it changed.
        """
        options = [list(self.encoders)]
        for key, axis in self.axes.items():
            values = axis.choices or [axis.at(position) for position in np.linspace(0, 1, GRID_POINTS)]
            options.append([{key: value} for value in values])
        effects = np.zeros(len(self._features({})))
        for stage in (stage for stage in leads if len(stage) >= MIN_TRIALS_TO_FIT):
            x = np.array([self._features(json.loads(key)) for key in stage])
            y = np.arcsinh(list(stage.values()))  # so that a few ruined trials do not decide
            effects += RidgeCV(np.logspace(-1, 3, 9), fit_intercept=False).fit(x, y).coef_

        def gain(change: Values) -> float:
            return float(self._features(change) @ effects)

        best = sorted((max(changes, key=gain) for changes in options), key=gain, reverse=True)
        paying = [change for change in best if gain(change) > 0]
        chosen = (paying, paying[: math.ceil(len(paying) / 2)])
        return [self._key({key: value for one in some for key, value in one.items()}) for some in chosen]

    def _key(self, settings: Values) -> str:
        """Without the prompt's settings that equal the default or have no effect."""
        kept = {key: value for key, value in settings.items() if not key.startswith(PROMPT)}
        for key, axis in self.axes.items():
            if settings.get(key, self.defaults[key]) != self.defaults[key] and axis.applies(
                self.defaults | kept
            ):
                kept[key] = settings[key]
        return settings_key(kept)

    def _features(self, settings: Values) -> np.ndarray:
        """Zero for the default. A choice has an indicator, and a range a parabola through its default."""
        encoder = {key: value for key, value in settings.items() if not key.startswith(PROMPT)}
        features = [float(encoder == other and bool(other)) for other in self.encoders]
        for key, axis in self.axes.items():
            default = self.defaults[key]
            value: Any = settings.get(key, default)
            if axis.choices is not None:
                features += [float(value == choice != default) for choice in axis.choices]
                continue
            is_inside = axis.encode(default) is not None
            start = 2 * axis.position(default) - 1 if is_inside else 0
            end = start if value == default else 2 * axis.position(value) - 1
            features += [end - start, end**2 - start**2, float(value != default and not is_inside)]
        return np.array(features)


def successive_halving(
    drawn: Sequence[str],
    scores: Scores,
    num_stages: int,
    reduction: int,
    combine: Callable[[Sequence[Mapping[str, float]]], list[str]] | None = None,
) -> Generator[list[Job], None, list[str]]:
    """Yield each wave of jobs, to be scored before the next. Returns the trials that met every stage.

    After a stage, the best one in `reduction` go on, and so does the default. At the end, the trials that
    `combine` makes of all the leads meet every stage too.
    """
    totals, leads = dict.fromkeys(drawn, 0.0), []
    for stage in range(num_stages):
        if stage:
            ranked = sorted(totals.keys() - {DEFAULT}, key=lambda key: (-totals[key], key))
            totals = {
                key: totals.get(key, 0.0) for key in (DEFAULT, *ranked[: math.ceil(len(ranked) / reduction)])
            }
        yield [(key, stage) for key in totals]
        found = {key: score for key in totals if (score := scores(key, stage)) is not None}
        leads.append({key: score - found[DEFAULT] for key, score in found.items() if DEFAULT in found})
        totals = {key: totals[key] + score for key, score in found.items()}
    combined = combine(leads) if combine else []
    for stage in range(num_stages):
        yield [(key, stage) for key in combined]
    return list(dict.fromkeys([DEFAULT, *totals, *combined]))
