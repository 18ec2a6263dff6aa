"""Nodes that a view was fitted on, found again by type and id in a later version of the graph.

Another graph may use the same ids for other nodes. So a few edges are kept as witnesses too.
"""

from collections.abc import Callable
from functools import lru_cache

import numpy as np

from pgcl_dist.console import say
from pgcl_dist.graph.ids import ids_of
from pgcl_dist.graph.link_ends import has_edges
from pgcl_dist.graph.node_keys import find_keys, keys_of
from pgcl_dist.graph.store import GraphStore
from pgcl_dist.ops.rows import sample_ids
from pgcl_dist.views.base import View

NUM_WITNESSES, MIN_FOUND = 256, 0.25


@lru_cache(maxsize=2)  # a cut-out and its whole graph
def keys_in(store: GraphStore) -> np.ndarray:
    return keys_of(ids_of(store))


def anchored(view: View, choose: Callable[[], np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    """The nodes of the view's graph that `choose` gave when it was fitted, and their places among those."""
    store = view.store
    keys = view.fitted("anchors", lambda: keys_in(store)[choose()], np.int64)
    witnesses = view.fitted("witnesses", lambda: keys_in(store)[_some_edges(store)], np.int64)
    graph = view.fitted("graph", lambda: _number_of(store), np.int64)
    is_same = graph == _number_of(store.whole) or _is_version(store.whole, witnesses.tobytes())
    places = find_keys(keys_in(store), keys if is_same else keys[:0])
    return np.flatnonzero(places >= 0), places[places >= 0]


def _number_of(store: GraphStore) -> np.ndarray:
    return np.array([int(store.ids_key[:15], 16)])


def _some_edges(store: GraphStore) -> np.ndarray:
    entries = sample_ids(len(store.indices), NUM_WITNESSES)
    return np.stack([store.indptr.searchsorted(entries, "right") - 1, store.indices[entries]])


@lru_cache(maxsize=1)  # so that it warns once
def _is_version(store: GraphStore, witnesses: bytes) -> bool:
    wanted, ends = np.unique(np.frombuffer(witnesses, np.int64), return_inverse=True)
    places, rows = find_keys(keys_in(store), wanted), np.full(len(wanted), -1)
    rows[places[places >= 0]] = np.flatnonzero(places >= 0)
    pairs = rows[ends].reshape(2, -1)
    found = has_edges(store, *pairs[:, (pairs >= 0).all(0)]).sum()
    if found < MIN_FOUND * pairs.shape[1]:
        say(
            f"Warning: {store.name} has few of the edges of the graph that the prompt was fitted on, so the "
            "views that know nodes by their ids, ties and communities, are left blank."
        )
    return bool(found >= MIN_FOUND * pairs.shape[1])
