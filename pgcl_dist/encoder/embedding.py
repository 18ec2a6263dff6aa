"""The frozen encoder's output for every node or graph, computed once and then read from the cache.

With seed readouts the whole graph is embedded layer by layer, in a few sparse products. Any other readout
needs a sampled subgraph for each node.
"""

from copy import deepcopy
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from pgcl_dist.config import ModelConfig
from pgcl_dist.console import progress
from pgcl_dist.encoder.frozen import FrozenEncoder
from pgcl_dist.encoder.model import Encoder
from pgcl_dist.errors import PGCLError
from pgcl_dist.graph.store import GraphStore
from pgcl_dist.ops.devices import release_buffers
from pgcl_dist.ops.propagation import Adjacency
from pgcl_dist.ops.rows import Index, LazyRows, PerDevice, RowMapper, Rows, as_ids, local_mapper, mapped, read
from pgcl_dist.sampling.batch import Pooling, Unconnected
from pgcl_dist.storage.arrays import create_array, open_array, row_chunks
from pgcl_dist.storage.cache import cache_dir, cached_folder
from pgcl_dist.storage.checksums import digest

NAMES = ("semantic", "contextual")
KIND, VERSION = "embeddings", 1


@dataclass(frozen=True)
class Embeddings:
    """Both views of every instance (eq. 10 and 14): float32 `[instances, channels]`, often memory-mapped."""

    semantic: np.ndarray
    contextual: np.ndarray
    key: str | None = None
    """Stands for the encoder and the graph in the key of any cache derived from these."""


def is_layerwise(model: ModelConfig) -> bool:
    """Whether to embed layer by layer. Only a seed's own row is defined without a subgraph around it."""
    return model.embedding == "auto" and model.semantic_readout == model.contextual_readout == "seed"


def layerwise_rows(encoder: Encoder, store: GraphStore, mapper: RowMapper) -> tuple[LazyRows, LazyRows]:
    """The semantic and contextual embeddings, each `[nodes, channels]`.

    Each layer's input is computed here, through `mapper`. The last layer's rows are computed when they are
    read.
    """
    adjacency, num_nodes = Adjacency(store.indptr, store.indices, mapper), store.num_nodes
    layers: PerDevice[Any] = PerDevice(lambda device: deepcopy(encoder).to(device).layers)
    scaler, first_weight = encoder.scaler, encoder.get_parameter("layers.0.weight").detach().numpy()

    def projected(depth: int, h: Rows) -> LazyRows:
        return mapped(lambda rows: rows @ layers()[depth].weight, h)

    def layer(depth: int, z: Rows, with_edges: bool) -> LazyRows:
        products = (adjacency.propagate(z), adjacency.neighbor_mean(z, False)) if with_edges else None

        def compute(index: Index) -> Tensor:
            topology = Unconnected() if products is None else _WholeGraph(adjacency, *products, index)
            return layers()[depth](read(z, index), topology, Pooling("seed"), False, False)[0]

        return LazyRows(compute, num_nodes, max(256, 2 * encoder.out_channels))

    def project(index: Index) -> Tensor:
        return scaler.project(store.x, as_ids(index, num_nodes), first_weight)

    first = mapper.collect(LazyRows(project, num_nodes, max(256, store.x.size // num_nodes)))
    semantic: list[Rows] = [layer(0, first, with_edges=False)]
    contextual: list[Rows] = [layer(0, first, with_edges=True)]
    for depth in range(1, encoder.config.num_layers):
        semantic.append(layer(depth, projected(depth, semantic[-1]), with_edges=False))
        contextual[-1] = mapper.collect(contextual[-1])
        z = mapper.collect(projected(depth, contextual[-1]))
        contextual.append(layer(depth, z, with_edges=True))
    contextual[-1] = adjacency.diffuse(contextual[-1], encoder.config.smoothing)
    return _side_by_side(semantic), _side_by_side(contextual)


def _side_by_side(layers: list[Rows]) -> LazyRows:
    return mapped(lambda *parts: parts[0] if len(parts) == 1 else torch.hstack(parts), *layers)


@dataclass(frozen=True)
class _WholeGraph(Unconnected):
    """The nodes `index` with all their neighbours in the graph.

    The products are those of the layer's whole input, and are computed only if the layer reads them. `h` is
    always the rows `index` of that input, or their first columns.
    """

    adjacency: Adjacency
    propagated: LazyRows
    means: LazyRows
    index: Index

    def propagate(self, h: Tensor) -> Tensor:
        return read(self.propagated, self.index)

    def aggregate(self, h: Tensor, mean: bool) -> Tensor:
        means = read(self.means, self.index)[:, : h.shape[1]]
        return means if mean else means * torch.as_tensor(self.adjacency.degrees(self.index))[:, None]


def compute_embeddings(
    frozen: FrozenEncoder, store: GraphStore, mapper: RowMapper, folder: Path | None = None
) -> Embeddings:
    """Embeds every instance of `store`, past the cache: into files in `folder`, or as `mapper` keeps rows."""
    frozen.check_fits(store)
    paths = [folder and folder / f"{name}.npy" for name in NAMES]
    with mapper.session():
        compute = _by_layers if is_layerwise(frozen.config.model) else _by_subgraphs
        return Embeddings(*compute(frozen, store, mapper, paths))


def _by_layers(
    frozen: FrozenEncoder, store: GraphStore, mapper: RowMapper, paths: list[Path | None]
) -> tuple[np.ndarray, np.ndarray]:
    name = store.name

    def collect(rows: LazyRows, path: Path | None) -> np.ndarray:
        return mapper.collect(mapped(lambda z: _finite(z, name), rows), path)

    semantic, contextual = map(collect, layerwise_rows(frozen.encoder, store, mapper), paths)
    return semantic, contextual


def _by_subgraphs(
    frozen: FrozenEncoder, store: GraphStore, mapper: RowMapper, paths: list[Path | None]
) -> tuple[np.ndarray, np.ndarray]:
    from pgcl_dist.encoder.sampled import sampled_rows

    shape = store.num_instances, frozen.encoder.out_channels
    semantic, contextual = (
        create_array(path, shape) if path else np.empty(shape, np.float32) for path in paths
    )
    ranges = list(row_chunks(store.num_instances, 4 * shape[1]))
    with progress("Embedding", store.num_instances) as advance:
        for part, views in zip(ranges, mapper.map(sampled_rows(frozen, store), ranges, True), strict=True):
            semantic[part], contextual[part] = _finite(torch.tensor(views), store.name).numpy()
            advance(part.stop - part.start)
    release_buffers()
    return semantic, contextual


def _finite(z: torch.Tensor, graph_name: str) -> torch.Tensor:
    if not z.abs().max().isfinite():
        raise PGCLError(f"The embeddings of {graph_name} overflow. Check model.feature_scaling.")
    return z


def embed(frozen: FrozenEncoder, store: GraphStore, mapper: RowMapper | None = None) -> Embeddings:
    """The embeddings of every instance of `store`, from the cache. They are computed on first use."""

    def fill(folder: Path) -> None:
        compute_embeddings(frozen, store, mapper or local_mapper(store.num_nodes), folder)

    return open_embeddings(cached_folder(KIND, _key(frozen, store), fill))


def embeddings_folder(frozen: FrozenEncoder, store: GraphStore) -> Path:
    """Where the cache keeps what `embed` returns. The folder need not exist."""
    return cache_dir(KIND) / _key(frozen, store)


def _key(frozen: FrozenEncoder, store: GraphStore) -> str:
    return digest(VERSION, frozen.key, store.fingerprint)


def open_embeddings(folder: Path) -> Embeddings:
    """Maps the embeddings in a folder of the cache into memory."""
    semantic, contextual = (open_array(folder / f"{name}.npy") for name in NAMES)
    return Embeddings(semantic, contextual, folder.name)
