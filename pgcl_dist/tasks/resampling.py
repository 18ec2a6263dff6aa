"""What a score might have been on other labels of the same kind: a Bayesian bootstrap.

The weights depend on the labels alone. So all trials of a search meet the same ones, and their
differences are paired.
"""

from collections.abc import Callable, Iterator

import numpy as np

from pgcl_dist.storage.arrays import row_chunks
from pgcl_dist.tasks.episodes import Episodes
from pgcl_dist.tasks.metrics import scores_of_counts

RESAMPLES = 200
Resampled = dict[str, np.ndarray]
"""Each metric under each of the `RESAMPLES` weightings."""


def label_weights(classes: np.ndarray) -> Iterator[np.ndarray]:
    """Each class keeps its total weight. The shape makes the variance of a mean unbiased in a small class."""
    generator, sizes = np.random.default_rng(0), np.bincount(classes)[classes]
    shapes = np.maximum(1 - 2 / sizes, 0.1)
    for _ in range(RESAMPLES):
        weights = generator.gamma(shapes)
        yield weights * sizes / np.bincount(classes, weights)[classes]


def resampled_classes(tasks: Episodes, predict: Callable[[np.ndarray], np.ndarray]) -> Resampled:
    """`predict` is as for `confusion_matrices`."""
    y, classes = tasks.targets, tasks.num_classes
    answers = np.zeros((len(y), classes), np.float32)  # how often each label was given each class
    for part in row_chunks(len(y), max(len(tasks) * classes, 256)):
        task, position = np.nonzero(tasks.is_test(part))
        np.add.at(answers[part], (position, predict(tasks.scored[part])[task, position]), 1)
    hits, tested = answers[np.arange(len(y)), y], answers.sum(1)
    counts = [
        (
            np.bincount(y, weights * hits),
            np.bincount(y, weights * tested),
            weights.astype(np.float32) @ answers,
        )
        for weights in label_weights(y)
    ]
    return scores_of_counts(*np.array(counts).swapaxes(0, 1))


def resampled_links(positive: np.ndarray, negative: np.ndarray) -> Resampled:
    """From the scores of edges and of non-edges. Ties fall in one fixed random order."""
    is_edge = np.repeat([1, 0], [len(positive), len(negative)])
    order = np.lexsort([np.random.default_rng(0).random(len(is_edge)), -np.concatenate([positive, negative])])
    auc, ap = [], []
    for weights in label_weights(is_edge):
        edges, others = (weights * is_edge)[order], (weights * (1 - is_edge))[order]
        found = edges.cumsum()
        auc.append(others @ found / (len(positive) * len(negative)))
        ap.append(edges @ (found / weights[order].cumsum()) / len(positive))
    return {"auc": 100 * np.array(auc), "ap": 100 * np.array(ap)}


def task_noise(scores: np.ndarray, overlap: float) -> np.ndarray:
    """`[RESAMPLES]` errors in the mean of these tasks' scores. More tasks cannot lessen their `overlap`."""
    draws = np.random.default_rng(1).standard_normal((RESAMPLES, len(scores)))
    return draws @ (scores - scores.mean()) * np.sqrt((overlap + 1 / len(scores)) / len(scores))
