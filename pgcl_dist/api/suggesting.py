"""`suggest`: the nodes or graphs most worth labelling, as a table to fill in."""

from dataclasses import dataclass
from typing import Any

from rich.console import Group

from pgcl_dist.answers.sheet import blank_sheet, rewritten_id
from pgcl_dist.answers.suggestion import MAX_BUDGET, follows_doubt, random_rows, suggest_for_hunt
from pgcl_dist.api.applying import (
    Output,
    TableResult,
    check_count,
    checked_target,
    chosen_rows,
    given_labels,
    line,
    open_pipeline,
    table_path,
)
from pgcl_dist.api.devices import keeping_workers
from pgcl_dist.api.encoders import Address
from pgcl_dist.api.ranking import LISTED, hunt_labels, hunt_tables
from pgcl_dist.console import say
from pgcl_dist.errors import PGCLError
from pgcl_dist.tables.label_tables import AS_LIKELY, AT_RANDOM, IN_DOUBT
from pgcl_dist.tables.output import PARQUET_SUFFIXES
from pgcl_dist.tables.reading.sources import Source

USUAL_BUDGET = 20


@dataclass(frozen=True)
class SuggestResult(TableResult):
    ids: list[str]
    """The most useful first."""
    num_labels: int
    next_command: str = "predict"

    def to_dict(self) -> dict[str, Any]:
        return {**super().to_dict(), "num_labels": self.num_labels, "ids": self.ids}

    def __rich__(self) -> Group:
        command = f"`pgcl {self.next_command} --labels`"
        advice = f"Fill in the label column, from the top, and give the table to {command}."
        earlier = [line(f"Give it the {self.num_labels:,} earlier labels too: --labels may be repeated.")]
        return Group(self._headline("suggestions"), line(advice), *(earlier if self.num_labels else []))


@keeping_workers()
def suggest(
    encoder: Address,
    *sources: Any,
    budget: int | None = None,
    out: Address | None = None,
    labels: Source = None,
    ids: Source = None,
    id_column: str | None = None,
    label_column: str | None = None,
    encoding: str = "utf-8",
    drop_unknown: bool = False,
    type: str | None = None,
    class_name: object = None,
    check: int | None = None,
    target: str | None = None,
    **settings: Any,
) -> SuggestResult:
    """Choose `budget` instances (20 by default), among `ids` if given, that add most to the `labels` so far.

    Args:
        encoder: Its folder, its run's, or an S3 or MLflow address.
        *sources, **settings: As for `evaluate`, so they may name another graph.
        type: On a graph with types, that of the nodes, unless only one has labels or a table.
        out: A table to write, with an empty `label` column. Without one, the result holds it.
        labels, target: As for `predict`.
        class_name: Choose for the search of `rank` for this class. `labels` are then as for `rank`.
        check: In place of `budget`: draw this many at random, for an unbiased estimate.
        id_column, label_column, encoding, drop_unknown: How `labels` and `ids` are read.

    Example:
        >>> suggest("model", budget=20, out="labels.csv")
    """
    if check is not None and (budget is not None or class_name is not None):
        raise PGCLError("--check N draws N rows at random, so it takes neither --budget nor --class.")
    option, budget = (
        ("--check", check) if check is not None else ("--budget", USUAL_BUDGET if budget is None else budget)
    )
    check_count(budget, option, MAX_BUDGET)
    _, pipeline = open_pipeline(encoder, sources, settings, type_name=type)
    tables, noun = hunt_tables(labels), pipeline.task.noun
    if class_name is not None and not tables:
        raise PGCLError("--class needs --labels with a row of that class. To find a first one, leave it out.")
    path = table_path(pipeline, out, *tables, ids)
    reading: dict[str, Any] = {"encoding": encoding, "drop_unknown": drop_unknown}
    columns = {"id_column": id_column, "label_column": label_column}
    candidates, seed = chosen_rows(pipeline, ids, **reading), pipeline.task.config.seed
    given = None
    if class_name is not None:
        given = hunt_labels(pipeline, tables, class_name, target, **columns, **reading)
        rows = suggest_for_hunt(pipeline.bank, budget, candidates, given, seed)
    else:
        if tables:
            listed = {"listed_class": LISTED} if (target := checked_target(target)) == "class" else {}
            given = given_labels(pipeline, tables, target, min_classes=0, **listed, **columns, **reading)
        rows = (
            random_rows(budget, candidates, given, seed)
            if check
            else pipeline.suggest(budget, candidates, given)
        )
    if not len(rows):
        raise PGCLError(f"All {len(candidates):,} {noun} have labels, so there is nothing to suggest.")
    if len(rows) < budget:
        say(f"Only {len(rows):,} {noun} have no label yet, so all of them are listed.")
    mark = AT_RANDOM if check else AS_LIKELY if class_name is not None else IN_DOUBT * follows_doubt(given)
    sheet = blank_sheet(pipeline.ids, rows, mark)
    output = Output.of(lambda: [sheet], path)
    if path and path.suffix.lower() not in PARQUET_SUFFIXES and (example := rewritten_id(sheet)):
        say(f"Warning: a spreadsheet would change ids such as {example}. Import the id column as text.")
    return SuggestResult(
        output,
        sheet.column(0).to_pylist(),
        len(given.rows) if given else 0,
        "rank" if class_name is not None or (given and LISTED in given.class_names) else "predict",
    )
