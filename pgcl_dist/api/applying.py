"""What the commands that answer share: an encoder on a graph, and a table as the result."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa
from rich.text import Text

from pgcl_dist.answers.overwriting import table_to_write
from pgcl_dist.api.devices import pipeline_of
from pgcl_dist.api.encoders import Address, OpenedEncoder, open_encoder
from pgcl_dist.console import say
from pgcl_dist.errors import PGCLError, did_you_mean
from pgcl_dist.graph.ids import InstanceIds
from pgcl_dist.pipeline import Pipeline
from pgcl_dist.tables.id_tables import read_ids
from pgcl_dist.tables.label_tables import READERS, LabelRows
from pgcl_dist.tables.output import write_table
from pgcl_dist.tables.reading.sources import Source, is_path
from pgcl_dist.tasks.registry import task_of

if TYPE_CHECKING:
    from pandas import DataFrame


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
    task = task_of(opened.config, opened.store)
    return opened, pipeline_of(opened.frozen, task, task.store)


def table_path(
    pipeline: Pipeline, out: Address | None, *inputs: Source, writes_labels: bool = False
) -> Path | None:
    return None if out is None else table_to_write(out, pipeline.ids, inputs, writes_labels)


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
    labels = READERS[target](tables[0], pipeline.ids, more=tables[1:], **options)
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


@dataclass(frozen=True)
class Output:
    """A table that went to a file in chunks or, if none was named, stayed in memory."""

    path: Path | None
    num_rows: int
    chunks: Callable[[], Iterable[pa.Table]]

    @classmethod
    def of(cls, chunks: Callable[[], Iterable[pa.Table]], path: Path | None) -> "Output":
        if path is not None:
            return cls(path, write_table(path, chunks()), chunks)
        table = pa.concat_tables(chunks())
        return cls(None, table.num_rows, lambda: [table])


@dataclass(frozen=True)
class TableResult:
    output: Output

    def to_pandas(self) -> "DataFrame":
        """The table, with ids and labels as text. One that went to a file is computed again."""
        return pa.concat_tables(self.output.chunks()).to_pandas()

    def to_dict(self) -> dict[str, Any]:
        path = self.output.path
        return {"out": path and str(path), "num_rows": self.output.num_rows}

    def _headline(self, what: str) -> Text:
        count, path = self.output.num_rows, self.output.path
        return line(f"Wrote {count:,} {what} to {path}." if path else f"{count:,} {what}.")


def line(text: str) -> Text:
    """Never wrapped, since paths get copied; and without the control characters that users' text may hold."""
    return Text("".join(c if c.isprintable() else " " for c in text), overflow="ignore", no_wrap=True)
