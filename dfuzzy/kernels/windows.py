"""The mean or the median of the valid cells in a window around each cell of a flattened grid.

A window is a list of `offsets` from its first cell, the middle one being the cell's own. Place i of
`out` is for the window that starts at `cells[i]`. Work goes in strips that stay in the cache.
"""

from functools import cache
from typing import Any

import numpy as np

from dfuzzy.kernels.jit import compiled

_STRIP_BYTES = 2**15  # of all the lines of a strip: the first-level cache
_SHORTEST_STRIP = 256


def means(cells: np.ndarray, valid: np.ndarray, offsets: np.ndarray, out: np.ndarray) -> None:
    """Fill `out` with the means, and with NaN for a cell that is not valid."""
    _means(cells, valid, offsets, out, np.empty((2, 4 * _SHORTEST_STRIP)))


def medians(cells: np.ndarray, valid: np.ndarray, offsets: np.ndarray, out: np.ndarray) -> None:
    """Fill `out` with the medians; a cell that is not valid keeps its value.

    A neighbour counts only if the one opposite does. Otherwise a window beside a gap would lie to
    one side of its cell, and on a slope the median would be that of another place.
    """
    kind: Any = cells.dtype
    ends = (-np.inf, np.inf) if kind.kind == "f" else (np.iinfo(kind).min, np.iinfo(kind).max)
    length = max(_STRIP_BYTES // (len(offsets) * kind.itemsize * 64) * 64, _SHORTEST_STRIP)
    lines = np.empty((len(offsets), length), kind)
    _medians(cells, valid, offsets, out, _network(len(offsets)), np.array(ends, kind), lines)


@cache
def _network(count: int) -> np.ndarray:
    """The exchanges of Batcher's sort that the middle place depends on."""
    pairs = []
    for p in 2 ** np.arange((count - 1).bit_length()):
        for k in p >> np.arange(int(p).bit_length()):
            for j in range(k % p, count - k, 2 * k):
                run = range(j, min(j + k, count - k))
                pairs += [(i, i + k) for i in run if i // (2 * p) == (i + k) // (2 * p)]
    needed, kept = {count // 2}, []
    for pair in reversed(pairs):
        if needed.intersection(pair):
            needed.update(pair)
            kept.append(pair)
    return np.array(kept[::-1], np.intp).reshape(-1, 2)


@compiled
def _means(cells: Any, valid: Any, offsets: Any, out: Any, lines: Any) -> None:
    total, count = lines[0], lines[1]
    for start in range(0, len(out), len(total)):
        n = min(len(total), len(out) - start)
        lines[:] = 0
        for offset in offsets:
            values, counts = cells[start + offset :], valid[start + offset :]
            for r in range(n):
                value = np.float64(values[r])
                total[r] += value if counts[r] else 0.0
                count[r] += counts[r]
        counts, result = valid[start + offsets[len(offsets) // 2] :], out[start:]
        for r in range(n):
            mean = total[r] / count[r]
            result[r] = mean if counts[r] else np.nan


@compiled
def _medians(
    cells: Any, valid: Any, offsets: Any, out: Any, pairs: Any, ends: Any, lines: Any
) -> None:
    last, middle, lowest, highest = len(offsets) - 1, len(offsets) // 2, ends[0], ends[1]
    for start in range(0, len(out), lines.shape[1]):
        n, result, median = min(lines.shape[1], len(out) - start), out[start:], lines[middle]
        own, is_valid = cells[start + offsets[middle] :], valid[start + offsets[middle] :]
        any_valid = np.uint8(0)
        for r in range(n):
            median[r] = own[r]
            any_valid |= is_valid[r]
        if any_valid:
            # A pair with a gap becomes the two extremes, which leaves the median in the middle.
            for k in range(middle):
                here, there = start + offsets[k], start + offsets[last - k]
                near, far, has_near, has_far = (
                    cells[here:],
                    cells[there:],
                    valid[here:],
                    valid[there:],
                )
                first, second = lines[k], lines[last - k]
                for r in range(n):
                    a, b, counts = near[r], far[r], has_near[r] & has_far[r]
                    first[r], second[r] = a if counts else lowest, b if counts else highest
            for k in range(len(pairs)):
                first, second = lines[pairs[k, 0]], lines[pairs[k, 1]]
                for r in range(n):
                    a, b = first[r], second[r]
                    first[r], second[r] = a if a < b else b, b if a < b else a
        for r in range(n):
            a, b = median[r], own[r]
            result[r] = a if is_valid[r] else b
