"""Links as a table of source, target and score: each node's best missing ones, or given pairs."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from pgcl_dist.answers.link_ranking import cached_link_prompt
from pgcl_dist.answers.link_search import ExactSearch, IndexSearch, Links, open_index, wants_index
from pgcl_dist.graph.edge_split import LinkEnds
from pgcl_dist.graph.ids import InstanceIds
from pgcl_dist.learner.links import score_pairs
from pgcl_dist.learner.targets import rounded
from pgcl_dist.pipeline import Pipeline
from pgcl_dist.storage.arrays import row_chunks
from pgcl_dist.tables.id_tables import read_pairs
from pgcl_dist.tables.reading.sources import Source
from pgcl_dist.workflows.opening import say_dropped

COLUMNS = ["source", "target", "score"]


@dataclass(frozen=True)
class FoundLinks:
    """Links that are computed chunk by chunk, each time that `tables` is called."""

    chunks: Callable[[], Links]
    ids: InstanceIds
    is_approximate: bool = False
    recall: float = 1.0

    def tables(self) -> Iterator[pa.Table]:
        for nodes, scores in self.chunks():
            yield pa.table([*map(self.ids.take, nodes), rounded(scores)], names=COLUMNS)


def best_links(pipeline: Pipeline, rows: np.ndarray, top: int, exact: bool, probes: int | None) -> FoundLinks:
    """The `top` unlinked targets of each of `rows`. With `probes`, or for many rows, from an index."""
    ends, mapper = LinkEnds(pipeline.graph, pipeline.task.type), pipeline.mapper
    kept = cached_link_prompt(pipeline.bank)
    search: ExactSearch | IndexSearch = ExactSearch(kept.scorer, ends)
    if probes or (not exact and wants_index(len(rows), len(ends.targets))):
        search = open_index(kept, ends, top, probes, mapper)
    is_approximate = probes is not None or isinstance(search, IndexSearch)
    return FoundLinks(
        lambda: search.best_links(rows, top, mapper), pipeline.ids, is_approximate, search.recall
    )


def given_pairs(pipeline: Pipeline, pairs: Source, **reading: Any) -> np.ndarray:
    """The `[2, n]` nodes of a user's table of pairs. `reading` goes to `read_pairs`."""
    given = read_pairs(pairs, pipeline.ids, target_type=pipeline.task.type.partition(":")[2], **reading)
    say_dropped(given.num_dropped, "the pairs")
    return given.rows


def scored_pairs(pipeline: Pipeline, pairs: np.ndarray) -> FoundLinks:
    """A score for each of the `[2, n]` pairs, in their order."""
    scorer = cached_link_prompt(pipeline.bank).scorer

    def chunks() -> Links:
        return (
            (pairs[:, part], score_pairs(scorer, pairs[:, part])) for part in row_chunks(len(pairs[0]), 16)
        )

    return FoundLinks(chunks, pipeline.ids)
