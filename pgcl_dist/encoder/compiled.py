"""Runs a module compiled and captured for as long as that works, and eagerly from then on.

Torch compiles the backward pass only when it is first needed, and captures at a later step, so either pass
can fail at any step. The pass that failed is repeated in place. It holds no collective, so a rank that falls
back stays in step with the others, and DDP sees each gradient once.
"""

from collections.abc import Callable
from functools import cached_property
from typing import Any, TypeVar

import torch
from torch import Tensor, nn

from pgcl_dist.console import say

T = TypeVar("T")


class CompiledOrEager(nn.Module):
    """Wraps the module `eager` in `torch.compile` with CUDA graphs, and falls back to it on any error.

    `eager` must give the same output for the same item, and its `.grad`s must be None before each step.
    """

    def __init__(self, eager: nn.Module, device: torch.device) -> None:
        super().__init__()
        self.eager, self.device, self.has_failed = eager, device, False

    @cached_property
    def compiled(self) -> Callable[[Any], Tensor]:
        return torch.compile(self.eager, mode="reduce-overhead", dynamic=False)

    def forward(self, item: Any) -> Tensor:
        if self.has_failed:
            return self.eager(item)
        torch.compiler.cudagraph_mark_step_begin()
        return _BothPasses.apply(self, item, *self.eager.parameters())

    def attempt(self, compiled: Callable[[], T], eager: Callable[[], T]) -> T:
        """The result of `compiled`. If that raises, it warns, gives up compiling and calls `eager`."""
        streams = torch.get_device_module(self.device)
        with torch.enable_grad():
            try:
                with streams.stream(streams.current_stream()):  # a failed capture leaves its own one current
                    return compiled()
            except Exception as error:
                self.has_failed = True
                reason = f"{type(error).__name__}: {error}".splitlines()[0]
                say(
                    f"Warning: compiling or capturing the training step failed ({reason}). Training goes on "
                    "without that, and is slower."
                )
            return eager()


class _BothPasses(torch.autograd.Function):
    """Keeps the compiled graph out of the caller's, so that an error in its backward pass arrives here."""

    @staticmethod
    def forward(ctx: Any, module: CompiledOrEager, item: Any, *weights: Tensor) -> Tensor:
        ctx.module, ctx.item, ctx.weights = module, item, weights
        ctx.output = module.attempt(lambda: module.compiled(item), lambda: module.eager(item))
        return ctx.output.detach()

    @staticmethod
    def backward(ctx: Any, *grads: Tensor) -> tuple[Tensor | None, ...]:
        gradients = ctx.module.attempt(
            lambda: torch.autograd.grad(ctx.output, ctx.weights, grads),
            lambda: torch.autograd.grad(ctx.module.eager(ctx.item), ctx.weights, grads),
        )
        return None, None, *gradients
