"""A prompt for real use: fitted on any labels, saved, and applied without them, on this graph or another."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path

import numpy as np
import safetensors.numpy
import torch
from safetensors import SafetensorError

from pgcl_dist.config import PromptSettings
from pgcl_dist.errors import PGCLError
from pgcl_dist.graph.store import GraphStore
from pgcl_dist.heads.calibration import Calibration, calibrate, scoring_rows
from pgcl_dist.heads.positions import Landmarks, landmarks_of
from pgcl_dist.heads.prototypes import Shots
from pgcl_dist.heads.registry import head_of
from pgcl_dist.storage.arrays import row_chunks
from pgcl_dist.storage.checksums import digest_files
from pgcl_dist.storage.files import atomic_folder, contents
from pgcl_dist.storage.manifests import read_manifest, write_manifest
from pgcl_dist.views.bank import Bank

FORMAT, VERSION, MANIFEST, TENSORS = "prompt", 2, "prompt.json", "prompt.safetensors"
_IN_MANIFEST = (
    "class_names",
    "view_weights",
    "view_versions",
    "num_features",
    "embedding_channels",
    "encoder_key",
)


@dataclass(frozen=True)
class FittedPrompt:
    settings: PromptSettings
    class_names: list[str]
    view_weights: dict[str, float]
    view_versions: dict[str, int]
    num_features: int
    embedding_channels: int
    weight: np.ndarray
    """`[classes, channels]`; with `bias`, the calibrated logits of a bank's rows."""
    bias: np.ndarray
    statistics: dict[str, np.ndarray]
    """What the views were fitted to, which maps another graph into the same space."""
    landmarks: Landmarks | None = None
    encoder_key: str | None = None
    calibration: Calibration | None = None
    """Not saved."""

    def check_fits(self, store: GraphStore, embedding_channels: int) -> None:
        found = store.is_graph_set, store.num_features, embedding_channels
        expected = self.settings.task == "graph", self.num_features, self.embedding_channels
        if found != expected:
            raise PGCLError(
                f"This prompt is for {_describe(*expected)}, but {store.name} is {_describe(*found)}."
            )

    def predict_proba(self, bank: Bank, ids: np.ndarray) -> Iterator[np.ndarray]:
        """`[n, classes]` chunks, for `ids` in order. `bank` was built with this prompt's statistics."""
        weight, bias = torch.tensor(self.weight), torch.tensor(self.bias)
        for part in row_chunks(len(ids), max(weight.shape)):
            yield torch.addmm(bias, scoring_rows(bank, ids[part]), weight.T).softmax(1).numpy()

    def save(self, folder: Path) -> None:
        """Replaces an earlier prompt in `folder`, and nothing else."""
        check_prompt_folder(folder)
        manifest = {name: getattr(self, name) for name in _IN_MANIFEST} | {"settings": asdict(self.settings)}
        tensors = {"weight": self.weight, "bias": self.bias, **self.statistics}
        if self.landmarks:
            manifest["landmark_ids"], tensors["landmark_codes"] = self.landmarks.ids, self.landmarks.codes
        with atomic_folder(folder, replace=True) as draft:
            (draft / TENSORS).write_bytes(safetensors.numpy.save(tensors))
            write_manifest(
                draft / MANIFEST, FORMAT, VERSION, manifest | {"checksum": digest_files(draft / TENSORS)}
            )


def load_prompt(folder: Path) -> FittedPrompt:
    manifest = read_manifest(folder / MANIFEST, FORMAT, VERSION)
    try:
        if (expected := manifest.pop("checksum", None)) and digest_files(folder / TENSORS) != expected:
            raise OSError("its checksum does not match")
        tensors, settings = safetensors.numpy.load_file(folder / TENSORS), manifest.pop("settings")
        if "view_versions" not in manifest:  # format version 1
            manifest["view_versions"] = dict.fromkeys(settings["views"], 1)
            tensors = {re.sub(r"^components\.", "input.", name): value for name, value in tensors.items()}
        if "landmark_ids" in manifest:
            manifest["landmarks"] = Landmarks(manifest.pop("landmark_ids"), tensors.pop("landmark_codes"))
        return FittedPrompt(
            settings=PromptSettings(**settings | {"views": tuple(settings["views"])}),
            weight=tensors.pop("weight"),
            bias=tensors.pop("bias"),
            statistics=tensors,
            **manifest,
        )
    except (OSError, SafetensorError, KeyError, TypeError) as error:
        raise PGCLError(f"The prompt in {folder} is truncated or damaged: {error}") from error


def check_prompt_folder(folder: Path) -> None:
    """Refuse a place where saving would replace anything but a prompt."""
    if folder.is_file() or (contents(folder) and not (folder / MANIFEST).is_file()):
        raise PGCLError(f"{folder} exists and is not a saved prompt. Choose another folder.")


def fit_prompt(bank: Bank, ids: np.ndarray, y: np.ndarray, class_names: Sequence[str]) -> FittedPrompt:
    """Fit on instances `ids` of classes `y`, which index `class_names`. Counts may be unequal."""
    ids, y, head = np.asarray(ids, np.int64), np.asarray(y, np.int64), head_of(bank)
    _check_labels(len(bank), ids, y, class_names)
    classifier = head.fit(Shots.of_labels(ids, y, len(class_names)))
    calibration = calibrate(head, ids, y, len(class_names))
    return FittedPrompt(
        settings=bank.settings,
        class_names=list(class_names),
        view_weights=dict(zip(bank.settings.views, classifier.view_weights[0].tolist(), strict=True)),
        view_versions=bank.versions,
        num_features=bank.store.num_features,
        embedding_channels=bank.source.embeddings.semantic.shape[1],
        weight=(calibration.scale * classifier.weight[0]).contiguous().numpy(),
        bias=(calibration.scale * classifier.bias[0] + calibration.offsets).numpy(),
        statistics=bank.statistics,
        landmarks=landmarks_of(bank.store, bank.settings.type),
        calibration=calibration,
    )


def _check_labels(num_instances: int, ids: np.ndarray, y: np.ndarray, class_names: Sequence[str]) -> None:
    if len(class_names) < 2:
        raise PGCLError("The labels hold fewer than two classes, so there is nothing to tell apart.")
    if ids.shape != y.shape or not np.array_equal(np.unique(y), np.arange(len(class_names))):
        raise PGCLError("Each labelled id needs one of the named classes, and each class a labelled id.")
    if ids.min() < 0 or ids.max() >= num_instances or len(np.unique(ids)) < len(ids):
        raise PGCLError(f"Labelled ids must be distinct, and run from 0 to {num_instances - 1}.")


def _describe(is_graph_set: bool, num_features: int, channels: int) -> str:
    kind = "a set of graphs" if is_graph_set else "a graph"
    return f"{kind} with {num_features:,} features and {channels:,} embedding channels"
