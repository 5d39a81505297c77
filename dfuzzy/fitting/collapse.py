"""Centres that merge: how to tell, and which m keeps them apart."""

import math
from collections.abc import Callable

import numpy as np

from dfuzzy.fitting.problem import GROSS, Problem
from dfuzzy.fitting.rule import Rule
from dfuzzy.fitting.seeding import Assignment, squared_gaps
from dfuzzy.fitting.solver import Solution
from dfuzzy.kernels.sweep import Sweep

_MERGED = 0.05  # of two clusters' radius, as the gap between their centres
_SHRUNK = 0.35  # of the gap that k-means leaves
_FADED = 0.5  # of what a cluster saves its rows in a crisp fit
_MOST_STEEP = 64  # of the exponent 1 / (m - 1)


def _mutual_gaps(centers: np.ndarray) -> np.ndarray:
    gaps = squared_gaps(centers, centers)
    np.fill_diagonal(gaps, np.inf)
    return gaps


def merged_pairs(problem: Problem, centers: np.ndarray) -> list[tuple[int, int]]:
    """Pairs of clusters whose centres are within a few percent of their own radius."""
    (labels, cost), weights = problem.core.nearest(centers), problem.core.weights
    mass = np.bincount(labels, weights, len(centers))
    close = _mutual_gaps(centers) * (mass[:, None] + mass + 1e-300)

    def within(cost: np.ndarray) -> list[tuple[int, int]]:
        scatter = np.bincount(labels, weights * cost, len(centers))
        pairs = np.argwhere(close <= _MERGED**2 * (scatter[:, None] + scatter))
        return [(int(i), int(j)) for i, j in pairs if i < j]

    # The second look keeps a gross outlier from passing for its cluster's radius.
    return within(cost) and within(np.minimum(cost, GROSS * problem.core.quantile(cost, 0.9)))


def collapse_steepness(problem: Problem) -> float:
    """The 1 / (m - 1) below which "all centres at the mean" attracts (Yu, Cheng and Huang 2004)."""
    points, weights = problem.core.points, problem.core.weights
    offsets = points - (weights @ points / weights.sum()).astype(points.dtype)
    lengths = np.einsum("ij,ij->i", offsets, offsets)
    weights = weights * (lengths > 0)
    if not weights.any():
        return 0.0
    offsets *= np.sqrt(weights / weights.sum() / np.where(lengths > 0, lengths, 1))[:, None]
    if offsets.shape[1] <= 64:
        largest = np.linalg.eigvalsh(offsets.T @ offsets)[-1]
    else:  # power iteration errs low, which is the safe side
        direction = offsets[np.argmax(weights)]
        for _ in range(20):
            direction = (offsets @ (direction / np.linalg.norm(direction))) @ offsets
        largest = np.linalg.norm(direction)
    return max(1 / (2 * float(largest)) - 1, 0.0)


def safe_fuzzifier(problem: Problem, crisp: np.ndarray) -> tuple[float, np.ndarray]:
    """The largest m = 1 + 1/k tried that keeps the k-means centres `crisp` apart, and its centres.

    Whole k makes the kernel's powers plain products, and keeps rounding from changing m.
    """
    steepness = min(max(math.ceil(2 * collapse_steepness(problem) - 1e-3), 1), _MOST_STEEP)
    kept_apart = _mutual_gaps(crisp).min(axis=1)
    while True:
        m = 1 + 1 / steepness
        centers = problem.rehearse(Rule(m=m), crisp).state
        shrunk = _mutual_gaps(centers).min(axis=1) < _SHRUNK**2 * kept_apart
        if steepness >= _MOST_STEEP or not (shrunk.any() or merged_pairs(problem, centers)):
            return m, centers
        steepness *= 2


def lowered_for(fit: Callable[[float], Solution], problem: Problem, m: float) -> float:
    """`m`, or a lower one, at which `fit` keeps its clusters about as distinct as when crisp."""
    steepness = round(1 / (m - 1))
    crisp = _removal_costs(problem, fit(1 + 1 / _MOST_STEEP))
    while steepness < _MOST_STEEP:
        if np.all(_removal_costs(problem, fit(1 + 1 / steepness)) >= _FADED * crisp):
            break
        steepness *= 2
    return 1 + 1 / steepness


def _removal_costs(problem: Problem, solution: Solution) -> np.ndarray:
    """What each cluster saves its rows, in ascending order. Unlike gaps, it suits any shape."""
    sweep = Sweep(problem.core.sample.block, problem.core.preparation)
    assigned = Assignment(sweep, solution.rule.costs(sweep, solution.state))
    sweep.run()
    return np.sort(assigned.removal_costs(problem.core.weights))


def schwaemmle_jensen(n_rows: int, n_features: int) -> float:
    """The m above which randomised, standardised data shows no clusters (their 2010 fit)."""
    n, d = n_rows, n_features
    return float(
        1 + (1418 / n + 22.05) / d**2 + (12.33 / n + 0.243) * d ** (-0.0406 * math.log(n) - 0.1134)
    )
