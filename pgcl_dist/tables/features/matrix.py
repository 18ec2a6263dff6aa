"""A matrix of the user's own numbers."""

from collections import Counter
from collections.abc import Mapping
from typing import Any, Literal

import numpy as np
import scipy.sparse as sp

from pgcl_dist.errors import PGCLError
from pgcl_dist.storage.arrays import row_chunks
from pgcl_dist.tables.features.block import LARGEST_FEATURE, Block, FeatureFile, FileBlock, Fitted, Matrix
from pgcl_dist.tables.nodes import Nodes
from pgcl_dist.tables.options import MAX_FEATURES, ImportOptions
from pgcl_dist.tables.reading.database import ScratchDatabase
from pgcl_dist.tables.reading.matrix_files import read_matrix
from pgcl_dist.tables.reading.sources import Source, existing_file, is_path


class MatrixFile(FeatureFile):
    """Row `i` belongs to the node table's row `i`; with no node table, to the id `i`."""

    description, suffixes = "a matrix", (".npy", ".npz", ".mtx", ".mtx.gz")

    @staticmethod
    def takes(source: Source) -> bool:
        return not isinstance(source, Mapping)

    def __init__(
        self, database: ScratchDatabase, sources: list[Source], options: ImportOptions, type_name: str
    ) -> None:
        self._names = [str(source) if is_path(source) else "the feature matrix" for source in sources]
        self._parts = list(map(_open, self._names, sources))
        self._starts = np.cumsum([0, *(part.shape[0] for part in self._parts)])
        self.name, self.num_rows = " + ".join(self._names), int(self._starts[-1])
        self.width = self._parts[0].shape[1]
        if any(part.shape[1] != self.width for part in self._parts):
            raise PGCLError(
                f"{self.name}: matrices are read one below the other, so they must be equally wide."
            )
        self._positions: np.ndarray | None = None

    def mentions(self, of_edges: str, home: str, first: int) -> tuple[str, str]:
        if len(self._parts) > 1:
            raise PGCLError(f"{self.name}: several matrices need --nodes, to say whose their rows are.")
        end = first + self.num_rows
        ids = f"SELECT range::VARCHAR AS id, NULL::VARCHAR AS graph FROM range({first}, {end})"
        return ids, f"the rows {first} to {end - 1} of {self.name} (other ids need --nodes)"

    def align(self, nodes: Nodes, drop_unknown: bool, counts: Counter[str], like: Block | None) -> None:
        if like is not None and like.width != self.width:
            raise PGCLError(f"{self.name} has {self.width} columns, and the preparation {like.width}.")
        if self.num_rows != nodes.count:
            raise PGCLError(
                f"{self.name} has {self.num_rows:,} rows for the {nodes.count:,} nodes in {nodes.home}. "
                "It needs one row for each, in the same order."
            )
        self._positions = nodes.positions()

    def fit(self, is_alone: bool) -> Fitted:
        non_zeros = squares = 0.0
        for rows in row_chunks(self.num_rows, self.width):
            x = self.rows(rows)
            non_zeros, squares = non_zeros + (x != 0).sum(), squares + (x * x).sum()
        scale = 1.0 if is_alone or not squares else (self.num_rows / squares) ** 0.5
        return GivenMatrix(width=self.width, scale=scale), non_zeros / self.num_rows

    def rows(self, nodes: slice) -> Matrix:
        positions = np.arange(nodes.start, nodes.stop) if self._positions is None else self._positions[nodes]
        if len(self._parts) == 1:
            return self._rows_of(0, positions)
        owners = self._starts.searchsorted(positions, "right") - 1
        pieces = [self._rows_of(part, positions[owners == part]) for part in np.unique(owners)]
        is_sparse = any(map(sp.issparse, pieces))
        x = sp.vstack(list(map(sp.csr_array, pieces)), format="csr") if is_sparse else np.vstack(pieces)
        return x[owners.argsort(kind="stable").argsort()]

    def _rows_of(self, part: int, positions: np.ndarray) -> Matrix:
        own = positions - self._starts[part]
        x = self._parts[part][own].astype(np.float64)
        if not (np.abs(x.data if sp.issparse(x) else x) <= LARGEST_FEATURE).all():
            cells = sp.coo_array(x)
            bad = (np.abs(cells.data) <= LARGEST_FEATURE).argmin()
            raise PGCLError(
                f"{self._names[part]}, row {own[cells.row[bad]] + 1}: column {cells.col[bad] + 1} is "
                f"{cells.data[bad]}. A matrix must hold finite numbers, none too large for float32 "
                f"({LARGEST_FEATURE:.1e}): fill in or drop such values."
            )
        return x


def _open(name: str, source: Source) -> Matrix:
    matrix: Any = read_matrix(existing_file(source)) if is_path(source) else source
    matrix = matrix if sp.issparse(matrix) else np.asarray(matrix)
    if matrix.ndim not in (1, 2) or matrix.dtype.kind not in "biuf" or 0 in matrix.shape:
        raise PGCLError(f"{name} must be [nodes, features] numbers, not {list(matrix.shape)} {matrix.dtype}.")
    matrix = matrix.reshape(matrix.shape[0], -1)
    if matrix.shape[1] > MAX_FEATURES:
        raise PGCLError(f"{name} has {matrix.shape[1]:,} columns; the limit is {MAX_FEATURES:,}.")
    return sp.csr_array(matrix) if sp.issparse(matrix) else matrix


class GivenMatrix(FileBlock):
    """The user's own numbers, times one factor."""

    file, is_measured = MatrixFile, True

    kind: Literal["matrix"] = "matrix"
    width: int
    scale: float = 1.0

    @property
    def usual_reach(self) -> float:
        return LARGEST_FEATURE if self.scale == 1 else 10  # only a scaled one has rows of a known length

    def transform(self, x: Matrix, counts: Counter[str]) -> Matrix:
        return x * self.scale
