"""Label-free pre-training. Each method yields embeddings along the way, which is its search over epochs."""

from collections.abc import Callable
from typing import Any

import numpy as np
import scipy.sparse as sp
import torch
import torch.nn.functional as F
from torch import Tensor
from torch.nn import Module, ModuleList
from torch_geometric.nn import GAE, MLP, VGAE, DeepGraphInfomax

from pgcl_dist.bench.baselines.layers import GINEncoder, SparseGCNConv
from pgcl_dist.bench.baselines.sparse import SparseMatrix, as_operand
from pgcl_dist.bench.baselines.training_free import Variants
from pgcl_dist.bench.baselines.whole_graph import WholeGraph, gcn_normalized, with_self_loops
from pgcl_dist.errors import PGCLError

Pretext = tuple[Module, Callable[[], Tensor], Callable[[], Tensor]]
"""A model, its loss on a fresh batch, and its embeddings of all instances."""


def _trained(method: Callable[..., Pretext]) -> Callable[..., Variants]:
    def train(graph: WholeGraph, learning_rate: float, checkpoints: list[int], **settings: Any) -> Variants:
        model, loss, embed = method(graph, **settings)
        optimizer = torch.optim.Adam(model.parameters(), learning_rate, fused=True)
        for step in range(1, max(checkpoints) + 1):
            optimizer.zero_grad()
            loss().backward()
            optimizer.step()
            if step in checkpoints:
                with torch.no_grad():
                    z = embed()
                yield {"steps": step}, z

    return train


def _edges(graph: WholeGraph) -> Tensor:
    if not graph.store.num_edges:
        raise PGCLError(f"{graph.store.name} has no edges for this baseline to learn from.")
    return torch.from_numpy(graph.store.edges())


def _some(count: int, at_most: int) -> np.ndarray:
    return torch.randperm(count)[:at_most].numpy()


class _AutoEncoder(Module):
    """Two GCN layers. The variational one's second layer gives the mean and the log deviation."""

    def __init__(self, in_channels: int, hidden_channels: int, variational: bool) -> None:
        super().__init__()
        self.variational = variational
        self.first = SparseGCNConv(in_channels, hidden_channels)
        self.second = SparseGCNConv(hidden_channels, hidden_channels // 2 * (1 + variational))

    def forward(self, x: Tensor | SparseMatrix, normalized: SparseMatrix) -> Tensor | tuple[Tensor, ...]:
        z = self.second(self.first(x, normalized).relu_(), normalized)
        return z.chunk(2, dim=1) if self.variational else z


class _InnerProduct(Module):
    """PyG's decoder with `index_select`, whose backward pass is several times quicker than indexing's."""

    def forward(self, z: Tensor, edge_index: Tensor, sigmoid: bool = True) -> Tensor:
        return (z.index_select(0, edge_index[0]) * z.index_select(0, edge_index[1])).sum(1).sigmoid()


@_trained
def autoencoder(graph: WholeGraph, variational: bool, hidden_channels: int) -> Pretext:
    """GAE and VGAE (Kipf and Welling 2016), with as many random pairs as edges for negatives."""
    inputs, edges = (as_operand(graph.x), SparseMatrix(gcn_normalized(graph.adjacency))), _edges(graph)
    encoder = _AutoEncoder(graph.store.num_features, hidden_channels, variational)
    model = (VGAE if variational else GAE)(encoder, _InnerProduct())

    def loss() -> Tensor:
        error = model.recon_loss(
            model.train().encode(*inputs), edges, torch.randint_like(edges, graph.num_nodes)
        )
        return error + model.kl_loss() / graph.num_nodes if variational else error

    return model, loss, lambda: model.eval().encode(*inputs)


def _narrowed(rows: sp.csr_array) -> tuple[np.ndarray, SparseMatrix]:
    """The columns that these rows of an operator read, and the rows with those columns alone."""
    read = np.unique(rows.indices)
    return read, SparseMatrix(rows[:, read])


class _InfomaxEncoder(Module):
    def __init__(self, x: np.ndarray | sp.csr_array, hidden_channels: int) -> None:
        super().__init__()
        self.x, self.conv, self.activation = x, SparseGCNConv(x.shape[1], hidden_channels), torch.nn.PReLU()

    def forward(self, nodes: np.ndarray, normalized: SparseMatrix) -> Tensor:
        return self.activation(self.conv(as_operand(self.x[nodes]), normalized))


@_trained
def dgi(graph: WholeGraph, hidden_channels: int, batch_size: int) -> Pretext:
    """Deep Graph Infomax (Veličković et al. 2018). Each step scores a batch of nodes."""
    normalized, encoder = gcn_normalized(graph.adjacency), _InfomaxEncoder(graph.x, hidden_channels)

    def shuffle_features(nodes: np.ndarray, rows: SparseMatrix) -> tuple[np.ndarray, SparseMatrix]:
        return _some(graph.num_nodes, len(nodes)), rows

    model = DeepGraphInfomax(hidden_channels, encoder, lambda z, *_: z.mean(0).sigmoid(), shuffle_features)

    def loss() -> Tensor:
        return model.loss(*model(*_narrowed(normalized[_some(graph.num_nodes, batch_size)])))

    return model, loss, lambda: encoder(*_narrowed(normalized))


def _without_some_edges(adjacency: sp.csr_array, share: float) -> sp.csr_array:
    upper = sp.triu(adjacency, format="csr")
    upper.data *= (torch.rand(upper.nnz) >= share).numpy()
    return upper + upper.T


def grace_loss(first: Tensor, second: Tensor, temperature: float) -> Tensor:
    """Symmetric InfoNCE, with the other rows of both views as negatives."""
    z = F.normalize(torch.cat([first, second]))
    logits = (z / temperature @ z.T).fill_diagonal_(-torch.inf)
    return F.cross_entropy(logits, torch.arange(len(z)).roll(len(first)))


@_trained
def grace(
    graph: WholeGraph, hidden_channels: int, temperature: float, drop: float, batch_size: int
) -> Pretext:
    """GRACE (Zhu et al. 2020). Each step contrasts a batch of nodes under two whole-graph augmentations."""
    features, width = graph.store.num_features, hidden_channels // 2
    first, second = SparseGCNConv(features, hidden_channels), SparseGCNConv(hidden_channels, width)
    projection = MLP([width] * 3, act="elu", norm=None)

    def encode(nodes: np.ndarray, share: float) -> Tensor:
        normalized = gcn_normalized(_without_some_edges(graph.adjacency, share))
        near, outer = _narrowed(normalized[nodes])
        far, inner = _narrowed(normalized[near])
        h = first(as_operand(graph.x[far]), inner, column_mask=torch.rand(features) >= share).relu_()
        return (second.lin(outer @ h) + second.bias).relu_()

    def loss() -> Tensor:
        nodes = _some(graph.num_nodes, batch_size)
        return grace_loss(projection(encode(nodes, drop)), projection(encode(nodes, drop)), temperature)

    model = ModuleList([first, second, projection])
    return model, loss, lambda: encode(np.arange(graph.num_nodes), 0)


@_trained
def graphcl(
    graph: WholeGraph,
    hidden_channels: int,
    num_layers: int,
    augmentation: str,
    temperature: float,
    drop: float,
    batch_size: int,
) -> Pretext:
    """GraphCL (You et al. 2020) on a set of graphs, which drops `nodes` or `edges`."""
    encoder = GINEncoder(graph.store.num_features, hidden_channels, num_layers)
    projection = MLP([hidden_channels * num_layers] * 3, norm=None)

    def encode(members: sp.csr_array, share: float) -> Tensor:
        nodes = members.indices
        if augmentation == "nodes":
            nodes = nodes[(torch.rand(len(nodes)) >= share).numpy()]
        adjacency = graph.adjacency[nodes][:, nodes]
        if augmentation == "edges":
            adjacency = _without_some_edges(adjacency, share)
        h = encoder(as_operand(graph.x[nodes]), SparseMatrix(with_self_loops(adjacency)))
        return SparseMatrix(members[:, nodes]) @ h

    def loss() -> Tensor:
        members = graph.membership[np.sort(_some(graph.store.num_instances, batch_size))]
        first, second = (F.normalize(projection(encode(members, drop))) for _ in range(2))
        return F.cross_entropy(first @ second.T / temperature, torch.arange(len(first)))

    model = ModuleList([encoder, projection])
    return model, loss, lambda: encode(graph.membership, 0)


@_trained
def graph_prompt(
    graph: WholeGraph, hidden_channels: int, num_layers: int, temperature: float, batch_size: int
) -> Pretext:
    """GraphPrompt's pre-training (Liu et al. 2023): linked nodes' one-hop subgraphs are drawn together."""
    x, closed, edges = as_operand(graph.x), with_self_loops(graph.adjacency), _edges(graph)
    operator, edges = SparseMatrix(closed), torch.cat([edges, edges.flip(0)], dim=1)
    encoder = GINEncoder(graph.store.num_features, hidden_channels, num_layers)

    def loss() -> Tensor:
        pairs = edges[:, torch.randint(edges.shape[1], (batch_size,))]
        triplets = torch.cat([pairs.flatten(), torch.randint(graph.num_nodes, (batch_size,))])
        z = F.normalize(SparseMatrix(closed[triplets.numpy()]) @ encoder(x, operator))
        anchor, linked, unlinked = z.chunk(3)
        return F.softplus((anchor * (unlinked - linked)).sum(1) / temperature).mean()

    readout = SparseMatrix(graph.membership) if graph.store.is_graph_set else operator
    return encoder, loss, lambda: readout @ encoder(x, operator)
