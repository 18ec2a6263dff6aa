"""Writes a graph store in chunks, so that the graph need not fit in memory."""

import shutil
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field, replace
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np
import scipy.sparse as sp

from pgcl_dist.errors import PGCLError
from pgcl_dist.graph import edge_files, feature_files
from pgcl_dist.graph.edge_files import tell_direction
from pgcl_dist.graph.event_files import write_events
from pgcl_dist.graph.events import EVENTS, TABLE_PATTERN, EventContent, EventRows, Events, open_events
from pgcl_dist.graph.ids import Texts, id_ranks, save_ids
from pgcl_dist.graph.labels import Labels, save_labels
from pgcl_dist.graph.node_types import NodeType, stored_as, widened
from pgcl_dist.graph.relations import RELATION_FILES, EdgeChunk, Relation
from pgcl_dist.graph.store import (
    EVENTS_VERSION,
    FORMAT,
    MANIFEST,
    NODE_TYPES,
    PREPARATION,
    RELATED_VERSION,
    VERSION,
    GraphStore,
    content_keys,
)
from pgcl_dist.storage.arrays import open_array, row_chunks
from pgcl_dist.storage.checksums import digest, digest_files, record_checksums
from pgcl_dist.storage.files import atomic_folder, link_or_copy
from pgcl_dist.storage.manifests import write_manifest

MAX_NODES = 2**31 - 1


@dataclass(frozen=True)
class GraphContent:
    """All that a store holds, or all that is added to one. Its chunks can be read only once."""

    num_nodes: int
    relations: Sequence[Relation]
    edges: Iterable[EdgeChunk]
    features: Iterable[np.ndarray | sp.csr_array] | None
    """Rows in node order. Those of a type with structural features are zeros here."""
    ids: Iterable[Sequence[Texts]] | None
    """Chunks of the instances' ids, each followed by a column for each of `details`."""
    details: Sequence[str] = ()
    id_codes: bool = False
    """Whether position codes are drawn from the ids."""
    labels: Labels | None = None
    types: Sequence[NodeType] = ()
    node_types: np.ndarray | None = None
    graph_ptr: np.ndarray | None = None
    vectors: Mapping[str, tuple[str, Iterable[np.ndarray]]] = field(default_factory=dict)
    """By name: what made them, and their rows."""
    events: EventContent | None = None
    """With these, `edges` are not read: they are made from the events."""


class StoreWriter:
    """Fills `folder`, with a whole `GraphContent` or part by part."""

    def __init__(self, folder: Path, name: str, num_nodes: int) -> None:
        if not 0 < num_nodes <= MAX_NODES:
            raise PGCLError(f"{name} has {num_nodes:,} nodes; a store holds from 1 to {MAX_NODES:,}.")
        self.folder, self.name, self.num_nodes = folder, name, num_nodes
        self.num_edges: int | None = None
        self.num_graphs: int | None = None
        self.num_features = self.num_pairs = 0
        self.is_sparse = False
        self.types: list[NodeType] = []
        self.relations: list[Relation] = []
        self._origins: dict[str, str] = {}
        self.reasons: dict[str, str] = {}
        """Why a relation was taken for directed or not, by its title."""
        self.events: Events | None = None
        self.num_moved = 0
        """Of events that were dated before one of their nodes."""

    def write(self, content: GraphContent) -> None:
        if content.node_types is not None:
            self.write_types(content.types, content.node_types)
        if content.graph_ptr is not None:
            self.write_graph_ptr(content.graph_ptr)
        if content.features is not None:
            self.write_features(content.features)
        if content.labels is not None:
            save_labels(self.folder, content.labels.y, content.labels.class_names)
        if content.ids is not None:
            save_ids(self.folder, content.details, content.ids, content.id_codes)
        if content.events is None:
            self.write_relations(content.relations, content.edges)
        else:
            self.write_events(content.relations, content.events)
        for name, (origin, rows) in content.vectors.items():  # last, since a text model takes longest
            self.write_vectors(name, origin, rows)

    def write_edges(self, chunks: Iterable[np.ndarray]) -> None:
        """`[2, E]` chunks in any order, of a graph without relations, direction or weights."""
        self.write_relations([Relation()], map(EdgeChunk, chunks))

    def write_relations(self, listed: Sequence[Relation], chunks: Iterable[EdgeChunk]) -> None:
        """Edges in any order. Write any ids first, since they help to tell an unknown direction."""
        relations = edge_files.write_edge_files(self.folder, self.num_nodes, listed, chunks)
        if relations.weights is None:
            self.num_edges = self.num_pairs = len(relations.indices) // 2
            return
        ranks = cache(partial(id_ranks, self.folder, self.num_nodes))
        for number, relation in enumerate(listed):
            is_directed = relation.source != relation.target or relation.is_directed
            if is_directed is None:
                is_directed, self.reasons[relation.title] = tell_direction(relations, number, ranks)
            relations.listed[number] = replace(relation, is_directed=is_directed)
            if not is_directed:
                edge_files.keep_cancelling_edges(self.folder, relations, number)
            relations.listed[number] = edge_files.measured(relations, number)
        self.num_edges = self.num_pairs = edge_files.write_adjacency(self.folder, relations)
        if any(relation.num_negative for relation in relations.listed):
            self.num_pairs = sum(len(row) for _, row in edge_files.joined_rows(relations, (1, -1))) // 2
        self.relations = [] if relations.is_plain else relations.listed
        for name in RELATION_FILES if relations.is_plain else ():
            (self.folder / name).unlink()

    def write_events(self, listed: Sequence[Relation], content: EventContent) -> None:
        """And the edges that they make. Write any types and ids first."""
        node_types = open_array(self.folder / NODE_TYPES) if self.types else None
        self.num_moved = write_events(self.folder, content, node_types)

        def edges() -> Iterator[EdgeChunk]:
            # Opened for this pass alone, so that what it reads does not stay in memory.
            for number, own in enumerate(open_events(self.folder, self.num_nodes, node_types).relations):
                yield from (chunk.as_edges(number) for chunk in own.chunks())

        self.write_relations(listed, edges())
        self.events = open_events(self.folder, self.num_nodes, node_types)

    def copy_edges(
        self, store: GraphStore, moved: Callable[[np.ndarray], np.ndarray], nodes: np.ndarray | None = None
    ) -> None:
        """Those of `store`, between the pairs that `moved` makes of theirs. One made a self-loop is dropped.

        `nodes` are the store's in their new order, if that is another.
        """
        relations = store.relations
        if store.events is not None:
            self.write_events(relations.listed, _moved_events(store.events, moved, nodes))
            self.share_files(store, f"{EVENTS}/{TABLE_PATTERN}")
            return
        if relations.is_plain:
            parts = row_chunks(store.num_nodes, relations.row_cost)
            self.write_edges(moved(store.edges(part)) for part in parts)
        else:
            chunks = (chunk._replace(pairs=moved(chunk.pairs)) for chunk in relations.edge_chunks())
            self.write_relations(relations.listed, chunks)

    def write_types(self, types: Sequence[NodeType], node_types: np.ndarray) -> None:
        """`types` are `laid_out`. The features may then hold anything for the structural ones."""
        counts = np.bincount(node_types, minlength=len(types)).tolist()
        self.types = [replace(kind, num_nodes=count) for kind, count in zip(types, counts, strict=True)]
        np.save(self.folder / NODE_TYPES, node_types.astype(np.uint8))

    def write_graph_ptr(self, graph_ptr: np.ndarray) -> None:
        """Makes a set: graph `g` owns nodes `graph_ptr[g]:graph_ptr[g + 1]`, and no edge leaves a graph."""
        sizes = np.diff(graph_ptr)
        if not sizes.all():
            raise PGCLError(f"Graph {sizes.argmin()} of {self.name} has no nodes.")
        np.save(self.folder / "graph_ptr.npy", graph_ptr.astype(np.int64))
        self.num_graphs = len(sizes)

    def write_features(self, chunks: Iterable[np.ndarray | sp.sparray]) -> None:
        """Rows in node order: all NumPy (stored dense) or all SciPy (stored sparse). Optional."""
        self.is_sparse, (count, self.num_features) = feature_files.write_features(
            self.folder, self.name, chunks
        )
        if count != self.num_nodes:
            raise PGCLError(f"{self.name} has {self.num_nodes:,} nodes but {count:,} rows of features.")

    def write_vectors(self, name: str, origin: str, chunks: Iterable[np.ndarray]) -> None:
        """A row for each instance."""
        feature_files.write_vectors(self.folder, name, chunks)
        self._origins[name] = origin

    def share_features(self, store: GraphStore) -> None:
        """Take another store's features, without a copy where both are on one disk."""
        self.num_features, self.is_sparse = store.num_features, store.is_sparse
        self.share_files(store, feature_files.PATTERN)

    def share_files(self, store: GraphStore, pattern: str) -> None:
        for source in store.path.glob(pattern):
            link_or_copy(source, self.folder / source.relative_to(store.path))

    def copy_preparation(self, store: GraphStore) -> None:
        if (store.path / PREPARATION).is_dir():
            shutil.copytree(store.path / PREPARATION, self.folder / PREPARATION)

    def finish(self) -> None:
        if self.num_edges is None:
            self.write_edges([])
        is_structural = self.num_features == 0
        if is_structural or any(kind.is_structural for kind in self.types):
            self.write_features(self._with_structural_features())
        manifest: dict[str, Any] = {
            "name": self.name,
            "num_nodes": self.num_nodes,
            "num_edges": self.num_edges,
            "num_features": self.num_features,
            "num_graphs": self.num_graphs,
            "sparse_features": self.is_sparse,
            "structural_features": is_structural,
        }
        related: dict[str, Any] = {}
        if self.relations:
            relations, types = list(map(asdict, self.relations)), list(map(asdict, self.types))
            related = {"num_pairs": self.num_pairs, "relations": relations, "types": types}
        if self.events is not None:
            related["events"] = sum(map(len, self.events.relations))
        manifest["fingerprint"], key = content_keys(self.folder, related)
        if related:
            manifest |= {"content_key": key, **related}
        if self._origins:
            files = digest_files(*sorted(self.folder.glob(feature_files.VECTOR_PATTERN)))
            key = digest(key, self._origins, files)
            manifest |= {"vectors": self._origins, "content_key": key}
        version = EVENTS_VERSION if self.events is not None else RELATED_VERSION if related else VERSION
        write_manifest(self.folder / MANIFEST, FORMAT, version, manifest)
        record_checksums(self.folder)

    def _with_structural_features(self) -> Iterator[np.ndarray | sp.csr_array]:
        from pgcl_dist.graph.structural import has_codes, structural_features  # it loads torch

        indptr, indices = open_array(self.folder / "indptr.npy"), open_array(self.folder / "indices.npy")
        with_position = self.num_graphs is None and all(map(has_codes, self.types))
        rows_of = structural_features(indptr, indices, with_position, self.folder, self.types)
        parts = row_chunks(self.num_nodes, 256 if self.is_sparse else max(256, self.num_features))
        if not self.types:
            return map(rows_of, parts)
        node_types, shape = open_array(self.folder / NODE_TYPES), (self.num_nodes, self.num_features)
        given = self.num_features and feature_files.open_features(self.folder, self.is_sparse, shape)
        for path in list(self.folder.glob(feature_files.PATTERN)):
            path.unlink()  # the maps stay, and so does a store that shares the files
        starts, is_structural = np.array([(kind.start, kind.is_structural) for kind in self.types]).T

        def mixed(part: slice) -> np.ndarray | sp.csr_array:
            own, is_made = node_types[part], is_structural[node_types[part], None] > 0
            rows = widened(rows_of(part) * is_made, starts[own] * is_made[:, 0], self.types[-1].columns.stop)
            if not isinstance(given, int):
                rows = rows + sp.csr_array(given[part]).multiply(~is_made)
            return stored_as(self.is_sparse, rows)

        return map(mixed, parts)


def _moved_events(
    events: Events, moved: Callable[[np.ndarray], np.ndarray], nodes: np.ndarray | None
) -> EventContent:
    def kept(chunk: EventRows) -> EventRows:
        pairs = moved(chunk.pairs)
        return chunk.between(pairs)[(pairs[0] != pairs[1]) | (chunk.sources == chunk.targets)]

    nodes = np.arange(len(events.node_times)) if nodes is None else nodes
    content = events.content_of(nodes, [map(kept, own.chunks()) for own in events.relations])
    # The time of a node's first event would give away one that was dropped.
    by_edges = np.array(events.dated_by_edges)[0 if events.node_types is None else events.node_types[nodes]]
    is_dated_again = by_edges & np.isfinite(content.node_times)
    return replace(content, node_times=np.where(is_dated_again, np.inf, content.node_times))


@contextmanager
def write_store(path: Path, name: str, num_nodes: int, replace: bool = False) -> Iterator[StoreWriter]:
    """The store appears at `path`, whole, when the block ends. With no features it gets structural ones."""
    with atomic_folder(path, replace) as folder:
        writer = StoreWriter(folder, name, int(num_nodes))
        yield writer
        writer.finish()
