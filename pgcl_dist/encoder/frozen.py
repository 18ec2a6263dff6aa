"""The frozen encoder and its folder: weights in safetensors, all else in JSON."""

import hashlib
import os
import shutil
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import safetensors.torch
from safetensors import SafetensorError

from pgcl_dist.config import Config, RowOrder, load_config
from pgcl_dist.encoder.event_input import CHANNELS, EventInput, fit_event_input
from pgcl_dist.encoder.folder import MANIFEST, WEIGHTS
from pgcl_dist.encoder.model import Encoder, encoder_from_tensors, encoder_tensors
from pgcl_dist.errors import PGCLError
from pgcl_dist.graph.event_paths import last_mentioned
from pgcl_dist.graph.store import PREPARATION, GraphStore
from pgcl_dist.storage.checksums import digest
from pgcl_dist.storage.files import atomic_group
from pgcl_dist.storage.manifests import read_manifest, write_manifest
from pgcl_dist.tables.features.preparation import check_prepared_alike

FORMAT, VERSION = "frozen encoder", 2
FROZEN_SETTINGS = {"seed", "sampler", "model", "pretrain"}
KEY_VERSION = 1  # raise it if the same weights and settings would give other embeddings
KEY_IN_NAME = 8  # characters
_IN_MANIFEST = ("key", "row_order", "graph_name", "graph_fingerprint", "is_graph_set", "types")
_OPTIONAL = ("seen_until", "event_input", "asked_steps")


@dataclass(frozen=True)
class FrozenEncoder:
    """A trained encoder that no longer changes, with its settings and what is known of its graph."""

    encoder: Encoder
    config: Config
    graph_name: str
    graph_fingerprint: str
    """Of the graph that it was trained on: for a link task, the training edges."""
    is_graph_set: bool
    key: str
    """Stands for all that its embeddings depend on. Prompts and the cache know the encoder by it."""
    row_order: RowOrder = "ids"
    """That of the graph which it was trained on, and so of every graph that it embeds."""
    preparation: Path | None = None
    """How the training graph's tables became features, if it was imported."""
    earlier: tuple[str, ...] = ()
    """The addresses of what its run had trained before it went further. A name holds its key's start."""
    types: dict[str, int] = field(default_factory=dict)
    """The width of each type's features, if the graph had types."""
    seen_until: float | None = None
    """The time of the latest row that it was trained on, if the graph had times."""
    event_input: EventInput | None = None
    """How the summaries of a node's events become further features, if the graph had events."""
    asked_steps: int | str | None = None
    """`pretrain.steps` as it was given. `config` has the steps taken, which under `auto` follow the graph."""
    is_stand_in: bool = False
    """Whether it was trained in place of the user's, which had seen later rows. It lies only in the cache."""

    @property
    def num_features(self) -> int:
        """Those of a store that it takes."""
        return self.encoder.in_channels - CHANNELS * (self.event_input is not None)

    def check_tuned_on(self, key: str | None, prompt: Path) -> None:
        """Refuses a prompt that was tuned on another encoder. `key` is the encoder's key in that prompt."""
        if key is None or key == self.key:
            return
        found = next((address for address in self.earlier if key[:KEY_IN_NAME] in address), "that one")
        raise PGCLError(
            f"The prompt in {prompt} was tuned on another encoder. Use {found}, or give --labels."
        )

    def check_fits(self, store: GraphStore) -> None:
        """Refuses a graph whose features or types differ from those that the encoder was trained on."""
        check_prepared_alike(self.preparation, store)
        if _widths(store) != self.types:
            own, other = (
                ", ".join(f"{name} ({width:,} features)" for name, width in types.items()) or "none"
                for types in (self.types, _widths(store))
            )
            raise PGCLError(
                f"The encoder's types are {own}, and those of {store.name} are {other}. They must be the "
                "same: import it with --like ENCODER, or pre-train an encoder on it."
            )
        if store.num_features != self.num_features:
            raise PGCLError(
                f"The encoder takes {self.num_features} features, as {self.graph_name} has, but "
                f"{store.name} has {store.num_features}. If it has the same columns, import it with --like "
                f"ENCODER. Otherwise pre-train an encoder on {store.name}."
            )
        model = self.config.model
        if store.is_graph_set and "seed" in (model.semantic_readout, model.contextual_readout):
            raise PGCLError(
                f"The encoder reads out a seed node, and the graphs of {store.name} have none. Pre-train an "
                "encoder on this set of graphs."
            )


def freeze(encoder: Encoder, config: Config, store: GraphStore, row_order: RowOrder = "ids") -> FrozenEncoder:
    """Moves `encoder` to the CPU, switches its gradients off, and gives it its key.

    `store` is the graph that it was trained on, whose rows were in `row_order`.
    """
    encoder = encoder.cpu().eval().requires_grad_(False)
    weights = hashlib.sha256(safetensors.torch.save(encoder_tensors(encoder))).hexdigest()
    sampling = config.sampler.model_dump() | {"order": row_order}
    return FrozenEncoder(
        encoder,
        config,
        store.name,
        store.fingerprint,
        store.is_graph_set,
        digest(KEY_VERSION, weights, config.model.model_dump(), sampling),
        row_order,
        _preparation(store.path),
        types=_widths(store),
        seen_until=last_mentioned(store),
        event_input=fit_event_input(store),
    )


def _widths(store: GraphStore) -> dict[str, int]:
    return {kind.name: kind.width for kind in store.types if kind.name}


def _preparation(folder: Path) -> Path | None:
    return folder / PREPARATION if (folder / PREPARATION).is_dir() else None


def save_encoder(frozen: FrozenEncoder, folder: Path) -> None:
    """Replaces the files of an encoder in `folder`, and leaves all others there."""
    weights = safetensors.torch.save(encoder_tensors(frozen.encoder))
    manifest = {
        # A tracking address can hold a password, and encoders get passed around.
        "config": frozen.config.model_dump(mode="json", exclude={"tracking": {"uri"}}),
        **{name: getattr(frozen, name) for name in _IN_MANIFEST},
        **{name: value for name in _OPTIONAL if (value := getattr(frozen, name)) is not None},
        "num_features": frozen.num_features,
        "weights_sha256": hashlib.sha256(weights).hexdigest(),
    }
    with atomic_group(folder / MANIFEST) as draft:
        write_manifest(draft, FORMAT, VERSION, manifest)
        draft.with_name(WEIGHTS).write_bytes(weights)
        # The new folder takes the old one's place, so it starts with what that holds.
        for source in filter(None, (_preparation(folder), frozen.preparation)):
            shutil.copytree(source, draft.with_name(PREPARATION), dirs_exist_ok=True)


def load_encoder(folder: str | os.PathLike[str]) -> FrozenEncoder:
    """Reads the encoder that `save_encoder` wrote to `folder`, and checks its weights' checksum."""
    folder = Path(folder).expanduser().resolve()
    manifest = read_manifest(folder / MANIFEST, FORMAT, VERSION)
    try:
        weights = (folder / WEIGHTS).read_bytes()
        if hashlib.sha256(weights).hexdigest() != manifest["weights_sha256"]:
            raise PGCLError(f"{folder / WEIGHTS} is truncated or damaged: its checksum does not match.")
        config = load_config(manifest["config"])
        encoder = encoder_from_tensors(config.model, safetensors.torch.load(weights))
        facts: dict[str, Any] = {name: manifest[name] for name in _IN_MANIFEST} | {
            name: manifest.get(name) for name in _OPTIONAL
        }
    except (OSError, KeyError, RuntimeError, SafetensorError) as error:
        raise PGCLError(f"The encoder in {folder} is incomplete or damaged: {error!r}") from error
    return FrozenEncoder(
        encoder.eval().requires_grad_(False), config, preparation=_preparation(folder), **facts
    )
