"""Baselines that pre-train without labels: edge prediction, contrast between augmentations, and infomax.

Each yields its embeddings at several checkpoints, which is its search over epochs.

The layers are PyG's, with their products redone on a constant sparse operator. On Cora, PyG's own GCN layer
takes 4 times as long, its GIN layer 10 times and its link decoder 1.4 times (`benchmarks/baselines.py`).
"""

from collections.abc import Callable
from typing import Any

import numpy as np
import scipy.sparse as sp
import torch
import torch.nn.functional as F
from torch import Tensor
from torch.nn import Linear, Module, ModuleList, PReLU, Sequential
from torch_geometric.nn import GAE, MLP, VGAE, DeepGraphInfomax, GCNConv, GINConv

from pgcl_dist.bench.baselines.classical import Variants
from pgcl_dist.bench.baselines.whole_graph import (
    SparseMatrix,
    WholeGraph,
    as_operand,
    gcn_normalized,
    narrowed,
    row_mean,
    with_self_loops,
)
from pgcl_dist.errors import PGCLError
from pgcl_dist.ops.propagation import Adjacency

PAGERANK_ROUNDS, PAGERANK_RESTART = 10, 0.2


class SparseGCNConv(GCNConv):
    """`GCNConv` on an operator that is already normalised. `column_mask` drops input features."""

    def forward(
        self, x: Tensor | SparseMatrix, normalized: SparseMatrix, column_mask: Tensor | None = None
    ) -> Tensor:
        weight = self.lin.weight if column_mask is None else self.lin.weight * column_mask
        return (normalized @ (x @ weight.T)).add_(self.bias)


class SparseGINConv(GINConv):
    """`GINConv` with batch normalisation, as in GraphCL and GraphPrompt. It projects before it sums."""

    def __init__(self, in_channels: int, out_channels: int) -> None:
        super().__init__(MLP([in_channels, out_channels, out_channels], plain_last=False))

    def forward(self, x: Tensor | SparseMatrix, with_self_loops: SparseMatrix) -> Tensor:
        (first, second), norms = self.nn.lins, self.nn.norms
        h = norms[0](with_self_loops @ (x @ first.weight.T) + first.bias).relu()
        return norms[1](second(h)).relu()


class GINEncoder(torch.nn.Module):
    """Its layers' outputs side by side."""

    def __init__(self, in_channels: int, hidden_channels: int, num_layers: int) -> None:
        super().__init__()
        widths = [in_channels] + [hidden_channels] * (num_layers - 1)
        self.convs = torch.nn.ModuleList(SparseGINConv(width, hidden_channels) for width in widths)

    def forward(self, x: Tensor | SparseMatrix, with_self_loops: SparseMatrix) -> Tensor:
        outputs = []
        for conv in self.convs:
            x = conv(x, with_self_loops)
            outputs.append(x)
        return torch.cat(outputs, dim=1)


Pretext = tuple[Module, Callable[[], Tensor], Callable[[], Tensor]]
"""A model, its loss on a fresh batch, and its embeddings of all instances."""


def pretrained(method: Callable[..., Pretext]) -> Callable[..., Variants]:
    """Turn a function that builds a `Pretext` into one that trains it, and yields its embeddings."""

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


def edges_of(graph: WholeGraph) -> Tensor:
    """The `[2, edges]` pairs to predict. A graph with none is refused."""
    if not graph.store.num_edges:
        raise PGCLError(f"{graph.store.name} has no edges for this baseline to learn from.")
    return torch.from_numpy(graph.store.edges())


def random_subset(count: int, at_most: int) -> np.ndarray:
    """Up to `at_most` of the numbers below `count`, in random order."""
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


class InnerProductDecoder(Module):
    """PyG's decoder with `index_select`, whose backward pass is quicker than indexing's."""

    def forward(self, z: Tensor, edge_index: Tensor, sigmoid: bool = True) -> Tensor:
        return (z.index_select(0, edge_index[0]) * z.index_select(0, edge_index[1])).sum(1).sigmoid()


@pretrained
def autoencoder(graph: WholeGraph, variational: bool, hidden_channels: int) -> Pretext:
    """GAE and VGAE (Kipf and Welling 2016), with as many random pairs as edges for negatives."""
    inputs, edges = (as_operand(graph.x), SparseMatrix(gcn_normalized(graph.adjacency))), edges_of(graph)
    encoder = _AutoEncoder(graph.store.num_features, hidden_channels, variational)
    model = (VGAE if variational else GAE)(encoder, InnerProductDecoder())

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


@pretrained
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
        nodes = random_subset(graph.num_nodes, batch_size)
        return grace_loss(projection(encode(nodes, drop)), projection(encode(nodes, drop)), temperature)

    model = ModuleList([first, second, projection])
    return model, loss, lambda: encode(np.arange(graph.num_nodes), 0)


@pretrained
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
        members = graph.membership[np.sort(random_subset(graph.store.num_instances, batch_size))]
        first, second = (F.normalize(projection(encode(members, drop))) for _ in range(2))
        return F.cross_entropy(first @ second.T / temperature, torch.arange(len(first)))

    model = ModuleList([encoder, projection])
    return model, loss, lambda: encode(graph.membership, 0)


@pretrained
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


@pretrained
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
        pairs = edges[:, random_subset(edges.shape[1], min(batch_size, -(-edges.shape[1] // 2)))]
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


class _InfomaxEncoder(Module):
    def __init__(self, x: np.ndarray | sp.csr_array, hidden_channels: int) -> None:
        super().__init__()
        self.x, self.conv, self.activation = x, SparseGCNConv(x.shape[1], hidden_channels), torch.nn.PReLU()

    def forward(self, nodes: np.ndarray, normalized: SparseMatrix) -> Tensor:
        return self.activation(self.conv(as_operand(self.x[nodes]), normalized))


@pretrained
def dgi(graph: WholeGraph, hidden_channels: int, batch_size: int) -> Pretext:
    """Deep Graph Infomax (Veličković et al. 2018). Each step scores a batch of nodes."""
    normalized, encoder = gcn_normalized(graph.adjacency), _InfomaxEncoder(graph.x, hidden_channels)

    def shuffle_features(nodes: np.ndarray, rows: SparseMatrix) -> tuple[np.ndarray, SparseMatrix]:
        return random_subset(graph.num_nodes, len(nodes)), rows

    model = DeepGraphInfomax(hidden_channels, encoder, lambda z, *_: z.mean(0).sigmoid(), shuffle_features)

    def loss() -> Tensor:
        return model.loss(*model(*narrowed(normalized[random_subset(graph.num_nodes, batch_size)])))

    return model, loss, lambda: encoder(*narrowed(normalized))


@pretrained
def mvgrl(graph: WholeGraph, hidden_channels: int, batch_size: int) -> Pretext:
    """MVGRL (Hassani and Khasahmadi 2020): nodes of one view against the summary of the other."""
    adjacency, x = Adjacency(graph.store.indptr, graph.store.indices), graph.x
    layers: list[Any] = [Sequential(Linear(x.shape[1], hidden_channels), PReLU()) for _ in range(2)]
    critic = Linear(hidden_channels, hidden_channels, bias=False)
    columns = as_operand(x.T.tocsr() if isinstance(x, sp.csr_array) else x.T)

    def both_views(near: np.ndarray, far: np.ndarray) -> list[np.ndarray]:
        return [adjacency.propagate(near)[:], adjacency.diffuse(far, PAGERANK_ROUNDS, PAGERANK_RESTART)[:]]

    def loss() -> Tensor:
        nodes, shuffled = (
            random_subset(graph.num_nodes, batch_size),
            random_subset(graph.num_nodes, graph.num_nodes),
        )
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


@pretrained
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
        members = graph.membership[np.sort(random_subset(graph.store.num_instances, batch_size))]
        h, readout = encode(members)
        scores = (readout + of_graph(readout)) @ (h + of_node(h)).T
        is_own = torch.from_numpy(members[:, members.indices].toarray() > 0)
        return F.softplus(-scores[is_own]).mean() + (F.softplus(scores) * ~is_own).sum() / (~is_own).sum()

    return ModuleList([encoder, of_node, of_graph]), loss, lambda: encode(graph.membership)[1]
