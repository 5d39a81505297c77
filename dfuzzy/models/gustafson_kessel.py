"""Fuzzy clustering with a Mahalanobis distance for each cluster (Gustafson and Kessel 1979)."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from dfuzzy.estimator import checks
from dfuzzy.estimator.prototype import PrototypeModel
from dfuzzy.fitting import covariances, diagnostics
from dfuzzy.fitting.fitted import Diagnostic, Fitted
from dfuzzy.fitting.memberships import Fuzzy
from dfuzzy.fitting.rule import Rule
from dfuzzy.fitting.samples import Overview
from dfuzzy.fitting.scaling import Scaling
from dfuzzy.fitting.search import Problem, approach
from dfuzzy.fitting.starts import Setup
from dfuzzy.kernels import ellipsoids
from dfuzzy.kernels.sweep import Sweep
from dfuzzy.runtime.jobs import Procedure, Sums

_FLATTEST = 1e-12  # a cluster's least variance, beside its greatest


@dataclass(frozen=True, kw_only=True)
class MahalanobisRule(Rule):
    """The cost is z' A z, where A is the inverse covariance brought to determinant 1."""

    # Added to the diagonal of each cluster's scatter; the penalty is trace(A ridge).
    ridge: np.ndarray

    def _whitening(self, state: np.ndarray) -> np.ndarray:
        factors = covariances.factors_of(state, len(self.ridge))
        size = np.exp(np.log(np.abs(factors.diagonal(axis1=1, axis2=2))).mean(axis=1))
        return np.asarray(np.tril(np.linalg.inv(factors)) * size[:, None, None])

    def costs(self, sweep: Sweep, state: np.ndarray) -> np.ndarray:
        centers = state[:, : len(self.ridge)]
        return ellipsoids.whitened_squares(sweep, centers, self._whitening(state))

    def sums(self, sweep: Sweep, state: np.ndarray, pull: np.ndarray) -> Sums:
        return ellipsoids.scatter_sums(sweep, state[:, : len(self.ridge)], pull)

    def update(self, state: np.ndarray, sums: Sums) -> np.ndarray:
        updated, live = state.copy(), sums["mass"][:, 0] > 0
        moves, found = covariances.moments(sums, live)
        spreads, axes = np.linalg.eigh(found)  # rounding can leave a flat direction just below 0
        # After a long leap, the ridge may be lost in the rounding of the longest axis.
        least = _FLATTEST * self.ridge.any() * np.maximum(spreads[:, -1:], 0)
        found = (axes * np.maximum(spreads, least)[:, None]) @ axes.mT
        found += np.diag(self.ridge) / sums["mass"][live, None]
        updated[live] = covariances.pack(state[live, : len(self.ridge)] + moves, found)
        return updated

    def penalty(self, state: np.ndarray) -> float:
        return float((self._whitening(state) ** 2 @ self.ridge).sum())

    def state_width(self, n_features: int) -> int:
        return covariances.state_shape(1, n_features)[1]

    def attributes(self, state: np.ndarray, scaling: Scaling) -> dict[str, Any]:
        factors = covariances.factors_of(state, len(self.ridge))
        return {"covariances_": factors @ factors.mT, "ridge_": self.ridge}

    def check(self, n_clusters: int, n_features: int) -> None:
        checks.positive("ridge_", self.ridge, (n_features,), or_zero=True)


@dataclass(kw_only=True, repr=False, eq=False)
class GustafsonKessel(PrototypeModel):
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

    m: float | str = "auto"
    noise: float | str | None = None
    regularization: float = 1e-6

    def formulate(self, setup: Setup) -> Procedure[Problem]:
        overview = setup.overview
        variance = np.where(overview.variance > 0, overview.variance, overview.scale**2)
        ridge = self.regularization * overview.weight / self.n_clusters * variance
        round_shape = overview.scale**2 * np.eye(overview.n_features)
        centers = yield from approach(setup, setup.fcm, setup.starts)
        starts = [covariances.pack(x, round_shape) for x in centers]
        starts += covariances.whitened_start(setup, variance * max(self.regularization, 1e-6))
        return Problem(MahalanobisRule(Fuzzy(setup.m), ridge=ridge), starts)

    def restore(self, attributes: Mapping[str, Any]) -> Rule:
        return MahalanobisRule(Fuzzy(attributes["m_"]), ridge=attributes["ridge_"])

    def diagnose(self, overview: Overview, fitted: Fitted) -> list[Diagnostic]:
        thin = diagnostics.thin_covariances(fitted, "raise regularization to about 0.01")
        return super().diagnose(overview, fitted) + thin

    def state_shape(self, n_features: int) -> tuple[int, int]:
        return covariances.state_shape(self.n_clusters, n_features)

    def check_parameters(self) -> None:
        super().check_parameters()
        checks.complete_rows(self)
        checks.at_least("regularization", self.regularization, 0)
