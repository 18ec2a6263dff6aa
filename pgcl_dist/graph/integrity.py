"""Finds damage to a store's files before compiled code, which checks no bounds, indexes with them."""

from pathlib import Path

import numpy as np

from pgcl_dist.errors import PGCLError
from pgcl_dist.storage.arrays import open_array
from pgcl_dist.storage.checksums import CHECKSUMS, digest_files, find_damage, remembered
from pgcl_dist.storage.manifests import read_manifest

_FINGERPRINTED = ("indices", "indptr", "x", "x_indices", "x_indptr", "x_values", "graph_ptr")


def check_store(folder: Path, fingerprint: str, num_features: int, num_instances: int) -> None:
    if (folder / CHECKSUMS).exists():
        damage = find_damage(folder)
    else:  # as after editing its labels by hand
        damage = _graph_damage(folder, fingerprint, num_features) or _label_damage(folder, num_instances)
    if damage:
        raise PGCLError(f"{damage}. Restore the store from a copy, or import it again.")


def _graph_damage(folder: Path, fingerprint: str, num_features: int) -> str | None:
    paths = [path for name in _FINGERPRINTED if (path := folder / f"{name}.npy").exists()]
    if digest_files(*paths) != fingerprint:
        return f"{folder} is damaged: its edges and features do not match its fingerprint"
    columns = folder / "x_indices.npy"
    if columns.exists() and int(remembered(columns, _largest)) >= num_features:
        return f"{folder} is damaged: it has more than the {num_features:,} features that it states"
    return None


def _label_damage(folder: Path, num_instances: int) -> str | None:
    """No fingerprint covers the labels, so only impossible ones show."""
    if not (folder / "labels.json").exists():
        return None
    num_classes = len(read_manifest(folder / "labels.json", "label set", 1).get("class_names", ()))
    y = open_array(folder / "labels.npy", (num_instances,), np.int32)
    if y.min() < -1 or y.max() >= num_classes:
        return f"{folder / 'labels.npy'} is damaged: it holds other labels than its {num_classes:,} classes"
    return None


def _largest(path: Path) -> str:
    return str(open_array(path).max(initial=0))
