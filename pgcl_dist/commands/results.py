"""The results of the commands that write a table, and their summaries."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from rich.console import Group, RenderableType
from rich.table import Table
from rich.text import Text

from pgcl_dist.console import counted, line

if TYPE_CHECKING:
    import pyarrow as pa
    from pandas import DataFrame

    from pgcl_dist.answers.overwriting import Destination

LISTED_CLASSES = 20


@dataclass(frozen=True)
class Output:
    """A table that went to a file in chunks or, if none was named, stayed in memory."""

    path: Path | None
    num_rows: int
    chunks: Callable[[], Iterable["pa.Table"]]

    @classmethod
    def of(cls, chunks: Callable[[], Iterable["pa.Table"]], destination: "Destination | None") -> "Output":
        """Compute the chunks now, and write them to `destination` or keep them."""
        import pyarrow as pa

        from pgcl_dist.tables.output import write_table

        if destination is None:
            table = pa.concat_tables(chunks())
            return cls(None, table.num_rows, lambda: [table])
        return cls(destination.path, destination.write(lambda draft: write_table(draft, chunks())), chunks)


@dataclass(frozen=True)
class TableResult:
    """The result of a command that writes a table."""

    output: Output
    """Has the table's `path`, which is None without `out`, and its `num_rows`."""

    def to_pandas(self) -> "DataFrame":
        """A DataFrame, with ids and labels as text. A table that went to a file is computed again."""
        import pyarrow as pa

        return pa.concat_tables(self.output.chunks()).to_pandas()

    def to_dict(self) -> dict[str, Any]:
        """A summary of the result in plain values, as `--json` prints it."""
        path = self.output.path
        return {"out": path and str(path), "num_rows": self.output.num_rows}

    def _headline(self, noun: str, detail: str = "") -> Text:
        what, path = counted(self.output.num_rows, noun) + detail, self.output.path
        return line(f"Wrote {what} to {path}." if path else f"{what}.")


@dataclass(frozen=True)
class AnswersResult(TableResult):
    """What `predict` and `rank` return."""

    predictions: Any
    """The answers. Their `estimate` says how good they are, or is None if there are too few labels."""
    report: Path | None
    """The HTML report, if one was asked for."""
    run_id: str | None
    """The id of the MLflow run that records this call, or None if it was not logged."""
    prompt: Path | None
    """The folder of the saved prompt, if `save_prompt` was given."""
    model: str | None
    """The address of the MLflow model, if `log_model` was given."""
    new: dict[str, int] | None
    """Counts of the new nodes and edges, if there were any."""

    def to_dict(self) -> dict[str, Any]:
        places = {"report": self.report and str(self.report), "run_id": self.run_id}
        kept = {"prompt": self.prompt and str(self.prompt), "model": self.model}
        new = {"new": self.new} if self.new else {}
        return super().to_dict() | self.predictions.facts() | places | kept | new

    def __rich__(self) -> Group:
        answers, overview = self.predictions, self.predictions.overview()
        notes = [line(note) for note in answers.notes()]
        addresses = [line(f"{name}: {place}") for name, place in self._places().items() if place]
        classes: list[RenderableType] = [_as_table(overview), ""] if overview else []
        return Group(*classes, *notes, self._headline(answers.noun), *addresses)

    def _places(self) -> dict[str, object]:
        return {
            "Prompt": self.prompt,
            "Report": self.report,
            "MLflow run": self.run_id,
            "MLflow model": self.model,
        }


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
