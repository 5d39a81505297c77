"""The one loop that takes every prototype model to a fixed point."""

import logging
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from dfuzzy.fitting.rule import Iteration, Rule
from dfuzzy.fitting.steppers import Point, Stepper
from dfuzzy.runtime.jobs import Procedure, Sums

logger = logging.getLogger("dfuzzy")


@dataclass(frozen=True)
class Stopping:
    """When to stop. With `distance == 0`, only after `max_iter` iterations."""

    max_iter: int
    distance: float  # to the fixed point, in scaled units
    gain: float  # of the objective, relative; for rules that are not smooth
    precision: float  # the machine epsilon of the passes


@dataclass(frozen=True)
class Solution:
    """Where the solver ended."""

    rule: Rule
    state: np.ndarray
    history: list[float]  # the objective at the start of each iteration
    converged: bool


def as_point(rule: Rule, sums: Sums) -> Point:
    """What an `Iteration`'s result says of its state."""
    state = sums["state"]
    objective = float(sums["objective"].sum()) + rule.penalty(state)
    return Point(state, objective, rule.update(state, sums), rule.masses(sums))


def iterate(
    rule: Rule,
    start: np.ndarray | Point,
    stepper: Stepper,
    stopping: Stopping,
    refill: Callable[[np.ndarray, np.ndarray], np.ndarray | None],
) -> Procedure[Solution]:
    """Iterate from a state, or from a point that a pass has just evaluated.

    `refill(state, empty)` moves empty clusters to badly served rows, if there are any.
    """
    point = start if isinstance(start, Point) else (yield from _evaluate(rule, start))
    history = [point.objective]
    slack = max(8 * stopping.precision, 1e-13)
    while True:
        empty = point.mass.max(axis=1) <= 0
        candidate = safe = refill(point.mapped, empty) if empty.any() else None
        if candidate is None:
            safe = point.mapped
            candidate, distance = stepper.propose(point)
            if stopping.distance and _is_close(rule, point, distance, stopping):
                near = rule.is_smooth and distance <= stopping.distance
                return Solution(rule, candidate if near else safe, history, True)
        else:
            logger.debug("moved the empty clusters %s to new rows", np.flatnonzero(empty))
            stepper.reset()
        assert safe is not None
        if len(history) >= stopping.max_iter:
            return Solution(rule, safe, history, np.array_equal(safe, point.state))
        trial = yield from _evaluate(rule, candidate)
        # The safeguard is free: the pass that tests a leap is also the next iteration.
        if candidate is safe or (
            trial.is_finite and trial.objective <= point.objective * (1 + slack)
        ):
            point = trial
        else:
            stepper.reject(trial)
        history.append(point.objective)


def _evaluate(rule: Rule, state: np.ndarray) -> Procedure[Point]:
    (sums,) = yield [Iteration(rule, state)]
    return as_point(rule, sums)


def _is_close(rule: Rule, point: Point, distance: float, stopping: Stopping) -> bool:
    if distance <= stopping.distance:
        return True
    if point.step_size <= 2 * stopping.precision * np.abs(point.state).max():
        return True  # the steps are rounding noise
    return not rule.is_smooth and point.gain <= stopping.gain * point.objective
