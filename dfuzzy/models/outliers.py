"""Keeping outliers out of the start of a model that is meant to resist them."""

from dataclasses import dataclass

import numpy as np

from dfuzzy.engine.problem import GROSS, Problem
from dfuzzy.engine.rule import Rule
from dfuzzy.kernels import costs, rules
from dfuzzy.kernels.program import step
from dfuzzy.kernels.simd import Array, lanes, load, store, where
from dfuzzy.kernels.sweep import Sweep

_OUTLYING = 10  # times the median row's cost
_SWAMPING = 4  # times the cost of all other rows


@step
def _keep_near(cost: Array, limit: float, weights: Array, out: Array) -> None:
    for r in range(0, cost.shape[1], lanes(cost)):
        store(out, 0, r, where(load(cost, 0, r) <= limit, load(weights, 0, r), 0))


@dataclass(frozen=True, kw_only=True)
class FencedRule(Rule):
    """Fuzzy c-means on the rows whose squared distance from one of `posts` is within `limit`."""

    posts: np.ndarray
    limit: float

    def weights(self, sweep: Sweep) -> np.ndarray:
        cost = rules.nearest(sweep, costs.squared_distances(sweep, self.posts)).cost
        out = sweep.buffer()
        sweep.add(_keep_near, cost, self.limit, super().weights(sweep), out)
        return out


def better_seeds(problem: Problem, centers: np.ndarray) -> np.ndarray | None:
    """Other seeds, if these spend a centre on scattered rows."""
    cost, weights = problem.core.nearest(centers)[1], problem.core.weights
    cap = _OUTLYING * problem.core.quantile(cost, 0.5)
    best, lowest = None, 0.8 * weights @ np.minimum(cost, cap)
    for seeds in problem.trimmed_seeds:
        if (loss := weights @ np.minimum(problem.core.nearest(seeds)[1], cap)) < lowest:
            best, lowest = seeds, loss
    return best


def fence_off(problem: Problem, centers: np.ndarray, m: float) -> FencedRule | None:
    """If gross outliers would swamp an FCM fit from these centres, the rule that leaves them out.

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
    return FencedRule(m=m, posts=centers, limit=limit)
