"""Euclidean costs: `cost[i, r]` of putting row r of a tile in cluster i."""

import numpy as np

from dfuzzy.kernels.jit import inlined
from dfuzzy.kernels.program import step
from dfuzzy.kernels.simd import (
    Array,
    Vector,
    element,
    filled,
    fma,
    lanes,
    load,
    load2,
    load4,
    prefetch,
    sqrt,
    store,
)
from dfuzzy.kernels.sweep import Sweep


@inlined
def _add_square(z: Vector, squares: Vector) -> Vector:
    return fma(z, z, squares)


@step
def _squared_distances(tile: Array, centers: Array, span: Array, ahead: Array, cost: Array) -> None:
    last = centers.shape[0] - 1
    # The next tile is fetched a little at a time, while the arithmetic leaves memory idle.
    next_tile, row_step = ahead[0] + span[0] * ahead[1], ahead[1]
    round_step, feature_step = ahead[2], ahead[3]
    # Four centres by two vectors fill the registers; the last centre pads a short group.
    for i in range(0, last + 1, 4):
        i1, i2, i3 = min(i + 1, last), min(i + 2, last), min(i + 3, last)
        for r in range(0, tile.shape[1], 2 * lanes(tile)):
            upcoming = next_tile + r * row_step + i // 4 * round_step
            a = b = c = d = filled(load2(tile, 0, r), 0)
            # Differences are taken directly: memberships divide by small distances, which the
            # expansion into dot products would lose to cancellation.
            for j in range(tile.shape[0]):
                prefetch(upcoming + j * feature_step)
                x = load2(tile, j, r)
                a = _add_square(x - element(centers, i, j), a)
                b = _add_square(x - element(centers, i1, j), b)
                c = _add_square(x - element(centers, i2, j), c)
                d = _add_square(x - element(centers, i3, j), d)
            store(cost, i, r, a)
            store(cost, i1, r, b)
            store(cost, i2, r, c)
            store(cost, i3, r, d)


@step
def _partial_distances(tile: Array, presence: Array, centers: Array, cost: Array) -> None:
    for i in range(centers.shape[0]):
        for r in range(0, tile.shape[1], 4 * lanes(tile)):
            squares = filled(load4(tile, 0, r), 0)
            for j in range(tile.shape[0]):
                z = load4(tile, j, r) - element(centers, i, j)
                squares = fma(z * load4(presence, j, r), z, squares)
            store(cost, i, r, squares)


@step
def _square_roots(cost: Array, out: Array) -> None:
    for i in range(cost.shape[0]):
        for r in range(0, cost.shape[1], lanes(cost)):
            store(out, i, r, sqrt(load(cost, i, r)))


def squared_distances(sweep: Sweep, centers: np.ndarray) -> np.ndarray:
    """Squared Euclidean distances to `centers`; partial distances for rows with gaps."""
    cost = sweep.buffer(len(centers))
    centers = sweep.constant(centers)
    if sweep.presence is None:
        ahead = sweep.lookahead(-(-len(centers) // 4))
        sweep.add(_squared_distances, sweep.values, centers, sweep.span, ahead, cost)
    else:
        sweep.add(_partial_distances, sweep.values, sweep.presence, centers, cost)
    return cost


def square_roots(sweep: Sweep, cost: np.ndarray) -> np.ndarray:
    """The square root of every cost."""
    out = sweep.buffer(len(cost))
    sweep.add(_square_roots, cost, out)
    return out
