"""A prompt for real use: fitted on any labels, saved, and applied without them, on this graph or another."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path

import numpy as np
import torch
from safetensors import SafetensorError
from safetensors.numpy import load_file, save_file

from pgcl_dist.config import PromptConfig
from pgcl_dist.embedding.embeddings import Embeddings
from pgcl_dist.errors import PGCLError
from pgcl_dist.graph.store import GraphStore
from pgcl_dist.prompting.calibration import calibrate, cross_validate, scoring_rows
from pgcl_dist.prompting.classification import fit_head
from pgcl_dist.prompting.prototypes import Shots
from pgcl_dist.prompting.settings import PromptSettings
from pgcl_dist.prompting.views import Views
from pgcl_dist.storage.arrays import row_chunks
from pgcl_dist.storage.files import atomic_folder, read_manifest, write_manifest

FORMAT, VERSION = "prompt", 1
MANIFEST, TENSORS = "prompt.json", "prompt.safetensors"


@dataclass(frozen=True)
class FittedPrompt:
    settings: PromptSettings
    class_names: list[str]
    view_weights: dict[str, float]
    num_features: int
    embedding_channels: int
    weight: np.ndarray
    """`[classes, channels]`; with `bias`, the calibrated logits of a bank's rows."""
    bias: np.ndarray
    statistics: dict[str, np.ndarray]
    """What the views were fitted to: see `views_of`."""
    encoder_key: str | None = None
    """Stands for the encoder that the prompt was fitted under, where the caller records it."""
    held_out_positions: np.ndarray = field(default_factory=lambda: np.zeros(0, np.int64))
    """Which of the labelled ids were cross-validated: all whose class has two labels. Not saved."""
    held_out_predictions: np.ndarray = field(default_factory=lambda: np.zeros(0, np.int64))
    """The class of each under a prompt that was fitted without it. Not saved."""

    def views_of(self, store: GraphStore, embeddings: Embeddings) -> Views:
        """The views of any graph with the same features and encoder, in the space that this prompt knows."""
        found = store.is_graph_set, store.num_features, embeddings.semantic.shape[1]
        expected = self.settings.task == "graph", self.num_features, self.embedding_channels
        if found != expected:
            raise PGCLError(
                f"This prompt is for {_describe(*expected)}, but {store.name} is {_describe(*found)}."
            )
        return Views(store, embeddings, statistics=self.statistics)

    def predict_proba(self, views: Views, ids: np.ndarray | None = None) -> Iterator[np.ndarray]:
        """`[n, classes]` chunks, for `ids` in order or for every instance.

        `views` are those that the prompt was fitted on, or come from `views_of`.
        """
        bank = views.bank(self.settings)
        if not all(
            np.array_equal(value, self.statistics.get(key, ())) for key, value in bank.statistics.items()
        ):
            bank = self.views_of(views.store, views.embeddings).bank(self.settings)
        weight, bias = torch.tensor(self.weight), torch.tensor(self.bias)
        for part in row_chunks(len(bank) if ids is None else len(ids), max(weight.shape)):
            rows = scoring_rows(bank, part if ids is None else ids[part])
            yield torch.addmm(bias, rows, weight.T).softmax(1).numpy()

    def save(self, folder: Path) -> None:
        """Replaces an earlier prompt in `folder`, and nothing else."""
        check_prompt_folder(folder)
        manifest = {
            "settings": asdict(self.settings),
            "class_names": self.class_names,
            "view_weights": self.view_weights,
            "num_features": self.num_features,
            "embedding_channels": self.embedding_channels,
            "encoder_key": self.encoder_key,
        }
        with atomic_folder(folder, replace=True) as draft:
            save_file({"weight": self.weight, "bias": self.bias, **self.statistics}, draft / TENSORS)
            write_manifest(draft / MANIFEST, FORMAT, VERSION, manifest)


def check_prompt_folder(folder: Path) -> None:
    """Refuse a place where saving would replace anything but a prompt."""
    is_free = not folder.exists() or (folder.is_dir() and not any(folder.iterdir()))
    if not is_free and not (folder / MANIFEST).is_file():
        raise PGCLError(f"{folder} exists and is not a saved prompt. Choose another folder.")


def fit_prompt(
    views: Views, ids: np.ndarray, y: np.ndarray, class_names: Sequence[str], prompt: PromptConfig
) -> FittedPrompt:
    """Fit on instances `ids` of classes `y`, which index `class_names`. Counts may be unequal."""
    ids, y = np.asarray(ids, np.int64), np.asarray(y, np.int64)
    _check_labels(views.store, ids, y, class_names)
    bank = views.bank(prompt)
    head = fit_head(bank, Shots.of_labels(ids, y, len(class_names)))
    held_out = cross_validate(bank, ids, y, len(class_names))
    scale, offsets = calibrate(held_out, y)
    return FittedPrompt(
        settings=bank.settings,
        class_names=list(class_names),
        view_weights=dict(zip(bank.settings.views, head.view_weights[0].tolist(), strict=True)),
        num_features=views.store.num_features,
        embedding_channels=views.embeddings.semantic.shape[1],
        weight=(scale * head.weight[0]).contiguous().numpy(),
        bias=(scale * head.bias[0] + offsets).numpy(),
        statistics=bank.statistics,
        held_out_positions=held_out.positions,
        held_out_predictions=(scale * held_out.logits + offsets).argmax(1).numpy(),
    )


def load_prompt(folder: Path) -> FittedPrompt:
    manifest = read_manifest(folder / MANIFEST, FORMAT, VERSION)
    try:
        tensors, settings = load_file(folder / TENSORS), manifest.pop("settings")
        return FittedPrompt(
            settings=PromptSettings(**settings | {"views": tuple(settings["views"])}),
            weight=tensors.pop("weight"),
            bias=tensors.pop("bias"),
            statistics=tensors,
            **manifest,
        )
    except (OSError, SafetensorError, KeyError, TypeError) as error:
        raise PGCLError(f"The prompt in {folder} is truncated or damaged: {error}") from error


def _check_labels(store: GraphStore, ids: np.ndarray, y: np.ndarray, class_names: Sequence[str]) -> None:
    if len(class_names) < 2:
        raise PGCLError("The labels hold fewer than two classes, so there is nothing to tell apart.")
    if ids.shape != y.shape or not np.array_equal(np.unique(y), np.arange(len(class_names))):
        raise PGCLError("Each labelled id needs one of the named classes, and each class a labelled id.")
    if ids.min() < 0 or ids.max() >= store.num_instances or len(np.unique(ids)) < len(ids):
        raise PGCLError(f"Labelled ids must be distinct, and run from 0 to {store.num_instances - 1}.")


def _describe(is_graph_set: bool, num_features: int, channels: int) -> str:
    kind = "a set of graphs" if is_graph_set else "a graph"
    return f"{kind} with {num_features:,} features and {channels:,} embedding channels"
