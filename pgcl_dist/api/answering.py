"""What `predict` and `rank` share: their result, and the record of a round."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pyarrow as pa
from rich.console import Group, RenderableType
from rich.table import Table

from pgcl_dist.answers.base import Answers
from pgcl_dist.answers.explanation import label_texts
from pgcl_dist.api.applying import TableResult, line
from pgcl_dist.api.encoders import OpenedEncoder
from pgcl_dist.api.rounds import log_round
from pgcl_dist.pipeline import Pipeline
from pgcl_dist.tables.label_tables import LabelRows

LISTED_CLASSES = 20


@dataclass(frozen=True)
class AnswersResult(TableResult):
    predictions: Any
    """The `Answers` of its target: `Predictions`, `LabelSets`, `Values` or a `Ranking`."""
    report: Path | None
    run_id: str | None
    """Of the MLflow run that records this round."""

    def to_dict(self) -> dict[str, Any]:
        places = {"report": self.report and str(self.report), "run_id": self.run_id}
        return super().to_dict() | self.predictions.facts() | places

    def __rich__(self) -> Group:
        answers, overview = self.predictions, self.predictions.overview()
        notes = [line(note) for note in answers.notes()]
        addresses = [line(f"{name}: {place}") for name, place in self._places().items() if place]
        classes: list[RenderableType] = [_as_table(overview), ""] if overview else []
        return Group(*classes, *notes, self._headline(answers.noun), *addresses)

    def _places(self) -> dict[str, object]:
        return {"Report": self.report, "MLflow run": self.run_id}


def record_round(
    opened: OpenedEncoder,
    pipeline: Pipeline,
    stage: str,
    answers: Answers,
    labels: LabelRows | None,
    report: Path | None,
    params: Mapping[str, object],
) -> str | None:
    """Write the report, if one is asked for, and log the round. `labels` are in `pipeline`'s numbering."""
    if report:
        from pgcl_dist.answers.report import write_report

        write_report(report, answers)
    metrics = answers.estimate.metrics() if answers.estimate else {}
    for each in getattr(answers.estimate, "classes", [])[:LISTED_CLASSES]:
        scores = {f"recall.{each.name}": each.recall, f"precision.{each.name}": each.precision}
        metrics |= {name: value for name, value in scores.items() if value is not None}
    metrics = {name: float(f"{value:.4g}") for name, value in metrics.items()}  # MLflow shows every digit
    used = labels and pa.table({"id": pipeline.ids.take(labels.rows), "label": label_texts(labels)})
    return log_round(opened, pipeline, stage, params, metrics, used, "\n".join(answers.notes()), report)


def _as_table(overview: list[list[str]]) -> Table:
    (first, *titles), *rows = overview
    table = Table(first, box=None, padding=(0, 2, 0, 0))
    for title in titles:
        table.add_column(title, justify="right")
    for name, *cells in rows[:LISTED_CLASSES]:
        table.add_row(line(name[:60]), *cells)
    if len(rows) > LISTED_CLASSES:
        table.add_row(f"and {len(rows) - LISTED_CLASSES:,} more")
    return table
