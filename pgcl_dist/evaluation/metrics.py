"""Scores in percent, their bootstrap, and the result of scoring a prompt.

This is the only reader of test labels. scikit-learn's metrics take one task and one weighting a call; these
take all tasks at once, a chunk of instances at a time.
"""

from collections.abc import Callable, Iterator
from dataclasses import asdict, dataclass, field
from typing import Any

import numpy as np
from rich.console import Group
from rich.table import Table
from rich.text import Text

from pgcl_dist.config import PromptSettings
from pgcl_dist.console import track
from pgcl_dist.evaluation.episodes import Episodes
from pgcl_dist.ops.rows import RowMapper
from pgcl_dist.storage.arrays import row_chunks

RESAMPLES = 200
"""The standard error of a trial's lead in a sweep comes from this many random reweightings of the labels."""
Resampled = dict[str, np.ndarray]
"""Each metric under each of the `RESAMPLES` weightings."""

TRANSDUCTIVE = "The prompt also used the features and edges of the test nodes, but not their labels."
TITLES = {
    "accuracy": "Accuracy",
    "balanced_accuracy": "Balanced accuracy",
    "macro_f1": "Macro-F1",
    "auc": "AUC",
    "ap": "AP",
}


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
    """As `classification_scores`, from `[tasks, classes]` counts of hits, members and predictions."""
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


def label_weights(classes: np.ndarray) -> Iterator[np.ndarray]:
    """`RESAMPLES` weightings, each `[n]`, of labels with these classes: a stratified Bayesian bootstrap.

    They depend on the labels alone, so all trials of a search get the same ones and their differences are
    paired. The gamma shape makes the variance of a mean unbiased in a small class.
    """
    generator, sizes = np.random.default_rng(0), np.bincount(classes)[classes]
    shapes = np.maximum(1 - 2 / sizes, 0.1)
    for _ in range(RESAMPLES):
        weights = generator.gamma(shapes)
        yield weights * sizes / np.bincount(classes, weights)[classes]


def resampled_classes(tasks: Episodes, predict: Callable[[np.ndarray], np.ndarray]) -> Resampled:
    """The classification scores under each of `label_weights`. `predict` is as for `confusion_matrices`."""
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
    """`auc` and `ap` under each of `label_weights`, from the scores of edges and of non-edges.

    The scores are sorted once for all weightings. Ties fall in one fixed random order.
    """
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
    """`[RESAMPLES]` draws of the error in the mean of `[tasks]` scores. `overlap` is `Episodes.overlap`."""
    draws = np.random.default_rng(1).standard_normal((RESAMPLES, len(scores)))
    return draws @ (scores - scores.mean()) * np.sqrt((overlap + 1 / len(scores)) / len(scores))


@dataclass(frozen=True)
class Evaluation:
    """The scores of one prompt on one split, beside those of the references."""

    description: str
    settings: PromptSettings
    per_task: dict[str, np.ndarray]
    """Each score in percent, one value a task. A link split is one task."""
    references: dict[str, dict[str, np.ndarray]]
    """The same for `no_prompt` and `largest_class`."""
    tuned_parameters: int
    loss_curve: list[float]
    """The prompt's loss at each epoch, as a mean over the tasks."""
    view_weights: dict[str, float]
    labels_read: int = 0
    """By each task, with its `validation_labels`. Links read none."""
    validation_labels: int = 0
    confusion: np.ndarray | None = None
    """`[true class, predicted class]` counts over all tasks."""
    class_names: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    resampled: dict[str, np.ndarray] = field(default_factory=dict)
    """For a search: each score under other weightings of the labels, from `label_weights`."""

    @property
    def transductive(self) -> bool:
        """Whether prototypes were refined on unlabelled instances, among them the test instances."""
        return self.settings.refinement > 0

    @property
    def metrics(self) -> dict[str, float]:
        metrics = self._summary(self.per_task)
        for reference, scores in self.references.items():
            metrics |= {f"{reference}_{name}": float(np.mean(values)) for name, values in scores.items()}
        labels = {"labels_per_task": self.labels_read} if self.labels_read else {}
        return metrics | labels | {"tuned_parameters": self.tuned_parameters}

    def _summary(self, scores: dict[str, np.ndarray]) -> dict[str, float]:
        """One edge split has no spread."""
        summary = summarize(scores)
        return {name: summary[name] for name in scores} if self.settings.task == "link" else summary

    def to_dict(self) -> dict[str, Any]:
        return {
            "metrics": self.metrics,
            "prompt": asdict(self.settings),
            "view_weights": self.view_weights,
            "transductive": self.transductive,
            "notes": self.notes,
        }

    def __rich__(self) -> Group:
        table = Table(title=Text(self.description), title_justify="left")
        table.add_column()
        for title in (*(TITLES[name] for name in self.per_task), "Tuned parameters"):
            table.add_column(title, justify="right")
        table.add_row(
            f"prompt: {self.settings.kind}", *self._cells(self.per_task), f"{self.tuned_parameters:,}"
        )
        table.rows[0].style = "bold"
        for reference, scores in self.references.items():
            table.add_row(reference.replace("_", " "), *self._cells(scores), "0")
        lines = list(self.notes)
        if not self.settings.is_papers:
            weights = ", ".join(f"{name} {weight:.2f}" for name, weight in self.view_weights.items())
            lines.insert(0, f"View weights: {weights}.")
        if self.labels_read:
            among = f", {self.validation_labels:,} of them for validation" if self.validation_labels else ""
            lines.append(f"Each task read {self.labels_read:,} labels{among}.")
        if self.transductive:
            lines.append(TRANSDUCTIVE)
        return Group(table, *(Text(line) for line in lines))

    def _cells(self, scores: dict[str, np.ndarray]) -> list[str]:
        summary = summarize(scores)
        return [
            f"{summary[name]:.1f}" + (f" ± {summary[f'{name}_std']:.1f}" if len(values) > 1 else "")
            for name, values in scores.items()
        ]
