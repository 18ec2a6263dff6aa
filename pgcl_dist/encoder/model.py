"""The GNN encoder: its layers, and its one forward pass over both views and their augmentations.

The layers do their message passing through a `Topology`, so the same code runs on sparse batches, on a GPU's
dense tiles and on the whole graph. Equation numbers are the paper's; docs/explanations/method.md lists them.
"""

import numpy as np
import torch
from torch import Tensor, nn

from pgcl_dist.config import ModelConfig
from pgcl_dist.ops.dense import linear
from pgcl_dist.ops.scaling import FeatureScaler
from pgcl_dist.sampling.batch import ACTIVATIONS, Batch, Pooling, Topology
from pgcl_dist.sampling.sparse_batch import SparseBatch


class Linear(nn.Linear):
    """`nn.Linear`, on our matrix product."""

    def forward(self, h: Tensor) -> Tensor:
        return (linear(h.flatten(0, -2), self.weight.T) + self.bias).unflatten(0, h.shape[:-1])


class Layer(nn.Module):
    """A message-passing layer (eq. 1 and 2), less its first linear map.

    That map commutes with aggregation, so the encoder applies `weight` itself, and in the first layer only
    once for each distinct node.
    """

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
        """The layer's output before its activation, `[rows, out_channels]`."""
        raise NotImplementedError

    def forward(
        self, z: Tensor, topology: Topology, pooling: Pooling, is_first: bool, is_last: bool
    ) -> tuple[Tensor, Tensor]:
        """From `z`, the input times `weight`, to the rows `[rows, out_channels]` and their readout
        `[subgraphs, out_channels]`.
        """
        h = ACTIVATIONS[self.activation](self.combine(topology.expand(z) if is_first else z, topology))
        return h, topology.pool(h, pooling)


class GCNLayer(Layer):
    """`activation(Â z + bias)`, which a topology may fuse with the readout."""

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


class Encoder(nn.Module):
    """One GNN for the semantic view, which has no edges (eq. 10), and the contextual view (eq. 14).

    It keeps the `scaler` that its input goes through. An embedding has `out_channels` channels: the readouts
    of all layers side by side.
    """

    def __init__(self, config: ModelConfig, scaler: FeatureScaler) -> None:
        super().__init__()
        self.config, self.scaler = config, scaler
        hidden = config.hidden_channels
        self.in_channels, self.out_channels = len(scaler.scale), hidden * config.num_layers
        widths = [self.in_channels, *[hidden] * (config.num_layers - 1)]
        self.layers = nn.ModuleList(
            LAYERS[config.backbone](width, hidden, config.activation) for width in widths
        )
        self.head: nn.Module = nn.Identity()
        if config.projection_head:
            self.head = nn.Sequential(Linear(self.out_channels, hidden), nn.ELU(), Linear(hidden, hidden))

    def forward(self, batch: Batch) -> Tensor:
        """Returns `[2, subgraphs, channels]`: the semantic and the contextual view.

        An augmented batch gives `[4, subgraphs, channels]`. The last two are the augmentations of the first
        two, and all four go through the projection head (eq. 11).
        """
        config = self.config
        seeds_only = config.semantic_readout == "seed"
        clean, masked = batch.project(self.get_parameter("layers.0.weight"), seeds_only)
        isolated, dropped = batch.isolated(seeds_only), batch.dropped
        semantic, contextual = (
            Pooling(config.semantic_readout),
            Pooling(config.contextual_readout, config.smoothing),
        )
        if isinstance(batch, SparseBatch) and batch.stored is not None:
            weight, bias = self.layers[0].parameters()
            contexts = list(batch.stream(weight, bias, config.activation, contextual))
        else:
            topologies = [batch.connected] if dropped is None else [batch.connected, dropped]
            contexts = [self._encode(clean, topology, contextual) for topology in topologies]
        views = [self._encode(clean, isolated, semantic), contexts[0]]
        if masked is None:
            return torch.stack(views)
        return self.head(torch.stack([*views, self._encode(masked, isolated, semantic), contexts[1]]))

    def _encode(self, h: Tensor, topology: Topology, pooling: Pooling) -> Tensor:
        readouts = []
        for depth, layer in enumerate(self.layers):
            is_first, is_last = depth == 0, depth == len(self.layers) - 1
            z = h if is_first else linear(h, layer.get_parameter("weight"))
            h, pooled = layer(
                z, topology, pooling if is_last else Pooling(pooling.readout), is_first, is_last
            )
            readouts.append(pooled)
        return torch.cat(readouts, dim=-1)


def new_encoder(config: ModelConfig, scaler: FeatureScaler, seed: int) -> Encoder:
    """Initial weights depend on the seed alone, and the caller's generator is left as it was."""
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)
        return Encoder(config, scaler)


def encoder_tensors(encoder: Encoder) -> dict[str, Tensor]:
    """The weights and the scaler by name: all that `encoder_from_tensors` needs besides the config."""
    scaler = {f"scaler.{name}": torch.tensor(np.array(value)) for name, value in vars(encoder.scaler).items()}
    return {**{name: value.detach().cpu() for name, value in encoder.state_dict().items()}, **scaler}


def encoder_from_tensors(config: ModelConfig, tensors: dict[str, Tensor]) -> Encoder:
    """Rebuilds the encoder that `encoder_tensors` was given."""
    weights = dict(tensors)
    shift, scale, unit_rows = (weights.pop(f"scaler.{name}") for name in ("shift", "scale", "unit_rows"))
    encoder = new_encoder(config, FeatureScaler(shift.numpy(), scale.numpy(), bool(unit_rows)), seed=0)
    encoder.load_state_dict(weights)
    return encoder
