"""`suggest`: the nodes or graphs most worth labelling, as a table to fill in."""

import shlex
from dataclasses import dataclass
from typing import Annotated, Any

from rich.console import Group

from pgcl_dist.commands import shared_options as shared
from pgcl_dist.commands.results import Output, TableResult, line
from pgcl_dist.console import counted, say
from pgcl_dist.errors import PGCLError
from pgcl_dist.options import Option, command

USUAL_BUDGET = 20

Budget = Annotated[int | None, Option(f"How many rows you will label. Default: {USUAL_BUDGET}.", "N")]
ClassName = Annotated[
    object,
    Option(
        "Suggest rows that are likely to have this class, to improve a `rank`. --labels is then read as "
        "`rank` reads it.",
        "NAME",
        flag="--class",
    ),
]


@dataclass(frozen=True)
class SuggestResult(TableResult):
    """What `suggest` returns."""

    ids: list[str]
    """The ids to label, the most useful first."""
    num_labels: int
    """How many labels were given in `labels`."""
    next_command: str = "predict"
    """The `pgcl` command that the filled-in table is meant for."""

    def to_dict(self) -> dict[str, Any]:
        return {**super().to_dict(), "num_labels": self.num_labels, "ids": self.ids}

    def __rich__(self) -> Group:
        command = f"`pgcl {self.next_command} --labels`"
        advice = f"Fill in the label column, starting at the top, and give the table to {command}."
        earlier = [
            line(f"Give it your {counted(self.num_labels, 'earlier label')} too, with another --labels.")
        ]
        return Group(self._headline("suggestion"), line(advice), *(earlier if self.num_labels else []))


@command()
def suggest(
    encoder: shared.Encoder,
    *sources: shared.Sources,
    out: shared.Out = None,
    type: shared.NodeType = None,
    budget: Budget = None,
    labels: shared.Labels = None,
    class_name: ClassName = None,
    check: Annotated[
        int | None, Option("Draw N rows at random instead. Their labels give an unbiased estimate.", "N")
    ] = None,
    target: shared.Target = None,
    ids: shared.Ids = None,
    as_of: shared.AsOf = None,
    id_column: shared.IdColumn = None,
    label_column: shared.LabelColumn = None,
    keep_label: shared.KeepLabel = (),
    decimal: shared.Decimal = None,
    encoding: shared.Encoding = "utf-8",
    drop_unknown: shared.DropUnknown = False,
    overwrite: shared.Overwrite = False,
    **settings: Any,
) -> SuggestResult:
    """Choose the nodes or graphs that are most worth labelling.

    It writes them as a table with an empty `label` column, for you to fill in. If you have labels already,
    give them with --labels, and it chooses the rows that add most to those.

    Returns:
        A `SuggestResult`, with the chosen `ids`. Its `to_pandas()` is the table to fill in.

    Example:
        >>> suggest("model", budget=20, out="labels.csv")
    """
    from pgcl_dist.answers.suggestion import MAX_BUDGET, rewritten_id
    from pgcl_dist.runs.devices import keeping_workers
    from pgcl_dist.tables.output import PARQUET_SUFFIXES
    from pgcl_dist.workflows.labelling import POSITIVE, labels_so_far, suggested_sheet, tables_or_ids
    from pgcl_dist.workflows.opening import check_count, chosen_rows, open_pipeline, outputs_of

    if check is not None and (budget is not None or class_name is not None):
        raise PGCLError("--check N draws N rows at random, so it takes neither --budget nor --class.")
    option, count = (
        ("--check", check) if check is not None else ("--budget", USUAL_BUDGET if budget is None else budget)
    )
    check_count(count, option, MAX_BUDGET)
    tables, for_ranking = tables_or_ids(labels), class_name is not None
    if for_ranking and not tables:
        raise PGCLError(
            "--class needs --labels with at least one row of that class. If you have none yet, leave out "
            "--class."
        )
    reading: dict[str, Any] = {"encoding": encoding, "drop_unknown": drop_unknown}
    label_options: dict[str, Any] = {
        "id_column": id_column,
        "label_column": label_column,
        "keep_label": keep_label,
        "decimal": decimal,
        **reading,
    }

    with keeping_workers():
        opened, pipeline = open_pipeline(
            encoder, sources, settings, type, tables, ids, as_of, **label_options
        )
        table = outputs_of(opened, overwrite, [*tables, ids]).table(out)
        candidates = chosen_rows(pipeline, ids, **reading)
        given = labels_so_far(pipeline, tables, class_name, target, **label_options)
        sheet = suggested_sheet(pipeline, count, candidates, given, for_ranking, at_random=check is not None)
    output = Output.of(lambda: [sheet], table)
    if table and table.path.suffix.lower() not in PARQUET_SUFFIXES and (example := rewritten_id(sheet)):
        say(
            f"Warning: a spreadsheet would change ids such as {example}. When you open the table in one, "
            "import the id column as text."
        )
    next_command = "rank" if for_ranking or (given and POSITIVE in given.class_names) else "predict"
    if pipeline.task.type:
        next_command += f" --type {shlex.quote(pipeline.task.type)}"
    return SuggestResult(output, sheet.column(0).to_pylist(), len(given.rows) if given else 0, next_command)
