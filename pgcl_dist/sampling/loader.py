"""A NeighborLoader that yields one induced ego subgraph per seed (eq. 3-4), or whole graphs."""

from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from itertools import islice
from typing import Any, NamedTuple

import numba
import numpy as np
import scipy.sparse as sp
import torch
from torch import Tensor
from torch_geometric.data import Data
from torch_geometric.loader import NeighborLoader
from torch_geometric.sampler import BaseSampler, NodeSamplerInput, SamplerOutput

from pgcl_dist.config import SamplerConfig
from pgcl_dist.graph.features import FeatureScaler
from pgcl_dist.graph.store import GraphStore
from pgcl_dist.ops.fused import Csr
from pgcl_dist.ops.randomness import StepKeys, embedding_keys, kept_columns, to_threshold
from pgcl_dist.sampling.backends import node_sampler
from pgcl_dist.sampling.induce import distinct_nodes, drop_edges, induce, normalised_csr, slots_by_node
from pgcl_dist.sampling.sparse_batch import SparseBatch

DENSE_ABOVE = 0.4  # the share of non-zeros in a batch's rows at which a dense first layer is the faster
MAX_THREADS = 8
BATCHES_PER_PAUSE = 2  # for each thread


class Request(NamedTuple):
    """All that decides a batch."""

    centres: np.ndarray
    keys: StepKeys


class Augmentation(NamedTuple):
    feature_mask: float
    edge_drop: float


class EgoSampler(BaseSampler):
    """No back end induces a subgraph per seed, so they supply node sets and the edges are found here.

    In its output `row` and `col` hold each edge once, and `metadata` ends with the subgraphs' `ptr`.
    """

    def __init__(self, store: GraphStore, config: SamplerConfig) -> None:
        self.store, self.sample_nodes = store, node_sampler(store, config)

    def sample_from_nodes(self, index: NodeSamplerInput, key: int | None = None) -> SamplerOutput:
        centres = index.node.numpy()
        ptr, nodes = np.zeros(1, np.int64), centres
        if len(centres):
            ptr, nodes = self.sample_nodes(centres, embedding_keys().neighbors if key is None else key)
        row, col = torch.from_numpy(induce(self.store.indptr, self.store.indices, ptr, nodes)).T
        batch = torch.from_numpy(np.repeat(np.arange(len(centres)), np.diff(ptr)))
        return SamplerOutput(torch.from_numpy(nodes), row, col, None, batch, metadata=(index.input_id, ptr))

    def sample_from_edges(self, index: Any, neg_sampling: Any = None) -> SamplerOutput:
        raise NotImplementedError("A link is scored from the embeddings of its two nodes.")


class EgoLoader(NeighborLoader):
    """Yields a `SparseBatch` for `request(n)`, for each `n` in `numbers`.

    The loader's index is a batch number rather than a list of seeds: stock shuffling costs O(N) and never
    tells the sampler the step. Batches are built ahead on threads, which the kernels leave the GIL to.
    """

    def __init__(
        self,
        store: GraphStore,
        scaler: FeatureScaler,
        config: SamplerConfig,
        request: Callable[[int], Request],
        numbers: range,
        augmentation: Augmentation | None = None,
        device: torch.device | str = "cpu",
    ) -> None:
        self.store, self.scaler, self.augmentation = store, scaler, augmentation
        self.request, self.numbers, self.device = request, numbers, torch.device(device)
        super().__init__(
            Data(edge_index=torch.empty(2, 0, dtype=torch.long), num_nodes=store.num_nodes),
            config.num_neighbors,
            input_nodes=torch.zeros(1, dtype=torch.long).expand(len(numbers)),
            neighbor_sampler=EgoSampler(store, config),
            batch_size=None,
            filter_per_worker=True,
            generator=torch.Generator(),
        )

    def collate_fn(self, index: int) -> Request:
        return self.request(self.numbers[index])

    def __iter__(self) -> Iterator[SparseBatch]:
        requests, threads = super().__iter__(), sampling_threads(self.device)
        return self._beside_steps(requests, threads) if threads else self._between_steps(requests)

    def _beside_steps(self, requests: Iterator[Request], threads: int) -> Iterator[SparseBatch]:
        with ThreadPoolExecutor(threads, "pgcl-sampler") as pool:
            ahead: deque[Any] = deque()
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
        centres, keys = np.array(request.centres, np.int64), request.keys
        seeds = NodeSamplerInput(input_id=None, node=torch.from_numpy(centres))
        sample = self.node_sampler.sample_from_nodes(seeds, keys.neighbors)
        nodes, ptr = sample.node.numpy(), sample.metadata[-1]
        pairs = np.stack([sample.row.numpy(), sample.col.numpy()], axis=1)
        n_id, slot_node = distinct_nodes(ptr, nodes)
        batch = SparseBatch(
            n_id=torch.from_numpy(n_id),
            x=_features(self.scaler.rows(self.store, n_id)),
            ptr=torch.from_numpy(ptr),
            batch=sample.batch,
            slot_node=torch.from_numpy(slot_node),
            adjacency=_csr(*normalised_csr(pairs, len(nodes))),
        )
        if self.augmentation is not None:
            mask, drop = map(to_threshold, self.augmentation)
            kept_pairs = drop_edges(pairs, nodes, centres[sample.batch.numpy()], keys.edges, drop)
            batch = replace(
                batch,
                dropped_adjacency=_csr(*normalised_csr(kept_pairs, len(nodes))),
                kept_columns=torch.from_numpy(kept_columns(keys.columns, self.store.num_features, mask)),
                collect=_csr(*slots_by_node(slot_node, len(n_id)), np.ones(len(nodes), np.float32)),
            )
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
