"""The encoders, checkpoints and prompts of earlier releases."""

import hashlib
import json
from pathlib import Path
from typing import Any

from pgcl_dist.storage.migrations.settings import ADDED_IN_0_2, split_removed

Manifest = dict[str, Any]


def encoder_from_1(manifest: Manifest, path: Path) -> Manifest:
    """Version 2 has the `row_order`, and the `key` by which prompts know the encoder."""
    config: Manifest = {}
    for name, value in manifest["config"].items():
        config |= (
            {f"{name}.{key}": own for key, own in value.items()} if type(value) is dict else {name: value}
        )
    key = _short_hash(1, manifest["weights_sha256"], *(_hashed_part(config, name) for name in _IN_KEY))
    settings, row_order, _ = split_removed(config)
    return {"types": {}} | manifest | {"config": settings, "row_order": row_order, "key": key}


_IN_KEY = ("model", "sampler")


def _hashed_part(config: Manifest, section: str) -> Manifest:
    """A section as version 1 hashed it: without the keys that do what release 0.1 did."""
    return {
        key.removeprefix(f"{section}."): value
        for key, value in config.items()
        if key.startswith(f"{section}.") and (key, value) not in ADDED_IN_0_2.items()
    }


def checkpoint_from_1(header: Manifest, path: Path) -> Manifest:
    """Version 2 has a checksum of the tensors."""
    return header | {"tensors_checksum": None}


def prompt_from_1(manifest: Manifest, path: Path) -> Manifest:
    """Version 2 has a checksum of the tensors, and settings that release 0.1 lacked."""
    added = {"edition": 1, "type": "", "structure": None, "fine_share": 0.0}
    encoder = {"row_order": "rows", "embedding": "sampled"}
    return {"checksum": None, **encoder} | manifest | {"settings": added | manifest["settings"]}


def prompt_from_2(manifest: Manifest, path: Path) -> Manifest:
    """Version 3 has targets other than one class."""
    return manifest | {"target": {"name": "class"}}


def prompt_from_3(manifest: Manifest, path: Path) -> Manifest:
    """Version 4 has no editions and no versions of views, of which only version 1 was ever released.

    Versions 2 and 3 record no row order and no way of embedding. Their encoder's key stands for both.
    """
    manifest = {"row_order": None, "embedding": None} | manifest
    manifest.pop("view_versions", None)
    manifest["tensors_checksum"] = manifest.pop("checksum", None)
    settings = manifest["settings"]
    settings["half_precision"] = settings.pop("edition", 1) > 1
    if forest := manifest.get("forest"):
        forest["columns"] = list(forest.pop("column_versions"))
    if "reach" in (target := manifest["target"]):
        target["interval_half_width"] = target.pop("reach")
    return manifest


_TENSOR_SUFFIXES_SINCE_4 = {
    "anchors": "column_keys",
    "witnesses": "edge_fingerprint",
    "ways": "directions",
    "rarity": "idf",
    "usual": "label_mean",
}


def prompt_tensor_name(stored: str) -> str:
    """Today's name of a prompt's tensor. Version 1 kept the `input` view's statistics under `components`."""
    owner, dot, suffix = stored.rpartition(".")
    return ("input" if owner == "components" else owner) + dot + _TENSOR_SUFFIXES_SINCE_4.get(suffix, suffix)


def _short_hash(*parts: object) -> str:
    """`digest` as the releases had it. It must stay so, whatever becomes of that function."""
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:16]
