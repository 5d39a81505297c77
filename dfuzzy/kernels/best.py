"""Steps that keep the few best: of the clusters for each row, and of the rows for each cluster."""

import math

import numpy as np

from dfuzzy.kernels.program import step
from dfuzzy.kernels.simd import Array, any_lane, element, filled, lanes, load, store, where
from dfuzzy.kernels.sweep import Sweep


@step
def _best_clusters(shares: Array, cost: Array, labels: Array, tops: Array, lows: Array) -> None:
    last = labels.shape[0] - 1
    for r in range(0, shares.shape[1], lanes(shares)):
        for k in range(last + 1):
            store(labels, k, r, filled(shares, 0))
            store(tops, k, r, filled(shares, -1))
            store(lows, k, r, filled(shares, math.inf))
        for i in range(shares.shape[0]):
            share, low, bar = load(shares, i, r), load(cost, i, r), load(tops, last, r)
            lead = where(share == bar, load(lows, last, r) - low, share - bar)
            if not any_lane(lead > 0):
                continue
            # An insertion sort in every lane: from its place on, the old entries move down.
            label, lead = filled(shares, i), filled(shares, 0)
            for k in range(last + 1):
                old_label, old_share, old_low = (
                    load(labels, k, r),
                    load(tops, k, r),
                    load(lows, k, r),
                )
                lead = max(where(share == old_share, old_low - low, share - old_share), lead)
                store(labels, k, r, where(lead > 0, label, old_label))
                store(tops, k, r, where(lead > 0, share, old_share))
                store(lows, k, r, where(lead > 0, low, old_low))
                label = where(lead > 0, old_label, label)
                share = where(lead > 0, old_share, share)
                low = where(lead > 0, old_low, low)


@step
def _nearest_rows(distances: Array, counted: Array, span: Array, lows: Array, rows: Array) -> None:
    last = lows.shape[1] - 1
    for i in range(distances.shape[0]):
        for first in range(0, distances.shape[1], lanes(distances)):
            if not any_lane(load(distances, i, first) < element(lows, i, last)):
                continue
            for r in range(first, first + lanes(distances)):
                distance, k = distances[i, r], last
                if counted[0, r] > 0 and distance < lows[i, k]:
                    while k and distance < lows[i, k - 1]:
                        lows[i, k], rows[i, k] = lows[i, k - 1], rows[i, k - 1]
                        k -= 1
                    lows[i, k], rows[i, k] = distance, span[0] + r


def best_clusters(
    sweep: Sweep, shares: np.ndarray, cost: np.ndarray, count: int
) -> tuple[np.ndarray, np.ndarray]:
    """Each row's `count` largest shares' clusters, and those shares. Ties go to the lower cost."""
    labels, tops = sweep.buffer(count), sweep.buffer(count)
    sweep.add(_best_clusters, shares, cost, labels, tops, sweep.buffer(count))
    return labels, tops


def nearest_rows(
    sweep: Sweep, distances: np.ndarray, counted: np.ndarray, count: int
) -> tuple[np.ndarray, np.ndarray]:
    """Each cluster's `count` least distances, in order, and their rows; inf where too few count."""
    lows = np.full((len(distances), count), np.inf, sweep.dtype)
    rows = np.zeros(lows.shape, np.int64)
    sweep.add(_nearest_rows, distances, counted, sweep.span, lows, rows)
    return lows, rows
