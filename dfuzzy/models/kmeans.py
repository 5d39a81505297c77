"""k-means, in the batch form of Lloyd (1982)."""

from dataclasses import dataclass, replace

import numpy as np

from dfuzzy.estimator.prototype import PrototypeModel
from dfuzzy.fitting.problem import Problem
from dfuzzy.fitting.rule import Rule
from dfuzzy.fitting.solver import Solution
from dfuzzy.kernels import rules, sums
from dfuzzy.kernels.sweep import Sweep
from dfuzzy.runtime.jobs import Procedure, Sums


@dataclass(frozen=True, kw_only=True)
class CrispRule(Rule):
    """Each row pulls on its nearest centre alone, so its pull is just a label."""

    m: float = 1.0

    is_smooth = False

    def pull(self, sweep: Sweep, cost: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        labels, lowest = rules.nearest(sweep, cost)
        return labels, sums.dots(sweep, lowest, sweep.weights)

    def sums(self, sweep: Sweep, state: np.ndarray, pull: np.ndarray) -> Sums:
        return sums.label_mean_sums(sweep, pull, len(state))


@dataclass(kw_only=True, repr=False, eq=False)
class KMeans(PrototypeModel):
    """k-means: minimises the sum of `weight * distance**2` to the nearest centre.

    Parameters
    ----------
    n_clusters : int, default=8

    docs/reference.md has the parameters, attributes and methods that all models share.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> round(KMeans(3, random_state=0).fit(load_iris().data).inertia_, 1)
    78.9
    """

    _finalists = 4  # its local minima lie closer together than a sample can resolve

    @property
    def inertia_(self) -> float:
        """scikit-learn's name for `objective_`."""
        return float(self.objective_)

    def _descend(self, problem: Problem, centers: np.ndarray, m: float) -> Procedure[Solution]:
        # From a given start, any short cut could end in another local minimum than Lloyd's.
        effort = replace(self._effort, accelerate=self.accelerate and not self._keeps_order())
        return problem.solve(CrispRule(), centers, effort, scout=self._scouts)

    def _seed_rule(self, m: float) -> Rule:
        return CrispRule()

    def _rule(self) -> Rule:
        return CrispRule()
