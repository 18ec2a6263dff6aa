"""CPU time of a training step in the baselines' own passes, against PyG's layers on the same graph.

python -m benchmarks.baselines [DATASET] [--steps N]
"""

import argparse
import time
import warnings
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import scipy.sparse as sp
import torch
import torch.nn.functional as F
from rich.console import Console
from rich.table import Table
from torch import Tensor
from torch_geometric import nn as pyg

from pgcl_dist.bench.baselines.self_supervised import InnerProductDecoder, SparseGCNConv, SparseGINConv
from pgcl_dist.bench.baselines.supervised import ARCHITECTURES, TASKS_AT_ONCE, Stack, Supervised
from pgcl_dist.bench.baselines.whole_graph import (
    SparseMatrix,
    WholeGraph,
    as_operand,
    gcn_normalized,
    with_self_loops,
)
from pgcl_dist.config import DataConfig
from pgcl_dist.graph.datasets import open_dataset

HIDDEN, CLASSES = 64, 7
Comparison = tuple[str, float, float]
"""A name, and the CPU seconds of our step and of PyG's."""


def seconds_per_step(step: Callable[[], Any], steps: int) -> float:
    step()
    began = time.process_time()
    for _ in range(steps):
        step()
    return (time.process_time() - began) / steps


def as_torch(matrix: np.ndarray | sp.csr_array) -> Tensor:
    if isinstance(matrix, np.ndarray):
        return torch.from_numpy(matrix)
    return torch.sparse_csr_tensor(matrix.indptr, matrix.indices, matrix.data, matrix.shape).float()


def layers(graph: WholeGraph, steps: int) -> Iterator[Comparison]:
    """Forward and backward through one layer. PyG gets sparse inputs wherever it takes them."""

    def timed(layer: torch.nn.Module, *inputs: Any) -> float:
        return seconds_per_step(lambda: layer(*inputs).sum().backward(), steps)

    width, x, normalized = graph.x.shape[1], as_operand(graph.x), gcn_normalized(graph.adjacency)
    ours = timed(SparseGCNConv(width, HIDDEN), x, SparseMatrix(normalized))
    gcn = pyg.GCNConv(width, HIDDEN, normalize=False)
    yield "GCN layer", ours, timed(gcn, as_torch(graph.x), as_torch(normalized))
    gin = SparseGINConv(width, HIDDEN)
    ours = timed(gin, x, SparseMatrix(with_self_loops(graph.adjacency)))
    dense, adjacency = as_torch(graph.x).to_dense(), as_torch(graph.adjacency)
    yield "GIN layer", ours, timed(pyg.GINConv(gin.nn), dense, adjacency)
    pairs = torch.randn(graph.num_nodes, HIDDEN, requires_grad=True), torch.from_numpy(graph.store.edges())
    yield "Link decoder", timed(InnerProductDecoder(), *pairs), timed(pyg.InnerProductDecoder(), *pairs)


def supervised(graph: WholeGraph, name: str, steps: int) -> Comparison:
    """One task's share of an epoch: of the stacked tasks, against PyG's model on that task's subgraph."""
    shots = np.random.default_rng(0).integers(graph.num_nodes, size=(TASKS_AT_ONCE, CLASSES, 1))
    method = Supervised(graph, ARCHITECTURES[name], HIDDEN, 2, steps, 0.01, 0.0, 0.0)
    model = method.model(CLASSES)
    stack = Stack.of_fresh_copies(model, TASKS_AT_ONCE, 0.0)
    ours = seconds_per_step(lambda: method.fit(stack, shots, shots[:, :, :0]), 1) / steps / TASKS_AT_ONCE

    def alone(ids: np.ndarray) -> float:
        nodes = method.field(ids[None]).hops[0].sources.ids
        x, own = as_torch(graph.x[nodes]).to_dense(), nodes.searchsorted(ids.ravel())
        edges = torch.from_numpy(np.stack(graph.adjacency[nodes][:, nodes].nonzero())).long()
        optimizer = torch.optim.Adam(model.parameters(), 0.01, fused=True)

        def epoch() -> None:
            optimizer.zero_grad()
            logits = model["body"](x) if name == "mlp" else model["body"](x, edges)
            F.cross_entropy(logits[own], torch.arange(CLASSES)).backward()
            optimizer.step()

        return seconds_per_step(epoch, steps)

    return f"Supervised {name}", ours, float(np.mean([alone(ids) for ids in shots]))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("dataset", nargs="?", default="Cora")
    parser.add_argument("--steps", type=int, default=40)
    args = parser.parse_args()
    warnings.filterwarnings("ignore", "Sparse")  # torch calls its CSR tensors a beta
    graph = WholeGraph(open_dataset(DataConfig(name=args.dataset)))
    table = Table("Step", "Ours, ms", "PyG, ms", "PyG / ours", title=args.dataset)
    rows = [*layers(graph, args.steps), *(supervised(graph, name, args.steps) for name in ARCHITECTURES)]
    for name, ours, theirs in rows:
        table.add_row(name, f"{1000 * ours:.2f}", f"{1000 * theirs:.2f}", f"{theirs / ours:.1f}")
    Console().print(table)


if __name__ == "__main__":
    main()
