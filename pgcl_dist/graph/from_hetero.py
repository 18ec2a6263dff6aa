"""From a PyG `HeteroData` to a store with types in the cache. A node's id is its position in its type."""

from dataclasses import replace
from itertools import chain
from pathlib import Path

import numpy as np
import pyarrow as pa
import scipy.sparse as sp
from torch_geometric.data import Data, HeteroData

from pgcl_dist.console import say
from pgcl_dist.errors import PGCLError
from pgcl_dist.graph import from_pyg
from pgcl_dist.graph.ids import save_ids
from pgcl_dist.graph.labels import Labels, join_labels, save_labels
from pgcl_dist.graph.node_types import NodeType, check_name, in_store_columns, laid_out
from pgcl_dist.graph.relations import EdgeChunk, Relation
from pgcl_dist.graph.store import RELATED_VERSION, GraphStore
from pgcl_dist.graph.writer import StoreWriter
from pgcl_dist.storage.cache import cached_folder
from pgcl_dist.storage.checksums import digest


def store_from_hetero(data: HeteroData, name: str = "graph") -> GraphStore:
    """A relation that only lists another's edges in reverse, as `ToUndirected` adds, is left out."""
    edges = _distinct_relations(data)
    sizes = _sizes(data, edges)
    starts = dict(zip(sizes, np.cumsum([0, *sizes.values()]).tolist(), strict=False))
    graphs = {
        kind: Data(x=data[kind].get("x"), y=data[kind].get("y")) if kind in data.node_types else Data()
        for kind in sizes
    }
    features = {kind: from_pyg.node_features([graph]) for kind, graph in graphs.items()}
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
        from_pyg.say_direction(writer)
        if not all(kind.is_structural for kind in types):
            own = [None if x is None else from_pyg.feature_chunks(x) for x in features.values()]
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
    key = digest(RELATED_VERSION, name, list(map(repr, types)), titles, names, from_pyg.hashes(arrays))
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
        pairs, weights = pairs.astype(np.int64), from_pyg.edge_weights(data[key], pairs.shape[1])
        is_mirror = any(
            (other.source, other.target) == (relation.target, relation.source)
            and (relation.name == f"rev_{other.name}" or from_pyg.are_reversed(own[0], pairs))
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
            raise PGCLError(f"{name} {node} in {relation.title} is out of range: there are {sizes[name]}.")
    if left_out := sorted(set(data.node_types) - set(sizes)):
        say(f"Warning: no edge leads to the type {', '.join(left_out)}, which was left out.")
    return sizes


def _node_type(name: str, size: int, x: np.ndarray | sp.csr_array | None) -> NodeType:
    if x is None:
        return NodeType(name, size, 0)
    return NodeType(name, size, x.shape[1], sp.issparse(next(from_pyg.feature_chunks(x))), has_table=True)


def _labels(graph: Data, name: str, size: int) -> Labels | None:
    try:
        y = from_pyg.class_indices([graph], name, [size])
    except PGCLError as error:
        say(f"Warning: the labels of {name} were left out, which pre-training does not mind. {error}")
        return None
    return None if y is None else from_pyg.as_labels(y)
