"""A baseline's search on validation data, and then its one score on the test data."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple, TypeVar

import numpy as np
import torch
from torch import Tensor

from pgcl_dist.bench.baselines.catalog import BASELINES, Settings
from pgcl_dist.bench.baselines.heads import DECODERS, HEADS
from pgcl_dist.bench.baselines.supervised import Supervised
from pgcl_dist.bench.baselines.training_free import Variants
from pgcl_dist.bench.baselines.whole_graph import WholeGraph
from pgcl_dist.graph.edge_split import EdgeSplit, HeldOutEdges
from pgcl_dist.graph.store import GraphStore
from pgcl_dist.heads.triplets import link_scores
from pgcl_dist.tasks.episodes import Episodes
from pgcl_dist.tasks.metrics import classification_scores, confusion_matrices

REVISION = 1  # raise it when a change of code changes scores, so that cached ones are dropped
SEARCH_TASKS, SUPERVISED_SEARCH_TASKS = 50, 20

T = TypeVar("T")
Predict = Callable[[np.ndarray, np.ndarray, np.ndarray], np.ndarray]


@dataclass(frozen=True)
class Outcome:
    per_task: dict[str, np.ndarray]
    """Each metric in percent, per task or per edge split."""
    chosen: Settings
    candidates: int
    """How many the search chose from."""
    tuned_parameters: int = 0
    is_transductive: bool = False


class _Classifier(NamedTuple):
    settings: Settings
    predict: Predict
    tuned_parameters: int
    is_transductive: bool


@contextmanager
def _seeded(seed: int) -> Iterator[None]:
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)
        yield


def num_search_tasks(name: str) -> int:
    return SUPERVISED_SEARCH_TASKS if BASELINES[name].embed is None else SEARCH_TASKS


def score_classification(
    name: str, store: GraphStore, search: Episodes, final: Episodes, seed: int = 0
) -> Outcome:
    """Choose the settings that are most accurate on `search`, and score them on `final`."""
    graph, kind = WholeGraph(store), "graph" if store.is_graph_set else "node"
    is_supervised, search = BASELINES[name].embed is None, search[: num_search_tasks(name)]
    classifiers = (_supervised if is_supervised else _on_embeddings)(name, graph, kind, final.num_classes)
    with _seeded(seed):
        best, count = _best(classifiers, lambda one: _scores(one.predict, search)["accuracy"].mean())
        per_task = _scores(best.predict, final)
    return Outcome(per_task, best.settings, count, best.tuned_parameters, best.is_transductive)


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


def _supervised(name: str, graph: WholeGraph, kind: str, num_classes: int) -> Iterator[_Classifier]:
    plan = BASELINES[name].plans[kind]
    for choice in plan.choices():
        method = Supervised(graph, name, **plan.fixed, **choice)
        size = sum(parameter.numel() for parameter in method.model(num_classes).parameters())
        yield _Classifier(choice, method.predict, size, False)


def _embeddings(name: str, graph: WholeGraph, kind: str, choices: list[Settings]) -> Variants:
    baseline = BASELINES[name]
    assert baseline.embed is not None
    for choice in choices:
        for variant, z in baseline.embed(graph, **baseline.plans[kind].fixed, **choice):
            yield choice | variant, z


def _on_embeddings(name: str, graph: WholeGraph, kind: str, num_classes: int) -> Iterator[_Classifier]:
    plan = BASELINES[name].plans[kind]
    for settings, z in _embeddings(name, graph, kind, plan.choices()):
        for head_name in plan.heads:
            head = HEADS[head_name]
            size = head.count_parameters(z.shape[1], num_classes)
            yield _Classifier(
                settings | {"head": head_name}, partial(head.predict, z), size, head.is_transductive
            )


def score_links(name: str, splits: Sequence[EdgeSplit], seed: int = 0) -> Outcome:
    """The first split's validation edges choose the settings; each split's own, the epoch and decoder."""
    plan = BASELINES[name].plans["link"]
    choices, scores, searches = plan.choices(), [], []
    with _seeded(seed):
        for split in splits:
            decoded = (
                (settings | {"decoder": decoder}, prepare(z))
                for settings, z in _embeddings(name, WholeGraph(split.train), "link", choices)
                for decoder, prepare in DECODERS.items()
            )
            (settings, z), count = _best(decoded, partial(_auc, split.val))
            choices = [{key: settings[key] for key in plan.searched}]
            scores.append(_link_scores(z, split.test))
            searches.append((settings, count))
    return Outcome({metric: np.array([one[metric] for one in scores]) for metric in scores[0]}, *searches[0])


def _auc(edges: HeldOutEdges, candidate: tuple[Settings, Tensor]) -> float:
    return _link_scores(candidate[1], edges)["auc"]


def _link_scores(z: Tensor, edges: HeldOutEdges) -> dict[str, float]:
    rows = z.numpy()
    return link_scores(
        *((rows[source] * rows[target]).sum(1) for source, target in (edges.positive, edges.negative))
    )
