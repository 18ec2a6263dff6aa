"""One column of the tables: a dataset with the tasks that every method is scored on."""

import hashlib
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from pgcl_dist.bench.baselines.scoring import SEARCH_TASKS
from pgcl_dist.config import TaskConfig
from pgcl_dist.errors import PGCLError
from pgcl_dist.graph.edge_split import EdgeSplit, split_edges
from pgcl_dist.graph.labels import Labels, load_labels
from pgcl_dist.graph.store import GraphStore
from pgcl_dist.prompting.tasks import Tasks, final_tasks, search_pool, search_tasks
from pgcl_dist.storage.files import digest


@dataclass(frozen=True, eq=False)
class Benchmark:
    store: GraphStore
    task: TaskConfig
    num_splits: int
    """Of the edges, for a link task."""

    @property
    def name(self) -> str:
        return self.store.name

    @property
    def kind(self) -> str:
        return self.task.kind

    @cached_property
    def labels(self) -> Labels:
        return load_labels(self.store)

    @cached_property
    def final(self) -> Tasks:
        return final_tasks(self.labels, self.task)

    @cached_property
    def search(self) -> Tasks:
        """With as many of the task's shots as the pool can give."""
        for shots in range(self.task.shots, 1, -1):
            with suppress(PGCLError):
                return self._search_tasks(shots)
        return self._search_tasks(1)

    def _search_tasks(self, shots: int) -> Tasks:
        return search_tasks(self.labels, self.task.model_copy(update={"shots": shots}), range(SEARCH_TASKS))

    @cached_property
    def splits(self) -> list[EdgeSplit]:
        return [split_edges(self.store, self.task.split_seed + index) for index in range(self.num_splits)]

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


def tasks_key(tasks: Tasks) -> str:
    return _key([tasks.train, tasks.val, tasks.scored, tasks.targets])


def _key(arrays: Iterable[np.ndarray]) -> str:
    return digest([(one.shape, hashlib.sha256(one.astype(np.int64).tobytes()).hexdigest()) for one in arrays])
