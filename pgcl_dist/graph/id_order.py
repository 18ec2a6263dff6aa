"""An imported graph in the order of its ids, so that no answer depends on the order of a table's rows.

Batches, samples and folds all follow positions in a store. The user's own store keeps its table's order;
where that is not the order of the ids, work is done on a sorted copy in the cache, without labels.
"""

from functools import partial
from pathlib import Path

import numpy as np

from pgcl_dist.graph.events import EVENTS, TABLE_PATTERN
from pgcl_dist.graph.ids import InstanceIds, has_id_codes, save_ids
from pgcl_dist.graph.store import PREPARATION, GraphStore
from pgcl_dist.graph.structural import has_position_codes
from pgcl_dist.graph.writer import write_store
from pgcl_dist.storage.arrays import open_array, row_chunks
from pgcl_dist.storage.cache import cached_folder
from pgcl_dist.storage.checksums import digest, digest_files

STORE, LISTED = "store", "listed.npy"


def in_id_order(store: GraphStore) -> tuple[GraphStore, np.ndarray | None]:
    """The sorted store, and where each instance of `store` is in it. None if `store` serves as it is."""
    if not InstanceIds(store).is_given:
        return store, None
    parts = (
        path
        for name in ("ids.*", f"{PREPARATION}/*", f"{EVENTS}/{TABLE_PATTERN}")
        for path in sorted(store.path.glob(name))
    )
    key = digest(store.name, store.content_key, digest_files(*parts))
    folder = cached_folder("sorted", key, partial(_write_sorted, store))
    return (
        (GraphStore(folder / STORE), open_array(folder / LISTED))
        if (folder / STORE).is_dir()
        else (store, None)
    )


def _write_sorted(store: GraphStore, folder: Path) -> None:
    ids = InstanceIds(store)
    order = ids.sorted_rows()
    has_row_codes = has_position_codes(store) and not has_id_codes(store.path)
    if (np.diff(order) == 1).all() and not has_row_codes:
        return
    np.save(folder / LISTED, order.argsort())
    with write_store(folder / STORE, store.name, store.num_nodes) as writer:
        nodes = order
        if store.graph_ptr is not None:
            sizes = np.diff(store.graph_ptr)[order]
            graph_ptr = np.concatenate([[0], sizes.cumsum()])
            nodes = np.repeat(store.graph_ptr[order] - graph_ptr[:-1], sizes) + np.arange(store.num_nodes)
            writer.write_graph_ptr(graph_ptr)
        if store.node_types is not None:
            writer.write_types(store.types, store.node_types[nodes])
        writer.copy_edges(store, nodes.argsort().take, nodes)
        if not store.has_structural_features:  # or else the writer makes them afresh, from the ids
            parts = row_chunks(store.num_nodes, store.x.size // store.num_nodes)
            writer.write_features(store.x[nodes[part]] for part in parts)
        for name, own in store.vectors.items():
            parts = row_chunks(*own.rows.shape)
            writer.write_vectors(name, own.origin, (own.rows[order[part]] for part in parts))
        table = ids.details()
        chunks = (table.take(order[part]).columns for part in row_chunks(len(order), 64))
        save_ids(writer.folder, ids.detail_names, chunks, id_codes=has_position_codes(store))
        writer.copy_preparation(store)
