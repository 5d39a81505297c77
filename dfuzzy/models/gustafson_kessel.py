"""Fuzzy clustering with a Mahalanobis distance for each cluster (Gustafson and Kessel 1979)."""

from dataclasses import dataclass

import numpy as np

from dfuzzy.estimator import checks
from dfuzzy.estimator.fuzzy import FuzzyModel
from dfuzzy.fitting.problem import Problem
from dfuzzy.fitting.rule import Rule
from dfuzzy.fitting.seeding import Seeder
from dfuzzy.fitting.solver import Solution
from dfuzzy.kernels import rules, sums
from dfuzzy.kernels.program import step
from dfuzzy.kernels.simd import Array, element, filled, fma, lanes, load2, load4, store
from dfuzzy.kernels.sweep import Sweep
from dfuzzy.runtime.jobs import Procedure, Sums

MAX_ENTRIES = 2**26  # of all covariances together
_FLATTEST = 1e-12  # a cluster's least variance, beside its greatest


@step
def _offsets(tile: Array, centers: Array, i: int, out: Array) -> None:
    for j in range(tile.shape[0]):
        for r in range(0, tile.shape[1], 4 * lanes(tile)):
            store(out, j, r, load4(tile, j, r) - element(centers, i, j))


@step
def _whitened_squares(offsets: Array, whitening: Array, i: int, cost: Array) -> None:
    """Set line i of `cost` to |W z|**2, for a lower triangular W padded to lines in fours."""
    n_features = offsets.shape[0]
    for r in range(0, offsets.shape[1], 2 * lanes(offsets)):
        squares = zero = filled(load2(offsets, 0, r), 0)
        for k in range(0, n_features, 4):
            a = b = c = d = zero
            for j in range(min(k + 4, n_features)):
                z = load2(offsets, j, r)
                a = fma(z, element(whitening, k, j), a)
                b = fma(z, element(whitening, k + 1, j), b)
                c = fma(z, element(whitening, k + 2, j), c)
                d = fma(z, element(whitening, k + 3, j), d)
            squares += fma(a, a, b * b) + fma(c, c, d * d)
        store(cost, i, r, squares)


def _pack(centers: np.ndarray, covariances: np.ndarray) -> np.ndarray:
    """A state: each centre, then its covariance's Cholesky factor, which has the same units."""
    try:
        factors = np.linalg.cholesky(covariances)
    except np.linalg.LinAlgError as error:
        raise ValueError(
            "a cluster's covariance is singular, as when features are constant or collinear; "
            "raise regularization"
        ) from error
    factors = np.broadcast_to(factors, (len(centers), *factors.shape[-2:]))
    return np.hstack([centers, factors[:, *np.tril_indices(centers.shape[1])]])


def _unpack(state: np.ndarray, n_features: int) -> tuple[np.ndarray, np.ndarray]:
    factors = np.zeros((len(state), n_features, n_features))
    factors[:, *np.tril_indices(n_features)] = state[:, n_features:]
    return state[:, :n_features], factors


@dataclass(frozen=True, kw_only=True)
class MahalanobisRule(Rule):
    """The cost is z' A z, where A is the inverse covariance brought to determinant 1."""

    ridge: (
        np.ndarray
    )  # added to the diagonal of each cluster's scatter; the penalty is trace(A ridge)

    def _whitening(self, state: np.ndarray) -> np.ndarray:
        factors = _unpack(state, len(self.ridge))[1]
        size = np.exp(np.log(np.abs(factors.diagonal(axis1=1, axis2=2))).mean(axis=1))
        return np.asarray(np.tril(np.linalg.inv(factors)) * size[:, None, None])

    def costs(self, sweep: Sweep, state: np.ndarray) -> np.ndarray:
        n_features = len(self.ridge)
        padded = np.zeros((len(state), n_features + -n_features % 4, n_features), sweep.dtype)
        padded[:, :n_features] = self._whitening(state)
        centers = sweep.constant(state[:, :n_features])
        offsets, cost = sweep.buffer(n_features), sweep.buffer(len(state))
        for i, whitening in enumerate(padded):
            sweep.add(_offsets, sweep.values, centers, i, offsets)
            sweep.add(_whitened_squares, offsets, whitening, i, cost)
        return cost

    def sums(self, sweep: Sweep, state: np.ndarray, pull: np.ndarray) -> Sums:
        n_features = len(self.ridge)
        centers = sweep.constant(state[:, :n_features])
        offsets, pulled = sweep.buffer(n_features), sweep.buffer(n_features)
        found = {"mass": sums.totals(sweep, pull)[:, None]}
        for i in range(len(state)):
            sweep.add(_offsets, sweep.values, centers, i, offsets)
            sweep.add(rules.multiply, offsets, pull[i : i + 1], pulled)
            found[f"force{i}"] = sums.totals(sweep, pulled)
            found[f"scatter{i}"] = sums.products(sweep, pulled, offsets, lower=True)
        return found

    def update(self, state: np.ndarray, sums: Sums) -> np.ndarray:
        live = np.flatnonzero(sums["mass"][:, 0] > 0)
        updated, mass = state.copy(), sums["mass"][live]
        if len(live):
            moves = np.array([sums[f"force{i}"] for i in live]) / mass
            about_old = np.array([sums[f"scatter{i}"] for i in live]) / mass[:, None]
            # `eigh` reads the lower triangle; rounding can leave a flat direction just below 0.
            spreads, axes = np.linalg.eigh(about_old - moves[:, None] * moves[:, :, None])
            # After a long leap, the ridge may be lost in the rounding of the longest axis.
            least = _FLATTEST * self.ridge.any() * np.maximum(spreads[:, -1:], 0)
            covariances = (axes * np.maximum(spreads, least)[:, None]) @ axes.mT
            covariances += np.diag(self.ridge) / mass[:, None]
            updated[live] = _pack(state[live, : len(self.ridge)] + moves, covariances)
        return updated

    def penalty(self, state: np.ndarray) -> float:
        return float((self._whitening(state) ** 2 @ self.ridge).sum())


@dataclass(kw_only=True, repr=False, eq=False)
class GustafsonKessel(FuzzyModel):
    """Fuzzy clustering into ellipsoids of equal volume, each with its own shape.

    Parameters
    ----------
    n_clusters : int, default=8
    m : float or "auto", default="auto"
    regularization : float, default=1e-6
        About this share of each feature's variance is added to every covariance, which keeps
        constant and collinear features safe. Raise it if clusters have few rows per feature.

    Attributes
    ----------
    covariances_ : array of shape (n_clusters, n_features, n_features), in scaled units

    docs/reference.md has the parameters, attributes and methods that all models share.
    """

    regularization: float = 1e-6

    _per_cluster = (*FuzzyModel._per_cluster, "covariances_")

    def _descend(self, problem: Problem, centers: np.ndarray, m: float) -> Procedure[Solution]:
        n_features = self.n_features_in_
        if (entries := self.n_clusters * n_features**2) > MAX_ENTRIES:
            raise ValueError(
                f"n_clusters * features**2 is {entries:,} and the limit is {MAX_ENTRIES:,}; "
                "use fewer features, for instance principal components"
            )
        variance = np.where(problem.variance > 0, problem.variance, problem.scale**2)
        share = self.regularization * problem.weight / self.n_clusters
        rule = MahalanobisRule(m=m, ridge=share * variance)
        if self.accelerate:
            centers = problem.rehearse(Rule(m=m), centers).state
        else:
            centers = yield from self._fcm_start(problem, centers, Rule(m=m), scout=False)
        starts = [_pack(centers, problem.scale**2 * np.eye(n_features))]
        if self._scouts:
            starts += self._whitened_starts(problem, variance)
        start = problem.best_starts(rule, starts)[0]
        return (yield from problem.solve(rule, start, self._effort))

    def _whitened_starts(self, problem: Problem, variance: np.ndarray) -> list[np.ndarray]:
        """A start from whitened rows, on which long clusters side by side are not cut across."""
        points, weights = problem.seeder.points, problem.seeder.weights
        covariance = np.atleast_2d(np.cov(points.T, aweights=weights, ddof=0))
        covariance += np.diag(variance) * max(self.regularization, 1e-6)
        factor, rng = np.linalg.cholesky(covariance), problem.rng(0, 4)
        whitened = np.linalg.solve(factor, points.T).T.astype(points.dtype)
        seeder = Seeder(whitened, weights, self.n_clusters)
        seeds = seeder.plus_plus(rng)
        found = seeder.search(seeds, rng)[:2] if len(seeds) == self.n_clusters else []
        return [_pack(centers @ factor.T, covariance) for centers in found]

    def _adopt(self, solution: Solution, problem: Problem) -> None:
        super()._adopt(solution, problem)
        factors = _unpack(solution.state, self.n_features_in_)[1]
        self.covariances_ = factors @ factors.mT

    def _state(self) -> np.ndarray:
        return _pack(super()._state(), self.covariances_)

    def _rule(self) -> Rule:
        return MahalanobisRule(m=self.m_, ridge=np.zeros(self.n_features_in_))

    def _merged(self, problem: Problem) -> list[tuple[int, int]]:
        shapes = self.covariances_  # clusters that cross share a centre, but not a shape
        return [
            (i, j)
            for i, j in super()._merged(problem)
            if np.linalg.norm(shapes[i] - shapes[j]) < 0.1 * np.linalg.norm(shapes[i])
        ]

    def _takes_gaps(self) -> bool:
        return False

    def _check_parameters(self) -> None:
        super()._check_parameters()
        checks.at_least("regularization", self.regularization, 0)
