"""From PyG's `Data`, `HeteroData`, datasets and lists of graphs to a store in the cache.

With types, a node's id is its position in its type.
"""

import hashlib
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import scipy.sparse as sp
import torch
from torch_geometric.data import Batch, Data, Dataset, HeteroData

from pgcl_dist.console import counted, say
from pgcl_dist.errors import PGCLError
from pgcl_dist.graph.ids import save_ids
from pgcl_dist.graph.labels import (
    UNLABELLED,
    Labels,
    join_labels,
    looks_measured,
    save_labels,
    save_why_unusable,
)
from pgcl_dist.graph.node_types import NodeType, check_name, in_store_columns, laid_out
from pgcl_dist.graph.relations import MAX_WEIGHT, EdgeChunk, Relation
from pgcl_dist.graph.store import RELATED_VERSION, VERSION, GraphStore, suits_sparse
from pgcl_dist.graph.writer import StoreWriter
from pgcl_dist.storage.arrays import row_chunks
from pgcl_dist.storage.cache import cached_folder
from pgcl_dist.storage.checksums import digest


def store_from_pyg(source: Data | Iterable[Data], name: str = "graph", is_plain: bool = False) -> GraphStore:
    """The same content always gives the same store, which is written once.

    Direction and `edge_weight` are kept, unless the graph `is_plain` or one of a set.
    """
    graphs = _as_graphs(source)
    is_set = len(graphs) > 1
    sizes = [_num_nodes(graph) for graph in graphs]
    graph_ptr = np.concatenate([[0], np.cumsum(sizes)])
    edges = np.hstack(
        [_edges(graph, sizes[i], i if is_set else None) + graph_ptr[i] for i, graph in enumerate(graphs)]
    )
    x = node_features(graphs)
    y, unusable = None, []
    try:
        y = class_indices(graphs, name, sizes)
    except PGCLError as error:
        unusable = [str(error)]
        say(f"Warning: the labels of {name} were left out. Pre-training does not need them. {error}")

    arrays = [graph_ptr, edges, y, *([x.indptr, x.indices, x.data] if isinstance(x, sp.csr_array) else [x])]
    weights = None if is_plain or is_set else edge_weights(graphs[0], edges.shape[1])
    is_plain = is_plain or is_set or (weights is None and are_reversed(edges, edges))
    key = digest(
        VERSION, name, hashes(arrays + [weights] * (not is_plain)), None if x is None else x.shape, *unusable
    )

    def write(folder: Path) -> None:
        writer = StoreWriter(folder, name, int(graph_ptr[-1]))
        if is_plain:
            writer.write_edges([edges])
        else:
            writer.write_relations(
                [Relation(is_directed=None, is_weighted=None)], [EdgeChunk(edges, weights)]
            )
            say_direction(writer)
        if is_set:
            writer.write_graph_ptr(graph_ptr)
        if x is not None:
            writer.write_features(feature_chunks(x))
        if y is not None:
            labels = as_labels(y)
            save_labels(folder, labels.y, labels.class_names)
        if unusable:
            save_why_unusable(folder, *unusable)
        writer.finish()

    return GraphStore(cached_folder("graphs", key, write))


def hashes(arrays: list[np.ndarray | None]) -> list[object]:
    return [None if a is None else (a.shape, hashlib.sha256(a.ravel().data).hexdigest()) for a in arrays]


def as_labels(y: np.ndarray) -> Labels:
    classes = np.unique(y[y >= 0])
    return Labels(np.where(y >= 0, classes.searchsorted(y), UNLABELLED), list(map(str, classes)))


def say_direction(writer: StoreWriter) -> None:
    for relation in writer.relations:
        if relation.is_directed and relation.title in writer.reasons:
            edges, reason = f"{relation.title} edges".strip(), writer.reasons[relation.title]
            say(f"The {edges} of {writer.name} were read as directed, because {reason}.")


def are_reversed(one: np.ndarray, other: np.ndarray) -> bool:
    """Whether `other` lists the edges of `one` from their other ends, and each once."""
    keys, others = (np.sort(pairs[0] << 32 | pairs[1]) for pairs in (one, other[::-1]))
    return np.array_equal(keys, others) and bool(np.diff(keys).all())


def edge_weights(edges: Any, count: int) -> np.ndarray | None:
    if (given := getattr(edges, "edge_weight", None)) is None:
        return None
    weights = torch.as_tensor(given).detach().cpu().float().numpy().ravel()
    if len(weights) != count:
        raise PGCLError(f"edge_weight has {len(weights):,} values for {count:,} edges.")
    for edge in np.flatnonzero(~(np.abs(weights) <= MAX_WEIGHT))[:1]:
        raise PGCLError(
            f"edge_weight[{edge}] is {weights[edge]}. Weights must be finite, and at most {MAX_WEIGHT:g}."
        )
    return weights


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


def node_features(graphs: list[Data]) -> np.ndarray | sp.csr_array | None:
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


def feature_chunks(x: np.ndarray | sp.csr_array) -> Iterator[np.ndarray | sp.csr_array]:
    num_rows, width = x.shape
    filled = x.count_nonzero() if isinstance(x, sp.csr_array) else np.count_nonzero(x)
    is_sparse = suits_sparse(width, filled / (num_rows * width))
    for rows in row_chunks(num_rows, width):
        chunk = x[rows]
        if is_sparse:
            yield sp.csr_array(chunk)
        else:
            yield chunk.toarray() if isinstance(chunk, sp.csr_array) else chunk


def class_indices(graphs: list[Data], name: str, sizes: list[int]) -> np.ndarray | None:
    """One class per instance, negative where unknown. Any other target is an error."""
    if all(graph.y is None for graph in graphs):
        return None
    y = _targets(graphs, sizes)
    is_missing = np.isnan(y)
    y = np.where(is_missing, UNLABELLED, y)
    if not np.isfinite(y).all() or (y != y.round()).any():
        example = y[~np.isfinite(y) | (y != y.round())][0]
        raise PGCLError(f"y holds measurements, such as {example:g}. Group them into a few classes.")
    if y.shape[1] > 1:
        y = np.where(is_missing.all(axis=1, keepdims=True), 0, y)
        if not np.isin(y, (0, 1)).all() or (y.sum(axis=1) > 1).any():
            raise PGCLError(
                f"y is multi-label: its {y.shape[1]} columns are not one-hot. Choose one, as in y[:, 0]."
            )
        return np.where(y.any(axis=1), y.argmax(axis=1), UNLABELLED)
    distinct = np.unique(y[~is_missing])
    negative, classes = distinct[distinct < 0], distinct[distinct >= 0]
    if len(negative) > 1 or (len(negative) and len(classes) == 1):
        say(
            f"Warning: a negative y, such as {negative[0]:g} in {name}, means unlabelled. "
            "Number classes from 0."
        )
    if looks_measured(classes):
        say(f"Warning: the y of {name} became {len(classes):,} classes, but looks like measurements.")
    return y[:, 0].astype(np.int64)


def _targets(graphs: list[Data], sizes: list[int]) -> np.ndarray:
    """`y` with one row for each instance."""
    if any(graph.y is None for graph in graphs):
        raise PGCLError("Only some of the graphs have a y. Give the others -1, which means unlabelled.")
    try:
        given = [torch.as_tensor(graph.y).detach().cpu().to_dense().double().numpy() for graph in graphs]
    except (TypeError, ValueError, RuntimeError) as error:
        raise PGCLError("y does not hold numbers. Number the classes from 0.") from error
    if len(graphs) == 1:
        y, count = given[0], sizes[0]
        if y.size and (y.size == count or y.shape[:-1] == (count,)):
            return y.reshape(count, -1)
        raise PGCLError(f"y has the shape {list(y.shape)}, and not one row for each of {count:,} nodes.")
    widths = {y.size for y in given}
    is_per_node = [y.shape[:1] for y in given] == [(size,) for size in sizes]
    if widths != {1} and (is_per_node or len(widths) > 1 or widths == {0}):
        raise PGCLError("A set of graphs needs one y for each graph, and not one for each node.")
    return np.stack([y.ravel() for y in given])


def store_from_hetero(data: HeteroData, name: str = "graph") -> GraphStore:
    """A relation that only lists another's edges in reverse, as `ToUndirected` adds, is left out."""
    edges = _distinct_relations(data)
    sizes = _sizes(data, edges)
    starts = dict(zip(sizes, np.cumsum([0, *sizes.values()]).tolist(), strict=False))
    graphs = {
        kind: Data(x=data[kind].get("x"), y=data[kind].get("y")) if kind in data.node_types else Data()
        for kind in sizes
    }
    features = {kind: node_features([graph]) for kind, graph in graphs.items()}
    labels = {kind: own for kind in sizes if (own := _labels(graphs[kind], kind, sizes[kind]))}
    types = laid_out(
        [replace(_node_type(kind, sizes[kind], features[kind]), has_labels=kind in labels) for kind in sizes]
    )
    chunks = [
        EdgeChunk(pairs + np.array([[starts[relation.source]], [starts[relation.target]]]), weights, number)
        for number, (relation, (pairs, weights)) in enumerate(edges.items())
    ]

    def write(folder: Path) -> None:
        writer = StoreWriter(folder, name, sum(sizes.values()))
        writer.write_types(types, np.repeat(np.arange(len(types)), list(sizes.values())))
        ids = ([pa.array(np.arange(size)).cast(pa.string())] for size in sizes.values())
        save_ids(folder, [], ids, id_codes=all(kind.is_structural for kind in types))
        writer.write_relations(list(edges), chunks)
        say_direction(writer)
        if not all(kind.is_structural for kind in types):
            own = [None if x is None else feature_chunks(x) for x in features.values()]
            rows = (
                in_store_columns(x, kind.num_nodes, kind, types) for x, kind in zip(own, types, strict=True)
            )
            writer.write_features(chain.from_iterable(rows))
        if labels:
            parts = [(slice(starts[kind], starts[kind] + sizes[kind]), own) for kind, own in labels.items()]
            joined = join_labels(parts, writer.num_nodes)
            save_labels(folder, joined.y, joined.class_names)
        writer.finish()

    arrays = [array for chunk in chunks for array in chunk[:2]] + [own.y for own in labels.values()]
    for x in features.values():
        arrays += [x.indptr, x.indices, x.data] if isinstance(x, sp.csr_array) else [x]
    titles, names = [relation.title for relation in edges], [own.class_names for own in labels.values()]
    key = digest(RELATED_VERSION, name, list(map(repr, types)), titles, names, hashes(arrays))
    return GraphStore(cached_folder("graphs", key, write))


Edges = dict[Relation, tuple[np.ndarray, np.ndarray | None]]


def _distinct_relations(data: HeteroData) -> Edges:
    kept: Edges = {}
    # Of two that mirror each other, the one with the weights stays, or else the first.
    for key in sorted(
        data.edge_types, key=lambda key: (key[1].startswith("rev_"), "edge_weight" not in data[key])
    ):
        relation, index = Relation.named(key), data[key].get("edge_index")
        pairs = np.zeros((2, 0), np.int64) if index is None else index.cpu().numpy()
        if index is None or pairs.ndim != 2 or len(pairs) != 2 or pairs.dtype.kind not in "iu":
            raise PGCLError(f"{relation.title} needs an edge_index of [2, E] integers.")
        pairs, weights = pairs.astype(np.int64), edge_weights(data[key], pairs.shape[1])
        is_mirror = any(
            (other.source, other.target) == (relation.target, relation.source)
            and (relation.name == f"rev_{other.name}" or are_reversed(own[0], pairs))
            and (
                weights is None or (own[1] is not None and np.array_equal(np.sort(own[1]), np.sort(weights)))
            )
            for other, own in kept.items()
        )
        if not is_mirror:
            kept[relation] = pairs, weights
    if not kept:
        raise PGCLError("The HeteroData has no edges.")
    return dict(sorted(kept.items(), key=lambda item: item[0].title))


def _sizes(data: HeteroData, edges: Edges) -> dict[str, int]:
    """Of the types that have edges, by name."""
    ends = [
        (r, name, pairs[side])
        for r, (pairs, _) in edges.items()
        for side, name in enumerate((r.source, r.target))
    ]
    sizes = {}
    for kind in sorted({name for _, name, _ in ends}):
        check_name(kind)
        given = data[kind] if kind in data.node_types else {}
        sizes[kind] = max(int(nodes.max(initial=0)) + 1 for _, name, nodes in ends if name == kind)
        if stated := [len(given[key]) for key in ("x", "y") if given.get(key) is not None] or (
            "num_nodes" in given and [given["num_nodes"]]
        ):
            sizes[kind] = int(stated[0])
    for relation, name, nodes in ends:
        for node in nodes[(nodes < 0) | (nodes >= sizes[name])][:1]:
            raise PGCLError(
                f"{name} {node} in {relation.title} is out of range: "
                f"that type has {counted(sizes[name], 'node')}."
            )
    if left_out := sorted(set(data.node_types) - set(sizes)):
        say(f"Warning: no edge leads to the type {', '.join(left_out)}, which was left out.")
    return sizes


def _node_type(name: str, size: int, x: np.ndarray | sp.csr_array | None) -> NodeType:
    if x is None:
        return NodeType(name, size, 0)
    return NodeType(name, size, x.shape[1], sp.issparse(next(feature_chunks(x))), has_table=True)


def _labels(graph: Data, name: str, size: int) -> Labels | None:
    try:
        y = class_indices([graph], name, [size])
    except PGCLError as error:
        say(f"Warning: the labels of {name} were left out. Pre-training does not need them. {error}")
        return None
    return None if y is None else as_labels(y)
