"""Whether the data has groups at all, and whether it has more than were tried.

Both are judged by quick k-means fits on a sample, within the range and far beyond it.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from dfuzzy.fitting import noise
from dfuzzy.fitting.policy import FEW_ROWS, RIVALS, coreset_size
from dfuzzy.fitting.samples import Overview
from dfuzzy.fitting.sampling import Draw
from dfuzzy.fitting.seeding import Seeder, squared_gaps

_BEYOND = (1.5, 2, 3, 4, 6, 8)  # times the most clusters tried; steps that miss no peak
_MOST_BEYOND = 256  # clusters; a sample of a few thousand rows cannot show more


class Evidence(NamedTuple):
    """What a sample says of the number of groups."""

    has_groups: bool
    larger_count: int | None  # beyond the range, if one there parts the rows better than any in it


def weigh_evidence(overview: Overview, counts: Sequence[int]) -> Evidence:
    """There are groups if some k-means fit is tighter than on evenly spread rows of like extent.

    That is the gap statistic of Tibshirani, Walther and Hastie (2001). No one group is tighter.
    """
    rng, most = overview.rng(0, 5), max(counts)
    rows = overview.sample.redrawn(
        Draw(coreset_size(0, 1), overview.seed + 5, overview.sample.context)
    )
    # Outliers would pass for groups, and hide any others.
    middle = np.median(rows.points, axis=0)[None].astype(float)
    cost = rows.nearest(middle).cost
    is_far = cost > noise.noise_distance(overview, middle) ** 2
    rows = rows.subset(~is_far) if is_far.sum() < FEW_ROWS else rows
    points, weights = rows.points, rows.weights / rows.weights.sum()
    offsets = (points - weights @ points) * np.sqrt(weights)[:, None]
    small = offsets.T @ offsets if len(points) > points.shape[1] else offsets @ offsets.T
    widths = np.sqrt(12 * np.linalg.eigvalsh(small).clip(0))
    even = ((rng.random((len(points), len(widths))) - 0.5) * widths).astype(points.dtype)

    beyond = sorted({round(most * factor) for factor in _BEYOND})
    beyond = [k for k in beyond if most < k <= min(len(points) // FEW_ROWS, _MOST_BEYOND)]
    within = [counts[k] for k in np.linspace(0, len(counts) - 1, 3 * RIVALS).astype(int)]
    has_groups, silhouettes = False, {}
    for count in (*sorted(set(within)), *beyond):
        centers, tightest = _k_means(points, weights, count, rng)
        silhouettes[count] = silhouette(points, weights, centers)
        # Chance moves the ratio by about 1 / sqrt(the values that there are).
        margin = 1 + 2 * count**0.5 / (len(points) * _n_effective(widths)) ** 0.5
        has_groups = has_groups or tightest * margin < _k_means(even, weights, count, rng)[1]
    best = max(silhouettes, key=silhouettes.__getitem__)
    return Evidence(has_groups, best if has_groups and best > most else None)


def silhouette(points: np.ndarray, weights: np.ndarray, centers: np.ndarray) -> float:
    """The simplified silhouette: how much nearer rows are to their centre than to the next."""
    if len(centers) < 2:
        return 0.0
    own, other = np.sqrt(np.partition(squared_gaps(points, centers), 1, axis=1)[:, :2]).T
    return float(np.average(1 - own / (other + 1e-300), weights=weights))


def _n_effective(widths: np.ndarray) -> float:
    return float((widths**2).sum() ** 2 / ((widths**4).sum() or 1)) or 1.0


def _k_means(
    points: np.ndarray, weights: np.ndarray, count: int, rng: np.random.Generator
) -> tuple[np.ndarray, float]:
    seeder = Seeder(points, weights, count)
    centers = seeder.plus_plus(rng)
    return seeder.search(centers, rng)[0] if len(centers) == count else (centers, 0.0)
