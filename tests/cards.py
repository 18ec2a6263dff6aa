"""Stand-ins that refuse on the CPU what a card would refuse."""

from contextlib import contextmanager
from itertools import count
from unittest.mock import patch

import torch
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map

# The operators that may see bfloat16. Look a new one up in torch's CUDA sources before adding it.
BFLOAT16_ON_CUDA = {
    *("_to_copy", "_unsafe_view", "cat", "copy_", "index", "masked_fill", "slice_backward", "stack"),
    *("add", "amax", "bmm", "div", "eq", "mm", "mul", "sum"),
    *("elu", "elu_backward", "relu", "threshold_backward", "tanh", "tanh_backward"),
    *("embedding", "embedding_dense_backward", "_embedding_bag", "_embedding_bag_backward"),
}
MODE_ARGUMENT, MAX_MODE = 8, 2  # of _embedding_bag_backward


def tensors_in(*arguments):
    return [leaf for leaf in tree_leaves(arguments) if isinstance(leaf, torch.Tensor)]


class CudaKernelsOnly(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.seen = set()

    def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
        name = operator.overloadpacket.__name__
        if any(tensor.dtype == torch.bfloat16 for tensor in tensors_in(args, kwargs)):
            self.seen.add(name)
            is_max = name == "_embedding_bag_backward" and args[MODE_ARGUMENT] == MAX_MODE
            assert not is_max, "embedding_bag's max has no bfloat16 backward pass on CUDA"
            assert operator.is_view or name in BFLOAT16_ON_CUDA, f"has {name} a bfloat16 kernel on CUDA?"
        return operator(*args, **kwargs or {})


class OneDevice(TorchDispatchMode):
    """Only a copy may mix devices. A scalar on the CPU goes with any."""

    def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
        devices = {tensor.device.type for tensor in tensors_in(args, kwargs) if tensor.dim()}
        assert len(devices) < 2 or operator == torch.ops.aten.copy_.default, f"{operator} mixes devices"
        return operator(*args, **kwargs or {})


class CudaOnMeta(TorchFunctionMode):
    """Sends to `meta` what is meant for `cuda`. Meta tensors have no values, so any host read raises."""

    def __torch_function__(self, function, types, args=(), kwargs=None):
        if function is torch.Tensor.pin_memory:
            assert args[0].is_cpu
            return args[0]
        args, kwargs = tree_map(self._redirect, (args, kwargs or {}))
        return function(*args, **kwargs)

    @staticmethod
    def _redirect(value):
        return torch.device("meta") if isinstance(value, torch.device) and value.type == "cuda" else value


@contextmanager
def failing_compiler(where="never", step=0):
    """A `torch.compile` that fails in one pass of one step. Yields, by step, whether `.grad`s were None."""
    were_cleared = []

    def fail(*_):
        raise RuntimeError("operation not permitted when stream is capturing\nand much more")

    def compile_(module, **_):
        steps = count()
        if where == "compile":
            fail()

        def compiled(item):
            were_cleared.append(all(weight.grad is None for weight in module.parameters()))
            is_due, output = next(steps) == step, module(item)
            if is_due and where == "forward":
                fail()
            if is_due and where == "backward":
                output.grad_fn.register_hook(fail)
            return output

        return compiled

    with patch.object(torch, "compile", compile_):
        yield were_cleared
