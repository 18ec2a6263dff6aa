"""From a command's arguments to an encoder, with the config and the graph to use it on."""

import os
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from pgcl_dist.api.sources import Source, as_store, open_store, split_sources
from pgcl_dist.config import Config, DataConfig, flatten, load_config, with_defaults
from pgcl_dist.console import say
from pgcl_dist.encoder.frozen import FROZEN_SETTINGS, FrozenEncoder
from pgcl_dist.evaluation.tasks import Task, task_of, was_trained_on
from pgcl_dist.graph.store import GraphStore
from pgcl_dist.runs.saved_encoder import Address, SavedEncoder
from pgcl_dist.storage.remote import without_secrets


@dataclass(frozen=True)
class OpenedEncoder:
    """A saved encoder, with the graph and the settings that a command uses it with."""

    saved: SavedEncoder
    config: Config
    """The encoder's own settings under the caller's."""
    store: GraphStore
    """The whole graph, also for a link task."""

    @property
    def frozen(self) -> FrozenEncoder:
        return self.saved.frozen

    @property
    def address(self) -> str:
        return self.saved.address

    @property
    def folder(self) -> Path:
        return self.saved.folder

    @property
    def run_id(self) -> str | None:
        """The MLflow run that trained it."""
        return self.saved.run_id

    @cached_property
    def task(self) -> Task[Any]:
        return task_of(self.config, self.store, self.frozen.row_order)


def open_encoder(
    address: Address, *sources: Source, single_graph_task: str | None = None, **settings: Any
) -> OpenedEncoder:
    """The encoder on its own graph, or on the one that the arguments name.

    `single_graph_task` is the kind of task that a command does on one graph, whatever the settings say.
    """
    chosen, graph = split_sources(sources, settings)
    saved = SavedEncoder(address, chosen.tracking)
    frozen = saved.frozen
    graph = None if graph is None else as_store(graph, frozen.preparation)
    is_chosen = graph is not None or "name" in chosen.data.model_fields_set
    own_graph = None if is_chosen else saved.graph_address()
    data, store = open_store(_data_settings(frozen.config.data, chosen.data, own_graph), graph)
    if own_graph and not was_trained_on(frozen, store):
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
        inherited.get("task", {}).pop("val_shots", None)
    config = load_config(inherited, chosen, own, data=data)
    return OpenedEncoder(saved, with_defaults(config, store.num_instances, store.is_graph_set), store)


def _data_settings(own: DataConfig, chosen: DataConfig, own_graph: str | None) -> DataConfig:
    # The encoder may come from another machine, whose folders mean nothing here.
    has_root = bool(own.root) and Path(str(own.root)).is_dir()
    keeps_root = has_root and (own_graph or "PGCL_DATA" not in os.environ)
    return DataConfig(name=own_graph or chosen.name, root=chosen.root or (own.root if keeps_root else None))


def _name_ignored(chosen: dict[str, Any], own: dict[str, Any]) -> None:
    if kept := [f"{key}={own[key]} (not {value})" for key, value in chosen.items() if value != own[key]]:
        say(f"The encoder is frozen, so it keeps {', '.join(kept)}.")
