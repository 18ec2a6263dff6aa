"""`embed`: the embeddings with their ids, for other tools."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from rich.console import Group

from pgcl_dist.answers.overwriting import matrix_to_write
from pgcl_dist.answers.vectors import VIEWS, Vectors, ids_beside, is_matrix
from pgcl_dist.api.additions import Additions
from pgcl_dist.api.applying import Output, TableResult, chosen_rows, line, open_pipeline, table_path
from pgcl_dist.api.devices import keeping_workers
from pgcl_dist.api.encoders import Address
from pgcl_dist.errors import PGCLError
from pgcl_dist.new_nodes import NearbyPipeline
from pgcl_dist.pipeline import Pipeline
from pgcl_dist.tables.reading.sources import Source


@dataclass(frozen=True)
class EmbedResult(TableResult):
    vectors: Vectors
    ids_file: Path | None
    """Holds the ids of a `.npy` matrix, row by row."""
    new: dict[str, int] | None = None
    """Counts of the new nodes and edges, if there were any."""

    def to_numpy(self) -> np.ndarray:
        """`[instances, channels]`."""
        return np.concatenate([vectors for _, vectors in self.vectors.chunks()])

    def to_dict(self) -> dict[str, Any]:
        ids_file, new = self.ids_file and str(self.ids_file), {"new": self.new} if self.new else {}
        return {**super().to_dict(), "num_channels": len(self.vectors.columns), "ids": ids_file, **new}

    def __rich__(self) -> Group:
        headline = self._headline(f"embeddings of {len(self.vectors.columns):,} channels")
        return Group(headline, *([line(f"Their ids: {self.ids_file}")] if self.ids_file else []))


@keeping_workers()
def embed(
    encoder: Address,
    *sources: Any,
    out: Address | None = None,
    view: str = "both",
    ids: Source = None,
    new_nodes: Source = None,
    new_edges: Source = None,
    new_features: Source = None,
    encoding: str = "utf-8",
    drop_unknown: bool = False,
    type: str | None = None,
    **settings: Any,
) -> EmbedResult:
    """The encoder's `semantic` or `contextual` view, `both` side by side, or all that the `prompt` sees.

    Args:
        encoder: Its folder, its run's, or an S3 or MLflow address.
        *sources, **settings: As for `evaluate`, so they may name another graph.
        type: On a graph with types, that of the nodes, unless only one has labels or a table.
        out: A table or a `.npy` file to write. Without one, the result holds the vectors.
        view: `both`, `semantic`, `contextual` or `prompt`.
        ids: Keep to these, in this order. `encoding` and `drop_unknown` say how they are read.
        new_nodes, new_edges, new_features: As for `predict`.

    Example:
        >>> vectors = embed("model", view="contextual").to_numpy()
    """
    if view not in VIEWS:
        raise PGCLError(f"--view is one of {', '.join(VIEWS)}, not {view!r}.")
    _, pipeline = open_pipeline(encoder, sources, settings, type_name=type)
    inputs = ids, new_nodes, new_edges, new_features
    matrix = matrix_to_write(out, inputs) if out is not None and is_matrix(Path(out)) else None
    path = matrix or table_path(pipeline, out, *inputs)
    reading: dict[str, Any] = {"encoding": encoding, "drop_unknown": drop_unknown}
    if new := Additions.read(pipeline, new_nodes, new_edges, new_features, ids, **reading):
        pipeline = nearby = NearbyPipeline(pipeline, new.grown, new.rows)
        rows = nearby.rows
    else:
        rows = chosen_rows(pipeline, ids, **reading)
    vectors = Vectors(_parts(pipeline, view), pipeline.ids, rows)
    if matrix:
        vectors.write_matrix(matrix)
    output = (
        Output(path, len(rows), vectors.tables) if matrix or not path else Output.of(vectors.tables, path)
    )
    return EmbedResult(output, vectors, matrix and ids_beside(matrix), new.counts if new else None)


def _parts(pipeline: Pipeline, view: str) -> dict[str, Callable[[np.ndarray], np.ndarray]]:
    if view == "prompt":
        return {view: pipeline.bank.weighted_rows}
    names = ("semantic", "contextual") if view == "both" else (view,)
    return {name: getattr(pipeline.embeddings, name).__getitem__ for name in names}
