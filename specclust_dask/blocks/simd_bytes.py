"""Dot products of bytes, four to a lane, which x86 does several times as fast as float32 ones."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic, models, register_model

from specclust_dask.blocks.simd import (
    INT,
    NARROW,
    WIDE,
    as_bits,
    call,
    cpu_has,
    lanes_of,
    repeat,
    shuffle,
    vector_pointer,
)

AVAILABLE = cpu_has("avx2")
_REGISTER = 16 if WIDE == 64 else 8  # lanes
_FUSED = cpu_has("avx512vnni" if WIDE == 64 else "avxvnni")
LEVELS = 127 if _FUSED else 90  # otherwise two products share 16 bits: 2 · 180 · 90 fits


class _Words(types.Type):
    """WIDE 32-bit lanes: each a sum, or four bytes."""


_WORDS = _Words("Words")


@register_model(_Words)
class _WordsModel(models.PrimitiveModel):
    def __init__(self, manager: Any, words: _Words) -> None:
        super().__init__(manager, words, ir.VectorType(INT, WIDE))


@intrinsic
def load_words(_: Any, array: Any, offset: Any) -> Any:
    def code(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load(
            vector_pointer(context, builder, array, args[0], args[1], WIDE), align=4
        )

    return _WORDS(array, types.intp), code


@intrinsic
def store_bytes(_: Any, array: Any, offset: Any, vector: Any) -> Any:
    """Writes the lowest byte of each of NARROW lanes, four to an item of an int32 array."""

    def code(context: Any, builder: Any, signature: Any, args: Any) -> None:
        pointer = vector_pointer(context, builder, array, args[0], args[1], NARROW // 4)
        bits = builder.bitcast(args[2], ir.VectorType(INT, NARROW))
        lowest = builder.trunc(bits, ir.VectorType(ir.IntType(8), NARROW))
        builder.store(builder.bitcast(lowest, ir.VectorType(INT, NARROW // 4)), pointer, align=4)

    return types.none(array, types.intp, vector), code


def _dot_register(builder: Any, sums: Any, unsigned: Any, signed: Any) -> Any:
    if _FUSED:
        name = f"llvm.x86.avx512.vpdpbusd.{32 * _REGISTER}"
        return call(builder, name, sums.type, sums, unsigned, signed)
    names = "avx2.pmadd.ub.sw", "avx2.pmadd.wd"
    if _REGISTER == 16:
        names = "avx512.pmaddubs.w.512", "avx512.pmaddw.d.512"
    octets, halves = (ir.VectorType(ir.IntType(bits), 32 * _REGISTER // bits) for bits in (8, 16))
    factors = (builder.bitcast(side, octets) for side in (unsigned, signed))
    pairs = call(builder, f"llvm.x86.{names[0]}", halves, *factors)
    ones = ir.Constant(halves, [1] * halves.count)
    return builder.add(sums, call(builder, f"llvm.x86.{names[1]}", sums.type, pairs, ones))


@intrinsic
def dot_add(_: Any, unsigned: Any, signed: Any, sums: Any) -> Any:
    """Adds to each lane the dot product of its four signed bytes with four unsigned ones."""

    def code(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        word = repeat(builder, args[0], _REGISTER)
        parts = []
        for first in range(0, WIDE, _REGISTER):
            tile, old = (lanes_of(builder, side, first, _REGISTER) for side in args[1:])
            parts.append(_dot_register(builder, old, word, tile))
        while len(parts) > 1:
            lanes = list(range(2 * parts[0].type.count))
            parts = [
                shuffle(builder, parts[i], parts[i + 1], lanes) for i in range(0, len(parts), 2)
            ]
        return parts[0]

    return _WORDS(types.int32, _WORDS, _WORDS), code


@intrinsic
def words_above(_: Any, words: Any, bound: Any) -> Any:
    """One bit per lane."""

    def code(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return as_bits(builder, builder.icmp_signed(">", args[0], repeat(builder, args[1], WIDE)))

    return types.int64(_WORDS, types.int32), code
