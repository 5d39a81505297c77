"""Vector operations that convert or cross lanes, a group of features at a time.

A group is given as a tuple of that length, so that its size is known when compiling.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from dfuzzy.kernels.simd import (
    INT32,
    VECTOR_BYTES,
    VectorType,
    add_halves,
    address,
    join,
    read_lanes,
    shuffle,
    write_lanes,
)

Group = tuple[None, ...]


def group_for(tile: np.ndarray) -> Group:
    """The smallest group that holds a tile's lines, or else the largest that registers allow."""
    size = 4 if len(tile) <= 4 else 8 if len(tile) <= 8 else 16
    return (None,) * min(size, VECTOR_BYTES // tile.itemsize)


def _convert(builder: Any, vector: Any, given: Any, wanted: Any) -> Any:
    if vector.type == wanted:
        return vector
    if isinstance(given, types.Float):
        narrows = given.bitwidth == 64
        return builder.fptrunc(vector, wanted) if narrows else builder.fpext(vector, wanted)
    return builder.sitofp(vector, wanted) if given.signed else builder.uitofp(vector, wanted)


def _transpose(builder: Any, vectors: list[Any]) -> list[Any]:
    """Transpose each group of k lanes across k vectors, where k is a power of two from 4."""
    count, vectors, stride = vectors[0].type.count, list(vectors), 1

    def mix(first: Any, second: Any, picks: Any) -> Any:
        size = len(picks)
        groups = range(0, count, size)
        lanes = [at + pick % size + count * (pick // size) for at in groups for pick in picks]
        return shuffle(builder, first, second, lanes)

    if isinstance(vectors[0].type.element, ir.FloatType):  # these have instructions of their own
        for at in range(0, len(vectors), 4):
            a, b, c, d = vectors[at : at + 4]
            pairs = [(mix(a, b, half), mix(c, d, half)) for half in ((0, 4, 1, 5), (2, 6, 3, 7))]
            vectors[at : at + 4] = [mix(*p, x) for p in pairs for x in ((0, 1, 4, 5), (2, 3, 6, 7))]
        stride = 4
    while stride < len(vectors):  # swap the off-diagonal squares, of ever larger size
        low = [*range(stride), *range(2 * stride, 3 * stride)]
        for at in (at for at in range(len(vectors)) if not at & stride):
            a, b = vectors[at], vectors[at + stride]
            vectors[at], vectors[at + stride] = mix(a, b, low), mix(a, b, [x + stride for x in low])
        stride *= 2
    return vectors


def _add_as_doubles(builder: Any, pointer: Any, vector: Any, dtype: Any) -> None:
    count = vector.type.count
    wide = _convert(builder, vector, dtype, ir.VectorType(ir.DoubleType(), count))
    write_lanes(builder, pointer, builder.fadd(read_lanes(builder, pointer, count), wide))


def _lines(context: Any, builder: Any, kind: Any, array: Any, first: Any, count: int) -> list[Any]:
    """Emit the numbers of `count` lines of an array; the last stands in for those past the end."""
    n_lines = builder.extract_value(context.make_array(kind)(context, builder, array).shape, 0)
    last = builder.sub(n_lines, first.type(1))
    lines = [builder.add(first, first.type(k)) for k in range(count)]
    return [builder.select(builder.icmp_signed("<", line, last), line, last) for line in lines]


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
def copy_columns(
    typing_context: Any, rows: Any, row: Any, j: Any, group: Any, affine: Any, tile: Any, r: Any
) -> Any:
    """Copy a group of columns from `rows[row, j]` down to `tile[j, r]` across, through `affine`."""
    kind, size = VectorType(tile.dtype), len(group)

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        source, top, left, _, numbers, target, at = values

        def piece(offset: int) -> Any:
            indices = [builder.add(top, top.type(offset)), left]
            return read_lanes(builder, address(context, builder, rows, source, indices), size)

        def repeated(line: int) -> Any:
            pointer = address(context, builder, affine, numbers, [left.type(line), left])
            vector = read_lanes(builder, pointer, size)
            return shuffle(builder, vector, vector, [lane % size for lane in range(kind.lanes)])

        shift, factor, wanted, vectors = repeated(0), repeated(1), context.get_value_type(kind), []
        for first in range(size):
            raw = join(builder, [piece(k) for k in range(first, kind.lanes, size)])
            x = _convert(builder, raw, rows.dtype, wanted)
            vectors.append(builder.fmul(builder.fsub(x, shift), factor))
        lines = _lines(context, builder, tile, target, left, size)
        # Surplus columns go to the last line first, and the real one then replaces them.
        for line, x in reversed(list(zip(lines, _transpose(builder, vectors), strict=True))):
            write_lanes(builder, address(context, builder, tile, target, [line, at]), x)

    return types.void(rows, types.intp, types.intp, group, affine, tile, types.intp), emit


@intrinsic
def add_four_totals(typing_context: Any, sums: Any, line: Any, column: Any, vectors: Any) -> Any:
    """Add the totals of four vectors to the float64 `sums[line, column : column + 4]`."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        lanes = VectorType(vectors.dtype.dtype).lanes
        folded = [add_halves(builder, v, lanes) for v in cgutils.unpack_tuple(builder, values[3])]
        a, b, c, d = _transpose(builder, folded)
        four = add_halves(builder, builder.fadd(builder.fadd(a, b), builder.fadd(c, d)), 4)
        pointer = address(context, builder, sums, values[0], values[1:3])
        _add_as_doubles(builder, pointer, four, vectors.dtype.dtype)

    return types.void(sums, types.intp, types.intp, vectors), emit


@intrinsic
def scatter(
    typing_context: Any, tile: Any, j: Any, r: Any, group: Any, weights: Any, labels: Any, sums: Any
) -> Any:
    """For each lane k, add the weighted group `tile[j:, r + k]` to `sums[bank, label, j:]`.

    The label is `labels[0, r + k]`, and lanes take the one or four banks in turn.
    """
    size = len(group)

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        source, top, at, _, w, label_line, target = values
        word = top.type
        lines = _lines(context, builder, tile, source, top, size)
        starts = [address(context, builder, tile, source, [line, at]) for line in lines]
        vectors = [builder.fmul(read_lanes(builder, x, weights.lanes), w) for x in starts]
        vectors = _transpose(builder, vectors)
        first = address(context, builder, labels, label_line, [word(0), at])
        banks = _lines(context, builder, sums, target, word(0), 4)
        for lane in range(weights.lanes):
            label = builder.sext(builder.load(builder.gep(first, [INT32(lane)])), word)
            vector, start = vectors[lane % size], lane - lane % size
            part = shuffle(builder, vector, vector, range(start, start + size))
            pointer = address(context, builder, sums, target, [banks[lane % 4], label, top])
            _add_as_doubles(builder, pointer, part, tile.dtype)

    return types.void(tile, types.intp, types.intp, group, weights, labels, sums), emit


@intrinsic
def store_labels(typing_context: Any, labels: Any, row: Any, vector: Any) -> Any:
    """Write a vector of whole numbers to the int32 `labels[0, row:]`."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        pointer = address(context, builder, labels, values[0], [values[1].type(0), values[1]])
        write_lanes(builder, pointer, builder.fptosi(values[2], ir.VectorType(INT32, vector.lanes)))

    return types.void(labels, types.intp, vector), emit
