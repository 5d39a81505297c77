"""Possibilistic c-means (Krishnapuram and Keller 1993) and its fuzzy blend (Pal et al. 2005)."""

from abc import abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from dfuzzy.estimator import checks
from dfuzzy.estimator.prototype import PrototypeModel
from dfuzzy.fitting.fitted import Fitted
from dfuzzy.fitting.memberships import Fuzzy
from dfuzzy.fitting.ordering import standard_order
from dfuzzy.fitting.rule import MeanRule, Rule
from dfuzzy.fitting.samples import Overview
from dfuzzy.fitting.scaling import Scaling
from dfuzzy.fitting.search import Problem, stage
from dfuzzy.fitting.starts import Settings, Setup
from dfuzzy.kernels import rules, sums
from dfuzzy.kernels.jit import inlined
from dfuzzy.kernels.powers import Exponent, as_exponent, power
from dfuzzy.kernels.program import step
from dfuzzy.kernels.simd import Array, Vector, filled, fma, lanes, load2, store, total, where
from dfuzzy.kernels.sweep import Sweep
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


@step
def _fade(cost: Array, limit: float, weights: Array, pull: Array, objective: Array) -> None:
    """From u**m in `pull`, the pull and the objective when a row's cost levels off past `limit`."""
    rows_cost = filled(load2(cost, 0, 0), 0)
    for r in range(0, cost.shape[1], 2 * lanes(cost)):
        reduced = filled(rows_cost, 0)
        for i in range(cost.shape[0]):
            reduced = fma(load2(pull, i, r), load2(cost, i, r), reduced)
        share, weight = min(limit / reduced, 1), load2(weights, 0, r)
        rows_cost = fma(min(reduced, limit) * (2 - share), weight, rows_cost)
        for i in range(cost.shape[0]):
            store(pull, i, r, load2(pull, i, r) * (share * share * weight))
    objective[0] += total(rows_cost)


@dataclass(frozen=True, kw_only=True)
class Fading(Fuzzy):
    """The fuzzy rule, where rows beyond `reach` fade as in a noise cluster and no others do.

    A row's FCM cost R counts as it is up to reach**2, and as reach**2 (2 - reach**2 / R) beyond.
    """

    reach: float

    def pull(
        self, sweep: Sweep, cost: np.ndarray, weights: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        pull, objective = (
            rules.fuzzy_pull(sweep, cost, self.m, sweep.valid, keep_cost=True)[0],
            np.zeros(1),
        )
        sweep.add(_fade, cost, self.reach**2, weights, pull, objective)
        return pull, objective


@dataclass(frozen=True, kw_only=True)
class Possibilistic(Fuzzy):
    """The pull is `a * u**m + b * t**h`, with u by the fuzzy rule and t the typicalities."""

    eta: np.ndarray
    a: float
    b: float
    h: float

    def pull(
        self, sweep: Sweep, cost: np.ndarray, weights: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        fuzzy, objective, own = None, np.zeros(1), cost[: len(self.eta)]  # noise has no eta
        if self.a:
            scaled = rules.times(sweep, weights, self.a)
            fuzzy, objective = rules.fuzzy_pull(sweep, cost, self.m, scaled, keep_cost=True)
        exponents = as_exponent(1 / (self.h - 1)), as_exponent(self.h - 1)
        terms = weights, sweep.constant(self.eta), self.b, exponents
        sweep.add(_add_typical_pull, own, *terms, fuzzy, own, objective)
        return own, objective

    def typicalities(self, sweep: Sweep, cost: np.ndarray) -> np.ndarray:
        """How typical each row is of each cluster, regardless of the others."""
        out, exponent = sweep.buffer(len(cost)), as_exponent(1 / (self.h - 1))
        sweep.add(_typicalities, cost, sweep.constant(self.eta), self.b, exponent, out)
        return out

    def reordered(self, order: np.ndarray) -> Self:
        return replace(self, eta=self.eta[order])


class Typical(Possibilistic):
    """Labels and shares follow the typicalities."""

    def labels(self, sweep: Sweep, cost: np.ndarray) -> np.ndarray:
        return super().labels(sweep, rules.times(sweep, cost, 1 / self.eta))

    def shares(self, sweep: Sweep, cost: np.ndarray) -> np.ndarray:
        shares = self.typicalities(sweep, cost)
        sweep.add(_normalize, shares)
        return shares


@dataclass(frozen=True)
class TypicalityRule(MeanRule):
    """A rule with a layer of typicalities."""

    membership: Possibilistic

    def layer(self, name: str, sweep: Sweep, cost: np.ndarray) -> np.ndarray:
        if name == "typicality":
            return self.membership.typicalities(sweep, cost)
        return super().layer(name, sweep, cost)

    def attributes(self, state: np.ndarray, scaling: Scaling) -> dict[str, Any]:
        return {"eta_": self.membership.eta}

    def check(self, n_clusters: int, n_features: int) -> None:
        checks.positive("eta_", self.membership.eta, (n_clusters,))


@dataclass(frozen=True)
class _MeanCosts(Job):
    """The sums behind each cluster's mean squared distance."""

    rule: Rule
    centers: np.ndarray

    def bind(self, sweep: Sweep) -> Sums:
        cost = self.rule.costs(sweep, self.centers)
        pull, _ = self.rule.pull(sweep, rules.product(sweep, cost, sweep.valid))  # on a copy
        return {"cost": sums.dots(sweep, pull, cost), "mass": sums.totals(sweep, pull)}


@dataclass(kw_only=True, repr=False, eq=False)
class _TypicalityModel(PrototypeModel):
    """A model that starts from an FCM fit, which also gives eta unless that is given."""

    m: float | str = "auto"
    eta: Any = None
    eta_scale: float = 1.0

    def predict_typicality(self, X: Any) -> Any:
        """How typical each row is of each cluster, from 0 to 1. An outlier is typical of none."""
        return self.predict_layer("typicality", X, {})

    @abstractmethod
    def _membership(self, m: float, eta: np.ndarray) -> Possibilistic:
        """The model's membership rule at these values."""

    def formulate(self, setup: Setup) -> Procedure[Problem]:
        # The FCM stage ranks the restarts, so that all objectives have one eta. Without outliers
        # it is plain FCM, and eta is the published one.
        fcm = MeanRule(Fading(setup.m, reach=setup.reach)) if setup.reach else setup.fcm
        plain = replace(setup, settings=replace(setup.settings, noise=None))
        centers = (yield from stage(plain, fcm, setup.starts)).state
        if not setup.settings.is_given:  # a given eta is in the order of the results
            centers = centers[standard_order(centers)]
        if self.eta is None:
            (found,) = yield [_MeanCosts(fcm, centers)]
            least = 1e-12 * setup.overview.scale**2  # repeats of one row would give 0
            eta = np.maximum(found["cost"] / (found["mass"] + 1e-300), least)
        else:
            eta = np.broadcast_to(np.asarray(self.eta, np.float64), self.n_clusters)
        return Problem(TypicalityRule(self._membership(setup.m, eta * self.eta_scale)), [centers])

    def restore(self, attributes: Mapping[str, Any]) -> Rule:
        return TypicalityRule(self._membership(attributes["m_"], attributes["eta_"]))

    def settings(self) -> Settings:
        return replace(super().settings(), keeps_order=bool(np.ndim(self.eta)))

    def check_parameters(self) -> None:
        super().check_parameters()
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

    def _membership(self, m: float, eta: np.ndarray) -> Possibilistic:
        return Typical(m, eta=eta, a=0.0, b=1.0, h=m)

    def settings(self) -> Settings:
        return replace(super().settings(), is_robust=True)

    def remedy(self, overview: Overview, fitted: Fitted) -> str:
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
    noise : float, "auto" or None, default="auto"
        An outlier would pull through its memberships, so a noise cluster takes them. None is the
        published model, as is "auto" with an array for `init` and `accelerate=False`.
    a, b : float, default=1
        The weights of memberships and of typicalities.
    typicality_exponent : float, default=2
    eta, eta_scale
        As for `PossibilisticCMeans`.

    docs/reference.md has the parameters, attributes and methods that all models share.
    """

    noise: float | str | None = "auto"
    a: float = 1.0
    b: float = 1.0
    typicality_exponent: float = 2.0

    layers = ("label", "membership", "typicality")

    def _membership(self, m: float, eta: np.ndarray) -> Possibilistic:
        a, b, h = map(float, (self.a, self.b, self.typicality_exponent))
        return Possibilistic(m, eta=eta, a=a, b=b, h=h)

    def settings(self) -> Settings:
        settings = super().settings()
        is_default = settings.is_textbook and self.noise == "auto"
        return replace(settings, noise=None) if is_default else settings

    def check_parameters(self) -> None:
        super().check_parameters()
        checks.at_least("a", self.a, 0)
        checks.at_least("b", self.b, 0)
        checks.above("a + b", self.a + self.b, 0)
        checks.above("typicality_exponent", self.typicality_exponent, 1)
