"""The contrastive loss, NT-Xent (eq. 12 and 15), with this worker's rows scored against all workers'."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import torch
import torch.distributed as dist
import torch.nn.functional as F
from torch import Tensor

from pgcl_dist.ops.dense import cross_entropy_, matmul, softmax, transposed_matmul

BLOCK_LOGITS = 1 << 24
SOFT_TARGET_TEMPERATURE = 0.2


def nt_xent(
    rows: Tensor, columns: Tensor, offset: int, temperature: float, soft_share: float = 0.0
) -> Tensor:
    """The summed loss of each view, `[views]`.

    `rows` is `[views, n, channels]` and `columns` `[views, N, channels]`, both of unit length; row `i` pairs
    with column `offset + i`. `soft_share` of each row's target is spread over the columns that resemble it
    in the last view.
    """
    return _NtXent.apply(rows / temperature, columns, offset, temperature, soft_share)


class _NtXent(torch.autograd.Function):
    """A block of logits gives its loss and its gradient at once, so none is kept or computed twice."""

    @staticmethod
    def forward(
        ctx: Any, rows: Tensor, columns: Tensor, offset: int, temperature: float, soft_share: float
    ) -> Tensor:
        losses, grad_rows = rows.new_zeros(len(rows)), rows.new_empty(rows.shape)
        grad_columns = columns.new_zeros(columns.shape)
        size = max(1, BLOCK_LOGITS // columns.shape[1])
        for start in range(0, rows.shape[1], size):
            block, soft_targets = slice(start, start + size), None
            for view in reversed(range(len(rows))):
                logits = matmul(rows[view, block], columns[view].T)
                if soft_share and soft_targets is None:
                    soft_targets = softmax(logits, temperature / SOFT_TARGET_TEMPERATURE, soft_share)
                losses[view] += cross_entropy_(logits, offset + start, 1 - soft_share, soft_targets)
                grad_rows[view, block] = matmul(logits, columns[view])
                grad_columns[view] += transposed_matmul(logits, rows[view, block])
        ctx.save_for_backward(grad_rows, grad_columns)
        return losses

    @staticmethod
    def backward(ctx: Any, *grads: Tensor) -> tuple[Tensor | None, ...]:
        return *(grads[0][:, None, None] * grad for grad in ctx.saved_tensors), None, None, None


@dataclass(frozen=True)
class ChannelGroup:
    """A slice of the embedding's channels, and the settings of the loss that trains it."""

    temperature: float
    soft_share: float = 0.0
    """The part of a row's target that is spread over the columns that resemble it."""
    walk_share: float = 0.0
    """Of what `soft_share` leaves, the part of the target that goes to a row's partner."""
    channels: slice = field(default_factory=lambda: slice(None))


def contrastive_losses(
    views: Tensor,
    offset: int,
    batch_size: int,
    channel_groups: Sequence[ChannelGroup],
    cross_view: bool = False,
    group: dist.ProcessGroup | None = None,
    partners: Tensor | None = None,
) -> tuple[Tensor, Tensor]:
    """Computes the semantic and the contextual loss, each summed over the channel groups.

    Args:
        views: `[4, n, channels]`, the encoder's output for this worker's `n` centres.
        offset: Where those centres start in the global batch.
        batch_size: The size of the global batch.
        channel_groups: Which channels are trained, and how.
        cross_view: Whether the contextual view is the anchor of both losses.
        group: The workers that share the batch.
        partners: `[n]`, the position of each centre's walk partner in the global batch.

    Returns:
        This worker's share of the two losses, `[2]`, and the global batch's `effective_rank`. The shares of
        all workers add up to the mean losses.
    """
    units = [F.normalize(views[..., part.channels].float(), dim=-1) for part in channel_groups]
    rows, columns = (units[0] if len(units) == 1 else torch.cat(units, dim=-1)).chunk(2)
    if cross_view:
        rows = rows[1:].expand_as(rows)
    if group is not None:
        columns = _GatherShares.apply(columns.transpose(0, 1), batch_size, group).transpose(0, 1)
    losses = rows.new_zeros(len(rows))
    for part in channel_groups:
        anchors, others = rows[..., part.channels], columns[..., part.channels].contiguous()
        losses = losses + nt_xent(anchors, others, offset, part.temperature, part.soft_share)
        if partners is not None:
            # Cross-entropy is linear in its target, so moving a share of that only trades two logits.
            gaps = others[:, offset : offset + len(partners)] - others.index_select(1, partners)
            moved = (1 - part.soft_share) * part.walk_share / part.temperature
            losses = losses + moved * (anchors * gaps).sum((1, 2))
    return losses / batch_size, effective_rank(columns[1, :, channel_groups[-1].channels].detach())


def effective_rank(z: Tensor) -> Tensor:
    """How many directions the rows of `z` spread over: the participation ratio of their covariance."""
    centred = z - z.mean(0)
    covariance = centred.T @ centred
    return covariance.trace().square() / covariance.square().sum().clamp_min(1e-30)


def share_of(rank: int, world_size: int, batch_size: int) -> range:
    """The rows of a global batch that this worker encodes."""
    return range(batch_size * rank // world_size, batch_size * (rank + 1) // world_size)


class _GatherShares(torch.autograd.Function):
    """All workers' rows. Unlike `all_gather` this takes unequal or empty shares; unlike a sum, one round."""

    @staticmethod
    def forward(ctx: Any, share: Tensor, batch_size: int, group: dist.ProcessGroup) -> Tensor:
        workers, whole = group.size(), share.new_empty(batch_size, *share.shape[1:])
        ctx.group, ctx.own = group, [len(share)] * workers
        ctx.sizes = [len(share_of(rank, workers, batch_size)) for rank in range(workers)]
        dist.all_to_all_single(whole, torch.cat([share] * workers).contiguous(), ctx.sizes, ctx.own, group)
        return whole

    @staticmethod
    def backward(ctx: Any, *grads: Tensor) -> tuple[Tensor, None, None]:
        parts = grads[0].new_empty(len(ctx.own), ctx.own[0], *grads[0].shape[1:])
        dist.all_to_all_single(parts.flatten(0, 1), grads[0].contiguous(), ctx.own, ctx.sizes, ctx.group)
        return parts.sum(0), None, None
