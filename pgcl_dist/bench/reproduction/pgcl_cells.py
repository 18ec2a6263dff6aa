"""PGCL's own cells. Rows that differ only in their prompt share one encoder and its views."""

from pathlib import Path

import numpy as np
import torch

from pgcl_dist import __version__
from pgcl_dist.bench.reproduction.benchmark import Benchmark
from pgcl_dist.bench.reproduction.cells import Cell, as_lists
from pgcl_dist.config import Config
from pgcl_dist.embedding.cache import embed
from pgcl_dist.graph.store import GraphStore
from pgcl_dist.model.frozen import freeze
from pgcl_dist.prompting.classification import evaluate_classification
from pgcl_dist.prompting.evaluation import Evaluation
from pgcl_dist.prompting.links import evaluate_links
from pgcl_dist.prompting.settings import PromptSettings, resolve
from pgcl_dist.prompting.views import Views, prepare
from pgcl_dist.storage.files import digest
from pgcl_dist.training.loop import train


def encoder_key(config: Config) -> str:
    parts = {"seed": True, "sampler": True, "model": True, "pretrain": True}
    return digest(__version__, config.model_dump(include=parts, exclude={"pretrain": {"checkpoint_every"}}))


def prompt_settings(config: Config, store: GraphStore) -> PromptSettings:
    return resolve(config.prompt, config.task.kind, store.num_instances, config.pretrain.contextual_weight)


def pgcl_key(config: Config, benchmark: Benchmark) -> str:
    return digest(encoder_key(config), vars(prompt_settings(config, benchmark.store)), benchmark.key)


class PgclCells:
    """Checkpoints stay in `folder`, so no encoder is trained twice and an interrupted one goes on."""

    def __init__(self, folder: Path, device: torch.device) -> None:
        self._folder, self._device = folder, device
        self._last: tuple[str, Views] | None = None

    def measure(self, config: Config, benchmark: Benchmark) -> Cell:
        if benchmark.kind == "link":
            results = [
                evaluate_links(self._views(config, split.train), split, config.prompt, references=False)
                for split in benchmark.splits
            ]
        else:
            views = self._views(config, benchmark.store)
            results = [evaluate_classification(views, benchmark.final, config.prompt, references=False)]
        return _joined(results)

    def _views(self, config: Config, store: GraphStore) -> Views:
        key = digest(encoder_key(config), store.fingerprint)
        if self._last is None or self._last[0] != key:
            encoder = train(store, config, self._folder / key, self._device).encoder
            embeddings = embed(freeze(encoder, config, store), store, self._device)
            self._last = key, prepare(store, embeddings, config)
        return self._last[1]


def _joined(results: list[Evaluation]) -> Cell:
    first = results[0]
    scores = {metric: np.concatenate([one.per_task[metric] for one in results]) for metric in first.per_task}
    return Cell(as_lists(scores), first.tuned_parameters, first.transductive)
