"""A summary of data with few features: the weight and mean of the rows in each cell of a grid.

A sample's noise makes false modes on a ridge and hides shallow ones. Small cells do neither.
"""

from dataclasses import dataclass

import numpy as np

from dfuzzy.fitting.samples import ScaledSample
from dfuzzy.fitting.sampling import Sample
from dfuzzy.kernels.program import step
from dfuzzy.kernels.simd import Array
from dfuzzy.kernels.sweep import WEIGHT, Block, Preparation, Sweep
from dfuzzy.runtime.jobs import Job, Procedure, Sums

_MOST_FEATURES = 4
_MOST_CELLS = 2**18
_SAMPLE_CELLS = 2**15  # that the sample may occupy; all the rows will fill several times more
_CELLS_PER_BANDWIDTH = (16, 12, 8, 6)
_EMPTY = np.iinfo(np.int64).min


def _keys(points: np.ndarray, size: float) -> np.ndarray:
    indices = np.floor(points / size).astype(np.int64)
    return np.asarray(indices @ (1 << (60 // points.shape[1]) * np.arange(points.shape[1])))


@step
def _add_to_cells(
    tile: Array, weights: Array, size: float, keys: Array, sums: Array, room: Array
) -> None:
    """Add rows to a hash table, under the key that `_keys` gives. `room` counts down the cells."""
    n_features, mask = tile.shape[0], len(keys) - 1
    bits, scale = 60 // n_features, 1 / size
    for r in range(tile.shape[1]):
        if weights[0, r] > 0 and room[0] >= 0:
            key = 0
            for j in range(n_features):
                index = np.floor(tile[j, r] * scale)
                if abs(index) >= 1 << (bits - 1):
                    room[0] = -1
                key += np.int64(index) << (bits * j)
            slot = ((key ^ (key >> 29)) * 0x2545F4914F6CDD1D >> 32) & mask
            while keys[slot] != key and keys[slot] != _EMPTY:
                slot = (slot + 1) & mask
            room[0] -= keys[slot] == _EMPTY
            keys[slot] = key
            sums[slot, n_features] += weights[0, r]
            for j in range(n_features):
                sums[slot, j] += np.float64(weights[0, r]) * tile[j, r]


def _by_key(keys: np.ndarray, sums: np.ndarray) -> Sums:
    unique, cell = np.unique(keys, return_inverse=True)
    added = [np.bincount(cell, column, len(unique)) for column in sums.T]
    return {"keys": unique, "sums": np.column_stack(added), "fits": np.array(True)}


_TOO_MANY: Sums = {"fits": np.array(False)}


@dataclass(frozen=True)
class _Cells(Job):
    size: float

    def bind(self, sweep: Sweep) -> Sums:
        room = min(sweep.n_rows, _MOST_CELLS)
        keys = np.full(1 << (room + room // 4).bit_length(), _EMPTY)
        table = {"keys": keys, "sums": np.zeros((len(keys), len(sweep.values) + 1))}
        table["room"] = np.array([room])
        sweep.add(_add_to_cells, sweep.values, sweep.weights, self.size, *table.values())
        return table

    def finish(self, block: Block, sums: Sums) -> Sums:
        used = np.flatnonzero(sums["keys"] != _EMPTY)
        return _by_key(sums["keys"][used], sums["sums"][used]) if sums["room"] >= 0 else _TOO_MANY

    def merge(self, first: Sums, second: Sums) -> Sums:
        if not (first["fits"] and second["fits"]):
            return _TOO_MANY
        merged = _by_key(*(np.concatenate([first[n], second[n]]) for n in ("keys", "sums")))
        return merged if len(merged["keys"]) <= _MOST_CELLS else _TOO_MANY


def grid_summaries(
    sample: ScaledSample, bandwidth: float, n_rows: int
) -> Procedure[list[ScaledSample]]:
    """A coarse and a fine summary of all the rows, from one pass; none if cells are too many."""
    points = sample.points
    if points.shape[1] > _MOST_FEATURES or np.abs(points).max() > 1e6 * bandwidth:
        return []
    size = _cell_size(points, bandwidth, n_rows)
    if not size:
        return []
    (found,) = yield [_Cells(size)]
    if not found["fits"]:
        return []
    fine = found["sums"]
    coarse = _by_key(_keys(fine[:, :-1] / fine[:, -1:], max(2 * size, bandwidth / 5)), fine)
    return [_as_rows(sums, sample.preparation.dtype) for sums in (coarse["sums"], fine)]


def _cell_size(points: np.ndarray, bandwidth: float, n_rows: int) -> float:
    """The smallest cells that shorten the data and that a sample says will fit; 0 for none."""
    exact = (
        [1.0] if 8 < bandwidth < 200 and (points == points.round()).all() else []
    )  # as 8-bit colours
    for size in (*exact, *(bandwidth / divisions for divisions in _CELLS_PER_BANDWIDTH)):
        counts = np.unique(_keys(points, size), return_counts=True)[1]
        # Rows alone in their cell tell how often a further row opens a new one (Good and Turing).
        novelty = (counts == 1).sum() / len(points)
        is_sure = size in exact and len(counts) + novelty * (n_rows - len(points)) <= _MOST_CELLS
        if is_sure or (len(counts) <= _SAMPLE_CELLS and novelty < 1 / 3):
            return size
    return 0.0


def _as_rows(sums: np.ndarray, dtype: np.dtype) -> ScaledSample:
    means = np.asfortranarray(sums[:, :-1] / sums[:, -1:], dtype)
    sample = Sample(Block(means, {WEIGHT: sums[:, -1].copy()}), np.arange(len(sums)), True)
    return ScaledSample(sample, Preparation.as_is(dtype, means.shape[1]), None)
