"""What every kind of task knows."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from functools import cached_property
from typing import ClassVar, Generic, TypeVar

import numpy as np

from pgcl_dist.config import Config, PromptConfig, PromptSettings, RowOrder
from pgcl_dist.config.defaults import prompt_settings
from pgcl_dist.errors import PGCLError
from pgcl_dist.graph.id_order import in_id_order
from pgcl_dist.graph.labels import Labels, labels_among, load_labels
from pgcl_dist.graph.store import GraphStore
from pgcl_dist.heads.registry import head_named
from pgcl_dist.model.frozen import FrozenEncoder
from pgcl_dist.tasks.evaluation import Evaluation
from pgcl_dist.views.bank import Views
from pgcl_dist.views.choice import with_views_of
from pgcl_dist.views.registry import views_of

Split = TypeVar("Split")
"""The labels or edges that a prompt is tuned on, and those that it is scored on."""


@dataclass(frozen=True)
class SearchSplits(Generic[Split]):
    stages: list[Split]
    tasks_seen: list[int]
    """After each stage."""
    labels_read: int
    """Distinct labels over all stages; for links, validation edges."""
    labels_fingerprint: str | None
    notes: list[str]
    overlap: float = 0.0
    """As `Episodes.overlap`."""


class Task(ABC, Generic[Split]):
    """One kind of task on one graph. The graph is not read until it is needed."""

    noun: ClassVar[str] = "nodes"
    """What gets an embedding."""
    metrics: ClassVar[tuple[str, ...]]
    """A search maximises the first, unless it is told another."""

    def __init__(self, config: Config, store: GraphStore, row_order: RowOrder = "ids") -> None:
        self.config, self.given, self.row_order = config, store, row_order
        self._untyped_settings(config.prompt)  # refuses what does not suit the task

    @cached_property
    def type(self) -> str:
        """`task.type`, or the one that goes without saying. Pre-training needs none."""
        chosen = self.config.task.type
        if chosen.count(":") > 1:
            raise PGCLError(f"'{chosen}' names a relation. Links are between two types, as in user:movie.")
        for name in chosen.split(":") if chosen else ():
            self.given.type_named(name)
        return "" if self.given.node_types is None else self.choose_type(chosen)

    @property
    def answered_type(self) -> str:
        """That of the instances which get a row of answers."""
        return self.type.partition(":")[0]

    def choose_type(self, chosen: str) -> str:
        types = self.given.types
        usual = (
            [kind for kind in types if kind.has_labels] or [kind for kind in types if kind.has_table] or types
        )
        if ":" in chosen or not (chosen or len(usual) == 1):
            raise PGCLError(
                f"{self.given.name} has the types {', '.join(kind.name for kind in types)}. "
                f"Name one: task.type={usual[0].name}, or --type where the command has it."
            )
        return chosen or usual[0].name

    @cached_property
    def _ordered(self) -> tuple[GraphStore, np.ndarray | None]:
        return in_id_order(self.given) if self.row_order == "ids" else (self.given, None)

    @property
    def store(self) -> GraphStore:
        """The whole graph, in the order in which it is worked on."""
        return self._ordered[0]

    @property
    def listed_rows(self) -> np.ndarray:
        """The instances of `store` that have the task's type, in the order in which the user gave them."""
        rows = self._ordered[1]
        rows = np.arange(self.given.num_instances) if rows is None else rows
        return rows[self.given.is_of(self.answered_type)] if self.type else rows

    @cached_property
    def labels(self) -> Labels:
        """The given store's own, in the order of `store`. They are for scoring only."""
        labels, rows = load_labels(self.given), self._ordered[1]
        if self.type:
            labels = labels_among(labels, self.given.is_of(self.type))
        return labels if rows is None else replace(labels, y=labels.y[rows.argsort()])

    @property
    def training_graph(self) -> GraphStore:
        """All that pre-training, embedding and views may see, if the task is to be scored."""
        return self.store

    def is_training_graph_of(self, frozen: FrozenEncoder) -> bool:
        return frozen.graph_fingerprint == self.training_graph.fingerprint

    def settings(self, prompt: PromptConfig | None = None) -> PromptSettings:
        """Of `prompt` or the config's own, with the task's defaults. Raises if they do not suit the task."""
        prompt, store = prompt or self.config.prompt, self.given
        settings = replace(self._untyped_settings(prompt), type=self.type)
        return settings if settings.is_papers else with_views_of(store, settings, is_usual=not prompt.views)

    def _untyped_settings(self, prompt: PromptConfig) -> PromptSettings:
        settings = prompt_settings(self.config, self.given.num_instances, prompt)
        head_named(settings.kind)
        views_of(settings)
        if prompt.views:  # the paper's heads read none of them, but a misspelt one is a mistake all the same
            views_of(replace(settings, kind="adaptive", views=prompt.views))
        self.check_settings(settings)
        return settings

    def check_settings(self, settings: PromptSettings) -> None:
        """Refuse what makes no sense for this kind of task."""

    def check_unseen(self, frozen: FrozenEncoder) -> None:
        """Refuse an encoder that may have seen what `test_split` holds out."""

    @property
    @abstractmethod
    def title(self) -> str: ...

    @abstractmethod
    def test_split(self) -> Split:
        """What results are reported on."""

    @abstractmethod
    def search_splits(self, ends: list[int]) -> SearchSplits[Split]:
        """What settings are chosen on, in stages that end at these numbers of tasks."""

    @abstractmethod
    def evaluate(
        self, views: Views, split: Split, prompt: PromptConfig | None, references: bool
    ) -> Evaluation:
        """Tune and score. `references` adds the scores without a prompt, which a search does not need."""
