"""The summaries of each node's events as further features, so that pre-training passes them between nodes.

Every type's summaries are standardised and projected at random onto `CHANNELS`. How is fitted on the graph
that the encoder is trained on, and is kept with the encoder.
"""

import json
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import scipy.sparse as sp
import torch

from pgcl_dist.graph.event_paths import Moments, present
from pgcl_dist.graph.feature_files import open_features, write_features
from pgcl_dist.graph.node_types import stored_as
from pgcl_dist.graph.store import GraphStore
from pgcl_dist.graph.summaries import SAMPLED_MOMENTS, Summaries, column_scales, standardized
from pgcl_dist.ops.randomness import mix
from pgcl_dist.ops.rows import sample_ids
from pgcl_dist.storage.arrays import SparseFeatures, row_chunks
from pgcl_dist.storage.cache import cached_folder
from pgcl_dist.storage.checksums import digest

CHANNELS = 32
"""The encoder gets the summaries of a node's events as this many extra features."""
VERSION, FITTED = 2, "fitted.json"

EventInput = dict[str, dict[str, Any]]
"""For each type, as JSON: its `summaries`, their `fill` and `scales`, and the `size` of a channel."""


class WithEvents(GraphStore):
    """A store with the wider features `x`. It shares all else with `plain`."""

    def __init__(self, plain: GraphStore, x: Any) -> None:
        vars(self).update(vars(plain))
        self.plain, self.x, self.num_features = plain, x, x.shape[1]

    def __reduce__(self) -> tuple[Callable[..., Any], Any]:
        return WithEvents, (self.plain, self.x)


def fit_event_input(store: GraphStore) -> EventInput | None:
    """None for a store without events."""

    def fill(folder: Path) -> None:
        fitted = {kind.name: _fit_type(store, kind.name) for kind in store.types if kind.num_nodes}
        (folder / FITTED).write_text(json.dumps(fitted))

    if store.events is None:
        return None
    return json.loads(
        (cached_folder("event-input", digest(VERSION, store.ids_key), fill) / FITTED).read_text()
    )


def for_training(store: GraphStore) -> GraphStore:
    """`store` as a new encoder reads it."""
    return with_events(store, fit_event_input(store))


def with_events(store: GraphStore, fitted: EventInput | None) -> GraphStore:
    """`store` as the encoder reads it for which `fitted` was made."""
    if fitted is None:
        return store
    if store.whole is not store:  # the part near new nodes, which is in memory and serves one request
        return WithEvents(store, _in_memory(list(_widened(store, fitted))))

    def fill(folder: Path) -> None:
        write_features(folder, store.name, _widened(store, fitted))

    folder = cached_folder("event-input", digest(VERSION, store.ids_key, fitted), fill)
    shape = store.num_nodes, store.num_features + CHANNELS
    return WithEvents(store, open_features(folder, store.is_sparse, shape))


def _in_memory(chunks: list[Any]) -> np.ndarray | SparseFeatures:
    if isinstance(chunks[0], np.ndarray):
        return np.vstack(chunks)
    x = sp.vstack(chunks, format="csr")
    return SparseFeatures(x.indptr.astype(np.int64), x.indices.astype(np.int32), x.data, x.shape)


def _at_present(store: GraphStore, nodes: np.ndarray) -> Moments:
    return Moments(nodes, np.full(len(nodes), max(present(store), present(store.whole))))


def _fit_type(store: GraphStore, name: str) -> dict[str, Any]:
    nodes = np.flatnonzero(store.is_of(name))
    moments = _at_present(store, nodes[sample_ids(len(nodes), SAMPLED_MOMENTS)])
    summaries = Summaries.fit(store, name, moments, with_ids=False)  # an encoder goes where its graph may not
    fill, x = summaries.usual(store, moments), store.x[moments.nodes]
    scales = column_scales(summaries.filled(store, moments, fill), summaries.columns(store))
    # Sparse rows are scaled to length 1, in which the channels are to weigh as much as the features.
    size = np.sqrt((x * x).sum() / len(moments.nodes) / CHANNELS) if store.is_sparse else 1
    return {
        "summaries": summaries.to_json(),
        "fill": fill.tolist(),
        "scales": scales.tolist(),
        "size": float(size) or 1,
    }


def _widened(store: GraphStore, fitted: EventInput) -> Iterator[np.ndarray | sp.csr_array]:
    summaries = {name: Summaries.from_json(own["summaries"]) for name, own in fitted.items()}
    cost = max(store.x.size // store.num_nodes, 256, *(len(own["fill"]) for own in fitted.values()))
    for part in row_chunks(store.num_nodes, cost):
        nodes = np.arange(part.start, part.stop)
        channels = np.zeros((len(nodes), CHANNELS), np.float32)
        for number, (name, own) in enumerate(fitted.items()):
            if (is_own := store.is_of(name, nodes)).any():
                values = summaries[name].filled(
                    store, _at_present(store, nodes[is_own]), np.array(own["fill"], "f")
                )
                z = standardized(torch.from_numpy(values), np.array(own["scales"])).numpy()
                signs = np.sign(mix(mix(number, np.arange(z.shape[1]))[:, None], np.arange(CHANNELS)))
                channels[is_own] = z @ (signs * own["size"] / np.sqrt(len(signs))).astype(np.float32)
        x = store.x[part]
        yield (
            sp.hstack([x, stored_as(True, channels)], "csr") if store.is_sparse else np.hstack([x, channels])
        )
