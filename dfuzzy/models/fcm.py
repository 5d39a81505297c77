"""Fuzzy c-means (Dunn 1974; Bezdek 1981)."""

from dataclasses import dataclass

import numpy as np

from dfuzzy.estimator.fuzzy import FuzzyModel
from dfuzzy.fitting.problem import Problem
from dfuzzy.fitting.rule import Rule
from dfuzzy.fitting.solver import Solution
from dfuzzy.runtime.jobs import Procedure


@dataclass(kw_only=True, repr=False, eq=False)
class FuzzyCMeans(FuzzyModel):
    """Fuzzy c-means: minimises the sum of `weight * membership**m * distance**2`.

    Parameters
    ----------
    n_clusters : int, default=8
    m : float or "auto", default="auto"
        The fuzzifier, above 1. "auto" is 2 where that is safe, and lower where centres would
        merge; `m_` is the value used.

    docs/reference.md has the parameters, attributes and methods that all models share.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> model = FuzzyCMeans(3, random_state=0).fit(load_iris().data)
    >>> model.m_, round(model.objective_, 3)
    (2.0, 60.506)
    """

    def _descend(self, problem: Problem, centers: np.ndarray, m: float) -> Procedure[Solution]:
        return problem.solve(Rule(m=m), centers, self._effort, scout=self._scouts)

    def _rule(self) -> Rule:
        return Rule(m=self.m_)

    def _merges_sooner(self) -> bool:
        return False
