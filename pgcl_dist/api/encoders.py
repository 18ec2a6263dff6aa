"""Opens an encoder, with the config and the graph to use it on."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pgcl_dist.api.addresses import Address, find_encoder, is_mlflow_address
from pgcl_dist.api.sources import Source, as_store, open_store, split_sources
from pgcl_dist.config import Config, DataConfig, flatten, load_config, with_defaults
from pgcl_dist.config.compatibility import released_settings
from pgcl_dist.console import say
from pgcl_dist.errors import PGCLError
from pgcl_dist.graph.store import GraphStore, is_store
from pgcl_dist.model.frozen import FrozenEncoder, load_encoder
from pgcl_dist.storage.files import read_manifest, write_manifest
from pgcl_dist.storage.remote import is_remote, without_secrets

FORMAT, VERSION, ORIGIN = "encoder origin", 1, "origin.json"
FROZEN_SETTINGS = {"seed", "sampler", "model", "pretrain"}


@dataclass(frozen=True)
class OpenedEncoder:
    frozen: FrozenEncoder
    config: Config
    """The encoder's own settings under the caller's."""
    store: GraphStore
    """The whole graph, also for a link task."""
    address: str
    folder: Path
    run_id: str | None
    """The MLflow run that trained it."""


def open_encoder(address: Address, *sources: Source, **settings: Any) -> OpenedEncoder:
    """The encoder on its own graph, or on the one that the arguments name."""
    chosen, graph = split_sources(sources, settings)
    folder = find_encoder(address, chosen.tracking)
    frozen = load_encoder(folder)
    graph = None if graph is None else as_store(graph, frozen.preparation)
    data, store = open_store(_data_settings(frozen, chosen.data, graph is not None), graph)
    frozen.check_fits(store)

    own = frozen.config.model_dump(include=FROZEN_SETTINGS)
    _name_ignored(flatten(chosen.model_dump(exclude_unset=True, include=FROZEN_SETTINGS)), flatten(own))
    # The encoder's task and prompt settings were chosen for its kind of task, and suit no other.
    is_same_task = store.is_graph_set == frozen.is_graph_set and (
        "kind" not in chosen.task.model_fields_set or chosen.task.kind == frozen.config.task.kind
    )
    inherited = frozen.config.model_dump(include={"task", "prompt"}) if is_same_task else {}
    if "kind" in chosen.prompt.model_fields_set and chosen.prompt.kind != frozen.config.prompt.kind:
        inherited.pop("prompt", None)
    config = load_config(released_settings(frozen.config), inherited, chosen, own, data=data)
    config = with_defaults(config, store.num_instances, store.is_graph_set)
    is_local = not (is_mlflow_address(address) or is_remote(address))
    shown = str(folder) if is_local else without_secrets(str(address))
    return OpenedEncoder(frozen, config, store, shown, folder, read_origin(folder))


def write_origin(folder: Path, run_id: str) -> None:
    write_manifest(folder / ORIGIN, FORMAT, VERSION, {"run_id": run_id})


def read_origin(folder: Path) -> str | None:
    return (
        read_manifest(folder / ORIGIN, FORMAT, VERSION).get("run_id") if (folder / ORIGIN).exists() else None
    )


def _data_settings(frozen: FrozenEncoder, chosen: DataConfig, has_graph: bool) -> DataConfig:
    own, is_own_graph = frozen.config.data, not has_graph and "name" not in chosen.model_fields_set
    if is_own_graph and Path(own.name).is_absolute() and not is_store(own.name):
        raise PGCLError(
            f"The encoder's graph, {frozen.graph_name}, is no longer at {own.name}. Set data.name."
        )
    # The encoder may come from another machine, whose folders mean nothing here.
    has_root = bool(own.root) and Path(str(own.root)).is_dir()
    keeps_root = has_root and (is_own_graph or "PGCL_DATA" not in os.environ)
    return DataConfig(
        name=own.name if is_own_graph else chosen.name, root=chosen.root or (own.root if keeps_root else None)
    )


def _name_ignored(chosen: dict[str, Any], own: dict[str, Any]) -> None:
    if kept := [f"{key}={own[key]} (not {value})" for key, value in chosen.items() if value != own[key]]:
        say(f"The encoder is frozen, so it keeps {', '.join(kept)}.")
