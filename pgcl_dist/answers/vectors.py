"""Embeddings as a table, or as a `.npy` matrix with its ids in a file beside it."""

from collections.abc import Callable, Iterator, Mapping
from pathlib import Path

import numpy as np
import pyarrow as pa

from pgcl_dist.console import progress
from pgcl_dist.graph.ids import InstanceIds
from pgcl_dist.storage.arrays import ArrayAppender, row_chunks
from pgcl_dist.tables.output import write_table
from pgcl_dist.tables.timed_rows import with_times


def is_matrix(path: Path) -> bool:
    return path.suffix.lower() == ".npy"


def ids_beside(matrix: Path) -> Path:
    return matrix.with_suffix(".ids.csv")


class Vectors:
    """The rows that each of the named `parts` gives for the instances `rows`, side by side."""

    def __init__(
        self, parts: Mapping[str, Callable[[np.ndarray], np.ndarray]], ids: InstanceIds, rows: np.ndarray
    ) -> None:
        self._parts, self.ids, self.rows = parts, ids, rows
        self.columns = [
            f"{name}_{index}" for name, read in self._parts.items() for index in range(read(rows[:1]).size)
        ]

    def chunks(self) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Instances and their `[n, channels]` vectors."""
        with progress("Writing", len(self.rows)) as advance:
            for part in row_chunks(len(self.rows), len(self.columns)):
                yield self.rows[part], np.hstack([read(self.rows[part]) for read in self._parts.values()])
                advance(part.stop - part.start)

    def tables(self) -> Iterator[pa.Table]:
        for rows, vectors in self.chunks():
            table = pa.table([self.ids.take(rows), *np.ascontiguousarray(vectors.T)], ["id", *self.columns])
            yield with_times(table, self.ids, rows)

    def to_numpy(self) -> np.ndarray:
        return np.concatenate([vectors for _, vectors in self.chunks()])

    def write_matrix(self, path: Path) -> None:
        """Write float32 rows to the draft at `path`, and their ids beside it."""
        with ArrayAppender(path, np.float32, (len(self.columns),)) as matrix:
            for _, vectors in self.chunks():
                matrix.append(vectors)
        parts = (self.rows[part] for part in row_chunks(len(self.rows), 16))
        tables = (with_times(pa.table({"id": self.ids.take(rows)}), self.ids, rows) for rows in parts)
        write_table(ids_beside(path), tables)
