"""Choosing m: the highest that keeps a model's clusters about as distinct as when crisp."""

import math
from dataclasses import replace

import numpy as np

from dfuzzy.fitting.policy import CROWD, ROUGH, SAMPLE_STEPS
from dfuzzy.fitting.rule import MeanRule
from dfuzzy.fitting.samples import Overview, ScaledSample
from dfuzzy.fitting.search import Formulation, solve_model
from dfuzzy.fitting.seeding import Assignment
from dfuzzy.fitting.solver import Solution, is_crowded
from dfuzzy.fitting.starts import Settings, Setup
from dfuzzy.runtime.jobs import drive

# A cluster has faded if it saves its rows less than this share of what it does when crisp.
_FADED = 0.25  # its gap to the next has then halved
_FADED_WITH_SHAPE = 0.5  # a cluster that can change its shape takes the wrong rows sooner
_MOST_STEEP = 64  # of the exponent 1 / (m - 1); memberships are then as good as crisp
_GLANCE = 4  # steps


def choose_m(setup: Setup, formulate: Formulation) -> Setup:
    """The setup with the m that its settings ask for."""
    overview, settings = setup.overview, setup.settings
    if settings.m == "schwaemmle":
        return replace(setup, m=_schwaemmle_jensen(overview.n_rows, overview.n_features))
    if settings.m != "auto":
        return replace(setup, m=float(settings.m))
    return _at_highest_safe_m(setup, formulate)


def _at_highest_safe_m(setup: Setup, formulate: Formulation) -> Setup:
    """From half the m - 1 at which all centres collapse, halve while any cluster fades.

    With m = 1 + 1/k for a whole k, powers are plain products, and rounding cannot change m.
    """
    small, width = setup.overview.in_miniature(), len(setup.overview.mean)
    settings = replace(setup.settings, init="auto", n_init=1, accelerate=True)
    settings = replace(settings, max_iter=SAMPLE_STEPS, tol=ROUGH)
    # Among many clusters steps are dear, and a few of them show most failures.
    is_crowd = len(setup.crisp) > CROWD
    glance = replace(settings, max_iter=_GLANCE, tol=0) if is_crowd else settings
    closely = replace(settings, tol=ROUGH / SAMPLE_STEPS)  # a crowd stops by its gain

    def fit(steepness: int, start: np.ndarray, how: Settings = settings) -> Solution:
        trial = Setup(small, how, [start], setup.crisp, setup.reach, 1 + 1 / steepness)
        return drive(solve_model(trial, formulate), small.coreset.run)

    def is_distinct(trial: Solution) -> bool:
        return bool(np.all(_savings(small.coreset, trial) >= bar))

    steepness = min(max(math.ceil(2 * _collapse_steepness(small) - ROUGH), 1), _MOST_STEEP)
    if len(setup.crisp) == 1:
        return replace(setup, m=1 + 1 / steepness)
    trial = fit(steepness, setup.crisp, glance)
    is_fcm = type(trial.rule) is MeanRule  # whose crisp fit is k-means, which we have
    crisp = replace(trial, state=setup.crisp) if is_fcm else fit(_MOST_STEEP, setup.crisp)
    faded = _FADED_WITH_SHAPE if trial.state.shape[1] > width else _FADED
    bar = faded * _savings(small.coreset, crisp)
    while steepness < _MOST_STEEP:
        if (holds := is_distinct(trial)) and is_crowd:
            how = closely if is_crowded(trial.rule, trial.state) else settings
            holds = is_distinct(trial := fit(steepness, trial.state[:, :width], how))
        if holds:
            break
        trial = fit(steepness := 2 * steepness, setup.crisp, glance)
    starts = setup.starts
    if setup.settings.searches and setup.settings.accelerate:
        # A rival whose centres merge at this m could still have the lowest objective.
        rivals = filter(is_distinct, (fit(steepness, start) for start in starts[1:]))
        starts = [found.state[:, :width] for found in (trial, *rivals)]
    return replace(setup, starts=starts, m=1 + 1 / steepness)


def _savings(rows: ScaledSample, solution: Solution) -> np.ndarray:
    """What each cluster saves its rows, in ascending order. Unlike gaps, it suits any shape."""
    sweep = rows.sweep()
    assigned = Assignment(sweep, solution.rule.costs(sweep, solution.state))
    sweep.run()
    return np.sort(assigned.removal_costs(rows.weights))


def _collapse_steepness(overview: Overview) -> float:
    """The 1 / (m - 1) below which "all centres at the mean" attracts (Yu, Cheng and Huang 2004)."""
    points = overview.coreset.points
    offsets = points - overview.mean.astype(points.dtype)
    lengths = np.einsum("ij,ij->i", offsets, offsets)
    weights = overview.coreset.weights * (lengths > 0)
    if not weights.any():
        return 0.0
    offsets *= np.sqrt(weights / weights.sum() / np.where(lengths > 0, lengths, 1))[:, None]
    if offsets.shape[1] <= SAMPLE_STEPS:  # then the matrix costs less than the steps below
        largest = np.linalg.eigvalsh(offsets.T @ offsets)[-1]
    else:  # power iteration errs low, which is the safe side
        direction = offsets[np.argmax(weights)]
        for _ in range(20):
            direction = (offsets @ (direction / np.linalg.norm(direction))) @ offsets
        largest = np.linalg.norm(direction)
    return max(1 / (2 * float(largest)) - 1, 0.0)


def _schwaemmle_jensen(n_rows: int, n_features: int) -> float:
    """The m above which randomised, standardised data shows no clusters (their 2010 fit)."""
    n, d = n_rows, n_features
    return float(
        1 + (1418 / n + 22.05) / d**2 + (12.33 / n + 0.243) * d ** (-0.0406 * math.log(n) - 0.1134)
    )
