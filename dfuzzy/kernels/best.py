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
def _best_rows(
    labels: Array, cost: Array, counted: Array, span: Array, lows: Array, rows: Array
) -> None:
    has_all = cost.shape[0] == lows.shape[0]
    for r in range(span[1]):
        i, k = labels[0, r], lows.shape[1] - 1
        own = element(cost, i if has_all else 0, r)
        if own < element(lows, i, k) and counted[0, r] > 0:
            while k and own < lows[i, k - 1]:
                lows[i, k], rows[i, k] = lows[i, k - 1], rows[i, k - 1]
                k -= 1
            lows[i, k], rows[i, k] = own, span[0] + r


def best_clusters(
    sweep: Sweep, shares: np.ndarray, cost: np.ndarray, count: int
) -> tuple[np.ndarray, np.ndarray]:
    """Each row's `count` largest shares' clusters, and those shares. Ties go to the lower cost."""
    labels, tops = sweep.buffer(count), sweep.buffer(count)
    sweep.add(_best_clusters, shares, cost, labels, tops, sweep.buffer(count))
    return labels, tops


def best_rows(
    sweep: Sweep, labels: np.ndarray, cost: np.ndarray, counted: np.ndarray, shape: tuple[int, int]
) -> tuple[np.ndarray, np.ndarray]:
    """For each label, the least costs of its rows, in order, and those rows; -1 past the last.

    `cost` has a line for each label, or else begins with each row's own.
    """
    lows, rows = np.full(shape, np.inf, sweep.dtype), np.full(shape, -1, np.int64)
    sweep.add(_best_rows, labels, cost, counted, sweep.span, lows, rows)
    return lows, rows
