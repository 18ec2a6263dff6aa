"""Writes a graph store in chunks, so that the graph need not fit in memory."""

import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import chain
from pathlib import Path

import numpy as np
import scipy.sparse as sp

from pgcl_dist.errors import PGCLError
from pgcl_dist.graph.csr import write_csr
from pgcl_dist.graph.store import FORMAT, MANIFEST, VERSION, GraphStore
from pgcl_dist.storage.arrays import ArrayAppender, open_array
from pgcl_dist.storage.checksums import digest_files, record_checksums
from pgcl_dist.storage.files import atomic_folder
from pgcl_dist.storage.manifests import write_manifest

MAX_NODES = 2**31 - 1


class StoreWriter:
    """Fills `folder`. Labels, ids and the feature preparation are written there by their own modules."""

    def __init__(self, folder: Path, name: str, num_nodes: int) -> None:
        if not 0 < num_nodes <= MAX_NODES:
            raise PGCLError(f"{name} has {num_nodes:,} nodes; a store holds from 1 to {MAX_NODES:,}.")
        self.folder, self.name, self.num_nodes = folder, name, num_nodes
        self.num_edges: int | None = None
        self.num_graphs: int | None = None
        self.num_features = 0
        self.is_sparse = False

    def write_edges(self, chunks: Iterable[np.ndarray]) -> int:
        """`[2, E]` chunks in any order. Returns the number of distinct undirected pairs, less self-loops."""
        self.num_edges = write_csr(self.folder, self.num_nodes, chunks)
        return self.num_edges

    def write_graph_ptr(self, graph_ptr: np.ndarray) -> None:
        """Makes a set: graph `g` owns nodes `graph_ptr[g]:graph_ptr[g + 1]`, and no edge leaves a graph."""
        sizes = np.diff(graph_ptr)
        if not sizes.all():
            raise PGCLError(f"Graph {sizes.argmin()} of {self.name} has no nodes.")
        np.save(self.folder / "graph_ptr.npy", graph_ptr.astype(np.int64))
        self.num_graphs = len(sizes)

    def write_features(self, chunks: Iterable[np.ndarray | sp.sparray]) -> None:
        """Rows in node order: all NumPy (stored dense) or all SciPy (stored sparse). Optional."""
        chunks = iter(chunks)
        first = next(chunks)
        self.num_features, self.is_sparse = first.shape[1], sp.issparse(first)
        write = self._write_sparse if self.is_sparse else self._write_dense
        num_rows = write(chain([first], chunks))
        if num_rows != self.num_nodes:
            raise PGCLError(f"{self.name} has {self.num_nodes:,} nodes but {num_rows:,} rows of features.")

    def share_features(self, store: GraphStore) -> None:
        """Take another store's features, without a copy where both are on one disk."""
        self.num_features, self.is_sparse = store.num_features, store.is_sparse
        self.share_files(store, "x*.npy")

    def share_files(self, store: GraphStore, pattern: str) -> None:
        for source in store.path.glob(pattern):
            try:
                (self.folder / source.name).hardlink_to(source)
            except OSError:
                shutil.copyfile(source, self.folder / source.name)

    def _write_dense(self, chunks: Iterable[np.ndarray]) -> int:
        with ArrayAppender(self.folder / "x.npy", np.float32, (self.num_features,)) as x:
            for chunk in chunks:
                with np.errstate(over="ignore"):
                    rows = np.asarray(chunk, np.float32)
                if not np.isfinite(rows).all():
                    row, column = np.argwhere(~np.isfinite(rows))[0]
                    raise self._not_finite(x.num_rows + row, column, chunk[row, column])
                x.append(rows)
        return x.num_rows

    def _write_sparse(self, chunks: Iterable[sp.sparray]) -> int:
        with (
            ArrayAppender(self.folder / "x_indptr.npy", np.int64) as indptr,
            ArrayAppender(self.folder / "x_indices.npy", np.int32) as indices,
            ArrayAppender(self.folder / "x_values.npy", np.float32) as values,
        ):
            indptr.append(np.zeros(1))
            for chunk in chunks:
                rows = sp.csr_array(chunk, dtype=np.float32, copy=True)
                rows.sum_duplicates()
                rows.eliminate_zeros()
                if not np.isfinite(rows.data).all():
                    entry = np.isfinite(rows.data).argmin()
                    node = indptr.num_rows - 1 + int(rows.tocoo().row[entry])
                    raise self._not_finite(node, rows.indices[entry], rows.data[entry])
                indptr.append(rows.indptr[1:].astype(np.int64) + values.num_rows)
                indices.append(rows.indices)
                values.append(rows.data)
        return indptr.num_rows - 1

    def _not_finite(self, node: int, column: int, value: float) -> PGCLError:
        return PGCLError(
            f"Feature {column} of node {node} in {self.name} is {value}. "
            "Features must be finite float32 numbers: fill in or drop NaN and infinite values."
        )

    def finish(self) -> None:
        if self.num_edges is None:
            self.write_edges([])
        is_structural = self.num_features == 0
        if is_structural:
            indptr, indices = open_array(self.folder / "indptr.npy"), open_array(self.folder / "indices.npy")
            self.is_sparse = False
            from pgcl_dist.graph.structural import structural_features  # it loads torch

            self.write_features(structural_features(indptr, indices, self.num_graphs is None, self.folder))
        content = chain(*(sorted(self.folder.glob(name)) for name in ("ind*.npy", "x*.npy", "graph_ptr.npy")))
        manifest = {
            "name": self.name,
            "num_nodes": self.num_nodes,
            "num_edges": self.num_edges,
            "num_features": self.num_features,
            "num_graphs": self.num_graphs,
            "sparse_features": self.is_sparse,
            "structural_features": is_structural,
            "fingerprint": digest_files(*content),
        }
        write_manifest(self.folder / MANIFEST, FORMAT, VERSION, manifest)
        record_checksums(self.folder)


@contextmanager
def write_store(path: Path, name: str, num_nodes: int, replace: bool = False) -> Iterator[StoreWriter]:
    """The store appears at `path`, whole, when the block ends. With no features it gets structural ones."""
    with atomic_folder(path, replace) as folder:
        writer = StoreWriter(folder, name, int(num_nodes))
        yield writer
        writer.finish()
