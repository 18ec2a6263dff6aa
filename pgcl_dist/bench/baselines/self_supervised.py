"""Label-free baselines that predict edges, or contrast two augmentations."""

import numpy as np
import scipy.sparse as sp
import torch
import torch.nn.functional as F
from torch import Tensor
from torch.nn import Module, ModuleList
from torch_geometric.nn import GAE, MLP, VGAE

from pgcl_dist.bench.baselines.layers import GINEncoder, SparseGCNConv
from pgcl_dist.bench.baselines.pretext import Pretext, edges_of, some_of, trained
from pgcl_dist.bench.baselines.sparse import SparseMatrix, as_operand, narrowed
from pgcl_dist.bench.baselines.whole_graph import WholeGraph, gcn_normalized, row_mean, with_self_loops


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


@trained
def autoencoder(graph: WholeGraph, variational: bool, hidden_channels: int) -> Pretext:
    """GAE and VGAE (Kipf and Welling 2016), with as many random pairs as edges for negatives."""
    inputs, edges = (as_operand(graph.x), SparseMatrix(gcn_normalized(graph.adjacency))), edges_of(graph)
    encoder = _AutoEncoder(graph.store.num_features, hidden_channels, variational)
    model = (VGAE if variational else GAE)(encoder, _InnerProduct())

    def loss() -> Tensor:
        error = model.recon_loss(
            model.train().encode(*inputs), edges, torch.randint_like(edges, graph.num_nodes)
        )
        return error + model.kl_loss() / graph.num_nodes if variational else error

    return model, loss, lambda: model.eval().encode(*inputs)


def _without_some_edges(adjacency: sp.csr_array, share: float) -> sp.csr_array:
    upper = sp.triu(adjacency, format="csr")
    upper.data *= (torch.rand(upper.nnz) >= share).numpy()
    return upper + upper.T


def grace_loss(first: Tensor, second: Tensor, temperature: float) -> Tensor:
    """Symmetric InfoNCE, with the other rows of both views as negatives."""
    z = F.normalize(torch.cat([first, second]))
    logits = (z / temperature @ z.T).fill_diagonal_(-torch.inf)
    return F.cross_entropy(logits, torch.arange(len(z)).roll(len(first)))


@trained
def grace(
    graph: WholeGraph, hidden_channels: int, temperature: float, drop: float, batch_size: int
) -> Pretext:
    """GRACE (Zhu et al. 2020). Each step contrasts a batch of nodes under two whole-graph augmentations."""
    features, width = graph.store.num_features, hidden_channels // 2
    first, second = SparseGCNConv(features, hidden_channels), SparseGCNConv(hidden_channels, width)
    projection = MLP([width] * 3, act="elu", norm=None)

    def encode(nodes: np.ndarray, share: float) -> Tensor:
        normalized = gcn_normalized(_without_some_edges(graph.adjacency, share))
        near, outer = narrowed(normalized[nodes])
        far, inner = narrowed(normalized[near])
        h = first(as_operand(graph.x[far]), inner, column_mask=torch.rand(features) >= share).relu_()
        return (second.lin(outer @ h) + second.bias).relu_()

    def loss() -> Tensor:
        nodes = some_of(graph.num_nodes, batch_size)
        return grace_loss(projection(encode(nodes, drop)), projection(encode(nodes, drop)), temperature)

    model = ModuleList([first, second, projection])
    return model, loss, lambda: encode(np.arange(graph.num_nodes), 0)


@trained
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
        members = graph.membership[np.sort(some_of(graph.store.num_instances, batch_size))]
        first, second = (F.normalize(projection(encode(members, drop))) for _ in range(2))
        return F.cross_entropy(first @ second.T / temperature, torch.arange(len(first)))

    model = ModuleList([encoder, projection])
    return model, loss, lambda: encode(graph.membership, 0)


@trained
def graph_prompt(
    graph: WholeGraph, hidden_channels: int, num_layers: int, temperature: float, batch_size: int
) -> Pretext:
    """GraphPrompt's pre-training (Liu et al. 2023): linked nodes' one-hop subgraphs are drawn together."""
    x, closed, edges = as_operand(graph.x), with_self_loops(graph.adjacency), edges_of(graph)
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


@trained
def gppt(graph: WholeGraph, hidden_channels: int, batch_size: int) -> Pretext:
    """GPPT's pre-training (Sun et al. 2022): two GraphSAGE layers predict edges that they cannot see."""
    x, edges = as_operand(graph.x), edges_of(graph)
    widths = graph.store.num_features, hidden_channels
    first, second = (torch.nn.Linear(width, 2 * hidden_channels) for width in widths)

    def encode(mean: SparseMatrix) -> Tensor:
        own, around = (x @ first.weight.T + first.bias).chunk(2, dim=1)
        own, around = second((own + mean @ around).relu()).chunk(2, dim=1)
        return own + mean @ around

    def loss() -> Tensor:
        pairs = edges[:, some_of(edges.shape[1], min(batch_size, -(-edges.shape[1] // 2)))]
        masked = sp.csr_array((np.ones(pairs.shape[1], np.float32), pairs.numpy()), graph.adjacency.shape)
        z = encode(SparseMatrix(row_mean(graph.adjacency - masked - masked.T)))
        anchor, linked, unlinked = (
            z.index_select(0, nodes) for nodes in (*pairs, torch.randint_like(pairs[0], graph.num_nodes))
        )
        return (F.softplus(-(anchor * linked).sum(1)) + F.softplus((anchor * unlinked).sum(1))).mean()

    def structure_tokens() -> Tensor:
        mean = SparseMatrix(row_mean(graph.adjacency))
        z = encode(mean)
        return torch.hstack([z, mean @ z])

    return ModuleList([first, second]), loss, structure_tokens
