"""`suggest`: the nodes or graphs most worth labelling, as a table to fill in."""

from dataclasses import dataclass
from typing import Any

from rich.console import Group

from pgcl_dist.answers.sheet import blank_sheet, rewritten_id
from pgcl_dist.answers.suggestion import MAX_BUDGET
from pgcl_dist.api.applying import (
    Output,
    TableResult,
    check_count,
    chosen_rows,
    given_labels,
    label_tables,
    line,
    open_pipeline,
    table_path,
)
from pgcl_dist.api.devices import keeping_workers
from pgcl_dist.api.encoders import Address
from pgcl_dist.console import say
from pgcl_dist.errors import PGCLError
from pgcl_dist.tables.output import PARQUET_SUFFIXES
from pgcl_dist.tables.reading.sources import Source


@dataclass(frozen=True)
class SuggestResult(TableResult):
    ids: list[str]
    """The most useful first."""
    num_labels: int

    def to_dict(self) -> dict[str, Any]:
        return {**super().to_dict(), "num_labels": self.num_labels, "ids": self.ids}

    def __rich__(self) -> Group:
        advice = "Fill in the label column, from the top, and give the table to `pgcl predict --labels`."
        earlier = [line(f"Give it the {self.num_labels:,} earlier labels too: --labels may be repeated.")]
        return Group(self._headline("suggestions"), line(advice), *(earlier if self.num_labels else []))


@keeping_workers()
def suggest(
    encoder: Address,
    *sources: Any,
    budget: int = 20,
    out: Address | None = None,
    labels: Source = None,
    ids: Source = None,
    id_column: str | None = None,
    label_column: str | None = None,
    encoding: str = "utf-8",
    drop_unknown: bool = False,
    type: str | None = None,
    **settings: Any,
) -> SuggestResult:
    """Choose `budget` instances, among `ids` if given, that add most to the `labels` so far.

    Args:
        encoder: Its folder, its run's, or an S3 or MLflow address.
        *sources, **settings: As for `evaluate`, so they may name another graph.
        type: On a graph with types, that of the nodes, unless only one has labels or a table.
        out: A table to write, with an empty `label` column. Without one, the result holds it.
        labels: As for `predict`.
        id_column, label_column, encoding, drop_unknown: How `labels` and `ids` are read.

    Example:
        >>> suggest("model", budget=20, out="labels.csv")
    """
    check_count(budget, "--budget", MAX_BUDGET)
    _, pipeline = open_pipeline(encoder, sources, settings, type_name=type)
    tables, noun = label_tables(labels), pipeline.task.noun
    path = table_path(pipeline, out, *tables, ids)
    reading: dict[str, Any] = {"encoding": encoding, "drop_unknown": drop_unknown}
    columns = {"id_column": id_column, "label_column": label_column}
    given = given_labels(pipeline, tables, min_classes=0, **columns, **reading) if tables else None
    candidates = chosen_rows(pipeline, ids, **reading)

    rows = pipeline.suggest(budget, candidates, given)
    if not len(rows):
        raise PGCLError(f"All {len(candidates):,} {noun} have labels, so there is nothing to suggest.")
    if len(rows) < budget:
        say(f"Only {len(rows):,} {noun} have no label yet, so all of them are listed.")
    sheet = blank_sheet(pipeline.ids, rows)
    output = Output.of(lambda: [sheet], path)
    if path and path.suffix.lower() not in PARQUET_SUFFIXES and (example := rewritten_id(sheet)):
        say(f"Warning: a spreadsheet would change ids such as {example}. Import the id column as text.")
    return SuggestResult(output, sheet.column(0).to_pylist(), len(given.rows) if given else 0)
