"""New nodes and edges for a store, and the store that has them for good."""

import shutil
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import chain
from pathlib import Path

import numpy as np
import pyarrow as pa
import scipy.sparse as sp

from pgcl_dist.errors import PGCLError
from pgcl_dist.graph.ids import InstanceIds, has_id_codes, save_ids
from pgcl_dist.graph.labels import UNLABELLED, UNUSABLE, Labels, has_labels, load_labels, save_labels
from pgcl_dist.graph.store import PREPARATION, GraphStore
from pgcl_dist.storage.arrays import row_chunks


@dataclass(frozen=True)
class Growth:
    """The new nodes are numbered on from the store's last. Chunks can be read only once."""

    store: GraphStore
    ids: pa.Table
    """`id`, then the store's identifying columns."""
    edges: Iterable[np.ndarray]
    """`[2, E]` chunks."""
    features: Iterable[np.ndarray | sp.csr_array]
    """The new nodes' rows, in chunks. There are none if the store's features are structural."""
    labels: Labels | None

    @property
    def num_nodes(self) -> int:
        """Old and new together."""
        return self.store.num_nodes + len(self.ids)


def write_grown(growth: Growth, folder: Path, name: str) -> GraphStore:
    """The old rows come first, and stay as they were."""
    from pgcl_dist.graph.writer import write_store  # it loads torch

    old = growth.store
    with write_store(folder, name, growth.num_nodes) as writer:
        parts = row_chunks(old.num_nodes, 1 + len(old.indices) // old.num_nodes)
        writer.write_edges(chain(map(old.edges, parts), growth.edges))
        if not old.has_structural_features:  # or else the writer makes them afresh
            parts = row_chunks(old.num_nodes, old.x.size // old.num_nodes)
            writer.write_features(chain((old.x[part] for part in parts), growth.features))
        _write_ids(growth, writer.folder)
        _write_labels(growth, writer.folder)
        if (old.path / PREPARATION).is_dir():
            shutil.copytree(old.path / PREPARATION, writer.folder / PREPARATION)
    return GraphStore(folder)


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
    parts = [(0, load_labels(store))] if has_labels(store) else []
    parts += [(store.num_nodes, growth.labels)] if growth.labels else []
    if not parts:
        if (store.path / UNUSABLE).is_file():
            shutil.copyfile(store.path / UNUSABLE, folder / UNUSABLE)
        return
    names = parts[0][1].class_names
    if unseen := set(parts[-1][1].class_names) - set(names):
        names = sorted([*names, *unseen])
    y, place = np.full(growth.num_nodes, UNLABELLED, np.int32), {name: i for i, name in enumerate(names)}
    for start, labels in parts:
        # `UNLABELLED` is -1, so it finds itself at the end.
        renumbered = np.array([*map(place.get, labels.class_names), UNLABELLED], np.int32)
        y[start : start + len(labels.y)] = renumbered[labels.y]
    save_labels(folder, y, names)
