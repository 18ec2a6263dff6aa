"""From a command's arguments to an encoder on a graph, and to the ids and labels that they name."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from pgcl_dist.answers.overwriting import Outputs
from pgcl_dist.config import Config, DataConfig, flatten, load_config, with_defaults
from pgcl_dist.console import say
from pgcl_dist.encoder.frozen import FROZEN_SETTINGS, FrozenEncoder
from pgcl_dist.errors import PGCLError, did_you_mean
from pgcl_dist.evaluation.tasks import Task, task_of, was_trained_on
from pgcl_dist.graph.ids import InstanceIds
from pgcl_dist.graph.store import GraphStore
from pgcl_dist.pipeline import Pipeline
from pgcl_dist.runs.devices import pipeline_of
from pgcl_dist.runs.saved_encoder import Address, SavedEncoder
from pgcl_dist.storage.remote import without_secrets
from pgcl_dist.tables.id_tables import read_ids
from pgcl_dist.tables.label_cells import TARGETS
from pgcl_dist.tables.label_tables import LabelRows, labelled_type, read_labels
from pgcl_dist.tables.reading.sources import Source, is_path
from pgcl_dist.workflows.arguments import as_store, open_store, split_sources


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
    address: Address, *sources: Any, single_graph_task: str | None = None, **settings: Any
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


def open_pipeline(
    encoder: Address,
    sources: Sequence[Any],
    settings: Mapping[str, Any],
    for_links: bool = False,
    type_name: str | None = None,
    labels: Sequence[Source] = (),
    **label_options: Any,
) -> tuple[OpenedEncoder, Pipeline]:
    """The encoder on the whole of its own graph, or of the one that the arguments name.

    If the graph has types and none is named, the tables of `labels` choose it.
    """
    sources = [*sources, {"task.type": type_name}] if type_name else sources
    opened = open_encoder(encoder, *sources, single_graph_task="link" if for_links else "node", **settings)
    if labels and opened.store.node_types is not None and not opened.config.task.type:
        found = labelled_type(labels, InstanceIds(opened.store), **label_options)
        opened = replace(opened, config=load_config(opened.config, {"task.type": found}))
    task = opened.task
    return opened, pipeline_of(opened.frozen, task, task.store)


def outputs_of(
    opened: OpenedEncoder,
    overwrite: bool,
    tables: Sequence[Source],
    new_tables: Sequence[Source] = (),
    prompt: Address | None = None,
) -> Outputs:
    """The guard of a command's results. Its inputs are these tables, the prompt, encoder and store."""
    folders = [opened.folder, opened.store.path, *([] if prompt is None else [prompt])]
    return Outputs(overwrite, tables, new_tables, folders)


def chosen_rows(pipeline: Pipeline, ids: Source, encoding: str, drop_unknown: bool) -> np.ndarray:
    """The instances that `ids` lists, in its order; or all."""
    return (
        pipeline.task.listed_rows if ids is None else listed_rows(pipeline.ids, ids, encoding, drop_unknown)
    )


def listed_rows(known: InstanceIds, ids: Source, encoding: str, drop_unknown: bool) -> np.ndarray:
    listed = read_ids(ids, known, encoding=encoding, drop_unknown=drop_unknown)
    say_dropped(listed.num_dropped, "the id list")
    return listed.rows


def checked_target(target: str | None) -> str:
    if target is not None and target not in TARGETS:
        raise PGCLError(
            f"--target takes {', '.join(TARGETS)}, not {target!r}.{did_you_mean(str(target), TARGETS)}"
        )
    return target or "class"


def given_labels(
    pipeline: Pipeline, tables: list[Source], target: str = "class", /, **options: Any
) -> LabelRows:
    """Read label tables as one, against the graph's ids. `options` are `keep_label` and the reader's own."""
    labels = read_labels(tables[0], pipeline.ids, target=target, more=tables[1:], **options)
    say_dropped(labels.num_dropped, "the labels")
    return labels


def label_tables(labels: Source) -> list[Source]:
    """`labels` is one table, which may be a list of (id, label) rows, or a list of tables."""
    if labels is None:
        return []
    is_several = isinstance(labels, list | tuple) and all(
        is_path(each) or isinstance(each, Mapping) or hasattr(each, "columns") or hasattr(each, "iloc")
        for each in labels
    )
    return list(labels) if is_several else [labels]


def say_dropped(count: int, what: str) -> None:
    if count:
        say(f"Dropped {count:,} {'row' if count == 1 else 'rows'} of {what} with an unknown id.")


def check_count(value: int, option: str, limit: int) -> None:
    if not (isinstance(value, int | np.integer) and 1 <= value <= limit):
        raise PGCLError(f"{option} is a whole number from 1 to {limit:,}, not {value!r}.")
