"""Embeds a large graph in blocks of rows, spread over the workers."""

from collections import deque
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import ray
from ray.exceptions import RayActorError

from pgcl_dist.cluster.session import connect
from pgcl_dist.cluster.sharing import SharedFolder
from pgcl_dist.cluster.workers import Workers, plan_workers, wait_for
from pgcl_dist.config import Config
from pgcl_dist.console import say
from pgcl_dist.embedding.cache import save_embeddings
from pgcl_dist.embedding.embeddings import Embeddings
from pgcl_dist.embedding.sampled import RowEmbedder
from pgcl_dist.errors import PGCLError
from pgcl_dist.graph.store import GraphStore
from pgcl_dist.model.frozen import FrozenEncoder

BLOCK_VALUES = 1 << 24  # of one view


def embed_on_cluster(frozen: FrozenEncoder, store: GraphStore, config: Config) -> Embeddings:
    """Like `embed`. After a lost worker it goes on from the first block that is missing."""
    with connect(config.cluster):
        try:
            return save_embeddings(frozen, store, _blocks(frozen, store, config))
        except PGCLError as error:
            raise getattr(error, "cause", error) from None  # without the remote traceback that Ray adds


def _blocks(frozen: FrozenEncoder, store: GraphStore, config: Config) -> Iterator[np.ndarray]:
    planned, rows = plan_workers(config), range(store.num_instances)
    size = min(-(-len(rows) // planned.count), max(1, BLOCK_VALUES // frozen.encoder.out_channels))
    missing = deque(rows[start : start + size] for start in rows[::size])
    for _ in range(config.cluster.max_failures + 1):
        workers = planned
        if 0 < (capacity := planned.capacity()) < planned.count:
            say(f"The cluster holds {capacity} of {planned.count} workers. Embedding on {capacity}.")
            workers = replace(planned, count=capacity)
        wait_for(workers, config.cluster.wait_seconds)
        try:
            yield from _embed_missing(frozen, SharedFolder(store.path), missing, workers)
            return
        except RayActorError as error:
            say("A worker was lost while embedding.")
            reason = error
    raise PGCLError(f"The workers failed {config.cluster.max_failures + 1} times while embedding.\n{reason}")


def _embed_missing(
    frozen: FrozenEncoder, graph: SharedFolder, missing: deque[range], workers: Workers
) -> Iterator[np.ndarray]:
    """In order, with one block in flight for each worker, so that the driver's memory stays bounded."""
    # With retries, a silent worker counts as lost only once Ray knows the fate of its node.
    actor: Any = ray.remote(num_cpus=workers.cpus, num_gpus=workers.gpus, max_task_retries=-1)(_BlockEmbedder)
    actors = deque(actor.remote(frozen, graph, workers) for _ in range(min(workers.count, len(missing))))
    in_flight: deque[ray.ObjectRef] = deque()
    try:
        while missing:
            while len(in_flight) < min(len(actors), len(missing)):
                in_flight.append(actors[0].embed.remote(missing[len(in_flight)]))
                actors.rotate()
            yield ray.get(in_flight.popleft())
            missing.popleft()
    finally:
        for one in actors:
            ray.kill(one)


class _BlockEmbedder:
    """An actor, so that a worker keeps its card, and the graph on it, from block to block."""

    def __init__(self, frozen: FrozenEncoder, graph: SharedFolder, workers: Workers) -> None:
        self._frozen, self._graph, self._device = frozen, graph, workers.enter()
        self._embedder: RowEmbedder | None = None

    def embed(self, rows: range) -> np.ndarray:
        if self._embedder is None:  # not earlier: an error in `__init__` would look like a lost worker
            self._embedder = RowEmbedder(self._frozen, GraphStore(self._graph.local()), self._device)
        return np.concatenate(list(self._embedder.chunks(rows)), axis=1)
