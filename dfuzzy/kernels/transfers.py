"""For seeding many clusters: moving single rows (Hartigan 1975), and pricing splits and merges.

Rows are row-major here, and each has a short list of the clusters that it may move to. Adding a
row of weight w at distance z to a cluster of mass M costs `w * z**2 * M / (M + w)`, since the mean
gives way. Unlike Lloyd's iteration, this is not fooled by a row's pull on its own centre.
"""

import math

import numpy as np

from dfuzzy.kernels.jit import compiled, inlined
from dfuzzy.kernels.ranking import squared_gap
from dfuzzy.kernels.simd import Array

_ALONE = 1e-6  # of a cluster's mass; a row that leaves less behind is its last
_CUTS = 3  # steps of 2-means, enough to rank the splits


@inlined
def _pull(centers: Array, i: int, points: Array, r: int, share: float) -> None:
    center, point, rate = centers[i], points[r], centers.dtype.type(share)
    for j in range(len(center)):
        center[j] += rate * (point[j] - center[j])


@inlined
def _staying(square: float, weight: float, mass: float) -> float:
    return square * mass / (mass - weight) if mass - weight > _ALONE * mass else 0.0


@compiled
def choose_listed(points: Array, lists: Array, centers: Array, labels: Array) -> None:
    """Give each row the nearest cluster on its list."""
    for r in range(len(points)):
        low, labels[r] = math.inf, lists[r, 0]
        for i in lists[r]:
            square = squared_gap(points, r, centers, i)
            if square < low:
                low, labels[r] = square, i


@compiled
def set_means(
    points: Array, weights: Array, labels: Array, first: int, centers: Array, mass: Array
) -> None:
    """Set the means and masses of the clusters from `first` on. An empty one keeps its centre."""
    mass[:] = 0
    for r in range(len(points)):
        i = labels[r] - first
        if 0 <= i < len(mass) and weights[r] > 0:
            if not mass[i]:
                centers[i] = 0
            mass[i] += weights[r]
            _pull(centers, i, points, r, weights[r] / mass[i])


@compiled
def find_rivals(
    points: Array,
    weights: Array,
    labels: Array,
    lists: Array,
    centers: Array,
    mass: Array,
    has_moved: Array,
    squares: Array,
    rivals: Array,
    wants: Array,
) -> None:
    """For each row, the other listed cluster that is cheapest to join, and whether it would gain.

    `squares` has the row's squared distance from each listed centre, then from its own. Only those
    from centres that have moved are measured again.
    """
    last = lists.shape[1]
    for r in range(len(points)):
        own, weight = labels[r], weights[r]
        if has_moved[own]:
            squares[r, last] = squared_gap(points, r, centers, own)
        low, rivals[r] = math.inf, own
        for place in range(last):
            i = lists[r, place]
            if i != own:
                if has_moved[i]:
                    squares[r, place] = squared_gap(points, r, centers, i)
                joining = squares[r, place] * mass[i] / (mass[i] + weight)
                if joining < low:
                    low, rivals[r] = joining, i
        squares[r, last + 1] = low
        wants[r] = low < _staying(squares[r, last], weight, mass[own])


@compiled
def transfer(
    points: Array,
    weights: Array,
    labels: Array,
    rows: Array,
    rivals: Array,
    centers: Array,
    mass: Array,
    has_moved: Array,
) -> float:
    """Move each of `rows` to its rival, if that still gains; return the gain."""
    gain, has_moved[:] = 0.0, False
    for r in rows:
        own, other, weight = labels[r], rivals[r], weights[r]
        staying = _staying(squared_gap(points, r, centers, own), weight, mass[own])
        joining = squared_gap(points, r, centers, other) * mass[other] / (mass[other] + weight)
        if joining < staying:
            gain += weight * (staying - joining)
            mass[own] -= weight
            mass[other] += weight
            _pull(centers, own, points, r, -weight / mass[own])
            _pull(centers, other, points, r, weight / mass[other])
            labels[r], has_moved[own], has_moved[other] = other, True, True
    return gain


@compiled
def halve(
    points: Array, weights: Array, order: Array, ends: Array, out: Array, gains: Array
) -> None:
    """Cut clusters in two, into lines `2 * i` and `2 * i + 1` of `out`.

    The rows of cluster i are `order[ends[i] : ends[i + 1]]`. One half starts from the first of
    them, and the other from what `out` holds.
    """
    pair = np.empty((2, points.shape[1]), points.dtype)
    for i in range(len(gains)):
        rows, halves, mass = order[ends[i] : ends[i + 1]], out[2 * i : 2 * i + 2], np.zeros(2)
        gains[i] = 0
        if len(rows) < 2:
            continue
        # A start far out would keep only itself, so it is brought in to cut through the middle.
        _pull(halves, 1, points, rows[0], 1e-2)
        for _ in range(_CUTS):
            mass[:] = pair[:] = 0
            for r in rows:
                side = int(squared_gap(points, r, halves, 1) < squared_gap(points, r, halves, 0))
                mass[side] += weights[r]
                _pull(pair, side, points, r, weights[r] / mass[side])
            for side in range(2):
                _pull(halves, side, pair, side, mass[side] > 0)
        gains[i] = mass[0] * mass[1] / (mass[0] + mass[1]) * squared_gap(halves, 0, halves, 1)
