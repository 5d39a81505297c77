"""Products of bytes, summed in 16 bits: four times as many in an instruction as of floats."""

from typing import Any

from llvmlite import ir
from numba import config, types
from numba.core import cgutils
from numba.core.codegen import get_host_cpu_features
from numba.extending import intrinsic

from dfuzzy.kernels.simd import (
    INT32,
    VECTOR_BYTES,
    address,
    call_llvm,
    join,
    operation,
    read_lanes,
    shuffle,
    write_lanes,
)

_FEATURES = get_host_cpu_features() if config.CPU_FEATURES is None else config.CPU_FEATURES
_FEATURE, _INSTRUCTION = {
    32: ("+avx2", "llvm.x86.avx2.pmadd.ub.sw"),
    64: ("+avx512bw", "llvm.x86.avx512.pmaddubs.w.512"),
}[VECTOR_BYTES]
_BYTE, _SHORT = ir.IntType(8), ir.IntType(16)


def _pair_products(builder: Any, unsigned: Any, signed: Any) -> Any:
    """Emit, for each 16 bits of a register, the sum of the products of its two bytes."""
    kind = unsigned.type
    if _FEATURE in _FEATURES:
        as_bytes = ir.VectorType(_BYTE, VECTOR_BYTES)
        signature = ir.FunctionType(kind, [as_bytes] * 2)
        function = cgutils.get_or_insert_function(builder.module, signature, _INSTRUCTION)
        return builder.call(function, [builder.bitcast(x, as_bytes) for x in (unsigned, signed)])
    eight, low_byte = kind([8] * kind.count), kind([255] * kind.count)
    low = builder.ashr(builder.shl(signed, eight), eight), builder.and_(unsigned, low_byte)
    high = builder.ashr(signed, eight), builder.lshr(unsigned, eight)
    return builder.add(builder.mul(*low), builder.mul(*high))


@intrinsic
def add_pair(typing_context: Any, sums: Any, signed: Any, rows: Any, r: Any, pair: Any) -> Any:
    """`sums` plus each lane's two signed bytes times the two of `rows[r, pair]`. It may wrap."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        size = VECTOR_BYTES // 2
        word = builder.load(address(context, builder, rows, values[2], values[3:]))
        one = builder.insert_element(ir.VectorType(INT32, 1)(None), word, INT32(0))
        words = shuffle(builder, one, one, [0] * (size // 2))
        unsigned = builder.bitcast(words, ir.VectorType(_SHORT, size))
        starts = range(0, signed.lanes, size)
        parts = [shuffle(builder, values[1], values[1], range(at, at + size)) for at in starts]
        products = [_pair_products(builder, unsigned, part) for part in parts]
        return builder.add(values[0], join(builder, products))

    return sums(sums, signed, rows, types.intp, types.intp), emit


@intrinsic
def add_widened(typing_context: Any, array: Any, line: Any, column: Any, sums: Any) -> Any:
    """Add a vector of 16-bit sums to the int32 `array[line, column:]`."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        pointer = address(context, builder, array, values[0], values[1:3])
        old = read_lanes(builder, pointer, sums.lanes)
        write_lanes(builder, pointer, builder.add(old, builder.sext(values[3], old.type)))

    return types.void(array, types.intp, types.intp, sums), emit


@operation
def rounded(builder: Any, x: Any) -> Any:
    """The nearest whole number."""
    return call_llvm(builder, "rint", x)


@intrinsic
def store_pairs(typing_context: Any, rows: Any, r: Any, pair: Any, vector: Any) -> Any:
    """Write whole numbers from 0 to 255 as bytes to the int32 `rows[r, pair:]`, each pair twice.

    Processors repeat 32 bits across a register as they load them, but not 16.
    """

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        whole = builder.fptosi(values[3], ir.VectorType(INT32, vector.lanes))
        narrow = builder.trunc(whole, ir.VectorType(_BYTE, vector.lanes))
        picks = [at + k for at in range(0, vector.lanes, 2) for k in (0, 1, 0, 1)]
        pointer = address(context, builder, rows, values[0], values[1:3])
        write_lanes(builder, pointer, shuffle(builder, narrow, narrow, picks))

    return types.void(rows, types.intp, types.intp, vector), emit
