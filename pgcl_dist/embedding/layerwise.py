"""Embeds the whole graph layer by layer: a few sparse products in place of one subgraph a node."""

from copy import deepcopy
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from pgcl_dist.config import ModelConfig
from pgcl_dist.graph.store import GraphStore
from pgcl_dist.model.encoder import Encoder
from pgcl_dist.ops.mapper import RowMapper
from pgcl_dist.ops.propagation import Adjacency
from pgcl_dist.ops.rows import Index, LazyRows, PerDevice, Rows, as_ids, mapped, read
from pgcl_dist.sampling.batch import Pooling, Unconnected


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
