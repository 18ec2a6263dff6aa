"""NT-Xent (eq. 12 and 15), with this worker's rows scored against all workers' columns."""

from typing import Any

import torch
import torch.distributed as dist
import torch.nn.functional as F
from torch import Tensor
from torch.utils.checkpoint import checkpoint

from pgcl_dist.sampling.linear import linear

BLOCK_LOGITS = 1 << 25


def nt_xent(rows: Tensor, columns: Tensor, offset: int, temperature: float) -> Tensor:
    """The summed loss of each view, `[views]`.

    `rows` is `[views, n, channels]` and `columns` `[views, N, channels]`, both of unit length; row `i` pairs
    with column `offset + i`. A large batch goes in blocks whose logits the backward pass computes again.
    """
    block = max(1, BLOCK_LOGITS // (len(columns) * columns.shape[1]))
    if rows.shape[1] <= block:
        return _block_loss(rows, columns, offset, temperature)
    losses = [
        checkpoint(
            _block_loss,
            part,
            columns,
            offset + i * block,
            temperature,
            use_reentrant=False,
            preserve_rng_state=False,
        )
        for i, part in enumerate(rows.split(block, dim=1))
    ]
    return torch.stack(losses).sum(0)


def _block_loss(rows: Tensor, columns: Tensor, offset: int, temperature: float) -> Tensor:
    logits = torch.cat(
        [linear(view / temperature, others.T) for view, others in zip(rows, columns, strict=True)]
    )
    target = torch.arange(offset, offset + rows.shape[1], device=rows.device).repeat(len(rows))
    return F.cross_entropy(logits, target, reduction="none").view(rows.shape[:2]).sum(1)


def contrastive_losses(views: Tensor, offset: int, batch_size: int, temperature: float) -> Tensor:
    """This worker's part of the semantic and contextual loss; the parts of all workers sum to the means.

    `views` is the encoder's output for rows `offset` onwards of a global batch of `batch_size`.
    """
    rows, columns = F.normalize(views.float(), dim=-1).chunk(2)
    if dist.is_initialized() and dist.get_world_size() > 1:
        columns = _SumOverWorkers.apply(
            F.pad(columns, (0, 0, offset, batch_size - offset - columns.shape[1]))
        )
    return nt_xent(rows, columns, offset, temperature) / batch_size


class _SumOverWorkers(torch.autograd.Function):
    """Summing zero-padded shares gathers them, and unlike `all_gather` lets them be unequal or empty."""

    @staticmethod
    def forward(ctx: Any, tensor: Tensor) -> Tensor:
        total = tensor.clone(memory_format=torch.contiguous_format)
        dist.all_reduce(total)
        return total

    @staticmethod
    def backward(ctx: Any, *grads: Tensor) -> Tensor:
        return _SumOverWorkers.forward(ctx, grads[0])
