"""Stand-ins that refuse on the CPU what a card would refuse."""

import threading
from collections import Counter
from contextlib import contextmanager
from itertools import count
from unittest.mock import patch

import numpy as np
import torch
from torch import Tensor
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
PLACE_ON_GPU = {"device.__get__": torch.device("cuda", 0), "is_cuda.__get__": True, "is_cpu.__get__": False}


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


def is_on_gpu(tensor):
    return getattr(tensor, "is_on_simulated_gpu", False)


class SimulatedGpu(TorchFunctionMode):
    """Computes on the CPU what is meant for `cuda`, and marks the results as lying there.

    Unlike `meta` tensors these have values, so a whole command can run. As with CUDA, they neither mix with
    the host's tensors and arrays nor become arrays. Gradients are not marked, so it does not serve training.
    """

    def __init__(self):
        super().__init__()
        self.calls = Counter()  # by name, of those whose result is on the GPU

    def __torch_function__(self, function, types, args=(), kwargs=None):
        kwargs, name = dict(kwargs or {}), function.__name__
        if name in ("__get__", "__set__"):
            name = f"{function.__self__.__name__}.{name}"
        tensors = tensors_in(args, kwargs)
        to_gpu = any(map(is_on_gpu, tensors))

        if to_gpu and name in PLACE_ON_GPU:
            return PLACE_ON_GPU[name]
        assert not (to_gpu and name in ("numpy", "__array__")), "a tensor on the GPU is read as an array"
        if name == "pin_memory":
            assert not to_gpu, "a tensor on the GPU is pinned"
            return args[0]
        if name == "data.__set__":  # how a module moves its parameters
            args[0].is_on_simulated_gpu = is_on_gpu(args[1])
            return function(*args)
        if name == "copy_":
            return function(*args, **kwargs)

        if name in ("cpu", "cuda"):
            function, args, kwargs = Tensor.to, args[:1], {"device": name}
        elif name == "to":
            device, dtype, *_ = torch._C._nn._parse_to(*args[1:], **kwargs)
            is_like_gpu = any(map(is_on_gpu, tensors[1:]))
            args, kwargs = args[:1], {"device": "cuda" if is_like_gpu else device, "dtype": dtype}
        if kwargs.get("device") is not None:
            was_on_gpu, to_gpu = to_gpu, torch.device(kwargs["device"]).type == "cuda"
            result = function(*args, **kwargs | ({"device": "cpu"} if to_gpu else {}))
            if was_on_gpu != to_gpu:  # the two share no memory
                result = result.clone()
        else:
            if to_gpu:
                _refuse_host_operands(name, args, kwargs)
            result = function(*args, **kwargs)
        if to_gpu:
            for tensor in tensors_in(result):
                tensor.is_on_simulated_gpu = True
                self.calls[name] += 1
        return result


def _refuse_host_operands(name, args, kwargs):
    if name in ("__getitem__", "__setitem__"):  # the index of a tensor on the GPU may be the host's
        if all(isinstance(index, slice | int) for index in tree_leaves(args[1])):
            return  # an assignment to a slice is a copy
        assert is_on_gpu(args[0]), f"{name} mixes devices"
        args = args[2:]
    if name != "_has_compatible_shallow_copy_type":
        operands = [leaf for leaf in tree_leaves((args, kwargs)) if isinstance(leaf, Tensor | np.ndarray)]
        assert all(is_on_gpu(operand) or not operand.ndim for operand in operands), f"{name} mixes devices"


@contextmanager
def simulated_gpu(free_bytes=1 << 34):
    """Makes torch report one GPU, in this thread and in those that it starts. Yields the `SimulatedGpu`."""
    gpu, run = SimulatedGpu(), threading.Thread.run
    reports = {
        "is_available": lambda: True,
        "device_count": lambda: 1,
        "get_device_capability": lambda _: (9, 0),
        "get_arch_list": lambda: ["sm_90"],
        "is_current_stream_capturing": lambda: False,
        "mem_get_info": lambda _: (free_bytes, 1 << 34),
        "memory_reserved": lambda _: 0,
        "memory_allocated": lambda _: 0,
    }

    def run_with_gpu(thread):
        with gpu:
            run(thread)

    with patch.multiple(torch.cuda, **reports), patch.object(threading.Thread, "run", run_with_gpu), gpu:
        yield gpu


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
