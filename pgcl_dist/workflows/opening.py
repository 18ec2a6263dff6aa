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
from pgcl_dist.console import counted, say
from pgcl_dist.encoder.frozen import FROZEN_SETTINGS, FrozenEncoder
from pgcl_dist.errors import PGCLError, did_you_mean
from pgcl_dist.evaluation.tasks import Task, task_of, was_trained_on
from pgcl_dist.graph.event_paths import Moments, events_of, last_time, linked_before
from pgcl_dist.graph.events import format_time
from pgcl_dist.graph.ids import InstanceIds
from pgcl_dist.graph.store import GraphStore
from pgcl_dist.learner.prompt import FittedPrompt
from pgcl_dist.pipeline import Pipeline
from pgcl_dist.runs.devices import pipeline_of
from pgcl_dist.runs.past_encoder import as_of as encoder_as_of
from pgcl_dist.runs.saved_encoder import Address, SavedEncoder
from pgcl_dist.storage.cache_root import cache_root
from pgcl_dist.storage.remote import without_secrets
from pgcl_dist.tables.id_tables import listed_moments, read_ids
from pgcl_dist.tables.label_cells import TARGETS
from pgcl_dist.tables.label_tables import LabelRows, labelled_moments, labelled_type, read_labels
from pgcl_dist.tables.reading.sources import Source, is_path
from pgcl_dist.tables.timed_rows import PastPlaces, Places
from pgcl_dist.tables.times import time_in
from pgcl_dist.timed import TimedPipeline, Timeline
from pgcl_dist.workflows.arguments import as_store, open_store, split_sources

MIN_IN_GRAPH = (
    0.5  # the share of the later labels' nodes that the graph before the earliest must have, to be read
)


@dataclass(frozen=True)
class OpenedEncoder:
    """A saved encoder, with the graph and the settings that a command uses it with."""

    saved: SavedEncoder
    config: Config
    """The encoder's own settings under the caller's."""
    store: GraphStore
    """The whole graph, also for a link task; or all of it that came before `data.as_of`."""
    frozen: FrozenEncoder
    """The saved one, or a stand-in for it if it has seen rows that the command may not."""

    @property
    def as_of(self) -> float | None:
        text = self.config.data.as_of
        return None if text is None else time_in(self.store, text)

    def before(self, time: float | None) -> "OpenedEncoder":
        """With the graph before `time`, or else all of it, and an encoder that has seen no more."""
        frozen, store = encoder_as_of(self.frozen, self.store, time, self.config)
        frozen.check_fits(store)
        return replace(self, frozen=frozen, store=store)

    def pipeline(self) -> Pipeline:
        return pipeline_of(self.frozen, self.task, self.task.store)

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

    @cached_property
    def task_on_all_rows(self) -> Task[Any]:
        """As `task`, whatever `data.as_of` is."""
        return task_of(load_config(self.config, {"data.as_of": None}), self.store, self.frozen.row_order)


def open_encoder(address: Address, *sources: Any, **settings: Any) -> OpenedEncoder:
    """The encoder on its own graph, or on the one that the arguments name, as of `data.as_of`."""
    opened = open_whole(address, *sources, **settings)
    return opened.before(opened.as_of)


def open_whole(
    address: Address, *sources: Any, single_graph_task: str | None = None, **settings: Any
) -> OpenedEncoder:
    """As `open_encoder`, but with all rows of the graph. Call `before` on it.

    `single_graph_task` is the kind of task that a command does on one graph, whatever the settings say.
    """
    chosen, graph = split_sources(sources, settings)
    saved = SavedEncoder(address, chosen.tracking)
    frozen = saved.frozen
    graph = None if graph is None else as_store(graph, frozen.preparation)
    is_chosen = graph is not None or "name" in chosen.data.model_fields_set
    own_graph = None if is_chosen else saved.graph_address()
    data, store = open_store(_data_settings(frozen.config.data, chosen.data, own_graph), graph)
    # A copy in the cache cannot have changed, and may lack the text from which its past would be made.
    if own_graph and not store.path.is_relative_to(cache_root()) and not was_trained_on(frozen, store):
        say(
            f"Warning: {without_secrets(data.name)} is not the graph that the encoder was trained on: its "
            "edges or features differ. If you mean to use it, set data.name to it, and this warning goes."
        )
    if last_time(store) is None:  # or else `before` first makes the features that the encoder knows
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
    return OpenedEncoder(saved, with_defaults(config, store.fixed_size, store.is_graph_set), store, frozen)


def _data_settings(own: DataConfig, chosen: DataConfig, own_graph: str | None) -> DataConfig:
    # The encoder may come from another machine, whose folders mean nothing here.
    has_root = bool(own.root) and Path(str(own.root)).is_dir()
    keeps_root = has_root and (own_graph or "PGCL_DATA" not in os.environ)
    root = chosen.root or (own.root if keeps_root else None)
    return DataConfig(name=own_graph or chosen.name, root=root, as_of=chosen.as_of)


def _name_ignored(chosen: dict[str, Any], own: dict[str, Any]) -> None:
    if kept := [f"{key}={own[key]} (not {value})" for key, value in chosen.items() if value != own[key]]:
        say(f"These settings were fixed in pre-training, so the encoder keeps {', '.join(kept)}.")


def open_pipeline(
    encoder: Address,
    sources: Sequence[Any],
    settings: Mapping[str, Any],
    type_name: str | None = None,
    labels: Sequence[Source] = (),
    ids: Source = None,
    as_of: object = None,
    prompt: FittedPrompt | None = None,
    **label_options: Any,
) -> tuple[OpenedEncoder, Pipeline]:
    """The encoder on the whole of its own graph, or of the one that the arguments name.

    If the graph has types and none is named, the tables of `labels` choose it. If those or the list of
    `ids` have times, or the labels of the saved `prompt` had, the instances are nodes at their own times.
    """
    opened = open_whole(
        encoder, *sources, options_as_settings(type_name, as_of), single_graph_task="node", **settings
    )
    if labels and opened.store.node_types is not None and not opened.config.task.type:
        found = labelled_type(labels, InstanceIds(opened.store), **label_options)
        opened = replace(opened, config=load_config(opened.config, {"task.type": found}))
    if prompt and prompt.stand_in:
        opened = replace(opened, frozen=prompt.stand_in)
    timeline = _timeline(opened, labels, ids, prompt, label_options)
    _check_not_later(prompt, timeline.first if timeline else opened.as_of, opened.store)
    return _at_own_times(opened, timeline, prompt) if timeline else pipeline_before(opened, opened.as_of)


def options_as_settings(type_name: str | None, as_of: object) -> dict[str, object]:
    given = {"task.type": type_name or None, "data.as_of": as_of}
    return {key: value for key, value in given.items() if value is not None}


def pipeline_before(whole: OpenedEncoder, time: float | None) -> tuple[OpenedEncoder, Pipeline]:
    if time is not None:
        kind, events = whole.task_on_all_rows.answered_type, events_of(whole.store)
        if not (events.node_times[whole.store.is_of(kind)] < time).any():
            of_type = f" of the type '{kind}'" * bool(kind)
            raise PGCLError(
                f"{whole.store.name} has no node{of_type} before {format_time(time, events.unit)}."
            )
    opened = whole.before(time)
    pipeline = opened.pipeline()
    if time is not None:
        pipeline.places = PastPlaces(InstanceIds(whole.store, pipeline.ids.type_name), pipeline.ids, time)
    return opened, pipeline


def _timeline(
    opened: OpenedEncoder,
    labels: Sequence[Source],
    ids: Source,
    prompt: FittedPrompt | None,
    label_options: Mapping[str, Any],
) -> Timeline | None:
    """None if no row has a time of its own."""
    is_timed = bool(prompt and prompt.settings.has_times)
    if last_time(opened.store) is None:
        if is_timed:
            raise PGCLError(
                f"This prompt learnt from labels with times, and {opened.store.name} has no times. Use a "
                "graph that has them, or give --labels instead."
            )
        return None
    task = opened.task_on_all_rows
    known, labelled = InstanceIds(task.store, task.type), Moments(np.zeros(0, np.int64), np.zeros(0))
    labelled = labelled_moments(labels, known, **label_options) if labels else labelled
    asked = None if ids is None else listed_moments(ids, known, label_options.get("encoding", "utf-8"))
    if not is_timed and all(np.isnan(rows.times).all() for rows in (labelled, asked) if rows):
        if labels and opened.as_of is None:
            say(
                "The graph has times and the labels have none, so they are learned from all rows. If they "
                "say what happened after some date, put that date in a column `time`, or the outcome leaks."
            )
        return None
    timeline = Timeline.of(
        task, labelled, asked, opened.as_of, prompt.settings.seen_until if prompt else None
    )
    if opened.as_of is None and (timeline.asked.times == timeline.now).any():
        now = format_time(timeline.now, events_of(task.store).unit)
        say(f"Answering as of {now}, just after the last row.")
    return timeline


def _check_not_later(prompt: FittedPrompt | None, time: float | None, store: GraphStore) -> None:
    if prompt is None or time is None:
        return
    seen, unit = prompt.settings.seen_until, events_of(store).unit
    if seen is None or seen >= time:
        read = "a graph without times" if seen is None else f"rows up to {format_time(seen, unit)}"
        raise PGCLError(
            f"This prompt was tuned on {read}, so an answer as of {format_time(time, unit)} could draw on "
            "later rows. Give --labels instead of --prompt."
        )


def _at_own_times(
    opened: OpenedEncoder, timeline: Timeline, prompt: FittedPrompt | None
) -> tuple[OpenedEncoder, Pipeline]:
    task, time = opened.task_on_all_rows, timeline.start
    if prompt and prompt.settings.has_times:
        graph_time = prompt.settings.graph_time
    else:
        rows = timeline.fitted_on
        nodes = rows.nodes[rows.times >= np.median(rows.times)]
        graph_time = (
            time
            if prompt or linked_before(task.store, task.type, nodes, time).mean() >= MIN_IN_GRAPH
            else None
        )
    if graph_time is None:
        return opened, TimedPipeline(opened.frozen, task, timeline)
    past = opened.before(graph_time)
    return replace(opened, frozen=past.frozen), TimedPipeline(
        past.frozen, task, timeline, past.pipeline(), graph_time
    )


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
    return pipeline.listed_rows if ids is None else listed_rows(pipeline.places, ids, encoding, drop_unknown)


def listed_rows(places: Places, ids: Source, encoding: str, drop_unknown: bool) -> np.ndarray:
    listed = read_ids(ids, places.ids, encoding=encoding, drop_unknown=drop_unknown, placement=places.of_ids)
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
    known, placement = pipeline.places.ids, pipeline.places.of_labels
    labels = read_labels(tables[0], known, target=target, more=tables[1:], placement=placement, **options)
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
        say(f"Dropped {counted(count, 'row')} of {what} with an unknown id.")


def check_count(value: int, option: str, limit: int) -> None:
    if not (isinstance(value, int | np.integer) and 1 <= value <= limit):
        raise PGCLError(f"{option} is a whole number from 1 to {limit:,}, not {value!r}.")
