"""`embed`: the embeddings with their ids, for other tools."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from rich.console import Group

from pgcl_dist.answers.overwriting import matrix_to_write
from pgcl_dist.answers.vectors import VIEWS, Vectors, ids_beside, is_matrix
from pgcl_dist.api.applying import Applied, Output, TableResult, line
from pgcl_dist.api.encoders import Address
from pgcl_dist.errors import PGCLError
from pgcl_dist.tables.reading.sources import Source


@dataclass(frozen=True)
class EmbedResult(TableResult):
    vectors: Vectors
    ids_file: Path | None
    """Holds the ids of a `.npy` matrix, row by row."""

    def to_numpy(self) -> np.ndarray:
        """`[instances, channels]`."""
        return np.concatenate([vectors for _, vectors in self.vectors.chunks()])

    def to_dict(self) -> dict[str, Any]:
        ids_file = self.ids_file and str(self.ids_file)
        return {**super().to_dict(), "num_channels": len(self.vectors.columns), "ids": ids_file}

    def __rich__(self) -> Group:
        headline = self._headline(f"embeddings of {len(self.vectors.columns):,} channels")
        return Group(headline, *([line(f"Their ids: {self.ids_file}")] if self.ids_file else []))


def embed(
    encoder: Address,
    *sources: Any,
    out: Address | None = None,
    view: str = "both",
    ids: Source = None,
    encoding: str = "utf-8",
    drop_unknown: bool = False,
    **settings: Any,
) -> EmbedResult:
    """The encoder's `semantic` or `contextual` view, `both` side by side, or all that the `prompt` sees.

    `sources` and `settings` are those of `evaluate`, so they may name another graph.
    """
    if view not in VIEWS:
        raise PGCLError(f"--view is one of {', '.join(VIEWS)}, not {view!r}.")
    job = Applied(encoder, sources, settings)
    matrix = matrix_to_write(out, [ids]) if out is not None and is_matrix(Path(out)) else None
    path = matrix or job.table_path(out, ids)
    rows = job.subset(ids, encoding, drop_unknown)
    vectors = Vectors(job.views, job.config.prompt, view, job.ids, rows)
    if matrix:
        vectors.write_matrix(matrix)
    if matrix or not path:
        return EmbedResult(Output(path, len(rows), vectors.tables), vectors, matrix and ids_beside(matrix))
    return EmbedResult(Output.of(vectors.tables, path), vectors, None)
