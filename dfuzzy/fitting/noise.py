"""Telling outliers from groups: the distance of the noise cluster, and seeds that respect it."""

from dataclasses import replace

import numpy as np

from dfuzzy.fitting.policy import FEW_ROWS
from dfuzzy.fitting.rule import Rule
from dfuzzy.fitting.samples import EUCLIDEAN, Overview
from dfuzzy.fitting.seeding import Seeder

_RADIUS = 0.75  # the quantile that is a cluster's radius, so a quarter of its rows may be outliers
_REACH = 5  # radii; even on a line, only one Gaussian row in a hundred million lies farther out


def radii(labels: np.ndarray, cost: np.ndarray, weights: np.ndarray, count: int) -> np.ndarray:
    """Each cluster's robust radius, from its rows' squared distances; 0 if it has no rows."""
    order = np.lexsort((cost, labels))
    mass = np.bincount(labels, weights, count)
    rungs = weights[order].cumsum().searchsorted(mass.cumsum() - (1 - _RADIUS) * mass)
    return np.where(mass > 0, np.sqrt(cost[order[rungs.clip(max=len(cost) - 1)]], dtype=float), 0)


def reach(overview: Overview, state: np.ndarray, radius: float) -> float:
    """The distance beyond which rows are outliers to clusters of this radius."""
    if radius <= np.sqrt(overview.precision) * np.abs(state).max():  # nearly all rows are repeats
        return float(np.sqrt(overview.variance.sum())) or 1.0
    return _REACH * radius


def noise_distance(overview: Overview, state: np.ndarray, rule: Rule = EUCLIDEAN) -> float:
    """The reach of the widest cluster, in the rule's own distance."""
    rows = overview.coreset
    widest = radii(*rows.nearest(state, rule), rows.weights, len(state)).max()
    return reach(overview, state, float(widest))


def seeds_beside_noise(overview: Overview, plain: np.ndarray) -> np.ndarray:
    """k-means centres, from `plain` ones, of which none is spent on outliers.

    Each set of centres implies a noise distance, and the objectives of two distances cannot be
    compared. So sets are searched for at a wide distance and from a narrow one, and the likeliest
    wins.
    """
    rows, rng = overview.coreset, overview.rng(0, 1)

    def seeder(centers: np.ndarray) -> Seeder:
        return Seeder.on(rows, len(centers), noise_distance(overview, centers))

    narrow = np.sqrt(rows.quantile(rows.nearest(plain).cost, _RADIUS))
    trimmed = Seeder.on(rows, len(plain), narrow).search(plain, rng)[0][0]
    found = [plain, *(seeder(x).search(x, rng)[0][0] for x in (plain, trimmed))]
    return min((seeder(x).lloyd(x)[0] for x in found), key=lambda x: _misfit(overview, x))


def _misfit(overview: Overview, centers: np.ndarray) -> tuple[int, float]:
    """How many clusters have too few rows to count; then minus the partition's log-likelihood.

    Each cluster is a round Gaussian of its own size, and each outlier as wide as it is far.
    """
    (labels, cost), weights = overview.coreset.nearest(centers), overview.coreset.weights
    count, is_noise = len(centers), cost > noise_distance(overview, centers) ** 2
    labels = np.where(is_noise, count, labels)
    mass = np.bincount(labels, weights, count + 1) + 1e-300
    variance = np.bincount(labels, weights * cost, count + 1) / mass
    # Repeats of one row have no variance but rounding's.
    floor = overview.precision * np.median(np.abs(centers).max(axis=1)) ** 2 + 1e-300
    variances = np.where(is_noise, cost, variance[labels] + floor)
    terms = centers.shape[1] / 2 * np.log(variances) - np.log(mass[labels])
    return int(np.sum(np.bincount(labels, None, count + 1)[:count] < FEW_ROWS)), weights @ terms


def without_outliers(overview: Overview, centers: np.ndarray, noise: float) -> Overview:
    """The overview with moments in which rows fade beyond `noise`, as in a noise cluster."""
    rows = overview.sample
    cost = rows.nearest(centers).cost
    if cost.max() <= noise**2:
        return overview
    weights = rows.weights * (noise**2 / np.maximum(cost, noise**2, dtype=float)) ** 2
    weights = weights[:, None] * (1 if rows.observed is None else rows.observed) + 1e-300
    mass = weights.sum(axis=0)
    mean = (weights * rows.points).sum(axis=0) / mass
    variance = (weights * (rows.points - mean) ** 2).sum(axis=0) / mass
    return replace(overview, mean=mean, variance=variance)
