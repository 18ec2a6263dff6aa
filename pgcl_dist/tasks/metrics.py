"""Scores in percent, for many tasks at once. This is the only reader of test labels."""

from collections.abc import Callable

import numpy as np

from pgcl_dist.console import track
from pgcl_dist.ops.mapper import RowMapper
from pgcl_dist.storage.arrays import row_chunks
from pgcl_dist.tasks.episodes import Episodes


def confusion_matrices(
    tasks: Episodes, predict: Callable[[np.ndarray], np.ndarray], mapper: RowMapper | None = None
) -> np.ndarray:
    """`[tasks, true class, predicted class]` counts over each task's test set.

    `predict` maps `n` instance ids to `[tasks, n]` classes, and is called on one chunk after another.
    """
    classes = tasks.num_classes
    counts = np.zeros(len(tasks) * classes * classes, np.int64)
    offsets = np.arange(len(tasks))[:, None] * classes

    def test_cells(part: slice) -> np.ndarray:
        cells = (offsets + tasks.targets[part]) * classes + predict(tasks.scored[part])
        return cells[tasks.is_test(part)]

    # A narrow task still reads whole embeddings, hence the floor on the width.
    parts = list(row_chunks(len(tasks.scored), max(len(tasks) * classes, 256)))
    for cells in track((mapper or RowMapper()).map(test_cells, parts), "Scoring", len(parts)):
        counts += np.bincount(cells, minlength=len(counts))
    return counts.reshape(len(tasks), classes, classes)


def classification_scores(confusion: np.ndarray) -> dict[str, np.ndarray]:
    """Each task's `accuracy`, `balanced_accuracy` and `macro_f1`. Classes with no true member don't count."""
    hits = np.diagonal(confusion, axis1=-2, axis2=-1)
    return scores_of_counts(hits, confusion.sum(-1), confusion.sum(-2))


def scores_of_counts(hits: np.ndarray, true: np.ndarray, predicted: np.ndarray) -> dict[str, np.ndarray]:
    """Each of the three is `[tasks, classes]`."""
    return {
        "accuracy": 100 * hits.sum(-1) / true.sum(-1),
        "balanced_accuracy": 100 * np.mean(hits / true.clip(1), axis=-1, where=true > 0),
        "macro_f1": 100 * np.mean(2 * hits / (true + predicted).clip(1), axis=-1, where=true > 0),
    }


def largest_class_confusion(tasks: Episodes) -> np.ndarray:
    """The confusion matrices of always answering with the largest class."""
    sizes = np.bincount(tasks.targets, minlength=tasks.num_classes)
    confusion = np.zeros((len(tasks), tasks.num_classes, tasks.num_classes), np.int64)
    confusion[:, :, sizes.argmax()] = sizes - tasks.train.shape[2] - tasks.val.shape[2]
    return confusion


def summarize(per_task: dict[str, np.ndarray]) -> dict[str, float]:
    """Each score's mean over the tasks, and its standard deviation as `<name>_std`."""
    summary = {}
    for name, scores in per_task.items():
        summary[name] = float(np.mean(scores))
        summary[f"{name}_std"] = float(np.std(scores, ddof=1)) if len(scores) > 1 else 0.0
    return summary
