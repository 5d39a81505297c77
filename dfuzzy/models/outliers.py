"""Keeping outliers out of a model that is meant to resist them."""

from dataclasses import dataclass

import numpy as np

from dfuzzy.engine.problem import GROSS, Problem
from dfuzzy.engine.rule import Rule
from dfuzzy.kernels import costs, rules
from dfuzzy.kernels.program import step
from dfuzzy.kernels.simd import Array, lanes, load, store, where
from dfuzzy.kernels.sweep import Sweep

_OUTLYING = 10  # times the median row's cost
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


def better_seeds(problem: Problem, centers: np.ndarray) -> np.ndarray | None:
    """Other seeds, if these spend a centre on scattered rows, or on very few."""
    core, weights = problem.core, problem.core.weights
    labels, cost = core.nearest(centers)
    rivals = [(seeds, core.nearest(seeds)[1]) for seeds in problem.trimmed_seeds]
    medians = [core.quantile(x, 0.5) for x in (cost, *(x for _, x in rivals))]
    is_close = cost <= _OUTLYING * min(medians)
    mass, close_mass, n_close = (
        np.bincount(labels, x, len(centers)) for x in (weights, weights * is_close, is_close)
    )
    if np.all((close_mass > np.maximum(mass / 2, _SLIGHT * mass.mean())) & (n_close >= _HANDFUL)):
        return None  # a dense group is a cluster, however far out it lies
    cap = _OUTLYING * medians[0]
    best, lowest = None, 0.8 * weights @ np.minimum(cost, cap)
    for seeds, rival_cost in rivals:
        if (loss := weights @ np.minimum(rival_cost, cap)) < lowest:
            best, lowest = seeds, loss
    return best


def fence_off(problem: Problem, centers: np.ndarray, m: float) -> Fence | None:
    """If gross outliers would swamp an FCM fit from these centres, a fence to keep them out.

    The problem's scale then becomes that of the other rows.
    """
    cost, weights = problem.core.nearest(centers)[1], problem.core.weights
    limit = GROSS * problem.core.quantile(cost, 0.9)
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
