"""Label-free baselines that tell a graph's own parts from corrupted or foreign ones."""

from typing import Any

import numpy as np
import scipy.sparse as sp
import torch
import torch.nn.functional as F
from torch import Tensor
from torch.nn import Linear, Module, ModuleList, PReLU, Sequential
from torch_geometric.nn import MLP, DeepGraphInfomax

from pgcl_dist.bench.baselines.layers import GINEncoder, SparseGCNConv
from pgcl_dist.bench.baselines.pretext import Pretext, some_of, trained
from pgcl_dist.bench.baselines.sparse import SparseMatrix, as_operand, narrowed
from pgcl_dist.bench.baselines.whole_graph import WholeGraph, gcn_normalized, with_self_loops
from pgcl_dist.ops.propagation import Adjacency

PAGERANK_ROUNDS, PAGERANK_RESTART = 10, 0.2


class _InfomaxEncoder(Module):
    def __init__(self, x: np.ndarray | sp.csr_array, hidden_channels: int) -> None:
        super().__init__()
        self.x, self.conv, self.activation = x, SparseGCNConv(x.shape[1], hidden_channels), torch.nn.PReLU()

    def forward(self, nodes: np.ndarray, normalized: SparseMatrix) -> Tensor:
        return self.activation(self.conv(as_operand(self.x[nodes]), normalized))


@trained
def dgi(graph: WholeGraph, hidden_channels: int, batch_size: int) -> Pretext:
    """Deep Graph Infomax (Veličković et al. 2018). Each step scores a batch of nodes."""
    normalized, encoder = gcn_normalized(graph.adjacency), _InfomaxEncoder(graph.x, hidden_channels)

    def shuffle_features(nodes: np.ndarray, rows: SparseMatrix) -> tuple[np.ndarray, SparseMatrix]:
        return some_of(graph.num_nodes, len(nodes)), rows

    model = DeepGraphInfomax(hidden_channels, encoder, lambda z, *_: z.mean(0).sigmoid(), shuffle_features)

    def loss() -> Tensor:
        return model.loss(*model(*narrowed(normalized[some_of(graph.num_nodes, batch_size)])))

    return model, loss, lambda: encoder(*narrowed(normalized))


@trained
def mvgrl(graph: WholeGraph, hidden_channels: int, batch_size: int) -> Pretext:
    """MVGRL (Hassani and Khasahmadi 2020): nodes of one view against the summary of the other."""
    adjacency, x = Adjacency(graph.store.indptr, graph.store.indices), graph.x
    layers: list[Any] = [Sequential(Linear(x.shape[1], hidden_channels), PReLU()) for _ in range(2)]
    critic = Linear(hidden_channels, hidden_channels, bias=False)
    columns = as_operand(x.T.tocsr() if isinstance(x, sp.csr_array) else x.T)

    def both_views(near: np.ndarray, far: np.ndarray) -> list[np.ndarray]:
        return [adjacency.propagate(near)[:], adjacency.diffuse(far, PAGERANK_ROUNDS, PAGERANK_RESTART)[:]]

    def loss() -> Tensor:
        nodes, shuffled = some_of(graph.num_nodes, batch_size), some_of(graph.num_nodes, graph.num_nodes)
        # Both operators are symmetric, so their columns for the batch are its rows.
        picked = np.zeros((graph.num_nodes, len(nodes)), np.float32)
        picked[nodes, np.arange(len(nodes))] = 1
        views = list(zip(layers, both_views(picked, picked), strict=True))
        real, fake = (
            [layer((columns @ torch.from_numpy(weights[order])).T) for layer, weights in views]
            for order in (slice(None), shuffled)
        )
        summaries = [critic(h.mean(0).sigmoid()) for h in reversed(real)]
        scores = zip(real, fake, summaries, strict=True)
        return torch.stack([F.softplus(-own @ s) + F.softplus(other @ s) for own, other, s in scores]).mean()

    def embed() -> Tensor:
        spread = both_views(*((as_operand(x) @ layer[0].weight.T).numpy() for layer in layers))
        halves = [layer[1](torch.tensor(h) + layer[0].bias) for layer, h in zip(layers, spread, strict=True)]
        return halves[0] + halves[1]

    return ModuleList([*layers, critic]), loss, embed


@trained
def infograph(graph: WholeGraph, hidden_channels: int, num_layers: int, batch_size: int) -> Pretext:
    """InfoGraph (Sun et al. 2020): a graph's readout tells its own nodes from those of other graphs."""
    encoder = GINEncoder(graph.store.num_features, hidden_channels, num_layers)
    of_node, of_graph = (MLP([hidden_channels * num_layers] * 3, norm=None) for _ in range(2))

    def encode(members: sp.csr_array) -> tuple[Tensor, Tensor]:
        nodes = members.indices
        h = encoder(
            as_operand(graph.x[nodes]), SparseMatrix(with_self_loops(graph.adjacency[nodes][:, nodes]))
        )
        return h, SparseMatrix(members[:, nodes]) @ h

    def loss() -> Tensor:
        members = graph.membership[np.sort(some_of(graph.store.num_instances, batch_size))]
        h, readout = encode(members)
        scores = (readout + of_graph(readout)) @ (h + of_node(h)).T
        is_own = torch.from_numpy(members[:, members.indices].toarray() > 0)
        return F.softplus(-scores[is_own]).mean() + (F.softplus(scores) * ~is_own).sum() / (~is_own).sum()

    return ModuleList([encoder, of_node, of_graph]), loss, lambda: encode(graph.membership)[1]
