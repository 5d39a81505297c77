"""What k-means and fuzzy c-means share: a choice between Euclidean and cosine distance."""

import math
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from dfuzzy.estimator import checks
from dfuzzy.estimator.prototype import PrototypeModel
from dfuzzy.fitting.memberships import Membership
from dfuzzy.fitting.rule import MeanRule
from dfuzzy.fitting.scaling import SPHERE_RADIUS, Scaling
from dfuzzy.fitting.search import Problem
from dfuzzy.fitting.starts import Settings
from dfuzzy.kernels.sweep import Sweep
from dfuzzy.runtime.jobs import Sums


class SphericalRule(MeanRule):
    """Means put back on the sphere (Dhillon and Modha 2001), where the cost is 1 - cosine."""

    def as_distances(self, sweep: Sweep, squares: np.ndarray) -> np.ndarray:
        return squares

    def update(self, state: np.ndarray, sums: Sums) -> np.ndarray:
        moment = sums["moment"]  # if it is 0, the cluster is empty or every direction is as good
        return self.feasible(np.where(moment.any(axis=1, keepdims=True), moment, state))

    def feasible(self, state: np.ndarray) -> np.ndarray:
        sizes = np.abs(state).max(axis=1, keepdims=True)
        state = np.divide(state, sizes, out=np.ones(state.shape), where=sizes > 0)
        return np.asarray(state * (SPHERE_RADIUS / np.linalg.norm(state, axis=1, keepdims=True)))

    def with_noise_at(self, distance: float | None) -> Self:
        return super().with_noise_at(distance and math.sqrt(distance))

    def attributes(self, state: np.ndarray, scaling: Scaling) -> dict[str, Any]:
        return {} if self.noise is None else {"noise_": self.noise**2}


@dataclass(kw_only=True, repr=False, eq=False)
class MeanModel(PrototypeModel):
    """A model whose prototypes are plain means, or their directions."""

    metric: str = "euclidean"
    noise: float | str | None = None

    def rule_for(self, membership: Membership) -> MeanRule:
        """The rule of its metric."""
        return (SphericalRule if self.metric == "cosine" else MeanRule)(membership)

    def problem_for(self, membership: Membership, starts: list[np.ndarray]) -> Problem:
        """That rule, from starts that it allows. Those of a resumed fit pass as they are."""
        rule = self.rule_for(membership)
        allowed = [rule.feasible(start) for start in starts]
        pairs = zip(allowed, starts, strict=True)
        are_allowed = all(x is y or np.allclose(x, y, 1e-12, 0) for x, y in pairs)
        return Problem(rule, starts if are_allowed else allowed)

    def settings(self) -> Settings:
        settings = super().settings()
        if self.metric == "cosine" and not isinstance(self.noise, str | None):
            return replace(settings, noise=math.sqrt(self.noise))  # the stages square it
        return settings

    def check_parameters(self) -> None:
        super().check_parameters()
        checks.one_of("metric", self.metric, ("euclidean", "cosine"))
        if self.metric != "cosine":
            return
        if self.scale not in (None, "row"):
            raise ValueError(
                f'scale={self.scale!r} would centre the rows, and metric="cosine" compares their '
                'directions from zero; leave scale out, or use scale="row" for correlation'
            )
        if self.missing == "partial":
            raise ValueError(
                'a row with gaps has no direction for metric="cosine"; use missing="skip"'
            )
