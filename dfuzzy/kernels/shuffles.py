"""Vector operations that convert or cross lanes, four features at a time."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from dfuzzy.kernels.simd import (
    INT32,
    VectorType,
    add_halves,
    address,
    read_lanes,
    shuffle,
    write_lanes,
)

_FOUR_DOUBLES = ir.VectorType(ir.DoubleType(), 4)


def _convert(builder: Any, vector: Any, given: Any, wanted: Any) -> Any:
    if vector.type == wanted:
        return vector
    if isinstance(given, types.Float):
        narrows = given.bitwidth == 64
        return builder.fptrunc(vector, wanted) if narrows else builder.fpext(vector, wanted)
    return builder.sitofp(vector, wanted) if given.signed else builder.uitofp(vector, wanted)


def _transpose(builder: Any, vectors: list[Any]) -> list[Any]:
    """Transpose each group of four lanes across four vectors."""
    count = vectors[0].type.count

    def mix(first: Any, second: Any, picks: tuple[int, ...]) -> Any:
        groups = range(0, count, 4)
        lanes = [group + pick % 4 + count * (pick // 4) for group in groups for pick in picks]
        return shuffle(builder, first, second, lanes)

    a, b, c, d = vectors
    low = mix(a, b, (0, 4, 1, 5)), mix(c, d, (0, 4, 1, 5))
    high = mix(a, b, (2, 6, 3, 7)), mix(c, d, (2, 6, 3, 7))
    return [mix(*pair, picks) for pair in (low, high) for picks in ((0, 1, 4, 5), (2, 3, 6, 7))]


def _join(builder: Any, vectors: list[Any]) -> Any:
    while len(vectors) > 1:
        pairs = zip(vectors[::2], vectors[1::2], strict=True)
        vectors = [shuffle(builder, a, b, range(2 * a.type.count)) for a, b in pairs]
    return vectors[0]


def _add_four(builder: Any, pointer: Any, four: Any, dtype: Any) -> None:
    wide = _convert(builder, four, dtype, _FOUR_DOUBLES)
    write_lanes(builder, pointer, builder.fadd(read_lanes(builder, pointer, 4), wide))


@intrinsic
def load_as(typing_context: Any, like: Any, array: Any, line: Any, column: Any) -> Any:
    """The numbers from `array[line, column]` on, as a vector of `like`'s precision."""
    kind = VectorType(like.dtype)

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        pointer = address(context, builder, array, values[1], values[2:])
        raw = read_lanes(builder, pointer, kind.lanes)
        return _convert(builder, raw, array.dtype, context.get_value_type(kind))

    return kind(like, array, types.intp, types.intp), emit


@intrinsic
def load_four_columns(typing_context: Any, like: Any, rows: Any, row: Any, column: Any) -> Any:
    """Four columns of a row-major array, from `rows[row, column]` down, as four vectors."""
    kind = VectorType(like.dtype)

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        def four(offset: int) -> Any:
            indices = [builder.add(values[2], values[2].type(offset)), values[3]]
            return read_lanes(builder, address(context, builder, rows, values[1], indices), 4)

        wanted = context.get_value_type(kind)
        joined = [_join(builder, [four(k) for k in range(at, kind.lanes, 4)]) for at in range(4)]
        columns = _transpose(builder, [_convert(builder, v, rows.dtype, wanted) for v in joined])
        return context.make_tuple(builder, signature.return_type, columns)

    return types.UniTuple(kind, 4)(like, rows, types.intp, types.intp), emit


@intrinsic
def add_four_totals(typing_context: Any, sums: Any, line: Any, column: Any, vectors: Any) -> Any:
    """Add the totals of four vectors to the float64 `sums[line, column : column + 4]`."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        lanes = VectorType(vectors.dtype.dtype).lanes
        folded = [add_halves(builder, v, lanes) for v in cgutils.unpack_tuple(builder, values[3])]
        a, b, c, d = _transpose(builder, folded)
        four = add_halves(builder, builder.fadd(builder.fadd(a, b), builder.fadd(c, d)), 4)
        pointer = address(context, builder, sums, values[0], values[1:3])
        _add_four(builder, pointer, four, vectors.dtype.dtype)

    return types.void(sums, types.intp, types.intp, vectors), emit


@intrinsic
def scatter_four(
    typing_context: Any, sums: Any, labels: Any, row: Any, column: Any, vectors: Any
) -> Any:
    """Add lane k of four vectors to the float64 `sums[labels[0, row + k], column : column + 4]`."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        word = values[2].type
        first = address(context, builder, labels, values[1], [word(0), values[2]])
        groups = _transpose(builder, cgutils.unpack_tuple(builder, values[4]))
        for lane in range(vectors.dtype.lanes):
            label = builder.sext(builder.load(builder.gep(first, [INT32(lane)])), word)
            group, start = groups[lane % 4], lane - lane % 4
            four = shuffle(builder, group, group, range(start, start + 4))
            pointer = address(context, builder, sums, values[0], [label, values[3]])
            _add_four(builder, pointer, four, vectors.dtype.dtype)

    return types.void(sums, labels, types.intp, types.intp, vectors), emit


@intrinsic
def store_labels(typing_context: Any, labels: Any, row: Any, vector: Any) -> Any:
    """Write a vector of whole numbers to the int32 `labels[0, row:]`."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        pointer = address(context, builder, labels, values[0], [values[1].type(0), values[1]])
        write_lanes(builder, pointer, builder.fptosi(values[2], ir.VectorType(INT32, vector.lanes)))

    return types.void(labels, types.intp, vector), emit
