"""Fuzzy c-means (Dunn 1974; Bezdek 1981)."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from dfuzzy.fitting.memberships import Fuzzy
from dfuzzy.fitting.rule import Rule
from dfuzzy.fitting.search import Problem
from dfuzzy.fitting.starts import Setup
from dfuzzy.models.means import MeanModel


@dataclass(kw_only=True, repr=False, eq=False)
class FuzzyCMeans(MeanModel):
    """Fuzzy c-means: minimises the sum of `weight * membership**m * distance**2`.

    Parameters
    ----------
    n_clusters : int, default=8
    m : float or "auto", default="auto"
        The fuzzifier, above 1. "auto" is 2 where that is safe, and lower where centres would
        merge; `m_` is the value used.
    metric : "euclidean" or "cosine", default="euclidean"
        With "cosine", rows count by their direction, and 1 - cosine stands for `distance**2`.

    docs/reference.md has the parameters, attributes and methods that all models share.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> model = FuzzyCMeans(3, random_state=0).fit(load_iris().data)
    >>> model.m_, round(model.objective_, 3)
    (2.0, 60.506)
    """

    m: float | str = "auto"

    def formulate(self, setup: Setup) -> Problem:
        return self.problem_for(Fuzzy(setup.m), setup.starts)

    def restore(self, attributes: Mapping[str, Any]) -> Rule:
        return self.rule_for(Fuzzy(attributes["m_"]))
