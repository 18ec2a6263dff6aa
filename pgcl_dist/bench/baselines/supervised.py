"""Supervised GNNs, trained afresh on each task's shots and stopped by its validation shots.

PyG's MLP, GCN, GAT, GraphSAGE and GIN define and initialise the parameters. The forward pass is ours, and
runs many tasks' copies at once: on Cora an epoch of PyG's GNN on one task's subgraph takes 9 to 11 times as
long as a task's share here, and the MLP's twice (`benchmarks/baselines.py`). The tests hold the pass to PyG's
outputs and gradients. A layer projects before it aggregates, which keeps wide features sparse.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Self

import numpy as np
import scipy.sparse as sp
import torch
import torch.nn.functional as F
from torch import Tensor
from torch_geometric import nn as pyg
from torch_geometric.nn.inits import reset
from torch_geometric.utils import softmax

from pgcl_dist.bench.baselines.heads import BestSoFar, shot_losses
from pgcl_dist.bench.baselines.whole_graph import (
    SparseMatrix,
    WholeGraph,
    gcn_normalized,
    row_mean,
    with_self_loops,
)

GAT_HEADS = 4
TASKS_AT_ONCE = 10  # more would push the weights and Adam's moments out of the cache
VALIDATE_EVERY = 5
Input = Tensor | SparseMatrix


@dataclass(frozen=True)
class TaskRows:
    """Each row's task, ascending, and its node or graph."""

    task: np.ndarray
    ids: np.ndarray

    @cached_property
    def sizes(self) -> list[int]:
        return np.bincount(self.task).tolist()

    def spread(self, per_task: Tensor) -> Tensor:
        """Each row's copy of its task's parameter."""
        return per_task[0] if len(per_task) == 1 else per_task.index_select(0, torch.from_numpy(self.task))


@dataclass(frozen=True)
class Hop:
    """One step of aggregation, from the rows `sources` to the rows `targets`."""

    sources: TaskRows
    targets: TaskRows
    operator: SparseMatrix

    @cached_property
    def own(self) -> Tensor:
        """Where each target stands among the sources."""
        width = self.sources.ids.max() + 1
        sources, targets = (rows.task * width + rows.ids for rows in (self.sources, self.targets))
        return torch.from_numpy(np.searchsorted(sources, targets))

    @cached_property
    def edge_index(self) -> Tensor:
        target, source = self.operator.matrix.tocoo().coords
        return torch.from_numpy(np.stack([source, target]).astype(np.int64))


@dataclass(frozen=True)
class ReceptiveField:
    """The part of a graph that a few instances' outputs depend on, for many tasks side by side.

    It is exact: weights come from the whole graph's operator, and no neighbour is sampled away.
    """

    x: Tensor | SparseMatrix
    """The first hop's sources. Sparse rows are shifted to columns of their task's own."""
    hops: list[Hop]
    readout: Hop | None


def receptive_field(
    ids: np.ndarray,
    x: np.ndarray | sp.csr_array,
    operator: sp.csr_array,
    num_layers: int,
    readout: sp.csr_array | None = None,
) -> ReceptiveField:
    """The field of `[tasks, n]` nodes, or of graphs where there is a `[graphs, nodes]` readout."""
    rows = TaskRows(np.repeat(np.arange(len(ids)), ids.shape[1]), ids.ravel())
    pooling = None if readout is None else _hop(rows, readout, keep_targets=False)
    rows = rows if pooling is None else pooling.sources
    hops: list[Hop] = []
    for _ in range(num_layers):
        hops.insert(0, _hop(rows, operator, keep_targets=True))
        rows = hops[0].sources
    features = x[rows.ids]
    if isinstance(features, np.ndarray):
        return ReceptiveField(torch.from_numpy(features), hops, pooling)
    columns = features.indices + np.repeat(rows.task, np.diff(features.indptr)) * x.shape[1]
    shifted = sp.csr_array((features.data, columns, features.indptr), (len(rows.ids), len(ids) * x.shape[1]))
    return ReceptiveField(SparseMatrix(shifted), hops, pooling)


def _hop(targets: TaskRows, operator: sp.csr_array, keep_targets: bool) -> Hop:
    width, part = operator.shape[1], operator[targets.ids]
    read = np.repeat(targets.task, np.diff(part.indptr)) * width + part.indices
    keys = np.union1d(read, targets.task * width + targets.ids) if keep_targets else np.unique(read)
    matrix = sp.csr_array((part.data, np.searchsorted(keys, read), part.indptr), (part.shape[0], len(keys)))
    return Hop(TaskRows(*np.divmod(keys, width)), targets, SparseMatrix(matrix))


@dataclass(frozen=True)
class Stack:
    """Several tasks' copies of a model's parameters, by their PyG names and with the task first.

    Linear weights are `[tasks, in, out]`.
    """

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
    """A PyG model, the sparse operator that it aggregates with, and its layer for a `Stack`."""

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


class H2GCN:
    """H2GCN-1 (Zhu et al. 2020), which PyG lacks: a node, its neighbours and theirs, kept apart."""

    def operator(self, adjacency: sp.csr_array) -> sp.csr_array:
        """No pair is both one hop and two apart, so one matrix holds both, the second negated."""
        two_hops = (adjacency @ adjacency).sign()
        two_hops -= two_hops * with_self_loops(adjacency)
        return _normalized(adjacency) - _normalized(two_hops)

    def build(
        self, features: int, hidden: int, layers: int, classes: int, pools: bool
    ) -> torch.nn.ModuleDict:
        embed, classify = pyg.Linear(features, hidden, bias=False), pyg.Linear(3 * hidden, classes)
        return torch.nn.ModuleDict({"embed": embed, "classify": classify})

    def logits(self, stack: Stack, field: ReceptiveField) -> Tensor:
        (hop,) = field.hops
        h = stack.project("embed", field.x, hop.sources).relu()
        near, far = (part @ h for part in hop.operator.by_sign)
        joined = stack.drop(torch.hstack([h.index_select(0, hop.own), near, far]))
        return stack.linear("classify", joined, hop.targets).unflatten(0, (len(hop.targets.sizes), -1))


def _normalized(matrix: sp.csr_array) -> sp.csr_array:
    scale = 1 / np.sqrt(matrix.sum(axis=1).clip(min=1))
    return sp.csr_array(matrix * scale[:, None] * scale)


@dataclass
class Supervised:
    """One architecture with one choice of settings, which fits a fresh model to each task."""

    graph: WholeGraph
    architecture: Architecture | H2GCN
    hidden_channels: int
    num_layers: int
    epochs: int
    learning_rate: float
    weight_decay: float
    dropout: float
    readout: str | None = None

    def __post_init__(self) -> None:
        self._operator = self.architecture.operator(self.graph.adjacency)
        self._pooling = None if self.readout is None else self.graph.readout(self.readout)

    def model(self, num_classes: int) -> torch.nn.ModuleDict:
        sizes = self.graph.store.num_features, self.hidden_channels, self.num_layers, num_classes
        return self.architecture.build(*sizes, pools=self.readout is not None)

    def field(self, ids: np.ndarray) -> ReceptiveField:
        ids = ids.reshape(len(ids), -1)
        return receptive_field(ids, self.graph.x, self._operator, self.num_layers, self._pooling)

    def predict(self, train: np.ndarray, val: np.ndarray, ids: np.ndarray) -> np.ndarray:
        """`[tasks, n]` classes of `ids`, from `[tasks, classes, shots]` training and validation shots."""
        field = self.field(ids[None])
        return np.stack(
            [self.architecture.logits(one, field)[0].argmax(-1).numpy() for one in self._fit_all(train, val)]
        )

    def _fit_all(self, train: np.ndarray, val: np.ndarray) -> Iterator[Stack]:
        model = self.model(train.shape[1])
        for start in range(0, len(train), TASKS_AT_ONCE):
            part = slice(start, start + TASKS_AT_ONCE)
            count = len(train[part])
            stack = self.fit(Stack.of_fresh_copies(model, count, self.dropout), train[part], val[part])
            yield from (stack.frozen(slice(task, task + 1)) for task in range(count))

    def fit(self, stack: Stack, train: np.ndarray, val: np.ndarray) -> Stack:
        """Train each task's copy on its `[classes, shots]` ids, and return it as of its best epoch."""
        train_field, val_field = self.field(train), self.field(val) if val.size else None
        parameters = list(stack.parameters.values())
        optimizer = torch.optim.Adam(
            parameters, self.learning_rate, weight_decay=self.weight_decay, fused=True
        )
        best = BestSoFar(parameters)
        for epoch in range(1, self.epochs + 1):
            optimizer.zero_grad()
            # A sum over tasks leaves each the gradient that it would have alone.
            shot_losses(self.architecture.logits(stack, train_field)).sum().backward()
            optimizer.step()
            if val_field is not None and epoch % VALIDATE_EVERY == 0:
                best.offer(self.architecture.logits(stack.frozen(), val_field))
        return Stack(dict(zip(stack.parameters, best.parameters, strict=True)))
