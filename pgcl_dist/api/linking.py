"""`links`: each node's best missing links, or the scores of given pairs."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
from rich.console import Group

from pgcl_dist.answers.link_search import MAX_PROBES, MAX_TOP, PROBES, best_links, wants_index
from pgcl_dist.answers.overwriting import LINK_COLUMNS
from pgcl_dist.answers.predictions import rounded
from pgcl_dist.api.applying import (
    Output,
    TableResult,
    check_count,
    chosen_rows,
    line,
    open_pipeline,
    say_dropped,
    table_path,
)
from pgcl_dist.api.encoders import Address
from pgcl_dist.errors import PGCLError
from pgcl_dist.heads.triplets import score_pairs
from pgcl_dist.storage.arrays import row_chunks
from pgcl_dist.tables.lists import read_pairs
from pgcl_dist.tables.reading.sources import Source

DEFAULT_TOP = 10


@dataclass(frozen=True)
class LinksResult(TableResult):
    is_approximate: bool

    def to_dict(self) -> dict[str, Any]:
        return {**super().to_dict(), "approximate": self.is_approximate}

    def __rich__(self) -> Group:
        note = line("They come from an approximate index. A higher --probes misses fewer, and --exact none.")
        return Group(self._headline("links"), *([note] if self.is_approximate else []))


def links(
    encoder: Address,
    *sources: Any,
    top: int | None = None,
    pairs: Source = None,
    out: Address | None = None,
    ids: Source = None,
    exact: bool = False,
    probes: int | None = None,
    source_column: str | None = None,
    target_column: str | None = None,
    encoding: str = "utf-8",
    drop_unknown: bool = False,
    **settings: Any,
) -> LinksResult:
    """The `top` (10) best targets of every node, or of those in `ids`; or else a score for each of `pairs`.

    Args:
        encoder: Its folder, its run's, or an S3 or MLflow address. The prompt is tuned on the graph's edges.
        *sources, **settings: As for `evaluate`, so they may name another graph.
        out: A table to write. Without one, the result holds it.
        exact: Score every pair, even on a large graph.
        probes: How many cells of the approximate index a node reads.
        source_column, target_column, encoding, drop_unknown: How `pairs` and `ids` are read.

    Example:
        >>> links("model", top=5, ids=["P1000"]).to_pandas()
    """
    if pairs is not None and not (top is None and ids is None):
        raise PGCLError("--pairs scores the pairs that you give, so it takes neither --top nor --ids.")
    count = DEFAULT_TOP if top is None else top
    check_count(count, "--top", MAX_TOP)
    if probes is not None:
        if exact or pairs is not None:
            raise PGCLError("--probes sets the approximate index, which neither --exact nor --pairs uses.")
        check_count(probes, "--probes", MAX_PROBES)
    _, pipeline = open_pipeline(encoder, sources, settings, for_links=True)
    if pipeline.task.config.task.kind != "link":
        raise PGCLError(f"Links are found within one graph, and {pipeline.graph.name} is a set of graphs.")
    path = table_path(pipeline, out, pairs, ids)
    reading: dict[str, Any] = {"encoding": encoding, "drop_unknown": drop_unknown}
    if pairs is None:
        rows = chosen_rows(pipeline, ids, **reading)
    else:
        given = read_pairs(
            pairs, pipeline.ids, source_column=source_column, target_column=target_column, **reading
        )
        say_dropped(given.num_dropped, "the pairs")
        rows = given.rows
    scorer = pipeline.fit_links()
    is_large = pairs is None and wants_index(len(rows), pipeline.graph.num_nodes)
    is_approximate = probes is not None or (is_large and not exact)

    def tables() -> Iterator[pa.Table]:
        found: Iterator[tuple[np.ndarray, np.ndarray]]
        if pairs is None:
            found = best_links(scorer, pipeline.graph, rows, count, not is_approximate, probes or PROBES)
        else:
            found = (
                (rows[:, part], score_pairs(scorer, rows[:, part])) for part in row_chunks(len(rows[0]), 16)
            )
        for ends, scores in found:
            yield pa.table([*map(pipeline.ids.take, ends), rounded(scores)], names=LINK_COLUMNS)

    return LinksResult(Output.of(tables, path), is_approximate)
