"""A baseline's search on validation data, and then its one score on the test data."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from typing import TypeVar

import numpy as np
import torch
from torch import Tensor

from pgcl_dist.bench.baselines.catalog import BASELINES, Settings
from pgcl_dist.bench.baselines.classical import Predict, Variants
from pgcl_dist.bench.baselines.heads import DECODERS, HEADS
from pgcl_dist.bench.baselines.supervised import ARCHITECTURES, H2GCN, Supervised
from pgcl_dist.bench.baselines.whole_graph import WholeGraph
from pgcl_dist.bench.cells import Cell, as_lists, joined
from pgcl_dist.evaluation.episodes import Episodes
from pgcl_dist.evaluation.metrics import classification_scores, confusion_matrices
from pgcl_dist.evaluation.tasks import LinkSplit, Task
from pgcl_dist.graph.edge_split import HeldOutEdges
from pgcl_dist.learner.links import link_scores

REVISION = 2  # raise it when a change of code changes scores, so that cached ones are dropped
SEARCH_TASKS, SUPERVISED_SEARCH_TASKS = 50, 20

T = TypeVar("T")
Candidate = tuple[Predict, Cell]
"""A classifier, and its cell but for the scores."""


@contextmanager
def _seeded(seed: int) -> Iterator[None]:
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)
        yield


def num_search_tasks(name: str) -> int:
    """How many tasks of the search pool choose a baseline's settings."""
    return SUPERVISED_SEARCH_TASKS if BASELINES[name].embed is None else SEARCH_TASKS


def score_classification(name: str, task: Task[Episodes], search: Episodes, seed: int = 0) -> Cell:
    """Choose the settings that are most accurate on `search`, and score them on the task's test split."""
    baseline, final, search = BASELINES[name], task.test_split(), search[: num_search_tasks(name)]
    graph = WholeGraph(task.store, baseline.keeps_sparse)
    candidates_of = _on_embeddings if baseline.embed else _plain if baseline.classifiers else _supervised
    with _seeded(seed):
        candidates = candidates_of(name, graph, task.config.task.kind, final.num_classes)
        (predict, cell), count = _best(candidates, lambda one: _scores(one[0], search)["accuracy"].mean())
        return replace(cell, scores=as_lists(_scores(predict, final)), candidates=count)


def _best(candidates: Iterable[T], score: Callable[[T], float]) -> tuple[T, int]:
    """The first best candidate, and how many there were. Only that one is kept in memory."""
    best, best_score, count = None, -np.inf, 0
    for candidate in candidates:
        count += 1
        if (found := score(candidate)) > best_score:
            best, best_score = candidate, found
    assert best is not None
    return best, count


def _scores(predict: Predict, tasks: Episodes) -> dict[str, np.ndarray]:
    predicted = predict(tasks.train, tasks.val, tasks.scored)
    return classification_scores(
        confusion_matrices(tasks, lambda ids: predicted[:, tasks.scored.searchsorted(ids)])
    )


def _supervised(name: str, graph: WholeGraph, kind: str, num_classes: int) -> Iterator[Candidate]:
    grid = BASELINES[name].grids[kind]
    for choice in grid.choices():
        method = Supervised(
            graph, H2GCN() if name == "h2gcn" else ARCHITECTURES[name], **grid.fixed, **choice
        )
        size = sum(parameter.numel() for parameter in method.model(num_classes).parameters())
        yield method.predict, Cell({}, size, chosen=choice)


def _plain(name: str, graph: WholeGraph, kind: str, num_classes: int) -> Iterator[Candidate]:
    baseline = BASELINES[name]
    assert baseline.classifiers is not None
    for choice in baseline.grids[kind].choices():
        for variant, predict in baseline.classifiers(graph, **baseline.grids[kind].fixed, **choice):
            yield predict, Cell({}, chosen=choice | variant)


def _embeddings(name: str, graph: WholeGraph, kind: str, choices: list[Settings]) -> Variants:
    baseline = BASELINES[name]
    assert baseline.embed is not None
    for choice in choices:
        for variant, z in baseline.embed(graph, **baseline.grids[kind].fixed, **choice):
            yield choice | variant, z


def _on_embeddings(name: str, graph: WholeGraph, kind: str, num_classes: int) -> Iterator[Candidate]:
    grid = BASELINES[name].grids[kind]
    for settings, z in _embeddings(name, graph, kind, grid.choices()):
        for head_name in grid.heads:
            head = HEADS[head_name]
            size = head.count_parameters(z.shape[1], num_classes)
            yield (
                partial(head.predict, z),
                Cell({}, size, head.is_transductive, settings | {"head": head_name}),
            )


def score_links(name: str, tasks: Sequence[Task[LinkSplit]], seed: int = 0) -> Cell:
    """Each split's own validation edges choose its settings: another split's are among its test edges."""
    baseline = BASELINES[name]
    choices, cells = baseline.grids["link"].choices(), []
    with _seeded(seed):
        for task in tasks:
            split = task.test_split()
            assert split.test is not None
            decoded = (
                (settings | {"decoder": decoder}, prepare(z))
                for settings, z in _embeddings(
                    name, WholeGraph(task.training_graph, baseline.keeps_sparse), "link", choices
                )
                for decoder, prepare in DECODERS.items()
            )
            (settings, z), count = _best(decoded, partial(_auc, split.val))
            cells.append(Cell(as_lists(_link_scores(z, split.test)), chosen=settings, candidates=count))
    return joined(cells)


def _auc(edges: HeldOutEdges, candidate: tuple[Settings, Tensor]) -> float:
    return _link_scores(candidate[1], edges)["auc"]


def _link_scores(z: Tensor, edges: HeldOutEdges) -> dict[str, float]:
    rows = z.numpy()
    return link_scores(
        *((rows[source] * rows[target]).sum(1) for source, target in (edges.positive, edges.negative))
    )
