"""Building blocks of the kernels that numba lacks: prefetching, and vectors of floats in registers.

Left to itself the compiler stores a running sum of rows back to memory after every term. So `load`, `store`
and the operators work on a value of `LANES` floats, which fills four of whatever registers the CPU has.
"""

import operator
from typing import Any

import numpy as np
from llvmlite import ir
from numba import config, extending
from numba.core import cgutils, codegen, types

intrinsic: Any = extending.intrinsic  # its own types ask callers for the typing context, which numba supplies
at = np.uint64  # an unsigned index spares numba its check for negative ones
signed: Any = np.int64  # numba makes a float of unsigned plus signed
inline = extending.register_jitable(forceinline=True, _nrt=False)  # no reference counting in the inner loops


def vector_registers(features: str) -> tuple[int, int]:
    """The floats in a vector register, and the number of registers, given LLVM's `features` of a CPU."""
    enabled = set(features.split(","))
    if "+avx512f" in enabled:
        return 16, 32
    if enabled & {"+avx", "+avx2"}:
        return 8, 16
    return 4, 32 if enabled & {"+neon", "+fp-armv8"} else 16


# Numba's cache keeps the code for each set of features apart.
_CHOSEN_FEATURES: Any = vars(config)["CPU_FEATURES"]
REGISTER_FLOATS, NUM_REGISTERS = vector_registers(
    codegen.get_host_cpu_features() if _CHOSEN_FEATURES is None else _CHOSEN_FEATURES
)
LANES = 4 * REGISTER_FLOATS
_ROW_LANES = 16  # of `add_row`
_SIGN_AND_VALUE = -0x70002000  # the bits 0x8FFFE000, where a float16's lie in a float32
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


def splat(builder: Any, value: Any, lanes: int = LANES) -> Any:
    """Generates a vector with `value` in every lane."""
    vector, index = ir.VectorType(value.type, lanes), ir.IntType(32)
    first = builder.insert_element(ir.Constant(vector, None), value, index(0))
    return builder.shuffle_vector(first, first, ir.Constant(ir.VectorType(index, lanes), None))


def _locate(context: Any, builder: Any, signature: Any, arguments: Any) -> tuple[Any, Any, Any]:
    """The address of `array[row, column]`, whether the row has all lanes from there, and which it has."""
    array = context.make_array(signature.args[0])(context, builder, arguments[0])
    row, column = (context.cast(builder, arguments[i], signature.args[i], types.intp) for i in (1, 2))
    width = builder.extract_value(array.shape, 1)
    address = builder.gep(array.data, [builder.add(builder.mul(row, width), column)])
    left = builder.trunc(builder.sub(width, column), ir.IntType(32))
    lane = ir.Constant(ir.VectorType(left.type, LANES), list(range(LANES)))
    is_whole = builder.icmp_signed(">=", left, left.type(LANES))
    mask = builder.icmp_signed("<", lane, splat(builder, left))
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
        product = builder.fmul(splat(builder, arguments[1]), arguments[2], flags=["contract"])
        return builder.fadd(arguments[0], product, flags=["contract"])

    return _lanes(_lanes, types.float32, _lanes), generate


def _as_lanes(context: Any, builder: Any, signature: Any, arguments: Any) -> list[Any]:
    """A number stands for itself in every lane."""
    return [
        value if kind == _lanes else splat(builder, context.cast(builder, value, kind, types.float32))
        for kind, value in zip(signature.args, arguments, strict=True)
    ]


def _define(symbol: Any, instruction: str) -> None:
    """As an instruction. An `overload` would be compiled as a function, for each pair of types."""

    def generate(context: Any, builder: Any, *call: Any) -> Any:
        return getattr(builder, instruction)(*_as_lanes(context, builder, *call), flags=["contract"])

    extending.type_callable(symbol)(lambda _: lambda left, right: _lanes if _lanes in (left, right) else None)
    for pair in (_LanesType, _LanesType), (_LanesType, types.Number), (types.Number, _LanesType):
        extending.lower_builtin(symbol, *pair)(generate)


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
def lesser(typing_context: Any, one: Any, other: Any) -> Any:
    """`min` of two integers. Numba's own takes a tenth of a second to compile, for each pair of types."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.select(builder.icmp_signed("<", *arguments), *arguments)

    return types.int64(types.int64, types.int64), generate


@intrinsic
def prefetch(typing_context: Any, array: Any, index: Any) -> Any:
    """Start loading `array.flat[index]` into the second-level cache, without waiting for it."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        data = context.make_array(signature.args[0])(context, builder, arguments[0]).data
        address = builder.bitcast(builder.gep(data, [arguments[1]]), cgutils.voidptr_t)
        for_reading, second_level, is_data = map(ir.IntType(32), (0, 2, 1))
        _call(builder, "llvm.prefetch.p0", ir.VoidType(), [address, for_reading, second_level, is_data])

    return types.void(array, types.intp), generate


def _adding(lanes: int) -> Any:
    """An instruction for kernels: `sums[column:][:lanes] += weight * values[start + column:][:lanes]`.

    `values` are float32, or the bits of finite float16. LLVM would not vectorise so short a loop.
    """
    floats, words = ir.VectorType(ir.FloatType(), lanes), ir.VectorType(ir.IntType(32), lanes)

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        sums, values = (
            context.make_array(signature.args[i])(context, builder, arguments[i]).data for i in (0, 1)
        )
        start, column, weight = arguments[2:]
        target = builder.bitcast(builder.gep(sums, [column]), floats.as_pointer())
        source = builder.gep(values, [builder.add(start, column)])
        term = builder.load(
            builder.bitcast(source, ir.VectorType(values.type.pointee, lanes).as_pointer()), align=2
        )
        if term.type != floats:
            bits = builder.and_(builder.shl(builder.sext(term, words), words(13)), words(_SIGN_AND_VALUE))
            term = builder.fmul(builder.bitcast(bits, floats), floats(2.0**112))  # exponent biases differ
        weights = builder.insert_element(floats(None), weight, ir.IntType(32)(0))
        term = builder.fmul(builder.shuffle_vector(weights, weights, words(None)), term, flags=["contract"])
        builder.store(builder.fadd(builder.load(target, align=4), term, flags=["contract"]), target, align=4)

    def typed(typing_context: Any, sums: Any, values: Any, start: Any, column: Any, weight: Any) -> Any:
        return types.void(sums, values, types.intp, types.intp, types.float32), generate

    return intrinsic(typed)


_add_many, _add_one = _adding(_ROW_LANES), _adding(1)


@inline
def add_row(sums: np.ndarray, values: np.ndarray, node: Any, weight: Any) -> None:
    """`sums += weight * h[node]`, where `values` is the flattened `h`: float32, or the bits of float16."""
    width = len(sums)
    for column in range(0, width - _ROW_LANES + 1, _ROW_LANES):
        _add_many(sums, values, node * width, column, weight)
    for column in range(width - width % _ROW_LANES, width):
        _add_one(sums, values, node * width, column, weight)
