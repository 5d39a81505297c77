"""Steps that deal with missing values, and the one scaling that must know of them."""

import math

from dfuzzy.kernels.jit import inlined
from dfuzzy.kernels.program import step
from dfuzzy.kernels.simd import (
    Array,
    any_lane,
    element,
    filled,
    fma,
    lanes,
    load,
    sqrt,
    store,
    where,
)


@step
def blank_nodata(nodata: Array, tile: Array) -> None:
    """Turn into NaN each value that equals one of its feature's `nodata[:, j]`."""
    for k in range(nodata.shape[0]):
        for j in range(tile.shape[0]):
            for r in range(0, tile.shape[1], lanes(tile)):
                x = load(tile, j, r)
                store(tile, j, r, where(x == element(nodata, k, j), math.nan, x))


@inlined
def _note_infinities(tile: Array, r: int, infinite: Array) -> None:
    for j in range(tile.shape[0]):
        if any_lane(abs(load(tile, j, r)) == math.inf):
            infinite[j] = True


@step
def drop_incomplete(tile: Array, valid: Array, infinite: Array) -> None:
    """Zero the values and `valid` of rows with a gap, and flag features that hold infinity."""
    for r in range(0, tile.shape[1], lanes(tile)):
        probe = filled(tile, 0)  # stays 0 unless a value is not finite
        for j in range(tile.shape[0]):
            probe += load(tile, j, r) * 0
        if any_lane(probe != 0):
            _note_infinities(tile, r, infinite)
            store(valid, 0, r, where(probe == 0, load(valid, 0, r), 0))
            for j in range(tile.shape[0]):
                store(tile, j, r, where(probe == 0, load(tile, j, r), 0))


@step
def keep_incomplete(tile: Array, valid: Array, infinite: Array, presence: Array) -> None:
    """Zero the gaps. `presence` is 0 there, and features / observed features elsewhere."""
    for r in range(0, tile.shape[1], lanes(tile)):
        _note_infinities(tile, r, infinite)
        observed = filled(tile, 0)
        for j in range(tile.shape[0]):
            observed += where(abs(load(tile, j, r)) < math.inf, 1, 0)
        store(valid, 0, r, where(observed > 0, load(valid, 0, r), 0))
        ratio = tile.shape[0] / observed
        for j in range(tile.shape[0]):
            x = load(tile, j, r)
            store(presence, j, r, where(abs(x) < math.inf, ratio, 0))
            store(tile, j, r, where(abs(x) < math.inf, x, 0))


@step
def standardize_rows(tile: Array) -> None:
    """Give each row's finite values mean 0 and deviation 1. A constant row becomes all gaps."""
    for r in range(0, tile.shape[1], lanes(tile)):
        origin = count = size = offset = squares = filled(tile, 0)
        for j in range(tile.shape[0]):
            x = load(tile, j, r)
            origin = where(abs(x) < math.inf, x, origin)
            size = where(abs(x) < math.inf, max(abs(x), size), size)
            count += where(abs(x) < math.inf, 1, 0)
        # Measuring from a value of the row keeps the deviation of a constant row exactly 0, and
        # in units of the largest value no square overflows or vanishes.
        unit = where(size > 0, 1 / size, 1)
        for j in range(tile.shape[0]):
            z = (load(tile, j, r) - origin) * unit
            offset += where(abs(z) < math.inf, z, 0)
            store(tile, j, r, z)
        offset /= max(count, 1)
        for j in range(tile.shape[0]):
            z = load(tile, j, r) - offset
            squares = where(abs(z) < math.inf, fma(z, z, squares), squares)
        factor = sqrt(max(count, 1) / squares)
        for j in range(tile.shape[0]):
            store(tile, j, r, (load(tile, j, r) - offset) * factor)
