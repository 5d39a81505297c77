"""Squared p-norms q of the offsets z from each centre, and the quadratic bounds on them.

A bound has the form q(z + e) <= q(z) + 2 f.e + sum(a * e**2). Each step can leave what the sums
need to rebuild it: line `i * features + j` of `slopes`, and a line of `gains` for each centre i.
"""

import numpy as np

from dfuzzy.kernels.jit import inlined
from dfuzzy.kernels.powers import Exponent, begin_power, end_power, exp2, inverse_sqrt, log2, power
from dfuzzy.kernels.program import step
from dfuzzy.kernels.simd import (
    Array,
    Vector,
    any_lane,
    copysign,
    element,
    filled,
    fma,
    lanes,
    load2,
    load4,
    store,
    total,
    where,
)


@inlined
def _largest_offset(tile: Array, centers: Array, i: int, r: int) -> Vector:
    top = filled(load4(tile, 0, r), 0)
    for j in range(tile.shape[0]):
        top = max(top, abs(load4(tile, j, r) - element(centers, i, j)))
    return top


@inlined
def _inverse(top: Vector, eps: float) -> Vector:
    """1 / top, rounded up: a high power of anything short of 1 would vanish."""
    return where(top > 0, (1 + 2 * eps) / top, 0)


@step
def exact_norms(tile: Array, centers: Array, powers: tuple[Exponent, float], q: Array) -> None:
    """For a finite p; `powers` are p and 2 / p. Offsets are divided by the largest first."""
    for i in range(centers.shape[0]):
        for r in range(0, tile.shape[1], 4 * lanes(tile)):
            top = _largest_offset(tile, centers, i, r)
            unit, whole = _inverse(top, np.finfo(tile.dtype).eps), filled(top, 0)
            for j in range(tile.shape[0]):
                size = abs(load4(tile, j, r) - element(centers, i, j))
                whole += power(min(size * unit, 1), powers[0])
            store(q, i, r, top * top * power(whole, powers[1]))


@step
def exact_max_norms(tile: Array, centers: Array, q: Array) -> None:
    """For p = infinity."""
    for i in range(centers.shape[0]):
        for r in range(0, tile.shape[1], 4 * lanes(tile)):
            top = _largest_offset(tile, centers, i, r)
            store(q, i, r, top * top)


@step
def low_norms(
    tile: Array,
    centers: Array,
    floor: float,
    p: float | None,
    q: Array,
    slopes: Array,
    gains: Array,
) -> None:
    """For 1 <= p < 2 (None is 1), with `floor` added to each z**2: a = gain * slope, f = a * z."""
    n_features = tile.shape[0]
    for i in range(centers.shape[0]):
        for r in range(0, tile.shape[1], 4 * lanes(tile)):
            whole = filled(load4(tile, 0, r), 0)
            if p is not None:  # two short loops overlap better than one long chain would
                for j in range(n_features):
                    z = load4(tile, j, r) - element(centers, i, j)
                    store(slopes, i * n_features + j, r, log2(fma(z, z, floor)) * (p / 2 - 1))
            for j in range(n_features):
                z = load4(tile, j, r) - element(centers, i, j)
                square = fma(z, z, floor)
                slope = (
                    inverse_sqrt(square)
                    if p is None
                    else exp2(load4(slopes, i * n_features + j, r))
                )
                whole = fma(slope, square, whole)
                store(slopes, i * n_features + j, r, slope)
            gain = whole if p is None else power(whole, 2 / p - 1)
            store(gains, i, r, gain)
            store(q, i, r, gain * whole)


@step
def high_norms(
    tile: Array,
    centers: Array,
    floor: float,
    powers: tuple[Exponent, float],
    q: Array,
    slopes: Array,
    gains: Array,
) -> None:
    """For 2 < p < infinity, with powers p - 1 and 2 / p - 1: f = gain * slope, a = p - 1."""
    n_features = tile.shape[0]
    for i in range(centers.shape[0]):
        for r in range(0, tile.shape[1], 4 * lanes(tile)):
            top = _largest_offset(tile, centers, i, r)
            unit, whole = _inverse(top, np.finfo(tile.dtype).eps), filled(top, 0)
            # Two short loops overlap better than one long chain would.
            for j in range(n_features):
                size = min(abs(load4(tile, j, r) - element(centers, i, j)) * unit, 1)
                store(slopes, i * n_features + j, r, begin_power(size, powers[0]))
            for j in range(n_features):
                z = load4(tile, j, r) - element(centers, i, j)
                slope = end_power(load4(slopes, i * n_features + j, r), powers[0])
                whole = fma(slope, abs(z), whole)
                store(slopes, i * n_features + j, r, copysign(slope, z))
            whole *= unit
            gain = top * power(whole, powers[1])
            store(gains, i, r, gain)
            store(q, i, r, fma(gain * top, whole, floor))


@step
def max_norms(
    tile: Array, centers: Array, floor: float, tau: float, q: Array, slopes: Array, bends: Array
) -> None:
    """For p = infinity, smoothed as a Moreau envelope: f = slope, a = bend."""
    n_features = tile.shape[0]
    for i in range(centers.shape[0]):
        for r in range(0, tile.shape[1], 2 * lanes(tile)):
            top = second = filled(load2(tile, 0, r), 0)
            for j in range(n_features):
                size = abs(load2(tile, j, r) - element(centers, i, j))
                second, top = max(second, min(top, size)), max(top, size)
            # The level t at which the offsets' excess over t is tau * t; near ties raise it.
            level = top / (1 + tau)
            is_rising = any_lane(second > level)
            while is_rising:
                above = count = filled(top, 0)
                for j in range(n_features):
                    size = abs(load2(tile, j, r) - element(centers, i, j))
                    above += where(size > level, size, 0)
                    count += where(size > level, 1, 0)
                raised = above / (count + tau)
                is_rising, level = any_lane(raised > level * (1 + 1e-7)), max(raised, level)
            excess = filled(top, 0)
            for j in range(n_features):
                z = load2(tile, j, r) - element(centers, i, j)
                over = max(abs(z) - level, 0)
                excess = fma(over, over, excess)
                store(slopes, i * n_features + j, r, copysign(over * (1 + 1 / tau), z))
            store(q, i, r, fma(fma(level, level, excess / tau), 1 + tau, floor))
            store(bends, i, r, 1 / max(1 - second / top, tau / (1 + tau)))


@step
def add_slopes(pull: Array, slopes: Array, sums: Array) -> None:
    """Add `pull * slope` for each centre and feature."""
    n_features = sums.shape[1]
    for i in range(pull.shape[0]):
        for j in range(n_features):
            running = filled(load4(pull, 0, 0), 0)
            for r in range(0, pull.shape[1], 4 * lanes(pull)):
                running = fma(load4(pull, i, r), load4(slopes, i * n_features + j, r), running)
            sums[i, j] += total(running)


@step
def add_reweighted(
    pull: Array, slopes: Array, tile: Array, centers: Array, force: Array, mass: Array
) -> None:
    """Add `pull * slope` to `mass`, and that times z to `force`."""
    n_features = tile.shape[0]
    for j in range(n_features):
        for i in range(pull.shape[0]):
            first = second = filled(load4(pull, 0, 0), 0)
            for r in range(0, pull.shape[1], 4 * lanes(pull)):
                g = load4(pull, i, r) * load4(slopes, i * n_features + j, r)
                first, second = (
                    first + g,
                    fma(g, load4(tile, j, r) - element(centers, i, j), second),
                )
            mass[i, j] += total(first)
            force[i, j] += total(second)


@step
def add_floor(q: Array, floor: float) -> None:
    """For p = 2, whose q comes from the Euclidean step."""
    for i in range(q.shape[0]):
        for r in range(0, q.shape[1], 4 * lanes(q)):
            store(q, i, r, load4(q, i, r) + floor)
