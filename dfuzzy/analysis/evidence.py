"""Whether the data has groups at all, and whether it has more than were tried.

Both are judged by quick k-means fits on a sample, within the range and far beyond it.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from dfuzzy.fitting import noise
from dfuzzy.fitting.policy import FEW_ROWS, coreset_size
from dfuzzy.fitting.samples import Overview
from dfuzzy.fitting.sampling import Draw
from dfuzzy.fitting.seeding import Seeder, silhouette

_BEYOND = (1.5, 2, 3, 4, 6, 8)  # times the most clusters tried; steps that miss no peak
_MOST_WITHIN = 12  # numbers of the range that are tried, which bounds the time
_MOST_BEYOND = 256  # clusters; a sample of a few thousand rows cannot show more


class Evidence(NamedTuple):
    """What a sample says of the number of groups."""

    has_groups: bool
    larger_count: int | None  # beyond the range, if one there parts the rows better than any in it


def weigh_evidence(overview: Overview, counts: Sequence[int]) -> Evidence:
    """Compare k-means costs with those on one group of like extent, by the gap statistic.

    No one group is tighter than an evenly filled box (Tibshirani, Walther and Hastie 2001). Rows
    that are looser than that box, as Gaussian groups are, need only be tighter than one Gaussian.
    """
    rng, most = overview.rng(0, 5), max(counts)
    points, weights = _typical_rows(overview)
    offsets = (points - weights @ points) * np.sqrt(weights)[:, None]
    small = offsets.T @ offsets if len(points) > points.shape[1] else offsets @ offsets.T
    variances = np.linalg.eigvalsh(small).clip(0)
    box = rng.random((len(points), len(variances)))
    box -= weights @ box
    box = (box * np.sqrt(variances / (weights @ box**2))).astype(points.dtype)
    # Halving a Gaussian along its longest axis takes 2 / pi of that variance away.
    halving = variances.sum() - _k_means(points, weights, 2, rng)[1]
    beats_bell = halving > (2 / np.pi + len(points) ** -0.5) * variances[-1]
    n_values = len(points) * max(variances.sum() ** 2 / (variances @ variances or 1), 1)

    beyond = sorted({round(most * factor) for factor in _BEYOND})
    beyond = [k for k in beyond if most < k <= min(len(points) // FEW_ROWS, _MOST_BEYOND)]
    within = counts[:: -(-len(counts) // _MOST_WITHIN)]
    has_groups, gaps, silhouettes = False, [], {}
    for count in (*within, *beyond):
        centers, cost = _k_means(points, weights, count, rng)
        silhouettes[count] = silhouette(points, weights, centers)
        if not has_groups:
            of_box = _k_means(box, weights, count, rng)[1]
            # In standard errors: chance moves a cost by about this share of itself.
            gaps.append(np.log((of_box + 1e-300) / (cost + 1e-300)) * np.sqrt(n_values / count))
            has_groups = bool(gaps[-1] > 2)
    has_groups = has_groups or bool(beats_bell and np.median(gaps) < -0.5)  # of many: 2 errors
    best = max(silhouettes, key=silhouettes.__getitem__)
    return Evidence(has_groups, best if has_groups and best > most else None)


def _typical_rows(overview: Overview) -> tuple[np.ndarray, np.ndarray]:
    """A small sample, less any few outliers, which would pass for groups; and its rows' shares."""
    draw = Draw(coreset_size(0, 1), overview.seed + 5, overview.sample.context)
    rows = overview.sample.redrawn(draw)
    middle = np.median(rows.points, axis=0)[None].astype(float)
    is_far = rows.nearest(middle).cost > noise.noise_distance(overview, middle) ** 2
    rows = rows.subset(~is_far) if is_far.sum() < FEW_ROWS else rows
    return rows.points, rows.weights / rows.weights.sum()


def _k_means(
    points: np.ndarray, weights: np.ndarray, count: int, rng: np.random.Generator
) -> tuple[np.ndarray, float]:
    seeder = Seeder(points, weights, count)
    centers = seeder.plus_plus(rng)
    return seeder.search(centers, rng)[0] if len(centers) == count else (centers, 0.0)
