"""`EgoLoader`: the sampler of pre-training, for a PyG model of one's own.

It is not part of `sampling/`, because its batches carry labels, which sampling may not reach.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import scipy.sparse as sp
import torch
from torch import Tensor
from torch_geometric.data import Data, HeteroData
from torch_geometric.loader import NeighborLoader
from torch_geometric.sampler import BaseSampler, NodeSamplerInput, SamplerOutput
from torch_geometric.transforms import Compose
from torch_geometric.utils import cumsum

from pgcl_dist.config import load_config
from pgcl_dist.console import say
from pgcl_dist.errors import PGCLError
from pgcl_dist.graph.from_pyg import store_from_hetero
from pgcl_dist.graph.labels import has_labels, load_labels
from pgcl_dist.graph.store import GraphStore
from pgcl_dist.sampling.backends import Adjacency
from pgcl_dist.sampling.host import EgoSampler


class EgoLoader(NeighborLoader):
    """A PyG `NeighborLoader` that gives each seed node its own sampled subgraph.

    The subgraph has all the edges among its nodes. Edges are taken as undirected, without self-loops, repeats
    or attributes. `torch.manual_seed` fixes the samples.

    Each batch is a PyG `Data` with `x`, `y` and any other node attributes, and `edge_index`. `batch` gives
    the subgraph of each row, `n_id` its node in the whole graph, and `root_n_id` the row of each seed.
    `input_id` and `batch_size` are as in `NeighborLoader`.

    Args:
        data: One graph, as a PyG `Data` or `HeteroData`, or as a `GraphStore`, which stays memory-mapped. A
            store's `y` is -1 where a node has no label. If there are several types of node, the nodes are
            numbered type by type, in the order of the types' names. A batch then has a `node_type`, and each
            type has its own columns of `x`.
        num_neighbors: How many neighbours to draw for each node, at each hop. -1 takes all.
        batch_size: How many seeds a batch has.
        input_nodes: The seeds, as node indices (which may repeat) or as a mask. By default, all nodes. With
            several types, it may be a type's name, or a pair of a name and the seeds within that type.
        shuffle: Whether each epoch takes the seeds in a new order.
        backend: The sampler to use: `native`, `pyg-lib` or `torch-sparse`.
        seeds_first: Whether the seeds are the first `batch_size` rows, as in any `NeighborLoader`. If not,
            rows are grouped by subgraph, as in a `Batch`: subgraph `i` is `ptr[i]:ptr[i + 1]`, seed first.
        transform: A function that is applied to each batch.
        **options: Options of torch's `DataLoader`, such as `num_workers` and `drop_last`.

    Example:
        >>> loader = EgoLoader(data, [10, 10], batch_size=256, input_nodes=data.train_mask, shuffle=True)
        >>> for batch in loader:
        ...     h = model(batch.x, batch.edge_index)
        ...     subgraphs = global_mean_pool(h, batch.batch)
        ...     loss = F.cross_entropy(subgraphs, batch.y[: batch.batch_size])
    """

    def __init__(
        self,
        data: Data | HeteroData | GraphStore,
        num_neighbors: Sequence[int],
        batch_size: int = 1,
        input_nodes: Tensor | np.ndarray | Sequence[int] | str | tuple[str, Any] | None = None,
        shuffle: bool = False,
        backend: str = "native",
        seeds_first: bool = True,
        transform: Any = None,
        **options: Any,
    ) -> None:
        config = load_config(sampler={"num_neighbors": num_neighbors, "backend": backend}).sampler
        data = store_from_hetero(data) if isinstance(data, HeteroData) else data
        if isinstance(data, GraphStore) and data.node_types is not None:
            input_nodes = _typed_seeds(data, input_nodes)
        sampler = _PygSampler(EgoSampler(_graph_of(data), config), seeds_first)
        transforms = [sampler.locate_seeds, *([transform] if transform else [])]
        if isinstance(data, GraphStore):
            transforms.insert(0, _StoreRows(data))
            data = Data(edge_index=torch.empty(2, 0, dtype=torch.long), num_nodes=data.num_nodes)
        super().__init__(
            data,
            config.num_neighbors,
            input_nodes=None if input_nodes is None else _checked_seeds(input_nodes, data.num_nodes),
            neighbor_sampler=sampler,
            transform=Compose(transforms),
            batch_size=batch_size,
            shuffle=shuffle,
            **options,
        )


class _PygSampler(BaseSampler):
    def __init__(self, sample: EgoSampler, seeds_first: bool) -> None:
        self.sample, self.seeds_first = sample, seeds_first

    def sample_from_nodes(self, index: NodeSamplerInput) -> SamplerOutput:
        key = int(torch.randint(1 << 62, ()))
        ptr, nodes, batch, pairs = map(torch.from_numpy, self.sample(index.node.numpy(), key))
        if self.seeds_first:
            order = torch.ones_like(nodes).index_fill_(0, ptr[:-1], 0).argsort(stable=True)
            nodes, batch, pairs = nodes[order], batch[order], order.argsort()[pairs]
        row, col = torch.cat([pairs, pairs.flip(1)]).T
        return SamplerOutput(nodes, row, col, None, batch, metadata=(index.input_id, None))

    def sample_from_edges(self, index: Any, neg_sampling: Any = None) -> SamplerOutput:
        raise NotImplementedError("Ego subgraphs are drawn around nodes.")

    def locate_seeds(self, batch: Data) -> Data:
        if not self.seeds_first:
            batch.ptr = cumsum(batch.batch.bincount())
        batch.root_n_id = torch.arange(batch.batch_size) if self.seeds_first else batch.ptr[:-1]
        return batch


class _StoreRows:
    """Reads a batch's features and labels from the store."""

    def __init__(self, store: GraphStore) -> None:
        self.store, self.y = store, load_labels(store).y if has_labels(store) else None

    def __call__(self, batch: Data) -> Data:
        n_id = batch.n_id.numpy()
        x = self.store.x[n_id]
        batch.x = torch.from_numpy(x if isinstance(x, np.ndarray) else x.toarray())
        batch.y = None if self.y is None else torch.from_numpy(self.y[n_id]).long()
        if self.store.node_types is not None:
            batch.node_type = torch.from_numpy(self.store.node_types[n_id]).long()
        return batch


def _typed_seeds(store: GraphStore, seeds: Any) -> Any:
    name, among = (
        (seeds, None)
        if isinstance(seeds, str)
        else seeds
        if isinstance(seeds, tuple) and len(seeds) == 2
        else (None, None)
    )
    if not isinstance(name, str):
        return seeds
    nodes = torch.from_numpy(np.flatnonzero(store.is_of(store.type_named(name).name)))
    return nodes if among is None else nodes[_checked_seeds(among, len(nodes))]


def _graph_of(data: Data | GraphStore) -> GraphStore | Adjacency:
    if isinstance(data, GraphStore) and data.graph_ptr is None:
        return data
    if not isinstance(data, Data) or data.edge_index is None:
        raise PGCLError("EgoLoader takes one graph: a PyG Data with an edge_index, or the GraphStore of one.")
    size = data.num_nodes
    edges = _checked_nodes(data.edge_index, size, "edge_index").numpy()
    if edges.ndim != 2 or len(edges) != 2:
        raise PGCLError(f"edge_index must be [2, E], not {list(edges.shape)}.")
    if left_out := sorted(set(data.edge_attrs()) - {"edge_index"}):
        say(f"EgoLoader leaves out the edge attributes {', '.join(left_out)}.")
    one, other = edges[:, edges[0] != edges[1]]
    matrix = sp.csr_array((np.ones(2 * len(one), bool), (np.r_[one, other], np.r_[other, one])), (size, size))
    matrix.sum_duplicates()  # which also sorts the rows
    return Adjacency(matrix.indptr.astype(np.int64), matrix.indices.astype(np.int32))


def _checked_seeds(input_nodes: Any, num_nodes: int) -> Tensor:
    if not isinstance(input_nodes, Tensor):
        input_nodes = np.array(input_nodes)
        if input_nodes.dtype.kind not in "biuf":
            raise PGCLError("input_nodes must be node indices or a mask.")
    seeds = torch.as_tensor(input_nodes).cpu()
    is_mask = seeds.dtype == torch.bool
    if seeds.dim() != 1 or (is_mask and len(seeds) != num_nodes):
        raise PGCLError(
            f"input_nodes must be a list of indices or a mask of {num_nodes} nodes, not {list(seeds.shape)}."
        )
    return seeds if is_mask else _checked_nodes(seeds, num_nodes, "input_nodes")


def _checked_nodes(nodes: Tensor, num_nodes: int, name: str) -> Tensor:
    """The kernels index with these unchecked."""
    if nodes.numel() and nodes.is_floating_point():
        raise PGCLError(f"{name} must hold integers, not {nodes.dtype}.")
    nodes = nodes.cpu().long()
    if len(outside := nodes[(nodes < 0) | (nodes >= num_nodes)]):
        raise PGCLError(f"Node {int(outside[0])} in {name} is out of range: there are {num_nodes} nodes.")
    return nodes
