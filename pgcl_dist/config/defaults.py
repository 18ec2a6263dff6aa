"""Defaults that follow from the kind and size of a graph, never from its name."""

from typing import Any

from pgcl_dist.config.loading import load_config
from pgcl_dist.config.tree import Config
from pgcl_dist.errors import PGCLError

TASK_DEFAULTS: dict[str, dict[str, Any]] = {
    "node": {
        "pretrain": {"learning_rate": 0.01, "temperature": 0.5, "soft_positives": 0.5, "cross_view": True},
    },
    "graph": {
        "task": {"shots": 5, "val_shots": 5},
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


def default_steps(num_instances: int, batch_size: int) -> int:
    """About two passes over the graph, within bounds that keep small graphs trained and large ones quick."""
    return min(max(100, 2 * num_instances // batch_size), 2000)


def with_defaults(config: Config, num_instances: int, is_graph_set: bool) -> Config:
    """Fill the keys that `config` leaves unset with what suits this graph."""
    is_chosen = "kind" in config.task.model_fields_set
    kind = config.task.kind if is_chosen else "graph" if is_graph_set else "node"
    if (kind == "graph") != is_graph_set:
        found = "a set of graphs" if is_graph_set else "a single graph"
        raise PGCLError(f"task.kind={kind} does not fit {config.data.name}, which is {found}.")
    config = load_config({"task.kind": kind}, TASK_DEFAULTS[kind], config)
    if is_graph_set and "seed" in (config.model.semantic_readout, config.model.contextual_readout):
        raise PGCLError("A whole graph has no seed node: use the sum, mean or max readout.")
    return load_config({"pretrain.steps": default_steps(num_instances, config.pretrain.batch_size)}, config)
