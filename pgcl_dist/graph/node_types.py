"""Types of node. Each has its own columns of the store's features, and so its own input layer."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
import scipy.sparse as sp

from pgcl_dist.errors import PGCLError
from pgcl_dist.storage.arrays import row_chunks

MAX_TYPES = 64
DEGREE_CHANNELS, POSITION_CHANNELS = 32, 96


@dataclass(frozen=True)
class NodeType:
    """A graph without types has one, whose name is empty."""

    name: str
    num_nodes: int
    width: int
    is_sparse: bool = False
    is_structural: bool = False
    has_table: bool = False
    has_labels: bool = False
    start: int = 0

    @property
    def columns(self) -> slice:
        return slice(self.start, self.start + self.width)


def check_name(name: object, what: str = "type") -> None:
    if not (isinstance(name, str) and name.strip() and name.isprintable()) or set(name) & set(":/="):
        raise PGCLError(f"{name!r} cannot name a {what}: a name is text without ':', '/' or '='.")


def laid_out(types: Sequence[NodeType]) -> list[NodeType]:
    """Side by side. One of no width gets structural features, with position codes if no type has others."""
    if len(types) > MAX_TYPES:
        raise PGCLError(f"There are {len(types):,} types of node; the limit is {MAX_TYPES}.")
    structural_width = DEGREE_CHANNELS + POSITION_CHANNELS * (not any(kind.width for kind in types))
    laid, start = [], 0
    for kind in types:
        laid.append(
            replace(kind, start=start, width=kind.width or structural_width, is_structural=not kind.width)
        )
        start += laid[-1].width
    return laid


def widened(rows: np.ndarray | sp.csr_array, starts: np.ndarray | int, width: int) -> sp.csr_array:
    """`rows` among `width` columns, each from its start."""
    rows = sp.csr_array(rows)
    shifts = np.repeat(np.broadcast_to(starts, rows.shape[:1]), np.diff(rows.indptr))
    return sp.csr_array((rows.data, rows.indices + shifts, rows.indptr), (rows.shape[0], width))


def stored_as(is_sparse: bool, rows: np.ndarray | sp.csr_array) -> np.ndarray | sp.csr_array:
    return sp.csr_array(rows) if is_sparse else rows if isinstance(rows, np.ndarray) else rows.toarray()


def in_store_columns(
    chunks: Iterable[np.ndarray | sp.csr_array] | None, count: int, kind: NodeType, types: Sequence[NodeType]
) -> Iterator[np.ndarray | sp.csr_array]:
    """The features of `count` nodes of one type, among those of all `types`. Without any, they are zeros."""
    if len(types) == 1 and chunks is not None:
        yield from chunks
        return
    width, is_sparse = types[-1].columns.stop, any(each.is_sparse for each in types)
    for chunk in [sp.csr_array((count, 0), dtype=np.float32)] if chunks is None else chunks:
        rows = widened(chunk, kind.start, width)
        yield from (
            stored_as(is_sparse, rows[part]) for part in row_chunks(rows.shape[0], 1 if is_sparse else width)
        )
