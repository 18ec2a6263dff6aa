"""Settings of the downstream task and of the prompt that is tuned for it."""

from typing import Literal

from pydantic import NonNegativeInt, PositiveInt

from pgcl_dist.config.section import Section

TaskKind = Literal["node", "graph", "link"]


class TaskConfig(Section):
    kind: TaskKind = "node"
    """What is predicted. A set of graphs defaults to `graph`."""
    shots: PositiveInt = 1
    """Training labels per class; graphs default to 5."""
    val_shots: NonNegativeInt = 1
    """Validation labels per class; graphs default to 5."""
    num_tasks: PositiveInt = 100
    """How many random k-shot tasks are scored."""
    seed: NonNegativeInt = 0
    """Fixes which shots the tasks draw. It is apart from `seed`, so that encoders meet the same tasks."""
    split_seed: NonNegativeInt = 0
    """Fixes the 85/5/10 edge split of a link task. Each split has its own encoder."""


class PromptConfig(Section):
    pass
