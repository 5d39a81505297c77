"""What searches that take one row at a time share: distances along rows, and a short ranking."""

import math
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from dfuzzy.kernels.jit import inlined
from dfuzzy.kernels.rules import Nearest
from dfuzzy.kernels.simd import (
    INT32,
    Array,
    element,
    filled,
    fma,
    lanes,
    load,
    load4,
    shuffle,
    total,
)
from dfuzzy.kernels.sweep import Sweep


@intrinsic
def least(typing_context: Any, vector: Any) -> Any:
    """The lowest of the lanes."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        x = values[0]
        while (count := x.type.count) > 1:
            a, b = (shuffle(builder, x, x, range(at, at + count // 2)) for at in (0, count // 2))
            x = builder.select(builder.fcmp_ordered("<", a, b), a, b)
        return builder.extract_element(x, INT32(0))

    return vector.dtype(vector), emit


@intrinsic
def lane_bits(typing_context: Any, mask: Any) -> Any:
    """An integer with a bit for each lane in which a comparison holds."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.zext(builder.bitcast(values[0], ir.IntType(mask.lanes)), ir.IntType(64))

    return types.int64(mask), emit


@intrinsic
def first_bit(typing_context: Any, bits: Any) -> Any:
    """The position of the lowest bit that is set."""
    return types.int64(types.int64), lambda _, builder, __, x: builder.cttz(x[0], ir.IntType(1)(1))


@intrinsic
def without_first(typing_context: Any, bits: Any) -> Any:
    """That bit cleared. numba's own subtraction is undefined where only the sign bit is set."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.and_(values[0], builder.sub(values[0], values[0].type(1)))

    return types.int64(types.int64), emit


@inlined
def squared_gap(first: Array, a: int, second: Array, b: int) -> float:
    """`|first[a] - second[b]|**2` from differences, over the width of `second`."""
    width, size = second.shape[1], lanes(second)
    j, result = 0, second.dtype.type(0)
    if width >= 4 * size:
        long = filled(load4(second, b, 0), 0)
        while j + 4 * size <= width:
            z = load4(first, a, j) - load4(second, b, j)
            long, j = fma(z, z, long), j + 4 * size
        result += total(long)
    if j + size <= width:
        short = filled(second, 0)
        while j + size <= width:
            y = load(first, a, j) - load(second, b, j)
            short, j = fma(y, y, short), j + size
        result += total(short)
    while j < width:
        x = element(first, a, j) - element(second, b, j)
        result, j = result + x * x, j + 1
    return result  # type: ignore[no-any-return]


def empty_ranking(sweep: Sweep, places: int) -> Nearest:
    """Buffers with a line for each place, the nearest centre first."""
    return Nearest(np.empty((places, sweep.width), np.int32), sweep.buffer(places))


@inlined
def clear(labels: Array, costs: Array) -> None:
    """Start the rankings of a tile."""
    for place in range(labels.shape[0]):
        for r in range(labels.shape[1]):
            labels[place, r], costs[place, r] = 0, math.inf


@inlined
def last_cost(costs: Array, r: int) -> float:
    """What a centre must not exceed to enter the ranking of row r."""
    return element(costs, costs.shape[0] - 1, r)  # type: ignore[no-any-return]


@inlined
def offer(labels: Array, costs: Array, r: int, label: int, cost: float) -> None:
    """Rank a centre for row r. A tie goes to the lower label."""
    place, column, last = labels.shape[0] - 1, np.uintp(r), last_cost(costs, r)
    if cost < last or (cost == last and label < element(labels, place, r)):
        while place and (cost, label) < (
            element(costs, place - 1, r),
            element(labels, place - 1, r),
        ):
            labels[np.uintp(place), column] = element(labels, place - 1, r)
            costs[np.uintp(place), column] = element(costs, place - 1, r)
            place -= 1
        labels[np.uintp(place), column], costs[np.uintp(place), column] = label, cost
