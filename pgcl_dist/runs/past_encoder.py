"""An encoder and a graph that have seen nothing from some time on."""

from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from pgcl_dist.config import Config, load_config
from pgcl_dist.console import say
from pgcl_dist.encoder.checkpoint import Observer
from pgcl_dist.encoder.frozen import (
    FROZEN_SETTINGS,
    KEY_VERSION,
    FrozenEncoder,
    freeze,
    load_encoder,
    save_encoder,
)
from pgcl_dist.graph.event_paths import events_of, last_mentioned
from pgcl_dist.graph.events import format_time
from pgcl_dist.graph.store import GraphStore
from pgcl_dist.runs.devices import train_somewhere
from pgcl_dist.storage.cache import cached_folder
from pgcl_dist.storage.checksums import digest
from pgcl_dist.tables.snapshots import snapshot


def as_of(
    frozen: FrozenEncoder, store: GraphStore, time: float | None, config: Config
) -> tuple[FrozenEncoder, GraphStore]:
    """The graph before `time`, with `frozen`, or with a stand-in if that has seen later rows.

    Without a time it is the whole graph, with the features that `frozen` knows.
    """
    if (last := last_mentioned(store)) is None:
        return frozen, store
    if time is not None and (frozen.seen_until is None or frozen.seen_until >= time):
        past = snapshot(store, time)
        return stand_in(frozen, past, time, config), past
    # The features of a snapshot are scaled to its own rows, so its encoder needs the later ones scaled alike.
    is_of_snapshot = frozen.config.data.as_of is not None or frozen.config.task.kind == "link"
    time = np.inf if time is None or time > last else time
    return frozen, snapshot(store, time, frozen.preparation) if is_of_snapshot or time < np.inf else store


def stand_in(frozen: FrozenEncoder, past: GraphStore, time: float, config: Config) -> FrozenEncoder:
    """An encoder with the settings of `frozen` that is pre-trained on `past`, once, where `config` says."""
    until = format_time(time, events_of(past).unit)
    own = frozen.config.model_dump(include={*FROZEN_SETTINGS, "task", "prompt"})
    own["pretrain"]["steps"] = frozen.asked_steps or own["pretrain"]["steps"]

    def fill(folder: Path) -> None:
        say(
            "The encoder has seen later rows. So that they cannot leak, another is pre-trained with the same "
            f"settings on the rows before {until}."
        )
        settings = load_config(own, {"data.name": past.name, "data.as_of": until})
        place = config.model_dump(include={"device", "workers", "cluster"})
        with TemporaryDirectory(dir=folder) as scratch:
            trained = train_somewhere(past, load_config(settings, place), Path(scratch), Observer())
        save_encoder(freeze(trained.encoder, settings, past), folder)

    folder = cached_folder("past-encoders", digest(KEY_VERSION, own, past.name, past.ids_key), fill)
    return replace(load_encoder(folder), is_stand_in=True)
