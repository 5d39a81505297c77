"""Ways to choose the next state from the plain update, and to tell how far there is to go."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from dfuzzy.fitting.policy import SAMPLE_STEPS

_DEPTH = 6  # past steps that Anderson's method combines
_SLOWEST = 1000.0  # the most that a plain step is taken to understate the distance


@dataclass(frozen=True)
class Point:
    """A state with its objective and its plain update."""

    state: np.ndarray
    objective: float
    mapped: np.ndarray
    mass: np.ndarray

    @cached_property
    def step(self) -> np.ndarray:
        """The plain step."""
        return np.asarray(self.mapped - self.state)

    @cached_property
    def step_size(self) -> float:
        """Its largest coordinate."""
        return _size(self.step)

    @property
    def descent(self) -> np.ndarray:
        """The objective's steepest descent, but for a factor, as a vector."""
        return np.asarray(self.mass * self.step).ravel()

    @property
    def gain(self) -> float:
        """The least that the plain step takes off a quadratic objective."""
        return float(self.descent @ self.step.ravel())

    @property
    def magnitude(self) -> float:
        """What changes in the objective are measured against."""
        return abs(self.objective)

    @property
    def is_finite(self) -> bool:
        """Whether the pass at this state gave numbers."""
        return bool(np.isfinite(self.objective + self.step_size))


def _size(array: np.ndarray) -> float:
    return float(np.abs(array).max())


class Stepper:
    """The textbook's iteration."""

    is_hopeful = False  # whether the last proposal is likely, but not known, to be close enough

    def __init__(self) -> None:
        self._last_size = 0.0

    def propose(self, point: Point) -> tuple[np.ndarray, float]:
        """The next state, and an estimate of its distance from the fixed point."""
        size, last = point.step_size, self._last_size
        self._last_size = size
        # Steps that shrink at a steady rate add up to this.
        return point.mapped, size * (
            min(last / (last - size), _SLOWEST) if size < last else _SLOWEST
        )

    def reject(self, trial: Point) -> None:
        """The last proposal raised the objective; another will be asked for at the same point."""

    def reset(self) -> None:
        """The state was moved by other means."""
        self._last_size = 0.0


def _mix(states: list[np.ndarray], residuals: list[np.ndarray]) -> np.ndarray:
    """Anderson's leap from the last state: to where a linear fit of the residuals vanishes."""
    r, x = np.array(residuals), np.array(states)
    changes = r[:-1] - r[-1]
    gram = changes @ changes.T
    gram.flat[:: len(gram) + 1] *= 1 + 1e-10
    gram.flat[:: len(gram) + 1] += 1e-300
    shares = np.linalg.solve(gram, changes @ r[-1])
    return np.asarray(r[-1] - shares @ (x[:-1] - x[-1] + changes))


class Anderson(Stepper):
    """Anderson's method; where it points backwards, as near a saddle, ever longer plain steps."""

    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        self._states: list[np.ndarray] = []
        self._steps: list[np.ndarray] = []
        self._stride = 1.0
        self._leverage = [_SLOWEST / 10]  # recent leaps, in plain steps

    def reject(self, trial: Point) -> None:
        self._states, self._steps, self._stride = [], [], 1.0

    def propose(self, point: Point) -> tuple[np.ndarray, float]:
        if not point.step_size:
            return point.mapped, 0.0
        step = point.step.ravel()
        self._states = [*self._states[-_DEPTH:], point.state.ravel()]
        self._steps = [*self._steps[-_DEPTH:], step]
        candidate = point.mapped
        if len(self._steps) > 1:
            leap = _mix(self._states, self._steps)
            if leap @ step > 0:
                self._leverage = [*self._leverage[-2:], _size(leap) / point.step_size]
            else:
                self._stride *= 2
                self._leverage = [*self._leverage[-2:], _SLOWEST]
                self._states, self._steps = self._states[-1:], self._steps[-1:]
                leap = self._stride * step
            candidate = point.state + leap.reshape(point.state.shape)
        return candidate, point.step_size * max(1, *self._leverage)


class Forecast(Anderson):
    """For crisp rules: where the first step changes no label in a sample, it is also the last."""

    def __init__(self, on_sample: Callable[[np.ndarray], Point]) -> None:
        super().__init__()
        self._on_sample: Callable[[np.ndarray], Point] | None = on_sample

    def propose(self, point: Point) -> tuple[np.ndarray, float]:
        on_sample, self._on_sample = self._on_sample, None
        if on_sample:
            before, after = on_sample(point.state), on_sample(point.mapped)
            if before.mass.all() and np.array_equal(before.mapped, after.mapped):
                return point.mapped, 0.0
        return super().propose(point)


class Corrected(Stepper):
    """Leaps to the fixed point of a sample whose error the full passes have measured.

    Each pass gives the difference between the descent of all rows and that of the sample. This
    defect is small and nearly linear, so it is fitted to the passes so far and added to the
    sample's descent. Near the end that is Newton's method with the sample's Jacobian; farther
    out it also follows curved valleys, which a Jacobian cannot.
    """

    _ACCURACY = 0.02  # of a leap; the fitted defect is no better
    # A first leap is as long as the sample's error, and the sample's Jacobian is off by about as
    # much, so it misses by a multiple of its square, in standard deviations.
    _MISS = 3.0

    def __init__(
        self, on_sample: Callable[[np.ndarray], Point], distance: float, scale: float = 0
    ) -> None:
        """With the data's `scale`, the first leap is made exactly, in the hope that it will do."""
        self._on_sample, self._distance = on_sample, distance
        self._hopeful_leap = (distance * scale / self._MISS) ** 0.5
        self.reset()

    def reset(self) -> None:
        self._states: list[np.ndarray] = []
        self._defects: list[np.ndarray] = []
        self._restraint = 0.0  # a pull back to the last point, after leaps that failed
        self._last_size = 0.0

    def reject(self, trial: Point) -> None:
        if trial.is_finite:
            self._measure(trial)
        self._restraint = max(8 * self._restraint, 0.002)
        self._last_size = 0.0

    def propose(self, point: Point) -> tuple[np.ndarray, float]:
        restraint = self._restraint
        self.is_hopeful = False
        self._restraint /= 8 if self._last_size else 1
        if not point.step_size or restraint > 1:
            self._last_size = point.step_size
            return point.mapped, point.step_size * _SLOWEST
        candidate = self._settle(point, self._correction(point, restraint))
        size, last = _size(candidate - point.state), self._last_size
        self._last_size = size
        self.is_hopeful, self._hopeful_leap = size < self._hopeful_leap, 0.0
        # The leap covers the distance, but for the share by which leaps have been shrinking.
        share = min(max(size / last, 0.1), 1) if last else 1
        return candidate, size * share * (1 + _SLOWEST * restraint)

    def _measure(self, point: Point) -> None:
        self._states = [*self._states[-_DEPTH:], point.state.ravel()]
        defect = point.descent - self._on_sample(point.state).descent
        self._defects = [*self._defects[-_DEPTH:], defect]

    def _correction(self, point: Point, restraint: float) -> Callable[[np.ndarray], np.ndarray]:
        """The defect at a state, by a symmetric secant fit around `point`."""
        self._measure(point)
        moves = np.array(self._states) - self._states[-1]
        changes = np.array(self._defects) - self._defects[-1]
        lengths = np.linalg.norm(moves, axis=1, keepdims=True) + 1e-300
        moves, changes = moves / lengths, changes / lengths
        gram = moves @ moves.T + 1e-3 * np.eye(len(moves))
        duals, defect = np.linalg.solve(gram, moves), self._defects[-1]

        def correction(state: np.ndarray) -> np.ndarray:
            offset = state - point.state
            along = duals @ offset.ravel()
            across = offset.ravel() - along @ moves
            fitted = defect + along @ changes + (changes @ across) @ duals
            return np.asarray(fitted.reshape(state.shape) - restraint * point.mass * offset)

        return correction

    def _settle(self, start: Point, correction: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
        """Follow the corrected sample from `start`, where it agrees with all the rows."""
        stepper, point = Anderson(), start
        reach = max(10 * _SLOWEST * start.step_size, _size(start.state))
        for _ in range(SAMPLE_STEPS):
            candidate, distance = stepper.propose(point)
            leap = _size(candidate - start.state)
            if leap > reach:  # the corrected sample may have no minimum
                return start.mapped
            accuracy = self._ACCURACY if leap > self._hopeful_leap else 0
            if distance <= max(accuracy * leap, self._distance / 8):
                return candidate
            plain = self._on_sample(candidate)
            mass = np.maximum(plain.mass, start.mass / 2 + 1e-300)
            step = (plain.mass * plain.step + correction(candidate)) / mass
            trial = Point(candidate, plain.objective, candidate + step, mass)
            # The corrected sample has no objective of its own, so its fall is integrated.
            fall = (point.descent + trial.descent) @ (candidate - point.state).ravel()
            if trial.is_finite and (fall >= 0 or candidate is point.mapped):
                point = trial
            else:
                stepper.reject(trial)
        return point.mapped
