"""The settings that a sweep searches, and the values that each may take."""

import json
import math
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from typing import Any

from optuna.distributions import (
    BaseDistribution,
    CategoricalDistribution,
    FloatDistribution,
    IntDistribution,
    distribution_to_json,
    json_to_distribution,
)

from pgcl_dist.config import Config, fields, flatten, load_config, with_defaults
from pgcl_dist.config.settings import Dimension
from pgcl_dist.errors import PGCLError
from pgcl_dist.evaluation.tasks import Task, task_of
from pgcl_dist.graph.store import GraphStore

Values = dict[str, Any]
"""Dotted keys of the config, with values as JSON holds them."""

PROMPT, SPACE = "prompt.", "sweep.space"
SEARCHABLE = (PROMPT, "model.", "pretrain.", "sampler.num_neighbors")
DEFAULT_ENCODERS = 4

_ADAPTIVE = {"prompt.kind": ["adaptive"]}
_PAPER = {"prompt.kind": ["none", "linear", "vectors"]}
_TUNED = {"prompt.kind": ["adaptive", "linear", "vectors"]}
_GRAPH_BANKS = [
    None,
    ["contextual", "input", "distribution"],
    ["contextual", "distribution", "subtrees"],
    ["contextual", "size", "degrees"],
]

# Settings that shape a view are choices, not ranges: trials then share the views that others have built.
_COMMON: dict[str, Any] = {
    "prompt.alpha": {"choices": [0.3, 1.0, 3.0, "attention"], "when": _PAPER},
    "prompt.center": {"choices": [False, True], "when": _PAPER},
    "prompt.temperature": {"low": 0.05, "high": 1.0, "log": True, "when": _TUNED},
    "prompt.learning_rate": {"low": 0.003, "high": 0.3, "log": True, "when": _TUNED},
    "prompt.epochs": {"choices": [10, 20, 40, 80], "when": _TUNED},
}

# What is searched when `sweep.space` names no prompt setting. Each entry reads as it would in YAML. The
# paper's heads trail the adaptive one by far, so they are searched only if `prompt.kind` asks for them.
DEFAULT_SPACES: dict[str, dict[str, Any]] = {
    "node": _COMMON
    | {
        "prompt.diffusion": [0, 3, 10, 20],
        "prompt.refinement": [0, 2, 5, 10],
        "prompt.refinement_weight": {"low": 1.0, "high": 20.0, "log": True},
        "prompt.components": {"choices": [16, 32, 64, 128], "when": _ADAPTIVE},
        "prompt.homophily": {"choices": [None, 0.02, 0.5, 0.98], "when": _ADAPTIVE},
    },
    "graph": _COMMON
    | {
        "prompt.views": {"choices": _GRAPH_BANKS, "when": _ADAPTIVE},
        "prompt.shrinkage": {"low": 0.05, "high": 5.0, "log": True, "when": _ADAPTIVE},
        "prompt.bandwidth": {"choices": [0.25, 0.5, 1.0, 2.0, 4.0], "when": _ADAPTIVE},
    },
    "link": _COMMON
    | {
        "prompt.epochs": {"choices": [50, 100, 200], "when": _TUNED},
        "prompt.diffusion": [3, 10],
        "prompt.components": {"choices": [128, 256], "when": _ADAPTIVE},
    },
}


@dataclass(frozen=True)
class Axis:
    """One searched setting as Optuna sees it. A choice goes by its position, so it can be any value."""

    distribution: BaseDistribution
    choices: list[Any] | None
    when: dict[str, list[Any]]

    def applies(self, values: Mapping[str, Any]) -> bool:
        """Whether the setting has an effect, given the `values` of the others."""
        return all(values[key] in allowed for key, allowed in self.when.items())

    def as_json(self) -> list[Any]:
        return [self.choices or distribution_to_json(self.distribution), self.when]

    def at(self, position: float) -> Any:
        """The value at `position`, from 0 to 1, along the choices or the range."""
        if self.choices is not None:
            return self.choices[min(int(position * len(self.choices)), len(self.choices) - 1)]
        low, high, is_log = self.bounds
        value = low * (high / low) ** position if is_log else low + (high - low) * position
        return self.decode(value if isinstance(self.distribution, FloatDistribution) else round(value))

    def position(self, value: float) -> float:
        """The inverse of `at`, for a value in a range."""
        low, high, is_log = self.bounds
        return math.log(value / low, high / low) if is_log else (value - low) / (high - low)

    @property
    def bounds(self) -> tuple[float, float, bool]:
        """A range's ends, and whether it is logarithmic."""
        assert isinstance(self.distribution, FloatDistribution | IntDistribution)
        return self.distribution.low, self.distribution.high, self.distribution.log

    def decode(self, drawn: Any) -> Any:
        """The setting's value, from what Optuna drew."""
        if self.choices is not None:
            return self.choices[drawn]
        if isinstance(self.distribution, FloatDistribution):  # a recipe should read well
            return min(max(float(f"{drawn:.3g}"), self.distribution.low), self.distribution.high)
        return drawn

    def encode(self, value: Any) -> Any:
        """What Optuna would have drawn for `value`, or None if that is outside the axis."""
        if self.choices is not None:
            return self.choices.index(value) if value in self.choices else None
        assert isinstance(self.distribution, FloatDistribution | IntDistribution)
        is_inside = (
            isinstance(value, int | float) and self.distribution.low <= value <= self.distribution.high
        )
        return value if is_inside else None


@dataclass(frozen=True)
class Space:
    """The searched settings by their dotted keys, on two levels."""

    encoder: dict[str, Axis]
    """The outer level: each draw costs a pre-training run."""
    prompt: dict[str, Axis]
    num_encoders: int
    notes: list[str]

    @property
    def axes(self) -> dict[str, Axis]:
        return self.encoder | self.prompt

    def searched(self, task: Task[Any], values: Values) -> Values:
        """The value of each searched setting that has an effect, if `values` change the config of `task`.

        With the defaults' values spelled out, the untuned trial is a point in the space like any other.
        """
        config = load_config(task.config, values)
        spelled_out = flatten(json.loads(json.dumps(asdict(task.settings(config.prompt)))), PROMPT)
        settings = flatten(config) | spelled_out | values
        return {key: settings[key] for key, axis in self.axes.items() if axis.applies(settings)}


def checked_space(asked: Config, config: Config, store: GraphStore) -> Space:
    """The space of `config.sweep.space`, each of whose values is checked against the task on `store`.

    `asked` is the user's config, whose own keys stay fixed; `config` is that with the graph's defaults.
    """
    dimensions, fixed = dict(config.sweep.space), flatten(asked.model_dump(exclude_unset=True))
    notes = [f"{key} is set, so it is not searched." for key in dimensions if key in fixed]
    if not any(key.startswith(PROMPT) for key in dimensions):
        dimensions |= {
            key: Dimension.model_validate(d) for key, d in DEFAULT_SPACES[config.task.kind].items()
        }
    # Encoders are drawn first, and a condition after the setting that it reads.
    order = sorted(dimensions, key=lambda key: (key.startswith(PROMPT), bool(dimensions[key].when)))
    axes = {}
    for position, key in enumerate(order):
        try:
            if later := [name for name in dimensions[key].when if name in order[position:]]:
                raise PGCLError(
                    f"Its condition reads {later[0]}, which is not drawn before it. List that key first."
                )
            axes[key] = _axis(key, dimensions[key], config, store)
        except PGCLError as error:
            raise PGCLError(f"Cannot search {key} (sweep.space). {error}") from None
    encoder = {key: axis for key, axis in axes.items() if key not in fixed and not key.startswith(PROMPT)}
    prompt = {key: axis for key, axis in axes.items() if key not in fixed and key.startswith(PROMPT)}
    return Space(encoder, prompt, _num_encoders(config, bool(encoder)), notes)


def stored_dimensions(identity: Mapping[str, Any]) -> dict[str, Any]:
    """The `sweep.space` of a sweep that was begun, from the `as_json` of its axes in its `identity`."""
    dimensions: dict[str, Any] = {}
    for name in (name for name in identity if name.startswith(f"{SPACE}.")):
        values, when = identity[name]
        if isinstance(values, list):
            dimension: dict[str, Any] = {"choices": values}
        else:
            low, high, is_log = Axis(json_to_distribution(values), None, when).bounds
            dimension = {"low": low, "high": high, "log": is_log}
        dimensions[name.removeprefix(f"{SPACE}.")] = dimension | {"when": when}
    return dimensions


def _axis(key: str, dimension: Dimension, config: Config, store: GraphStore) -> Axis:
    when = {name: [_as_set(name, v) for v in values] for name, values in dimension.when.items()}
    given = dimension.choices or [dimension.low, dimension.high]
    values = list({json.dumps(value): value for value in (_as_set(key, v) for v in given)}.values())
    if not key.startswith(SEARCHABLE):
        raise PGCLError("A sweep searches prompt.*, model.*, pretrain.* and sampler.num_neighbors.")
    for name, choices in {**when, key: values}.items():
        for value in choices:
            changed = load_config(config, {name: value})
            task_of(with_defaults(changed, store.fixed_size, store.is_graph_set), store)
    kinds = {type(value) for value in values}
    if dimension.choices is None:
        if kinds not in ({int}, {float}):
            raise PGCLError("It takes no range: list its choices.")
        distribution = IntDistribution if kinds == {int} else FloatDistribution
        return Axis(distribution(values[0], values[1], log=dimension.log), None, when)
    if kinds <= {int, float}:  # in order, so that Optuna knows which choices are near each other
        return Axis(IntDistribution(0, len(values) - 1), sorted(values), when)
    return Axis(CategoricalDistribution(range(len(values))), values, when)


def _as_set(key: str, value: Any) -> Any:
    """`value` as the config holds it once it has been checked."""
    settings = flatten(load_config({key: value}))
    if key not in dict(fields()):
        raise PGCLError(f"'{key}' is not one setting.")
    return settings.get(key)


def _num_encoders(config: Config, is_searched: bool) -> int:
    sweep = config.sweep
    count = sweep.num_encoders or (min(DEFAULT_ENCODERS, sweep.num_samples) if is_searched else 1)
    if count > 1 and not is_searched:
        raise PGCLError(
            f"sweep.num_encoders={count} needs a model.*, pretrain.* or sampler.* key in sweep.space."
        )
    if count > sweep.num_samples:
        raise PGCLError(
            f"Each of the {count} encoders needs a trial, and sweep.num_samples is {sweep.num_samples}."
        )
    return count
