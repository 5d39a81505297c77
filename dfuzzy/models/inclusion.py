"""Clustering Gaussian fuzzy sets by inclusion (after Nefti-Meziani and Oussalah 2007).

A row holds the sets' means and then their spreads, and so does a line of the state.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from dfuzzy.estimator import checks
from dfuzzy.estimator.prototype import PrototypeModel
from dfuzzy.fitting.memberships import Fuzzy
from dfuzzy.fitting.rule import MeanRule, Rule
from dfuzzy.fitting.scaling import Scaling
from dfuzzy.fitting.search import Problem
from dfuzzy.fitting.starts import Setup
from dfuzzy.io.read.spreads import read_with_spreads
from dfuzzy.io.table import Table
from dfuzzy.kernels import sums
from dfuzzy.kernels.jit import inlined
from dfuzzy.kernels.program import step
from dfuzzy.kernels.shuffles import add_four_totals
from dfuzzy.kernels.simd import (
    Array,
    Vector,
    element,
    filled,
    fma,
    lanes,
    load,
    load2,
    load4,
    store,
    where,
)
from dfuzzy.kernels.sums import Four, four_zeros
from dfuzzy.kernels.sweep import Sweep
from dfuzzy.runtime.jobs import Sums

# The lines that each feature has in a tile's `terms`; LOW and HIGH are sd -+ x / 3.
_THETA, _LOW, _HIGH, _REACH = range(_N_TERMS := 4)


@step
def _row_terms(tile: Array, omega: float, terms: Array, offset: Array) -> None:
    """The parts of the cost that no prototype changes."""
    n_features = tile.shape[0] // 2
    for r in range(0, tile.shape[1], 2 * lanes(tile)):
        least = filled(load2(tile, 0, r), 0)  # what keeps the cost from being negative
        for j in range(n_features):
            x, sd = load2(tile, j, r), load2(tile, n_features + j, r)
            theta = min(omega / (4 * sd * sd), 0.5 if omega > 0 else 0.0)
            least += 4 * theta * sd * sd / (1 - theta)
            store(terms, _N_TERMS * j + _THETA, r, theta)
            store(terms, _N_TERMS * j + _LOW, r, fma(x, -1 / 3, sd))
            store(terms, _N_TERMS * j + _HIGH, r, fma(x, 1 / 3, sd))
            store(terms, _N_TERMS * j + _REACH, r, 3 * sd)
        store(offset, 0, r, least)


@step
def _reward_overlap(terms: Array, offset: Array, low: Array, high: Array, cost: Array) -> None:
    """Take theta * max(L, 0) off the squared distances, with L as a product of two sums."""
    for r in range(0, cost.shape[1], 4 * lanes(cost)):
        for i in range(cost.shape[0]):
            reward = filled(load4(cost, i, r), 0)
            for j in range(low.shape[1]):
                overlap = load4(terms, _N_TERMS * j + _LOW, r) + element(high, i, j)
                overlap *= load4(terms, _N_TERMS * j + _HIGH, r) + element(low, i, j)
                reward = fma(max(overlap, 0), load4(terms, _N_TERMS * j + _THETA, r), reward)
            store(cost, i, r, max(load4(cost, i, r) + load4(offset, 0, r) - reward, 0))


@inlined
def _add_meeting(g: Vector, z: Vector, own: Vector, reach: float, sums: Four) -> Four:
    g = where(abs(z) - own < reach, g, 0)
    return sums[0] + g, fma(g, z, sums[1]), fma(g, own, sums[2]), sums[3]


@step
def _add_overlaps(pull: Array, tile: Array, terms: Array, state: Array, out: Array) -> None:
    """Over the rows whose support meets the prototype's, add g theta, and that times z and 3 sd."""
    n_features, last = tile.shape[0] // 2, state.shape[0] - 1
    for j in range(n_features):
        for i in range(0, last + 1, 2):  # two prototypes share each load
            k = min(i + 1, last)
            first = second = four_zeros(tile)
            centers = element(state, i, j), element(state, k, j)
            reaches = 3 * element(state, i, n_features + j), 3 * element(state, k, n_features + j)
            for r in range(0, tile.shape[1], lanes(tile)):
                x, own = load(tile, j, r), load(terms, _N_TERMS * j + _REACH, r)
                theta = load(terms, _N_TERMS * j + _THETA, r)
                g, h = load(pull, i, r) * theta, load(pull, k, r) * theta
                first = _add_meeting(g, x - centers[0], own, reaches[0], first)
                second = _add_meeting(h, x - centers[1], own, reaches[1], second)
            add_four_totals(out, i, 4 * j, first)
            add_four_totals(out, i + 1, 4 * j, second)


@dataclass(frozen=True, kw_only=True)
class InclusionRule(MeanRule):
    """The cost is the squared distance between (mean, spread) pairs, less a reward for Id3."""

    omega: float

    def costs(self, sweep: Sweep, state: np.ndarray) -> np.ndarray:
        return self._costs_and_terms(sweep, state)[0]

    def _costs_and_terms(self, sweep: Sweep, state: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        centers, spreads = np.hsplit(state, 2)
        n_features = centers.shape[1]
        terms, offset = sweep.buffer(_N_TERMS * n_features), sweep.buffer()
        sweep.require(sweep.values[n_features:], "spread must not be negative")
        sweep.add(_row_terms, sweep.values, self.omega, terms, offset)
        cost = super().costs(sweep, state)
        edges = (sweep.constant(spreads + sign * centers / 3) for sign in (-1, 1))
        sweep.add(_reward_overlap, terms, offset, *edges, cost)
        return cost, terms

    def statistics(self, sweep: Sweep, state: np.ndarray) -> Sums:
        cost, terms = self._costs_and_terms(sweep, state)
        pull, objective = self.pull(sweep, cost)
        overlaps = sums.padded_sums(len(state), 2 * state.shape[1])  # four for each feature
        sweep.add(_add_overlaps, pull, sweep.values, terms, sweep.constant(state), overlaps)
        found = {"overlaps": overlaps[: len(state)], "objective": objective}
        return sums.mean_sums(sweep, pull) | found

    def update(self, state: np.ndarray, sums: Sums) -> np.ndarray:
        overlap, force, spread = (sums["overlaps"][:, k::4] for k in range(3))
        extra = np.hstack([(force + overlap * state[:, : force.shape[1]]) / 9, spread / 3])
        mass = sums["mass"] + np.hstack([overlap / 9, -overlap])
        return super().update(state, {"moment": sums["moment"] + extra, "mass": mass})

    def feasible(self, state: np.ndarray) -> np.ndarray:
        centers, spreads = np.hsplit(state, 2)
        return np.hstack([centers, np.maximum(spreads, 0)])

    def state_width(self, n_features: int) -> int:
        return 2 * n_features

    def attributes(self, state: np.ndarray, scaling: Scaling) -> dict[str, Any]:
        spreads = np.hsplit(state, 2)[1] * scaling.divisor
        return {"cluster_spreads_": spreads, "inclusion_weight_": self.omega}


@dataclass(kw_only=True, repr=False, eq=False)
class InclusionCMeans(PrototypeModel):
    """Clusters uncertain values, each a mean and a spread, into prototypes that include them.

    Every method that takes X also takes `spread=`, the standard deviations of its values: an
    object of X's shape, a number, one number per feature, or the names of variables or columns
    of X in the features' order. None means 0.

    Parameters
    ----------
    n_clusters : int, default=8
    m : float or "auto", default="auto"
    inclusion_weight : float, default=None
        How much inclusion is rewarded, in squared scaled units. None takes the mean squared
        spread. `inclusion_weight_` is the value used.

    Attributes
    ----------
    cluster_spreads_ : array of shape (n_clusters, n_features), in the data's units

    docs/reference.md has the parameters, attributes and methods that all models share.
    """

    m: float | str = "auto"
    noise: float | str | None = None
    inclusion_weight: float | None = None

    aligned_inputs = ("spread",)

    def formulate(self, setup: Setup) -> Problem:
        overview, omega = setup.overview, self.inclusion_weight
        if omega is None:
            omega = (overview.mean**2 + overview.variance)[overview.n_features :].mean()
        return Problem(InclusionRule(Fuzzy(setup.m), omega=float(omega)), setup.starts)

    def restore(self, attributes: Mapping[str, Any]) -> Rule:
        return InclusionRule(Fuzzy(attributes["m_"]), omega=float(attributes["inclusion_weight_"]))

    def state_shape(self, n_features: int) -> tuple[int, int]:
        return self.n_clusters, 2 * n_features

    def read(
        self, X: Any, aligned: Mapping[str, Any], sample_weight: Any = None, **wishes: Any
    ) -> Table:
        others = dict(aligned)
        spread = others.pop("spread", None)
        return read_with_spreads(X, spread, self.request(others, sample_weight, **wishes))

    def check_parameters(self) -> None:
        super().check_parameters()
        checks.complete_rows(self)
        checks.one_of("scale", self.scale, (None, "standard", "robust"))
        if self.inclusion_weight is not None:
            checks.at_least("inclusion_weight", self.inclusion_weight, 0)
