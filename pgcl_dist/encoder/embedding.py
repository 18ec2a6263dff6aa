"""The frozen encoder's output for every node or graph, computed once and then read from the cache."""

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
from pgcl_dist.ops.buffers import release_buffers
from pgcl_dist.ops.propagation import Adjacency
from pgcl_dist.ops.rows import Index, LazyRows, PerDevice, RowMapper, Rows, as_ids, local_mapper, mapped, read
from pgcl_dist.sampling.batch import Pooling, Unconnected
from pgcl_dist.storage.arrays import create_array, open_array, row_chunks
from pgcl_dist.storage.cache import cache_dir, cached_folder
from pgcl_dist.storage.checksums import digest

# What a frozen encoder makes of a graph.

NAMES = ("semantic", "contextual")


@dataclass(frozen=True)
class Embeddings:
    """Both views of every instance (eq. 10 and 14): float32 `[instances, channels]`, often memory-mapped."""

    semantic: np.ndarray
    contextual: np.ndarray
    key: str | None = None
    """Stands for the encoder and the graph in the key of any cache derived from these."""


# Embeds the whole graph layer by layer: a few sparse products in place of one subgraph a node.


def is_layerwise(model: ModelConfig) -> bool:
    """Only a seed's own row is defined without a subgraph around it."""
    return model.embedding == "auto" and model.semantic_readout == model.contextual_readout == "seed"


def layerwise_rows(encoder: Encoder, store: GraphStore, mapper: RowMapper) -> tuple[LazyRows, LazyRows]:
    """Semantic and contextual."""
    adjacency, num_nodes = Adjacency(store.indptr, store.indices, mapper), store.num_nodes
    layers: PerDevice[Any] = PerDevice(lambda device: deepcopy(encoder).to(device).layers)
    scaler, first_weight = encoder.scaler, encoder.get_parameter("layers.0.weight").detach().numpy()

    def projected(depth: int, h: Rows) -> LazyRows:
        return mapped(lambda rows: rows @ layers()[depth].weight, h)

    def layer(depth: int, z: Rows, graph: _Products | None = None) -> LazyRows:
        def compute(index: Index) -> Tensor:
            topology = _Alone() if graph is None else _InGraph(graph, index)
            return layers()[depth](read(z, index), topology, Pooling("seed"), False, False)[0]

        return LazyRows(compute, num_nodes, max(256, 2 * encoder.out_channels))

    def project(index: Index) -> Tensor:
        return scaler.project(store.x, as_ids(index, num_nodes), first_weight)

    first = mapper.collect(LazyRows(project, num_nodes, max(256, store.x.size // num_nodes)))
    semantic: list[Rows] = [layer(0, first)]
    contextual: list[Rows] = [layer(0, first, _Products.of(adjacency, first))]
    for depth in range(1, encoder.config.num_layers):
        semantic.append(layer(depth, projected(depth, semantic[-1])))
        contextual[-1] = mapper.collect(contextual[-1])
        z = mapper.collect(projected(depth, contextual[-1]))
        contextual.append(layer(depth, z, _Products.of(adjacency, z)))
    contextual[-1] = adjacency.diffuse(contextual[-1], encoder.config.smoothing)
    return _side_by_side(semantic), _side_by_side(contextual)


def _side_by_side(layers: list[Rows]) -> LazyRows:
    return mapped(lambda *parts: parts[0] if len(parts) == 1 else torch.hstack(parts), *layers)


@dataclass(frozen=True)
class _Products:
    """Of the adjacency with a layer's input. Only those that the layer reads are ever computed."""

    adjacency: Adjacency
    propagated: LazyRows
    means: LazyRows

    @classmethod
    def of(cls, adjacency: Adjacency, z: Rows) -> "_Products":
        return cls(adjacency, adjacency.propagate(z), adjacency.neighbor_mean(z, is_weighted=False))


class _Alone(Unconnected):
    def pool(self, h: Tensor, pooling: Pooling) -> Tensor:
        return h


class _InGraph(_Alone):
    """Some rows of the whole graph. `h` is always those rows of the layer's input, or its first columns."""

    def __init__(self, products: _Products, index: Index) -> None:
        self.products, self.index = products, index

    def propagate(self, h: Tensor) -> Tensor:
        return read(self.products.propagated, self.index)

    def aggregate(self, h: Tensor, mean: bool) -> Tensor:
        means = read(self.products.means, self.index)[:, : h.shape[1]]
        return (
            means if mean else means * torch.as_tensor(self.products.adjacency.degrees(self.index))[:, None]
        )


# Every instance's embeddings, in whichever way the encoder allows.


def compute_embeddings(
    frozen: FrozenEncoder, store: GraphStore, mapper: RowMapper, folder: Path | None = None
) -> Embeddings:
    """Into files in `folder`, or else as `mapper` keeps its results."""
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


# Embeddings are computed once per encoder and graph, and then read from the cache.

KIND, VERSION = "embeddings", 1


def embed(frozen: FrozenEncoder, store: GraphStore, mapper: RowMapper | None = None) -> Embeddings:
    def fill(folder: Path) -> None:

        compute_embeddings(frozen, store, mapper or local_mapper(store.num_nodes), folder)

    return open_embeddings(cached_folder(KIND, _key(frozen, store), fill))


def embeddings_folder(frozen: FrozenEncoder, store: GraphStore) -> Path:
    return cache_dir(KIND) / _key(frozen, store)


def _key(frozen: FrozenEncoder, store: GraphStore) -> str:
    return digest(VERSION, frozen.key, store.fingerprint)


def open_embeddings(folder: Path) -> Embeddings:
    semantic, contextual = (open_array(folder / f"{name}.npy") for name in NAMES)
    return Embeddings(semantic, contextual, folder.name)
