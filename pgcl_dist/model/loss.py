"""NT-Xent (eq. 12 and 15), with this worker's rows scored against all workers' columns."""

from typing import Any

import torch
import torch.distributed as dist
import torch.nn.functional as F
from torch import Tensor
from torch.utils.checkpoint import checkpoint

from pgcl_dist.sampling.linear import linear

BLOCK_LOGITS = 1 << 25
LIKENESS_TEMPERATURE = 0.2


def nt_xent(
    rows: Tensor, columns: Tensor, offset: int, temperature: float, soft_share: float = 0.0
) -> Tensor:
    """The summed loss of each view, `[views]`.

    `rows` is `[views, n, channels]` and `columns` `[views, N, channels]`, both of unit length; row `i` pairs
    with column `offset + i`. A large batch goes in blocks whose logits the backward pass computes again.
    `soft_share` of each row's target is spread over the columns that resemble it in the last view.
    """
    block = max(1, BLOCK_LOGITS // (len(columns) * columns.shape[1]))
    if rows.shape[1] <= block:
        return _block_loss(rows, columns, offset, temperature, soft_share)
    losses = [
        checkpoint(
            _block_loss,
            part,
            columns,
            offset + i * block,
            temperature,
            soft_share,
            use_reentrant=False,
            preserve_rng_state=False,
        )
        for i, part in enumerate(rows.split(block, dim=1))
    ]
    return torch.stack(losses).sum(0)


def _block_loss(rows: Tensor, columns: Tensor, offset: int, temperature: float, soft_share: float) -> Tensor:
    logits = torch.cat(
        [linear(view / temperature, others.T) for view, others in zip(rows, columns, strict=True)]
    )
    target = torch.arange(offset, offset + rows.shape[1], device=rows.device).repeat(len(rows))
    losses = F.cross_entropy(logits, target, reduction="none").view(rows.shape[:2])
    if soft_share:
        logits = logits.view(*rows.shape[:2], columns.shape[1])
        likeness = (logits[-1].detach() * (temperature / LIKENESS_TEMPERATURE)).softmax(1)
        # Both cross-entropies share their normaliser, so they differ only in the logits that they reward.
        losses = losses + soft_share * (logits.diagonal(offset, 1, 2) - (logits * likeness).sum(2))
    return losses.sum(1)


def contrastive_losses(
    views: Tensor,
    offset: int,
    batch_size: int,
    temperature: float,
    soft_share: float = 0.0,
    cross_view: bool = False,
) -> Tensor:
    """This worker's part of the semantic and contextual loss; the parts of all workers sum to the means.

    `views` is the encoder's output for rows `offset` onwards of a global batch of `batch_size`.
    """
    rows, columns = F.normalize(views.float(), dim=-1).chunk(2)
    if cross_view:
        rows = rows[1:].expand_as(rows)
    if dist.is_initialized() and dist.get_world_size() > 1:
        columns = _SumOverWorkers.apply(
            F.pad(columns, (0, 0, offset, batch_size - offset - columns.shape[1]))
        )
    return nt_xent(rows, columns, offset, temperature, soft_share) / batch_size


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
