"""Stock PyG: GraphSAGE under Deep Graph Infomax on NeighborLoader, then logistic regression. Needs pyg-lib.

python -m benchmarks.peer_pyg STORE LABELS.csv OUT.csv SEEDS

The width and the fan-outs are those of our default model. Two layers see too little where features are weak,
so cross-validation may add SGC's hops after them.
"""

import math
import sys
from collections.abc import Iterator
from itertools import chain, islice, repeat
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn
from torch_geometric.data import Data
from torch_geometric.loader import NeighborLoader
from torch_geometric.nn import DeepGraphInfomax, SAGEConv

from benchmarks.peer_head import classify
from benchmarks.peer_sgc import smoothed

WIDTH, FAN_OUTS, BATCH, INFERENCE_BATCH, LEARNING_RATE = 128, [10, 10], 512, 4096, 1e-3


class Sage(nn.Module):
    def __init__(self, num_features: int) -> None:
        super().__init__()
        self.convs = nn.ModuleList([SAGEConv(num_features, WIDTH), SAGEConv(WIDTH, WIDTH)])
        self.activations = nn.ModuleList(nn.PReLU(WIDTH) for _ in self.convs)

    def forward(self, x: Tensor, edge_index: Tensor, num_seeds: int) -> Tensor:
        for conv, activation in zip(self.convs, self.activations, strict=True):
            x = activation(conv(x, edge_index))
        return x[:num_seeds]

    @torch.no_grad()
    def layer_outputs(self, x: Tensor, graph: Data) -> Iterator[np.ndarray]:
        """Of every node with all its neighbours, a layer at a time."""
        loader = NeighborLoader(graph, [-1], batch_size=INFERENCE_BATCH)
        for conv, activation in zip(self.convs, self.activations, strict=True):
            outputs = []
            for batch in loader:
                rows = x[batch.n_id]
                outputs.append(activation(conv((rows, rows[: batch.batch_size]), batch.edge_index)))
            x = torch.cat(outputs)
            yield x.numpy()


def train(x: Tensor, graph: Data, num_seeds: int) -> Sage:
    encoder = Sage(x.shape[1])
    model = DeepGraphInfomax(
        WIDTH,
        encoder,
        summary=lambda z, *_: z.mean(0).sigmoid(),
        corruption=lambda rows, *rest: (rows[torch.randperm(len(rows))], *rest),
    )
    optimizer = torch.optim.Adam(model.parameters(), LEARNING_RATE)
    loader = NeighborLoader(graph, FAN_OUTS, batch_size=BATCH, shuffle=True)
    for batch in islice(chain.from_iterable(repeat(loader)), math.ceil(num_seeds / BATCH)):
        optimizer.zero_grad()
        model.loss(*model(x[batch.n_id], batch.edge_index, batch.batch_size)).backward()
        optimizer.step()
    return encoder


def main(store: Path, labels: Path, out: Path, num_seeds: int) -> None:
    torch.manual_seed(0)
    indptr, indices, x = (
        torch.from_numpy(np.load(store / f"{name}.npy")) for name in ("indptr", "indices", "x")
    )
    graph = Data(
        edge_index=torch.stack([indices.long(), torch.repeat_interleave(indptr.diff())]), num_nodes=len(x)
    )
    outputs = list(train(x, graph, num_seeds).layer_outputs(x, graph))
    classify(chain(outputs, smoothed(outputs[-1], store)), labels, out)


if __name__ == "__main__":
    store, labels, out = map(Path, sys.argv[1:4])
    main(store, labels, out, int(sys.argv[4]))
