"""Keeping outliers out of a model that is meant to resist them."""

from dataclasses import dataclass

import numpy as np

from dfuzzy.fitting.problem import GROSS, Problem
from dfuzzy.fitting.rule import Rule
from dfuzzy.kernels import costs, rules
from dfuzzy.kernels.program import step
from dfuzzy.kernels.simd import Array, lanes, load, store, where
from dfuzzy.kernels.sweep import Sweep

_OUTLYING = 10  # times the median row's cost
_APART = 16  # a squared gap, in costs of the rows that stand clear of it
_SLIGHT = 0.01  # of the mean cluster's weight
_HANDFUL = 8  # rows
_SWAMPING = 4  # times the cost of all other rows


@step
def _keep_near(cost: Array, limit: float, weights: Array, out: Array) -> None:
    for r in range(0, cost.shape[1], lanes(cost)):
        store(out, 0, r, where(load(cost, 0, r) <= limit, load(weights, 0, r), 0))


@dataclass(frozen=True)
class Fence:
    """Around the rows whose squared distance from one of `posts` is within `limit`."""

    posts: np.ndarray
    limit: float


@dataclass(frozen=True, kw_only=True)
class FencedRule(Rule):
    """Fuzzy c-means in which the rows beyond a fence, if there is one, have no weight."""

    fence: Fence | None = None

    def weights(self, sweep: Sweep) -> np.ndarray:
        if self.fence is None:
            return super().weights(sweep)
        cost = rules.nearest(sweep, costs.squared_distances(sweep, self.fence.posts)).cost
        out = sweep.buffer()
        sweep.add(_keep_near, cost, self.fence.limit, super().weights(sweep), out)
        return out


class _Groups:
    """The core's rows, by their nearest centre."""

    def __init__(self, problem: Problem, centers: np.ndarray) -> None:
        self.centers, self.weights = centers, problem.core.weights
        self.labels, self.cost = problem.core.nearest(centers)
        self.median = problem.core.quantile(self.cost, 0.5)
        self.mass = self._sums(self.weights)

    def _sums(self, values: np.ndarray | None) -> np.ndarray:
        return np.bincount(self.labels, values, len(self.centers))

    def dense(self, usual_cost: float) -> tuple[np.ndarray, np.ndarray]:
        """Which groups are true clusters, and the mean cost of each one's close rows.

        A row is close if its cost is usual, or small beside the gap to the heaviest group.
        """
        gaps = ((self.centers - self.centers[self.mass.argmax()]) ** 2).sum(axis=1)
        is_close = self.cost <= np.maximum(_OUTLYING * usual_cost, gaps / _APART)[self.labels]
        mass = self._sums(self.weights * is_close)
        is_heavy = mass > np.maximum(self.mass / 2, _SLIGHT * self.mass.mean())
        mean_cost = self._sums(self.weights * is_close * self.cost) / (mass + 1e-300)
        return is_heavy & (self._sums(is_close) >= _HANDFUL), mean_cost

    def has_strays(self) -> bool:
        is_slight = self.mass <= _SLIGHT * self.mass.mean()
        return bool(np.any(is_slight & (self._sums(None) < _HANDFUL)))

    def capped_cost(self, cap: float) -> float:
        return float(self.weights @ np.minimum(self.cost, cap))


def better_seeds(problem: Problem, centers: np.ndarray) -> np.ndarray | None:
    """Other seeds, if these spend a centre on scattered rows, or on very few."""
    own, *rivals = (_Groups(problem, seeds) for seeds in (centers, *problem.trimmed_seeds))
    if not rivals or own.dense(min(groups.median for groups in (own, *rivals)))[0].all():
        return None
    cap = _OUTLYING * own.median
    best = min(rivals, key=lambda groups: groups.capped_cost(cap))
    # Trimming always gains a little, so a centre on more than strays yields only to a large gain.
    bar = own.capped_cost(cap) * (1 if own.has_strays() else 0.8)
    return best.centers if best.capped_cost(cap) < bar else None


def fence_off(problem: Problem, centers: np.ndarray, m: float) -> Fence | None:
    """If gross outliers would swamp an FCM fit from these centres, a fence to keep them out.

    The problem's scale then becomes that of the other rows.
    """
    groups = _Groups(problem, centers)
    cost, weights, (is_dense, mean_cost) = groups.cost, groups.weights, groups.dense(groups.median)
    # One tight cluster may hold nine rows in ten, as water or a background does.
    limit = GROSS * float(mean_cost[is_dense].max(initial=problem.core.quantile(cost, 0.9)))
    is_near = cost <= limit
    far, near = (weights[rows] @ cost[rows] for rows in (~is_near, is_near))
    # A row that is far from all c centres has memberships of 1 / c.
    if not limit or far * len(centers) ** (1 - m) <= _SWAMPING * near:
        return None
    problem.measure_scale(problem.core.subset(is_near))
    return Fence(centers, limit)


def clear_of_outliers(
    problem: Problem, centers: np.ndarray, m: float, *, may_reseed: bool
) -> np.ndarray:
    """For a cost on which far rows hardly pull: seeds, and a scale, that ignore gross outliers."""
    trimmed = better_seeds(problem, centers) if may_reseed else None
    seeds = centers if trimmed is None else trimmed
    return seeds if fence_off(problem, seeds, m) else centers
