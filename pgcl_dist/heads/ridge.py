"""Ridge regression on a bank, with a weight for each view: the linear part for tags and for numbers."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from pgcl_dist.heads.adaptive import discount
from pgcl_dist.heads.optimizers import Adam
from pgcl_dist.ops.rows import sample_ids
from pgcl_dist.views.bank import Bank

MAX_WEIGHING_ROWS = 400  # each step costs their cube
STEPS, LEARNING_RATE, USUAL_SIGNAL = 30, 0.25, 0.5


@dataclass(frozen=True)
class Ridge:
    weight: Tensor
    """`[outputs, channels]`."""
    held_out: Tensor
    """`[n, outputs]`: each row's score had its label been left out."""
    view_weights: Tensor


def fit_ridge(bank: Bank, ids: np.ndarray, y: Tensor) -> Ridge:
    """`y` is `[n, outputs]`, standardised, and NaN where it is not known."""
    rows, sample = bank.rows(ids), sample_ids(len(ids), MAX_WEIGHING_ROWS)
    signal = _signal_of_views(bank, rows[sample], y[sample].nan_to_num())
    lengths = signal.sqrt().repeat_interleave(torch.tensor(bank.widths))
    weight, held_out = torch.zeros(y.shape[1], len(lengths)), torch.zeros_like(y)
    patterns, pattern_of = (~y.isnan()).T.unique(dim=0, return_inverse=True)
    for number, is_known in enumerate(patterns):
        outputs = pattern_of == number
        z, own = rows[is_known] * lengths, y[is_known][:, outputs]
        influence = discount(z[None], z[None], 1.0)[0]
        weight[outputs], leverage = own.T @ influence, (influence * z).sum(1, keepdim=True)
        left_out = (z @ weight[outputs].T - leverage * own) / (1 - leverage).clamp_min(1e-4)
        held_out[is_known[:, None] & outputs] = left_out.flatten()
    return Ridge(weight * lengths, held_out, signal / signal.sum())


def _signal_of_views(bank: Bank, rows: Tensor, y: Tensor) -> Tensor:
    """Each view's variance over the noise's, by the marginal likelihood of a Gaussian process.

    The bank's prior is made for classes, so it is mixed with even weights before it pulls on these.
    """
    kernels, y = torch.stack([z @ z.T for z in rows.double().split(bank.widths, 1)], 2), y.double()
    start = torch.tensor(bank.prior + 1 / len(bank.prior)).log()
    shifts = torch.zeros(len(start) + 1, dtype=torch.float64, requires_grad=True)
    optimizer, y = Adam([shifts], LEARNING_RATE), y[:, y.any(0)]

    def signal() -> Tensor:
        return USUAL_SIGNAL * (start + shifts[:-1]).softmax(0) * shifts[-1].exp()

    for _ in range(STEPS):
        factor = torch.linalg.cholesky(kernels @ signal() + torch.eye(len(y)))
        misfit = torch.linalg.solve_triangular(factor, y, upper=False).square().sum(0)
        loss = len(y) / 2 * misfit.log().sum() + y.shape[1] * factor.diagonal().log().sum()
        optimizer.zero_grad()
        (loss + shifts.square().sum() / 2).backward()
        optimizer.step()
    return signal().detach().float()
