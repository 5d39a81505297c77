"""Fuzzy c-means with Minkowski distances (after Groenen, Kaymak and van Rosmalen 2007)."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from dfuzzy.estimator import checks
from dfuzzy.estimator.prototype import PrototypeModel
from dfuzzy.fitting.memberships import Fuzzy
from dfuzzy.fitting.rule import MeanRule, Rule
from dfuzzy.fitting.scaling import Scaling
from dfuzzy.fitting.search import Problem, approach
from dfuzzy.fitting.starts import Settings, Setup
from dfuzzy.kernels import norms, rules, sums
from dfuzzy.kernels.powers import as_exponent
from dfuzzy.kernels.sweep import Sweep
from dfuzzy.runtime.jobs import Procedure, Sums

# Each stage's eps, in typical offsets, and tau. A small eps from the start would trap a centre
# on the first row that it meets.
_STAGES = ((0.1, 0.1), (0.01, 0.01), (0.001, 0.01))
_NEARLY_INFINITE = 20  # above this p, steps are so short that p = infinity should lead the way


@dataclass(frozen=True, kw_only=True)
class MinkowskiRule(MeanRule):
    """The cost is q**power, where `costs` gives q, the squared p-norm.

    The fit minimises a smoothed q, by a quadratic bound that touches it at the centres.
    """

    p: float
    power: float
    eps: float = 0.0
    tau: float = 0.0

    def costs(self, sweep: Sweep, state: np.ndarray) -> np.ndarray:
        if self.p == 2:
            return super().costs(sweep, state)
        q, centers = sweep.buffer(len(state)), sweep.constant(state)
        if self.p == math.inf:
            sweep.add(norms.exact_max_norms, sweep.values, centers, q)
        else:
            sweep.add(
                norms.exact_norms, sweep.values, centers, (as_exponent(self.p), 2 / self.p), q
            )
        return q

    def loss(self, sweep: Sweep, cost: np.ndarray) -> tuple[np.ndarray, np.ndarray | None]:
        if self.power == 1:
            return cost, None
        slope = rules.raised(sweep, cost, self.power - 1)
        return rules.product(sweep, cost, slope), slope

    def objective(self, sweep: Sweep, state: np.ndarray, cost: np.ndarray) -> np.ndarray:
        if self.eps or self.tau:
            return self.statistics(sweep, state)["objective"]
        return super().objective(sweep, state, cost)

    def attributes(self, state: np.ndarray, scaling: Scaling) -> dict[str, Any]:
        return {"smoothing_": np.array([self.eps, self.tau])}

    def scratch_lines(self, state: np.ndarray) -> int:
        return state.size * (self.p != 2)

    def statistics(self, sweep: Sweep, state: np.ndarray) -> Sums:
        if self.p == 2:
            q = self.costs(sweep, state)
            if self.eps:
                sweep.add(norms.add_floor, q, self.eps**2)
            pull, objective = self.pull(sweep, q)
            return self.sums(sweep, state, pull) | {"objective": objective}
        centers, p = sweep.constant(state), self.p
        given = sweep.values, centers, self.eps**2
        q, slopes, gains = found = [sweep.buffer(n) for n in (len(state), state.size, len(state))]
        if p < 2:
            sweep.add(norms.low_norms, *given, None if p == 1 else p, *found)
        elif p < math.inf:
            sweep.add(norms.high_norms, *given, (as_exponent(p - 1), 2 / p - 1), *found)
        else:
            sweep.add(norms.max_norms, *given, self.tau, *found)
        pull, objective = self.pull(sweep, q)
        sweep.add(rules.multiply, gains, pull, gains)
        force = np.zeros(state.shape)
        if p < 2:
            mass = np.zeros(state.shape)
            sweep.add(norms.add_reweighted, gains, slopes, sweep.values, centers, force, mass)
        else:
            sweep.add(norms.add_slopes, gains if p < math.inf else pull, slopes, force)
            mass = sums.totals(sweep, pull if p < math.inf else gains)[:, None]
        return {"force": force, "mass": mass, "objective": objective}

    def update(self, state: np.ndarray, sums: Sums) -> np.ndarray:
        if self.p == 2:
            return super().update(state, sums)
        mass = sums["mass"] * (self.p - 1 if 2 < self.p < math.inf else 1)
        return np.asarray(state + np.divide(sums["force"], mass, out=0 * state, where=mass > 0))


@dataclass(kw_only=True, repr=False, eq=False)
class MinkowskiCMeans(PrototypeModel):
    """Fuzzy c-means whose cost is the p-norm of a row's offset, raised to `2 * power`.

    Parameters
    ----------
    n_clusters : int, default=8
    m : float or "auto", default="auto"
    p : float, default=2
        From 1 (Manhattan) to `inf` (Chebyshev).
    power : float, default=1
        In (0, 1]. 1/2 gives unsquared distances; lower values resist outliers more.

    docs/reference.md has the parameters, attributes and methods that all models share.
    """

    m: float | str = "auto"
    noise: float | str | None = None
    p: float = 2.0
    power: float = 1.0
    max_iter: int = 1000

    def formulate(self, setup: Setup) -> Procedure[Problem]:
        unit, starts = _typical_offset(setup), setup.starts
        *coarse, last = _stages(self._rule(setup.m), unit)
        for rule in coarse:
            tol = max(rule.eps, rule.tau * unit) / 3 / setup.overview.scale
            starts = yield from approach(setup, rule, starts, tol)
        return Problem(last, starts)

    def restore(self, attributes: Mapping[str, Any]) -> Rule:
        eps, tau = map(float, attributes["smoothing_"])
        return replace(self._rule(attributes["m_"]), eps=eps, tau=tau)

    def settings(self) -> Settings:
        # From there down, a row's pull does not grow with its distance.
        return replace(super().settings(), is_robust=self.power <= 0.5)

    def check_parameters(self) -> None:
        if self.p != math.inf:
            checks.at_least("p", self.p, 1)
        holds = checks.is_number(self.power) and 0 < self.power <= 1
        checks.require("power", self.power, holds, "greater than 0 and at most 1")
        super().check_parameters()
        if self.p != 2:
            checks.complete_rows(self)

    def _rule(self, m: float) -> MinkowskiRule:
        return MinkowskiRule(Fuzzy(m), p=float(self.p), power=float(self.power))


def _typical_offset(setup: Setup) -> float:
    """One feature's usual offset from the nearest centre, whatever the outliers do."""
    rows, centers, scale = setup.overview.coreset, setup.starts[0], setup.overview.scale
    cost = rows.nearest(centers).cost
    if not (weights := rows.weights * (cost > 0)).any():
        return scale
    middle = np.quantile(cost, 0.5, weights=weights, method="inverted_cdf")
    return max(math.sqrt(middle / centers.shape[1]), 1e-4 * scale)


def _stages(rule: MinkowskiRule, unit: float) -> list[MinkowskiRule]:
    """Ever less smoothed rules, the last of which the fit converges on."""
    has_cusp = rule.power < 1 or rule.p < 2
    smoothed = [replace(rule, eps=eps * unit * has_cusp, tau=tau) for eps, tau in _STAGES]
    if rule.p == math.inf:
        return smoothed
    last = replace(smoothed[-1], tau=0.0)
    if rule.p > _NEARLY_INFINITE:
        return [*(replace(stage, p=math.inf) for stage in smoothed[:-1]), last]
    return [*(replace(stage, tau=0.0) for stage in smoothed[:-1] if has_cusp), last]
