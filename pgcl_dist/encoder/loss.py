"""The contrastive loss, NT-Xent (eq. 12 and 15), within each block of a batch that workers may share."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any, NamedTuple

import torch
import torch.distributed as dist
from torch import Tensor

from pgcl_dist.ops.dense import cross_entropy_, matmul, softmax, transposed_matmul

MAX_LOGITS = 1 << 24  # at a time
SOFT_TARGET_TEMPERATURE = 0.2


@dataclass(frozen=True)
class ChannelGroup:
    """A slice of the embedding's channels, and the settings of the loss that trains it."""

    temperature: float
    soft_share: float = 0.0
    """The part of a row's target that is spread over the columns that resemble it."""
    walk_share: float = 0.0
    """Of what `soft_share` leaves, the part of the target that goes to a row's partner."""
    channels: slice = field(default_factory=lambda: slice(None))


def nt_xent(
    rows: Tensor, columns: Tensor, offset: int, settings: ChannelGroup, partners: Tensor | None = None
) -> Tensor:
    """The summed loss of each view, `[views]`.

    `rows` is `[views, n, channels]` and `columns` `[views, N, channels]`, both of unit length. Row `i` pairs
    with column `offset + i`, and with column `partners[i]`. The last view decides which columns resemble it.
    """
    own = torch.arange(offset, offset + rows.shape[1], device=rows.device)
    targets = torch.stack([own, own if partners is None else partners], 1)
    return _NtXent.apply(rows / settings.temperature, columns.contiguous(), targets, settings)


class _NtXent(torch.autograd.Function):
    """Some rows of logits give their loss and their gradient at once, so none is kept or computed twice."""

    @staticmethod
    def forward(ctx: Any, rows: Tensor, columns: Tensor, targets: Tensor, settings: ChannelGroup) -> Tensor:
        soft_share, walk_share = settings.soft_share, settings.walk_share
        shares = torch.stack(
            [rows.new_full((), (1 - soft_share) * one) for one in (1 - walk_share, walk_share)]
        )
        losses, grad_rows = rows.new_zeros(len(rows)), rows.new_empty(rows.shape)
        grad_columns = columns.new_zeros(columns.shape)
        size = max(1, MAX_LOGITS // columns.shape[1])
        for start in range(0, rows.shape[1], size):
            chunk, soft_targets = slice(start, start + size), None
            for view in reversed(range(len(rows))):
                logits = matmul(rows[view, chunk], columns[view].T)
                if soft_share and soft_targets is None:
                    soft_targets = softmax(logits, settings.temperature / SOFT_TARGET_TEMPERATURE, soft_share)
                losses[view] += cross_entropy_(logits, targets[chunk], shares, soft_targets)
                grad_rows[view, chunk] = matmul(logits, columns[view])
                grad_columns[view] += transposed_matmul(logits, rows[view, chunk])
        ctx.save_for_backward(grad_rows, grad_columns)
        return losses

    @staticmethod
    def backward(ctx: Any, *grads: Tensor) -> tuple[Tensor | None, ...]:
        return *(grads[0][:, None, None] * grad for grad in ctx.saved_tensors), None, None


class _UnitRows(torch.autograd.Function):
    """`F.normalize`, whose gradient would take three times as many passes over the rows."""

    @staticmethod
    def forward(ctx: Any, rows: Tensor) -> Tensor:
        factors = torch.linalg.vector_norm(rows, dim=-1, keepdim=True).clamp_min_(1e-12).reciprocal_()
        ctx.save_for_backward(units := rows * factors, factors)
        return units

    @staticmethod
    def backward(ctx: Any, *grads: Tensor) -> Tensor:
        (grad,), (units, factors) = grads, ctx.saved_tensors
        return grad.addcmul(units, (grad * units).sum(-1, keepdim=True), value=-1).mul_(factors)


class BatchLayout(NamedTuple):
    """How a global batch is cut: into blocks whose rows are contrasted, and into the shares of workers.

    The blocks do not depend on the workers, so neither does the loss.
    """

    size: int
    num_blocks: int = 1
    rank: int = 0
    world_size: int = 1

    @property
    def share(self) -> range:
        """The rows that this worker encodes."""
        return range(*(self.size * rank // self.world_size for rank in (self.rank, self.rank + 1)))

    @property
    def blocks(self) -> list[range]:
        """The blocks that hold the share. An empty share has one too, so that its worker stays in step."""
        rows = self.share.start, max(self.share.start, self.share.stop - 1)
        first, last = (((row + 1) * self.num_blocks - 1) // self.size for row in rows)
        bounds = (self.size * block // self.num_blocks for block in range(first, last + 2))
        return [range(*pair) for pair in pairwise(bounds)]

    @property
    def span(self) -> range:
        """The rows of those blocks."""
        blocks = self.blocks
        return range(blocks[0].start, blocks[-1].stop)

    @property
    def splits_blocks(self) -> bool:
        """Whether workers may share a block, and so must exchange embeddings."""
        return self.num_blocks % self.world_size != 0


def _overlap(rows: range, within: range) -> slice:
    """The positions in `within` of the `rows` that it holds."""
    return slice(*(min(max(row - within.start, 0), len(within)) for row in (rows.start, rows.stop)))


def contrastive_losses(
    views: Tensor,
    layout: BatchLayout,
    channel_groups: Sequence[ChannelGroup],
    cross_view: bool = False,
    group: dist.ProcessGroup | None = None,
    partners: Tensor | None = None,
) -> tuple[Tensor, Tensor]:
    """Computes the semantic and the contextual loss, each summed over the channel groups.

    Args:
        views: `[4, n, channels]`, the encoder's output for this worker's `n` centres.
        layout: Where those centres lie in the global batch, and what they are contrasted with.
        channel_groups: How the channels are trained. They cover all channels, in order.
        cross_view: Whether the contextual view is the anchor of both losses.
        group: The workers that share the batch.
        partners: `[n]`, the position of each centre's walk partner in its block.

    Returns:
        This worker's share of the two losses, `[2]`, and of the blocks' `effective_rank`. The shares of all
        workers add up to the means over the global batch.
    """
    # All is cut by `split`: the gradient of each slice would be as large as the whole.
    widths = [len(range(views.shape[-1])[part.channels]) for part in channel_groups]
    units = [_UnitRows.apply(channels.float()).chunk(2) for channels in views.split(widths, -1)]
    all_rows, all_columns = zip(*units, strict=True)
    if layout.splits_blocks:
        share = torch.cat(all_columns, -1).transpose(0, 1)
        all_columns = _GatherBlocks.apply(share, layout, group).transpose(0, 1).split(widths, -1)
    blocks, losses = layout.blocks, views.new_zeros(2, dtype=torch.float32)
    own = [_overlap(layout.share, block) for block in blocks]
    sizes = [rows.stop - rows.start for rows in own]
    paired = [None] * len(blocks) if partners is None else partners.split(sizes)
    for part, rows, columns in zip(channel_groups, all_rows, all_columns, strict=True):
        anchors = (rows[1:].expand_as(rows) if cross_view else rows).split(sizes, 1)
        others = columns.split([len(block) for block in blocks], 1)
        for i in range(len(blocks)):
            losses = losses + nt_xent(anchors[i], others[i], own[i].start, part, paired[i])
    ranks = [size * effective_rank(finest[1].detach()) for size, finest in zip(sizes, others, strict=True)]
    return losses / layout.size, torch.stack(ranks).sum() / layout.size


def effective_rank(z: Tensor) -> Tensor:
    """How many directions the rows of `z` spread over: the participation ratio of their covariance."""
    centred = z - z.mean(0)
    covariance = centred.T @ centred
    return covariance.trace().square() / covariance.square().sum().clamp_min(1e-30)


class _GatherBlocks(torch.autograd.Function):
    """From this worker's share to its span. Each worker sends rows only to those that share their block."""

    @staticmethod
    def forward(ctx: Any, share: Tensor, layout: BatchLayout, group: dist.ProcessGroup) -> Tensor:
        workers = [layout._replace(rank=rank) for rank in range(layout.world_size)]
        ctx.group, ctx.shape = group, share.shape
        ctx.sent = [_overlap(worker.span, layout.share) for worker in workers]
        received = [_overlap(worker.share, layout.span) for worker in workers]
        ctx.sizes = [[rows.stop - rows.start for rows in pieces] for pieces in (received, ctx.sent)]
        span = share.new_empty(len(layout.span), *share.shape[1:])
        outgoing = torch.cat([share[rows] for rows in ctx.sent]).contiguous()
        dist.all_to_all_single(span, outgoing, ctx.sizes[0], ctx.sizes[1], group)
        return span

    @staticmethod
    def backward(ctx: Any, *grads: Tensor) -> tuple[Tensor, None, None]:
        (grad,), (received, sent) = grads, ctx.sizes
        pieces, total = grad.new_empty(sum(sent), *grad.shape[1:]), grad.new_zeros(ctx.shape)
        dist.all_to_all_single(pieces, grad.contiguous(), sent, received, ctx.group)
        for rows, piece in zip(ctx.sent, pieces.split(sent), strict=True):
            total[rows] += piece
        return total, None, None
