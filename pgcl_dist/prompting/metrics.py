"""Scores in percent, for many tasks at once. This is the only reader of test labels."""

from collections.abc import Callable

import numpy as np
from sklearn.metrics import average_precision_score, roc_auc_score

from pgcl_dist.console import progress
from pgcl_dist.prompting.tasks import Tasks
from pgcl_dist.storage.arrays import row_chunks


def confusion_matrices(tasks: Tasks, predict: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
    """`[tasks, true class, predicted class]` counts over each task's test set.

    `predict` maps `n` instance ids to `[tasks, n]` classes, and is called on one chunk after another.
    """
    classes = tasks.num_classes
    counts = np.zeros(len(tasks) * classes * classes, np.int64)
    offsets = np.arange(len(tasks))[:, None] * classes
    with progress("Scoring", len(tasks.scored)) as advance:
        # A narrow task still reads whole embeddings, hence the floor on the width.
        for part in row_chunks(len(tasks.scored), max(len(tasks) * classes, 256)):
            cells = (offsets + tasks.targets[part]) * classes + predict(tasks.scored[part])
            counts += np.bincount(cells[tasks.is_test(part)], minlength=len(counts))
            advance(part.stop - part.start)
    return counts.reshape(len(tasks), classes, classes)


def classification_scores(confusion: np.ndarray) -> dict[str, np.ndarray]:
    """Each task's `accuracy`, `balanced_accuracy` and `macro_f1`. Classes with no true member don't count."""
    hits = np.diagonal(confusion, axis1=-2, axis2=-1)
    true, predicted = confusion.sum(-1), confusion.sum(-2)
    return {
        "accuracy": 100 * hits.sum(-1) / true.sum(-1),
        "balanced_accuracy": 100 * np.mean(hits / true.clip(1), axis=-1, where=true > 0),
        "macro_f1": 100 * np.mean(2 * hits / (true + predicted).clip(1), axis=-1, where=true > 0),
    }


def largest_class_confusion(tasks: Tasks) -> np.ndarray:
    """The confusion matrices of always answering with the largest class."""
    sizes = np.bincount(tasks.targets, minlength=tasks.num_classes)
    confusion = np.zeros((len(tasks), tasks.num_classes, tasks.num_classes), np.int64)
    confusion[:, :, sizes.argmax()] = sizes - tasks.train.shape[2] - tasks.val.shape[2]
    return confusion


def link_scores(positive: np.ndarray, negative: np.ndarray) -> dict[str, float]:
    """`auc` and `ap`, from the scores of edges and of non-edges."""
    is_edge = np.repeat([1, 0], [len(positive), len(negative)])
    scores = np.concatenate([positive, negative])
    return {
        "auc": 100 * float(roc_auc_score(is_edge, scores)),
        "ap": 100 * float(average_precision_score(is_edge, scores)),
    }


def summarize(per_task: dict[str, np.ndarray]) -> dict[str, float]:
    """Each score's mean over the tasks, and its standard deviation as `<name>_std`."""
    summary = {}
    for name, scores in per_task.items():
        summary[name] = float(np.mean(scores))
        summary[f"{name}_std"] = float(np.std(scores, ddof=1)) if len(scores) > 1 else 0.0
    return summary
