"""Settings as earlier releases stored them: in encoders, runs and sweeps, and in the YAML files of sweeps."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from pgcl_dist.console import say

ORDER, EDITION = "sampler.order", "prompt.edition"
LAST_EDITION = 3

ADDED_IN_0_2: dict[str, Any] = {
    ORDER: "rows",
    EDITION: 1,
    "model.embedding": "sampled",
    "pretrain.semantic_weight": 1.0,
    "pretrain.walk_positives": 0.0,
    "pretrain.fine_share": 0.0,
    "pretrain.fine_temperature": 0.2,
    "prompt.structure": None,
    "task.type": "",
}
"""The keys that release 0.1 lacked, each with the value that does what it did."""

ADDED_IN_0_3: dict[str, Any] = {"pretrain.contrast_size": None}
"""Likewise for release 0.2."""

REMOVED_KEYS = {
    ORDER: "An encoder remembers the order of rows that it was trained in, so leave the key out.",
    EDITION: "Saved prompts keep their views. To choose the views of a new one, set prompt.views.",
}
"""With what to do instead."""


def split_removed(settings: Mapping[str, Any]) -> tuple[dict[str, Any], str, int]:
    """From all the dotted settings of stored work: today's settings, its row order and its edition."""
    complete = {**ADDED_IN_0_2, **ADDED_IN_0_3, **settings}
    row_order, edition = complete.pop(ORDER), complete.pop(EDITION)
    return complete, row_order, edition


def migrated_yaml(tree: Mapping[str, Any], dotted: Mapping[str, Any], path: Path) -> dict[str, Any]:
    """Today's form of a config file: a sweep's `best.yaml`, MLflow's `config.yaml` or a user's own.

    `dotted` is the same `tree` with dotted keys.
    """
    upgraded = {
        key: {name: own for name, own in value.items() if f"{key}.{name}" not in REMOVED_KEYS}
        if isinstance(value, Mapping)
        else value
        for key, value in tree.items()
        if key not in REMOVED_KEYS
    }
    if "sweep.labels_read" in dotted and "data.name" in dotted and "sweep.searched_order" not in dotted:
        implied, row_order, _ = split_removed({key: dotted[key] for key in ADDED_IN_0_2 if key in dotted})
        upgraded = {**implied, **upgraded, "sweep.searched_order": row_order}
    elif dotted.get(ORDER) == "rows":
        say(f"{path} sets {ORDER}, which is gone. {REMOVED_KEYS[ORDER]}")
    if dotted.get(EDITION, LAST_EDITION) != LAST_EDITION:
        say(f"{path} sets {EDITION}, which is gone. {REMOVED_KEYS[EDITION]}")
    return upgraded
