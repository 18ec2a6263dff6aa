"""Label-free baselines yield embeddings along the way, which is their search over epochs."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import Module

from pgcl_dist.bench.baselines.training_free import Variants
from pgcl_dist.bench.baselines.whole_graph import WholeGraph
from pgcl_dist.errors import PGCLError

Pretext = tuple[Module, Callable[[], Tensor], Callable[[], Tensor]]
"""A model, its loss on a fresh batch, and its embeddings of all instances."""


def trained(method: Callable[..., Pretext]) -> Callable[..., Variants]:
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
    if not graph.store.num_edges:
        raise PGCLError(f"{graph.store.name} has no edges for this baseline to learn from.")
    return torch.from_numpy(graph.store.edges())


def some_of(count: int, at_most: int) -> np.ndarray:
    return torch.randperm(count)[:at_most].numpy()
