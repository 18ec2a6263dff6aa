"""`PromptConfig` with every unset key filled in for a kind of task."""

import math
from dataclasses import dataclass
from typing import Any

from pgcl_dist.config.prompting import Alpha, PromptConfig, PromptKind, TaskKind
from pgcl_dist.errors import PGCLError

NO_PROMPT = PromptConfig(kind="none", alpha=1.0)
DIVERGED = "The prompt turned non-finite. Lower prompt.learning_rate or raise prompt.temperature."
PAPER_VIEWS = ("semantic", "contextual")
USABLE_VIEWS = {
    "node": ("semantic", "contextual", "diffused", "input", "smoothed", "contrast", "two_hop"),
    "graph": ("semantic", "contextual", "input", "distribution", "subtrees", "size", "degrees"),
    # The contextual view has seen the edges that supervise the prompt, so it would be trusted too much.
    "link": ("semantic", "diffused", "input", "smoothed"),
}
_PAPER = {"temperature": 0.2, "learning_rate": 0.01, "epochs": 50, "center": False, "diffusion": 0}
_ADAPTIVE = {"temperature": 0.2, "learning_rate": 0.15, "epochs": 40, "center": True, "diffusion": 10}
_UNSET: dict[tuple[bool, str], dict[str, Any]] = {
    (False, "node"): _PAPER,
    (False, "graph"): _PAPER,
    (False, "link"): _PAPER | {"epochs": 200},
    (True, "node"): _ADAPTIVE | {"views": USABLE_VIEWS["node"], "refinement": 5},
    (True, "graph"): _ADAPTIVE | {"views": USABLE_VIEWS["graph"], "diffusion": 0, "shrinkage": 1.0},
    (True, "link"): _ADAPTIVE | {"views": USABLE_VIEWS["link"], "epochs": 200, "learning_rate": 0.03},
}


@dataclass(frozen=True)
class PromptSettings:
    """The fields are those of `PromptConfig`, which documents them."""

    task: TaskKind
    kind: PromptKind
    alpha: Alpha
    temperature: float
    learning_rate: float
    epochs: int
    center: bool
    diffusion: int
    restart: float
    refinement_weight: float
    bandwidth: float
    components: int
    views: tuple[str, ...] = PAPER_VIEWS
    refinement: int = 0
    shrinkage: float = 3.0
    homophily: float | None = None

    @property
    def is_adaptive(self) -> bool:
        return self.kind == "adaptive"


def resolve(
    prompt: PromptConfig, task: TaskKind, num_instances: int, pretrain_lambda: float
) -> PromptSettings:
    is_adaptive = prompt.kind == "adaptive"
    values: dict[str, Any] = {"components": default_components(task, num_instances)}
    values |= _UNSET[is_adaptive, task] | prompt.model_dump(exclude_none=True)
    values["views"] = tuple(dict.fromkeys(values["views"])) if is_adaptive else PAPER_VIEWS
    if prompt.alpha == "lambda":
        values["alpha"] = pretrain_lambda
    if task == "graph" and values["diffusion"]:
        raise PGCLError("prompt.diffusion runs over the edges between instances; a set of graphs has none.")
    if task == "link" and values.get("refinement"):
        raise PGCLError("prompt.refinement moves class prototypes; a link task has none.")
    unusable = [name for name in values["views"] if name not in USABLE_VIEWS[task]]
    if is_adaptive and unusable:
        raise PGCLError(
            f"A {task} task has no '{unusable[0]}' view. prompt.views takes {', '.join(USABLE_VIEWS[task])}."
        )
    return PromptSettings(task=task, **values)


def default_components(task: TaskKind, num_instances: int) -> int:
    """Small graphs cannot support many components, and on huge ones each costs a pass over the edges."""
    if task == "link":
        return 256 if num_instances <= 200_000 else 32
    if task == "graph":
        return 128
    return min(max(16, 8 * round(math.sqrt(num_instances) / 8)), 128) if num_instances <= 500_000 else 32
