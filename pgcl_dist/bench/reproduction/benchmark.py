"""One column of the tables: a dataset with the tasks that every method is scored on."""

import hashlib
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from pgcl_dist.bench.baselines.scoring import SEARCH_TASKS
from pgcl_dist.config import TaskConfig, load_config
from pgcl_dist.errors import PGCLError
from pgcl_dist.graph.edge_split import EdgeSplit, split_edges
from pgcl_dist.graph.labels import Labels
from pgcl_dist.graph.store import GraphStore
from pgcl_dist.storage.checksums import digest
from pgcl_dist.tasks.base import Task
from pgcl_dist.tasks.episodes import Episodes, final_episodes, search_episodes, search_pool
from pgcl_dist.tasks.registry import task_of


@dataclass(frozen=True, eq=False)
class Benchmark:
    given: GraphStore
    task: TaskConfig
    order: str
    """`sampler.order`, under which every method meets the same tasks."""
    num_splits: int
    """Of the edges, for a link task."""

    @property
    def name(self) -> str:
        return self.store.name

    @property
    def kind(self) -> str:
        return self.task.kind

    @cached_property
    def _task(self) -> Task[Any]:
        return task_of(load_config({"sampler.order": self.order}, task=self.task.model_dump()), self.given)

    @property
    def store(self) -> GraphStore:
        return self._task.store

    @property
    def labels(self) -> Labels:
        return self._task.labels

    @cached_property
    def final(self) -> Episodes:
        return final_episodes(self.labels, self.task)

    @cached_property
    def search(self) -> Episodes:
        """With as many of the task's shots as the pool can give."""
        for shots in range(self.task.shots, 1, -1):
            with suppress(PGCLError):
                return self._search_tasks(shots)
        return self._search_tasks(1)

    def _search_tasks(self, shots: int) -> Episodes:
        return search_episodes(
            self.labels, self.task.model_copy(update={"shots": shots}), range(SEARCH_TASKS)
        )

    @property
    def repeats(self) -> list[TaskConfig]:
        """One for each edge split of a link task."""
        seeds = range(
            self.task.split_seed, self.task.split_seed + (self.num_splits if self.kind == "link" else 1)
        )
        return [self.task.model_copy(update={"split_seed": seed}) for seed in seeds]

    @cached_property
    def splits(self) -> list[EdgeSplit]:
        return [split_edges(self.store, task.split_seed) for task in self.repeats]

    @property
    def search_budget(self) -> int:
        """The most labels that a search reads; for links, the validation edges of one split."""
        return self.splits[0].val.positive.shape[1] if self.kind == "link" else len(search_pool(self.labels))

    @cached_property
    def key(self) -> str:
        """Stands for the graph and the very tasks or splits that are scored."""
        if self.kind != "link":
            return digest(self.store.fingerprint, tasks_key(self.final))
        held_out = (edges for split in self.splits for edges in (split.val, split.test))
        return digest(self.store.fingerprint, [_key([edges.positive, edges.negative]) for edges in held_out])


def tasks_key(tasks: Episodes) -> str:
    return _key([tasks.train, tasks.val, tasks.scored, tasks.targets])


def _key(arrays: Iterable[np.ndarray]) -> str:
    return digest([(one.shape, hashlib.sha256(one.astype(np.int64).tobytes()).hexdigest()) for one in arrays])
