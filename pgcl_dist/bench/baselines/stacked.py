"""PyG's MLP, GCN, GAT, GraphSAGE and GIN, one copy per task, run in one pass.

PyG's model defines and initialises the parameters, and the tests hold this pass to its outputs and gradients.
Every layer here projects before it aggregates, which is the same function and keeps wide features sparse.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Self

import scipy.sparse as sp
import torch
import torch.nn.functional as F
from torch import Tensor
from torch_geometric import nn as pyg
from torch_geometric.nn.inits import reset
from torch_geometric.utils import softmax

from pgcl_dist.bench.baselines.receptive_field import Hop, ReceptiveField, TaskRows
from pgcl_dist.bench.baselines.sparse import SparseMatrix
from pgcl_dist.bench.baselines.whole_graph import gcn_normalized, row_mean, with_self_loops

GAT_HEADS = 4
Input = Tensor | SparseMatrix


@dataclass(frozen=True)
class Stack:
    """Parameters by their PyG names, with the task first. Linear weights are `[tasks, in, out]`."""

    parameters: dict[str, Tensor]
    dropout: float = 0.0

    @classmethod
    def of_fresh_copies(cls, model: torch.nn.ModuleDict, count: int, dropout: float) -> Self:
        copies = []
        for _ in range(count):
            reset(model)
            copies.append({name: value.detach().clone() for name, value in model.named_parameters()})
        stacked = {
            name: torch.stack([copy[name].T if name.endswith("weight") else copy[name] for copy in copies])
            for name in copies[0]
        }
        return cls({name: value.contiguous().requires_grad_() for name, value in stacked.items()}, dropout)

    def frozen(self, tasks: slice = slice(None)) -> "Stack":
        return Stack({name: value.detach()[tasks] for name, value in self.parameters.items()})

    def project(self, name: str, x: Input, rows: TaskRows) -> Tensor:
        weight = self.parameters[f"{name}.weight"]
        if isinstance(x, SparseMatrix):
            return x @ weight.flatten(0, 1)
        return torch.cat([part @ own for part, own in zip(x.split(rows.sizes), weight.unbind(), strict=True)])

    def shift(self, name: str, h: Tensor, rows: TaskRows) -> Tensor:
        return h + rows.spread(self.parameters[f"{name}.bias"])

    def linear(self, name: str, x: Input, rows: TaskRows) -> Tensor:
        return self.shift(name, self.project(name, x, rows), rows)

    def drop(self, h: Tensor) -> Tensor:
        return F.dropout(h, self.dropout)


def _mlp_layer(stack: Stack, layer: int, x: Input, hop: Hop) -> Tensor:
    name = f"body.lins.{layer}"
    return stack.shift(name, hop.operator @ stack.project(name, x, hop.sources), hop.targets)


def _gcn_layer(stack: Stack, layer: int, x: Input, hop: Hop) -> Tensor:
    name = f"body.convs.{layer}"
    return stack.shift(name, hop.operator @ stack.project(f"{name}.lin", x, hop.sources), hop.targets)


def _sage_layer(stack: Stack, layer: int, x: Input, hop: Hop) -> Tensor:
    name = f"body.convs.{layer}"
    neighbors = hop.operator @ stack.project(f"{name}.lin_l", x, hop.sources)
    own = stack.project(f"{name}.lin_r", x, hop.sources).index_select(0, hop.own)
    return stack.shift(f"{name}.lin_l", neighbors + own, hop.targets)


def _gin_layer(stack: Stack, layer: int, x: Input, hop: Hop) -> Tensor:
    first, second = (f"body.convs.{layer}.nn.lins.{index}" for index in range(2))
    h = stack.shift(first, hop.operator @ stack.project(first, x, hop.sources), hop.targets)
    return stack.linear(second, h.relu(), hop.targets)


def _gat_layer(stack: Stack, layer: int, x: Input, hop: Hop) -> Tensor:
    name, (source, target) = f"body.convs.{layer}", hop.edge_index
    h = stack.project(f"{name}.lin", x, hop.sources).unflatten(1, (GAT_HEADS, -1))
    own = h.index_select(0, hop.own)
    as_source = (h * hop.sources.spread(stack.parameters[f"{name}.att_src"][:, 0])).sum(-1)
    as_target = (own * hop.targets.spread(stack.parameters[f"{name}.att_dst"][:, 0])).sum(-1)
    logits = F.leaky_relu(as_source.index_select(0, source) + as_target.index_select(0, target), 0.2)
    attention = stack.drop(softmax(logits, target, num_nodes=len(own)))
    messages = (attention[..., None] * h.index_select(0, source)).flatten(1)
    out = h.new_zeros(len(own), messages.shape[1]).index_add_(0, target, messages)
    if out.shape[1] != stack.parameters[f"{name}.bias"].shape[1]:  # a layer of classes averages its heads
        out = out.unflatten(1, (GAT_HEADS, -1)).mean(1)
    return stack.shift(name, out, hop.targets)


def _identity(adjacency: sp.csr_array) -> sp.csr_array:
    return sp.eye_array(adjacency.shape[0], format="csr")


@dataclass(frozen=True)
class Architecture:
    model: Callable[..., torch.nn.Module]
    operator: Callable[[sp.csr_array], sp.csr_array]
    layer: Callable[[Stack, int, Input, Hop], Tensor]

    def build(
        self, features: int, hidden: int, layers: int, classes: int, pools: bool
    ) -> torch.nn.ModuleDict:
        """The PyG model; with `pools`, also the linear layer that follows a graph's readout."""
        out = hidden if pools else classes
        body = self.model(in_channels=features, hidden_channels=hidden, num_layers=layers, out_channels=out)
        return torch.nn.ModuleDict({"body": body} | ({"head": pyg.Linear(hidden, classes)} if pools else {}))

    def logits(self, stack: Stack, field: ReceptiveField) -> Tensor:
        """`[tasks, n, classes]`."""
        h = self.layer(stack, 0, field.x, field.hops[0])
        for layer, hop in enumerate(field.hops[1:], 1):
            h = self.layer(stack, layer, stack.drop(h.relu()), hop)
        rows = (field.readout or field.hops[-1]).targets
        if field.readout is not None:
            h = stack.linear("head", field.readout.operator @ h.relu(), rows)
        return h.unflatten(0, (len(rows.sizes), -1))


ARCHITECTURES = {
    "mlp": Architecture(partial(pyg.MLP, norm=None), _identity, _mlp_layer),
    "gcn": Architecture(pyg.GCN, gcn_normalized, _gcn_layer),
    "gat": Architecture(partial(pyg.GAT, heads=GAT_HEADS), with_self_loops, _gat_layer),
    "sage": Architecture(pyg.GraphSAGE, row_mean, _sage_layer),
    "gin": Architecture(pyg.GIN, with_self_loops, _gin_layer),
}
