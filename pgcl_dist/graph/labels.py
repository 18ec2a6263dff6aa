"""A store's labels. They have their own files, and `GraphStore` has no way to read them."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from pgcl_dist.errors import PGCLError
from pgcl_dist.graph.store import GraphStore
from pgcl_dist.storage.arrays import open_array
from pgcl_dist.storage.manifests import read_manifest, write_manifest

FORMAT, VERSION = "label set", 1
UNUSABLE_FORMAT, UNUSABLE = "note on labels", "unusable_labels.json"
UNLABELLED = -1
FEW_CLASSES = 20


@dataclass(frozen=True)
class Labels:
    y: np.ndarray
    """One index into `class_names` per instance, or `UNLABELLED`."""
    class_names: list[str]


def has_labels(store: GraphStore) -> bool:
    return (store.path / "labels.json").is_file()


def load_labels(store: GraphStore) -> Labels:
    if not has_labels(store):
        note, why = (
            store.path / UNUSABLE,
            "Import it with --label-column, or give `pgcl predict` your labels.",
        )
        why = read_manifest(note, UNUSABLE_FORMAT, VERSION)["why"] if note.is_file() else why
        raise PGCLError(f"{store.name} has no class labels to score against. {why}")
    class_names = read_manifest(store.path / "labels.json", FORMAT, VERSION)["class_names"]
    return Labels(open_array(store.path / "labels.npy"), class_names)


def save_labels(folder: Path, y: np.ndarray, class_names: Sequence[str]) -> None:
    np.save(folder / "labels.npy", y.astype(np.int32, copy=False))
    write_manifest(folder / "labels.json", FORMAT, VERSION, {"class_names": list(class_names)})


def join_labels(parts: Sequence[tuple[np.ndarray | slice, Labels]], count: int) -> Labels:
    """Of `count` instances, from the labels of some rows each."""
    names = parts[0][1].class_names
    if unseen := {name for _, labels in parts for name in labels.class_names} - set(names):
        names = sorted([*names, *unseen])
    y, place = np.full(count, UNLABELLED, np.int32), {name: i for i, name in enumerate(names)}
    for rows, labels in parts:
        # `UNLABELLED` is -1, so it finds itself at the end.
        y[rows] = np.array([*map(place.get, labels.class_names), UNLABELLED], np.int32)[labels.y]
    return Labels(y, names)


def labels_among(labels: Labels, is_kept: np.ndarray) -> Labels:
    """Without the other instances' labels, and without the classes that only those have."""
    is_kept = is_kept & (labels.y != UNLABELLED)
    classes = np.unique(labels.y[is_kept])
    y = np.where(is_kept, classes.searchsorted(labels.y), UNLABELLED).astype(np.int32)
    return Labels(y, [labels.class_names[index] for index in classes])


def save_why_unusable(folder: Path, why: str) -> None:
    """Pre-training needs no labels, so unusable ones are an error only for whoever asks for them."""
    write_manifest(folder / UNUSABLE, UNUSABLE_FORMAT, VERSION, {"why": why})


def looks_measured(distinct: np.ndarray) -> bool:
    """Whether numeric labels are quantities. Codes of classes are whole, and few or counted from 0 or 1."""
    if (distinct != distinct.round()).any():
        return len(distinct) > 2
    return len(distinct) > FEW_CLASSES and not (
        -1 <= distinct.min() <= 1 and distinct.max() < 2 * len(distinct)
    )
