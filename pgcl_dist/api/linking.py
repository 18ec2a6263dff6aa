"""`links`: each node's best missing links, or the scores of given pairs."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import pyarrow as pa
from rich.console import Group

from pgcl_dist.answers.link_prompt import kept_prompt
from pgcl_dist.answers.link_search import (
    MAX_PROBES,
    MAX_TOP,
    ExactSearch,
    IndexSearch,
    Links,
    open_index,
    wants_index,
)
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
from pgcl_dist.api.devices import keeping_workers
from pgcl_dist.api.encoders import Address
from pgcl_dist.errors import PGCLError
from pgcl_dist.graph.link_ends import LinkEnds
from pgcl_dist.heads.triplets import score_pairs
from pgcl_dist.storage.arrays import row_chunks
from pgcl_dist.tables.id_tables import read_pairs
from pgcl_dist.tables.reading.sources import Source

DEFAULT_TOP = 10


@dataclass(frozen=True)
class LinksResult(TableResult):
    is_approximate: bool
    estimated_recall: float = 1.0
    """The share of the exact best links that the search finds, for a sample of all nodes."""

    def to_dict(self) -> dict[str, Any]:
        return {
            **super().to_dict(),
            "approximate": self.is_approximate,
            "estimated_recall": self.estimated_recall,
        }

    def __rich__(self) -> Group:
        note = line(
            f"They come from an index that finds about {self.estimated_recall:.0%} of the best. "
            "--exact misses none."
        )
        return Group(self._headline("links"), *([note] if self.is_approximate else []))


@keeping_workers()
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
    type: str | None = None,
    **settings: Any,
) -> LinksResult:
    """The `top` (10) best targets of every node, or of those in `ids`; or else a score for each of `pairs`.

    Args:
        encoder: Its folder, its run's, or an S3 or MLflow address. The prompt is tuned on the graph's edges.
        *sources, **settings: As for `evaluate`, so they may name another graph.
        type: On a graph with types, those of the sources and the targets, as in `user:movie`.
        out: A table to write. Without one, the result holds it.
        exact: Score every pair, even on a large graph.
        probes: Use the approximate index, and score 128 times this many targets for each node. By default
            a large graph gets the fewest that find 95% of the exact best links.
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
    _, pipeline = open_pipeline(encoder, sources, settings, for_links=True, type_name=type)
    if pipeline.task.config.task.kind != "link":
        raise PGCLError(f"Links are found within one graph, and {pipeline.graph.name} is a set of graphs.")
    path = table_path(pipeline, out, pairs, ids)
    reading: dict[str, Any] = {"encoding": encoding, "drop_unknown": drop_unknown}
    if pairs is None:
        rows = chosen_rows(pipeline, ids, **reading)
    else:
        given = read_pairs(
            pairs,
            pipeline.ids,
            target_type=pipeline.task.type.partition(":")[2],
            source_column=source_column,
            target_column=target_column,
            **reading,
        )
        say_dropped(given.num_dropped, "the pairs")
        rows = given.rows
    ends, mapper = LinkEnds(pipeline.graph, pipeline.task.type), pipeline.mapper

    def tables() -> Iterator[pa.Table]:
        found: Links
        if pairs is None:
            found = search.best_links(rows, count, mapper)
        else:
            parts = row_chunks(len(rows[0]), 16)
            found = ((rows[:, part], score_pairs(kept.scorer, rows[:, part])) for part in parts)
        for nodes, scores in found:
            yield pa.table([*map(pipeline.ids.take, nodes), rounded(scores)], names=LINK_COLUMNS)

    with mapper.session():
        kept = kept_prompt(pipeline.bank)
        search: ExactSearch | IndexSearch = ExactSearch(kept.scorer, ends)
        if probes or (pairs is None and not exact and wants_index(len(rows), len(ends.targets))):
            search = open_index(kept, ends, count, probes, mapper)
        is_approximate = probes is not None or isinstance(search, IndexSearch)
        return LinksResult(Output.of(tables, path), is_approximate, search.recall)
