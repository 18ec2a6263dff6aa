"""What every kind of task knows."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from functools import cached_property
from typing import ClassVar, Generic, TypeVar

import numpy as np

from pgcl_dist.config import Config, PromptConfig, PromptSettings
from pgcl_dist.config.defaults import prompt_settings
from pgcl_dist.graph.id_order import in_id_order
from pgcl_dist.graph.labels import Labels, load_labels
from pgcl_dist.graph.store import GraphStore
from pgcl_dist.heads.registry import head_named
from pgcl_dist.model.frozen import FrozenEncoder
from pgcl_dist.tasks.evaluation import Evaluation
from pgcl_dist.views.bank import Views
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


class Task(ABC, Generic[Split]):
    """One kind of task on one graph. The graph is not read until it is needed."""

    noun: ClassVar[str] = "nodes"
    """What gets an embedding."""
    metrics: ClassVar[tuple[str, ...]]
    """A search maximises the first, unless it is told another."""

    def __init__(self, config: Config, store: GraphStore) -> None:
        self.config, self.given = config, store
        self.settings()  # refuses what does not suit the task

    @cached_property
    def _ordered(self) -> tuple[GraphStore, np.ndarray | None]:
        return in_id_order(self.given) if self.config.sampler.order == "ids" else (self.given, None)

    @property
    def store(self) -> GraphStore:
        """The whole graph, in the order in which it is worked on."""
        return self._ordered[0]

    @property
    def listed_rows(self) -> np.ndarray:
        """The instances of `store`, in the order in which the user gave them."""
        rows = self._ordered[1]
        return np.arange(self.given.num_instances) if rows is None else rows

    @cached_property
    def labels(self) -> Labels:
        """The given store's own, in the order of `store`. They are for scoring only."""
        labels = load_labels(self.given)
        return labels if self.store is self.given else replace(labels, y=labels.y[self.listed_rows.argsort()])

    @property
    def training_graph(self) -> GraphStore:
        """All that pre-training, embedding and views may see, if the task is to be scored."""
        return self.store

    def is_training_graph_of(self, frozen: FrozenEncoder) -> bool:
        return frozen.graph_fingerprint == self.training_graph.fingerprint

    def settings(self, prompt: PromptConfig | None = None) -> PromptSettings:
        """Of `prompt` or the config's own, with the task's defaults. Raises if they do not suit the task."""
        settings = prompt_settings(self.config, self.given.num_instances, prompt)
        head_named(settings.kind)
        views_of(settings)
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
