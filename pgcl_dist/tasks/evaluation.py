"""The result of scoring a prompt."""

from dataclasses import asdict, dataclass, field
from typing import Any

import numpy as np
from rich.console import Group
from rich.table import Table
from rich.text import Text

from pgcl_dist.config import PromptSettings
from pgcl_dist.tasks.metrics import summarize

TITLES = {
    "accuracy": "Accuracy",
    "balanced_accuracy": "Balanced accuracy",
    "macro_f1": "Macro-F1",
    "auc": "AUC",
    "ap": "AP",
}


@dataclass(frozen=True)
class Evaluation:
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
    confusion: np.ndarray | None = None
    """`[true class, predicted class]` counts over all tasks."""
    class_names: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    resampled: dict[str, np.ndarray] = field(default_factory=dict)
    """For a search: each score under other weightings of the labels (`tasks/resampling.py`)."""

    @property
    def transductive(self) -> bool:
        """Whether prototypes were refined on unlabelled instances, among them the test instances."""
        return self.settings.refinement > 0

    @property
    def metrics(self) -> dict[str, float]:
        metrics = self._summary(self.per_task)
        for reference, scores in self.references.items():
            metrics |= {f"{reference}_{name}": float(np.mean(values)) for name, values in scores.items()}
        return metrics | {"tuned_parameters": self.tuned_parameters}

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
        if self.transductive:
            lines.append("Transductive: prototypes were refined on the unlabelled instances.")
        return Group(table, *(Text(line) for line in lines))

    def _cells(self, scores: dict[str, np.ndarray]) -> list[str]:
        summary = summarize(scores)
        return [
            f"{summary[name]:.1f}" + (f" ± {summary[f'{name}_std']:.1f}" if len(values) > 1 else "")
            for name, values in scores.items()
        ]
