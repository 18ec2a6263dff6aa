"""Message-passing layers, split after their first weights.

Each starts with a linear map, which commutes with aggregation. The encoder applies it, so that the first
layer's is computed once per distinct node; a layer receives the product `z`.
"""

import torch
from torch import Tensor, nn

from pgcl_dist.ops.linear import linear
from pgcl_dist.sampling.batch import ACTIVATIONS, Pooling, Topology


class Linear(nn.Linear):
    def forward(self, h: Tensor) -> Tensor:
        return (linear(h.flatten(0, -2), self.weight.T) + self.bias).unflatten(0, h.shape[:-1])


class Layer(nn.Module):
    """Returns its rows `h` and their readout."""

    num_weights = 1

    def __init__(self, in_channels: int, out_channels: int, activation: str) -> None:
        super().__init__()
        self.activation = activation
        blocks = [
            nn.init.xavier_uniform_(torch.empty(in_channels, out_channels)) for _ in range(self.num_weights)
        ]
        self.weight = nn.Parameter(torch.cat(blocks, dim=1))
        self.bias = nn.Parameter(torch.zeros(out_channels))

    def combine(self, z: Tensor, topology: Topology) -> Tensor:
        raise NotImplementedError

    def forward(
        self, z: Tensor, topology: Topology, pooling: Pooling, is_first: bool, is_last: bool
    ) -> tuple[Tensor, Tensor]:
        h = ACTIVATIONS[self.activation](self.combine(topology.expand(z) if is_first else z, topology))
        return h, topology.pool(h, pooling)


class GCNLayer(Layer):
    def forward(
        self, z: Tensor, topology: Topology, pooling: Pooling, is_first: bool, is_last: bool
    ) -> tuple[Tensor, Tensor]:
        return topology.convolve(z, self.bias, self.activation, pooling, is_first, is_last)


class GINLayer(Layer):
    """Epsilon is 0, and the MLP is linear, ReLU, linear."""

    def __init__(self, in_channels: int, out_channels: int, activation: str) -> None:
        super().__init__(in_channels, out_channels, activation)
        self.output = Linear(out_channels, out_channels)

    def combine(self, z: Tensor, topology: Topology) -> Tensor:
        return self.output((z + topology.aggregate(z, mean=False) + self.bias).relu())


class SAGELayer(Layer):
    """The weights for the neighbours' mean and for the node itself lie side by side."""

    num_weights = 2

    def combine(self, z: Tensor, topology: Topology) -> Tensor:
        neighbors, own = z.chunk(2, dim=-1)
        return topology.aggregate(neighbors, mean=True) + own + self.bias


LAYERS: dict[str, type[Layer]] = {"gcn": GCNLayer, "gin": GINLayer, "sage": SAGELayer}
