"""PGCL's own cells. Rows that differ only in their prompt share one encoder and its views."""

from pathlib import Path
from typing import Any

import torch

from pgcl_dist import __version__
from pgcl_dist.bench.cells import Cell, as_lists, joined
from pgcl_dist.bench.reproduction.benchmark import Benchmark
from pgcl_dist.config import Config, load_config
from pgcl_dist.encoder.frozen import freeze
from pgcl_dist.encoder.training import train
from pgcl_dist.evaluation.tasks import Task, task_of
from pgcl_dist.ops.rows import local_mapper
from pgcl_dist.pipeline import Pipeline
from pgcl_dist.storage.checksums import digest


def encoder_key(config: Config) -> str:
    settings = config.model_dump(include={"seed", "sampler", "model", "pretrain"})
    del settings["pretrain"]["checkpoint_every"]
    return digest(__version__, settings)


def pgcl_key(task: Task[Any], benchmark: Benchmark) -> str:
    return digest(encoder_key(task.config), vars(task.settings()), benchmark.key)


class PgclCells:
    """Checkpoints stay in `folder`, so no encoder is trained twice and an interrupted one goes on."""

    def __init__(self, folder: Path, device: torch.device) -> None:
        self._folder, self._device = folder, device
        self._last: tuple[str, Pipeline] | None = None

    def measure(self, config: Config, benchmark: Benchmark) -> Cell:
        cells = []
        for repeat in benchmark.repeats:
            task = task_of(load_config(config, task=repeat.config.task), repeat.given, repeat.row_order)
            result = self._pipeline(task).evaluate(task.test_split(), config.prompt, references=False)
            cells.append(Cell(as_lists(result.per_task), result.tuned_parameters, result.transductive))
        return joined(cells)

    def _pipeline(self, task: Task[Any]) -> Pipeline:
        config, graph = task.config, task.training_graph
        key = digest(encoder_key(config), graph.fingerprint)
        if self._last is None or self._last[0] != key:
            encoder = train(graph, config, self._folder / key, self._device).encoder
            frozen = freeze(encoder, config, graph, task.row_order)
            self._last = key, Pipeline(frozen, task, graph, local_mapper(graph.num_nodes, self._device))
        return self._last[1]
