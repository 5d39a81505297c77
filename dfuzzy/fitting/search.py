"""From rival starts to the best fixed point: a race on the samples, then passes over all rows."""

from collections.abc import Callable, Generator
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from dfuzzy.fitting.crowds import seeder_for
from dfuzzy.fitting.policy import FEW_ROWS, RIVALS, ROUGH
from dfuzzy.fitting.rule import Iteration, Rule
from dfuzzy.fitting.samples import Overview
from dfuzzy.fitting.seeding import first_lowest, is_distinct
from dfuzzy.fitting.solver import (
    Solution,
    Stopping,
    as_point,
    checked,
    converge_on,
    is_crowded,
    iterate,
)
from dfuzzy.fitting.starts import MANY_CLUSTERS, Setup
from dfuzzy.fitting.steppers import Anderson, Corrected, Forecast, Point, Stepper
from dfuzzy.runtime.jobs import Procedure, together

_TELLING = 2e-2  # a tolerance in standard deviations that tells local minima apart
_WELL_SERVED = 0.995  # of the weight; a group that a sample can miss lies among the rest
_STAGE_STEPS = 1000  # no limit in practice, for a stage whose result must be a fixed point

# Times `tol`, the gain of a step that ends a crowd's fit. On real vectors all later steps gain
# about ten times as much: half a percent in k-means, and under a fifth of a percent in a fuzzy fit.
_CROWD_GAIN, _FUZZY_CROWD_GAIN = 5, 1


class Problem(NamedTuple):
    """What a model asks to have minimised, and from where."""

    rule: Rule
    starts: list[np.ndarray]


Formulation = Callable[[Setup], Problem | Procedure[Problem]]


def solve_model(setup: Setup, formulate: Formulation) -> Procedure[Solution]:
    """Have a model state its problem, which may take passes, and minimise it."""
    problem = formulate(setup)
    if isinstance(problem, Generator):
        problem = yield from problem
    if problem.starts is not setup.starts:  # the model's own iterations begin here
        setup = replace(setup, history=[])
    return (yield from minimize(setup, *problem))


def minimize(setup: Setup, rule: Rule, starts: list[np.ndarray]) -> Procedure[Solution]:
    """Race the starts, take those that remain to fixed points of all the rows, keep the best."""
    finalists = race(setup, rule, starts)
    runs = [_solve(setup, setup.bind(rule), x) for x in finalists]
    solutions = yield from together(runs if len(runs) == 1 else [checked(run) for run in runs])
    return min(solutions, key=lambda solution: solution.history[-1])


def stage(
    setup: Setup, rule: Rule, starts: list[np.ndarray], tol: float = 0
) -> Procedure[Solution]:
    """`minimize` a rule that only prepares the model's own. `max_iter` does not count it."""
    settings = setup.settings
    tol, max_iter = tol or settings.tol or 1e-10, max(settings.max_iter, _STAGE_STEPS)
    staged = replace(setup, settings=replace(settings, max_iter=max_iter, tol=tol), history=[])
    return checked(minimize(staged, rule, starts))


def approach(
    setup: Setup, rule: Rule, starts: list[np.ndarray], tol: float = 0
) -> Procedure[list[np.ndarray]]:
    """As `stage`, where only a start is wanted: on a sample, unless the iteration is plain."""
    if not setup.settings.accelerate:
        return [(yield from stage(setup, rule, starts, tol)).state]
    overview, bound = setup.overview, setup.bind(rule)
    rows = overview.sample if setup.is_close else overview.coreset
    return [converge_on(rows, overview, bound, x, tol or ROUGH) for x in race(setup, rule, starts)]


def race(setup: Setup, rule: Rule, starts: list[np.ndarray]) -> list[np.ndarray]:
    """The start that leads lowest, then those that the sample cannot tell from it, all advanced.

    Each restart has a place among them. A rule that is not smooth has more, since its minima
    lie closer together than a sample can resolve.
    """
    overview, places = setup.overview, setup.settings.n_init
    if len(starts) <= places:
        return starts
    if not (rule.is_smooth or overview.is_complete or len(starts[0]) > MANY_CLUSTERS):
        places *= RIVALS
    rule, sample = setup.bind(rule), overview.sample
    states = [converge_on(overview.coreset, overview, rule, x, _TELLING) for x in starts]
    before = [sample.evaluate(rule, state) for state in states]
    points = [sample.evaluate(rule, point.mapped) for point in before]
    # Further steps gain about as much again as the first.
    scores = 2 * np.array([x.objective for x in points]) - [x.objective for x in before]
    best = first_lowest(scores)
    found, width = [points[best].mapped], len(overview.mean)
    if places > 1:
        margin = 2 * points[best].magnitude / np.sqrt(len(sample))  # two standard errors
        cost = overview.coreset.nearest(found[0][:, :width]).cost
        radius = np.average(cost, weights=overview.coreset.weights)
        for k in scores.argsort(kind="stable"):
            if scores[k] < scores[best] + margin and is_distinct(points[k].mapped, found, radius):
                found.append(points[k].mapped)
    return found[:places]


def _solve(setup: Setup, rule: Rule, state: np.ndarray) -> Procedure[Solution]:
    """Take a state to a fixed point of all the rows."""
    overview, settings = setup.overview, setup.settings
    if is_crowded(rule, state) and settings.accelerate and not settings.is_given:
        return (yield from _solve_crowd(setup, rule, state))
    stopping = Stopping(settings.max_iter, settings.tol, settings.tol**2)
    start: np.ndarray | Point = state
    # From a given start, any short cut could end in another local minimum than Lloyd's.
    if not settings.accelerate or (settings.is_given and rule.membership.is_crisp):
        stepper = Stepper()
    elif overview.is_complete:
        stepper = Anderson()
    else:
        if not setup.is_close:
            start = state = _converge_on_samples(overview, rule, state)
            is_centers = state.shape[1] == len(overview.mean)
            if settings.searches and setup.reach is None and is_centers and len(state) > 1:
                overview, start = yield from _scout(overview, rule, state)
        on_sample = partial(overview.best_sample.evaluate, rule)
        scales = settings.tol * overview.scale, overview.scale * bool(overview.large_sample)
        stepper = Corrected(on_sample, *scales) if rule.is_smooth else Anderson()
        stepper = Forecast(on_sample) if rule.membership.is_crisp else stepper
        # Surplus centres take many passes to settle, and where they do hardly changes a ranking.
        stopping = Stopping(1 if settings.is_trial else settings.max_iter, *[settings.tol] * 2)
    history = setup.history[: stopping.max_iter - 1]
    return (yield from iterate(overview, rule, start, stepper, stopping, history))


def _solve_crowd(setup: Setup, rule: Rule, state: np.ndarray) -> Procedure[Solution]:
    """As `_solve`, among so many nearly crisp clusters that some always move. Gain ends it."""
    overview, settings = setup.overview, setup.settings
    start: np.ndarray | Point = state
    if not (setup.is_close or overview.is_complete):
        if len(overview.best_sample) > 2 * len(overview.coreset):
            start = state = converge_on(overview.best_sample, overview, rule, state)
        can_miss = overview.n_rows > FEW_ROWS * len(overview.sample)  # a whole group
        is_centers = state.shape[1] == len(overview.mean)
        if can_miss and settings.searches and setup.reach is None and is_centers:
            overview, start = yield from _scout(overview, rule, state)
    max_iter = 1 if settings.is_trial else settings.max_iter
    gain = settings.tol * (_CROWD_GAIN if rule.membership.is_crisp else _FUZZY_CROWD_GAIN)
    stopping = Stopping(max_iter, settings.tol, gain)
    history = setup.history[: max_iter - 1]
    return (yield from iterate(overview, rule, start, Anderson(), stopping, history))


def _converge_on_samples(overview: Overview, rule: Rule, state: np.ndarray) -> np.ndarray:
    for rows in (overview.coreset, overview.sample):
        state = converge_on(rows, overview, rule, state)
    if overview.large_sample:
        state = converge_on(overview.large_sample, overview, rule, state, ROUGH / 4)
    return state


def _scout(
    overview: Overview, rule: Rule, centers: np.ndarray
) -> Procedure[tuple[Overview, np.ndarray | Point]]:
    """The first pass's point; or a better start, if it finds a group that the sample missed."""
    coreset, count = overview.coreset, len(centers)
    cost = coreset.nearest(centers).cost
    limit = coreset.quantile(cost, _WELL_SERVED)
    job, draw = Iteration(rule, centers), overview.far_draw(centers, limit)
    sums, drawn = yield [job, draw]
    if len(far := replace(coreset, sample=draw.sample(drawn))):
        expected = coreset.weights @ (cost * (cost > limit))
        surprise = far.weights @ far.nearest(centers).cost - expected
        if surprise > seeder_for(coreset, count).least_losses(centers).min():
            overview = overview.with_far_rows(draw, far.sample)
            seeder = seeder_for(overview.coreset, count)
            moved, moved_cost = seeder.search(centers, overview.rng(0, 2))[0]
            # Anything less is within the error of the coreset, and would waste the pass.
            if moved_cost < seeder.lloyd(centers)[1] * (1 - len(coreset) ** -0.5):
                return overview, _converge_on_samples(overview, rule, moved)
    return overview, as_point(job, sums)
