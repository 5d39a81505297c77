"""Fuzzy c-means with the Gaussian kernel's distance (Zhang and Chen 2003)."""

import math
from dataclasses import dataclass

import numpy as np

from dfuzzy.estimator import checks
from dfuzzy.estimator.fuzzy import FuzzyModel
from dfuzzy.fitting.problem import Problem
from dfuzzy.fitting.rule import Rule
from dfuzzy.fitting.solver import Solution
from dfuzzy.kernels import rules
from dfuzzy.kernels.powers import exp2_parts
from dfuzzy.kernels.program import step
from dfuzzy.kernels.simd import Array, fma, lanes, load4, store
from dfuzzy.kernels.sweep import Sweep
from dfuzzy.models.outliers import clear_of_outliers
from dfuzzy.runtime.jobs import Procedure


@step
def _kernel_costs(squares: Array, rate: float, cost: Array, likeness: Array) -> None:
    for i in range(squares.shape[0]):
        for r in range(0, squares.shape[1], 4 * lanes(squares)):
            scale, rest = exp2_parts(load4(squares, i, r) * rate)
            store(likeness, i, r, fma(scale, rest, scale))
            store(cost, i, r, 2 * fma(-scale, rest, 1 - scale))


@dataclass(frozen=True, kw_only=True)
class KernelRule(Rule):
    """The cost is 2 (1 - K), with K = exp(-distance**2 / sigma**2).

    `costs` stays the squared distance, which still ranks the centres where K has vanished.
    """

    sigma: float

    def pull(self, sweep: Sweep, cost: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        likeness = sweep.buffer(len(cost))
        sweep.add(_kernel_costs, cost, self._rate, cost, likeness)
        pull, objective = super().pull(sweep, cost)
        sweep.add(rules.multiply, pull, likeness, pull)
        return pull, objective

    def shares(self, sweep: Sweep, cost: np.ndarray) -> np.ndarray:
        return super().shares(sweep, self._saturated(sweep, cost))

    def distances(self, sweep: Sweep, cost: np.ndarray) -> np.ndarray:
        return super().distances(sweep, self._saturated(sweep, cost))

    def _saturated(self, sweep: Sweep, squares: np.ndarray) -> np.ndarray:
        cost, likeness = sweep.buffer(len(squares)), sweep.buffer(len(squares))
        sweep.add(_kernel_costs, squares, self._rate, cost, likeness)
        return cost

    @property
    def _rate(self) -> float:
        return -1 / (math.log(2) * self.sigma**2)


@dataclass(kw_only=True, repr=False, eq=False)
class KernelCMeans(FuzzyModel):
    """Fuzzy c-means with a cost that levels off, so that distant rows move no centre.

    Parameters
    ----------
    n_clusters : int, default=8
    m : float or "auto", default="auto"
    sigma : float, default=None
        The kernel's width, in scaled units. None takes the rows' root mean squared distance from
        their mean, gross outliers aside. `sigma_` is the value used.

    docs/reference.md has the parameters, attributes and methods that all models share.
    """

    sigma: float | None = None

    def _descend(self, problem: Problem, centers: np.ndarray, m: float) -> Procedure[Solution]:
        centers = clear_of_outliers(problem, centers, m, may_reseed=self._scouts)
        sigma = self.sigma or problem.scale * math.sqrt(self.n_features_in_)
        rule = KernelRule(m=m, sigma=float(sigma))
        return problem.solve(rule, self._robust_start(problem, rule, centers), self._effort)

    def _adopt(self, solution: Solution, problem: Problem) -> None:
        super()._adopt(solution, problem)
        assert isinstance(solution.rule, KernelRule)
        self.sigma_ = solution.rule.sigma

    def _rule(self) -> Rule:
        return KernelRule(m=self.m_, sigma=self.sigma_)

    def _remedy(self, problem: Problem) -> str:
        return (
            f"{super()._remedy(problem)}; a larger sigma than {self.sigma_:.3g} also sharpens them"
        )

    def _check_parameters(self) -> None:
        super()._check_parameters()
        checks.above("sigma", self.sigma, 0, or_be=[None])
