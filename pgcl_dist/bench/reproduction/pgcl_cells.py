"""PGCL's own cells. Rows that differ only in their prompt share one encoder and its views."""

from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch

from pgcl_dist import __version__
from pgcl_dist.bench.reproduction.benchmark import Benchmark
from pgcl_dist.bench.reproduction.cells import Cell, as_lists
from pgcl_dist.config import Config, load_config
from pgcl_dist.embedding.cache import embed
from pgcl_dist.model.frozen import freeze
from pgcl_dist.pipeline import Pipeline
from pgcl_dist.storage.checksums import digest
from pgcl_dist.tasks.base import Task
from pgcl_dist.tasks.evaluation import Evaluation
from pgcl_dist.tasks.registry import task_of
from pgcl_dist.training.loop import train


def encoder_key(config: Config) -> str:
    parts = {"seed": True, "sampler": True, "model": True, "pretrain": True}
    return digest(__version__, config.model_dump(include=parts, exclude={"pretrain": {"checkpoint_every"}}))


def pgcl_key(config: Config, benchmark: Benchmark) -> str:
    return digest(encoder_key(config), vars(task_of(config, benchmark.store).settings()), benchmark.key)


class PgclCells:
    """Checkpoints stay in `folder`, so no encoder is trained twice and an interrupted one goes on."""

    def __init__(self, folder: Path, device: torch.device) -> None:
        self._folder, self._device = folder, device
        self._last: tuple[str, Pipeline] | None = None

    def measure(self, config: Config, benchmark: Benchmark) -> Cell:
        tasks = (task_of(load_config(config, task=one), benchmark.given) for one in benchmark.repeats)
        return _joined(
            [self._pipeline(task).evaluate(task.test_split(), config.prompt, False) for task in tasks]
        )

    def _pipeline(self, task: Task[Any]) -> Pipeline:
        config, graph = task.config, task.training_graph
        key = digest(encoder_key(config), graph.fingerprint)
        if self._last is None or self._last[0] != key:
            frozen = freeze(train(graph, config, self._folder / key, self._device).encoder, config, graph)
            self._last = key, Pipeline(frozen, task, graph, partial(embed, device=self._device))
        return self._last[1]


def _joined(results: list[Evaluation]) -> Cell:
    first = results[0]
    scores = {metric: np.concatenate([one.per_task[metric] for one in results]) for metric in first.per_task}
    return Cell(as_lists(scores), first.tuned_parameters, first.transductive)
