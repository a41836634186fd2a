"""Explicit float32 vectors for Numba kernels.

The compiler does not keep a tile of sums in registers by itself. These map to LLVM's portable
vector instructions, which it lowers to whatever the CPU has. Each lane is computed alone, so no
result depends on the width. Offsets count values from the start of a C-contiguous array.
"""

from typing import Any

from llvmlite import binding, ir
from numba import types
from numba.core import cgutils, config
from numba.extending import intrinsic, models, register_model


def cpu_has(feature: str) -> bool:
    """Whether Numba compiles for a CPU with that feature."""
    if config.CPU_NAME or config.CPU_FEATURES is not None:
        return f"+{feature}" in (config.CPU_FEATURES or "").split(",")
    return config.ENABLE_AVX and binding.get_host_cpu_features().get(feature, False)


WIDE = 64 if cpu_has("avx512bw") else 16  # four such sums take half of the vector registers
NARROW = 16

_FLOAT, INT = ir.FloatType(), ir.IntType(32)


class Vector(types.Type):
    def __init__(self, lanes: int) -> None:
        self.lanes = lanes
        super().__init__(f"Vector{lanes}")


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: Vector) -> None:
        super().__init__(manager, vector, ir.VectorType(_FLOAT, vector.lanes))


def vector_pointer(
    context: Any, builder: Any, kind: Any, array: Any, offset: Any, lanes: int
) -> Any:
    data = context.make_array(kind)(context, builder, array).data
    vector = ir.VectorType(context.get_data_type(kind.dtype), lanes)
    return builder.bitcast(builder.gep(data, [offset]), vector.as_pointer())


def shuffle(builder: Any, first: Any, second: Any, lanes: list[int]) -> Any:
    return builder.shuffle_vector(first, second, ir.Constant(ir.VectorType(INT, len(lanes)), lanes))


def repeat(builder: Any, value: Any, lanes: int) -> Any:
    empty = ir.Constant(ir.VectorType(value.type, lanes), ir.Undefined)
    return shuffle(builder, builder.insert_element(empty, value, INT(0)), empty, [0] * lanes)


def lanes_of(builder: Any, vector: Any, first: int, count: int) -> Any:
    return shuffle(builder, vector, vector, list(range(first, first + count)))


def as_bits(builder: Any, flags: Any) -> Any:
    bits = builder.bitcast(flags, ir.IntType(flags.type.count))
    return bits if flags.type.count == 64 else builder.zext(bits, ir.IntType(64))


def call(builder: Any, name: str, result: Any, *args: Any) -> Any:
    kind = ir.FunctionType(result, [arg.type for arg in args])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), args)


@intrinsic(prefer_literal=True)
def load(_: Any, array: Any, offset: Any, lanes: Any) -> Any:
    def code(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        pointer = vector_pointer(context, builder, array, args[0], args[1], lanes.literal_value)
        return builder.load(pointer, align=4)

    return Vector(lanes.literal_value)(array, types.intp, lanes), code


@intrinsic
def load_first(_: Any, array: Any, offset: Any, count: Any) -> Any:
    """NARROW lanes, of which those from `count` on are zero and touch no memory."""

    def code(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        pointer = vector_pointer(context, builder, array, args[0], args[1], NARROW)
        lanes = ir.Constant(ir.VectorType(INT, NARROW), list(range(NARROW)))
        wanted = builder.icmp_signed("<", lanes, repeat(builder, args[2], NARROW))
        zeros = ir.Constant(ir.VectorType(_FLOAT, NARROW), None)
        name = f"llvm.masked.load.v{NARROW}f32.p0"
        return call(builder, name, zeros.type, pointer, INT(4), wanted, zeros)

    return Vector(NARROW)(array, types.intp, types.int32), code


@intrinsic
def store(_: Any, array: Any, offset: Any, vector: Any) -> Any:
    def code(context: Any, builder: Any, signature: Any, args: Any) -> None:
        pointer = vector_pointer(context, builder, array, args[0], args[1], vector.lanes)
        builder.store(args[2], pointer, align=4)

    return types.none(array, types.intp, vector), code


@intrinsic(prefer_literal=True)
def splat(_: Any, value: Any, lanes: Any) -> Any:
    def code(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return repeat(builder, args[0], lanes.literal_value)

    return Vector(lanes.literal_value)(types.float32, lanes), code


@intrinsic
def subtract(_: Any, left: Any, right: Any) -> Any:
    return left(left, right), lambda context, builder, signature, args: builder.fsub(*args)


@intrinsic
def multiply_add(_: Any, left: Any, right: Any, addend: Any) -> Any:
    def code(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return call(builder, f"llvm.fmuladd.v{left.lanes}f32", args[0].type, *args)

    return left(left, right, addend), code


@intrinsic
def sum_lanes(_: Any, vector: Any) -> Any:
    def code(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        sums, lanes = args[0], vector.lanes
        while lanes > 1:
            lanes //= 2
            sums = builder.fadd(*(lanes_of(builder, sums, first, lanes) for first in (0, lanes)))
        return builder.extract_element(sums, INT(0))

    return types.float32(vector), code


@intrinsic
def where_less(_: Any, left: Any, right: Any, then: Any, otherwise: Any) -> Any:
    def code(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.select(builder.fcmp_ordered("<", args[0], args[1]), args[2], args[3])

    return left(left, right, then, otherwise), code


@intrinsic
def lanes_less(_: Any, left: Any, right: Any) -> Any:
    """One bit per lane."""

    def code(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return as_bits(builder, builder.fcmp_ordered("<", *args))

    return types.int64(left, right), code


@intrinsic
def prefetch(_: Any, array: Any, offset: Any) -> Any:
    def code(context: Any, builder: Any, signature: Any, args: Any) -> None:
        pointer = builder.bitcast(
            vector_pointer(context, builder, array, args[0], args[1], 1), cgutils.voidptr_t
        )
        # A read, of data, to keep.
        call(builder, "llvm.prefetch.p0", ir.VoidType(), pointer, INT(0), INT(3), INT(1))

    return types.none(array, types.intp), code


@intrinsic
def lowest_bit(_: Any, bits: Any) -> Any:
    def code(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.cttz(args[0], ir.IntType(1)(1))

    return types.int64(types.int64), code


@intrinsic
def count_bits(_: Any, bits: Any) -> Any:
    return types.int64(types.int64), lambda context, builder, signature, args: builder.ctpop(*args)


@intrinsic
def insert_sorted(_: Any, keys: Any, items: Any, offset: Any, key: Any, item: Any) -> Any:
    """Puts an item among NARROW sorted ones without a branch, and returns the one left out."""
    pair = types.Tuple([types.float32, types.int32])

    def code(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        columns = [(keys, args[0], args[3]), (items, args[1], args[4])]
        left_out, moves = [], None
        for kind, array, value in columns:
            pointer = vector_pointer(context, builder, kind, array, args[2], NARROW)
            old, new = builder.load(pointer, align=4), repeat(builder, value, NARROW)
            before = shuffle(builder, old, new, [NARROW, *range(NARROW - 1)])
            moves = moves or [builder.fcmp_ordered(">", side, new) for side in (old, before)]
            arriving = builder.select(moves[1], before, new)
            builder.store(builder.select(moves[0], arriving, old), pointer, align=4)
            displaced = builder.select(moves[0], old, new)
            left_out.append(builder.extract_element(displaced, INT(NARROW - 1)))
        return context.make_tuple(builder, pair, left_out)

    return pair(keys, items, types.intp, types.float32, types.int32), code
