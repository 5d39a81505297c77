"""Whether there is a clear gap between every two clusters."""

from typing import NamedTuple

import numpy as np

from dfuzzy.fitting.problem import GROSS
from dfuzzy.fitting.rehearsal import Rehearsal
from dfuzzy.fitting.seeding import squared_gaps

# Cutting one group in two gives 1.3 if it is Gaussian, and 1.7 if it is uniform.
CLEAR_GAP = 2.0
LEAST_ROWS = 10  # fewer are no group
_STRAY_SHARE = 0.025  # of the weight, at most
_STRAY_GAP = 3  # from every group's centre, in distances that nine rows in ten lie within


class Separation(NamedTuple):
    """How clear of each other the clusters stand, strays aside."""

    least: float
    n_groups: int  # the clusters that are no strays


def _strays(
    sample: Rehearsal, centers: np.ndarray, labels: np.ndarray, cost: np.ndarray
) -> np.ndarray:
    """Which clusters are no group, but a few rows far from every group."""
    count = len(centers)
    is_few = np.bincount(labels, minlength=count) < LEAST_ROWS
    is_few &= np.bincount(labels, sample.weights, count) <= _STRAY_SHARE * sample.weights.sum()
    if is_few.all() or not is_few.any():
        return np.zeros(count, bool)
    gaps = squared_gaps(centers, centers[~is_few]).min(axis=1)
    return np.asarray(is_few & (gaps > _STRAY_GAP**2 * sample.quantile(cost, 0.9)))


def _is_stray_member(cost: np.ndarray) -> np.ndarray:
    """A cluster's few gross outliers, which a resistant model gives no centre of their own."""
    is_gross = cost > GROSS * np.quantile(cost, 0.9)
    return np.asarray(is_gross & (is_gross.mean() <= _STRAY_SHARE))


def separation(sample: Rehearsal, centers: np.ndarray) -> Separation:
    """The least, over all pairs of clusters, of their means' gap over their summed deviations.

    Deviations are taken along the line between the two means. The figure is discounted by what
    chance could give to small clusters, and is 0 if one has hardly any rows. Strays are left out.
    """
    labels, cost = sample.nearest(centers)
    groups = np.flatnonzero(~_strays(sample, centers, labels, cost))
    members = [np.flatnonzero(labels == cluster) for cluster in groups]
    if len(groups) < 2 or min(map(len, members)) < LEAST_ROWS:
        return Separation(0.0, len(groups))
    members = [rows[~_is_stray_member(cost[rows])] for rows in members]
    points = sample.points
    if sample.observed is not None:
        points = np.where(sample.observed, points, centers[labels])
    shares = [sample.weights[rows] / sample.weights[rows].sum() for rows in members]
    means = np.array([share @ points[rows] for share, rows in zip(shares, members, strict=True)])
    counts = np.array([1 / (share @ share) for share in shares])
    spans, errors = np.zeros((len(means),) * 2), np.zeros(len(means))
    for cluster, (share, rows) in enumerate(zip(shares, members, strict=True)):
        offsets = points[rows] - means[cluster]
        spans[cluster] = np.sqrt(share @ (offsets @ (means - means[cluster]).T) ** 2)
        errors[cluster] = share @ (offsets**2).sum(axis=1) / counts[cluster]
    # With many features, the noise in two means is itself a gap, along which their rows part.
    gaps = np.maximum(squared_gaps(means, means) - 2 * (errors[:, None] + errors), 0)
    spans = (spans + spans.T) * (1 + 1 / np.sqrt(np.minimum.outer(counts, counts)))
    ratios = np.divide(gaps, spans, out=np.full_like(gaps, np.inf), where=spans > 0)
    return Separation(float(ratios.min()), len(groups))
