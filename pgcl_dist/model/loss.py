"""NT-Xent (eq. 12 and 15), with this worker's rows scored against all workers' columns."""

from typing import Any

import torch
import torch.distributed as dist
import torch.nn.functional as F
from torch import Tensor

from pgcl_dist.ops.linear import product, transposed_product

BLOCK_LOGITS = 1 << 24
LIKENESS_TEMPERATURE = 0.2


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
            block, likeness = slice(start, start + size), None
            for view in reversed(range(len(rows))):
                logits = product(rows[view, block], columns[view].T)
                if soft_share and likeness is None:
                    likeness = (logits * (temperature / LIKENESS_TEMPERATURE)).softmax(1).mul_(soft_share)
                losses[view] += _cross_entropy_(logits, offset + start, 1 - soft_share, likeness)
                grad_rows[view, block] = product(logits, columns[view])
                grad_columns[view] += transposed_product(logits, rows[view, block])
        ctx.save_for_backward(grad_rows, grad_columns)
        return losses

    @staticmethod
    def backward(ctx: Any, *grads: Tensor) -> tuple[Tensor | None, ...]:
        return *(grads[0][:, None, None] * grad for grad in ctx.saved_tensors), None, None, None


def _cross_entropy_(logits: Tensor, diagonal: int, own_share: float, others: Tensor | None) -> Tensor:
    """The loss for `own_share` on `diagonal` plus `others` as the target. `logits` become its gradient."""
    log_p = torch.log_softmax(logits, 1, out=logits)
    loss = -own_share * log_p.diagonal(diagonal).sum()
    if others is not None:
        loss -= log_p.flatten() @ others.flatten()
    log_p.exp_().diagonal(diagonal).sub_(own_share)
    if others is not None:
        logits -= others
    return loss


def contrastive_losses(
    views: Tensor,
    offset: int,
    batch_size: int,
    temperature: float,
    soft_share: float = 0.0,
    cross_view: bool = False,
    group: dist.ProcessGroup | None = None,
) -> Tensor:
    """This worker's part of the semantic and contextual loss; the parts of `group` sum to the means.

    `views` is the encoder's output for rows `offset` onwards of a global batch of `batch_size`.
    """
    rows, columns = F.normalize(views.float(), dim=-1).chunk(2)
    if cross_view:
        rows = rows[1:].expand_as(rows)
    if group is not None:
        padding = 0, 0, offset, batch_size - offset - columns.shape[1]
        columns = _SumOverWorkers.apply(F.pad(columns, padding), group)
    return nt_xent(rows, columns, offset, temperature, soft_share) / batch_size


class _SumOverWorkers(torch.autograd.Function):
    """Summing zero-padded shares gathers them, and unlike `all_gather` lets them be unequal or empty."""

    @staticmethod
    def forward(ctx: Any, tensor: Tensor, group: dist.ProcessGroup) -> Tensor:
        ctx.group, total = group, tensor.clone(memory_format=torch.contiguous_format)
        dist.all_reduce(total, group=group)
        return total

    @staticmethod
    def backward(ctx: Any, *grads: Tensor) -> tuple[Tensor, None]:
        return _SumOverWorkers.forward(ctx, grads[0], ctx.group), None
