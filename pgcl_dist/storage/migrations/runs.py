"""The files that runs and sweeps of earlier releases resume from."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from pgcl_dist.storage.migrations.settings import ADDED_IN_0_2, split_removed

BATCH_OF_0_1, STEPS_ON_LARGE_GRAPHS = 512, range(781, 2001)  # its defaults from 200,000 nodes on
DEFAULT_STEPS_NOW_AUTO = range(101, 2001)
OLD_DEFAULTS = {"pretrain.walk_positives": None, "prompt.refinement_weight": 6.0}
DEFAULT_HEADS = [["adaptive", "vectors", "linear"], {}]  # an axis of the default spaces of both releases


def run_from_1(manifest: dict[str, Any], path: Path) -> dict[str, Any]:
    """Version 2 has the `row_order`, and lists the keys that were `left_to_defaults`."""
    settings, row_order, _ = split_removed(manifest["settings"])
    defaults = _changed_defaults(manifest["settings"])
    return manifest | {"settings": settings, "row_order": row_order, "left_to_defaults": defaults}


def sweep_from_1(manifest: dict[str, Any], path: Path) -> dict[str, Any]:
    """As for a run. The edition becomes the revision of the `learner` that scored the trials."""
    identity, row_order, edition = split_removed(manifest["identity"])
    defaults = _changed_defaults(manifest["identity"])
    is_default = (
        identity.get("sweep.space.prompt.kind") == DEFAULT_HEADS and "sweep.space.prompt.alpha" in identity
    )
    added = {"row_order": row_order, "left_to_defaults": defaults, "learner": edition}
    return manifest | {"identity": identity, "has_default_space": is_default, **added}


def _changed_defaults(settings: Mapping[str, Any]) -> list[str]:
    """Version 1 does not say which keys the user set. These are the ones whose defaults have moved since."""
    unknown = [key for key in split_removed({})[0] if key not in settings]
    had_large_defaults = (
        settings.keys().isdisjoint(ADDED_IN_0_2)
        and settings["pretrain.batch_size"] == BATCH_OF_0_1
        and settings["pretrain.steps"] in STEPS_ON_LARGE_GRAPHS
    )
    if settings["task.val_shots"] == (5 if settings["task.kind"] == "graph" else 1):
        unknown.append("task.val_shots")
    unknown += [key for key, value in OLD_DEFAULTS.items() if key in settings and settings[key] == value]
    unknown += ["pretrain.steps"] * (settings["pretrain.steps"] in DEFAULT_STEPS_NOW_AUTO)
    return unknown + ["pretrain.batch_size"] * had_large_defaults
