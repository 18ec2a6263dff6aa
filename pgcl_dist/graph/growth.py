"""New nodes and edges for a store, and the store that has them for good."""

import shutil
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from itertools import chain
from pathlib import Path

import numpy as np
import pyarrow as pa
import scipy.sparse as sp

from pgcl_dist.errors import PGCLError
from pgcl_dist.graph.ids import InstanceIds, has_id_codes, save_ids
from pgcl_dist.graph.labels import UNUSABLE, Labels, has_labels, join_labels, load_labels, save_labels
from pgcl_dist.graph.overlay import GrownRelations
from pgcl_dist.graph.relations import EdgeChunk, Relation
from pgcl_dist.graph.store import GraphStore
from pgcl_dist.storage.arrays import row_chunks


@dataclass(frozen=True)
class Growth:
    """The new nodes are numbered on from the store's last. Chunks can be read only once."""

    store: GraphStore
    ids: pa.Table
    """`id`, then the store's identifying columns."""
    node_types: np.ndarray
    relations: list[Relation]
    """The store's, of which some may now have weights."""
    edges: Iterable[EdgeChunk]
    features: Iterable[np.ndarray | sp.csr_array]
    """The new nodes' rows, in chunks. Structural features are zeros here."""
    labels: Labels | None
    vectors: Mapping[str, Iterable[np.ndarray]] = field(default_factory=dict)
    """The new nodes' rows of each of the store's `vectors`, in chunks."""

    @property
    def num_nodes(self) -> int:
        """Old and new together."""
        return self.store.num_nodes + len(self.ids)

    @property
    def all_node_types(self) -> np.ndarray | None:
        old = self.store.node_types
        return None if old is None else np.concatenate([old, self.node_types.astype(old.dtype)])


def write_grown(growth: Growth, folder: Path, name: str) -> GraphStore:
    """The old rows come first, and stay as they were."""
    from pgcl_dist.graph.writer import write_store  # it loads torch

    old = growth.store
    with write_store(folder, name, growth.num_nodes) as writer:
        writer.write_relations(growth.relations, _all_edges(growth))
        if (node_types := growth.all_node_types) is not None:
            writer.write_types(old.types, node_types)
        if not old.has_structural_features:  # or else the writer makes them afresh
            parts = row_chunks(old.num_nodes, old.x.size // old.num_nodes)
            writer.write_features(chain((old.x[part] for part in parts), growth.features))
        for kind, own in old.vectors.items():
            kept = (own.rows[part] for part in row_chunks(*own.rows.shape))
            writer.write_vectors(kind, own.origin, chain(kept, growth.vectors[kind]))
        _write_ids(growth, writer.folder)
        _write_labels(growth, writer.folder)
        writer.copy_preparation(old)
    return GraphStore(folder)


def _all_edges(growth: Growth) -> Iterable[EdgeChunk]:
    """The new edges are held in memory only where undirected weights must be added up."""
    old = growth.store.relations
    if all(each.is_directed or not (each.is_weighted or each.num_negative) for each in growth.relations):
        return chain(old.edge_chunks(), growth.edges)
    return GrownRelations(old, growth.relations, list(growth.edges), growth.num_nodes).edge_chunks()


def _write_ids(growth: Growth, folder: Path) -> None:
    from pgcl_dist.graph.structural import has_position_codes  # it loads torch

    old = InstanceIds(growth.store)
    numbers = pa.chunked_array([np.arange(len(old), growth.num_nodes)]).cast(growth.ids["id"].type)
    if not old.is_given and growth.ids["id"].equals(numbers):
        return
    if not old.is_given and has_position_codes(growth.store):
        raise PGCLError(
            f"{growth.store.name} has no features and knows its nodes by number, so new ids must go on "
            f"from {len(old)}, in order."
        )

    def chunks() -> Iterator[list[pa.ChunkedArray]]:
        table = old.details()
        yield from (table[part].columns for part in row_chunks(len(old), 64))
        yield growth.ids.columns

    save_ids(folder, old.detail_names, chunks(), has_id_codes(growth.store.path))


def _write_labels(growth: Growth, folder: Path) -> None:
    store = growth.store
    parts = [(slice(store.num_nodes), load_labels(store))] if has_labels(store) else []
    parts += [(slice(store.num_nodes, None), growth.labels)] if growth.labels else []
    if parts:
        labels = join_labels(parts, growth.num_nodes)
        save_labels(folder, labels.y, labels.class_names)
    elif (store.path / UNUSABLE).is_file():
        shutil.copyfile(store.path / UNUSABLE, folder / UNUSABLE)
