"""The textbook encoder: PyG's own layers, and four passes over a materialised batch.

Every fast path is tested against it, and it is the yardstick of the speed benchmarks.
"""

import torch
from torch import Tensor, nn
from torch_geometric.nn import (
    GCNConv,
    GINConv,
    SAGEConv,
    SimpleConv,
    global_add_pool,
    global_max_pool,
    global_mean_pool,
)
from torch_geometric.nn.conv.gcn_conv import gcn_norm

from pgcl_dist.encoder.model import Encoder, GINLayer, SAGELayer
from pgcl_dist.sampling.batch import ACTIVATIONS

_POOLS = {"sum": global_add_pool, "mean": global_mean_pool, "max": global_max_pool}


class ReferenceEncoder(nn.Module):
    """Starts from a copy of the weights of `encoder`."""

    def __init__(self, encoder: Encoder) -> None:
        super().__init__()
        self.config, self.head = encoder.config, nn.Sequential(*map(_torch_layer, encoder.head.children()))
        self.convs = nn.ModuleList(_pyg_layer(layer) for layer in encoder.layers)
        self.smooth = SimpleConv()

    def forward(
        self,
        x: Tensor,
        edge_index: Tensor,
        batch: Tensor,
        seeds: Tensor,
        x_masked: Tensor,
        edges_dropped: Tensor,
    ) -> Tensor:
        """The same `[4, subgraphs, channels]` as `Encoder`. `seeds` are the centres' rows in `x`."""
        identity = torch.arange(len(x), device=x.device).repeat(2, 1)
        semantic = batch, seeds, self.config.semantic_readout, 0
        contextual = batch, seeds, self.config.contextual_readout, self.config.smoothing
        views = [
            self._encode(x, identity, *semantic),
            self._encode(x, edge_index, *contextual),
            self._encode(x_masked, identity, *semantic),
            self._encode(x, edges_dropped, *contextual),
        ]
        return self.head(torch.stack(views))

    def _encode(
        self, h: Tensor, edge_index: Tensor, batch: Tensor, seeds: Tensor, readout: str, smoothing: int
    ) -> Tensor:
        outputs = []
        for conv in self.convs:
            h = ACTIVATIONS[self.config.activation](conv(h, edge_index))
            outputs.append(h)
        for _ in range(smoothing):
            outputs[-1] = self.smooth(outputs[-1], *gcn_norm(edge_index, num_nodes=len(h)))
        pooled = [h[seeds] if readout == "seed" else _POOLS[readout](h, batch, len(seeds)) for h in outputs]
        return torch.cat(pooled, dim=-1)


def _torch_layer(layer: nn.Module) -> nn.Module:
    if not isinstance(layer, nn.Linear):
        return layer
    plain = nn.Linear(layer.in_features, layer.out_features)
    plain.load_state_dict(layer.state_dict())
    return plain


def _pyg_layer(layer: nn.Module) -> nn.Module:
    ours = layer.state_dict()
    weight, bias = ours["weight"].T, ours["bias"]
    sizes = weight.shape[1], len(bias)
    if isinstance(layer, GINLayer):
        conv = GINConv(nn.Sequential(nn.Linear(*sizes), nn.ReLU(), nn.Linear(len(bias), len(bias))))
        state = {"nn.0.weight": weight, "nn.0.bias": bias, "eps": torch.zeros(1)}
        state |= {"nn.2.weight": ours["output.weight"], "nn.2.bias": ours["output.bias"]}
    elif isinstance(layer, SAGELayer):
        conv, (neighbors, own) = SAGEConv(*sizes), weight.chunk(2)
        state = {"lin_l.weight": neighbors, "lin_l.bias": bias, "lin_r.weight": own}
    else:
        conv, state = GCNConv(*sizes), {"lin.weight": weight, "bias": bias}
    conv.load_state_dict(state)
    return conv
