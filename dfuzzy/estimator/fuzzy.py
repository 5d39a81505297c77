"""Models with a fuzzifier m: choosing it, and saying when it was too high."""

import copy
from dataclasses import dataclass

import numpy as np

from dfuzzy.estimator import checks
from dfuzzy.estimator.prototype import PrototypeModel
from dfuzzy.fitting import collapse
from dfuzzy.fitting.problem import Effort, Problem
from dfuzzy.fitting.rule import Rule
from dfuzzy.fitting.solver import Solution
from dfuzzy.kernels import rules, sums
from dfuzzy.kernels.sweep import Sweep
from dfuzzy.runtime.jobs import Procedure, drive

_UNIFORM = 0.01  # of the modified partition coefficient
_ROUGH_TOL, _ROUGH_STEPS = 2e-3, 50  # for trial fits


@dataclass(kw_only=True, repr=False, eq=False)
class FuzzyModel(PrototypeModel):
    """A model whose memberships follow the fuzzy rule."""

    m: float | str = "auto"

    def _fuzzifier(self, problem: Problem, seeds: np.ndarray) -> tuple[float, np.ndarray]:
        if self.m == "schwaemmle":
            return collapse.schwaemmle_jensen(problem.n_rows, self.n_features_in_), seeds
        if self.m != "auto":
            return float(self.m), seeds
        is_crisp = self._scouts
        crisp = seeds if is_crisp else problem.seeder.search(seeds, problem.rng(0, 3))[0]
        m, centers = self._safe_fuzzifier(problem, crisp)
        return m, centers if is_crisp and self.accelerate else seeds

    def _safe_fuzzifier(self, problem: Problem, crisp: np.ndarray) -> tuple[float, np.ndarray]:
        """The m that keeps the k-means clusters `crisp` apart, and centres to start from."""
        m, centers = collapse.safe_fuzzifier(problem, crisp)
        if self.n_clusters == 1 or not self._merges_sooner():
            return m, centers
        rough, small = copy.copy(self), problem.in_miniature()
        rough.tol, rough.max_iter, rough.accelerate = _ROUGH_TOL, _ROUGH_STEPS, True
        start = crisp
        if self._starts_from_centers(self.n_features_in_):
            start = drive(self._given_centers(small, m), small.core.run)

        def fit(m: float) -> Solution:
            return drive(rough._descend(small, start, m), small.core.run)

        lowered = collapse.lowered_for(fit, problem, m)
        return lowered, centers if lowered == m else crisp

    def _merges_sooner(self) -> bool:
        """Whether the clusters may merge at an m that keeps those of FCM apart."""
        return True

    def _fcm_start(
        self, problem: Problem, centers: np.ndarray, rule: Rule, scout: bool
    ) -> Procedure[np.ndarray]:
        """The centres of a converged FCM fit, whose iterations `max_iter` does not count."""
        effort = Effort(max(self.max_iter, 1000), self.tol or 1e-10, self.accelerate)
        solution = yield from problem.solve(rule, centers, effort, scout)
        return solution.state

    def _robust_start(self, problem: Problem, rule: Rule, centers: np.ndarray) -> np.ndarray:
        """`centers`, or a start that spends no centre on outliers, whichever suits `rule`."""
        if not self._scouts:
            return centers
        return problem.best_starts(rule, [centers, *problem.trimmed_seeds])[0]

    def _adopt(self, solution: Solution, problem: Problem) -> None:
        super()._adopt(solution, problem)
        self.m_ = solution.rule.m

    def _doubts(self, problem: Problem) -> list[str]:
        doubts = super()._doubts(problem)
        if self.n_clusters == 1:
            return doubts
        if pairs := self._merged(problem):
            listed = ", ".join(f"{i} and {j}" for i, j in pairs[:4]) + ", ..." * (len(pairs) > 4)
            doubts.append(f"the centres of clusters {listed} merged: {self._remedy(problem)}")
        elif not self.cluster_sizes_.all():
            empty = self.cluster_sizes_.argmin()
            doubts.append(f"no row has the label of cluster {empty}: {self._remedy(problem)}")
        elif self._crispness(problem) < _UNIFORM:
            doubts.append(f"the memberships are nearly uniform: {self._remedy(problem)}")
        return doubts

    def _merged(self, problem: Problem) -> list[tuple[int, int]]:
        """The pairs of clusters that have become one."""
        return collapse.merged_pairs(problem, self._state()[:, : len(problem.mean)])

    def _remedy(self, problem: Problem) -> str:
        """Why the clusters are not distinct, and what to do."""
        rng = problem.rng(0, 3)
        crisp = problem.seeder.search(problem.seeder.plus_plus(rng), rng)[0]
        m, _ = self._safe_fuzzifier(problem, crisp)
        if m < self.m_:
            return f'm={self.m_:.4g} is too high for this data; use m={m:.4g}, or m="auto"'
        return "this model finds fewer groups from this start; try fewer clusters or another init"

    def _crispness(self, problem: Problem) -> float:
        """The sample's modified partition coefficient: 0 if uniform and 1 if crisp."""
        sweep, rule = Sweep(problem.core.sample.block, problem.core.preparation), self._rule()
        shares = rule.shares(sweep, rule.costs(sweep, self._state()))
        squares = sums.dots(sweep, rules.product(sweep, shares, sweep.weights), shares)
        sweep.run()
        coefficient = squares.sum() / problem.core.sample.weights.sum()
        return float((self.n_clusters * coefficient - 1) / (self.n_clusters - 1))

    def _check_parameters(self) -> None:
        super()._check_parameters()
        checks.above("m", self.m, 1, or_be=("auto", "schwaemmle"))
