"""Sampling on the CPU: one induced ego subgraph for each centre, and the encoder's batches of them.

Batches are built ahead of their use, by threads for which the kernels free the GIL.
"""

from collections import deque
from collections.abc import Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import replace
from itertools import islice
from typing import NamedTuple

import numba
import numpy as np
import scipy.sparse as sp
import torch
from torch import Tensor

from pgcl_dist.config import SamplerConfig
from pgcl_dist.graph.store import GraphStore
from pgcl_dist.ops.fused import Csr
from pgcl_dist.ops.randomness import kept_columns, to_threshold
from pgcl_dist.ops.scaling import FeatureScaler
from pgcl_dist.ops.streamed import StoredRows
from pgcl_dist.sampling.backends import Graph, node_sampler
from pgcl_dist.sampling.batch import Augmentation, Request
from pgcl_dist.sampling.induce import distinct_nodes, drop_edges, induce, normalised_csr, slots_by_node
from pgcl_dist.sampling.sparse_batch import SparseBatch

DENSE_ABOVE = 0.4  # the share of non-zeros in a batch's rows at which a dense first layer is the faster
MAX_THREADS = 8
BATCHES_PER_PAUSE = 2  # for each thread


class Sample(NamedTuple):
    """The nodes and edges of some subgraphs, without features."""

    ptr: np.ndarray
    """Subgraph `i` owns slots `ptr[i]:ptr[i + 1]`, its centre first."""
    nodes: np.ndarray
    """Each slot's node."""
    batch: np.ndarray
    """Each slot's subgraph."""
    pairs: np.ndarray
    """`[edges, 2]` slots: each edge once."""


class EgoSampler:
    """Draws an induced subgraph around each centre (eq. 3 and 4), or takes whole graphs of a set.

    Training and `EgoLoader` share it. A back end supplies only the sets of nodes, since none of them induces
    a subgraph for each centre.
    """

    def __init__(self, graph: Graph, config: SamplerConfig) -> None:
        self.graph, self.sample_nodes = graph, node_sampler(graph, config)

    def __call__(self, centres: np.ndarray, key: int) -> Sample:
        ptr, nodes = self.sample_nodes(centres, key) if len(centres) else (np.zeros(1, np.int64), centres)
        batch = np.repeat(np.arange(len(centres)), np.diff(ptr))
        return Sample(ptr, nodes, batch, induce(self.graph.indptr, self.graph.indices, ptr, nodes))


class HostSampler:
    """Builds a `SparseBatch` for each request, with scaled features, and moves it to `device`.

    With `streams_features`, only the centres' features are gathered: see `SparseBatch.stored`.
    """

    def __init__(
        self,
        store: GraphStore,
        scaler: FeatureScaler,
        config: SamplerConfig,
        augmentation: Augmentation | None = None,
        device: torch.device | str = "cpu",
        streams_features: bool = False,
    ) -> None:
        self.streams_features = streams_features
        self.store, self.scaler, self.augmentation = store, scaler, augmentation
        self.sample, self.device = EgoSampler(store, config), torch.device(device)

    def inputs(self, requests: Iterable[Request]) -> Iterator[SparseBatch]:
        """The batches of `requests` in order, built ahead by threads."""
        requests, threads = iter(requests), sampling_threads(self.device)
        return self._beside_steps(requests, threads) if threads else self._between_steps(requests)

    def _beside_steps(self, requests: Iterator[Request], threads: int) -> Iterator[SparseBatch]:
        with ThreadPoolExecutor(threads, "pgcl-sampler") as pool:
            ahead: deque[Future[SparseBatch]] = deque()
            for request in requests:
                ahead.append(pool.submit(self.build, request))
                if len(ahead) > threads:
                    yield ahead.popleft().result()
            while ahead:
                yield ahead.popleft().result()

    def _between_steps(self, requests: Iterator[Request]) -> Iterator[SparseBatch]:
        """No core is spare, so training pauses now and then while all its cores build batches."""
        threads = min(MAX_THREADS, torch.get_num_threads())
        with ThreadPoolExecutor(threads, "pgcl-sampler") as pool:
            while group := list(islice(requests, threads * BATCHES_PER_PAUSE)):
                yield from list(pool.map(self.build, group)) if threads > 1 else map(self.build, group)

    def build(self, request: Request) -> SparseBatch:
        """One batch, built on the calling thread."""
        centres, keys = np.array(request.centres, np.int64), request.keys
        ptr, nodes, subgraph, pairs = self.sample(centres, keys.neighbors)
        n_id, slot_node = (centres, nodes) if self.streams_features else distinct_nodes(ptr, nodes)
        batch = SparseBatch(
            n_id=torch.from_numpy(n_id),
            x=_features(self.scaler.rows(self.store.x, n_id)),
            ptr=torch.from_numpy(ptr),
            batch=torch.from_numpy(subgraph),
            slot_node=torch.from_numpy(slot_node),
            adjacency=_csr(*normalised_csr(pairs, len(nodes))),
        )
        if self.augmentation is not None:
            mask, drop = map(to_threshold, self.augmentation)
            kept_pairs = drop_edges(pairs, nodes, centres[subgraph], keys.edges, drop)
            batch = replace(
                batch,
                dropped_adjacency=_csr(*normalised_csr(kept_pairs, len(nodes))),
                kept_columns=torch.from_numpy(kept_columns(keys.columns, self.store.num_features, mask)),
            )
            if self.streams_features:
                return replace(batch, stored=StoredRows(self.store.x, self.scaler))
            node_slots = _csr(*slots_by_node(slot_node, len(n_id)), np.ones(len(nodes), np.float32))
            batch = replace(batch, node_slots=node_slots)
        return batch if self.device.type == "cpu" else batch.to(self.device)


def sampling_threads(device: torch.device) -> int:
    """Threads that build batches while the step runs; with none, they are built between steps.

    On the CPU they only get cores that torch leaves idle. One that displaces a compute thread stalls all
    the others at their next barrier, which costs more than the sampling does.
    """
    busy = torch.get_num_threads()
    if device.type != "cpu":
        return min(MAX_THREADS, max(1, busy // 2))
    idle = numba.config.NUMBA_DEFAULT_NUM_THREADS - busy  # type: ignore[attr-defined]
    return max(0, min(MAX_THREADS, idle, busy // 2))


def _csr(*parts: np.ndarray) -> Csr:
    return Csr(*map(torch.from_numpy, parts))


def _features(rows: np.ndarray | sp.csr_array) -> Tensor | Csr:
    if isinstance(rows, np.ndarray):
        return torch.from_numpy(rows)
    if rows.nnz > DENSE_ABOVE * rows.shape[0] * rows.shape[1]:
        return torch.from_numpy(rows.toarray())
    return _csr(
        rows.indptr.astype(np.int64, copy=False), rows.indices.astype(np.int64, copy=False), rows.data
    )
