"""Where one view is built: arrays that spill to disk, and the statistics that are fitted on the way."""

import tempfile
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

import numpy as np

from pgcl_dist.embedding.embeddings import Embeddings
from pgcl_dist.errors import PGCLError
from pgcl_dist.graph.store import GraphStore
from pgcl_dist.prompting.settings import PromptSettings
from pgcl_dist.storage.arrays import row_chunks

FIT_ROWS = 50_000


def sample_ids(count: int, limit: int) -> np.ndarray:
    """At most `limit` sorted ids: always the same, and chosen without labels."""
    if count <= limit:
        return np.arange(count)
    return np.sort(np.random.default_rng(0).choice(count, limit, replace=False))


def sample_rows(rows: np.ndarray) -> np.ndarray:
    """Enough rows to fit a mean or a basis on."""
    return rows[sample_ids(len(rows), FIT_ROWS)]


@dataclass(frozen=True)
class View:
    rows: np.ndarray
    """Float32 `[instances, channels]`; memory-mapped on a large graph."""
    statistics: dict[str, np.ndarray]
    """The means, scales and bases behind the rows. With them, another graph maps into the same space."""


@dataclass
class Workspace:
    name: str
    store: GraphStore
    embeddings: Embeddings
    settings: PromptSettings
    build_other: Callable[[str], View]
    given: Mapping[str, np.ndarray] | None
    """Statistics fitted on another graph, to use instead of fitting."""
    scratch: Path | None
    """Where arrays live; in memory if `None`."""
    statistics: dict[str, np.ndarray] = field(default_factory=dict)

    def fitted(self, step: str, fit: Callable[[], np.ndarray]) -> np.ndarray:
        key = f"{self.name}.{step}"
        if self.given is not None and key not in self.given:
            raise PGCLError(f"The saved prompt is damaged: it lacks '{key}'.")
        value = fit() if self.given is None else self.given[key]
        self.statistics[key] = np.array(value, np.float32, order="C", ndmin=1)
        return self.statistics[key]

    def other(self, name: str) -> np.ndarray:
        view = self.build_other(name)
        self.statistics |= view.statistics
        return view.rows

    def empty(self, num_rows: int, width: int) -> np.ndarray:
        if self.scratch is None:
            return np.empty((num_rows, width), np.float32)
        # The file has no name, so its space is freed with the array, even after a crash.
        with tempfile.TemporaryFile(dir=self.scratch) as file:
            return np.asarray(np.memmap(file, np.float32, "w+", shape=(num_rows, width)))

    def collect(self, compute: Callable[[slice], np.ndarray], num_rows: int, cost: int = 256) -> np.ndarray:
        """Rows computed chunk by chunk, where one row takes about `cost` values of memory."""
        out = self.empty(num_rows, compute(slice(0, 1)).shape[1])
        for rows in row_chunks(num_rows, cost):
            out[rows] = compute(rows)
        return out

    def map(self, function: Callable[..., np.ndarray], *arrays: np.ndarray) -> np.ndarray:
        cost = max(256, arrays[0].shape[1])
        return self.collect(lambda rows: function(*(a[rows] for a in arrays)), len(arrays[0]), cost)

    @cached_property
    def degrees(self) -> np.ndarray:
        """`[nodes, 1]`."""
        starts, ends = self.store.indptr[:-1], self.store.indptr[1:]
        return self.collect(lambda rows: (ends[rows] - starts[rows])[:, None], self.store.num_nodes, 1)
