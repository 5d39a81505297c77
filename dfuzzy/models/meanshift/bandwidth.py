"""Estimating a bandwidth from a small sample."""

import itertools
import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from dfuzzy.fitting.policy import FEW_ROWS, coreset_size
from dfuzzy.fitting.samples import ScaledSample
from dfuzzy.fitting.sampling import Draw
from dfuzzy.fitting.seeding import silhouette
from dfuzzy.models.meanshift.climbing import Climber, Peaks
from dfuzzy.runtime.jobs import drive

# Bandwidths are tried that reach these shares of the data from a typical row, and some between.
_SHARES = np.geomspace(0.3, 0.003, 8)
_STEP = 1.3  # between bandwidths; real groups outlast a few such steps
_PROBES = 6  # that climb, for each share of the data, so that hardly a mode is missed


class _Trial(NamedTuple):
    score: float
    n_modes: int
    bandwidth: float


def least_weight(weight: float, n_rows: float) -> float:
    """What a mode needs to be a cluster: a few rows, within bounds for small and for large data."""
    return max(min(FEW_ROWS / n_rows, 0.02), 5e-5) * weight


def estimate_bandwidth(sample: ScaledSample, kernel: str, seed: int, fallback: float) -> float:
    """The middle of the run of bandwidths whose clusters part a small sample best.

    At either end of that run, another sample would find more clusters or fewer.
    """
    rows = sample.redrawn(Draw(coreset_size(0, 1), seed))
    points, weights = rows.points.astype(np.float64), rows.weights
    least, tried, widest = least_weight(weights.sum(), len(rows)), list[_Trial](), None
    single = 0.67 / points.shape[1] ** 0.45  # what cutting a round blob in pieces scores
    for share, width in _ladder(rows, points, kernel):
        probes, widest = _probes(rows, max(int(_PROBES / share), 64)), widest or width
        climber = Climber(kernel, width, tol=0.01, max_iter=50)
        ends = drive(climber.climb(probes, Peaks.none(points.shape[1])), rows.run).ends
        modes = ends.heavier_than(least).apart(width).points
        score = silhouette(points, weights, modes)
        # Several modes must beat one by more than the noise of a window with few rows in it.
        if score - (share * len(points)) ** -0.5 > single:
            tried.append(_Trial(score, len(modes), width))
        # After a fall by half of what was left to gain, narrower windows only cut groups up.
        best = max(tried).score if tried else 0.0
        if share * len(points) < FEW_ROWS or score < best - (1 - best) / 2:
            break
    if not tried:
        return widest or fallback
    runs = [list(run) for _, run in itertools.groupby(tried, key=lambda trial: trial.n_modes)]
    # Each step that a run lasts is worth the sampling error of a score.
    run = max(runs, key=lambda run: max(run).score + len(run) * len(points) ** -0.5)
    return math.sqrt(run[0].bandwidth * run[-1].bandwidth)


def _ladder(rows: ScaledSample, points: np.ndarray, kernel: str) -> Iterator[tuple[float, float]]:
    """Falling bandwidths, with the share of the data that it reaches; none if rows are equal."""
    distances = np.array([np.linalg.norm(points - probe, axis=1) for probe in _probes(rows, 64)])
    if not distances.any():
        return
    reaches = np.quantile(distances, _SHARES, axis=1, weights=rows.weights, method="inverted_cdf")
    # Duplicates reach their share at no distance; they get half the way to the next value.
    nearest_other = np.where(distances > 0, distances, np.inf).min(axis=1)
    widths = np.median(np.where(reaches > 0, reaches, nearest_other / 2), axis=1)
    rungs = np.c_[_SHARES, widths / (2 if kernel == "gaussian" else 1)]
    yield tuple(rungs[0].tolist())
    for wide, narrow in itertools.pairwise(rungs):
        count = min(math.ceil(abs(math.log(wide[1] / narrow[1], _STEP))), 3)
        yield from map(tuple, np.geomspace(wide, narrow, count + 1)[1:].tolist())


def _probes(rows: ScaledSample, count: int) -> np.ndarray:
    """About `count` rows, spread evenly over the weight."""
    ladder = rows.weights.cumsum()
    picks = ladder.searchsorted((np.arange(count) + 0.5) / count * ladder[-1])
    return np.asarray(rows.points[picks], np.float64)
