"""Settings of `pgcl sweep`."""

from collections.abc import Iterator, Mapping
from typing import Any, Literal, Self

from pydantic import (
    ConfigDict,
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveInt,
    field_validator,
    model_validator,
)

from pgcl_dist.config.pretraining import RowOrder
from pgcl_dist.config.section import Section


class Dimension(Section):
    """The values that one setting may take: a list of choices, or a range."""

    choices: list[Any] | None = Field(None, min_length=1, max_length=256)
    low: float | None = None
    high: float | None = None
    log: bool = False
    when: dict[str, list[Any]] = Field({})
    """Searched only while each of these settings has one of the listed values."""

    @model_validator(mode="before")
    @classmethod
    def _list_is_choices(cls, value: Any) -> Any:
        if not isinstance(value, list | tuple | Mapping | Dimension):
            raise ValueError("write a list of choices, or a range such as {low: 0.1, high: 1}")
        return {"choices": value} if isinstance(value, list | tuple) else value

    @model_validator(mode="after")
    def _choices_or_range(self) -> Self:
        if self.choices is not None:
            if self.low is not None or self.high is not None or self.log:
                raise ValueError("give choices or a range, not both")
        elif self.low is None or self.high is None or self.low >= self.high:
            raise ValueError("a range needs low and high, with low below high")
        elif self.log and self.low <= 0:
            raise ValueError("a log range starts above 0")
        return self


class SweepConfig(Section):
    model_config = ConfigDict(coerce_numbers_to_str=True)

    datasets: tuple[str, ...] = ()
    """The datasets to search, one after another. Setting `data.name` searches that one alone."""
    shared: bool = False
    """Whether one setting is searched for all the datasets together. Each is then scored under the setting
    that the others chose."""
    splits: int = Field(1, ge=1, le=100)
    """For links: how many edge splits, from `task.split_seed` on, are each searched and scored apart."""
    num_samples: int = Field(50, ge=1, le=10_000)
    """Trials per dataset. The first is the untuned default."""
    space: dict[str, Dimension] = Field({})
    """Each searched key with its choices or range (docs/sweeps.md). Without a `prompt.*` key here, the
    prompt is searched over the task's default space."""
    num_encoders: PositiveInt | None = None
    """Encoders to pre-train per dataset, which share its trials. Unset: 4 if the space has pre-training
    keys, else 1."""
    metric: Literal["accuracy", "balanced_accuracy", "macro_f1", "auc", "ap"] | None = None
    """What is maximised. Unset: `accuracy` for nodes, `balanced_accuracy` for graphs, `auc` for links."""
    margin: NonNegativeFloat = 0.0
    """The points by which a trial must beat the untuned default, if that is more than chance explains."""
    num_tasks: int = Field(100, ge=1, le=10_000)
    """The k-shot tasks, drawn inside the search pool, that a trial scores unless it is stopped. With
    `--labels`, the held-out folds."""
    stages: int = Field(3, ge=1, le=6)
    """The batches in which those tasks come in. After each, ASHA lets a third of the trials go on. With
    `--labels` the default is 1."""
    concurrency: PositiveInt | None = None
    """Trials at a time; with 1 a sweep repeats exactly. Unset: as many as the cluster holds, up to an
    eighth of the trials."""
    labels_read: NonNegativeInt | None = None
    """A record in a winner's config: how many labels its search read. It changes nothing."""
    searched_split: NonNegativeInt | None = None
    """Set when a winner's config is read: the edge split of its search. A score on another one is marked."""
    searched_order: RowOrder | None = None
    """A record in a winner's config: the order of nodes in which its search pool was drawn. A run from that
    config keeps the order, so that its test labels leave the pool out."""

    @field_validator("datasets", mode="before")
    @classmethod
    def _commas_separate(cls, value: Any) -> Any:
        return [name.strip() for name in value.split(",")] if isinstance(value, str) else value

    @model_validator(mode="before")
    @classmethod
    def _dotted_space(cls, values: Any) -> Any:
        """A key of the space may be nested or dotted, and `sweep.space.KEY=...` adds to the space."""
        if not isinstance(values, Mapping) or not isinstance(values.get("space", {}), Mapping):
            return values
        words = {key: value for key, value in values.items() if str(key).startswith("space.")}
        if not words and "space" not in values:
            return values
        space = dict(_dimensions(values.get("space", {})))
        space.update(_dimensions({key.removeprefix("space."): value for key, value in words.items()}))
        return {key: value for key, value in values.items() if key not in words} | {"space": space}


def _dimensions(tree: Mapping[str, Any]) -> Iterator[tuple[str, Any]]:
    for key, value in tree.items():
        is_section = isinstance(value, Mapping) and value.keys().isdisjoint(Dimension.model_fields)
        if is_section and "." not in str(key):
            yield from ((f"{key}.{name}", dimension) for name, dimension in value.items())
        else:
            yield key, value
