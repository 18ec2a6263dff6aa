"""PyG's layers on a ready sparse operator. They project first, so that wide features stay sparse."""

import torch
from torch import Tensor
from torch_geometric.nn import MLP, GCNConv, GINConv

from pgcl_dist.bench.baselines.sparse import SparseMatrix


class SparseGCNConv(GCNConv):
    def forward(
        self, x: Tensor | SparseMatrix, normalized: SparseMatrix, column_mask: Tensor | None = None
    ) -> Tensor:
        weight = self.lin.weight if column_mask is None else self.lin.weight * column_mask
        return (normalized @ (x @ weight.T)).add_(self.bias)


class SparseGINConv(GINConv):
    """With batch normalisation, as in GraphCL and GraphPrompt."""

    def __init__(self, in_channels: int, out_channels: int) -> None:
        super().__init__(MLP([in_channels, out_channels, out_channels], plain_last=False))

    def forward(self, x: Tensor | SparseMatrix, with_self_loops: SparseMatrix) -> Tensor:
        (first, second), norms = self.nn.lins, self.nn.norms
        h = norms[0](with_self_loops @ (x @ first.weight.T) + first.bias).relu()
        return norms[1](second(h)).relu()


class GINEncoder(torch.nn.Module):
    """Its layers' outputs side by side."""

    def __init__(self, in_channels: int, hidden_channels: int, num_layers: int) -> None:
        super().__init__()
        widths = [in_channels] + [hidden_channels] * (num_layers - 1)
        self.convs = torch.nn.ModuleList(SparseGINConv(width, hidden_channels) for width in widths)

    def forward(self, x: Tensor | SparseMatrix, with_self_loops: SparseMatrix) -> Tensor:
        outputs = []
        for conv in self.convs:
            x = conv(x, with_self_loops)
            outputs.append(x)
        return torch.cat(outputs, dim=1)
