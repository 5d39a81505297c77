"""Steps of the opening pass: each feature's moments and extremes, and a random draw of rows."""

import math

import numpy as np

from dfuzzy.kernels.jit import inlined
from dfuzzy.kernels.program import step
from dfuzzy.kernels.simd import Array, any_lane, filled, fma, lanes, load, store, total, where


@inlined
def _track_extreme(
    line: Array, weights: Array, span: Array, sign: float, reach: float, row: int
) -> tuple[float, int]:
    for r in range(span[1]):
        if sign * line[r] > reach and weights[r] > 0:
            reach, row = sign * line[r], span[0] + r
    return reach, row


@step
def add_statistics(
    tile: Array,
    weights: Array,
    span: Array,
    moments: Array,
    squares: Array,
    reach: Array,
    rows: Array,
) -> None:
    """Update each feature's statistics. `weights` has one line, or one for each feature.

    The lines of `moments` are the weight, the mean and the centred sum of squares; `squares` is
    unweighted. `reach` has the largest x and -x, and `rows` the first row with each.
    """
    for j in range(tile.shape[0]):
        line = min(j, weights.shape[0] - 1)
        if moments[0, j] == 0:  # measure from a real value, so a constant has no variance at all
            for r in range(tile.shape[1]):
                if weights[line, r] > 0:
                    moments[1, j] = tile[j, r]
                    break
        origin = moments[1, j]
        mass = first = second = plain = filled(tile, 0)
        high, low = filled(tile, -math.inf), filled(tile, math.inf)
        for r in range(0, tile.shape[1], lanes(tile)):
            w, x = load(weights, line, r), load(tile, j, r)
            z = x - origin
            mass += w
            first += w * z
            second, plain = fma(w * z, z, second), fma(x, x, plain)
            high, low = max(high, x), min(low, x)
        squares[j] += total(plain)
        moments[0, j] += total(mass)
        if moments[0, j] > 0:
            move = total(first) / moments[0, j]
            moments[1, j] += move
            moments[2, j] += total(second) - move * total(first)
        for side, sign, farthest in ((0, 1.0, high), (1, -1.0, -low)):
            if any_lane(farthest > reach[side, j]):
                reach[side, j], rows[side, j] = _track_extreme(
                    tile[j], weights[line], span, sign, reach[side, j], rows[side, j]
                )


@step
def keep_above(cost: Array, limit: float, otherwise: float) -> None:
    """Replace the costs that do not exceed `limit`."""
    for r in range(0, cost.shape[1], lanes(cost)):
        store(cost, 0, r, where(load(cost, 0, r) > limit, load(cost, 0, r), otherwise))


@inlined
def _uniform(position: int, seed: int) -> float:
    """A number in (0, 1] that depends on nothing else: the output of SplitMix64."""
    z = np.uint64(position) * np.uint64(0x9E3779B97F4A7C15) + np.uint64(seed)
    z = (z ^ (z >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    z = (z ^ (z >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return float(np.int64((z ^ (z >> np.uint64(31))) >> np.uint64(11)) + 1) * 2.0**-53


@inlined
def _make_room(drawn: Array, bar: float) -> tuple[int, float]:
    """Raise the bar until a quarter of a full reservoir falls below it."""
    count = drawn.shape[0]
    if bar == 0:
        bar = math.inf
        for k in range(count):
            bar = min(bar, drawn[k, 0])
    while 4 * count > 3 * drawn.shape[0]:
        bar *= 1.4
        kept = 0
        for k in range(count):
            priority, importance, row = drawn[k, 0], drawn[k, 1], drawn[k, 2]
            drawn[kept, 0], drawn[kept, 1], drawn[kept, 2] = priority, importance, row
            kept += priority > bar
        count = kept
    return count, bar


@step
def draw_rows(
    importance: Array, span: Array, runs: Array, length: int, seed: int, drawn: Array, fill: Array
) -> None:
    """Add to `drawn` the (priority, importance, row) of rows whose priority passes a bar.

    A priority is importance / uniform. `fill` holds the count of entries and the bar, which
    rises as needed but leaves about half of `drawn`, or more, in use.
    """
    count, bar = int(fill[0]), fill[1]
    run, offset = divmod(span[0], length)
    for r in range(span[1]):
        if importance[0, r] > 0:
            uniform = _uniform(runs[run] + offset, seed)
            if importance[0, r] > bar * uniform:
                if count == drawn.shape[0]:
                    count, bar = _make_room(drawn, bar)
                drawn[count, 0] = importance[0, r] / uniform
                drawn[count, 1], drawn[count, 2] = importance[0, r], span[0] + r
                count += 1
        offset += 1
        if offset == length:
            run, offset = run + 1, 0
    fill[0], fill[1] = count, bar
