"""k-means, in the batch form of Lloyd (1982)."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from dfuzzy.fitting.memberships import Crisp
from dfuzzy.fitting.rule import Rule
from dfuzzy.fitting.search import Problem
from dfuzzy.fitting.starts import Setup
from dfuzzy.models.means import MeanModel

_MOST_CLUSTERS = 100_000


@dataclass(kw_only=True, repr=False, eq=False)
class KMeans(MeanModel):
    """k-means: minimises the sum of `weight * distance**2` to the nearest centre.

    Parameters
    ----------
    n_clusters : int, default=8
    metric : "euclidean" or "cosine", default="euclidean"
        With "cosine", rows count by their direction, and 1 - cosine stands for `distance**2`.

    docs/reference.md has the parameters, attributes and methods that all models share.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> round(KMeans(3, random_state=0).fit(load_iris().data).inertia_, 1)
    78.9
    """

    @property
    def inertia_(self) -> float:
        """scikit-learn's name for `objective_`."""
        return self.fitted.objective

    @property
    def most_clusters(self) -> int:
        # With noise or gaps, a pass keeps the distance to every centre.
        is_plain = self.noise is None and self.missing == "skip"
        return _MOST_CLUSTERS if is_plain else super().most_clusters

    def formulate(self, setup: Setup) -> Problem:
        return self.problem_for(Crisp(), setup.starts)

    def restore(self, attributes: Mapping[str, Any]) -> Rule:
        return self.rule_for(Crisp())
