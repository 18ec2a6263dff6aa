"""The inner loop of every dense product: one tile of the result, held in the processor's vector registers.

It is written once. The tile's width follows from the registers: 64 floats with AVX-512, 16 with AVX2 or
Arm's NEON, and 8 with SSE.
"""

from typing import Any

from llvmlite import ir
from numba.core import cgutils, types

from pgcl_dist.ops.simd import NUM_REGISTERS, REGISTER_FLOATS, intrinsic, splat

# Three quarters of the registers hold the sums. The others hold a row of `b` and a number of `a`.
TILE_ROWS, _VECTORS = 6, NUM_REGISTERS // 8
TILE_COLUMNS = _VECTORS * REGISTER_FLOATS
LINE = 16  # floats in a cache line
_REGISTER, _INDEX = ir.VectorType(ir.FloatType(), REGISTER_FLOATS), ir.IntType(64)


def spread_width(width: int) -> int:
    """`width` rounded up to an odd number of cache lines, so that a column falls in all the cache's sets."""
    return (-(-width // LINE) | 1) * LINE


class _Matrix:
    """Generates the addresses of a float32 matrix's entries."""

    def __init__(self, context: Any, builder: Any, kind: Any, value: Any) -> None:
        array = context.make_array(kind)(context, builder, value)
        self.builder, self.data = builder, array.data
        self.height, self.width = cgutils.unpack_tuple(builder, array.shape)
        self.steps = [
            builder.ashr(stride, _INDEX(2)) for stride in cgutils.unpack_tuple(builder, array.strides)
        ]

    def row(self, row: Any) -> Any:
        return self.builder.gep(self.data, [self.builder.mul(row, self.steps[0])])

    def vectors(self, row: Any, column: Any) -> list[Any]:
        builder = self.builder
        first = builder.bitcast(builder.gep(self.row(row), [column]), _REGISTER.as_pointer())
        return [builder.gep(first, [_INDEX(number)]) for number in range(_VECTORS)]


@intrinsic
def multiply_tile(typing_context: Any, a: Any, b: Any, out: Any, row: Any, column: Any, adds: Any) -> Any:
    """The tile of `out = a @ b`, or of `out += a @ b`, that starts at `row` and `column`.

    The shape of `a` sets the rows and the terms, and it may have any strides. The rows of `b` and `out` are
    contiguous and hold the whole tile. Past the end of `a` its last row repeats, which does no harm.
    """

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        left, right, result = (_Matrix(context, builder, signature.args[i], values[i]) for i in range(3))
        first_row, first_column, is_added = values[3:]
        last = builder.sub(left.height, _INDEX(1))
        rows = [builder.add(first_row, _INDEX(number)) for number in range(TILE_ROWS)]
        rows = [builder.select(builder.icmp_signed("<", one, last), one, last) for one in rows]
        sums = [[cgutils.alloca_once_value(builder, _REGISTER(None)) for _ in range(_VECTORS)] for _ in rows]

        def add(total: Any, term: Any) -> None:
            builder.store(builder.fadd(builder.load(total), term, flags=["contract"]), total)

        with cgutils.for_range(builder, left.width) as loop:
            vectors = [builder.load(place, align=4) for place in right.vectors(loop.index, first_column)]
            offset = builder.mul(loop.index, left.steps[1])
            for one, totals in zip(rows, sums, strict=True):
                factor = splat(builder, builder.load(builder.gep(left.row(one), [offset])), REGISTER_FLOATS)
                for total, vector in zip(totals, vectors, strict=True):
                    add(total, builder.fmul(factor, vector, flags=["contract"]))
        places = [
            pair
            for one, totals in zip(rows, sums, strict=True)
            for pair in zip(totals, result.vectors(one, first_column), strict=True)
        ]
        with builder.if_then(is_added):
            for total, place in places:
                add(total, builder.load(place, align=4))
        for total, place in places:
            builder.store(builder.load(total), place, align=4)

    return types.void(a, b, out, types.int64, types.int64, types.boolean), generate
