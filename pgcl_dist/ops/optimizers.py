"""torch's Adam and L-BFGS, without the import of its compiler.

Constructing any `torch.optim.Optimizer` imports `torch._dynamo`, which would add 1.3 s of CPU time to every
command that trains or fits a prompt. The steps here are those of `torch.optim`, bit for bit.
"""

from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor
from torch.optim.adam import adam


class _WithoutCompiler(torch.optim.Optimizer):
    """Replaces the two methods that import the compiler."""

    def add_param_group(self, param_group: dict[str, Any]) -> None:
        self.param_groups.append(self.defaults | param_group)

    def zero_grad(self, set_to_none: bool = True) -> None:
        for parameter in self.param_groups[0]["params"]:
            parameter.grad = None


class Adam(_WithoutCompiler, torch.optim.Adam):
    """`torch.optim.Adam(..., fused=True)`, through its functional form. A missing gradient counts as zero."""

    def __init__(self, parameters: Iterable[Tensor], learning_rate: float, weight_decay: float = 0) -> None:
        super().__init__(parameters, learning_rate, weight_decay=weight_decay, fused=True)
        for parameter in self.param_groups[0]["params"]:
            self.state[parameter] = {
                "step": torch.zeros((), device=parameter.device),
                "exp_avg": torch.zeros_like(parameter),
                "exp_avg_sq": torch.zeros_like(parameter),
            }

    @torch.no_grad()
    def step(self) -> None:  # type: ignore[override]
        (group,) = self.param_groups
        states = [self.state[parameter] for parameter in group["params"]]
        adam(
            group["params"],
            [torch.zeros_like(p) if p.grad is None else p.grad for p in group["params"]],
            [state["exp_avg"] for state in states],
            [state["exp_avg_sq"] for state in states],
            [],
            [state["step"] for state in states],
            fused=True,
            amsgrad=False,
            beta1=group["betas"][0],
            beta2=group["betas"][1],
            lr=group["lr"],
            weight_decay=group["weight_decay"],
            eps=group["eps"],
            maximize=False,
        )


class LBFGS(_WithoutCompiler, torch.optim.LBFGS):
    pass
