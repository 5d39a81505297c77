"""Fuzzy c-means with the Gaussian kernel's distance (Zhang and Chen 2003)."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from dfuzzy.estimator import checks
from dfuzzy.estimator.prototype import PrototypeModel
from dfuzzy.fitting.fitted import Fitted
from dfuzzy.fitting.memberships import Fuzzy
from dfuzzy.fitting.rule import MeanRule, Rule
from dfuzzy.fitting.samples import Overview
from dfuzzy.fitting.scaling import Scaling
from dfuzzy.fitting.search import Problem
from dfuzzy.fitting.starts import Settings, Setup
from dfuzzy.kernels import costs
from dfuzzy.kernels.powers import exp2_parts
from dfuzzy.kernels.program import step
from dfuzzy.kernels.simd import Array, fma, lanes, load4, store
from dfuzzy.kernels.sweep import Sweep


@step
def _kernel_costs(squares: Array, rate: float, cost: Array, likeness: Array) -> None:
    for i in range(squares.shape[0]):
        for r in range(0, squares.shape[1], 4 * lanes(squares)):
            scale, rest = exp2_parts(load4(squares, i, r) * rate)
            store(likeness, i, r, fma(scale, rest, scale))
            store(cost, i, r, 2 * fma(-scale, rest, 1 - scale))


@dataclass(frozen=True, kw_only=True)
class KernelRule(MeanRule):
    """The cost is 2 (1 - K), with K = exp(-distance**2 / sigma**2).

    `costs` stays the squared distance, which still ranks the centres where K has vanished.
    """

    sigma: float

    def loss(self, sweep: Sweep, cost: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        saturated, likeness = sweep.buffer(len(cost)), sweep.buffer(len(cost))
        sweep.add(_kernel_costs, cost, -1 / (math.log(2) * self.sigma**2), saturated, likeness)
        return saturated, likeness

    def distances(self, sweep: Sweep, state: np.ndarray) -> np.ndarray:
        return costs.square_roots(sweep, self.loss(sweep, self.costs(sweep, state))[0])

    def attributes(self, state: np.ndarray, scaling: Scaling) -> dict[str, Any]:
        return {"sigma_": self.sigma}

    def check(self, n_clusters: int, n_features: int) -> None:
        checks.above("sigma_", self.sigma, 0)


@dataclass(kw_only=True, repr=False, eq=False)
class KernelCMeans(PrototypeModel):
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

    m: float | str = "auto"
    noise: float | str | None = None
    sigma: float | None = None

    def formulate(self, setup: Setup) -> Problem:
        sigma = self.sigma or setup.overview.scale * math.sqrt(setup.overview.n_features)
        return Problem(KernelRule(Fuzzy(setup.m), sigma=float(sigma)), setup.starts)

    def restore(self, attributes: Mapping[str, Any]) -> Rule:
        return KernelRule(Fuzzy(attributes["m_"]), sigma=attributes["sigma_"])

    def settings(self) -> Settings:
        return replace(super().settings(), is_robust=True)

    def remedy(self, overview: Overview, fitted: Fitted) -> str:
        sigma = fitted.attributes()["sigma_"]
        return f"{super().remedy(overview, fitted)}; a larger sigma than {sigma:.3g} also helps"

    def check_parameters(self) -> None:
        super().check_parameters()
        checks.above("sigma", self.sigma, 0, or_be=[None])
