"""One GNN for both views and their augmentations, in one pass (eq. 5, 10, 11, 14)."""

import numpy as np
import torch
from torch import Tensor, nn

from pgcl_dist.config import ModelConfig
from pgcl_dist.model.layers import LAYERS, Linear
from pgcl_dist.ops.linear import linear
from pgcl_dist.ops.scaling import FeatureScaler
from pgcl_dist.sampling.batch import Batch, Pooling, Topology
from pgcl_dist.sampling.sparse_batch import SparseBatch


class Encoder(nn.Module):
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
        """`[views, subgraphs, channels]`: semantic and contextual.

        An augmented batch adds the augmentation of each, and all four go through the projection head.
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
    """All that `encoder_from_tensors` needs besides the config."""
    scaler = {f"scaler.{name}": torch.tensor(np.array(value)) for name, value in vars(encoder.scaler).items()}
    return {**{name: value.detach().cpu() for name, value in encoder.state_dict().items()}, **scaler}


def encoder_from_tensors(config: ModelConfig, tensors: dict[str, Tensor]) -> Encoder:
    weights = dict(tensors)
    shift, scale, unit_rows = (weights.pop(f"scaler.{name}") for name in ("shift", "scale", "unit_rows"))
    encoder = new_encoder(config, FeatureScaler(shift.numpy(), scale.numpy(), bool(unit_rows)), seed=0)
    encoder.load_state_dict(weights)
    return encoder
