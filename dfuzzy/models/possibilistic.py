"""Possibilistic c-means (Krishnapuram and Keller 1993) and its fuzzy blend (Pal et al. 2005)."""

from abc import abstractmethod
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from dfuzzy.estimator import checks
from dfuzzy.estimator.fuzzy import FuzzyModel
from dfuzzy.estimator.ordering import standard_order
from dfuzzy.fitting.problem import Problem
from dfuzzy.fitting.rule import Rule
from dfuzzy.fitting.solver import Solution
from dfuzzy.kernels import costs, rules, sums
from dfuzzy.kernels.jit import inlined
from dfuzzy.kernels.powers import Exponent, as_exponent, power
from dfuzzy.kernels.program import step
from dfuzzy.kernels.simd import Array, Vector, filled, fma, lanes, load2, store, total, where
from dfuzzy.kernels.sweep import Sweep
from dfuzzy.models.outliers import FencedRule, better_seeds, fence_off
from dfuzzy.runtime.jobs import Job, Procedure, Sums


@inlined
def _two_way(cost: Vector, eta: float, exponent: Exponent) -> tuple[Vector, Vector, Vector]:
    """The fuzzy rule on the two costs (cost, eta), in the form that cannot overflow.

    Gives the first cost's share before normalising, its ratio, and 1 / the sum of both shares.
    """
    ratio = min(cost, eta) / max(cost, eta)
    share = power(ratio, exponent)
    return where(cost > eta, share, 1), where(cost > eta, ratio, 1), 1 / (1 + share)


@step
def _typicalities(cost: Array, eta: Array, b: float, exponent: Exponent, out: Array) -> None:
    for i in range(cost.shape[0]):
        for r in range(0, cost.shape[1], 2 * lanes(cost)):
            share, _, norm = _two_way(load2(cost, i, r) * b, eta[i], exponent)
            store(out, i, r, share * norm)


@step
def _add_typical_pull(
    cost: Array,
    weights: Array,
    eta: Array,
    b: float,
    exponents: tuple[Exponent, Exponent],
    fuzzy_pull: Array | None,
    pull: Array,
    objective: Array,
) -> None:
    """Set `pull` to w * b * t**h, plus `fuzzy_pull` if there is one."""
    reduced = filled(load2(cost, 0, 0), 0)
    for i in range(cost.shape[0]):
        for r in range(0, cost.shape[1], 2 * lanes(cost)):
            scaled = load2(cost, i, r) * b
            share, ratio, norm = _two_way(scaled, eta[i], exponents[0])
            factor = power(norm, exponents[1]) * load2(weights, 0, r)
            reduced = fma(min(scaled, eta[i]), factor, reduced)
            own = share * ratio * norm * factor * b
            store(pull, i, r, own if fuzzy_pull is None else own + load2(fuzzy_pull, i, r))
    objective[0] += total(reduced)


@step
def _normalize(shares: Array) -> None:
    for r in range(0, shares.shape[1], 2 * lanes(shares)):
        whole = load2(shares, 0, r)
        for i in range(1, shares.shape[0]):
            whole += load2(shares, i, r)
        for i in range(shares.shape[0]):
            store(shares, i, r, where(whole > 0, load2(shares, i, r) / whole, 1 / shares.shape[0]))


@dataclass(frozen=True, kw_only=True)
class TypicalityRule(FencedRule):
    """The pull is `a * u**m + b * t**h`. With `a == 0` there are no memberships."""

    eta: np.ndarray
    a: float
    b: float
    h: float
    by_typicality: bool = False  # whether labels and shares follow t, and not u

    def pull(self, sweep: Sweep, cost: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        fuzzy, objective, weights = None, np.zeros(1), self.weights(sweep)
        if self.a:
            scaled = rules.times(sweep, weights, self.a)
            fuzzy, objective = rules.fuzzy_pull(sweep, cost, self.m, scaled, keep_cost=True)
        exponents = as_exponent(1 / (self.h - 1)), as_exponent(self.h - 1)
        terms = weights, sweep.constant(self.eta), self.b, exponents
        sweep.add(_add_typical_pull, cost, *terms, fuzzy, cost, objective)
        return cost, objective

    def typicalities(self, sweep: Sweep, cost: np.ndarray) -> np.ndarray:
        """How typical each row is of each cluster, regardless of the others."""
        out, exponent = sweep.buffer(len(cost)), as_exponent(1 / (self.h - 1))
        sweep.add(_typicalities, cost, sweep.constant(self.eta), self.b, exponent, out)
        return out

    def labels(self, sweep: Sweep, cost: np.ndarray) -> np.ndarray:
        if self.by_typicality:
            cost = rules.times(sweep, cost, 1 / self.eta)
        return super().labels(sweep, cost)

    def shares(self, sweep: Sweep, cost: np.ndarray) -> np.ndarray:
        if not self.by_typicality:
            return super().shares(sweep, cost)
        shares = self.typicalities(sweep, cost)
        sweep.add(_normalize, shares)
        return shares

    def layer(self, name: str, sweep: Sweep, cost: np.ndarray) -> np.ndarray:
        if name == "typicality":
            return self.typicalities(sweep, cost)
        return super().layer(name, sweep, cost)


@dataclass(frozen=True)
class _MeanCosts(Job):
    """The sums behind each FCM cluster's mean squared distance."""

    rule: Rule
    centers: np.ndarray

    def bind(self, sweep: Sweep) -> Sums:
        cost = costs.squared_distances(sweep, self.centers)
        weights = self.rule.weights(sweep)
        pull, _ = rules.fuzzy_pull(sweep, cost, self.rule.m, weights, keep_cost=True)
        return {"cost": sums.dots(sweep, pull, cost), "mass": sums.totals(sweep, pull)}


@dataclass(kw_only=True, repr=False, eq=False)
class _TypicalityModel(FuzzyModel):
    """A model that starts from an FCM fit, which also gives eta unless that is given."""

    eta: Any = None
    eta_scale: float = 1.0

    _per_cluster = (*FuzzyModel._per_cluster, "eta_")

    def predict_typicality(self, X: Any) -> Any:
        """How typical each row is of each cluster, from 0 to 1. An outlier is typical of none."""
        return self._predict("typicality", X, {})

    @abstractmethod
    def _rule_with(self, m: float, eta: np.ndarray) -> TypicalityRule:
        """The model's rule at these values."""

    def _rule(self) -> Rule:
        return self._rule_with(self.m_, self.eta_)

    def _descend(self, problem: Problem, centers: np.ndarray, m: float) -> Procedure[Solution]:
        trimmed = better_seeds(problem, centers) if self._scouts else None
        centers = centers if trimmed is None else trimmed
        fence = fence_off(problem, centers, m)
        fcm, scout = FencedRule(m=m, fence=fence), self._scouts and trimmed is None and not fence
        centers = yield from self._fcm_start(problem, centers, fcm, scout)
        if not self._keeps_order():  # a given eta is in the order of the results
            centers = centers[standard_order(centers)]
        if self.eta is None:
            (found,) = yield [_MeanCosts(fcm, centers)]
            eta = np.maximum(found["cost"] / (found["mass"] + 1e-300), 1e-12 * problem.scale**2)
        else:
            eta = np.broadcast_to(np.asarray(self.eta, np.float64), self.n_clusters)
        rule = self._rule_with(m, eta * self.eta_scale)
        if rule.a:  # an outlier keeps its memberships, and would pull through them
            rule = replace(rule, fence=fence)
        return (yield from problem.solve(rule, centers, self._effort))

    def _adopt(self, solution: Solution, problem: Problem) -> None:
        super()._adopt(solution, problem)
        assert isinstance(solution.rule, TypicalityRule)
        self.eta_ = solution.rule.eta

    def _sorts_result(self) -> bool:
        return super()._sorts_result() and not np.ndim(self.eta)

    def _check_parameters(self) -> None:
        super()._check_parameters()
        checks.above("eta_scale", self.eta_scale, 0)
        if self.eta is not None:
            fits = np.shape(self.eta) in ((), (self.n_clusters,))
            holds = fits and all(checks.is_number(x) and x > 0 for x in np.ravel(self.eta))
            checks.require("eta", self.eta, holds, "a positive number, or one for each cluster")


@dataclass(kw_only=True, repr=False, eq=False)
class PossibilisticCMeans(_TypicalityModel):
    """Possibilistic c-means: each cluster climbs to a dense region and ignores outliers.

    Parameters
    ----------
    n_clusters : int, default=8
    m : float, default=2
        The exponent of the typicalities, and of the FCM fit that it starts from.
    eta : float or array of shape (n_clusters,), default=None
        The squared distance, in scaled units, at which typicality is 1/2. None takes each FCM
        cluster's mean squared distance. `eta_` holds the values used.
    eta_scale : float, default=1
        A factor on eta.

    docs/reference.md has the parameters, attributes and methods that all models share.
    """

    m: float | str = 2.0

    layers = ("label", "typicality")

    def _rule_with(self, m: float, eta: np.ndarray) -> TypicalityRule:
        return TypicalityRule(m=m, eta=eta, a=0.0, b=1.0, h=m, by_typicality=True)

    def _remedy(self, problem: Problem) -> str:
        return (
            "possibilistic clusters do not repel each other, so they can climb to one mode; "
            "ask for fewer clusters, lower m or eta_scale, or use PossibilisticFuzzyCMeans"
        )


@dataclass(kw_only=True, repr=False, eq=False)
class PossibilisticFuzzyCMeans(_TypicalityModel):
    """Possibilistic fuzzy c-means: memberships keep clusters apart, typicalities flag outliers.

    Parameters
    ----------
    n_clusters : int, default=8
    m : float or "auto", default="auto"
    a, b : float, default=1
        The weights of memberships and of typicalities.
    typicality_exponent : float, default=2
    eta, eta_scale
        As for `PossibilisticCMeans`.

    docs/reference.md has the parameters, attributes and methods that all models share.
    """

    a: float = 1.0
    b: float = 1.0
    typicality_exponent: float = 2.0

    layers = ("label", "membership", "typicality")

    def _rule_with(self, m: float, eta: np.ndarray) -> TypicalityRule:
        a, b, h = map(float, (self.a, self.b, self.typicality_exponent))
        return TypicalityRule(m=m, eta=eta, a=a, b=b, h=h)

    def _check_parameters(self) -> None:
        super()._check_parameters()
        checks.at_least("a", self.a, 0)
        checks.at_least("b", self.b, 0)
        checks.above("a + b", self.a + self.b, 0)
        checks.above("typicality_exponent", self.typicality_exponent, 1)
