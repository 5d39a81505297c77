"""The one loop that takes every prototype model to a fixed point."""

import logging
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from dfuzzy.fitting.policy import CROWD, ROUGH, SAMPLE_STEPS
from dfuzzy.fitting.rule import Iteration, Rule
from dfuzzy.fitting.samples import Overview, ScaledSample
from dfuzzy.fitting.steppers import Anderson, Point, Stepper
from dfuzzy.runtime.jobs import Procedure, Sums, drive

logger = logging.getLogger("dfuzzy")

_CONFIRMING = 0.8  # of the tolerance, as a checking leap; the rest is for that leap's own error
_NEARLY_CRISP = 1.25  # an m at which a centre twice as far has 1/256 of the membership


@dataclass(frozen=True)
class Stopping:
    """When to stop. With `tol == 0`, only after `max_iter` iterations."""

    max_iter: int
    tol: float  # the distance to the fixed point, in standard deviations
    gain: float  # of the objective, relative; for rules that are not smooth


class Check(NamedTuple):
    """The iteration that will tell whether a solution stands, and what to do with its result."""

    job: Iteration
    resume: Callable[[Sums], Procedure["Solution"]]  # which gives the same state, if it stands


@dataclass(frozen=True)
class Solution:
    """Where the solver ended."""

    rule: Rule
    state: np.ndarray
    history: list[float]  # the objective at the start of each iteration
    converged: bool
    check: Check | None = None  # still to be made, so that the closing pass can make it

    def reordered(self, order: np.ndarray) -> "Solution":
        """With the clusters renumbered."""
        check = self.check and Check(self.check.job, partial(_resumed, self.check, order))
        return replace(self, rule=self.rule.reordered(order), state=self.state[order], check=check)


def _resumed(check: Check, order: np.ndarray, sums: Sums) -> Procedure[Solution]:
    return (yield from check.resume(sums)).reordered(order)


def checked(procedure: Procedure[Solution]) -> Procedure[Solution]:
    """A procedure's solution, after any check in a pass of its own."""
    solution = yield from procedure
    while check := solution.check:
        solution = yield from check.resume(*(yield [check.job]))
    return solution


def iterate(
    overview: Overview,
    rule: Rule,
    start: np.ndarray | Point,
    stepper: Stepper,
    stopping: Stopping,
    history: Sequence[float] = (),
) -> Procedure[Solution]:
    """Iterate from a state, or from a point that a pass has just evaluated, after `history`.

    A hopeful stepper's solution comes with a check that is still to be made.
    """
    point = start if isinstance(start, Point) else (yield from _evaluate(rule, start))
    history, distance = [*history, point.objective], stopping.tol * overview.scale
    rounding = max(8 * overview.precision, 1e-13)

    def better(trial: Point) -> Point:
        # The safeguard is free: the pass that tests a leap is also the next iteration.
        if trial.is_finite and trial.objective - point.objective <= rounding * point.magnitude:
            return trial
        stepper.reject(trial)
        return point

    def resume(job: Iteration, sums: Sums) -> Procedure[Solution]:
        reached = better(as_point(job, sums))
        solution = yield from iterate(overview, rule, reached, stepper, stopping, history)
        is_close = np.abs(solution.state - job.state).max() <= _CONFIRMING * distance
        is_next = solution.converged and len(solution.history) == len(history) + 1
        return replace(solution, state=job.state) if is_next and is_close else solution

    while True:
        candidate = safe = None
        if (empty := point.mass.max(axis=1) <= 0).any():
            cap = (rule.noise or math.inf) ** 2
            candidate = safe = overview.coreset.refill(point.mapped, empty, cap)
        if candidate is None or safe is None:
            safe = point.mapped
            candidate, left = stepper.propose(point)
            candidate = safe if candidate is safe else rule.feasible(candidate)
            if distance and left <= distance:
                return Solution(rule, candidate if rule.is_smooth else safe, history, True)
            if distance and _is_idle(rule, point, stopping, overview.precision):
                return Solution(rule, safe, history, True)
        else:
            logger.debug("moved the empty clusters %s to new rows", np.flatnonzero(empty))
            stepper.reset()
        if len(history) >= stopping.max_iter:
            return Solution(rule, safe, history, np.array_equal(safe, point.state))
        if stepper.is_hopeful and candidate is not safe:
            job = Iteration(rule, candidate)
            return Solution(rule, candidate, history, False, Check(job, partial(resume, job)))
        trial = yield from _evaluate(rule, candidate)
        point = trial if candidate is safe else better(trial)
        history.append(point.objective)


def converge_on(
    rows: ScaledSample, overview: Overview, rule: Rule, state: np.ndarray, tol: float = ROUGH
) -> np.ndarray:
    """Iterate on a sample, which costs no pass."""
    stopping = Stopping(SAMPLE_STEPS, tol, tol / SAMPLE_STEPS)
    return drive(iterate(overview, rule, state, Anderson(), stopping), rows.run).state


def is_crowded(rule: Rule, state: np.ndarray) -> bool:
    """Whether there are many clusters, and they are crisp or nearly so."""
    is_sharp = rule.membership.is_crisp or 1 < rule.membership.m <= _NEARLY_CRISP
    return is_sharp and len(state) > CROWD


def as_point(job: Iteration, sums: Sums) -> Point:
    """The job's result. One from a checkpoint says where it was taken, to the last bit."""
    return job.rule.point(sums.get("state", job.state), sums)


def _evaluate(rule: Rule, state: np.ndarray) -> Procedure[Point]:
    job = Iteration(rule, state)
    return as_point(job, *(yield [job]))


def _is_idle(rule: Rule, point: Point, stopping: Stopping, precision: float) -> bool:
    """Whether the steps are rounding noise, or gain too little to be worth a pass."""
    if point.step_size <= 2 * precision * np.abs(point.state).max():
        return True
    is_rugged = not rule.is_smooth or is_crowded(rule, point.state)
    return is_rugged and point.gain <= stopping.gain * point.magnitude
