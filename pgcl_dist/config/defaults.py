"""Defaults that follow from the kind and size of a graph, never from its name."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, fields, replace
from typing import Any

from pgcl_dist.config.loading import load_config
from pgcl_dist.config.settings import Alpha, Config, PromptConfig, TaskKind
from pgcl_dist.errors import PGCLError

TASK_DEFAULTS: dict[str, dict[str, Any]] = {
    "node": {
        "pretrain": {
            "learning_rate": 0.01,
            "temperature": 0.5,
            "soft_positives": 0.5,
            "cross_view": True,
            "walk_positives": 0.0,
        },
    },
    "graph": {
        "task": {"shots": 5},
        "model": {
            "backbone": "gin",
            "hidden_channels": 32,
            "num_layers": 3,
            "activation": "relu",
            "smoothing": 0,
            "semantic_readout": "sum",
            "contextual_readout": "sum",
            "projection_head": True,
            "feature_scaling": "standard",
        },
        "pretrain": {"batch_size": 128, "feature_mask": 0.2, "edge_drop": 0.2},
    },
    "link": {"pretrain": {"temperature": 0.5}},
}

SMALL_GRAPH_STEPS = 100
"""The default steps of pre-training, unless two passes over the graph take more."""
DOUBLE_BATCH_FROM = 200_000
"""From this many nodes the default batch is doubled, so that workers wait for each other half as often."""

PAPER_KINDS = ("none", "linear", "vectors")
PAPER_VIEWS = ("semantic", "contextual")
PAPER_VAL_SHOTS = {"node": 1, "graph": 5, "link": 0}
NO_PROMPT = PromptConfig(kind="none", alpha=1.0)

_PAPER = {"temperature": 0.2, "learning_rate": 0.01, "epochs": 50, "center": False, "diffusion": 0}
PAPER_DEFAULTS: dict[str, dict[str, Any]] = {
    "node": _PAPER,
    "graph": _PAPER,
    "link": _PAPER | {"epochs": 200},
}

_BANK = {"temperature": 0.2, "learning_rate": 0.15, "epochs": 40, "center": True, "diffusion": 10}
BANK_DEFAULTS: dict[str, dict[str, Any]] = {
    "node": _BANK | {"refinement": 5},
    "graph": _BANK | {"diffusion": 0, "shrinkage": 1.0},
    "link": _BANK | {"epochs": 200, "learning_rate": 0.03},
}
DEFAULT_VIEWS = {
    "node": ("semantic", "near", "far", "input", "contrast", "two_hop"),
    "graph": ("semantic", "contextual", "input", "distribution", "subtrees", "size"),
    "link": ("semantic", "diffused", "input", "smoothed"),
}


@dataclass(frozen=True)
class PromptSettings:
    """`PromptConfig`, which documents the fields, with every unset key filled in for a kind of task."""

    task: TaskKind
    kind: str
    alpha: Alpha
    temperature: float
    learning_rate: float
    epochs: int
    center: bool
    diffusion: int
    restart: float
    far_rounds: int
    refinement_weight: float
    bandwidth: float
    components: int
    history: float
    semantic_weight: float
    walks_weight: float
    communities_weight: float
    roles_gain: float
    min_structure: float
    max_structure: float
    assumed_homophily: float
    homophily_threshold: float
    weight_penalty: float
    refinement_sharpness: float
    refinement_locality: float
    refinement_fade: float
    folds: int
    prototype_weight: float
    ridge_weight: float
    tree_weight: float
    text_weight: float
    rank_weight: float
    weight_spread: float
    offset_spread: float
    pseudo_count: float
    size_rounds: int
    size_prior: float
    size_dispersion: float
    trees: int
    trees_from: float
    leaf_size: int
    tree_axes: int
    coverage: float
    long_tail_skew: float
    outlier_distance: float
    enough_negatives: int
    pseudo_negatives: int
    suggest_sharpness: float
    suggest_uncertainty: float
    suggest_margin: float
    suggest_candidates: int
    views: tuple[str, ...] = PAPER_VIEWS
    refinement: int = 0
    shrinkage: float = 3.0
    homophily: float | None = None
    type: str = ""
    structure: float | None = None
    roles_weight: float | None = None
    follows: str | None = None
    fine_share: float = 0.0
    """The encoder's."""
    half_precision: bool = True
    """Whether a large graph keeps its views of unit length as float16."""
    seen_until: float | None = None
    """On a graph with times, that of the latest row or label which the prompt has read."""
    has_times: bool = False
    """Whether its labels had times of their own."""
    graph_time: float | None = None
    """Its views other than `history` then read the graph before this time. None if it has no others."""

    @classmethod
    def from_saved(cls, saved: Mapping[str, Any]) -> "PromptSettings":
        """From a prompt's manifest. A field that it lacks has its default, and an extra one is ignored."""
        config = load_config({"task.kind": saved["task"], "prompt.kind": saved["kind"]})
        known = {field.name: saved[field.name] for field in fields(cls) if field.name in saved}
        known["views"] = tuple(saved["views"])
        return replace(prompt_settings(config, 0), **known)

    @property
    def is_papers(self) -> bool:
        """The paper's heads read the encoder's two outputs. Any other reads a bank of views."""
        return self.kind in PAPER_KINDS


def prompt_settings(config: Config, num_instances: int, prompt: PromptConfig | None = None) -> PromptSettings:
    """Of `prompt`, or else of the config's own."""
    prompt, task = prompt or config.prompt, config.task.kind
    is_papers = prompt.kind in PAPER_KINDS
    values: dict[str, Any] = {"components": default_components(task, num_instances)}
    values |= (PAPER_DEFAULTS if is_papers else BANK_DEFAULTS)[task] | prompt.model_dump(exclude_none=True)
    views = prompt.views or DEFAULT_VIEWS[task]
    values["fine_share"] = fine_share(config)
    values["views"] = PAPER_VIEWS if is_papers else tuple(dict.fromkeys(views))
    if prompt.alpha == "lambda":
        values["alpha"] = config.pretrain.contextual_weight
    return PromptSettings(task=task, **values)


def semantic_weight(config: Config) -> float:
    """The contextual loss memorises the very edges that a link prompt is tuned on, which misleads it."""
    chosen, is_for_links = config.pretrain.semantic_weight, config.task.kind == "link"
    usual = 10.0 if is_for_links and not config.model.projection_head else 1.0
    return usual if chosen is None else chosen


def _has_our_loss(config: Config) -> bool:
    """Stored encoders rely on this rule, and on the two shares below."""
    return config.pretrain.soft_positives > 0 and config.pretrain.cross_view


def walk_share(config: Config) -> float:
    chosen = config.pretrain.walk_positives
    return 0.5 * (_has_our_loss(config) and config.task.kind != "graph") if chosen is None else chosen


def fine_share(config: Config) -> float:
    """An untrained encoder's channels are all alike, and dividing them would only weaken its views."""
    chosen = config.pretrain.fine_share
    usual = 0.5 * (_has_our_loss(config) and not config.model.projection_head)
    return (usual if chosen is None else chosen) * (config.pretrain.steps != 0)


def channels_by_scale(width: int, share: float) -> list[slice]:
    """The coarse channels and then the fine ones; or all as one, if either would be none."""
    coarse = width - int(width * share)
    return [slice(0, coarse), slice(coarse, width)] if coarse < width else [slice(0, width)]


def default_components(task: TaskKind, num_instances: int) -> int:
    """Small graphs cannot support many components, and on huge ones each costs a pass over the edges."""
    if task == "link":
        return 256 if num_instances <= 200_000 else 32
    if task == "graph":
        return 128
    return min(max(16, 8 * round(math.sqrt(num_instances) / 8)), 128) if num_instances <= 500_000 else 32


def most_steps(num_instances: int, batch_size: int) -> int:
    """That pre-training takes by default: two passes over the graph, or more over a small one."""
    return max(SMALL_GRAPH_STEPS, 2 * num_instances // batch_size)


def with_defaults(config: Config, size: int | None, is_graph_set: bool) -> Config:
    """Fill the keys that `config` leaves unset with what suits a graph of this `GraphStore.fixed_size`."""
    is_chosen = "kind" in config.task.model_fields_set
    kind = config.task.kind if is_chosen else "graph" if is_graph_set else "node"
    if (kind == "graph") != is_graph_set:
        found = "a set of graphs" if is_graph_set else "a single graph"
        raise PGCLError(f"task.kind={kind} does not fit {config.data.name}, which is {found}.")
    val_shots = PAPER_VAL_SHOTS[kind] if config.prompt.kind in PAPER_KINDS else 0
    config = load_config({"task.kind": kind, "task.val_shots": val_shots}, TASK_DEFAULTS[kind], config)
    if is_graph_set and "seed" in (config.model.semantic_readout, config.model.contextual_readout):
        raise PGCLError(
            "A whole graph has no seed node. Set model.semantic_readout and model.contextual_readout to sum, "
            "mean or max."
        )
    if is_graph_set and config.pretrain.walk_positives:
        raise PGCLError("pretrain.walk_positives pairs the nodes of one graph, and this is a set of graphs.")
    if config.pretrain.fine_share and config.model.projection_head:
        raise PGCLError(
            "pretrain.fine_share needs model.projection_head=false, since a projection head would mix the "
            "fine channels with the others."
        )
    if size is None:
        return load_config({"pretrain.steps": "auto"}, config)
    batch_size = config.pretrain.batch_size
    if size >= DOUBLE_BATCH_FROM and "batch_size" not in config.pretrain.model_fields_set:
        batch_size *= 2
        config = load_config(config, {"pretrain.batch_size": batch_size})
    steps = SMALL_GRAPH_STEPS if most_steps(size, batch_size) == SMALL_GRAPH_STEPS else "auto"
    return load_config({"pretrain.steps": steps}, config)
