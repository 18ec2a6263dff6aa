"""`embed`: the embeddings with their ids, for other tools."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from rich.console import Group

from pgcl_dist.commands import shared_options as shared
from pgcl_dist.commands.results import Output, TableResult, line
from pgcl_dist.errors import PGCLError
from pgcl_dist.options import Option, command

if TYPE_CHECKING:
    import numpy as np

    from pgcl_dist.answers.vectors import Vectors

VIEWS = ("both", "semantic", "contextual", "prompt")

Out = Annotated[
    shared.FilePath | None,
    Option(
        "The file to write: .parquet, .csv, .tsv or .npy. For NAME.npy, the ids go to NAME.ids.csv.",
        "FILE",
        Path,
        required=True,
        python="Without it, no file is written. Call `to_numpy()` or `to_pandas()` on the result.",
    ),
]
View = Annotated[
    str,
    Option(
        "Which vectors to write. The encoder's `semantic` view comes from a node's own features, and its "
        "`contextual` view from the neighbourhood. `both` joins these two. `prompt` joins all the views "
        "that `predict` learns from.",
        "|".join(VIEWS),
    ),
]


@dataclass(frozen=True)
class EmbedResult(TableResult):
    """What `embed` returns."""

    vectors: "Vectors"
    """The source of the embeddings. Read them with `to_numpy()` or `to_pandas()`."""
    ids_file: Path | None
    """If `out` is a `.npy` matrix, the file that holds the id of each of its rows."""
    new: dict[str, int] | None = None
    """Counts of the new nodes and edges, if there were any."""

    def to_numpy(self) -> "np.ndarray":
        """The embeddings as a matrix, with a row for each node or graph, in the order of `to_pandas()`."""
        return self.vectors.to_numpy()

    def to_dict(self) -> dict[str, Any]:
        ids_file, new = self.ids_file and str(self.ids_file), {"new": self.new} if self.new else {}
        return {**super().to_dict(), "num_channels": len(self.vectors.columns), "ids": ids_file, **new}

    def __rich__(self) -> Group:
        headline = self._headline("embedding", f" of {len(self.vectors.columns):,} dimensions")
        return Group(headline, *([line(f"Their ids: {self.ids_file}")] if self.ids_file else []))


@command()
def embed(
    encoder: shared.Encoder,
    *sources: shared.Sources,
    out: Out = None,
    type: shared.NodeType = None,
    view: View = "both",
    ids: shared.Ids = None,
    as_of: shared.AsOf = None,
    new_nodes: shared.NewNodes = None,
    new_edges: shared.NewEdges = None,
    new_features: shared.NewFeatures = None,
    encoding: shared.Encoding = "utf-8",
    drop_unknown: shared.DropUnknown = False,
    overwrite: shared.Overwrite = False,
    **settings: Any,
) -> EmbedResult:
    """Write an embedding of each node or graph, for other tools.

    Returns:
        An `EmbedResult`. Its `to_numpy()` gives the matrix, and its `to_pandas()` a table with the ids.

    Example:
        >>> vectors = embed("model", view="contextual").to_numpy()
    """
    from pgcl_dist.answers.vectors import ids_beside, is_matrix
    from pgcl_dist.runs.devices import keeping_workers
    from pgcl_dist.workflows.additions import Additions, vectors_for
    from pgcl_dist.workflows.opening import chosen_rows, open_pipeline, outputs_of

    if view not in VIEWS:
        raise PGCLError(f"--view is one of {', '.join(VIEWS)}, not {view!r}.")
    reading: dict[str, Any] = {"encoding": encoding, "drop_unknown": drop_unknown}
    new_tables = new_nodes, new_edges, new_features

    with keeping_workers():
        opened, pipeline = open_pipeline(encoder, sources, settings, type, ids=ids, as_of=as_of, **reading)
        outputs = outputs_of(opened, overwrite, [ids], new_tables)
        matrix = outputs.matrix(out) if out is not None and is_matrix(Path(out)) else None
        table = None if matrix else outputs.table(out)
        new = Additions.read(pipeline, *new_tables, ids, **reading)
        rows = new.rows if new else chosen_rows(pipeline, ids, **reading)
        vectors = vectors_for(pipeline, new, rows, view)
        output = Output.of(vectors.tables, table) if table else Output(None, len(rows), vectors.tables)
        if matrix:
            matrix.write(vectors.write_matrix)
            output = replace(output, path=matrix.path)
    return EmbedResult(
        output, vectors, ids_beside(matrix.path) if matrix else None, new.counts if new else None
    )
