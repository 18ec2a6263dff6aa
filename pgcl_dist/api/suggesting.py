"""`suggest`: the nodes or graphs most worth labelling, as a table to fill in."""

from dataclasses import dataclass
from typing import Any

from rich.console import Group

from pgcl_dist.answers.sheet import blank_sheet, rewritten_id
from pgcl_dist.answers.suggestion import MAX_BUDGET, suggest_rows
from pgcl_dist.api.applying import Applied, Output, TableResult, check_count, label_tables, line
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
    **settings: Any,
) -> SuggestResult:
    """Choose `budget` instances, among `ids` if given, that add most to the `labels` so far.

    `sources` and `settings` are those of `evaluate`, so they may name another graph.
    """
    check_count(budget, "--budget", MAX_BUDGET)
    job, tables = Applied(encoder, sources, settings), label_tables(labels)
    path = job.table_path(out, *tables, ids)
    reading: dict[str, Any] = {"encoding": encoding, "drop_unknown": drop_unknown}
    columns = {"id_column": id_column, "label_column": label_column}
    given = job.labels(tables, min_classes=0, **columns, **reading) if tables else None
    candidates = job.subset(ids, **reading)

    rows = suggest_rows(job.views, job.config.prompt, budget, candidates, given, job.config.seed)
    if not len(rows):
        raise PGCLError(f"All {len(candidates):,} {job.noun} have labels, so there is nothing to suggest.")
    if len(rows) < budget:
        say(f"Only {len(rows):,} {job.noun} have no label yet, so all of them are listed.")
    sheet = blank_sheet(job.ids, rows)
    output = Output.of(lambda: [sheet], path)
    if path and path.suffix.lower() not in PARQUET_SUFFIXES and (example := rewritten_id(sheet)):
        say(f"Warning: a spreadsheet would change ids such as {example}. Import the id column as text.")
    return SuggestResult(output, sheet.column(0).to_pylist(), len(given.rows) if given else 0)
