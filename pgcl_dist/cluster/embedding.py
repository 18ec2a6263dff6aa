"""Embeds a large graph in blocks of rows, spread over the workers."""

from collections import deque
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import ray

from pgcl_dist.cluster.session import connect
from pgcl_dist.cluster.sharing import SharedFolder
from pgcl_dist.cluster.workers import Workers, plan_workers, wait_for
from pgcl_dist.config import Config
from pgcl_dist.console import say
from pgcl_dist.embedding.cache import save_embeddings
from pgcl_dist.embedding.embeddings import Embeddings
from pgcl_dist.embedding.sampled import embed_rows
from pgcl_dist.errors import PGCLError
from pgcl_dist.graph.store import GraphStore
from pgcl_dist.model.frozen import FrozenEncoder

BLOCK_VALUES = 1 << 24  # of one view


def embed_on_cluster(frozen: FrozenEncoder, store: GraphStore, config: Config) -> Embeddings:
    """Like `embed`. Ray runs the block of a lost worker again."""
    with connect(config.cluster):
        workers = plan_workers(config)
        # After a lost node, pre-training may have finished on fewer workers than were asked for.
        if 0 < (capacity := workers.capacity()) < workers.count:
            say(f"The cluster holds {capacity} of {workers.count} workers. Embedding on {capacity}.")
            workers = replace(workers, count=capacity)
        wait_for(workers, config.cluster.wait_seconds)
        try:
            return save_embeddings(frozen, store, _blocks(frozen, store, workers))
        except PGCLError as error:
            raise getattr(error, "cause", error) from None  # without the remote traceback that Ray adds


def _blocks(frozen: FrozenEncoder, store: GraphStore, workers: Workers) -> Iterator[np.ndarray]:
    """In order, with one block in flight for each worker, so that the driver's memory stays bounded."""
    # Without max_calls=0 Ray would start a new process for every block on a GPU.
    task = ray.remote(num_cpus=workers.cpus, num_gpus=workers.gpus, max_calls=0)(_embed_block)
    encoder, graph, rows = ray.put(frozen), SharedFolder(store.path), range(store.num_instances)
    size = min(-(-len(rows) // workers.count), max(1, BLOCK_VALUES // frozen.encoder.out_channels))
    in_flight: deque[ray.ObjectRef] = deque()
    for start in rows[::size]:
        if len(in_flight) == workers.count:
            yield ray.get(in_flight.popleft())
        in_flight.append(task.remote(encoder, graph, rows[start : start + size], workers))
    while in_flight:
        yield ray.get(in_flight.popleft())


def _embed_block(frozen: FrozenEncoder, graph: SharedFolder, rows: range, workers: Workers) -> np.ndarray:
    return np.concatenate(list(embed_rows(frozen, GraphStore(graph.local()), rows, workers.enter())), axis=1)
