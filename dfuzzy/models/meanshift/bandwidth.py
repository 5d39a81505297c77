"""Estimating a bandwidth from a small sample."""

import numpy as np

from dfuzzy.fitting.samples import ScaledSample
from dfuzzy.fitting.sampling import Draw
from dfuzzy.fitting.seeding import squared_gaps
from dfuzzy.models.meanshift.climbing import Climber, Peaks
from dfuzzy.runtime.jobs import drive

# Bandwidths are tried that reach these shares of the data from a typical row.
_SHARES = (0.3, 0.2, 0.12, 0.07, 0.035, 0.015, 0.007, 0.003)
_DISTINCT = 0.7  # the score of groups with clear gaps
_PLAUSIBLE = 0.45  # and of groups that touch
_PROBES = 6  # that climb, for each share of the data, so that hardly a mode is missed


def estimate_bandwidth(sample: ScaledSample, kernel: str, seed: int, fallback: float) -> float:
    """Of several distances to neighbours, the one whose modes part a small sample best."""
    rows = sample.redrawn(Draw(4000, seed))
    points, weights = rows.points.astype(np.float64), rows.weights
    distances = np.array([np.linalg.norm(points - probe, axis=1) for probe in _probes(rows, 64)])
    if not distances.any():
        return fallback
    reaches = np.quantile(distances, _SHARES, axis=1, weights=weights, method="inverted_cdf")
    # Duplicates reach their share at no distance; they get half the way to the next value.
    nearest_other = np.where(distances > 0, distances, np.inf).min(axis=1)
    widths = np.median(np.where(reaches > 0, reaches, nearest_other / 2), axis=1)
    best, best_score = 0.0, -np.inf
    for share, width in zip(_SHARES, widths / (2 if kernel == "gaussian" else 1), strict=True):
        probes = _probes(rows, max(int(_PROBES / share), 64))
        climber = Climber(kernel, float(width), tol=0.01, max_iter=50)
        ends = drive(climber.climb(probes, Peaks.none(points.shape[1])), rows.run).ends
        modes = ends.apart(width).points
        # One mode scores what cutting a round blob in pieces would. Several are marked down for
        # the noise of a window with few rows in it.
        score = 0.67 / points.shape[1] ** 0.45
        if len(modes) > 1:
            score = _separation(points, weights, modes) - (share * len(points)) ** -0.5
        if score > best_score:
            best, best_score = float(width), score
        elif best_score > _DISTINCT or (best_score > _PLAUSIBLE and score < 0.7 * best_score):
            break  # narrower windows would only cut the groups up further
        if share * len(points) < 10:
            break
    return best


def _probes(rows: ScaledSample, count: int) -> np.ndarray:
    """About `count` rows, spread evenly over the weight."""
    ladder = rows.weights.cumsum()
    picks = ladder.searchsorted((np.arange(count) + 0.5) / count * ladder[-1])
    return np.asarray(rows.points[picks], np.float64)


def _separation(points: np.ndarray, weights: np.ndarray, modes: np.ndarray) -> float:
    """The simplified silhouette of the modes."""
    own, other = np.sqrt(np.partition(squared_gaps(points, modes), 1, axis=1)[:, :2]).T
    return float(np.average(1 - own / other, weights=weights))
