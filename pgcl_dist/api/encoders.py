"""Opens an encoder, with the config and the graph to use it on."""

import os
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from pgcl_dist.api.addresses import Address, find_encoder, is_mlflow_address, seen_from
from pgcl_dist.api.own_graph import find_own_graph, is_trained_on
from pgcl_dist.api.sources import Source, as_store, open_store, split_sources
from pgcl_dist.config import Config, DataConfig, flatten, load_config, with_defaults
from pgcl_dist.config.compatibility import released_settings
from pgcl_dist.console import say
from pgcl_dist.graph.store import GraphStore
from pgcl_dist.model.encoder_folder import Origin, is_encoder, read_origin
from pgcl_dist.model.frozen import FrozenEncoder, load_encoder
from pgcl_dist.storage.remote import is_remote, without_secrets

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


def open_encoder(
    address: Address, *sources: Source, single_graph_task: str | None = None, **settings: Any
) -> OpenedEncoder:
    """The encoder on its own graph, or on the one that the arguments name.

    `single_graph_task` is the kind of task that a command does on one graph, whatever the settings say.
    """
    chosen, graph = split_sources(sources, settings)
    folder = find_encoder(address, chosen.tracking)
    origin = read_origin(folder)
    frozen = replace(load_encoder(folder), earlier=_earlier_encoders(address, folder, origin))
    is_released = load_config(released_settings(frozen.config), chosen).prompt.edition == 1
    graph = None if graph is None else as_store(graph, frozen.preparation, is_plain=is_released)
    is_chosen = graph is not None or "name" in chosen.data.model_fields_set
    own_graph = None if is_chosen else find_own_graph(frozen, address, folder, chosen.tracking)
    data, store = open_store(_data_settings(frozen.config.data, chosen.data, own_graph), graph)
    if own_graph and not is_trained_on(frozen, store):
        say(
            f"Warning: {without_secrets(data.name)} is not the graph that the encoder was trained on: its "
            "edges or features differ. If it is the one you mean, name it in data.name."
        )
    frozen.check_fits(store)

    if single_graph_task and not store.is_graph_set and chosen.task.kind != "graph":
        chosen = load_config(chosen, {"task.kind": single_graph_task})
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
    return OpenedEncoder(frozen, config, store, shown, folder, origin.run_id)


def _data_settings(own: DataConfig, chosen: DataConfig, own_graph: str | None) -> DataConfig:
    # The encoder may come from another machine, whose folders mean nothing here.
    has_root = bool(own.root) and Path(str(own.root)).is_dir()
    keeps_root = has_root and (own_graph or "PGCL_DATA" not in os.environ)
    return DataConfig(name=own_graph or chosen.name, root=chosen.root or (own.root if keeps_root else None))


def _earlier_encoders(address: Address, folder: Path, origin: Origin) -> tuple[str, ...]:
    if is_mlflow_address(address):
        return tuple(f"runs:/{origin.run_id}/{name}" for name in origin.earlier)
    beside = (without_secrets(seen_from(folder, f"../{name}")) for name in origin.earlier)
    return tuple(place for place in beside if is_remote(place) or is_encoder(place))


def _name_ignored(chosen: dict[str, Any], own: dict[str, Any]) -> None:
    if kept := [f"{key}={own[key]} (not {value})" for key, value in chosen.items() if value != own[key]]:
        say(f"The encoder is frozen, so it keeps {', '.join(kept)}.")
