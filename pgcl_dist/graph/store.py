"""The graph store: sorted, symmetric CSR and features, memory-mapped. Labels are in `labels.py`."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from pgcl_dist.errors import PGCLError
from pgcl_dist.graph.integrity import check_store
from pgcl_dist.storage.arrays import SparseFeatures, open_array
from pgcl_dist.storage.holds import hold
from pgcl_dist.storage.manifests import read_manifest

FORMAT, VERSION, MANIFEST = "graph store", 1, "store.json"
PREPARATION = "preparation"  # a folder: how tables became features. Encoders carry a copy.


class GraphStore:
    """One undirected graph, or a set of graphs laid end to end.

    An *instance* is what gets an embedding and a label: a node, or a graph of a set.
    `x[rows]` gives a NumPy array for dense features and a SciPy CSR array for sparse ones.
    The arrays are read-only memory maps, so opening a store loads none of them.

    Args:
        path: A folder that `import_tables` or `generate_graph` wrote.

    Raises:
        PGCLError: If the folder is no store, or one of its files is damaged.

    Example:
        >>> store = GraphStore("shop")
        >>> neighbors = store.indices[store.indptr[7] : store.indptr[8]]
        >>> features = store.x[neighbors]
        >>> trained = pgcl_dist.pretrain(store, out="run")
    """

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = Path(path).expanduser().resolve()
        hold(self.path)
        manifest = read_manifest(self.path / MANIFEST, FORMAT, VERSION)
        try:
            self.name: str = manifest["name"]
            self.num_nodes: int = manifest["num_nodes"]
            self.num_edges: int = manifest["num_edges"]  # undirected pairs
            self.num_features: int = manifest["num_features"]
            self.num_graphs: int | None = manifest["num_graphs"]
            self.is_sparse: bool = manifest["sparse_features"]
            self.has_structural_features: bool = manifest["structural_features"]
            self.fingerprint: str = manifest["fingerprint"]  # of edges and features, never labels
        except KeyError as error:
            raise PGCLError(f"{self.path / MANIFEST} is damaged: it lacks {error}.") from error

        self.indptr = self._array("indptr", np.int64, self.num_nodes + 1)
        self.indices = self._array("indices", np.int32, 2 * self.num_edges)
        self.graph_ptr = None
        if self.num_graphs is not None:
            self.graph_ptr = self._array("graph_ptr", np.int64, self.num_graphs + 1)
        self.x: np.ndarray | SparseFeatures
        if self.is_sparse:
            indptr = self._array("x_indptr", np.int64, self.num_nodes + 1)
            indices = self._array("x_indices", np.int32, int(indptr[-1]))
            values = self._array("x_values", np.float32, len(indices))
            self.x = SparseFeatures(indptr, indices, values, (self.num_nodes, self.num_features))
        else:
            self.x = self._array("x", np.float32, self.num_nodes, self.num_features)
        check_store(self.path, self.fingerprint, self.num_features, self.num_instances)

    @property
    def is_graph_set(self) -> bool:
        return self.num_graphs is not None

    @property
    def num_instances(self) -> int:
        return self.num_nodes if self.num_graphs is None else self.num_graphs

    def edges(self, nodes: slice = slice(None)) -> np.ndarray:
        """`[2, E]`: each edge once, as (smaller id, larger id), where the smaller lies in `nodes`."""
        start, stop, _ = nodes.indices(self.num_nodes)
        source = np.repeat(np.arange(start, stop), np.diff(self.indptr[start : stop + 1]))
        target = self.indices[self.indptr[start] : self.indptr[stop]]
        return np.stack([source, target])[:, source < target]

    def _array(self, name: str, dtype: type, *shape: int) -> np.ndarray:
        return open_array(self.path / f"{name}.npy", shape, dtype)

    def __reduce__(self) -> tuple[Callable[..., Any], tuple[Path]]:
        # Another process maps the files itself, so the graph is never shipped.
        return GraphStore, (self.path,)

    def __repr__(self) -> str:
        return f"GraphStore({self.name!r}, nodes={self.num_nodes}, edges={self.num_edges})"


def suits_sparse(width: int, share_non_zero: float) -> bool:
    """Whether features are stored as CSR. Narrow ones are quick either way, and dense ones can be centred."""
    return width >= 64 and share_non_zero < 0.2


def is_store(path: str | os.PathLike[str]) -> bool:
    return os.path.isfile(Path(path).expanduser() / MANIFEST)  # noqa: PTH113 (false, not an error, if too long)
