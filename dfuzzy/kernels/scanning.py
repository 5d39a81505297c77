"""The nearest of many centres by measuring them all, but keeping no distance except the lowest."""

import math

import numpy as np

from dfuzzy.kernels import costs, rules
from dfuzzy.kernels.program import step
from dfuzzy.kernels.shuffles import store_labels
from dfuzzy.kernels.simd import Array, element, filled, fma, lanes, load2, store, where
from dfuzzy.kernels.sweep import Sweep

# With fewer centres or more features, fetching the next tile meanwhile matters more.
_LEAST_CENTERS, _MOST_FEATURES = 32, 32


@step
def _scan(tile: Array, centers: Array, labels: Array, lowest: Array) -> None:
    """Set each row's nearest centre, the first on a tie, and its squared distance."""
    last = centers.shape[0] - 1
    for r in range(0, tile.shape[1], 2 * lanes(tile)):
        low, label = filled(load2(tile, 0, r), math.inf), filled(load2(tile, 0, r), 0)
        for i in range(0, last + 1, 4):
            i1, i2, i3 = min(i + 1, last), min(i + 2, last), min(i + 3, last)
            a = b = c = d = filled(low, 0)
            for j in range(tile.shape[0]):
                x = load2(tile, j, r)
                z = x - element(centers, i, j)
                a, z = fma(z, z, a), x - element(centers, i1, j)
                b, z = fma(z, z, b), x - element(centers, i2, j)
                c, z = fma(z, z, c), x - element(centers, i3, j)
                d = fma(z, z, d)
            first, second = min(b, a), min(d, c)
            place = where(second < first, where(d < c, 3, 2), where(b < a, 1, 0))
            best = min(second, first)
            label, low = where(best < low, place + i, label), min(best, low)
        store_labels(labels, r, label)
        store(lowest, 0, r, low)


def measure_all(sweep: Sweep, centers: np.ndarray) -> rules.Nearest:
    """Each row's nearest centre; by partial distances for rows with gaps."""
    count, n_features = centers.shape
    if sweep.presence is not None or count < _LEAST_CENTERS or n_features > _MOST_FEATURES:
        return rules.nearest(sweep, costs.squared_distances(sweep, centers))
    found = rules.Nearest(np.empty((1, sweep.width), np.int32), sweep.buffer())
    sweep.add(_scan, sweep.values, sweep.constant(centers), *found)
    return found
