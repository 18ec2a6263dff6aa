"""From a PyG `Data`, dataset or list of graphs to a store in the cache."""

import hashlib
from collections.abc import Iterable, Iterator

import numpy as np
import scipy.sparse as sp
import torch
from torch_geometric.data import Batch, Data, Dataset

from pgcl_dist.errors import PGCLError
from pgcl_dist.graph.labels import UNLABELLED, save_labels
from pgcl_dist.graph.store import VERSION, GraphStore, is_store, suits_sparse
from pgcl_dist.graph.writer import write_store
from pgcl_dist.storage.arrays import row_chunks
from pgcl_dist.storage.files import cache_dir, digest


def store_from_pyg(source: Data | Iterable[Data], name: str = "graph") -> GraphStore:
    """The same content always gives the same store, which is written once."""
    graphs = _as_graphs(source)
    is_set = len(graphs) > 1
    sizes = [_num_nodes(graph) for graph in graphs]
    graph_ptr = np.concatenate([[0], np.cumsum(sizes)])
    edges = np.hstack(
        [_edges(graph, sizes[i], i if is_set else None) + graph_ptr[i] for i, graph in enumerate(graphs)]
    )
    x = _features(graphs)
    y = _labels(graphs, len(graphs) if is_set else sizes[0])

    arrays = [graph_ptr, edges, y, *([x.indptr, x.indices, x.data] if isinstance(x, sp.csr_array) else [x])]
    hashes = [None if a is None else (a.shape, hashlib.sha256(a.ravel().data).hexdigest()) for a in arrays]
    path = cache_dir("stores") / digest(VERSION, name, hashes, None if x is None else x.shape)
    if not is_store(path):
        with write_store(path, name, graph_ptr[-1]) as writer:
            writer.write_edges([edges])
            if is_set:
                writer.write_graph_ptr(graph_ptr)
            if x is not None:
                writer.write_features(_feature_chunks(x))
            if y is not None:
                is_known = y >= 0
                classes, index = np.unique(y[is_known], return_inverse=True)
                compact = np.full(len(y), UNLABELLED)
                compact[is_known] = index
                save_labels(writer.folder, compact, [str(value) for value in classes])
    return GraphStore(path)


def _as_graphs(source: Data | Iterable[Data]) -> list[Data]:
    if isinstance(source, Batch):
        graphs = source.to_data_list()
    else:
        graphs = list(source) if isinstance(source, Dataset | list | tuple) else [source]
    if not graphs:
        raise PGCLError("The dataset holds no graph.")
    for graph in graphs:
        if not isinstance(graph, Data):
            raise PGCLError(f"Expected a PyG Data or a dataset of them, not {type(graph).__name__}.")
    return graphs


def _num_nodes(graph: Data) -> int:
    # PyG's own guess reads the edges only, which loses an isolated last node that has a label.
    if graph.x is not None or "num_nodes" in graph:
        return int(graph.num_nodes)
    from_edges = int(graph.edge_index.max()) + 1 if graph.num_edges else 0
    has_node_labels = isinstance(graph.y, torch.Tensor) and graph.y.numel() > 1
    return max(from_edges, len(graph.y) if has_node_labels else 0)


def _edges(graph: Data, num_nodes: int, position: int | None) -> np.ndarray:
    if graph.edge_index is None and ("adj_t" in graph or "adj" in graph):
        raise PGCLError("The graph holds its edges as a sparse matrix; give them as edge_index.")
    if graph.edge_index is None or graph.edge_index.numel() == 0:
        return np.empty((2, 0), np.int64)
    edges = graph.edge_index.cpu().numpy()
    if edges.ndim != 2 or len(edges) != 2 or edges.dtype.kind not in "iu":
        raise PGCLError(f"edge_index must be [2, E] integers, not {list(edges.shape)} {edges.dtype}.")
    if edges.min() < 0 or edges.max() >= num_nodes:
        where = "" if position is None else f" of graph {position}"
        node = edges.min() if edges.min() < 0 else edges.max()
        raise PGCLError(f"Node id {node} in edge_index{where} is out of range: there are {num_nodes} nodes.")
    return edges.astype(np.int64, copy=False)


def _features(graphs: list[Data]) -> np.ndarray | sp.csr_array | None:
    tables = [None if graph.x is None else torch.as_tensor(graph.x).detach().cpu() for graph in graphs]
    shapes = {(0,) if x is None else tuple(x.shape[1:]) or (1,) for x in tables}
    if len(shapes) > 1 or len(min(shapes)) > 1:
        raise PGCLError(
            f"x must be [nodes, features], equally wide in all graphs; rows are {sorted(shapes)}."
        )
    (width,) = shapes.pop()
    if width == 0:
        return None
    present = [x.float() for x in tables if x is not None]
    if present[0].layout != torch.strided:
        coo = torch.cat([x.to_sparse_coo() for x in present]).coalesce()
        return sp.csr_array((coo.values().numpy(), tuple(coo.indices().numpy())), shape=coo.shape)
    return (torch.cat(present) if len(present) > 1 else present[0]).reshape(-1, width).numpy()


def _feature_chunks(x: np.ndarray | sp.csr_array) -> Iterator[np.ndarray | sp.csr_array]:
    num_rows, width = x.shape
    filled = x.count_nonzero() if isinstance(x, sp.csr_array) else np.count_nonzero(x)
    is_sparse = suits_sparse(width, filled / (num_rows * width))
    for rows in row_chunks(num_rows, width):
        chunk = x[rows]
        if is_sparse:
            yield sp.csr_array(chunk)
        else:
            yield chunk.toarray() if isinstance(chunk, sp.csr_array) else chunk


def _labels(graphs: list[Data], num_instances: int) -> np.ndarray | None:
    """One class per instance, negative where unknown. Other targets are left out: pre-training needs none."""
    if any(graph.y is None for graph in graphs):
        return None
    y = torch.cat([torch.as_tensor(graph.y).detach().cpu().reshape(-1) for graph in graphs])
    y = y.double().nan_to_num(UNLABELLED)
    return y.long().numpy() if len(y) == num_instances and (y == y.round()).all() else None
