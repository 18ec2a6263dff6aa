"""Kernels that run on several threads, and compile in a third of the time that `parallel=True` takes.

Numba compiles the body of a `prange` loop three times over. Here one loop, which only calls an address,
serves every kernel. A kernel is compiled once, as a serial function that does one part of the work.
"""

from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba import prange
from numba.core import cgutils, types

from pgcl_dist.ops.jit import Kernel, compiled, kernel, start_threads
from pgcl_dist.ops.simd import inline, intrinsic
from pgcl_dist.process import is_forked

_WORD = ir.IntType(64)
_TASK = ir.FunctionType(ir.VoidType(), [_WORD, _WORD])  # of a record's address, and a part
_LOOP = (types.int64,) * 3


def threaded_kernel(function: Kernel) -> Kernel:
    """Turns `function(part, parts, *arguments)` into `launch(*arguments)`, with a part for each thread.

    There are as many parts as torch has threads. The function returns nothing, and can neither allocate
    nor raise. Call it from one thread at a time.
    """
    one_part = compiled(function, _nrt=False)
    addresses: dict[Any, tuple[int, int]] = {}

    def launch(*arguments: Any) -> None:
        parts = num_parts()
        if parts == 1:
            one_part(0, 1, *arguments)
            return
        start_threads()
        key = _kind_of(arguments)
        if key not in addresses:
            signature = types.int64, types.int64, *map(numba.typeof, arguments)
            addresses[key] = _address(_each_part, _LOOP), _address(one_part, signature)
        _launch(*addresses[key], parts, arguments)

    return launch


def num_parts() -> int:
    """How many parts a `threaded_kernel` divides its work into."""
    import torch  # here, since importing tables needs none

    return 1 if is_forked() else torch.get_num_threads()


@inline
def own_range(part: int, parts: int, size: int) -> range:
    """This part's share of `range(size)`."""
    return range(part * size // parts, (part + 1) * size // parts)


def _kind_of(value: Any) -> Any:
    """Tells apart all that `numba.typeof` does, in a fraction of its time."""
    if isinstance(value, np.ndarray):
        return value.dtype, value.ndim, value.flags.num
    return (type(value), *map(_kind_of, value)) if isinstance(value, tuple) else type(value)


def _address(function: Any, signature: tuple[Any, ...]) -> int:
    function.compile(signature)
    result = function.overloads[signature]
    return result.library.get_pointer_to_function(result.fndesc.llvm_func_name)


def _call_compiled(context: Any, builder: Any, address: Any, kinds: Any, values: list[Any]) -> None:
    function_type = context.call_conv.get_function_type(types.none, kinds)
    function = builder.inttoptr(address, function_type.as_pointer())
    context.call_conv.call_function(builder, function, types.none, kinds, values)


@intrinsic
def _call_task(typing_context: Any, task: Any, record: Any, part: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        builder.call(builder.inttoptr(values[0], _TASK.as_pointer()), values[1:])

    return types.void(*_LOOP), generate


@intrinsic
def _share_out(typing_context: Any, loop: Any, body: Any, parts: Any, arguments: Any) -> Any:
    """Leaves the arguments in a record on the stack, and gives `loop` a task that passes them to `body`."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        record = cgutils.alloca_once_value(builder, cgutils.make_anonymous_struct(builder, values[1:]))
        task = ir.Function(builder.module, _TASK, builder.module.get_unique_name("task"))
        task.linkage = "internal"
        inner = ir.IRBuilder(task.append_basic_block())
        address, count, packed = cgutils.unpack_tuple(
            inner, inner.load(inner.inttoptr(task.args[0], record.type)), 3
        )
        own = [task.args[1], count, *cgutils.unpack_tuple(inner, packed, len(arguments))]
        _call_compiled(context, inner, address, (types.int64, types.int64, *arguments), own)
        inner.ret_void()
        pointers = [builder.ptrtoint(pointer, _WORD) for pointer in (task, record)]
        _call_compiled(context, builder, values[0], _LOOP, [*pointers, values[2]])

    return types.void(*_LOOP, arguments), generate


def _in_parallel(task: int, record: int, parts: int) -> None:
    for part in prange(parts):
        _call_task(task, record, part)


_each_part = compiled(_in_parallel, parallel=True)


@kernel
def _launch(loop: int, body: int, parts: int, arguments: Any) -> None:
    _share_out(loop, body, parts, arguments)
