"""What the commands that answer share: an encoder on a graph, and the reading of ids and labels."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from pgcl_dist.answers.overwriting import Outputs
from pgcl_dist.api.encoders import Address, OpenedEncoder, open_encoder
from pgcl_dist.console import say
from pgcl_dist.errors import PGCLError, did_you_mean
from pgcl_dist.graph.ids import InstanceIds
from pgcl_dist.pipeline import Pipeline
from pgcl_dist.runs.devices import pipeline_of
from pgcl_dist.tables.id_tables import read_ids
from pgcl_dist.tables.label_tables import READERS, LabelFile, LabelRows
from pgcl_dist.tables.reading.sources import Source, is_path


def open_pipeline(
    encoder: Address,
    sources: Sequence[Any],
    settings: Mapping[str, Any],
    for_links: bool = False,
    type_name: str | None = None,
) -> tuple[OpenedEncoder, Pipeline]:
    """The encoder on the whole of its own graph, or of the one that the arguments name."""
    sources = [*sources, {"task.type": type_name}] if type_name else sources
    opened = open_encoder(encoder, *sources, single_graph_task="link" if for_links else "node", **settings)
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
    if target is not None and target not in READERS:
        raise PGCLError(
            f"--target takes {', '.join(READERS)}, not {target!r}.{did_you_mean(str(target), READERS)}"
        )
    return target or "class"


def given_labels(
    pipeline: Pipeline, tables: list[Source], target: str = "class", /, **options: Any
) -> LabelRows:
    """Read label tables as one, against the graph's ids. `options` are `keep_label` and the reader's own."""
    first, *more = keeping_labels(tables, options.pop("keep_label", ()))
    labels = READERS[target](first, pipeline.ids, more=more, **options)
    say_dropped(labels.num_dropped, "the labels")
    return labels


def keeping_labels(tables: list[Source], keep_label: str | Sequence[str]) -> list[Source]:
    """The tables, in whose files these labels are classes. A table in memory has its own missing values."""
    kept = [keep_label] if isinstance(keep_label, str) else list(keep_label or ())
    return [LabelFile(Path(each), kept) if kept and is_path(each) else each for each in tables]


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
