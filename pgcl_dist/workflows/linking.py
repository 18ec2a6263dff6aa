"""Links as a table of source, target and score: each node's best missing or next ones, or given pairs."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from pgcl_dist.answers.link_future import FutureSearch, for_strangers
from pgcl_dist.answers.link_ranking import cached_link_prompt
from pgcl_dist.answers.link_search import ExactSearch, IndexSearch, Links, open_index, wants_index
from pgcl_dist.encoder.embedding import embed_lazily
from pgcl_dist.errors import PGCLError
from pgcl_dist.evaluation.tasks import FutureLinkTask
from pgcl_dist.graph.edge_split import LinkEnds
from pgcl_dist.graph.event_paths import last_time, present
from pgcl_dist.graph.ids import InstanceIds
from pgcl_dist.learner.future_links import LAST_SHARE, FutureLinks, LinkEvents, PastScores, TimedPairs
from pgcl_dist.learner.targets import rounded
from pgcl_dist.pipeline import Pipeline
from pgcl_dist.runs.saved_encoder import Address
from pgcl_dist.storage.arrays import row_chunks
from pgcl_dist.tables.id_tables import listed_moments, read_pairs
from pgcl_dist.tables.reading.sources import Source
from pgcl_dist.tables.snapshots import snapshot
from pgcl_dist.tables.timed_rows import TIME, times_as_text
from pgcl_dist.views.bank import Views
from pgcl_dist.workflows.opening import (
    OpenedEncoder,
    chosen_rows,
    open_whole,
    options_as_settings,
    pipeline_before,
    say_dropped,
)

COLUMNS = ["source", "target", "score"]


@dataclass(frozen=True)
class FoundLinks:
    """Links that are computed chunk by chunk, each time that `tables` is called."""

    chunks: Callable[[], Links]
    ids: InstanceIds
    is_approximate: bool = False
    recall: float = 1.0
    times: np.ndarray | None = None
    """Of given pairs that have their own."""

    def tables(self) -> Iterator[pa.Table]:
        done = 0
        for nodes, scores in self.chunks():
            table = pa.table([*map(self.ids.take, nodes), rounded(scores)], names=COLUMNS)
            if self.times is not None:
                table = table.add_column(
                    2, TIME, times_as_text(self.times[done:][: len(scores)], self.ids.store)
                )
            done += len(scores)
            yield table


def open_for_links(
    encoder: Address,
    sources: Sequence[Any],
    settings: Mapping[str, Any],
    types: str | None = None,
    as_of: object = None,
) -> OpenedEncoder:
    """The encoder with all rows of its graph."""
    opened = open_whole(
        encoder, *sources, options_as_settings(types, as_of), single_graph_task="link", **settings
    )
    if opened.config.task.kind != "link":
        raise PGCLError(f"Links are found within one graph, and {opened.store.name} is a set of graphs.")
    return opened


def best_links(
    opened: OpenedEncoder, ids: Source, top: int, exact: bool, probes: int | None, **reading: Any
) -> FoundLinks:
    """The `top` targets of each of `ids`, or of all sources. With `probes`, or for many, from an index."""
    if ids is not None and last_time(opened.store) is not None:
        known = InstanceIds(opened.store, opened.task_on_all_rows.answered_type)
        if not np.isnan(listed_moments(ids, known, reading["encoding"]).times).all():
            raise PGCLError(
                "The best links are found as of one time, so --ids takes no times here. Remove that column "
                "and pass --as-of. Or use --pairs, where each pair may have its own time."
            )
    pipeline = pipeline_before(opened, opened.as_of)[1]
    rows = chosen_rows(pipeline, ids, **reading)
    ends, mapper = LinkEnds(pipeline.graph, pipeline.task.type), pipeline.mapper
    kept = plain = cached_link_prompt(pipeline.bank)
    if future := _future_links(pipeline):
        kept = for_strangers(plain, future, _now(opened, pipeline))
    search: ExactSearch | IndexSearch = ExactSearch(kept.scorer, ends)
    if probes or (not exact and wants_index(len(rows), len(ends.targets))):
        search = open_index(kept, ends, top, probes, mapper)
    is_approximate, find = probes is not None or isinstance(search, IndexSearch), search.best_links
    if future:
        past = PastScores(plain.scorer, future.events)
        find = FutureSearch(search, ends, future, past, _now(opened, pipeline)).best_links
    return FoundLinks(lambda: find(rows, top, mapper), pipeline.ids, is_approximate, search.recall)


def scored_pairs(opened: OpenedEncoder, pairs: Source, **reading: Any) -> FoundLinks:
    """A score for each row of a user's table of pairs, in its order. `reading` goes to `read_pairs`."""
    task, horizon = opened.task_on_all_rows, np.inf if opened.as_of is None else opened.as_of
    ids = InstanceIds(task.store, task.answered_type)
    given = read_pairs(pairs, ids, target_type=task.type.partition(":")[2], **reading)
    say_dropped(given.num_dropped, "the pairs")
    first = np.fmin(given.times, horizon).min()
    pipeline = pipeline_before(opened, None if first == np.inf else first)[1]
    past = PastScores(cached_link_prompt(pipeline.bank).scorer, LinkEvents(task.store, task.type))
    future, now = _future_links(pipeline), _now(opened, pipeline)
    asked = TimedPairs(given.rows, np.where(np.isnan(given.times), now, given.times.clip(max=horizon)))

    def chunks() -> Links:
        for part in map(asked.at, row_chunks(len(asked.times), 64)):
            yield part.pairs, future.scores(part, past) if future else past(part.pairs)

    return FoundLinks(
        chunks, ids, times=None if np.isnan(given.times).all() else np.nan_to_num(given.times, nan=now)
    )


def _now(opened: OpenedEncoder, pipeline: Pipeline) -> float:
    """The graph's present is rounded up, which must not take it past `--as-of`."""
    return min(present(pipeline.graph), np.inf if opened.as_of is None else opened.as_of)


def _future_links(pipeline: Pipeline) -> FutureLinks | None:
    """Weights from the graph's latest events, which the ordinary prompt sees from before them."""
    if not isinstance(pipeline.task, FutureLinkTask):
        return None
    events, frozen = LinkEvents(pipeline.graph, pipeline.task.type), pipeline.frozen
    start = events.time_at(1 - LAST_SHARE)
    graph = snapshot(pipeline.graph, start, frozen.preparation)
    bank = Views(graph, embed_lazily(frozen, graph, pipeline.mapper), mapper=pipeline.mapper).bank(
        pipeline.settings
    )
    return FutureLinks.fit(PastScores(cached_link_prompt(bank).scorer, events), start, np.inf)
