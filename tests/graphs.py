"""Small seeded graphs for tests."""

import numpy as np
import torch
from torch_geometric.data import Data


def community_graph(num_nodes=120, num_features=24, num_classes=3, sparse=False, seed=0):
    """Classes show in features and edges. The last node is isolated."""
    generator = np.random.default_rng(seed)
    y = np.arange(num_nodes) % num_classes
    source, target = generator.integers(num_nodes - 1, size=(2, 6 * num_nodes))
    keep = (y[source] == y[target]) | (generator.random(len(source)) < 0.1)
    x = generator.normal(size=(num_classes, num_features))[y] + generator.normal(
        size=(num_nodes, num_features)
    )
    if sparse:
        x = np.where(np.tile(x, 4) + generator.normal(size=(num_nodes, 4 * num_features)) > 2.2, 1.0, 0.0)
    edge_index = torch.tensor(np.stack([source, target])[:, keep])
    return Data(x=torch.tensor(x, dtype=torch.float32), edge_index=edge_index, y=torch.tensor(y))


def graph_set(num_graphs=60, num_features=6, seed=0):
    """Two classes that differ in features. The first graph is a single node."""
    generator = np.random.default_rng(seed)
    graphs = []
    for index in range(num_graphs):
        size = int(generator.integers(4, 12)) if index else 1
        x = torch.tensor(generator.normal(size=(size, num_features)) + index % 2, dtype=torch.float32)
        edge_index = torch.tensor(generator.integers(size, size=(2, 2 * size)))
        graphs.append(Data(x=x, edge_index=edge_index, y=torch.tensor([index % 2])))
    return graphs
