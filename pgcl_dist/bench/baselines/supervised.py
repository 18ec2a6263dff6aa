"""A fresh model trained on each task's shots alone, stopped by its validation shots."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import torch

from pgcl_dist.bench.baselines.h2gcn import H2GCN
from pgcl_dist.bench.baselines.heads import BestSoFar, shot_losses
from pgcl_dist.bench.baselines.receptive_field import ReceptiveField, receptive_field
from pgcl_dist.bench.baselines.stacked import Architecture, Stack
from pgcl_dist.bench.baselines.whole_graph import WholeGraph

TASKS_AT_ONCE = 10  # more would push the weights and Adam's moments out of the cache
VALIDATE_EVERY = 5


@dataclass
class Supervised:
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
