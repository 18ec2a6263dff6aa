"""The range of each measured feature when it was fitted, and the later numbers that lie far outside it."""

from collections.abc import Iterable, Iterator

import numpy as np
import scipy.sparse as sp

from pgcl_dist.console import say
from pgcl_dist.graph.store import GraphStore
from pgcl_dist.storage.arrays import row_chunks
from pgcl_dist.tables.features.block import Matrix
from pgcl_dist.tables.features.preparation import Preparation, Range
from pgcl_dist.tables.nodes import Nodes
from pgcl_dist.tables.reading.table import shown

MARGIN = 0.5  # of a range's width; for normal numbers, far is then about six standard deviations


class RangeMeter:
    """Watches the store's rows go by. With `is_fitted` it counts what is far outside the fitted ranges."""

    def __init__(self, preparation: Preparation, is_fitted: bool) -> None:
        self._columns, self._places = preparation.measured_columns, preparation.measured
        self._low, self._high = np.full(len(self._columns), np.inf), np.full(len(self._columns), -np.inf)
        self._non_zeros, self._num_far = np.zeros((2, len(self._columns)), np.int64)
        self._num_rows = 0
        self._example: tuple[int, int] | None = None
        """The node and the measured column of the first far number."""
        self._limits = _limits(preparation) if is_fitted else None

    def watch(self, chunks: Iterable[Matrix]) -> Iterator[Matrix]:
        for chunk in chunks:
            self.add(chunk)
            yield chunk

    def add(self, chunk: Matrix) -> None:
        if not len(self._columns):
            return
        x = chunk if chunk.shape[1] == len(self._columns) else chunk[:, self._columns]
        if self._limits is None:
            low, high = (e.toarray().ravel() if sp.issparse(e) else e for e in (x.min(axis=0), x.max(axis=0)))
            self._low, self._high = np.minimum(self._low, low), np.maximum(self._high, high)
            self._non_zeros += (x != 0).sum(axis=0)
        else:
            nodes, columns = _outside(x, *self._limits)
            self._num_far += np.bincount(columns, minlength=len(self._columns))
            if self._example is None and len(nodes):
                self._example = self._num_rows + int(nodes[0]), int(columns[0])
        self._num_rows += x.shape[0]

    def warn(self, nodes: Nodes) -> int:
        """Says where the far numbers are, and returns their count."""
        count, others = int(self._num_far.sum()), np.count_nonzero(self._num_far) - 1
        if self._example is not None:
            node, column = self._example
            block, place = self._places[column]
            title = shown(block.titles[place]) if block.titles else f"column {place + 1} of the matrix"
            more = f", and some in {others:,} other column(s)" if others else ""
            say(
                f"Warning: {count:,} number(s) lie far outside the range that the preparation was fitted on: "
                f"{self._num_far[column]:,} in {title}, first for {shown(nodes.id_at(node))}{more}. "
                "Check the units; answers for such nodes may be wrong however confident."
            )
        return count

    def ranges(self) -> list[Range]:
        low, high = self._low, self._high
        # Mostly zero columns, such as counts of words, show too little of their range to be judged alone.
        if (is_rare := 2 * self._non_zeros < self._num_rows).any():
            low, high = (
                np.where(is_rare, low[is_rare].min(), low),
                np.where(is_rare, high[is_rare].max(), high),
            )
        return list(zip(low.tolist(), high.tolist(), strict=True))


def ranges_of_store(preparation: Preparation, store: GraphStore) -> list[Range]:
    meter = RangeMeter(preparation, is_fitted=False)
    for rows in row_chunks(store.num_nodes, store.num_features):
        meter.add(store.x[rows])
    return meter.ranges()


def _limits(preparation: Preparation) -> tuple[np.ndarray, np.ndarray]:
    if preparation.ranges is None:
        reach = np.array([block.usual_reach for block, _ in preparation.measured])
        return -reach, reach
    low, high = np.reshape(preparation.ranges, (-1, 2)).T
    margin = MARGIN * (high - low) + 1e-6 * np.abs(high)  # a constant column may have been rounded
    return low - margin, high + margin


def _outside(x: Matrix, low: np.ndarray, high: np.ndarray) -> tuple[np.ndarray, ...]:
    if isinstance(x, np.ndarray):
        return ((x < low) | (x > high)).nonzero()
    cells = x.tocoo()
    is_far = (cells.data < low[cells.col]) | (cells.data > high[cells.col])
    return cells.row[is_far], cells.col[is_far]
