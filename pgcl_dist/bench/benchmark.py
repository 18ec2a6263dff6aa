"""One column of the tables: a dataset with the tasks that every method is scored on."""

import hashlib
from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import asdict
from functools import cached_property
from typing import Any

import numpy as np

from pgcl_dist.bench.baselines import scoring
from pgcl_dist.bench.baselines.catalog import BASELINES
from pgcl_dist.bench.cells import Cell, as_lists
from pgcl_dist.config import ConfigSource, load_config, with_defaults
from pgcl_dist.errors import PGCLError
from pgcl_dist.evaluation.episodes import Episodes, search_pool
from pgcl_dist.evaluation.metrics import classification_scores, largest_class_confusion
from pgcl_dist.evaluation.tasks import Task, task_of
from pgcl_dist.storage.checksums import digest


class Benchmark(ABC):
    """A dataset with fixed test tasks or edge splits, and how a baseline is measured on them."""

    suffix = unit = ""
    """What follows its name in a heading, and beside its `label_counts`."""
    notes: Sequence[str] = ()

    def __init__(self, task: Task[Any]) -> None:
        self.task, self.name = task, task.given.name
        self.kind, self.shots = task.config.task.kind, task.config.task.shots
        self.repeats = [task]
        """The tasks that a cell's scores come from."""

    def task_under(self, *layers: ConfigSource) -> Task[Any]:
        """A row's task. Whatever its config says, it meets this column's shots or edges."""
        own, store = self.task.config, self.task.given
        config = load_config(*layers, {"task": own.task.model_dump()})
        config = with_defaults(config, store.fixed_size, store.is_graph_set)
        return task_of(config, store, self.task.row_order)

    def varied(self, **task_settings: int) -> Task[Any]:
        """The column's task with other `task.*` settings, such as more shots."""
        return task_of(load_config(self.task.config, task=task_settings), self.task.given)

    def baseline_key(self, name: str) -> str:
        """What a baseline's cell is kept under. It holds nothing of PGCL's own settings."""
        grid = asdict(BASELINES[name].grids[self.kind])
        return digest(name, scoring.REVISION, grid, self.key, self.search_key(name))

    def search_key(self, baseline: str) -> str | None:
        """Stands for what a baseline is searched on, beyond `key`."""
        return None

    @cached_property
    @abstractmethod
    def key(self) -> str:
        """Stands for the graph and the very tasks or splits that are scored."""

    @abstractmethod
    def label_counts(self) -> tuple[int, int, int]:
        """How many labels or edges a task is given, is scored on, and a search may read."""

    @abstractmethod
    def measure_baseline(self, name: str) -> Cell: ...


class FewShotBenchmark(Benchmark):
    """Node or graph classification from a few shots a class."""

    def __init__(self, task: Task[Episodes]) -> None:
        super().__init__(task)
        self.suffix, self.final = f", {task.title}", task.test_split()
        self.notes = self.final.notes

    @cached_property
    def _search(self) -> Episodes:
        """With as many of the task's shots as the pool can give."""
        for shots in range(self.shots, 1, -1):
            with suppress(PGCLError):
                return self.varied(shots=shots).search_splits([scoring.SEARCH_TASKS]).stages[0]
        return self.varied(shots=1).search_splits([scoring.SEARCH_TASKS]).stages[0]

    def search_key(self, baseline: str) -> str:
        return _episodes_key(self._search[: scoring.num_search_tasks(baseline)])

    @cached_property
    def key(self) -> str:
        return digest(self.task.store.fingerprint, _episodes_key(self.final))

    def label_counts(self) -> tuple[int, int, int]:
        given = self.final.shots.count
        return given, len(self.final.scored) - given, len(search_pool(self.task.labels))

    def measure_baseline(self, name: str) -> Cell:
        return scoring.score_classification(name, self.task, self._search)

    def measure_largest_class(self) -> Cell:
        return Cell(as_lists(classification_scores(largest_class_confusion(self.final))))


class LinkBenchmark(Benchmark):
    """Link prediction, over `num_splits` edge splits."""

    unit = " (edges)"

    def __init__(self, task: Task[Any], num_splits: int) -> None:
        super().__init__(task)
        first = task.config.task.split_seed
        self.repeats = [self.varied(split_seed=seed) for seed in range(first, first + num_splits)]

    @cached_property
    def key(self) -> str:
        splits = [task.test_split() for task in self.repeats]
        keys = [_key([edges.positive, edges.negative]) for one in splits for edges in (one.val, one.test)]
        return digest(self.task.store.fingerprint, keys)

    def label_counts(self) -> tuple[int, int, int]:
        split = self.task.test_split()
        return self.task.training_graph.num_edges, split.test.positive.shape[1], split.val.positive.shape[1]

    def search_key(self, baseline: str) -> str:
        return "each split's own validation edges"

    def measure_baseline(self, name: str) -> Cell:
        return scoring.score_links(name, self.repeats)


def benchmark_of(task: Task[Any], num_splits: int) -> Benchmark:
    return LinkBenchmark(task, num_splits) if task.config.task.kind == "link" else FewShotBenchmark(task)


def _episodes_key(tasks: Episodes) -> str:
    return _key([tasks.train, tasks.val, tasks.scored, tasks.targets])


def _key(arrays: Iterable[np.ndarray]) -> str:
    return digest([(one.shape, hashlib.sha256(one.astype(np.int64).tobytes()).hexdigest()) for one in arrays])
