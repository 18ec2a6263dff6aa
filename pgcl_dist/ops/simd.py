"""CPU instructions that numba lacks: prefetching, and a value that holds 64 floats in vector registers.

Left to itself the compiler stores a running sum of rows back to memory after every term. LLVM splits this
vector into whatever registers the CPU has.
"""

import operator
from typing import Any

from llvmlite import ir
from numba import extending
from numba.core import cgutils, types

intrinsic: Any = extending.intrinsic  # its own types ask callers for the typing context, which numba supplies

LANES = 64
_VECTOR, _MASK = ir.VectorType(ir.FloatType(), LANES), ir.VectorType(ir.IntType(1), LANES)
_ZEROS, _ALIGNMENT = ir.Constant(_VECTOR, None), 4


class _LanesType(types.Type):
    def __init__(self) -> None:
        super().__init__(name="Lanes")


@extending.register_model(_LanesType)
class _LanesModel(extending.models.PrimitiveModel):
    def __init__(self, manager: Any, numba_type: Any) -> None:
        super().__init__(manager, numba_type, _VECTOR)


_lanes = _LanesType()


def _splat(builder: Any, value: Any) -> Any:
    vector, index = ir.VectorType(value.type, LANES), ir.IntType(32)
    first = builder.insert_element(ir.Constant(vector, None), value, index(0))
    return builder.shuffle_vector(first, first, ir.Constant(ir.VectorType(index, LANES), None))


def _locate(context: Any, builder: Any, signature: Any, arguments: Any) -> tuple[Any, Any, Any]:
    """The address of `array[row, column]`, whether the row has all lanes from there, and which it has."""
    array = context.make_array(signature.args[0])(context, builder, arguments[0])
    row, column = (context.cast(builder, arguments[i], signature.args[i], types.intp) for i in (1, 2))
    width = builder.extract_value(array.shape, 1)
    address = builder.gep(array.data, [builder.add(builder.mul(row, width), column)])
    left = builder.trunc(builder.sub(width, column), ir.IntType(32))
    lane = ir.Constant(ir.VectorType(left.type, LANES), list(range(LANES)))
    is_whole = builder.icmp_signed(">=", left, left.type(LANES))
    mask = builder.icmp_signed("<", lane, _splat(builder, left))
    return builder.bitcast(address, _VECTOR.as_pointer()), is_whole, mask


def _call(builder: Any, name: str, result: Any, arguments: list[Any]) -> Any:
    function_type = ir.FunctionType(result, [argument.type for argument in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, function_type, name), arguments)


def _masked(builder: Any, operation: str, result: Any, arguments: list[Any]) -> Any:
    return _call(builder, f"llvm.masked.{operation}.v{LANES}f32.p0", result, arguments)


def _is_matrix(array: Any) -> bool:
    return isinstance(array, types.Array) and (array.dtype, array.ndim, array.layout) == (
        types.float32,
        2,
        "C",
    )


@intrinsic
def zeros(typing_context: Any) -> Any:
    return _lanes(), lambda *_: _ZEROS


@intrinsic
def load(typing_context: Any, array: Any, row: Any, column: Any) -> Any:
    """`array[row, column : column + LANES]`, with zeros past the row's end."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        address, is_whole, mask = _locate(context, builder, signature, arguments)
        value = cgutils.alloca_once(builder, _VECTOR)
        with builder.if_else(is_whole, likely=True) as (whole, partial):
            with whole:
                builder.store(builder.load(address, align=_ALIGNMENT), value)
            with partial:
                builder.store(
                    _masked(builder, "load", _VECTOR, [address, ir.IntType(32)(_ALIGNMENT), mask, _ZEROS]),
                    value,
                )
        return builder.load(value)

    return (_lanes(array, row, column), generate) if _is_matrix(array) else None


@intrinsic
def store(typing_context: Any, array: Any, row: Any, column: Any, value: Any) -> Any:
    """The reverse of `load`."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        address, is_whole, mask = _locate(context, builder, signature, arguments)
        with builder.if_else(is_whole, likely=True) as (whole, partial):
            with whole:
                builder.store(arguments[3], address, align=_ALIGNMENT)
            with partial:
                _masked(
                    builder, "store", ir.VoidType(), [arguments[3], address, ir.IntType(32)(_ALIGNMENT), mask]
                )

    return (types.void(array, row, column, _lanes), generate) if _is_matrix(array) else None


@intrinsic
def add_scaled(typing_context: Any, total: Any, weight: Any, term: Any) -> Any:
    """`total + weight * term`."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        product = builder.fmul(_splat(builder, arguments[1]), arguments[2], flags=["contract"])
        return builder.fadd(arguments[0], product, flags=["contract"])

    return _lanes(_lanes, types.float32, _lanes), generate


def _as_lanes(context: Any, builder: Any, signature: Any, arguments: Any) -> list[Any]:
    """A number stands for itself in every lane."""
    return [
        value if kind == _lanes else _splat(builder, context.cast(builder, value, kind, types.float32))
        for kind, value in zip(signature.args, arguments, strict=True)
    ]


def _define(symbol: Any, instruction: str) -> None:
    @intrinsic
    def apply(typing_context: Any, left: Any, right: Any) -> Any:
        def generate(context: Any, builder: Any, *call: Any) -> Any:
            return getattr(builder, instruction)(*_as_lanes(context, builder, *call), flags=["contract"])

        return _lanes(left, right), generate

    extending.overload(symbol, jit_options={"forceinline": True})(
        lambda left, right: (lambda left, right: apply(left, right)) if _lanes in (left, right) else None
    )


_define(operator.add, "fadd")
_define(operator.sub, "fsub")
_define(operator.mul, "fmul")
_define(operator.truediv, "fdiv")


@intrinsic
def where_above(typing_context: Any, value: Any, bound: Any, then: Any, otherwise: Any) -> Any:
    """`then if value > bound else otherwise`, lane by lane."""

    def generate(context: Any, builder: Any, *call: Any) -> Any:
        lanes = _as_lanes(context, builder, *call)
        return builder.select(builder.fcmp_ordered(">", *lanes[:2]), *lanes[2:])

    return _lanes(value, bound, then, otherwise), generate


@intrinsic
def prefetch(typing_context: Any, array: Any, index: Any) -> Any:
    """Start loading `array.flat[index]` into the second-level cache, without waiting for it."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        data = context.make_array(signature.args[0])(context, builder, arguments[0]).data
        address = builder.bitcast(builder.gep(data, [arguments[1]]), cgutils.voidptr_t)
        for_reading, second_level, is_data = map(ir.IntType(32), (0, 2, 1))
        _call(builder, "llvm.prefetch.p0", ir.VoidType(), [address, for_reading, second_level, is_data])

    return types.void(array, types.intp), generate
