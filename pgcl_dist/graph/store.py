"""The graph store: sorted, symmetric CSR and features, memory-mapped. Labels are in `labels.py`."""

import os
from collections.abc import Callable
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from pgcl_dist.errors import PGCLError, did_you_mean
from pgcl_dist.graph.events import EVENTS, open_events
from pgcl_dist.graph.events import MANIFEST as EVENTS_MANIFEST
from pgcl_dist.graph.feature_files import FINGERPRINT, open_features, open_vectors
from pgcl_dist.graph.node_types import NodeType
from pgcl_dist.graph.relations import RELATION_FILES, Relation, Relations, StoredRelations
from pgcl_dist.storage.arrays import open_array
from pgcl_dist.storage.checksums import CHECKSUMS, digest, digest_files, find_damage, listed_files, remembered
from pgcl_dist.storage.holds import hold
from pgcl_dist.storage.manifests import read_manifest

_FINGERPRINTED = ("indices", "indptr", "x", "x_indices", "x_indptr", "x_values", "graph_ptr")


def content_keys(folder: Path, manifest: dict[str, Any]) -> tuple[str, str]:
    """The fingerprint of the store in `folder`, and the key of all but its ids, labels and vectors."""
    paths = [path for name in _FINGERPRINTED if (path := folder / f"{name}.npy").exists()]
    fingerprint = key = digest_files(*paths)
    if relations := manifest.get("relations"):
        key = digest(key, relations, digest_files(*(folder / name for name in RELATION_FILES)))
    if types := manifest.get("types"):  # which sampling follows
        fingerprint = key = digest(key, [kind["name"] for kind in types], digest_files(folder / NODE_TYPES))
    if "events" in manifest:  # whose summaries an encoder reads
        arrays = sorted((folder / EVENTS).glob("*.npy"))
        fingerprint = key = digest(key, digest_files(folder / EVENTS / EVENTS_MANIFEST, *arrays))
    return fingerprint, key


def check_store(folder: Path, manifest: dict[str, Any], num_instances: int) -> None:
    """Refuse a damaged store before compiled code, which checks no bounds, indexes with its arrays."""
    if (folder / CHECKSUMS).exists():
        damage = find_damage(folder)
    else:  # as after editing its labels by hand
        damage = _graph_damage(folder, manifest) or _label_damage(folder, num_instances)
    if damage:
        raise PGCLError(f"{damage}. Restore the store from a copy, or import it again.")


def _graph_damage(folder: Path, manifest: dict[str, Any]) -> str | None:
    if content_keys(folder, manifest)[0] != manifest["fingerprint"]:
        return f"{folder} is damaged: its edges and features do not match its fingerprint"
    columns, num_features = folder / "x_indices.npy", manifest["num_features"]
    if columns.exists() and int(remembered(columns, _largest)) >= num_features:
        return f"{folder} is damaged: it has more than the {num_features:,} features that it states"
    return None


def _label_damage(folder: Path, num_instances: int) -> str | None:
    """No fingerprint covers the labels, so only impossible ones show."""
    if not (folder / "labels.json").exists():
        return None
    num_classes = len(read_manifest(folder / "labels.json", "label set", 1).get("class_names", ()))
    y = open_array(folder / "labels.npy", (num_instances,), np.int32)
    if y.min() < -1 or y.max() >= num_classes:
        return f"{folder / 'labels.npy'} is damaged: it holds other labels than its {num_classes:,} classes"
    return None


def _largest(path: Path) -> str:
    return str(open_array(path).max(initial=0))


FORMAT, VERSION, MANIFEST = "graph store", 1, "store.json"
RELATED_VERSION = 2  # of a store with types, direction or weights
EVENTS_VERSION = 3  # of one with events
NODE_TYPES = "node_types.npy"
PREPARATION = "preparation"  # a folder: how tables became features. Encoders carry a copy.
_FILE_PATTERNS = ("*.npy", "*.json", "ids.parquet", "schema.yaml", f"{PREPARATION}/*.*", f"{EVENTS}/*.*")


class GraphStore:
    """One graph, or a set of graphs laid end to end.

    `indptr` and `indices` are the symmetric adjacency of its positive edges, which the encoder reads.
    `relations` has the edges as they were given, and `types` and `node_types` say what each node is.
    An *instance* is what gets an embedding and a label: a node, or a graph of a set.
    `x[rows]` gives a NumPy array for dense features and a SciPy CSR array for sparse ones.
    `vectors` has what else describes an instance, by name: its text's embedding, or its fingerprint.
    `events` is None unless its tables had times, or columns on edges.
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
        manifest = read_manifest(self.path / MANIFEST, FORMAT, EVENTS_VERSION)
        try:
            self.name: str = manifest["name"]
            self.num_nodes: int = manifest["num_nodes"]
            self.num_edges: int = manifest["num_edges"]  # undirected pairs
            self.num_features: int = manifest["num_features"]
            self.num_graphs: int | None = manifest["num_graphs"]
            self.is_sparse: bool = manifest["sparse_features"]
            self.has_structural_features: bool = manifest["structural_features"]
            self.fingerprint: str = manifest["fingerprint"]  # of all that an encoder reads
            relations = [Relation(**relation) for relation in manifest.get("relations", ())]
            types = [NodeType(**kind) for kind in manifest.get("types", ())]
        except (KeyError, TypeError) as error:
            raise PGCLError(f"{self.path / MANIFEST} is damaged: it lacks {error}.") from error
        self.content_key: str = manifest.get("content_key", self.fingerprint)  # of all but ids and labels
        self.num_pairs: int = manifest.get("num_pairs", self.num_edges)  # with those of negative edges
        self.types = types or [
            NodeType("", self.num_nodes, self.num_features, self.is_sparse, self.has_structural_features)
        ]
        self.node_types = self._array("node_types", np.uint8, self.num_nodes) if types else None

        self.indptr = self._array("indptr", np.int64, self.num_nodes + 1)
        self.indices = self._array("indices", np.int32, 2 * self.num_edges)
        self.graph_ptr = None
        if self.num_graphs is not None:
            self.graph_ptr = self._array("graph_ptr", np.int64, self.num_graphs + 1)
        self.x = open_features(self.path, self.is_sparse, (self.num_nodes, self.num_features))
        self.vectors = {
            name: open_vectors(self.path, name, origin, self.num_instances)
            for name, origin in manifest.get("vectors", {}).items()
        }
        self.stored_relations = self._relations(relations)
        self.relations: Relations = self.stored_relations
        self.events = (
            open_events(self.path, self.num_nodes, self.node_types) if "events" in manifest else None
        )
        check_store(self.path, manifest, self.num_instances)

    @property
    def is_graph_set(self) -> bool:
        return self.num_graphs is not None

    @property
    def has_molecules(self) -> bool:
        return FINGERPRINT in self.vectors

    @property
    def num_instances(self) -> int:
        return self.num_nodes if self.num_graphs is None else self.num_graphs

    @property
    def fixed_size(self) -> int | None:
        """The size that defaults may follow. None with times: later rows must not shape an earlier answer."""
        return None if self.events and self.events.unit else self.num_instances

    @cached_property
    def ids_key(self) -> str:
        """`content_key`, with the ids."""
        return digest(self.content_key, digest_files(*self.path.glob("ids.parquet")))

    @cached_property
    def files(self) -> list[Path]:
        """All of its files, relative to `path`. A user may keep others there."""
        if (self.path / CHECKSUMS).exists():
            return [*map(Path, listed_files(self.path)), Path(CHECKSUMS)]
        paths = (path for pattern in _FILE_PATTERNS for path in sorted(self.path.glob(pattern)))
        return [path.relative_to(self.path) for path in paths]

    @cached_property
    def files_key(self) -> str:
        """Stands for everything in the store, its ids and labels too."""
        return digest_files(*(self.path / file for file in self.files))

    @property
    def whole(self) -> "GraphStore":
        """The stored graph, of which this one may be a part."""
        return self

    def type_named(self, name: str) -> NodeType:
        names = [kind.name for kind in self.types]
        if name in names:
            return self.types[names.index(name)]
        if self.node_types is None:
            raise PGCLError(f"{self.name} has no node types, and so no type '{name}'.")
        raise PGCLError(
            f"{self.name} has no type '{name}'.{did_you_mean(name, names)} Its types are {', '.join(names)}."
        )

    def is_of(self, names: str, nodes: slice | np.ndarray = slice(None)) -> np.ndarray:
        """Which instances have one of these types, as in `movie` or `user:movie`. Without any, all do."""
        if self.node_types is None or not names:
            return np.broadcast_to(True, self.num_instances)[nodes]
        return np.array([kind.name in names.split(":") for kind in self.types])[self.node_types[nodes]]

    def edges(self, nodes: slice = slice(None)) -> np.ndarray:
        """`[2, E]`: each edge once, as (smaller id, larger id), where the smaller lies in `nodes`."""
        start, stop, _ = nodes.indices(self.num_nodes)
        source = np.repeat(np.arange(start, stop), np.diff(self.indptr[start : stop + 1]))
        target = self.indices[self.indptr[start] : self.indptr[stop]]
        return np.stack([source, target])[:, source < target]

    def _relations(self, listed: list[Relation]) -> StoredRelations:
        if not listed:
            return StoredRelations([Relation(num_positive=self.num_edges)], self.indptr, self.indices)
        indptr = self._array("relation_indptr", np.int64, self.num_nodes * len(listed) + 1)
        indices = self._array("relation_indices", np.int32, int(indptr[-1]))
        return StoredRelations(
            listed, indptr, indices, self._array("relation_weights", np.complex64, len(indices))
        )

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
