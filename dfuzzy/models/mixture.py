"""Gaussian mixtures, by expectation-maximisation (Dempster, Laird and Rubin 1977)."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from dfuzzy.estimator import checks
from dfuzzy.estimator.prototype import PrototypeModel
from dfuzzy.fitting import covariances, diagnostics
from dfuzzy.fitting.fitted import Diagnostic, Fitted
from dfuzzy.fitting.memberships import Crisp, Membership
from dfuzzy.fitting.rule import Iteration, Rule
from dfuzzy.fitting.samples import Overview
from dfuzzy.fitting.scaling import Scaling
from dfuzzy.fitting.search import Problem
from dfuzzy.fitting.starts import Setup
from dfuzzy.fitting.steppers import Point
from dfuzzy.kernels import costs, ellipsoids, rules
from dfuzzy.kernels.powers import exp2, log2
from dfuzzy.kernels.program import step
from dfuzzy.kernels.simd import Array, filled, fma, lanes, load2, store, total, where
from dfuzzy.kernels.sweep import Sweep
from dfuzzy.runtime.jobs import Job, Procedure, Sums

_NEGLIGIBLE = -80.0  # as a power of 2; smaller shares would only slow the sums, as subnormals


@step
def _negative_log_densities(squares: Array, offsets: Array) -> None:
    for i in range(squares.shape[0]):
        for r in range(0, squares.shape[1], 2 * lanes(squares)):
            store(squares, i, r, fma(load2(squares, i, r), 0.5, offsets[i]))


@step
def _posteriors(cost: Array, weights: Array, out: Array, objective: Array) -> None:
    """Set `out` to the weighted posteriors, and add up minus the rows' log-likelihoods."""
    rows_cost = filled(load2(cost, 0, 0), 0)
    for r in range(0, cost.shape[1], 2 * lanes(cost)):
        low = load2(cost, 0, r)
        for i in range(1, cost.shape[0]):
            low = min(low, load2(cost, i, r))
        whole = filled(low, 0)
        for i in range(cost.shape[0]):
            exponent = (low - load2(cost, i, r)) * (1 / math.log(2))
            share = where(exponent > _NEGLIGIBLE, exp2(max(exponent, _NEGLIGIBLE)), 0)
            whole += share
            store(out, i, r, share)
        weight = load2(weights, 0, r)
        rows_cost = fma(weight, fma(log2(whole), -math.log(2), low), rows_cost)
        factor = weight / whole
        for i in range(cost.shape[0]):
            store(out, i, r, load2(out, i, r) * factor)
    objective[0] += total(rows_cost)


class Posterior(Membership):
    """Bayes' rule, on costs that are minus the logarithms of weighted densities."""

    def pull(
        self, sweep: Sweep, cost: np.ndarray, weights: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        objective = np.zeros(1)
        sweep.add(_posteriors, cost, weights, cost, objective)
        return cost, objective

    def shares(self, sweep: Sweep, cost: np.ndarray) -> np.ndarray:
        out, ones = sweep.buffer(len(cost)), sweep.buffer()
        ones.fill(1)
        sweep.add(_posteriors, cost, ones, out, np.zeros(1))
        return out


@dataclass(frozen=True)
class _Likelihood(Point):
    """A log-likelihood has no natural zero, so its changes are measured for each row."""

    least_gain: float

    @property
    def gain(self) -> float:
        return self.least_gain

    @property
    def magnitude(self) -> float:
        return float(self.mass.sum())


@dataclass(frozen=True, kw_only=True)
class GaussianRule(Rule):
    """A line of the state is a mean, a covariance's factor, and a multiple of the weight's root."""

    diagonal: bool
    floor: np.ndarray  # no covariance has less than these variances, in any direction

    @property
    def is_smooth(self) -> bool:
        # There are too many parameters for a sample to place, and the likelihood is flat along
        # many, so a fit stops on a negligible gain.
        return False

    def state(self, means: np.ndarray, spreads: np.ndarray, roots: np.ndarray) -> np.ndarray:
        """The state nearest to these covariances, or variances, that keeps above the floor."""
        if self.diagonal:
            if not (spreads := np.maximum(spreads, self.floor)).all():
                raise ValueError("a cluster has no variance in some feature; raise regularization")
            return np.column_stack([means, np.sqrt(spreads), roots])
        try:
            np.linalg.cholesky(spreads - np.diag(self.floor))
        except np.linalg.LinAlgError:
            if self.floor.all():
                units = np.sqrt(np.outer(self.floor, self.floor))
                values, axes = np.linalg.eigh(spreads / units)
                least = np.maximum(1, 1e-12 * values[:, -1:])  # that rounding does not swallow
                spreads = (axes * np.maximum(values, least)[:, None]) @ axes.mT * units
        return np.column_stack([covariances.pack(means, spreads), roots])

    def _parts(self, state: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The means, the covariances' factors and the weights."""
        width, weights = len(self.floor), state[:, -1] ** 2
        factors = state[:, width:-1] if self.diagonal else covariances.factors_of(state, width)
        return state[:, :width], factors, weights / weights.sum()

    def _spreads(self, factors: np.ndarray) -> np.ndarray:
        return np.asarray(factors**2 if self.diagonal else factors @ factors.mT)

    def _whitening(self, factors: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The inverse factors, and the logarithm of each covariance's root determinant."""
        if self.diagonal:
            return 1 / factors, np.log(np.abs(factors)).sum(axis=1)
        sizes = np.log(np.abs(factors.diagonal(axis1=1, axis2=2))).sum(axis=1)
        return np.tril(np.linalg.inv(factors)), sizes

    def costs(self, sweep: Sweep, state: np.ndarray) -> np.ndarray:
        means, factors, weights = self._parts(state)
        whitening, sizes = self._whitening(factors)
        offsets = sizes - np.log(weights + 1e-300) + len(self.floor) * math.log(2 * math.pi) / 2
        cost = ellipsoids.whitened_squares(sweep, means, whitening)
        sweep.add(_negative_log_densities, cost, sweep.constant(offsets))
        return cost

    def distances(self, sweep: Sweep, state: np.ndarray) -> np.ndarray:
        means, factors, _ = self._parts(state)
        squares = ellipsoids.whitened_squares(sweep, means, self._whitening(factors)[0])
        return costs.square_roots(sweep, squares)

    def sums(self, sweep: Sweep, state: np.ndarray, pull: np.ndarray) -> Sums:
        if self.membership.is_crisp:
            pull = rules.one_hot(sweep, pull, len(state), self.weights(sweep))
        means = state[:, : len(self.floor)]
        return ellipsoids.scatter_sums(sweep, means, pull, diagonal=self.diagonal)

    def update(self, state: np.ndarray, sums: Sums) -> np.ndarray:
        updated, mass = state.copy(), sums["mass"][:, 0]
        moves, spreads = covariances.moments(sums, live := mass > 0)
        roots = np.linalg.norm(state[live, -1]) * np.sqrt(mass[live] / mass.sum())
        updated[live] = self.state(state[live, : len(self.floor)] + moves, spreads, roots)
        return updated

    def feasible(self, state: np.ndarray) -> np.ndarray:
        means, factors, _ = self._parts(state)
        return self.state(means, self._spreads(factors), np.abs(state[:, -1]))

    def flat_directions(self, state: np.ndarray) -> np.ndarray:
        """In how many directions each full covariance has come down to the floor."""
        if not self.floor.all():
            return np.zeros(len(state), int)
        spreads = self._spreads(self._parts(state)[1]) / np.sqrt(np.outer(self.floor, self.floor))
        return np.asarray(np.sum(np.linalg.eigvalsh(spreads) < 2, axis=1))

    def point(self, state: np.ndarray, sums: Sums) -> Point:
        """A step gains at least the Kullback-Leibler divergence of its components from the old."""
        point = super().point(state, sums)
        (means, old, weights), (moved, new, shares) = self._parts(state), self._parts(point.mapped)
        whitening, sizes = self._whitening(old)
        if self.diagonal:
            both = np.c_[new * whitening, (moved - means) * whitening]
        else:
            both = whitening @ np.concatenate([new, (moved - means)[..., None]], axis=2)
        squares = (both**2).reshape(len(state), -1).sum(axis=1)
        divergence = (squares - len(self.floor)) / 2 + sizes - self._whitening(new)[1]
        gain = point.mass[:, 0] @ (divergence + np.log((shares + 1e-300) / (weights + 1e-300)))
        return _Likelihood(state, point.objective, point.mapped, point.mass, float(gain))

    def state_width(self, n_features: int) -> int:
        return (2 * n_features if self.diagonal else covariances.state_shape(1, n_features)[1]) + 1

    def attributes(self, state: np.ndarray, scaling: Scaling) -> dict[str, Any]:
        _, factors, weights = self._parts(state)
        spreads = self._spreads(factors)
        return {"weights_": weights, "covariances_": spreads, "min_variances_": self.floor}

    def check(self, n_clusters: int, n_features: int) -> None:
        checks.positive("min_variances_", self.floor, (n_features,), or_zero=True)


@dataclass(kw_only=True, repr=False, eq=False)
class GaussianMixture(PrototypeModel):
    """A mixture of Gaussians of greatest likelihood. Memberships are posterior probabilities.

    Parameters
    ----------
    n_clusters : int, default=8
    covariance : "full" or "diag", default="full"
    regularization : float, default=1e-6
        No cluster's variance falls below this share of the features' variances within clusters,
        which keeps repeated rows and collinear features safe.

    Attributes
    ----------
    weights_ : array of shape (n_clusters,)
    covariances_ : array of shape (n_clusters, n_features, n_features), in scaled units
        Or (n_clusters, n_features), with "diag".

    docs/reference.md has the parameters, attributes and methods that all models share.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> round(GaussianMixture(3, random_state=0).fit(load_iris().data).objective_, 1)
    180.2
    """

    covariance: str = "full"
    regularization: float = 1e-6

    def bic(self, X: Any, sample_weight: Any = None, mask: Any = None) -> float:
        """The Bayesian information criterion on X, in one pass. Lower is better."""
        return self.criterion(self.fitted, *self.assess(X, sample_weight, {"mask": mask}))

    @staticmethod
    def criterion(fitted: Fitted, objective: float, weight: float) -> float:
        """The BIC of a mixture that has this objective on rows of this total weight."""
        return 2 * objective + (fitted.state.size - 1) * math.log(weight)

    def formulate(self, setup: Setup) -> Procedure[Problem]:
        overview, starts = setup.overview, setup.starts
        rows, count = overview.coreset, len(starts[0])
        offsets = rows.points - starts[0][rows.nearest(starts[0]).labels]
        within = np.average(offsets**2, 0, rows.weights)
        usual = np.where(overview.variance > 0, overview.variance, overview.scale**2)
        within = np.where(within > overview.precision * usual, within, usual)
        rule = self._rule(self.regularization * within)

        # Equal components give each row to its nearest mean, and those groups give the start.
        roots, ones = np.full(count, overview.scale / count**0.5), np.ones((count, len(within)))
        equal = within.max() * (ones if rule.diagonal else ones[:, None] * np.eye(len(within)))
        states = [replace(rule, floor=0 * within).state(x, equal, roots) for x in starts]
        if not rule.diagonal:
            states += [np.c_[x, roots] for x in covariances.whitened_start(setup, 1e-6 * usual)]
        jobs: list[Job] = [Iteration(replace(rule, membership=Crisp()), x) for x in states]
        found = (yield jobs) if setup.is_close else overview.sample.run(jobs)
        grouped = [rule.update(state, sums) for state, sums in zip(states, found, strict=True)]
        if setup.is_close:
            grouped[0][:, : len(within)] = starts[0]
        return Problem(rule, grouped)

    def restore(self, attributes: Mapping[str, Any]) -> Rule:
        return self._rule(attributes["min_variances_"])

    def diagnose(self, overview: Overview, fitted: Fitted) -> list[Diagnostic]:
        found, rule = super().diagnose(overview, fitted), fitted.rule
        assert isinstance(rule, GaussianRule)
        if rule.diagonal:
            return found
        # Rounded values can put a few rows in one plane, where the likelihood has no bound.
        flat = rule.flat_directions(fitted.state)
        remedy = 'set covariance="diag" or a higher regularization'
        return found + diagnostics.thin_covariances(fitted, remedy, flat > flat.min())

    def state_shape(self, n_features: int) -> tuple[int, int]:
        if self.covariance == "diag":
            return self.n_clusters, 2 * n_features
        return covariances.state_shape(self.n_clusters, n_features)

    def check_parameters(self) -> None:
        super().check_parameters()
        checks.complete_rows(self)
        checks.one_of("covariance", self.covariance, ("full", "diag"))
        checks.at_least("regularization", self.regularization, 0)

    def _rule(self, floor: np.ndarray) -> GaussianRule:
        return GaussianRule(Posterior(), diagonal=self.covariance == "diag", floor=floor)
