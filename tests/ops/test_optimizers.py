from functools import partial

import pytest
import torch

from pgcl_dist.ops.optimizers import LBFGS, Adam


def path_of(optimizer_of, has_closure):
    x = torch.linspace(-1, 2, 20).requires_grad_()
    optimizer = optimizer_of([x], 0.1)

    def objective():
        optimizer.zero_grad()
        loss = (x.cumsum(0).sin() + x.square()).sum()
        loss.backward()
        return loss

    for _ in range(5):
        objective()
        optimizer.step(*[objective] * has_closure)
    return x


@pytest.mark.parametrize(
    ("ours", "theirs"), [(Adam, partial(torch.optim.Adam, fused=True)), (LBFGS, torch.optim.LBFGS)]
)
def test_the_steps_are_torchs_own(ours, theirs):
    assert torch.equal(path_of(ours, ours is LBFGS), path_of(theirs, ours is LBFGS))
