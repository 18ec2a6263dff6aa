"""Answers for rows with times of their own: the ordinary pipeline, on instances that are (node, time)."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NoReturn

import numpy as np

from pgcl_dist.config import PromptSettings
from pgcl_dist.config.defaults import default_components
from pgcl_dist.encoder.embedding import Embeddings
from pgcl_dist.encoder.frozen import FrozenEncoder
from pgcl_dist.errors import PGCLError
from pgcl_dist.evaluation.tasks import Task, task_of
from pgcl_dist.graph.event_paths import Moments, events_of, just_after, last_time
from pgcl_dist.graph.events import format_time
from pgcl_dist.graph.ids import InstanceIds
from pgcl_dist.graph.store import GraphStore
from pgcl_dist.learner.prompt import FittedPrompt
from pgcl_dist.ops.rows import local_mapper
from pgcl_dist.pipeline import Pipeline
from pgcl_dist.tables.timed_rows import TimedIds, TimedPlaces
from pgcl_dist.views.bank import Bank, Views
from pgcl_dist.views.history import History
from pgcl_dist.views.timed import TimedInstances, TimedViews

UNLABELLED = 1024  # drawn at the labels' times, for a ranking that has no negatives
MIN_ROWS = 1024  # for the number of components, which few labels would else make too small


@dataclass(frozen=True)
class Timeline:
    """The rows of one command, each with its time."""

    labelled: Moments
    """Only those that the answers may read."""
    asked: Moments
    now: float
    """The time of an answer for which none is named."""
    horizon: float
    """No row of the graph is read from this time on."""

    @classmethod
    def of(
        cls,
        task: Task[Any],
        labelled: Moments,
        asked: Moments | None,
        as_of: float | None,
        seen_until: float | None,
    ) -> "Timeline":
        """Times may be NaN. Without `asked`, all nodes of the task's type that exist by now are asked about.

        Unless `as_of` says otherwise, now is just after all rows, all labels, and a prompt's `seen_until`.
        """
        store, dated = task.store, labelled.times[~np.isnan(labelled.times)]
        latest = max(
            time for time in (last_time(store), seen_until, *np.sort(dated)[-1:]) if time is not None
        )
        now, horizon = (just_after(latest, store), np.inf) if as_of is None else (as_of, as_of)
        if asked is None:
            nodes = task.listed_rows[events_of(store).node_times[task.listed_rows] < now]
            asked = Moments(nodes, np.full(len(nodes), now))
        asked = asked._replace(times=np.nan_to_num(asked.times, nan=now))
        first = min(asked.times.min(initial=np.inf), horizon)
        if len(dated) == len(labelled.times) > 0 and dated.min() >= first:
            raise PGCLError(
                f"No label is from before {format_time(first, events_of(store).unit)}, and an answer for "
                "that time may not use later labels. Ask about a later time, or give earlier labels."
            )
        labelled = labelled.at(~(labelled.times >= first))
        return cls(labelled._replace(times=np.nan_to_num(labelled.times, nan=first)), asked, now, horizon)

    @property
    def first(self) -> float:
        """The time as of which the earliest answer is given."""
        return float(min(self.asked.times.min(initial=np.inf), self.horizon))

    @property
    def fitted_on(self) -> Moments:
        """The rows that statistics may come from: the labels, or else the earliest that are asked about."""
        is_earliest = self.asked.times == self.asked.times.min(initial=np.inf)
        return self.labelled if len(self.labelled.nodes) else self.asked.at(is_earliest)

    @property
    def start(self) -> float:
        """The time of the earliest row."""
        return float(min(self.labelled.times.min(initial=np.inf), self.first))


class TimedPipeline(Pipeline):
    """`task` is on the whole graph. `past` is on that before `graph_time`, if views of a graph are read."""

    def __init__(
        self,
        frozen: FrozenEncoder,
        task: Task[Any],
        timeline: Timeline,
        past: Pipeline | None = None,
        graph_time: float | None = None,
    ) -> None:
        self.frozen, self.task, self.graph, self.past = frozen, task, task.store, past
        self._timeline, self._graph_time = timeline, graph_time
        of_nodes, fitted_on = InstanceIds(self.graph, task.type), timeline.fitted_on
        unlabelled = self._drawn_like(fitted_on)
        parts = timeline.labelled, timeline.asked, unlabelled
        self.places = places = TimedPlaces(of_nodes, parts, timeline.now, timeline.first)
        self.ids, self._listed = TimedIds(of_nodes, places.moments), places.find(timeline.asked)
        self.mapper = local_mapper(len(self.ids))
        # A row sees its node from that node's own time on, which must not reach one that came at the horizon.
        horizon, since = timeline.horizon, events_of(self.graph).node_times[places.moments.nodes]
        limits = np.where(since < horizon, horizon, np.nextafter(horizon, -np.inf))
        seen = places.moments._replace(times=np.minimum(places.moments.times, limits))
        own = np.unique(places.find(fitted_on))
        self._instances = TimedInstances(
            self.graph, task.type, seen, own, np.union1d(own, places.find(unlabelled))
        )

    def _drawn_like(self, rows: Moments) -> Moments:
        """Random nodes at the times of `rows`."""
        since, generator = events_of(self.graph).node_times, np.random.default_rng(0)
        times = np.sort(rows.times).clip(max=self._timeline.horizon)
        nodes = np.flatnonzero(self.graph.is_of(self.task.type) & (since < times.max(initial=-np.inf)))
        count = UNLABELLED if len(nodes) else 0
        drawn = Moments(generator.choice(nodes, count), generator.choice(times, count))
        return drawn.at(since[drawn.nodes] < drawn.times)

    @property
    def listed_rows(self) -> np.ndarray:
        return self._listed

    @cached_property
    def embeddings(self) -> Embeddings:
        raise PGCLError(
            "These ids have their own times, but the encoder embeds the graph at one time. Remove the time "
            "column and pass --as-of, or pass --view prompt, which uses each row's time."
        )

    @cached_property
    def views(self) -> Views:
        return TimedViews(self._instances, self.past.views if self.past else None)

    @cached_property
    def settings(self) -> PromptSettings:
        """Labels at their own times are no sample of the rows to answer for, so nothing is transductive."""
        chosen, fitted_on = self.task.config.prompt, self._instances.fitted_on
        own = self.past.settings if self.past else self.task.settings()
        if own.is_papers or (chosen.views and not self.past and chosen.views != (History.name,)):
            raise PGCLError(
                "Rows with their own times need prompt.kind=adaptive and its default views. To use other "
                "settings, remove the time column and pass --as-of."
            )
        if not self.past:
            components = chosen.components or default_components("node", max(len(fitted_on), MIN_ROWS))
            own = replace(own, views=(History.name,), components=components, homophily=0, roles_weight=1)
        # An instance sees what came before it, and a label is known from its own time on.
        latest = self._instances.moments.times[fitted_on].max()
        seen_until = min(latest, np.nextafter(self._timeline.first, -np.inf))
        times = {"has_times": True, "graph_time": self._graph_time, "seen_until": float(seen_until)}
        return replace(own, refinement=0, size_rounds=0, **times)  # type: ignore[arg-type]

    def bank_of(self, prompt: FittedPrompt) -> Bank:
        if "bank" in vars(self) and prompt.settings is self.bank.settings:
            return self.bank
        self._check_type(prompt)
        past = self.past.views_of(prompt) if self.past else None
        return TimedViews(self._instances, past, prompt.statistics).bank(prompt.settings)

    def _described(self, texts: Sequence[str]) -> NoReturn:
        raise PGCLError(
            "--classes and --query do not work with rows that have their own times. Remove the time column "
            "and pass --as-of."
        )

    def _as_own(self, prompt: FittedPrompt) -> FittedPrompt:
        """Without views of a graph, it needs no encoder."""
        return super()._as_own(prompt) if self.past else replace(prompt, settings=self.bank.settings)


def at_present(
    frozen: FrozenEncoder, task: Task[Any], prompt: FittedPrompt, graph: GraphStore | None
) -> TimedPipeline:
    """For a `prompt` from labels with times. Its instances are all nodes, in their order, as of now.

    `graph` is the earlier one whose views the prompt reads, if it reads any.
    """
    store, time, past = task.store, prompt.settings.graph_time, None
    if graph is not None:
        past = Pipeline(frozen, task_of(task.config, graph, frozen.row_order), graph)
    asked = Moments(np.arange(store.num_nodes), np.full(store.num_nodes, np.nan))
    timeline = Timeline.of(task, asked.at(slice(0)), asked, None, prompt.settings.seen_until)
    return TimedPipeline(frozen, task, timeline, past, time)
