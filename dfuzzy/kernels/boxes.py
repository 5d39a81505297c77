"""The nearest of many centres in few features: only those in boxes near the row are measured."""

import math

import numpy as np

from dfuzzy.kernels.jit import inlined
from dfuzzy.kernels.program import step
from dfuzzy.kernels.ranking import (
    clear,
    empty_ranking,
    first_bit,
    lane_bits,
    last_cost,
    least,
    offer,
    without_first,
)
from dfuzzy.kernels.rules import Nearest
from dfuzzy.kernels.simd import VECTOR_BYTES, Array, element, filled, fma, lanes, load4, store
from dfuzzy.kernels.sweep import Sweep


@inlined
def _open_box(
    tile: Array,
    r: int,
    box: int,
    members: Array,
    ids: Array,
    out: Array,
    labels: Array,
    costs: Array,
) -> None:
    n_features = tile.shape[0]
    for i in range(0, members.shape[1], 4 * lanes(tile)):
        squares = filled(load4(members, 0, 0), 0)
        for j in range(n_features):
            z = load4(members, box * n_features + j, i) - element(tile, j, r)
            squares = fma(z, z, squares)
        bits = lane_bits(squares <= last_cost(costs, r))
        if bits:
            if labels.shape[0] == 1:
                bits = lane_bits(squares <= least(squares))
            store(out, 0, 0, squares)
            while bits:
                lane, bits = first_bit(bits), without_first(bits)
                offer(labels, costs, r, element(ids, box, i + lane), element(out, 0, lane))


@step
def _search(
    tile: Array, walls: Array, members: Array, ids: Array, work: Array, labels: Array, costs: Array
) -> None:
    """Line 1 of `work` takes each box's distance, which rounds as its members' do, so is lower."""
    n_features, n_boxes, size = tile.shape[0], ids.shape[0], 4 * lanes(tile)
    clear(labels, costs)
    for r in range(tile.shape[1]):
        low, closest = tile.dtype.type(math.inf), 0
        for first in range(0, n_boxes, size):
            squares = filled(load4(walls, 0, 0), 0)
            for j in range(n_features):
                x = element(tile, j, r)
                z = min(max(load4(walls, j, first), x), load4(walls, n_features + j, first)) - x
                squares = fma(z, z, squares)
            store(work, 1, first, squares)
            lowest = least(squares)
            if lowest < low:
                low, closest = lowest, first + first_bit(lane_bits(squares <= lowest))
        _open_box(tile, r, closest, members, ids, work, labels, costs)
        for first in range(0, n_boxes, size):
            bits = lane_bits(load4(work, 1, first) <= last_cost(costs, r))
            while bits:
                box, bits = first + first_bit(bits), without_first(bits)
                if closest != box < n_boxes and element(work, 1, box) <= last_cost(costs, r):
                    _open_box(tile, r, box, members, ids, work, labels, costs)


def _halved(columns: np.ndarray, levels: int) -> np.ndarray:
    """The centres of each box, from median cuts across the longest side. A few stand twice."""
    count = columns.shape[1]
    ids = np.arange(count + -count % 2**levels, dtype=np.int32)[None] % count
    for _ in range(levels):
        boxed, half = columns.take(ids, axis=1), ids.shape[1] // 2
        along = boxed[np.ptp(boxed, axis=2).argmax(axis=0), np.arange(len(ids))]
        ids = np.take_along_axis(ids, along.argpartition(half), axis=1).reshape(-1, half)
    return np.asarray(ids)


def ranked(sweep: Sweep, centers: np.ndarray, places: int) -> Nearest:
    """Each row's nearest centres, exactly."""
    size, columns = 4 * VECTOR_BYTES // sweep.dtype.itemsize, sweep.constant(centers.T)
    # About as many boxes as each has members balances the two costs.
    capacity = size * 2 ** max(round(math.log2(math.sqrt(len(centers)) / size / 2)), 0)
    ids = _halved(columns, max(math.ceil(math.log2(len(centers) / capacity)), 0))
    boxed = columns.take(ids, axis=1)
    spare_boxes, spare_members = (
        ((0, 0), (0, -len(ids) % size)),
        ((0, 0), (0, -ids.shape[1] % size)),
    )
    walls = np.pad(np.r_[boxed.min(axis=2), boxed.max(axis=2)], spare_boxes, constant_values=np.inf)
    is_repeat = np.ones(ids.size, bool)
    is_repeat[np.unique(ids, return_index=True)[1]] = False
    boxed[:, is_repeat.reshape(ids.shape)] = np.inf  # or it would take two places
    members = boxed.swapaxes(0, 1).reshape(-1, ids.shape[1])
    members = sweep.constant(np.pad(members, spare_members, constant_values=np.inf))
    work, found = np.empty((2, walls.shape[1]), sweep.dtype), empty_ranking(sweep, places)
    sweep.add(_search, sweep.values, walls, members, np.pad(ids, spare_members), work, *found)
    return found
