"""What the commands that answer share: an encoder on a graph, and the reading of ids and labels."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from pgcl_dist.answers.overwriting import Outputs
from pgcl_dist.api.encoders import Address, OpenedEncoder, open_encoder
from pgcl_dist.config import load_config
from pgcl_dist.console import say
from pgcl_dist.errors import PGCLError, did_you_mean
from pgcl_dist.graph.ids import InstanceIds
from pgcl_dist.pipeline import Pipeline
from pgcl_dist.runs.devices import pipeline_of
from pgcl_dist.tables.id_tables import read_ids
from pgcl_dist.tables.label_cells import TARGETS
from pgcl_dist.tables.label_tables import LabelRows, labelled_type, read_labels
from pgcl_dist.tables.reading.sources import Source, is_path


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
