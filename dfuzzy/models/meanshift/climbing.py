"""Mean shift's climbs: many trajectories up the density at once, each with its own stride."""

import math
from dataclasses import dataclass, fields, replace

import numpy as np

from dfuzzy.fitting.seeding import squared_gaps
from dfuzzy.kernels import costs, sums
from dfuzzy.kernels.powers import exp2
from dfuzzy.kernels.program import step
from dfuzzy.kernels.simd import Array, filled, fma, lanes, load4, store, total, where
from dfuzzy.kernels.sweep import Sweep
from dfuzzy.runtime.jobs import Job, Procedure, Sums

# In bandwidths.
_SLOW = 0.1  # a step
_JOINED = 0.05  # a trajectory this close to a higher point of a path shares its fate

_MOST_STRIDE = 30.0
_CLEARLY = 1 + 1e-4  # higher than rounding could make a climb's own last point


@step
def _flat_window(cost: Array, weights: Array, reach: float, density: Array) -> None:
    """Replace each squared distance by the row's weight if it is within `reach`, else by 0."""
    for i in range(cost.shape[0]):
        height = filled(load4(cost, 0, 0), 0)
        for r in range(0, cost.shape[1], 4 * lanes(cost)):
            depth = reach - load4(cost, i, r)
            pull = where(depth >= 0, load4(weights, 0, r), 0)
            height = fma(pull, max(depth, 0), height)
            store(cost, i, r, pull)
        density[i] += total(height) / reach


@step
def _gaussian_window(cost: Array, weights: Array, reach: float, density: Array) -> None:
    rate = -0.5 / (math.log(2) * reach)
    for i in range(cost.shape[0]):
        height = filled(load4(cost, 0, 0), 0)
        for r in range(0, cost.shape[1], 4 * lanes(cost)):
            pull = exp2(load4(cost, i, r) * rate) * load4(weights, 0, r)
            height += pull
            store(cost, i, r, pull)
        density[i] += total(height)


WINDOWS = {"flat": _flat_window, "gaussian": _gaussian_window}


@dataclass(frozen=True)
class Shift(Job):
    """The density at some points, and the sums behind the mean of each one's window."""

    state: np.ndarray
    kernel: str
    bandwidth: float

    @property
    def scratch_lines(self) -> int:
        return len(self.state)

    def bind(self, sweep: Sweep) -> Sums:
        pull, density = costs.squared_distances(sweep, self.state), np.zeros(len(self.state))
        sweep.add(WINDOWS[self.kernel], pull, sweep.weights, self.bandwidth**2, density)
        return sums.mean_sums(sweep, pull) | {"density": density}


@dataclass(frozen=True)
class Peaks:
    """Points with the density and the window's weight at each."""

    points: np.ndarray
    density: np.ndarray
    weight: np.ndarray

    def __len__(self) -> int:
        return len(self.points)

    def __getitem__(self, which: np.ndarray | slice) -> "Peaks":
        return Peaks(self.points[which], self.density[which], self.weight[which])

    def __add__(self, other: "Peaks") -> "Peaks":
        names = [field.name for field in fields(self)]
        return Peaks(*(np.concatenate([getattr(self, n), getattr(other, n)]) for n in names))

    @classmethod
    def none(cls, n_features: int) -> "Peaks":
        """No points."""
        return cls(np.empty((0, n_features)), np.empty(0), np.empty(0))

    def heavier_than(self, weight: float) -> "Peaks":
        """The peaks of at least this weight; failing that, the heaviest."""
        heavy = self[self.weight >= weight]
        return heavy if len(heavy) else self[np.argsort(-self.weight, kind="stable")[:1]]

    def apart(self, distance: float) -> "Peaks":
        """The heaviest peaks that lie more than `distance` from every heavier one kept."""
        ranked = self[np.argsort(-self.weight, kind="stable")]
        return ranked[thinned(ranked.points, distance)]


def thinned(points: np.ndarray, distance: float, most: int | None = None) -> np.ndarray:
    """Indices of the points that lie more than `distance` from every earlier one kept."""
    kept, left = list[int](), np.arange(len(points))
    while len(left) and len(kept) != most:
        batch, left = left[:128], left[128:]
        close = squared_gaps(points[batch], points[batch]) <= distance**2
        covered, first = np.zeros(len(batch), bool), len(kept)
        for k, index in enumerate(batch):
            if not covered[k] and len(kept) != most:
                kept.append(index)
                covered |= close[k]
        left = left[squared_gaps(points[left], points[kept[first:]]).min(axis=1) > distance**2]
    return np.array(kept, np.intp)


@dataclass(frozen=True)
class Ascent:
    """What some climbs found."""

    ends: Peaks
    path: Peaks  # every point that they passed
    strays: np.ndarray  # where climbs were given up
    heights: np.ndarray  # (steps, starts): the density that each climb had reached
    converged: bool


@dataclass(frozen=True)
class Climber:
    """How to climb."""

    kernel: str
    bandwidth: float
    tol: float
    max_iter: int
    longest_leap: float = 0.03  # in bandwidths
    leash: float = math.inf  # in bandwidths; a climb that gets this far from its start is given up

    def survey(self, points: np.ndarray) -> Procedure[tuple[Peaks, np.ndarray]]:
        """The points as peaks, and the plain step from each."""
        (found,) = yield [Shift(points, self.kernel, self.bandwidth)]
        mass = found["mass"]
        means = np.divide(found["moment"], mass, out=points.copy(), where=mass > 0)
        return Peaks(points, found["density"], mass[:, 0]), means - points

    def climb(self, starts: np.ndarray, known: Peaks, least_weight: float = 0) -> Procedure[Ascent]:
        """Climb from each start until it stops, or joins the path of another or a `known` one.

        Plain steps never lower the density. Where they are short, a secant estimate lengthens
        them, and a leap that lands lower is taken back. Climbs that come to rest in a window
        far lighter than `least_weight` are not polished.
        """
        here, steps = yield from self.survey(starts)
        h, ends, path, heights = self.bandwidth, here[:0], here, []
        climbs, height = np.arange(len(starts)), np.zeros(len(starts))
        strides, strays = np.ones(len(starts)), starts[:0]
        while True:
            height[climbs] = here.density
            heights.append(height.copy())
            lengths = np.linalg.norm(steps, axis=1)
            is_slight = (here.weight < least_weight / 2) & (lengths <= _SLOW * h)
            done = (lengths <= self.tol * h) | is_slight
            ends += replace(here, points=here.points + steps)[done & (here.weight > 0)]
            live = ~done & ~_overtaken(here, path + known, _JOINED * h)
            travel = np.linalg.norm(here.points - starts, axis=1)
            is_far = travel > self.leash * h
            strays, live = np.vstack([strays, here.points[live & is_far]]), live & ~is_far
            here, starts, climbs = here[live], starts[live], climbs[live]
            steps, strides, lengths = steps[live], strides[live], lengths[live]
            if not len(here) or len(heights) >= self.max_iter:
                return Ascent(ends + here, path, strays, np.array(heights), not len(here))
            # A leap can pass over a shallow mode, above all at the start, where one is expected.
            leap = np.minimum(travel[live] / 2 + 0.01 * h, self.longest_leap * h)
            strides = np.maximum(np.minimum(strides, leap / lengths), 1)
            trial, new_steps = yield from self.survey(here.points + strides[:, None] * steps)
            rose = (strides == 1) | (trial.density >= here.density * (1 - 1e-6))
            # Along the last leap, the steps shrink to nothing after this many of their lengths.
            shrinkage = 1 - (new_steps * steps).sum(axis=1) / lengths**2
            secant = strides / np.maximum(shrinkage, 0.25)
            strides = np.where(rose, np.minimum(secant, _MOST_STRIDE), 1)
            here = (here + trial)[np.arange(len(here)) + len(here) * rose]
            steps = np.where(rose[:, None], new_steps, steps)
            path += here


def _overtaken(climbers: Peaks, others: Peaks, distance: float) -> np.ndarray:
    close = squared_gaps(climbers.points, others.points) <= distance**2
    return np.asarray((close & (others.density > _CLEARLY * climbers.density[:, None])).any(axis=1))
