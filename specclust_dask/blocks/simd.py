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

_HAS_AVX512 = not config.CPU_NAME and binding.get_host_cpu_features().get("avx512f", False)
WIDE = 64 if _HAS_AVX512 else 16  # four such sums take half of the vector registers
NARROW = 16

_FLOAT, _INT = ir.FloatType(), ir.IntType(32)


class Vector(types.Type):
    def __init__(self, lanes: int) -> None:
        self.lanes = lanes
        super().__init__(f"Vector{lanes}")


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: Vector) -> None:
        super().__init__(manager, vector, ir.VectorType(_FLOAT, vector.lanes))


def _pointer(context: Any, builder: Any, kind: Any, array: Any, offset: Any, lanes: int) -> Any:
    data = context.make_array(kind)(context, builder, array).data
    vector = ir.VectorType(context.get_data_type(kind.dtype), lanes)
    return builder.bitcast(builder.gep(data, [offset]), vector.as_pointer())


def _shuffle(builder: Any, first: Any, second: Any, lanes: list[int]) -> Any:
    return builder.shuffle_vector(
        first, second, ir.Constant(ir.VectorType(_INT, len(lanes)), lanes)
    )


def _repeat(builder: Any, value: Any, lanes: int) -> Any:
    empty = ir.Constant(ir.VectorType(value.type, lanes), ir.Undefined)
    return _shuffle(builder, builder.insert_element(empty, value, _INT(0)), empty, [0] * lanes)


@intrinsic(prefer_literal=True)
def load(_: Any, array: Any, offset: Any, lanes: Any) -> Any:
    def code(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        pointer = _pointer(context, builder, array, args[0], args[1], lanes.literal_value)
        return builder.load(pointer, align=4)

    return Vector(lanes.literal_value)(array, types.intp, lanes), code


@intrinsic
def store(_: Any, array: Any, offset: Any, vector: Any) -> Any:
    def code(context: Any, builder: Any, signature: Any, args: Any) -> None:
        pointer = _pointer(context, builder, array, args[0], args[1], vector.lanes)
        builder.store(args[2], pointer, align=4)

    return types.none(array, types.intp, vector), code


@intrinsic(prefer_literal=True)
def splat(_: Any, value: Any, lanes: Any) -> Any:
    def code(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return _repeat(builder, args[0], lanes.literal_value)

    return Vector(lanes.literal_value)(types.float32, lanes), code


@intrinsic
def subtract(_: Any, left: Any, right: Any) -> Any:
    return left(left, right), lambda context, builder, signature, args: builder.fsub(*args)


@intrinsic
def multiply_add(_: Any, left: Any, right: Any, addend: Any) -> Any:
    def code(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        kind = ir.FunctionType(args[0].type, [args[0].type] * 3)
        name = f"llvm.fmuladd.v{left.lanes}f32"
        return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), args)

    return left(left, right, addend), code


@intrinsic
def where_less(_: Any, left: Any, right: Any, then: Any, otherwise: Any) -> Any:
    def code(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.select(builder.fcmp_ordered("<", args[0], args[1]), args[2], args[3])

    return left(left, right, then, otherwise), code


@intrinsic
def lanes_less(_: Any, left: Any, right: Any) -> Any:
    """One bit per lane."""

    def code(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        bits = builder.bitcast(builder.fcmp_ordered("<", *args), ir.IntType(left.lanes))
        return bits if left.lanes == 64 else builder.zext(bits, ir.IntType(64))

    return types.int64(left, right), code


@intrinsic
def prefetch(_: Any, array: Any, offset: Any) -> Any:
    def code(context: Any, builder: Any, signature: Any, args: Any) -> None:
        pointer = builder.bitcast(
            _pointer(context, builder, array, args[0], args[1], 1), cgutils.voidptr_t
        )
        kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, _INT, _INT, _INT])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(function, [pointer, _INT(0), _INT(3), _INT(1)])  # a read, of data, to keep

    return types.none(array, types.intp), code


@intrinsic
def lowest_bit(_: Any, bits: Any) -> Any:
    def code(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.cttz(args[0], ir.IntType(1)(1))

    return types.int64(types.int64), code


@intrinsic
def insert_sorted(_: Any, keys: Any, items: Any, offset: Any, key: Any, item: Any) -> Any:
    """Puts an item among NARROW sorted ones without a branch, and returns the one left out."""
    pair = types.Tuple([types.float32, types.int32])

    def code(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        columns = [(keys, args[0], args[3]), (items, args[1], args[4])]
        left_out, moves = [], None
        for kind, array, value in columns:
            pointer = _pointer(context, builder, kind, array, args[2], NARROW)
            old, new = builder.load(pointer, align=4), _repeat(builder, value, NARROW)
            before = _shuffle(builder, old, new, [NARROW, *range(NARROW - 1)])
            moves = moves or [builder.fcmp_ordered(">", side, new) for side in (old, before)]
            arriving = builder.select(moves[1], before, new)
            builder.store(builder.select(moves[0], arriving, old), pointer, align=4)
            displaced = builder.select(moves[0], old, new)
            left_out.append(builder.extract_element(displaced, _INT(NARROW - 1)))
        return context.make_tuple(builder, pair, left_out)

    return pair(keys, items, types.intp, types.float32, types.int32), code
